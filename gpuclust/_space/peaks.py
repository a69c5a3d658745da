"""What a Space computes for density peaks."""

from __future__ import annotations

from typing import Any

from gpuclust._engine.peaks import quantile
from gpuclust._engine.reductions import density, nearest
from gpuclust._engine.reductions.distances import tabulated
from gpuclust._space.base import BaseSpace


class PeakSteps(BaseSpace):
    def nearest_denser(self, order: Any) -> tuple[Any, Any]:
        """The same among the items earlier in ``order``; ties go to the earliest. The first gets inf and -1."""
        return self._found(nearest.nearest_denser(tabulated(self.items), self._in(order)))

    def closeness_and_boundary(self, neighbors: Any) -> tuple[Any, Any]:
        """Per item, s and b of the OAS density, from its (n, K) neighbours' coordinates."""
        backend, k = self.arrays.backend, neighbors.shape[1]
        side = min(k + 1, self.items.n_features)
        work_size = side * (side + 6)  # two triangles, four lines and a mean
        backend.require(2**9 * work_size, f"The covariance of {k:,} neighbours", "Lower n_neighbors.")
        lists = backend.np.ascontiguousarray(self._in(neighbors))
        if backend.is_gpu:
            from gpuclust._engine.peaks.cuda import closeness_and_boundary
        else:
            from gpuclust._engine.peaks.cpu.oas import closeness_and_boundary
        closeness, boundary = closeness_and_boundary(backend, self.items.data, lists, work_size)
        return self._out(closeness), self._out(boundary)

    def lowest_within(self, keys: Any, radius: float, labels: Any) -> Any:
        """The lowest key among the items of other groups at a distance ``<= radius``, or -1."""
        return self._out(nearest.lowest_within(self.items, self._in(keys), radius, self._in(labels)))

    def gaussian_sums(self, width: float, weights: Any) -> Any:
        """The sum of whole ``weight * exp(-(distance / width) ** 2)`` over the other items."""
        return self._out(density.gaussian_sums(self.items, self._in(weights), width))

    def pair_distance_at(self, rank: int, weights: Any) -> float:
        """The ``rank``-th smallest pair distance, from 1, or if that is zero the smallest positive one, if any."""
        return quantile.pair_distance_at(tabulated(self.items), self._in(weights), rank)
