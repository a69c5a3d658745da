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
        if self._table is None or self._table.is_outgrown:
            self._table = PriceTable(self.medoids, self.candidates, swap=self.swap)
        bounds = self._table.bounds()
        bounds[:, self._positions_of_medoids()] = np.inf
        return bounds

    def _positions_of_medoids(self) -> np.ndarray:
        positions = self._position_of_item[self.medoids.chosen]
        return positions[positions >= 0]

    def _not_medoids(self) -> np.ndarray:
        return np.delete(np.arange(len(self.candidates)), self._positions_of_medoids())


class BestSteps:
    """Shortlists all items, step after step. Where it pays, it first rules out whole boxes of them."""

    def __init__(self, medoids: Medoids, *, swap: bool) -> None:
        self.medoids = medoids
        self.swap = swap
        self._boxes = CandidateBoxes(medoids, swap=swap) if boxes_pay(medoids) else None
        self._prices = Prices(medoids, np.arange(len(medoids)), swap=swap)

    def shortlist(self) -> np.ndarray:
        """Returns the rising items that may lower the cost the most, or that may be the best first medoid."""
        if not self.medoids.chosen:
            return _most_central(self.medoids)
        if self._boxes is not None:
            # After a step, a table sums again about this many items, each against all candidates.
            n_changed = 2 * len(self.medoids) / max(len(self.medoids.chosen), 2)
            survivors = self._boxes.survivors(most_boxes=n_changed / 2)
            if survivors is not None and len(survivors) < n_changed:
                return survivors[Prices(self.medoids, survivors, swap=self.swap, table=len(survivors) > 8).best()]
            self._boxes = None
        return self._prices.best()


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
