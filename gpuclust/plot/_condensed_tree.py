"""The condensed tree of HDBSCAN. Its layout does not recurse, so the tree may be of any depth."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuclust._models import final_step, fitted_attributes
from gpuclust.plot import _canvas as canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_STEPS = 200
"""A cluster's outline has at most so many steps, which is about as many as a figure has pixels for."""
UNSELECTED = "#cccccc"


class _Branch(NamedTuple):
    """One cluster, which holds ``sizes[i]`` rows from ``levels[i]`` to ``levels[i + 1]``."""

    parent: int
    levels: np.ndarray
    sizes: np.ndarray


def condensed_tree(model: Any, *, ax: Axes | None = None) -> Axes:
    """The clusters of HDBSCAN as they shrink and split, with the selected ones coloured and numbered.

    Lambda, which is one over a distance, grows downwards. A cluster is as wide as its number of rows, so without
    weights its area is the stability by which ``"eom"`` selects. Copies of a row last for ever, and are drawn to the
    bottom.

    Parameters
    ----------
    model : HDBSCAN
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        By default that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from gpuclust import HDBSCAN, plot
    >>> ax = plot.condensed_tree(HDBSCAN(3).fit([[0], [1], [2], [10], [11], [12], [40]]))
    >>> [text.get_text() for text in ax.texts]
    ['0', '1']
    """
    canvas.check_axes(ax)
    from matplotlib.collections import LineCollection, PolyCollection

    table, labels = fitted_attributes(model, "HDBSCAN of gpuclust", "condensed_tree_", "labels_")
    selected = final_step(model).selected_nodes_ - len(labels)
    finite = table["lambda_val"][np.isfinite(table["lambda_val"])]
    bottom = 1.05 * finite.max(initial=0) or 1.0
    branches = _branches(table, len(labels), bottom)
    centres, width = _layout(branches)

    colours = np.full(len(branches), UNSELECTED)
    colours[selected] = canvas.COLOURS[np.arange(len(selected)) % canvas.NOISE]
    outlines = [_outline(branch, centre) for branch, centre in zip(branches, centres, strict=True)]
    links = [
        [(centres[branch.parent], branch.levels[0]), (centre, branch.levels[0])]
        for branch, centre in zip(branches[1:], centres[1:], strict=True)
    ]
    ax = canvas.axes(ax, "rows", "lambda (1 / distance)")
    for shapes in (
        LineCollection(links, colors=canvas.INK, linewidths=0.6),
        PolyCollection(outlines, facecolors=colours.tolist(), edgecolors=colours.tolist(), linewidths=0.4),
    ):
        shapes.set_rasterized(len(branches) > canvas.MAX_SHAPES)
        ax.add_collection(shapes, autolim=False)
    if len(selected) <= canvas.MAX_NAMES:
        for label, cluster in enumerate(selected):
            ax.text(centres[cluster], branches[cluster].levels[-1], str(label), ha="center", va="top", size="small")
    ax.set(xlim=(0, width), ylim=(1.05 * bottom, 0))
    return ax


def _branches(table: np.ndarray, root: int, bottom: float) -> list[_Branch]:
    """The records are sorted by parent and then by lambda, and parents have lower numbers than their children."""
    is_cluster = table["child"] >= root
    count = 1 + int(is_cluster.sum())
    parents = np.zeros(count, np.int64)
    parents[table["child"][is_cluster] - root] = table["parent"][is_cluster] - root
    births = np.zeros(count)
    births[table["child"][is_cluster] - root] = table["lambda_val"][is_cluster]
    parts = np.split(table, np.searchsorted(table["parent"], root + np.arange(1, count)))

    totals = np.zeros(count)  # The table gives the weight of a cluster, but the rows are counted here.
    branches = []
    for cluster in reversed(range(count)):
        part = parts[cluster]
        leaving = np.where(part["child"] < root, 1, totals.take((part["child"] - root).clip(0)))
        sizes = np.cumsum(leaving[::-1])[::-1]
        totals[cluster] = sizes[0]
        levels = np.append(births[cluster], np.minimum(part["lambda_val"], bottom))
        steps = np.arange(len(sizes))
        if len(steps) > MAX_STEPS:
            marks = np.linspace(levels[0], levels[-1], MAX_STEPS, endpoint=False)
            steps = np.unique(np.append(0, np.searchsorted(levels[:-1], marks, side="right") - 1))
        branches.append(_Branch(int(parents[cluster]), np.append(levels[steps], levels[-1]), sizes[steps]))
    return branches[::-1]


def _layout(branches: list[_Branch]) -> tuple[np.ndarray, float]:
    """Returns the centre of each cluster and the whole width. Children share out their parent's room by their size."""
    sizes = np.array([branch.sizes[0] for branch in branches])
    in_children = np.bincount([branch.parent for branch in branches], np.append(0, sizes[1:]), len(branches))
    rooms = np.full(len(branches), 1.1 * sizes[0])
    lefts, next_lefts = np.zeros((2, len(branches)))
    for cluster, branch in enumerate(branches[1:], 1):
        rooms[cluster] = rooms[branch.parent] * sizes[cluster] / in_children[branch.parent]
        lefts[cluster] = next_lefts[cluster] = next_lefts[branch.parent]
        next_lefts[branch.parent] += rooms[cluster]
    return lefts + rooms / 2, rooms[0]


def _outline(branch: _Branch, centre: float) -> np.ndarray:
    half_widths = np.repeat(branch.sizes / 2, 2)
    levels = np.repeat(branch.levels, 2)[1:-1]
    return np.r_[np.c_[centre - half_widths, levels], np.c_[centre + half_widths, levels][::-1]]
