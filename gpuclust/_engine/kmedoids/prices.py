"""Shortlists of candidates: the few that may be the best step, and that are then priced exactly."""

from __future__ import annotations

import numpy as np

from gpuclust._engine.kmedoids.boxes import CandidateBoxes, boxes_pay
from gpuclust._engine.kmedoids.medoids import Medoids
from gpuclust._engine.kmedoids.table import PriceTable
from gpuclust._engine.reductions.groups import group_sums
from gpuclust._engine.reductions.sums import tolerance


class Prices:
    """Follows the price of swapping in, or of adding, some candidates. Ask only while the cost is positive.

    Shortlists are rising positions among the candidates. Without a ``table``, they hold all that are not medoids.
    """

    def __init__(self, medoids: Medoids, candidates: np.ndarray, *, swap: bool, table: bool = True) -> None:
        self.medoids = medoids
        self.candidates = candidates
        self.swap = swap
        self.has_table = table and not medoids.is_small
        self._table: PriceTable | None = None
        self._position_of_item = np.full(len(medoids), -1)
        self._position_of_item[candidates] = np.arange(len(candidates))

    def best(self) -> np.ndarray:
        """Returns the candidates that may lower the cost the most."""
        if not self.has_table:
            return self._not_medoids()
        while True:
            low, high = self._bounds()
            shortlist = np.flatnonzero(low <= min(high.min(), 0.0))
            assert self._table is not None
            if not self._table.needs_rebuild(len(shortlist)):
                return shortlist
            self._table = None

    def below(self, limits: np.ndarray) -> np.ndarray:
        """Returns the candidates that may change the cost by less than their limits, which are at most the cost."""
        return np.flatnonzero(self._bounds()[0] < limits) if self.has_table else self._not_medoids()

    def _bounds(self) -> np.ndarray:
        if self._table is None or self.medoids.cost > self._table.ceiling / 2:
            items = self.medoids.items
            indices = items.backend.np.asarray(self.candidates.astype(np.int32))
            self._table = PriceTable(self.medoids, items.take(indices), indices, swap=self.swap)
        bounds = self._table.bounds()
        bounds[:, self._positions_of_medoids()] = np.inf
        return bounds

    def _positions_of_medoids(self) -> np.ndarray:
        positions = self._position_of_item[self.medoids.chosen]
        return positions[positions >= 0]

    def _not_medoids(self) -> np.ndarray:
        return np.delete(np.arange(len(self.candidates)), self._positions_of_medoids())


class BestSteps:
    """Shortlists all items, step after step. It rules out boxes of them for as long as that is the quicker way."""

    def __init__(self, medoids: Medoids, *, swap: bool) -> None:
        self.medoids = medoids
        self.swap = swap
        self._boxes = CandidateBoxes(medoids) if boxes_pay(medoids) else None
        self._prices_of_all = Prices(medoids, np.arange(len(medoids)), swap=swap)

    def shortlist(self) -> np.ndarray:
        """Returns the rising items that may lower the cost the most, or that may be the best first medoid."""
        if not self.medoids.chosen:
            return _most_central(self.medoids)
        if self._boxes is not None:
            # A step changes the two nearest medoids of about this many items, which a table would sum again.
            n_changed = 3 * len(self.medoids) / max(len(self.medoids.chosen), 3)
            survivors = self._boxes.survivors(swap=self.swap, most_points=n_changed)
            if survivors is not None:
                return survivors[Prices(self.medoids, survivors, swap=self.swap, table=len(survivors) > 0).best()]
            self._boxes = None
        return self._prices_of_all.best()


def _most_central(medoids: Medoids) -> np.ndarray:
    """Returns the rising items that may be the best single medoid."""
    items = medoids.items
    if medoids.is_small:
        return np.arange(len(items))
    if boxes_pay(medoids):  # The best single medoid is any other one's best swap.
        single = Medoids(items, 1, medoids.weights, medoids.rounding)
        single.put(0, int(medoids.weights.argmax()))
        if single.cost > 0:
            return np.union1d(single.chosen, BestSteps(single, swap=True).shortlist())
    native = items.backend.np
    _, sums = next(group_sums(items, native.zeros(len(items), np.int64), 1, native.asarray(medoids.weights)))
    totals = items.backend.to_host(sums)[0]
    return np.flatnonzero(totals <= totals.min() * (1 + 10 * tolerance(items)))
