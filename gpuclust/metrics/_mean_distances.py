"""The indices made of mean distances between rows and clusters: the silhouette (Rousseeuw 1987) and the average Dunn.

One pass over the pairs serves both, a batch of clusters at a time.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from gpuclust.metrics._partition import Partition


class MeanDistances(NamedTuple):
    own: Any  # per row, to the other rows of its cluster; 0 if there are none
    other: Any  # per row, to the nearest other cluster
    separation: float  # the smallest between two clusters, if asked for


def mean_distances(partition: Partition, *, separation: bool = False) -> MeanDistances:
    space, labels, n_clusters, weights, sizes, *_ = partition
    arrays, xp = space.arrays, space.xp
    own, other, closest = arrays.full(len(space), 0.0), arrays.full(len(space), math.inf), math.inf
    for first, sums in space.group_sums(labels, n_clusters, weights):
        count = sums.shape[0]
        inside = (labels >= first) & (labels < first + count)
        own = xp.where(
            inside, xp.take_along_axis(sums, xp.where(inside, labels - first, 0)[None, :], axis=0)[0, :], own
        )
        is_own = arrays.arange(first, first + count)[:, None] == labels
        means = xp.where(is_own, math.inf, sums / sizes[first : first + count, None])
        other = xp.minimum(other, xp.min(means, axis=0))
        if separation:
            between = arrays.group_totals(means.mT, labels, n_clusters, weights) / sizes[:, None]
            closest = min(closest, float(xp.min(between)))
    return MeanDistances(own / xp.maximum(arrays.take(sizes, labels) - 1, 1.0), other, closest)


def silhouettes(partition: Partition, means: MeanDistances) -> Any:
    """0 for a row alone in its cluster, and where both means are 0."""
    arrays, xp = partition.space.arrays, partition.space.xp
    larger = xp.maximum(means.own, means.other)
    defined = (larger > 0) & (arrays.take(partition.sizes, partition.labels) > 1)
    return xp.where(defined, (means.other - means.own) / xp.where(defined, larger, 1.0), 0.0)


def largest_mean_spread(partition: Partition, means: MeanDistances) -> float:
    """The largest mean distance between distinct rows of one cluster."""
    space, labels, n_clusters, weights, sizes, *_ = partition
    return float(space.xp.max(space.arrays.group_totals(means.own[:, None], labels, n_clusters, weights)[:, 0] / sizes))
