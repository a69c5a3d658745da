"""The indices made of centroids: inertia, Calinski-Harabasz (1974) and Davies-Bouldin (1979). O(n d + k^2 d) time.

A centroid is held as one row of its cluster, the *origin*, plus a *shift* from there. So an offset in the data costs no
accuracy, and a cluster without spread gives exactly 0. Lengths are in the Space's own unit until they are returned.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from gpuclust._input import Source
from gpuclust.metrics._partition import Partition, ratio, undefined

SMALLEST_TRUSTED_GAP = 2.0**-14
"""A position is rounded by 2**-53 of its length. A gap of this share of that length is still right to 4e-12."""

Reduction = Callable[[Any, Any], Any]
"""Takes some clusters and their gaps to all k centroids, with inf for their own, and returns a value for each."""


class Centroids:
    def __init__(self, partition: Partition) -> None:
        space = partition.space
        arrays = space.arrays
        points = space.compact_coordinates
        self.partition = partition
        self.arrays = arrays
        self.xp = space.xp
        self.unit = space.unit
        self.origins = self.xp.astype(arrays.take(points, _heaviest_rows(partition)), self.xp.float64)
        self.shifts = partition.cluster_means(points, self.origins)
        self.sq_residuals = arrays.sq_residuals(points, partition.labels, self.origins, self.shifts)

    def inertia(self) -> float:
        return self.partition.weighted_sum(self.sq_residuals) * self.unit * self.unit

    def calinski_harabasz(self) -> float:
        xp = self.xp
        partition = self.partition
        sizes = partition.sizes[:, None]
        positions = self._positions()
        offsets = positions - xp.sum(sizes * positions, axis=0) / partition.total
        between = float(xp.sum(sizes * offsets * offsets)) / (partition.n_clusters - 1)
        within = partition.weighted_sum(self.sq_residuals) / (partition.total - partition.n_clusters)
        return ratio(between, within, "Calinski-Harabasz index")

    def davies_bouldin(self) -> float:
        xp = self.xp
        spreads = self.partition.cluster_means(xp.sqrt(self.sq_residuals)[:, None])[:, 0]

        def worst_ratios(clusters: Any, gaps: Any) -> Any:
            together = self.arrays.take(spreads, clusters)[:, None] + spreads
            if_coincident = xp.where(together > 0, math.inf, together * math.nan)
            return xp.max(xp.where(gaps > 0, together / xp.where(gaps > 0, gaps, 1.0), if_coincident), axis=1)

        index = float(xp.mean(self._reduce_gaps(worst_ratios)))
        return undefined("Davies-Bouldin index") if math.isnan(index) else index

    def smallest_gap(self) -> float:
        """Returns the distance between the two closest centroids."""
        positions = self._positions()
        gap = Source(self.arrays, positions).space().closest_across(self.arrays.arange(0, self.partition.n_clusters))
        if gap < float(self.xp.max(self._trusted_gaps(positions))):
            gap = float(self.xp.min(self._reduce_gaps(lambda _, gaps: self.xp.min(gaps, axis=1))))
        return gap * self.unit

    def _positions(self) -> Any:
        """Returns the centroids as seen from the origin of the largest cluster, which is seldom an outlier."""
        largest = int(self.xp.argmax(self.partition.sizes))
        return self.origins - self.origins[largest, :] + self.shifts

    def _trusted_gaps(self, positions: Any) -> Any:
        """Returns, for each centroid, the gap to another below which the rounding of the positions would show."""
        return SMALLEST_TRUSTED_GAP * self._lengths(positions)

    def _reduce_gaps(self, reduce: Reduction) -> Any:
        """Returns a value for each cluster. The engine measures the gaps, and those in doubt are measured again."""
        arrays = self.arrays
        xp = self.xp
        n_clusters = self.partition.n_clusters
        positions = self._positions()
        trusted = self._trusted_gaps(positions)
        centroids = Source(arrays, positions).space()

        def reduce_block(begin: int, end: int) -> tuple[Any, Any]:
            clusters = arrays.arange(begin, end)
            gaps = self._without_own(clusters, centroids.take(clusters).distances(centroids))
            return reduce(clusters, gaps), xp.min(gaps, axis=1) < trusted[begin:end]

        blocks = arrays.map_blocks(reduce_block, n_clusters, 32 * n_clusters)
        values = xp.concat([values for values, _ in blocks])
        (doubtful,) = xp.nonzero(xp.concat([in_doubt for _, in_doubt in blocks]))
        if doubtful.shape[0]:
            values = arrays.put(values, doubtful, self._reduce_exact_gaps(reduce, doubtful))
        return values

    def _reduce_exact_gaps(self, reduce: Reduction, doubtful: Any) -> Any:
        """Does the same for some clusters, each as seen from its own origin."""
        xp = self.xp

        def reduce_block(begin: int, end: int) -> Any:
            clusters = doubtful[begin:end]
            between_origins = self.arrays.take(self.origins, clusters)[:, None, :] - self.origins
            between_shifts = self.arrays.take(self.shifts, clusters)[:, None, :] - self.shifts
            gaps = self._lengths(between_origins + between_shifts)
            return reduce(clusters, self._without_own(clusters, gaps))

        bytes_each = 32 * math.prod(self.origins.shape)
        return xp.concat(self.arrays.map_blocks(reduce_block, doubtful.shape[0], bytes_each))

    def _lengths(self, vectors: Any) -> Any:
        return self.xp.sqrt(self.xp.sum(vectors * vectors, axis=-1))

    def _without_own(self, clusters: Any, gaps: Any) -> Any:
        is_own = clusters[:, None] == self.arrays.arange(0, self.partition.n_clusters)
        return self.xp.where(is_own, math.inf, gaps)


def _heaviest_rows(partition: Partition) -> Any:
    """Returns the first of the heaviest rows of each cluster. A light row may lie arbitrarily far from the centroid."""
    arrays = partition.space.arrays
    xp = arrays.xp
    rows = xp.astype(arrays.arange(0, len(partition.space)), xp.float64)
    if partition.weights is not None:
        heaviest = -arrays.group_minima(-partition.weights, partition.labels, partition.n_clusters)
        rows = xp.where(partition.weights == arrays.take(heaviest, partition.labels), rows, math.inf)
    return xp.astype(arrays.group_minima(rows, partition.labels, partition.n_clusters), xp.int64)
