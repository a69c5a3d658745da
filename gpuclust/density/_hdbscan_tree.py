"""HDBSCAN (Campello, Moulavi and Sander, 2013): single linkage under mutual reachability, and its stablest clusters.

The device finds the spanning tree, in linear memory. All vectors here are on the host.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

from gpuclust._engine import sequential
from gpuclust._input.graph import Graph
from gpuclust._space import Space
from gpuclust.density._optics_input import on_device, stored_cores

if TYPE_CHECKING:
    from gpuclust._engine.density.host.hdbscan_tree import Condensed


class Hierarchy(NamedTuple):
    """Over *items*: the distinct rows, each with the weight of its copies."""

    children: np.ndarray  # (items - 1, 2), as in a linkage matrix
    first: np.ndarray  # the edge of each merge
    second: np.ndarray
    heights: np.ndarray
    cores: np.ndarray
    weights: np.ndarray | None
    items: np.ndarray | None  # of each row; None if no row repeats


class Selection(NamedTuple):
    min_size: int
    max_size: int
    method: str
    epsilon: float
    allow_single: bool


def hierarchy_of(
    data: Space | Graph,
    min_samples: int,
    weights: np.ndarray | None = None,
    alpha: float = 1.0,
    missing: float = np.inf,
) -> Hierarchy:
    """Weights are positive int64. ``missing`` is the length of a graph's edge with an undefined core distance."""
    items = None
    if isinstance(data, Graph):
        cores = stored_cores(data, min_samples, weights)
        first, second, heights = _stored_tree(data, cores, alpha, missing)
    else:
        arrays = data.arrays
        if (found := data.distinct()) is not None:
            data, items = data.take(found[0]), arrays.to_host(found[1])
            weights = np.bincount(items, weights).astype(np.int64)
        tree = data.reachability_tree(min_samples, on_device(arrays, weights, np.float64), alpha)
        cores, first, second, heights = map(arrays.to_host, tree)
    children = sequential.dendrogram.linkage_matrix(first, second, heights)[:, :2].astype(np.int64)
    return Hierarchy(children, first, second, heights.astype(np.float64), cores.astype(np.float64), weights, items)


def _stored_tree(graph: Graph, cores: np.ndarray, alpha: float, missing: float) -> tuple[np.ndarray, ...]:
    """An edge counts both ways. What the graph leaves apart is joined to row 0 at an infinite height."""
    n, sources = graph.n_rows, graph.sources().astype(np.int64)
    lower, higher = np.minimum(sources, graph.indices), np.maximum(sources, graph.indices)
    lengths = np.maximum(graph.distances.astype(np.float64) / alpha, np.maximum(cores[lower], cores[higher]))
    lengths[np.isinf(lengths)] = missing
    order = np.lexsort((lower * n + higher, lengths))
    ranks = np.empty(len(order))
    ranks[order] = np.arange(1, len(order) + 1)  # which settle ties, and are never a zero that SciPy would drop
    forest = csgraph.minimum_spanning_tree(scipy.sparse.csr_matrix((ranks, graph.indices, graph.indptr), (n, n)))
    edges = order.take(np.sort(forest.data).astype(np.int64) - 1)
    parts = csgraph.connected_components(forest, directed=False)[1]
    apart = np.sort(np.unique(parts, return_index=True)[1])[1:]
    return (
        np.append(lower[edges], 0 * apart),
        np.append(higher[edges], apart),
        np.append(lengths[edges], np.full(len(apart), np.inf)),
    )


def stable_clusters(hierarchy: Hierarchy, selection: Selection) -> tuple[np.ndarray, np.ndarray]:
    """Per item, its label and the strength of its membership."""
    tree = sequential.condensed.condense(*hierarchy[:6], selection.min_size)
    tops = _selected(tree, selection)
    chosen = tree.breadth_first[tops.take(tree.breadth_first) == tree.breadth_first]
    numbers = np.full(len(tops) + 1, -1)
    numbers[chosen] = np.arange(len(chosen))
    labels, deaths = numbers.take(tops).take(tree.owners), tree.deaths.take(tops).take(tree.owners)
    if tops[0] == 0:  # the root has no birth, so all would belong to it
        labels[tree.levels < (1 / selection.epsilon if selection.epsilon else tree.deaths[0])] = -1
    strengths = np.divide(tree.levels, deaths, out=np.ones(len(labels)), where=tree.levels < deaths)
    return labels, strengths * (labels >= 0)


def _selected(tree: Condensed, selection: Selection) -> np.ndarray:
    """Per cluster, the selected one that holds it, or -1."""
    condensed, clusters = sequential.condensed, np.arange(len(tree.parents))
    if selection.method == "eom":
        flags = condensed.by_excess_of_mass(tree, selection.max_size, selection.allow_single)
    else:
        flags = np.bincount(tree.parents, minlength=len(clusters)) == 0
    tops = condensed.topmost(tree.parents, flags)
    if selection.epsilon:  # a cluster born below epsilon gives way to its first ancestor born above
        with np.errstate(divide="ignore"):
            born = 1 / tree.births
        stops = (born > selection.epsilon) | ((tree.parents == 0) & (not selection.allow_single))
        heirs = np.where(born < selection.epsilon, condensed.lowest_above(tree.parents, stops), clusters)
        flags = np.zeros(len(clusters), bool)
        flags[heirs[tops == clusters]] = True
        tops = condensed.topmost(tree.parents, flags)
    return tops


def clusters_below(hierarchy: Hierarchy, height: float, min_size: int) -> np.ndarray:
    """Per item, its label once the merges below the height are made. Smaller groups are noise."""
    groups = sequential.dendrogram.flat_labels(hierarchy.children, hierarchy.heights < height)
    sizes = np.bincount(groups)
    if hierarchy.weights is not None:  # copies meet at their core distance
        apart = (sizes.take(groups) == 1) & (hierarchy.cores >= height)
        sizes = np.bincount(groups, np.where(apart, 1, hierarchy.weights))
    large = sizes >= min_size
    return np.where(large, np.cumsum(large) - 1, -1).take(groups)
