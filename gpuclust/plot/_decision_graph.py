"""The plots from which the centres of density peaks are chosen."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust._input import check_integer, on_host
from gpuclust._models import final_step, fitted_attributes
from gpuclust.plot import _canvas as canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RHO = "density, rho"
_GAMMA = "gamma = rho \N{MULTIPLICATION SIGN} delta"


def decision_graph(model: Any, *, ax: Axes | None = None) -> Axes:
    """What ranks each row as a centre, against its density. Good centres stand apart at the top.

    With the default density that is the prominence: a line shows the noise level, and an infinite prominence is drawn
    on the top edge. With the others it is the distance to a denser row, and ``min_rho`` and ``min_delta`` show if set.
    Rows have the colour of their cluster, and the centres are marked.

    Parameters
    ----------
    model : DensityPeaks
        A fitted model. After ``model.cut(..., inplace=True)`` the plot shows the new centres.
    ax : matplotlib.axes.Axes, optional
        By default that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from gpuclust import DensityPeaks, plot
    >>> model = DensityPeaks(2, cutoff=1.5).fit([[0], [1], [2], [10], [11], [13]])
    >>> plot.decision_graph(model).figure.savefig("decision.png")
    """
    canvas.check_axes(ax)
    rho, delta, labels, centres = fitted_attributes(
        model, "DensityPeaks", "rho_", "delta_", "labels_", "center_indices_"
    )
    model = final_step(model)
    groups = canvas.read_groups(labels)
    if getattr(model, "prominence_", None) is not None:
        return _prominence_graph(ax, rho, on_host(model.prominence_), model.noise_level_, groups, centres)

    points = np.column_stack([rho, delta])
    ax = canvas.axes(ax, _RHO, "distance to a denser row, delta")
    canvas.draw_points(ax, points, groups)
    handles = [canvas.mark_centres(ax, points[centres], _counted(centres))]
    for name, draw in ("min_rho", ax.axvline), ("min_delta", ax.axhline):
        if (threshold := getattr(model, name, None)) is not None:
            handles.append(draw(threshold, label=f"{name} {threshold:g}", **canvas.GUIDE))
    canvas.legend(ax, handles)
    return ax


def _prominence_graph(
    ax: Axes | None, rho: np.ndarray, prominence: np.ndarray, noise: float, groups: canvas.Groups, centres: np.ndarray
) -> Axes:
    highest = max(float(prominence[np.isfinite(prominence)].max(initial=0)), noise, 1)
    top = 1.25 * highest
    points = np.column_stack([rho, np.minimum(prominence, top)])

    ax = canvas.axes(ax, _RHO, "prominence")
    canvas.draw_points(ax, points, groups)
    marks = canvas.mark_centres(ax, points[centres], _counted(centres))
    marks.set_clip_on(False)
    canvas.legend(ax, [marks, ax.axhline(noise, label="noise level", **canvas.GUIDE)])
    ax.set_ylim(-0.03 * top, top)
    ticks = [tick for tick in ax.get_yticks() if 0 <= tick <= 1.1 * highest]
    ax.set_yticks([*ticks, top], [*(f"{tick:g}" for tick in ticks), "\N{INFINITY}"])
    return ax


def ranked_gamma(model: Any, *, n_ranks: int | None = None, ax: Axes | None = None) -> Axes:
    """The highest values of gamma in falling order, with the centres marked. A deep drop follows the last good centre.

    That holds for the densities with a name, which rank by gamma. The scale is logarithmic, unless a value is 0,
    because their automatic count compares ratios.

    Parameters
    ----------
    model : DensityPeaks
        A fitted model.
    n_ranks : int, optional
        How many rows to show. By default 30, or twice the rank of the last centre if that is more.
    ax : matplotlib.axes.Axes, optional
        By default that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from gpuclust import DensityPeaks, plot
    >>> model = DensityPeaks(2, cutoff=1.5).fit([[0], [1], [2], [10], [11], [13]])
    >>> plot.ranked_gamma(model).figure.savefig("gamma.png")
    """
    canvas.check_axes(ax)
    gamma, centres = fitted_attributes(model, "DensityPeaks", "gamma_", "center_indices_")
    falling, marked = -np.sort(-gamma), -np.sort(-gamma[centres])
    # Centres come first among the rows of their value.
    ranks = np.searchsorted(-falling, -marked) + np.arange(1, len(marked) + 1) - np.searchsorted(-marked, -marked)
    shown = falling[: max(30, 2 * ranks[-1]) if n_ranks is None else check_integer("n_ranks", n_ranks, 1)]

    ax = canvas.axes(ax, "rank", _GAMMA)
    ax.plot(np.arange(1, len(shown) + 1), shown, marker="o" if len(shown) <= 200 else "", ms=4, color=canvas.HUES[0])
    mark = canvas.mark_centres(ax, np.column_stack([ranks, marked])[ranks <= len(shown)], _counted(centres))
    ax.set_yscale("log" if shown[-1] > 0 else "linear")
    ax.locator_params("x", integer=True)
    canvas.legend(ax, [mark])
    return ax


def _counted(centres: np.ndarray) -> str:
    return f"{len(centres):,} centre{'s' * (len(centres) != 1)}"
