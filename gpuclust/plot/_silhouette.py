"""The silhouette plot (Rousseeuw 1987)."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust import _models
from gpuclust._input import Source, arrays_for, on_host
from gpuclust.metrics._mean_distances import mean_distances, silhouettes
from gpuclust.metrics._partition import Partition, read_partition
from gpuclust.plot import _canvas as canvas
from gpuclust.plot._bars import Bars, draw_bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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

    The values are exact, and can take time quadratic in the rows; ``sample_size`` trades that for an estimate. A bar
    is as thick as its row's weight.

    Parameters
    ----------
    X : as in :func:`gpuclust.metrics.silhouette_score`, or uncertain objects
        Objects are measured by their symmetrised KL divergence, or by their means if the model works with distances.
    sample_size, random_state, sample_weight, noise, n_jobs, **options
        As in :func:`gpuclust.metrics.silhouette_score`.
    labels : array of shape (n,), or a model that was fitted on these rows
        A Pipeline transforms X first.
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
    labels, model = _models.labels_and_model(labels, X, sample_weight)
    X, metric, options = _measured(_models.transformed(model, X), _models.final_step(model), metric, options)
    with arrays_for(X, n_jobs=n_jobs) as arrays:
        source = Source(arrays, X, metric, options, directed=True, bad_rows=True)
        partition = read_partition(
            source, labels, sample_weight, noise, sample_size=sample_size, random_state=random_state
        )
        if values is None:
            values = silhouettes(partition, mean_distances(partition))
        else:
            values = _read_values(source, partition, values)
        mean = partition.weighted_sum(values) / partition.total
        values = on_host(values)
    groups = canvas.read_groups(labels)
    codes = groups.codes if partition.rows is None else groups.codes[on_host(partition.rows)]
    order = np.lexsort((-values, codes))
    codes = codes[order]
    widths = np.ones(len(order)) if partition.weights is None else on_host(partition.weights)[order]
    is_first = np.diff(codes, prepend=-1) > 0
    gap_between_clusters = partition.total / max(50, 5 * partition.n_clusters)
    ends = np.cumsum(widths + is_first * gap_between_clusters)
    starts = ends - widths

    ax = canvas.axes(ax, "silhouette", "cluster")
    draw_bars(ax, Bars(starts, ends, values[order], groups.shades[codes]), horizontal=True)
    ax.set_xlim(min(values.min(), 0) - 0.05, 1)
    ax.yaxis.set_inverted(True)
    middles = (starts[is_first] + ends[np.roll(is_first, -1)]) / 2
    named = canvas.named_ticks(partition.n_clusters)
    names = [groups.name(code) for code in codes[is_first][named]]
    size = "small" if partition.n_clusters <= len(canvas.HUES) else "x-small"
    ax.set_yticks(middles[named], names, parse_math=False, fontsize=size)
    canvas.legend(ax, [ax.axvline(mean, label=f"mean {mean:.3f}", **canvas.GUIDE)])
    return ax


def _measured(X: Any, clusterer: Any, metric: Any, options: dict[str, Any]) -> _models.Measured:
    """The caller's metric comes before the model's. Under it, uncertain objects stand for their means."""
    objects = _models.objects_in(X)
    if metric is not None:
        return _models.Measured(X if objects is None else objects.means, metric, options)
    if objects is None or _models.reads_objects(clusterer):
        measured = _models.measured_by(clusterer, X)
    else:
        measured = _models.by_divergence(objects)
    return measured._replace(options=measured.options | options)


def _read_values(source: Source, partition: Partition, values: Any) -> Any:
    arrays = source.arrays
    xp = arrays.xp
    values = xp.astype(arrays.backend.leave(arrays.native(values, "values")), xp.float64)
    if values.shape != (len(source),):
        raise ValueError(f"values must have one entry for each of the {len(source)} rows; got shape {values.shape}.")
    values = values if partition.rows is None else arrays.take(values, partition.rows)
    if not bool(xp.all(xp.abs(values) <= 1)):
        raise ValueError("values must be from -1 to 1; compute them with the same labels, noise and sample_weight.")
    return values
