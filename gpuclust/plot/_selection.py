"""The plots from which a number of clusters is chosen."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.plot import _canvas as canvas
from gpuclust.selection import Selection

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def selection(result: Selection, *, ax: Axes | None = None) -> Axes:
    """The score of every candidate count, with the best one marked.

    Candidates with an infinite or undefined score, which cannot win, are marked on the lower edge.

    Parameters
    ----------
    result : Selection
        From :func:`gpuclust.select_n_clusters`.
    ax : matplotlib.axes.Axes, optional
        By default that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from gpuclust import DensityPeaks, plot, select_n_clusters
    >>> result = select_n_clusters(DensityPeaks(cutoff=2), [[0], [1], [4], [5], [11], [13]], range(2, 5))
    >>> plot.selection(result).figure.savefig("scores.png")
    """
    canvas.check_axes(ax)
    if not isinstance(result, Selection):
        raise ValueError(f"result must come from select_n_clusters; got {type(result).__name__}.")
    counts, scores = np.array(list(result.scores.items())).T
    finite, best = np.isfinite(scores), result.n_clusters

    ax = canvas.axes(ax, "number of clusters", result.score)
    ax.plot(counts, np.where(finite, scores, np.nan), marker="o", markersize=4, color=canvas.HUES[0])
    handles = [canvas.mark_centres(ax, np.array([[best, result.scores[best]]]), f"best: {best}")]
    if not finite.all():
        edge: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        passed = counts[~finite]
        handles += ax.plot(passed, 0 * passed, "v", color=canvas.HUES[3], label="passed over", **edge)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    canvas.legend(ax, handles)
    return ax
