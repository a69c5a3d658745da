"""What a Space computes for k-means. Points and squared distances are in the unit of its coordinates."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.kmeans import dense
from gpuclust._engine.kmeans.lloyd import Means
from gpuclust._space.base import BaseSpace


class KMeansSteps(BaseSpace):
    def kmeans_plusplus(self, first: int, draws: np.ndarray, weights: Array) -> Array:
        """Returns the seeds of greedy k-means++: row ``first``, then the best trial of each line of host ``draws``."""
        return self._out(dense.kmeans_plusplus(self.items, self._in(weights), first, draws))

    def assign(self, points: Array) -> tuple[Array, Array]:
        """Returns the int32 index of each row's nearest among a few points, and the squared distance to it."""
        labels, sq_distances = dense.assign(self.items, self._in(points))
        return self._out(labels), self._out(sq_distances)

    def lloyd(self, starts: Iterable[Array], weights: Array, max_iter: int, tolerance: float) -> Iterator[Means]:
        """Yields a run of Lloyd's algorithm from each (k, d) start."""
        narrow = self.dtype != self.items.dtype  # The engine may work in float64 on float32 input.
        runs = dense.lloyd(self.items, self._in(weights), map(self._in, starts), max_iter, tolerance, narrow=narrow)
        return map(self._means_out, runs)

    def _means_out(self, run: Means) -> Means:
        return run._replace(
            centres=self._out(run.centres), labels=self._out(run.labels), sq_distances=self._out(run.sq_distances)
        )
