"""What a Space computes for k-means."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gpuclust._engine.kmeans import driver as centres
from gpuclust._space.base import BaseSpace


class KMeansSteps(BaseSpace):
    def kmeans_plusplus(self, first: int, draws: np.ndarray, weights: Any) -> Any:
        """Greedy k-means++ on the coordinates: item ``first``, then the best trial of each line of host ``draws``."""
        return self._out(centres.kmeans_plusplus(self.items, self._in(weights), first, draws))

    def assign(self, points: Any) -> tuple[Any, Any]:
        """The int32 index of the nearest of a few points, and the squared distance in the coordinates' unit."""
        labels, squares = centres.assign(self.items, self._in(points))
        return self._out(labels), self._out(squares)

    def lloyd(self, starts: Iterable[Any], weights: Any, max_iter: int, tolerance: float) -> Iterator[centres.Means]:
        """Lloyd's algorithm from each (k, d) start. Centres, squares and tolerance are in the coordinates' unit."""
        starts, narrow = map(self._in, starts), self.dtype != self.items.dtype
        for run in centres.lloyd(self.items, self._in(weights), starts, max_iter, tolerance, narrow=narrow):
            yield run._replace(centres=self._out(run.centres), labels=self._out(run.labels), raw=self._out(run.raw))
