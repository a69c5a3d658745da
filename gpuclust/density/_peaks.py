"""Density peaks (Rodriguez and Laio, Science 344, 2014): a centre is dense, and far from any denser row.

Three passes over the pairs give the cut-off, rho and delta, in O(n) memory. "Denser" means a higher rho or, at equal
rho, a lower index. The automatic count is this project's own rule.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from gpuclust._input import Arrays
from gpuclust._space import Space
from gpuclust.density._oas import oas_density


class Graph(NamedTuple):
    """The decision graph, per row."""

    rho: Any
    delta: Any
    parent: Any


class Distinct(NamedTuple):
    """Copies of a row are measured once, which is quicker and gives them equal densities to the bit."""

    space: Space
    weights: Any
    firsts: Any = None  # the first copy of each distinct row; None if no row repeats
    places: Any = None  # per row, which distinct row it is

    @classmethod
    def of(cls, space: Space, weights: Any) -> Distinct:
        if (found := space.distinct()) is None:
            return cls(space, weights)
        firsts, places = found
        return cls(space.take(firsts), space.arrays.group_sizes(places, firsts.shape[0], weights), firsts, places)


def percentage_cutoff(distinct: Distinct, n: int, percent: float) -> float:
    n_pairs = n * (n - 1) // 2
    rank = math.floor(n_pairs * Fraction(repr(percent)) / 100 + Fraction(1, 2))
    return distinct.space.pair_distance_at(min(max(rank, 1), n_pairs), distinct.weights)


def classic_density(distinct: Distinct, cutoff: float, *, gaussian: bool) -> Any:
    """rho of the distinct rows. The cut-off is zero only where all rows coincide; then every other row counts."""
    space, weights = distinct.space, distinct.weights
    if gaussian and cutoff > 0:
        rho = space.gaussian_sums(cutoff, weights)
    else:
        rho = space.count_within(cutoff, weights, inclusive=cutoff == 0)
    return rho if weights is None else rho + (weights - 1)


def variant_density(space: Space, weights: Any, distinct: Distinct, n_neighbors: int, omega: float) -> Any:
    """rho of the distinct rows under the OAS variant, whose neighbour lists see every copy."""
    arrays, xp = space.arrays, space.xp
    if n_neighbors == 0:
        return arrays.full(1, 0.0)
    if weights is None:
        rho = oas_density(space, n_neighbors, omega)
    else:
        copies = xp.astype(xp.minimum(weights, n_neighbors + 1.0), xp.int64)  # no list can hold more
        ends = xp.cumulative_sum(copies)
        repeated = space.take(xp.searchsorted(ends, arrays.arange(0, int(ends[-1])), side="right"))
        rho = arrays.take(oas_density(repeated, n_neighbors, omega), ends - copies)
    return rho if distinct.firsts is None else arrays.take(rho, distinct.firsts)


def decision_graph(distinct: Distinct, rho: Any) -> Graph:
    """The graph of all rows, from the densities of the distinct ones."""
    space, arrays, xp = distinct.space, distinct.space.arrays, distinct.space.xp
    delta, parent = _nearest_denser(space, rho)
    # Copies that only a matrix or a callable reveals had their sums rounded differently.
    above = arrays.take(rho, parent)
    twins = (delta == 0) & (parent >= 0) & (rho < above) & (rho > above * (1 - 100 * float(np.finfo(space.dtype).eps)))
    if bool(xp.any(twins)):
        rho = xp.where(twins, above, rho)
        delta, parent = _nearest_denser(space, rho)
    if distinct.firsts is None:
        return Graph(rho, delta, parent)
    parent = xp.where(parent < 0, -1, arrays.take(distinct.firsts, parent))
    rho, delta, parent, first = (arrays.take(v, distinct.places) for v in (rho, delta, parent, distinct.firsts))
    later = first != arrays.arange(0, first.shape[0])
    return Graph(rho, xp.where(later, 0.0, delta), xp.where(later, first, parent))


def _nearest_denser(space: Space, rho: Any) -> tuple[Any, Any]:
    xp = space.xp
    order = xp.argsort(-rho, stable=True)
    delta, parent = space.nearest_denser(order)
    farthest = xp.max(space.distances(space.take(order[:1])))
    return xp.where(parent < 0, farthest, delta), parent


def automatic_count(ranked_gamma: np.ndarray, n: int) -> int:
    """The c that maximises sqrt(c) ln(g_c / g_(c+1)), from the top ``count_limit(n) + 1`` gammas, or all there are."""
    g = np.append(ranked_gamma, 0.0)
    counts = np.arange(2, min(count_limit(n), int(np.count_nonzero(g))) + 1)
    if len(counts) == 0:
        return 1
    with np.errstate(divide="ignore", over="ignore"):
        return int(counts[np.argmax(np.sqrt(counts) * np.log(g[counts - 1] / g[counts]))])


def count_limit(n: int) -> int:
    return min(n - 1, math.ceil(2 * math.sqrt(n)))


def rank_by_gamma(arrays: Arrays, rho: Any, gamma: Any, candidates: Any, count: int) -> Any:
    """The top ``count`` candidate rows by falling gamma; equal gamma goes to the denser row."""
    xp = arrays.xp
    gamma = arrays.take(gamma, candidates)
    if count < gamma.shape[0] // 8:  # sorting values alone is much quicker than ranking every row
        (top,) = xp.nonzero(gamma >= xp.sort(gamma, stable=False)[gamma.shape[0] - count])
        candidates, gamma = arrays.take(candidates, top), arrays.take(gamma, top)
    by_density = xp.argsort(-arrays.take(rho, candidates), stable=True)
    order = arrays.take(by_density, xp.argsort(-arrays.take(gamma, by_density), stable=True))
    return arrays.take(candidates, order[: min(count, order.shape[0])])


def assign(arrays: Arrays, parent: Any, centers: Any) -> Any:
    """Each row takes the label of the centre that its chain of parents leads to."""
    n = parent.shape[0]
    up = arrays.put(parent, centers, centers)
    for _ in range(n.bit_length()):  # each pass doubles the hop length
        up = arrays.take(up, up)
    return arrays.take(arrays.put(arrays.full(n, -1), centers, arrays.arange(0, centers.shape[0])), up)


def border_densities(space: Space, rho: Any, labels: Any, n_clusters: int, cutoff: float) -> Any:
    """Per cluster, the largest mean rho of a member and an outsider within the cut-off of each other, or 0."""
    arrays, xp = space.arrays, space.xp
    order = xp.argsort(-rho, stable=True)
    densest = space.lowest_within(arrays.put(order, order, arrays.arange(0, len(space))), cutoff, labels)
    means = xp.where(densest < 0, 0.0, (rho + arrays.take(rho, arrays.take(order, densest))) / 2)
    return -arrays.group_minima(-means, labels, n_clusters)
