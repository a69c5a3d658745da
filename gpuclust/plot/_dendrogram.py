"""The dendrogram. Its layout does not recurse, so a tree may be as deep as it has rows."""

from __future__ import annotations

import datetime
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuclust._input import arrays_holding, check_choice, check_integer, check_number, on_host
from gpuclust._input.chunked import gathered
from gpuclust._models import final_step, fitted_attributes
from gpuclust._space.linkage import leaf_layout
from gpuclust.hierarchy import AgglomerativeClustering, DivisiveClustering, cut
from gpuclust.hierarchy._reading import read_tree
from gpuclust.plot import _canvas as canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_NAMED_LEAVES = 64
"""This many names fit side by side along a figure of the default size, in the smallest type."""
POINTS_PER_NAME = 7
"""A longer axis has room for one name in every so many points."""
FEWEST_LEAVES, MOST_LEAVES = 30, 2000
"""By default, a tree that is too large to draw whole gets a number of leaves between these."""


class _Layout(NamedTuple):
    """The part of a tree that is drawn. Clusters go by their ids in the linkage matrix."""

    n_rows: int
    starts: np.ndarray  # For each id, this is the place of its first row in the order of the leaves.
    sizes: np.ndarray
    leaves: np.ndarray  # These are the ids that are drawn as leaves, in order.
    links: np.ndarray  # Each has three points: it goes up from a cluster, and then across to the cluster's parent.
    linked: np.ndarray  # This is the id at which each link starts.


def dendrogram(
    tree: Any,
    n_clusters: int | None = None,
    *,
    height: float | None = None,
    clusters: Any = None,
    max_leaves: int | None = None,
    labels: Any = None,
    names: Any = None,
    orientation: str = "top",
    ax: Axes | None = None,
) -> Axes:
    """A tree of merges, coloured by a cut. Of a large tree only the last merges are drawn.

    The leaves are in SciPy's order, at the positions 0, 1, 2 and so on. One that stands for several rows shows their
    number in brackets. Where the leaves are too many to name, the largest are named.

    Parameters
    ----------
    tree : a linkage matrix, or a fitted model or Pipeline that has ``linkage_matrix_``
        A model is coloured by its ``labels_``, unless another cut is given. The leaves of ``DensityPeaks`` are its
        peaks. Merges at an infinite height are drawn above all others.
    n_clusters : int, optional
        Colour this many clusters.
    height : float, optional
        Or colour the clusters at this height, as :func:`gpuclust.hierarchy.cut` finds them.
    clusters : array of shape (n,), optional
        Or colour by these cluster labels, such as those of :func:`gpuclust.hierarchy.dynamic_cut`.
    max_leaves : int, optional
        By default a tree of up to 64 rows is drawn whole. A larger one gets 30 to 64 leaves, or one for each cluster
        if that is more, up to 2,000.
    labels, names : sequence of length n, optional
        What to call the rows, such as the index of a data frame. By default their numbers. Give either.
    orientation : {"top", "bottom", "left", "right"}
        The side on which the root is, as in SciPy.
    ax : matplotlib.axes.Axes, optional
        By default that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from gpuclust import hierarchy, plot
    >>> ax = plot.dendrogram(hierarchy.linkage([[0], [1], [5], [7]], "ward"), 2, labels=["a", "b", "c", "d"])
    >>> [name.get_text() for name in ax.get_xticklabels()]
    ['a', 'b', 'c', 'd']
    """
    canvas.check_axes(ax)
    from matplotlib.collections import LineCollection

    check_choice("orientation", orientation, ("top", "bottom", "left", "right"))
    tree = final_step(tree)
    Z, clusters, peaks = _tree_and_cut(tree, n_clusters, height, clusters)
    with arrays_holding() as host:
        children, heights = read_tree(host, Z)
    n = len(heights) + 1
    if labels is not None and names is not None:
        raise ValueError("Give either labels or names, not both.")
    row_names = read_names(labels, "labels", n) or read_names(names, "names", n) or peaks
    groups = canvas.read_groups(np.zeros(n, np.int64) if clusters is None else clusters, n)
    n_found = int(np.count_nonzero(groups.shades != canvas.NOISE))
    if max_leaves is None:
        max_leaves = _default_leaves(n, n_found)
    layout = _layout(children, heights, check_integer("max_leaves", max_leaves, 1))
    codes, is_pure = _codes_of_clusters(layout, groups)
    colours = np.where(is_pure[layout.linked], canvas.COLOURS[groups.shades[codes]], canvas.INK)
    level = _level_between(heights[is_pure[n:]], heights[~is_pure[n:]]) if height is None else height

    n_leaves = len(layout.leaves)
    is_upright = orientation in ("top", "bottom")
    noun, measure = ("rows", "height") if peaks is None else ("peaks", "prominence")
    titles = [noun if n_leaves == n else f"the last {n_leaves:,} clusters of {n:,} {noun}", measure]
    is_new = ax is None
    ax = canvas.axes(ax, *(titles if is_upright else titles[::-1]))
    if is_new and not is_upright and n_leaves > canvas.MAX_NAMES:  # The names need the figure's longer side.
        figure: Any = ax.figure
        figure.set_figheight(max(figure.get_size_inches()))
    segments = layout.links if is_upright else layout.links[..., ::-1]
    width = float(np.interp(n_leaves, [MAX_NAMED_LEAVES, 500], [1.5, 0.5]))
    lines = LineCollection(list(segments), colors=colours.tolist(), linewidths=width)
    lines.set_rasterized(len(segments) > canvas.MAX_SHAPES)
    ax.add_collection(lines, autolim=False)
    if level is not None:
        guide = ax.axhline if is_upright else ax.axvline
        canvas.legend(ax, [guide(level, label=f"{n_found:,} clusters", **canvas.GUIDE)])
    _set_limits(ax, orientation, n_leaves, top=1.05 * max(heights.max(initial=0), level or 0) or 1)
    _name_leaves(ax, orientation, layout, row_names)
    return ax


def _tree_and_cut(tree: Any, n_clusters: Any, height: Any, clusters: Any) -> tuple[Any, Any, list[int] | None]:
    """Returns the linkage matrix, the cluster of each leaf or None, and for a tree of peaks the row of each leaf."""
    choices = {"n_clusters": n_clusters, "height": height, "clusters": clusters}
    given = [name for name, value in choices.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"Give either {given[0]} or {given[1]}, not both.")
    Z, own_clusters, peaks = _tree_of_model(tree) if hasattr(tree, "fit") else (tree, None, None)
    Z = _with_finite_heights(Z)
    if height is not None:
        clusters = cut(Z, height=check_number("height", height, at_least=0))
    elif n_clusters is not None:
        count = check_integer("n_clusters", n_clusters, 1)
        numbers_its_own = isinstance(tree, AgglomerativeClustering | DivisiveClustering)
        clusters = tree.cut(count) if numbers_its_own else cut(Z, count)
    return Z, own_clusters if clusters is None else clusters, peaks


def _tree_of_model(model: Any) -> tuple[Any, Any, list[int] | None]:
    Z, clusters = fitted_attributes(model, "hierarchical model of gpuclust", "linkage_matrix_", "labels_")
    is_of_peaks = hasattr(model, "peak_indices_")
    if Z is None and is_of_peaks:
        raise ValueError("Only the default density of DensityPeaks has a tree of peaks.")
    if Z is None:
        raise ValueError("The model stopped before its tree was whole. Fit it with compute_full_tree=True.")
    if not is_of_peaks:
        return Z, clusters, None
    peaks = on_host(model.peak_indices_)
    return Z, clusters[peaks], peaks.tolist()


def _with_finite_heights(Z: Any) -> np.ndarray:
    """HDBSCAN merges at inf the pieces that nothing links. Those merges go a fifth above the highest other one."""
    with arrays_holding() as host:
        Z = host.native(Z, "Z")
    if Z.shape[1:] != (4,) or not (is_infinite := Z[:, 2] == np.inf).any():
        return Z
    Z = Z.copy()
    Z[is_infinite, 2] = 1.2 * Z[~is_infinite, 2].max(initial=0) or 1
    return Z


def read_names(given: Any, parameter: str, n: int, side: str = "rows") -> list[Any] | None:
    """Returns the n names as a list, since an array would take tuples apart and turn dates into numbers."""
    if given is None:
        return None
    given = on_host(gathered(given, parameter))
    is_sequence = np.iterable(given) and not isinstance(given, str | bytes | set | frozenset | dict)
    if getattr(given, "ndim", 1) == 2:  # This is a table, in which each row is a name.
        given = [tuple(row) for row in np.asarray(given).tolist()]
    row_names = list(given) if is_sequence else []
    if len(row_names) != n:
        found = f"{len(row_names):,} entries" if is_sequence else f"a {type(given).__name__}"
        raise ValueError(f"{parameter} must be a sequence with one entry for each of the {n:,} {side}; got {found}.")
    return row_names


def text_of(name: Any) -> str:
    if isinstance(name, tuple):
        return ", ".join(map(text_of, name))
    if isinstance(name, np.datetime64):
        return str(np.datetime_as_string(name, unit="auto"))
    return str(name).removesuffix(" 00:00:00") if isinstance(name, datetime.datetime) else str(name)


def _default_leaves(n_rows: int, n_clusters: int) -> int:
    """Two leaves for each cluster show some of its shape, but not at the price of their names."""
    if n_rows <= MAX_NAMED_LEAVES:
        return n_rows
    return min(max(FEWEST_LEAVES, min(2 * n_clusters, MAX_NAMED_LEAVES), n_clusters), MOST_LEAVES)


def _layout(children: np.ndarray, heights: np.ndarray, max_leaves: int) -> _Layout:
    n = len(heights) + 1
    first_drawn = max(n - max_leaves, 0)
    starts, sizes = leaf_layout(children)
    linked = children[first_drawn:].ravel()
    leaves = np.append(linked, 2 * n - 2)
    leaves = leaves[leaves < n + first_drawn]
    leaves = leaves[np.argsort(starts[leaves])]
    x = np.zeros(2 * n - 1)
    x[leaves] = np.arange(len(leaves))
    for node, (left, right) in enumerate(children[first_drawn:].tolist(), n + first_drawn):
        x[node] = (x[left] + x[right]) / 2
    y = np.zeros(2 * n - 1)
    y[n + first_drawn :] = heights[first_drawn:]
    parents = np.repeat(np.arange(n + first_drawn, 2 * n - 1), 2)
    links = np.stack([[x[linked], x[linked], x[parents]], [y[linked], y[parents], y[parents]]]).T
    return _Layout(n, starts, sizes, leaves, links, linked)


def _codes_of_clusters(layout: _Layout, groups: canvas.Groups) -> tuple[np.ndarray, np.ndarray]:
    """Returns the group of the first row under each link, and for every id whether all its rows share one group."""
    n = layout.n_rows
    codes = np.empty(n, np.min_scalar_type(len(groups.shades)))  # Short codes stay in the cache.
    codes[layout.starts[:n]] = groups.codes
    is_pure = np.ones(2 * n - 1, bool)
    if len(groups.shades) > 1:
        runs = np.zeros(n, np.int32)
        np.cumsum(codes[1:] != codes[:-1], out=runs[1:])
        is_pure[n:] = runs.take(layout.starts[n:]) == runs.take(layout.starts[n:] + layout.sizes[n:] - 1)
    return codes[layout.starts[layout.linked]], is_pure


def _level_between(made: np.ndarray, undone: np.ndarray) -> float | None:
    """Returns a height between the merges of a cut and the others, if there is one."""
    below = made.max(initial=0)
    return float(below + undone.min()) / 2 if len(undone) and below < undone.min() else None


def _set_limits(ax: Axes, orientation: str, n_leaves: int, top: float) -> None:
    along_leaves = -1, n_leaves
    along_heights = (0, top) if orientation in ("top", "right") else (top, 0)
    if orientation in ("top", "bottom"):
        ax.set(xlim=along_leaves, ylim=along_heights)
    else:
        ax.set(xlim=along_heights, ylim=along_leaves)


def _name_leaves(ax: Axes, orientation: str, layout: _Layout, row_names: list[Any] | None) -> None:
    is_upright = orientation in ("top", "bottom")
    axis: Any = ax.xaxis if is_upright else ax.yaxis
    side = {"top": "bottom", "bottom": "top", "left": "right", "right": "left"}[orientation]
    axis.set_ticks_position(side)
    axis.set_label_position(side)
    points = (ax.bbox.width if is_upright else ax.bbox.height) * 72 / ax.figure.dpi
    places = _places_to_name(layout.sizes[layout.leaves], max(MAX_NAMED_LEAVES, int(points / POINTS_PER_NAME)))
    texts = []
    for leaf in layout.leaves[places].tolist():
        if leaf >= layout.n_rows:
            texts.append(f"({layout.sizes[leaf]:,})")
        else:
            texts.append(str(leaf) if row_names is None else text_of(row_names[leaf]))
    n_leaves = len(layout.leaves)
    size = "small" if n_leaves <= 20 else "x-small" if n_leaves <= canvas.MAX_NAMES else "xx-small"
    axis.set_ticks(places, texts, rotation=90 if is_upright else 0, fontsize=size, parse_math=False)


def _places_to_name(sizes: np.ndarray, room: int) -> np.ndarray:
    """Returns all leaves if there is room. Otherwise those of several rows are taken, largest first, while they fit."""
    if len(sizes) <= room:
        return np.arange(len(sizes))
    spacing = math.ceil(len(sizes) / room)
    is_free = np.ones(len(sizes), bool)
    places = []
    for place in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 1)].tolist():
        if is_free[place]:
            places.append(place)
            is_free[max(place - spacing + 1, 0) : place + spacing] = False
    return np.array(sorted(places), np.int64)
