"""Density peaks (Rodriguez and Laio, Science 344, 2014): a centre is dense, and far from any denser row.

This module holds the published method, and the steps from a decision graph to clusters that every density shares.
Three passes over the pairs give the cut-off, rho and delta, in O(n) memory. "Denser" means a higher rho or, at equal
rho, a lower index. The count from gamma is this project's own rule.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from gpuclust._input import Arrays, Source
from gpuclust._input.weighted_rows import DistinctRows, WeightedRows
from gpuclust._space import Space
from gpuclust._space.peaks import falling_order, follow_to_roots


class DecisionGraph(NamedTuple):
    """For every row its density, its denser parent, and the distance to that. The densest row has the parent -1."""

    rho: Any
    delta: Any
    parent: Any


def percentage_cutoff(distinct: DistinctRows, total_weight: int, percent: float) -> float:
    n_pairs = total_weight * (total_weight - 1) // 2
    rank = math.floor(n_pairs * Fraction(repr(percent)) / 100 + Fraction(1, 2))
    return distinct.space.pair_distance_at(min(max(rank, 1), n_pairs), distinct.weights)


def classic_density(distinct: DistinctRows, cutoff: float, *, gaussian: bool) -> Any:
    """Returns rho of the distinct rows. The cut-off is zero only where all rows coincide; then every other counts."""
    space, weights = distinct.space, distinct.weights
    if gaussian and cutoff > 0:
        rho = space.gaussian_sums(cutoff, weights)
    else:
        rho = space.count_within(cutoff, weights, inclusive=cutoff == 0)
    return rho if weights is None else rho + (weights - 1)


def decision_graph(distinct: DistinctRows, rho: Any) -> DecisionGraph:
    """Returns the graph of all rows, from the densities of the distinct ones. A parent is the nearest denser row."""
    space = distinct.space
    arrays, xp = space.arrays, space.xp
    delta, parent = _nearest_denser(space, rho)

    if float(xp.min(delta)) == 0:  # Copies that only a matrix or a callable reveals had their sums rounded differently.
        parent_rho = arrays.take(rho, parent)
        rounding = 100 * float(np.finfo(space.dtype).eps)
        is_copy = (delta == 0) & (parent >= 0) & (rho < parent_rho) & (rho > parent_rho * (1 - rounding))
        if bool(xp.any(is_copy)):
            rho = xp.where(is_copy, parent_rho, rho)
            delta, parent = _nearest_denser(space, rho)
    if not distinct.has_copies:
        return DecisionGraph(rho, delta, parent)

    firsts = distinct.expand(distinct.firsts)
    is_later = firsts != arrays.arange(0, firsts.shape[0])
    parent = distinct.expand(xp.where(parent < 0, -1, distinct.original(parent)))
    delta = xp.where(is_later, 0.0, distinct.expand(delta))
    return DecisionGraph(distinct.expand(rho), delta, xp.where(is_later, firsts, parent))


def _nearest_denser(space: Space, rho: Any) -> tuple[Any, Any]:
    xp = space.xp
    order = falling_order(space.arrays, rho)
    delta, parent = space.nearest_denser(order)
    return xp.where(parent < 0, _farthest_distance(space, order[:1]), delta), parent


def _farthest_distance(space: Space, row: Any) -> Any:
    return space.xp.max(space.distances(space.take(row)))


def graph_of_tree(space: Space, rho: Any, parents: Any, root: Any) -> DecisionGraph:
    """Returns the graph of rows whose parents are known. ``root`` holds the densest row, which points at itself."""
    arrays, xp = space.arrays, space.xp
    rows = arrays.arange(0, len(space))
    is_root = parents == rows
    delta = xp.where(is_root, _farthest_distance(space, root), space.paired(rows, parents))
    return DecisionGraph(rho, delta, xp.where(is_root, -1, parents))


def graph_of_dropped_rows(rows: WeightedRows, source: Source) -> DecisionGraph | None:
    """Returns a graph of all rows in which only those of weight 0 are filled in, or None if there are none.

    Such a row has no density, and its parent is the nearest kept row.
    """
    if rows.kept is None:
        return None
    arrays, xp, dropped = rows.arrays, rows.arrays.xp, rows.dropped()
    distances, nearest = rows.nearest_kept(source)
    zeros = arrays.full(rows.n_rows, 0.0)
    return DecisionGraph(
        rho=zeros,
        delta=arrays.put(xp.astype(zeros, distances.dtype), dropped, distances),
        parent=arrays.put(arrays.full(rows.n_rows, -1), dropped, rows.original(nearest)),
    )


def with_kept_rows(of_dropped: DecisionGraph | None, of_kept: DecisionGraph, rows: WeightedRows) -> DecisionGraph:
    """Returns the graph of all rows."""
    if of_dropped is None:
        return of_kept
    arrays = rows.arrays
    of_kept = of_kept._replace(parent=arrays.xp.where(of_kept.parent < 0, -1, rows.original(of_kept.parent)))
    return DecisionGraph(*(arrays.put(whole, rows.kept, part) for whole, part in zip(of_dropped, of_kept, strict=True)))


def count_from_gamma(ranked_gamma: np.ndarray, n: int) -> int:
    """Returns the c that maximises sqrt(c) ln(g_c / g_(c+1)), from the top ``count_limit(n) + 1`` gammas or all."""
    gamma = np.append(ranked_gamma, 0.0)
    counts = np.arange(2, min(count_limit(n), int(np.count_nonzero(gamma))) + 1)
    if len(counts) == 0:
        return 1
    with np.errstate(divide="ignore", over="ignore"):
        return int(counts[np.argmax(np.sqrt(counts) * np.log(gamma[counts - 1] / gamma[counts]))])


def count_limit(n: int) -> int:
    return min(n - 1, math.ceil(2 * math.sqrt(n)))


def rank_by_gamma(arrays: Arrays, rho: Any, gamma: Any, candidates: Any, count: int) -> Any:
    """Returns the top ``count`` of the candidate rows, or of all, by falling gamma. Ties go to the denser row."""
    if candidates is None:
        return falling_order(arrays, gamma, rho, count)
    order = falling_order(arrays, arrays.take(gamma, candidates), arrays.take(rho, candidates), count)
    return arrays.take(candidates, order)


def assign(arrays: Arrays, parent: Any, centers: Any) -> Any:
    """Gives each row the label of the centre that its chain of parents leads to. The densest row is a centre."""
    roots = follow_to_roots(arrays, arrays.put(parent, centers, centers))
    return arrays.take(arrays.put(parent, centers, arrays.asarray(np.arange(centers.shape[0]))), roots)


def border_densities(space: Space, rho: Any, labels: Any, n_clusters: int, cutoff: float) -> Any:
    """Returns for each cluster the largest mean rho of a member and an outsider within the cut-off, or 0."""
    arrays, xp = space.arrays, space.xp
    order = falling_order(arrays, rho)
    ranks = arrays.put(order, order, arrays.arange(0, len(space)))
    densest_outsider = space.lowest_within(ranks, cutoff, labels)
    means = xp.where(densest_outsider < 0, 0.0, (rho + arrays.take(rho, arrays.take(order, densest_outsider))) / 2)
    return -arrays.group_minima(-means, labels, n_clusters)


def highest_saddles(arrays: Arrays, labels: Any, n_clusters: int, ends: Any, saddle_rho: Any) -> Any:
    """Returns for each cluster the highest of the saddles between it and another, or less than 0.

    ``ends`` has two columns, with a row from each side of every saddle.
    """
    xp = arrays.xp
    sides = arrays.take(labels, ends)
    lowered = xp.where(sides[:, 0] == sides[:, 1], 0.0, -saddle_rho)
    return -arrays.group_minima(xp.concat([lowered, lowered]), xp.concat([sides[:, 0], sides[:, 1]]), n_clusters)


def linkage_of_peaks(above: np.ndarray, prominences: np.ndarray, ceiling: float) -> np.ndarray:
    """Returns the linkage matrix in which ranked peaks merge, from the last, each into the group of the peak above it.

    A merge is as high as the peak's prominence, or ``ceiling`` if that is infinite.
    """
    n = len(above)
    joined = list(range(2 * n - 1))  # For each peak or merge, a later merge that it is part of.
    sizes = [1] * n

    def group_of(node: int) -> int:
        while joined[node] != node:
            joined[node] = joined[joined[node]]
            node = joined[node]
        return node

    merges = []
    for peak in range(n - 1, 0, -1):
        first, second = sorted((group_of(peak), group_of(int(above[peak]))))
        joined[first] = joined[second] = len(sizes)
        sizes.append(sizes[first] + sizes[second])
        merges.append((first, second, min(prominences[peak], ceiling), sizes[-1]))
    return np.array(merges, np.float64).reshape(-1, 4)
