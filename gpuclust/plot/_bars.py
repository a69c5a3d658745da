"""The plots with a bar per row: reachability and silhouette."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust._base import Clusterer
from gpuclust._input import Source, arrays_for, on_host
from gpuclust.metrics._mean_distances import mean_distances, silhouettes
from gpuclust.metrics._partition import Partition, read_partition
from gpuclust.plot import _canvas as canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SLOTS = 2000
"""Along the visible part of the axis; more than most figures have pixels."""
MAX_PEAK = 30
"""Beside a peak of more times the median, the valleys would look flat on a linear scale."""


def reachability(model: Any, labels: Any = None, *, ax: Axes | None = None) -> Axes:
    """The reachability of the rows in the order of their visits. Clusters are its valleys.

    Where rows outnumber the pixels, a bar is as high as the highest of its rows, so no peak is lost; zoom in for the
    rest. Rows that nothing reaches have an infinite value, and are marked on the upper edge. The scale turns
    logarithmic if a peak is over 30 times the median.

    Parameters
    ----------
    model : OPTICS, or any fitted model with ``ordering_`` and ``reachability_``
        If its labels come from a cut at ``eps``, or at a found ``eps_``, that level is drawn.
    labels : array of shape (n,), optional
        Colours the rows, with -1 grey; for instance ``model.cut(eps)``. By default ``model.labels_``.
    ax : matplotlib.axes.Axes, optional
        By default that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from gpuclust import OPTICS, plot
    >>> model = OPTICS(min_samples=3).fit([[0], [1], [2], [10], [11], [12]])
    >>> plot.reachability(model).figure.savefig("reachability.png")
    """
    canvas.check_axes(ax)
    from matplotlib.markers import CARETDOWNBASE

    heights, order = canvas.fitted(model, "OPTICS or a model like it", "reachability_", "ordering_")
    heights, n, eps = np.asarray(heights)[order], len(order), None
    if labels is None:
        labels = getattr(model, "labels_", None)
        eps = None if getattr(model, "cluster_method", None) == "xi" else getattr(model, "eps", None)
        eps = getattr(model, "eps_", eps)
    groups = canvas.read_groups(np.zeros(n, np.int64) if labels is None else labels, n)
    reached, levels = np.isfinite(heights), [] if eps is None or np.isinf(eps) else [eps]
    top = 1.05 * max([heights[reached].max(initial=0), *levels]) or 1.0

    ax = canvas.axes(ax, "rows, in the order of their visits", "reachability")
    _draw_bars(ax, np.arange(n) - 0.5, np.arange(n) + 0.5, np.minimum(heights, top), groups.row_shades[order])
    positive = heights[reached & (heights > 0)]
    if len(positive) and top > MAX_PEAK * (typical := np.median(positive)):
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(typical)), linscale=0.5)
    ax.set_ylim(0, top)
    handles = [] if labels is None else canvas.colour_key(groups)
    if len(lone := np.flatnonzero(~reached)):
        style: dict[str, Any] = {"color": canvas.INK, "markersize": 8, "rasterized": len(lone) > canvas.MAX_SHAPES}
        handles += ax.plot(lone, np.full(len(lone), top), ls="", marker=CARETDOWNBASE, label="infinite", **style)
    handles += [ax.axhline(level, label=f"eps {level:g}", **canvas.GUIDE) for level in levels]
    ax.locator_params("x", integer=True)
    canvas.legend(ax, handles)
    return ax


def silhouette(
    X: Any,
    labels: Any,
    *,
    values: Any = None,
    metric: str | Callable[..., Any] | None = None,
    sample_size: int | None = None,
    random_state: Any = None,
    sample_weight: Any = None,
    noise: str | None = None,
    n_jobs: int | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Every row's silhouette, sorted within its cluster, and their mean. Rows below 0 are nearer to another cluster.

    The values are exact, and take time quadratic in the rows; ``sample_size`` trades that for an estimate. A bar is as
    thick as its row's weight.

    Parameters
    ----------
    X, sample_size, random_state, sample_weight, noise, n_jobs, **options
        As in :func:`gpuclust.metrics.silhouette_score`.
    labels : array of shape (n,), or a model that was fitted on these rows
    metric : str or callable, optional
        By default the model's, with its options, or else Euclidean.
    values : array of shape (n,), optional
        The result of :func:`gpuclust.metrics.silhouette_samples` for these arguments, to save computing it again.
    ax : matplotlib.axes.Axes, optional
        By default that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from gpuclust import plot
    >>> plot.silhouette([[0], [1], [4], [5], [11], [13]], [0, 0, 1, 1, 2, 2]).figure.savefig("silhouette.png")
    """
    canvas.check_axes(ax)
    if hasattr(labels, "fit"):
        model, (labels,) = labels, canvas.fitted(labels, "clusterer", "labels_")
        if metric is None:
            own = model._metric_options() if isinstance(model, Clusterer) else getattr(model, "metric_params", None)
            metric, options = getattr(model, "metric", None), (own or {}) | options
    with arrays_for(X, n_jobs=n_jobs) as arrays:
        source = Source(arrays, X, "euclidean" if metric is None else metric, options, directed=True)
        partition = read_partition(
            source, labels, sample_weight, noise, sample_size=sample_size, random_state=random_state
        )
        values = (
            silhouettes(partition, mean_distances(partition)) if values is None else _given(source, partition, values)
        )
        mean = partition.weighted_sum(values) / partition.total
        values, rows, weights = map(on_host, (values, partition.rows, partition.weights))
    groups = canvas.read_groups(labels)
    codes = groups.codes if rows is None else groups.codes[rows]
    order = np.lexsort((-values, codes))
    codes, widths = codes[order], np.ones(len(order)) if weights is None else weights[order]
    fresh = np.diff(codes, prepend=-1) > 0
    ends = np.cumsum(widths + fresh * partition.total / max(50, 5 * partition.n_clusters))  # with gaps between clusters
    starts = ends - widths

    ax = canvas.axes(ax, "silhouette", "cluster")
    _draw_bars(ax, starts, ends, values[order], groups.shades[codes], horizontal=True)
    ax.set_xlim(min(values.min(), 0) - 0.05, 1)
    ax.yaxis.set_inverted(True)
    named = slice(None, None, -(-partition.n_clusters // canvas.MAX_NAMES))
    middles = (starts[fresh] + ends[np.roll(fresh, -1)]) / 2
    size = "small" if partition.n_clusters <= canvas.NOISE else "x-small"
    ax.set_yticks(middles[named], [groups.name(code) for code in codes[fresh][named]], parse_math=False, fontsize=size)
    canvas.legend(ax, [ax.axvline(mean, label=f"mean {mean:.3f}", **canvas.GUIDE)])
    return ax


def _given(source: Source, partition: Partition, values: Any) -> Any:
    arrays, xp = source.arrays, source.arrays.xp
    values = xp.astype(arrays.backend.leave(arrays.native(values, "values")), xp.float64)
    if values.shape != (len(source),):
        raise ValueError(f"values must have one entry for each of the {len(source)} rows; got shape {values.shape}.")
    values = values if partition.rows is None else arrays.take(values, partition.rows)
    if not bool(xp.all(xp.abs(values) <= 1)):
        raise ValueError("values must be from -1 to 1; compute them with the same labels, noise and sample_weight.")
    return values


def _draw_bars(
    ax: Axes, starts: np.ndarray, ends: np.ndarray, values: np.ndarray, shades: np.ndarray, *, horizontal: bool = False
) -> None:
    """Bars from 0, in rising order of place. Their outline keeps the thinnest visible. A zoom merges them anew."""
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import to_rgba_array

    bars, colours = PolyCollection([], linewidths=0.6, joinstyle="miter"), to_rgba_array(canvas.COLOURS.tolist())
    get_limits, set_limits = (ax.get_ylim, ax.set_ylim) if horizontal else (ax.get_xlim, ax.set_xlim)

    def update(_: Axes) -> None:
        low, high = sorted(get_limits())
        seen = slice(np.searchsorted(ends, low), np.searchsorted(starts, high))
        slots = ((np.maximum(starts[seen], low) - low) * (SLOTS / (high - low))).astype(np.int64)
        left, right, value, shade = _merged(slots, starts[seen], ends[seen], values[seen], shades[seen])
        corners: Any = np.stack([[left, left, right, right], [0 * value, value, value, 0 * value]]).T
        bars.set_verts(corners[:, :, ::-1] if horizontal else corners)
        bars.set_color(colours[shade])
        bars.set_rasterized(len(shade) > canvas.MAX_SHAPES)

    ax.add_collection(bars, autolim=False)
    ax.callbacks.connect("ylim_changed" if horizontal else "xlim_changed", update)
    margin = (ends[-1] - starts[0]) / 100
    set_limits(starts[0] - margin, ends[-1] + margin)


def _merged(
    slots: np.ndarray, starts: np.ndarray, ends: np.ndarray, values: np.ndarray, shades: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Per slot, colour and sign, one bar that covers all such bars. Long ones come first, so they hide none."""
    keys = (slots * 2 + (values < 0)) * len(canvas.COLOURS) + shades
    extremes = np.full((3, keys.max(initial=0) + 1), -np.inf)
    for extreme, part in zip(extremes, (-starts, ends, np.abs(values, dtype=np.float64)), strict=True):
        np.maximum.at(extreme, keys, part)
    used = np.flatnonzero(extremes[2] >= 0)
    used = used[np.argsort(-extremes[2, used], kind="stable")]
    (left, right, length), (sides, shade) = extremes[:, used], np.divmod(used, len(canvas.COLOURS))
    return -left, right, np.where(sides % 2, -length, length), shade
