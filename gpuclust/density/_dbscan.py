"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996) without neighbour lists.

Three reductions replace the paper's search from row to row: which rows are core, the connected components of those,
and the lowest cluster within reach of every other row. Memory is linear. The labels are those of the search when it
starts from each row in turn, since a cluster then begins at its lowest core row and keeps the border rows it meets.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from gpuclust._engine import sequential
from gpuclust._input import Arrays
from gpuclust._input.graph import Graph
from gpuclust._space import Space


class Clustering(NamedTuple):
    labels: Any  # int64, with -1 for noise
    core: Any  # the indices of the core rows, rising


def dbscan(space: Space, eps: float, min_samples: float, weights: Any = None) -> Clustering:
    """The distances must be symmetric. Weights may be fractional, zero or negative."""
    is_core = space.is_core(eps, _least_weight(min_samples), weights)
    return Clustering(space.label_borders(core_labels(space, eps, is_core), eps), space.xp.nonzero(is_core)[0])


def core_labels(space: Space, eps: float, is_core: Any) -> Any:
    """The components of the core rows under steps ``<= eps``, numbered by their lowest row; -1 for the other rows."""
    arrays, xp = space.arrays, space.xp
    first = space.components(eps, is_core)
    seeds = xp.nonzero(first == arrays.arange(0, len(space)))[0]
    numbers = arrays.put(arrays.full(len(space) + 1, -1), seeds, arrays.arange(0, seeds.shape[0]))
    return arrays.take(numbers, first)  # -1 reads the spare entry at the end


def dbscan_on_graph(arrays: Arrays, graph: Graph, eps: float, min_samples: float, weights: Any = None) -> Clustering:
    """The paper's search itself, which also gives a meaning to edges that are stored in one direction only."""
    weights = None if weights is None else arrays.to_host(weights)
    found = sequential.expansion.expand_clusters(*graph[:3], eps, _least_weight(min_samples), weights)
    return Clustering(*map(arrays.asarray, found))


def _least_weight(min_samples: float) -> float:
    """Just below ``min_samples``, so that three thirds make one however they were rounded."""
    min_samples = min(min_samples, 1e300)  # an integer may be beyond any float
    return min_samples - min(1e-12 * min_samples, 0.25)
