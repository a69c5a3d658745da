"""What a Space computes for k-medoids."""

from __future__ import annotations

import numpy as np

from gpuclust._engine.kmedoids.medoids import Medoids
from gpuclust._space.base import BaseSpace


class KMedoidsSteps(BaseSpace):
    def medoids(self, capacity: int, weights: np.ndarray, rounding: float) -> Medoids:
        """An empty set of up to ``capacity`` medoids, which prices changes to itself. Its vectors are on the host."""
        return Medoids(self.items, capacity, weights, rounding)
