"""What a Space computes for k-medoids. The search's state is compiled code, so it loads when a search begins."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpuclust._space.base import BaseSpace

if TYPE_CHECKING:
    from gpuclust._engine.kmedoids.medoids import Medoids
    from gpuclust._engine.kmedoids.prices import BestSteps, Prices


class KMedoidsSteps(BaseSpace):
    def medoids(self, capacity: int, weights: np.ndarray, rounding: float) -> Medoids:
        """Returns an empty set of up to ``capacity`` medoids, which prices changes to itself on the host."""
        from gpuclust._engine.kmedoids.medoids import Medoids

        return Medoids(self.items, capacity, weights, rounding)


def best_steps(medoids: Medoids, *, swap: bool) -> BestSteps:
    """Returns what shortlists the best swap, or the best addition, among all items."""
    from gpuclust._engine.kmedoids.prices import BestSteps

    return BestSteps(medoids, swap=swap)


def swap_prices(medoids: Medoids, candidates: np.ndarray, *, table: bool) -> Prices:
    """Returns what follows the price of swapping in each of these candidates."""
    from gpuclust._engine.kmedoids.prices import Prices

    return Prices(medoids, candidates, swap=True, table=table)
