"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996) without neighbour lists.

Three reductions replace the paper's search from row to row: which rows are core, the connected components of those,
and the lowest cluster within reach of every other row. Memory is linear. The labels are those of the search when it
starts from each row in turn, since a cluster then begins at its lowest core row and keeps the border rows it meets.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from gpuclust._space import Space


class Clustering(NamedTuple):
    labels: Any  # These are int64, with -1 for noise.
    core: Any  # The rising indices of the core rows.


def dbscan(space: Space, eps: float, min_samples: float, weights: Any = None) -> Clustering:
    """Weights may be fractional, zero or negative. Only in a neighbour graph may the distances be directed."""
    is_core = space.is_core(eps, _least_weight(min_samples), weights)
    return Clustering(space.label_borders(core_labels(space, eps, is_core), eps), space.xp.nonzero(is_core)[0])


def core_labels(space: Space, eps: float, is_core: Any) -> Any:
    """Returns the components of the core rows under steps ``<= eps``, numbered by their lowest row; else -1."""
    arrays, xp = space.arrays, space.xp
    first = space.components(eps, is_core)
    is_first = xp.astype(first == arrays.arange(0, len(space)), xp.int64)
    return xp.where(is_core, arrays.take(xp.cumulative_sum(is_first), first), 0) - 1


def nearest_core_labels(rows: Space, cores: Space, labels: Any, eps: float) -> Any:
    """Returns the label of each row's nearest core row if that is within eps, and else -1."""
    arrays = rows.arrays
    if len(cores) == 0:
        return arrays.full(len(rows), -1)
    nearest = rows.nearest_within(cores, eps)
    return arrays.xp.where(nearest < 0, -1, arrays.take(labels, nearest))


def _least_weight(min_samples: float) -> float:
    """Returns a float just below ``min_samples``, so that three thirds make one however they were rounded."""
    count = float(min(min_samples, 1e300))  # An integer may be beyond any float.
    return count - min(1e-12 * count, 0.25)
