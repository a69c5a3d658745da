"""The profile of a clustering: a table of traits by clusters, coloured by how far each cluster stands out."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust._input import check_integer
from gpuclust._report import printable
from gpuclust.description import Description, describe_clusters
from gpuclust.plot import _canvas as canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CLUSTERS = 20
"""The values of more clusters than this would not fit side by side."""


def profile(X: Any, labels: Any = None, *, max_traits: int = 16, ax: Axes | None = None) -> Axes:
    """What sets the clusters apart: a column for each cluster, and a row for each of the strongest traits.

    A cell gives the cluster's mean, or its share of a category. It is red where that is higher than among the other
    rows, and blue where it is lower. Of more than 20 clusters, the largest are drawn.

    Parameters
    ----------
    X : Description, or a table
        The result of :func:`gpuclust.describe_clusters`, or its first argument.
    labels : array of shape (n,), or a fitted model or Pipeline
        Only with a table.
    max_traits : int
        The most rows. The clusters take turns to contribute their strongest traits.
    ax : matplotlib.axes.Axes, optional
        By default that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from gpuclust import plot
    >>> ax = plot.profile([[21, "app"], [25, "app"], [64, "shop"], [70, "shop"]], [0, 0, 1, 1])
    >>> ax.figure.savefig("profile.png")
    """
    canvas.check_axes(ax)
    max_traits = check_integer("max_traits", max_traits, 1)
    if isinstance(X, Description) != (labels is None):
        raise ValueError("Give either the result of describe_clusters alone, or a table and its labels.")
    description = X if labels is None else describe_clusters(X, labels)
    clusters = description._largest(MAX_CLUSTERS)
    traits = _chosen_traits(description, clusters, max_traits)
    if not traits:
        raise ValueError("X has no column by which clusters can be compared, since no category in it repeats.")
    effects = description.effects[clusters][:, traits].T
    texts = [description._value_texts(trait, description.inside[clusters, trait]) for trait in traits]

    is_new_figure = ax is None
    n_all = len(description.clusters)
    title = "cluster, and its rows" if n_all == len(clusters) else f"the {len(clusters)} largest of {n_all:,} clusters"
    ax = canvas.axes(ax, title, "trait")
    names = [printable(description._trait_name(trait)) for trait in traits]
    headings = [f"{printable(description._cluster_name(c))}\n{description._size_text(c)}" for c in clusters]
    if is_new_figure:
        _fit_figure(ax, names, [*itertools.chain(*texts), *"\n".join(headings).splitlines()], len(clusters))
    image = ax.imshow(effects, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    for (row, column), effect in np.ndenumerate(effects):
        colour = "white" if abs(effect) > 0.6 else "black"
        ax.text(column, row, texts[row][column], color=colour, ha="center", va="center", fontsize="small")
    ax.set_xticks(range(len(clusters)), headings, parse_math=False, fontsize="small")
    ax.set_yticks(range(len(traits)), names, parse_math=False, fontsize="small")
    ax.tick_params(length=0)
    ax.figure.colorbar(image, ax=ax, label="effect: lower or higher than elsewhere", ticks=[-1, -0.5, 0, 0.5, 1])
    return ax


def _chosen_traits(description: Description, clusters: np.ndarray, count: int) -> list[int]:
    """Returns traits so that those of one column are neighbours, and columns follow the cluster they say most about."""
    leading = [description._leading(cluster, count) for cluster in clusters]
    in_turns = (trait for turn in itertools.zip_longest(*leading) for trait in turn if trait is not None)
    traits = list(dict.fromkeys(in_turns))[:count] or description._ranked(clusters[0])[:count].tolist()
    home_of_column: dict[Any, tuple[int, int]] = {}
    for rank, trait in enumerate(traits):
        home = int(description.effects[clusters, trait].argmax())
        home_of_column.setdefault(description.columns[trait], (home, rank))
    return sorted(traits, key=lambda trait: (home_of_column[description.columns[trait]], trait))


def _fit_figure(ax: Axes, names: list[str], cell_texts: list[str], n_clusters: int) -> None:
    """Enlarges a figure of our own until its text fits. The sizes are in inches, and were chosen by eye."""
    letter = 0.075
    cell = letter * (max(map(len, cell_texts)) + 2)
    needed = [letter * max(map(len, names)) + cell * n_clusters + 1.8, 0.28 * len(names) + 1]
    figure: Any = ax.figure
    figure.set_size_inches(np.maximum(figure.get_size_inches(), needed))
