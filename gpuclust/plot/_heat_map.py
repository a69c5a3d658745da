"""A table as coloured cells, with its rows and columns in the order of their trees."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust._input import arrays_holding, on_host
from gpuclust._input.checks import check_flag
from gpuclust._input.chunked import gathered
from gpuclust._input.columns import column_names
from gpuclust._input.dense import read_rows
from gpuclust._space.linkage import leaf_layout
from gpuclust.hierarchy._reading import read_tree
from gpuclust.plot import _canvas as canvas
from gpuclust.plot._dendrogram import dendrogram, read_names, text_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_NAMES = 100
"""More names than this cannot be read along one side of the figure."""
DARKEST_SCORE = 2.5
"""A z-score of this size gets the darkest colour, as about one normal value in a hundred does."""


def heat_map(
    X: Any,
    row_tree: Any,
    column_tree: Any = None,
    *,
    clusters: Any = None,
    row_names: Any = None,
    column_names: Any = None,
    standardize: bool = True,
) -> Axes:
    """A clustered heat map: the values of X as colours, beside the trees that order its rows and columns.

    It always opens a new figure, since it needs several Axes. A side of more than 100 entries shows no names.

    Parameters
    ----------
    X : array or data frame of shape (n, d)
    row_tree : array of shape (n - 1, 4)
        A linkage matrix of the rows, as from :func:`gpuclust.hierarchy.linkage`.
    column_tree : array of shape (d - 1, 4), optional
        A linkage matrix of the columns. Without it they keep their order.
    clusters : array of shape (n,), optional
        Labels of the rows, which colour their tree and a strip beside it. -1 is grey.
    row_names, column_names : sequences of length n and d, optional
        By default the index and the columns of a data frame.
    standardize : bool
        Whether to show z-scores, which is each row less its mean and over its standard deviation, or else the values.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes of the cells.

    Examples
    --------
    >>> from gpuclust import hierarchy, plot
    >>> X = [[1, 2, 9], [8, 7, 1], [1, 3, 8]]
    >>> ax = plot.heat_map(X, hierarchy.linkage(X, "average"), row_names=["a", "b", "c"])
    >>> [name.get_text() for name in ax.get_yticklabels()]
    ['b', 'a', 'c']
    """
    canvas.check_axes(None)
    standardize = check_flag("standardize", standardize)
    X = on_host(gathered(X, "X"))
    with arrays_holding() as host:
        values = read_rows(host, X, "X").data.astype(np.float64)
    n_rows, n_columns = values.shape
    rows = _leaf_order(row_tree, "row_tree", n_rows, "rows")
    columns = np.arange(n_columns)
    if column_tree is not None:
        columns = _leaf_order(column_tree, "column_tree", n_columns, "columns")
    index, header = _names_of_frame(X)
    row_names = read_names(index if row_names is None else row_names, "row_names", n_rows)
    column_names = read_names(header if column_names is None else column_names, "column_names", n_columns, "columns")
    groups = None if clusters is None else canvas.read_groups(clusters, n_rows)

    panels = _new_panels()
    dendrogram(row_tree, clusters=clusters, max_leaves=n_rows, orientation="left", ax=panels["rows"])
    panels["rows"].set(ylim=(n_rows - 0.5, -0.5), yticks=[], ylabel="")
    if (legend := panels["rows"].get_legend()) is not None:  # It would push the tree away from the cells.
        legend.remove()
    if column_tree is not None:
        dendrogram(column_tree, clusters=np.full(n_columns, -1), max_leaves=n_columns, ax=panels["columns"])
        panels["columns"].set(xlim=(-0.5, n_columns - 0.5), xticks=[], xlabel="")
    panels["columns"].set_visible(column_tree is not None)
    if groups is not None:
        _draw_strip(panels["clusters"], groups.row_shades[rows])
    panels["clusters"].set_visible(groups is not None)

    ax = panels["cells"]
    _draw_cells(ax, panels["key"], values[np.ix_(rows, columns)], standardize)
    _name_side(ax.yaxis, "rows", row_names, rows)
    _name_side(ax.xaxis, "columns", column_names, columns, rotation=90)
    return ax


def _leaf_order(tree: Any, parameter: str, length: int, side: str) -> np.ndarray:
    with arrays_holding() as host:
        children, _ = read_tree(host, on_host(tree), infinite=True)
    if len(children) + 1 != length:
        raise ValueError(f"{parameter} is a tree of {len(children) + 1:,} leaves, but X has {length:,} {side}.")
    starts, _ = leaf_layout(children)
    return np.argsort(starts[:length])


def _names_of_frame(X: Any) -> tuple[Any, Any]:
    """Returns the names of the rows and of the columns, or None. Only a pandas frame names its rows."""
    header = column_names(X)
    return (getattr(X, "index", None) if header and not isinstance(X, list | tuple) else None), header


def _new_panels() -> dict[Any, Axes]:
    from matplotlib import pyplot

    layout: Any = [["key", ".", "columns"], ["rows", "clusters", "cells"]]
    _, panels = pyplot.subplot_mosaic(
        layout, width_ratios=[7, 1, 24], height_ratios=[1, 7], figsize=(10, 9), layout="constrained"
    )
    for name in "rows", "columns":
        panels[name].spines[:].set_visible(False)
    panels["key"].set_axis_off()
    return panels


def _draw_strip(ax: Axes, shades: np.ndarray) -> None:
    from matplotlib.colors import to_rgba_array

    ax.imshow(to_rgba_array(canvas.COLOURS.tolist())[shades, None], aspect="auto", interpolation="nearest")
    ax.set(xticks=[], yticks=[])


def _draw_cells(ax: Axes, key: Axes, values: np.ndarray, standardize: bool) -> None:
    if standardize:
        image = ax.imshow(_z_scores(values), aspect="auto", cmap="RdBu_r", vmin=-DARKEST_SCORE, vmax=DARKEST_SCORE)
    else:
        image = ax.imshow(values, aspect="auto")
    label = "z-score within the row" if standardize else "value"
    ax.figure.colorbar(image, key.inset_axes((0.05, 0.6, 0.8, 0.15)), orientation="horizontal", label=label)
    ax.yaxis.tick_right()
    ax.yaxis.set_label_position("right")


def _z_scores(values: np.ndarray) -> np.ndarray:
    """A row that does not vary scores 0 throughout."""
    values = values - values[:, :1]  # A constant row becomes exactly 0, which taking off its mean would not ensure.
    centred = values - values.mean(axis=1, keepdims=True)
    deviations = centred.std(axis=1, keepdims=True)
    return centred / np.where(deviations > 0, deviations, 1)


def _name_side(axis: Any, side: str, names: list[Any] | None, order: np.ndarray, **style: Any) -> None:
    axis.set_label_text(f"{len(order):,} {side}")
    if names is None or len(order) > MAX_NAMES:
        axis.set_ticks([])
    else:
        texts = [text_of(names[place]) for place in order]
        axis.set_ticks(range(len(order)), texts, fontsize="x-small", parse_math=False, **style)
