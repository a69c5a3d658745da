"""The reachability plot of OPTICS."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust._models import final_step, fitted_attributes
from gpuclust.plot import _canvas as canvas
from gpuclust.plot._bars import Bars, draw_bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PEAK = 30
"""Beside a peak of more times the median than this, the valleys would look flat on a linear scale."""


def reachability(model: Any, labels: Any = None, *, ax: Axes | None = None) -> Axes:
    """The reachability of the rows in the order of their visits. Clusters are its valleys.

    Where rows outnumber the pixels, a bar is as high as the highest of its rows, so no peak is lost; zoom in for the
    rest. Rows that nothing reaches have an infinite value, and are marked on the upper edge. The scale turns
    logarithmic if a peak is over 30 times the median.

    Parameters
    ----------
    model : OPTICS, or any fitted model with ``ordering_`` and ``reachability_``
        Or a Pipeline that ends in one. If its labels come from a cut at ``eps``, or at a found ``eps_``, that
        level is drawn.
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
    model = final_step(model)
    heights, order = fitted_attributes(model, "OPTICS or a model like it", "reachability_", "ordering_")
    heights = np.asarray(heights)[order]
    n = len(order)
    eps = None
    if labels is None:
        labels = getattr(model, "labels_", None)
        eps = _level_of_cut(model)
    groups = canvas.read_groups(np.zeros(n, np.int64) if labels is None else labels, n)
    is_reached = np.isfinite(heights)
    top = 1.05 * max(heights[is_reached].max(initial=0), eps or 0) or 1.0

    ax = canvas.axes(ax, "rows, in the order of their visits", "reachability")
    places = np.arange(n)
    draw_bars(ax, Bars(places - 0.5, places + 0.5, np.minimum(heights, top), groups.row_shades[order]))
    positive = heights[is_reached & (heights > 0)]
    if len(positive) and top > MAX_PEAK * (typical := np.median(positive)):
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(typical)), linscale=0.5)
    ax.set_ylim(0, top)
    ax.locator_params("x", integer=True)
    handles = [] if labels is None else canvas.colour_key(groups)
    if not is_reached.all():
        handles.append(_mark_unreached(ax, places[~is_reached], top))
    if eps is not None:
        handles.append(ax.axhline(eps, label=f"eps {eps:g}", **canvas.GUIDE))
    canvas.legend(ax, handles)
    return ax


def _level_of_cut(model: Any) -> float | None:
    """Returns the radius that gave the model's labels, if a finite one did."""
    given = None if getattr(model, "cluster_method", None) == "xi" else getattr(model, "eps", None)
    eps = getattr(model, "eps_", given)
    return None if eps is None or np.isinf(eps) else eps


def _mark_unreached(ax: Axes, places: np.ndarray, top: float) -> Any:
    from matplotlib.markers import CARETDOWNBASE

    style: dict[str, Any] = {"color": canvas.INK, "markersize": 8, "rasterized": len(places) > canvas.MAX_SHAPES}
    return ax.plot(places, np.full(len(places), top), ls="", marker=CARETDOWNBASE, label="infinite", **style)[0]
