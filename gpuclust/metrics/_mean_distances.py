"""The indices made of mean distances between rows and clusters: the silhouette (Rousseeuw 1987) and the average Dunn.

One pass over the pairs serves both, a batch of clusters at a time. With many clusters, the engine finds only the two
means that a silhouette needs, and those leave few clusters that can be the closest two.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust.metrics._partition import Partition

FIRST_COMPARED = 8
"""The search for the closest two clusters starts among this many, and widens until no other can be closer."""


class MeanDistances(NamedTuple):
    own: Any  # From each row to the other rows of its cluster, or 0 if there are none.
    other: Any  # From each row to the nearest other cluster.
    separation: float  # The smallest between two clusters, if it was asked for.


def mean_distances(partition: Partition, *, separation: bool = False) -> MeanDistances:
    if separation and partition.n_clusters <= 2 * FIRST_COMPARED:  # The search would sum most pairs in any case.
        return _from_all_sums(partition, separation)
    found = partition.space.nearest_means(partition.labels, partition.n_clusters, partition.weights)
    if found is None:
        return _from_all_sums(partition, separation)
    own, other = found
    sizes = partition.own_sizes()
    own = own * (sizes / partition.space.xp.maximum(sizes - 1, 1.0))
    return MeanDistances(own, other, _separation(partition, other) if separation else math.inf)


def _separation(partition: Partition, other: Any) -> float:
    """Returns the mean distance between the closest two clusters.

    A cluster's *floor* is the mean, over its rows, of the distance to their nearest other cluster. No cluster is closer
    to it than that, so only those with the lowest floors need to be compared.
    """
    arrays = partition.space.arrays
    floors = arrays.to_host(partition.cluster_means(other[:, None])[:, 0])
    order = np.argsort(floors, kind="stable")
    count = FIRST_COMPARED
    while True:
        closest = _from_all_sums(partition.of_clusters(order[:count]), separation=True).separation
        n_candidates = int(np.count_nonzero(floors < closest))
        if n_candidates <= count:
            return closest
        count = min(n_candidates, 4 * count)


def _from_all_sums(partition: Partition, separation: bool) -> MeanDistances:
    space = partition.space
    arrays = space.arrays
    xp = space.xp
    labels = partition.labels
    own_sums = arrays.full(len(space), 0.0)
    other = arrays.full(len(space), math.inf)
    closest = math.inf
    for begin, sums in space.group_sums(labels, partition.n_clusters, partition.weights):
        end = begin + sums.shape[0]
        in_batch = (labels >= begin) & (labels < end)
        own_line = xp.where(in_batch, labels - begin, 0)
        own_sums = xp.where(in_batch, xp.take_along_axis(sums, own_line[None, :], axis=0)[0, :], own_sums)
        is_own = arrays.arange(begin, end)[:, None] == labels
        means = xp.where(is_own, math.inf, sums / partition.sizes[begin:end, None])
        other = xp.minimum(other, xp.min(means, axis=0))
        if separation:
            closest = min(closest, float(xp.min(partition.cluster_means(means.mT))))
    n_others = xp.maximum(partition.own_sizes() - 1, 1.0)
    return MeanDistances(own_sums / n_others, other, closest)


def silhouettes(partition: Partition, means: MeanDistances) -> Any:
    """Returns each row's silhouette. It is 0 for a row alone in its cluster, and where both means are 0."""
    xp = partition.space.xp
    larger = xp.maximum(means.own, means.other)
    defined = (larger > 0) & (partition.own_sizes() > 1)
    return xp.where(defined, (means.other - means.own) / xp.where(defined, larger, 1.0), 0.0)


def largest_mean_spread(partition: Partition, means: MeanDistances) -> float:
    """Returns the largest mean distance between distinct rows of one cluster."""
    return float(partition.space.xp.max(partition.cluster_means(means.own[:, None])))


def within_dispersion(partition: Partition) -> float:
    """Returns the sum over the clusters of the distances of all their pairs, each divided by the cluster's size.

    This is W of Tibshirani, Walther and Hastie (2001). With squared Euclidean distances it would be the inertia.
    """
    sizes = partition.own_sizes()
    own_sums = mean_distances(partition).own * partition.space.xp.maximum(sizes - 1, 1.0)
    return partition.weighted_sum(own_sums / sizes) / 2
