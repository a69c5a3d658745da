"""The indices made of centroids: inertia, Calinski-Harabasz (1974) and Davies-Bouldin (1979). O(n d + k^2 d) time.

Each cluster is centred on one of its own rows first, so an offset costs no accuracy and no spread gives exactly 0.
"""

from __future__ import annotations

import math
from typing import Any

from gpuclust._input import Source
from gpuclust._space import Space
from gpuclust.metrics._partition import Partition, ratio, undefined


class Centroids:
    def __init__(self, partition: Partition) -> None:
        space, labels, n_clusters, weights, sizes, *_ = self.partition = partition
        arrays, xp, points = space.arrays, space.xp, space.compact_coordinates
        firsts = arrays.group_minima(xp.astype(arrays.arange(0, len(space)), xp.float64), labels, n_clusters)
        origins = xp.astype(arrays.take(points, xp.astype(firsts, xp.int64)), xp.float64)
        shifts = arrays.group_totals(points, labels, n_clusters, weights, origins) / sizes[:, None]
        self.arrays, self.xp, self.unit = arrays, xp, space.unit
        self.centres = origins - origins[:1, :] + shifts  # these and the rest are in the space's own unit
        self.sq_residuals = arrays.sq_residuals(points, labels, origins, shifts)

    def inertia(self) -> float:
        return self.partition.weighted_sum(self.sq_residuals) * self.unit * self.unit

    def calinski_harabasz(self) -> float:
        xp, partition = self.xp, self.partition
        sizes, k = partition.sizes[:, None], partition.n_clusters
        offsets = self.centres - xp.sum(sizes * self.centres, axis=0) / partition.total
        between, within = float(xp.sum(sizes * offsets * offsets)), partition.weighted_sum(self.sq_residuals)
        return ratio(between / (k - 1), within / (partition.total - k), "Calinski-Harabasz index")

    def davies_bouldin(self) -> float:
        arrays, xp, (_, labels, k, weights, sizes, *_) = self.arrays, self.xp, self.partition
        spreads = arrays.group_totals(xp.sqrt(self.sq_residuals)[:, None], labels, k, weights)[:, 0] / sizes
        centres = self._space()

        def worst_ratios(begin: int, end: int) -> Any:
            block = arrays.arange(begin, end)
            gaps = xp.where(block[:, None] == arrays.arange(0, k), math.inf, centres.take(block).distances(centres))
            together = spreads[begin:end, None] + spreads
            touching = xp.where(together > 0, math.inf, together * math.nan)
            return xp.max(xp.where(gaps > 0, together / xp.where(gaps > 0, gaps, 1.0), touching), axis=1)

        index = float(xp.mean(xp.concat(arrays.map_blocks(worst_ratios, k, 32 * k))))
        return undefined("Davies-Bouldin index") if math.isnan(index) else index

    def smallest_gap(self) -> float:
        return self._space().closest_across(self.arrays.arange(0, self.partition.n_clusters)) * self.unit

    def _space(self) -> Space:
        return Source(self.arrays, self.centres).space()
