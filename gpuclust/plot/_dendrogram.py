"""The dendrogram. Its layout does not recurse, so a tree may be as deep as it has rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust._engine import sequential
from gpuclust._input import arrays_for, check_integer, check_number, on_host
from gpuclust.hierarchy._tree import cut, read_tree
from gpuclust.plot import _canvas as canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_NAMED_LEAVES = 64


def dendrogram(
    tree: Any,
    n_clusters: int | None = None,
    *,
    height: float | None = None,
    max_leaves: int | None = None,
    names: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """A tree of merges, coloured by a cut. Of a large tree only the last merges are drawn.

    The leaves are in SciPy's order. One that stands for several rows shows their number in brackets.

    Parameters
    ----------
    tree : AgglomerativeClustering, DivisiveClustering, or a linkage matrix
        A fitted model is coloured by its ``labels_``, unless another cut is given.
    n_clusters : int, optional
        Colour this many clusters.
    height : float, optional
        Or colour the clusters at this height, as :func:`gpuclust.hierarchy.cut` finds them.
    max_leaves : int, optional
        By default a tree of up to 64 rows is drawn whole. A larger one gets 30 leaves, or twice as many as the cut has
        clusters, up to 2,000.
    names : array of shape (n,), optional
        What to call the rows, such as the index of a data frame. By default their numbers. Over 64 leaves go unnamed.
    ax : matplotlib.axes.Axes, optional
        By default that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from gpuclust import hierarchy, plot
    >>> ax = plot.dendrogram(hierarchy.linkage([[0], [1], [5], [7]], "ward"), 2, names=["a", "b", "c", "d"])
    >>> [name.get_text() for name in ax.get_xticklabels()]
    ['a', 'b', 'c', 'd']
    """
    canvas.check_axes(ax)
    from matplotlib.collections import LineCollection

    Z, labels = _tree_and_cut(tree, n_clusters, height)
    with arrays_for() as arrays:
        children, heights = read_tree(arrays, Z)
    n = len(heights) + 1
    groups = canvas.read_groups(np.zeros(n, np.int64) if labels is None else labels, n)
    if max_leaves is None:
        max_leaves = n if n <= MAX_NAMED_LEAVES else min(max(30, 2 * len(groups.shades)), 2000)
    first = max(n - check_integer("max_leaves", max_leaves, 1), 0)  # the merges before it are not drawn
    if names is not None and (names := np.asarray(on_host(names))).shape != (n,):
        raise ValueError(f"names must have one entry for each of the {n} rows; got shape {names.shape}.")

    starts, sizes = sequential.dendrogram.leaf_layout(children)
    codes = np.empty(n, np.min_scalar_type(len(groups.shades)))  # short ones stay in the cache
    codes[starts[:n]] = groups.codes
    whole = np.ones(2 * n - 1, bool)
    if len(groups.shades) > 1:  # a cluster's leaves are adjacent
        whole[n:] = codes.take(starts[n:]) == codes.take(starts[n:] + sizes[n:] - 1)
    leaves = np.append(children[first:], 2 * n - 2)
    leaves = leaves[leaves < n + first]
    leaves = leaves[np.argsort(starts[leaves])]
    links, lower = _links(children, heights, first, leaves)
    colours = np.where(whole[lower], canvas.COLOURS[groups.shades[codes[starts[lower]]]], canvas.INK)

    ax = canvas.axes(ax, "rows" if first == 0 else f"the last {len(leaves):,} clusters of {n:,} rows", "height")
    width = float(np.interp(len(leaves), [MAX_NAMED_LEAVES, 500], [1.5, 0.5]))
    lines = LineCollection(list(links), colors=colours.tolist(), linewidths=width)
    lines.set_rasterized(len(links) > canvas.MAX_SHAPES)
    ax.add_collection(lines, autolim=False)
    level = _level_between(heights[whole[n:]], heights[~whole[n:]]) if height is None else height
    if level is not None:
        canvas.legend(ax, [ax.axhline(level, label=f"{len(groups.shades):,} clusters", **canvas.GUIDE)])
    ax.set(xlim=(-1, len(leaves)), ylim=(0, 1.05 * max(heights.max(initial=0), level or 0) or 1))
    named = leaves if len(leaves) <= MAX_NAMED_LEAVES else leaves[:0]
    texts = [str(leaf if names is None else names[leaf]) if leaf < n else f"({sizes[leaf]:,})" for leaf in named]
    size = "small" if len(named) <= 20 else "x-small" if len(named) <= canvas.MAX_NAMES else "xx-small"
    ax.set_xticks(np.arange(len(named)), texts, rotation=90, fontsize=size, parse_math=False)
    return ax


def _tree_and_cut(tree: Any, n_clusters: Any, height: Any) -> tuple[Any, Any]:
    """The linkage matrix, and the labels or None."""
    if n_clusters is not None and height is not None:
        raise ValueError("Give either n_clusters or height, not both.")
    Z, labels, is_model = tree, None, hasattr(tree, "fit")
    if is_model:
        Z, labels = canvas.fitted(tree, "hierarchical model of gpuclust", "linkage_matrix_", "labels_")
        if Z is None:
            raise ValueError("The model stopped before its tree was whole. Fit it with compute_full_tree=True.")
    if height is not None:
        return Z, cut(Z, height=check_number("height", height, at_least=0))
    if n_clusters is not None:
        count = check_integer("n_clusters", n_clusters, 1)
        return Z, tree.cut(count) if is_model else cut(Z, count)
    return Z, labels


def _links(children: np.ndarray, heights: np.ndarray, first: int, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cluster that merges from ``first`` on: three points, up from it and across to its parent; and its id."""
    n = len(heights) + 1
    x, y = np.zeros(2 * n - 1), np.zeros(2 * n - 1)
    x[leaves], y[n + first :] = np.arange(len(leaves)), heights[first:]
    for node, (left, right) in enumerate(children[first:].tolist(), n + first):
        x[node] = (x[left] + x[right]) / 2
    lower, upper = children[first:].ravel(), np.repeat(np.arange(n + first, 2 * n - 1), 2)
    return np.stack([[x[lower], x[lower], x[upper]], [y[lower], y[upper], y[upper]]]).T, lower


def _level_between(made: np.ndarray, undone: np.ndarray) -> float | None:
    """A height between the merges of a cut and the others, if there is one."""
    below = made.max(initial=0)
    return float(below + undone.min()) / 2 if len(undone) and below < undone.min() else None
