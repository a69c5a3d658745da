"""A set of medoids, and the price of each change to it.

One ``CappedSums`` sweep prices every swap of every candidate (Schubert and Rousseeuw 2021, FastPAM1), and after a
step only the items whose two nearest medoids changed are summed again. That table carries rounding, so it only
shortlists. The shortlist is priced in float64 from the distances themselves, and so no decision depends on the
device, the tiles or the history of the table. The choice of steps is sequential, so it is made on the host.
"""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from gpuclust._engine import sequential
from gpuclust._engine.device.backend import host_backend
from gpuclust._engine.kmedoids.reducers import CappedSums
from gpuclust._engine.reductions.distances import as_table, distances, in_full, table_fits, transposed
from gpuclust._engine.reductions.groups import group_sums
from gpuclust._engine.reductions.sums import tolerance
from gpuclust._engine.sweep.dot_product_bounds import is_wide
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs
from gpuclust._engine.sweep.sweep import Sweep

TABLE_FROM = 320
"""With fewer items, pricing every candidate from the matrix costs less than starting a sweep."""
STORED_FROM = 384
"""Bytes in a wide row from which the passes of a search are quicker over its distances, if those fit the budget."""


class Medoids:
    """Medoids in numbered slots. Arguments and results are host arrays; an item costs its distance *to* a medoid.

    Weights are positive. Costs and distances are in a unit of this object's own, a power of two times the true one.
    Changes that differ by less than ``rounding`` times the cost are tied, so they share a shortlist.
    """

    def __init__(self, items: Items, capacity: int, weights: np.ndarray, rounding: float) -> None:
        n, backend = len(items), items.backend
        refusal = f"Searching {n:,} rows for {capacity:,} medoids", "Lower n_clusters, or use method='clara'."
        backend.require((8 + items.dtype.itemsize) * n * capacity, *refusal)
        host_backend().require(items.dtype.itemsize * n * capacity, *refusal)
        if is_wide(items) and items.n_features * items.dtype.itemsize >= STORED_FROM and table_fits(items):
            items = as_table(items)
        # From a sweep's row to its column is what the column costs at that row.
        items = in_full(items) if items.is_symmetric else transposed(items)
        self.items = dataclasses.replace(items, factors=(1.0, 1.0))
        self.weights = np.ldexp(weights, 1 - math.frexp(weights.max())[1])
        self.chosen: list[int] = []
        self.cost, self.rounding = 0.0, rounding
        # The nearest and the second medoid of each item. Before the first, a phantom at distance 0 holds slot 0.
        self.slots = np.zeros((2, n), np.int32)
        self.reaches = np.zeros((2, n), items.dtype)
        self.reaches[1] = np.inf
        self._to_medoids = np.empty((capacity, n), items.dtype)
        self.is_small = n < TABLE_FROM
        self.batch_length = n if self.is_small else min(backend.block_length(8 * n), 1 + 2**20 // n)
        self.table_length = max(backend.block_length(4 * n), 64)
        """The fewest candidates that make a table worth starting."""
        self._block, self._fetched, self._places = self._to_medoids[:0], np.arange(0), np.full(n, -1)
        if self.is_small:
            self.fetch(np.arange(n))

    def __len__(self) -> int:
        return len(self.items)

    def changes(self, candidates: np.ndarray, *, swap: bool) -> np.ndarray:
        """``[candidate][slot]``: the change in cost if it takes that slot; without ``swap``, if it joins (one slot)."""
        k = max(len(self.chosen), 1) if swap or not self.chosen else 0
        changes = np.zeros((len(candidates), max(k, 1)))
        for begin in range(0, len(candidates), self.batch_length):
            lines = self.fetch(candidates[begin : begin + self.batch_length])
            state = len(self), self.weights, self.slots, self.reaches
            sequential.medoids.price(self._block, lines, len(lines), *state, k, changes[begin:])
        return changes

    def put(self, slot: int, item: int) -> None:
        """Makes the item the medoid of a used slot, or of the first free one."""
        (line,) = self.fetch(np.array([item]))
        self._to_medoids[slot] = self._block[line]
        self.chosen[slot : slot + 1] = [item]
        state = self.weights, self.slots, self.reaches
        self.cost = sequential.medoids.reassign(self._to_medoids, len(self.chosen), len(self), slot, *state)

    def reset(self, items: np.ndarray) -> None:
        """Makes these the medoids. They are no fewer than the present ones."""
        for slot, item in enumerate(items.tolist()):
            if slot % self.batch_length == 0:
                self.fetch(items[slot : slot + self.batch_length])
            self.put(slot, item)

    def most_central(self) -> np.ndarray:
        """The items that may be the best single medoid, rising."""
        if self.is_small:
            return np.arange(len(self))
        xp = self.items.backend.np
        _, sums = next(group_sums(self.items, xp.zeros(len(self), np.int64), 1, xp.asarray(self.weights)))
        totals = self.items.backend.to_host(sums)[0]
        return np.flatnonzero(totals <= totals.min() * (1 + 10 * tolerance(self.items)))

    def prices(self, candidates: np.ndarray | None = None, *, swap: bool, table: bool = True) -> Prices:
        """Follows the price of swapping in, or of adding, each candidate; by default each item.

        Without a ``table``, every candidate that is not a medoid is on every shortlist.
        """
        candidates = np.arange(len(self)) if candidates is None else candidates
        return Prices(self, candidates, swap, table and not self.is_small)

    def fetch(self, candidates: np.ndarray) -> np.ndarray:
        """Has the distances to at most ``batch_length`` candidates at hand for the next steps; returns their lines."""
        if (self._places[candidates] < 0).any():
            backend, lines = self.items.backend, np.arange(len(candidates))
            self._block = backend.to_host(distances(self.items.take(backend.np.asarray(candidates)), self.items))
            self._block[lines, candidates] = 0
            self._places[self._fetched] = -1
            self._places[candidates], self._fetched = lines, candidates.copy()
        return self._places[candidates]


class Prices:
    """Shortlists of candidates, as rising positions among them. Ask only while the cost is positive."""

    def __init__(self, medoids: Medoids, candidates: np.ndarray, swap: bool, table: bool) -> None:
        self.medoids, self.candidates, self.swap, self.has_table = medoids, candidates, swap, table
        self._table: _Table | None = None
        self._places = np.full(len(medoids), -1)
        self._places[candidates] = np.arange(len(candidates))

    def best(self) -> np.ndarray:
        """The candidates that may lower the cost the most."""
        if not self.has_table:
            return self._free()
        while True:
            low, high = self._current().bounds(self._taken())
            shortlist = np.flatnonzero(low <= min(high.min(), 0.0))
            if not self._current().needs_rebuild(len(shortlist)):
                return shortlist
            self._table = None

    def below(self, limits: np.ndarray) -> np.ndarray:
        """The candidates that may change the cost by less than their limits, which are at most the cost."""
        return np.flatnonzero(self._current().bounds(self._taken())[0] < limits) if self.has_table else self._free()

    def _taken(self) -> np.ndarray:
        """The positions of the candidates that are medoids."""
        places = self._places[self.medoids.chosen]
        return places[places >= 0]

    def _free(self) -> np.ndarray:
        return np.delete(np.arange(len(self.candidates)), self._taken())

    def _current(self) -> _Table:
        if self._table is None or self.medoids.cost > self._table.ceiling / 2:
            self._table = _Table(self.medoids, self.candidates, self.swap)
        return self._table


class _Table:
    """The sums behind the prices, in fixed point on the device, and the state of the medoids that they hold.

    No item may cost more than ``ceiling``, which bounds the sums and misprices only steps that are far too dear.
    """

    def __init__(self, medoids: Medoids, candidates: np.ndarray, swap: bool) -> None:
        items, n, xp = medoids.items, len(medoids), medoids.items.backend.np
        self.medoids, self.k = medoids, len(medoids.chosen) if swap else 0
        indices = xp.asarray(candidates.astype(np.int32))
        self.rows = items.take(indices)
        sweep = Sweep(CappedSums, Pairs(self.rows, items))
        self.tiling = sweep.tiling
        self.row_items = None if items.is_norm else sweep.padded(indices, np.int32)
        # Lines: the least loss; the change if the candidate joins; per slot, the further loss if that medoid leaves.
        self.sums = xp.zeros((2 + self.k, sweep.stride), np.int64)
        self.ceiling = 4 * medoids.cost
        self.unit = 2.0 ** min(61 - math.frexp(self.ceiling * (n if swap else 1))[1], 1000)
        with np.errstate(over="ignore", divide="ignore"):
            self.limits = np.minimum(self.ceiling / medoids.weights, np.finfo(items.dtype).max).astype(items.dtype)
        self.summed = np.full(n, -1, np.int32), np.zeros((2, n), items.dtype)
        room = 2 * n + (self.k + 1) * self.tiling.step
        self.terms, self.tags = np.empty(5 * room, items.dtype), np.empty(2 * room, np.int32)
        self.n_updates = self.n_listed = 0
        self.drifts = np.zeros(len(candidates))  # the size of the terms whose rounding the sums no longer show
        # A GPU flushes float32 values below `tiny` to zero, so the sums may lack the items of such a weight.
        self.tiny = float(np.finfo(items.dtype).tiny)
        faint = float(medoids.weights[medoids.weights < self.tiny].sum())
        farthest = min(items.farthest, float(np.finfo(items.dtype).max))
        self.lost = 2 * faint * farthest  # what may be lost besides, for every candidate
        self._changed, self._bounds = np.empty(n, np.int32), np.empty((2, len(candidates)))

    def bounds(self, taken: np.ndarray) -> np.ndarray:
        """``[2][candidate]``, until the next call: bounds on the change in cost by its best step; inf if ``taken``."""
        items, size, share = self.medoids.items, self._update(), tolerance(self.rows)
        if self.k:
            self.sums[2:].min(axis=0, out=self.sums[0])
        sums = items.backend.to_host(self.sums[:2])
        # The first terms of a sum have one sign, so its error is relative to itself. A later term brings its own
        # error, and may take away part of the sum. Without swaps, the later terms total at most the first sum.
        if self.k and self.n_updates > 1:
            self.lost += 2 * share * size
        elif not self.k and self.n_updates == 1:
            self.drifts = sums[1, : len(self.rows)] * (-2 / self.unit)
        rough_roots = 2 * float(np.finfo(items.dtype).eps) * items.root  # as a GPU takes them
        floor = self.lost + (self.medoids.rounding + rough_roots) * self.medoids.cost
        sequential.medoids.bound(
            sums, sums.shape[1], len(self.rows), self.unit, share, self.drifts, floor, self._bounds
        )
        self._bounds[:, taken] = np.inf
        return self._bounds

    def needs_rebuild(self, n_listed: int) -> bool:
        """Rounding piles up and lengthens the shortlists: have they, with this one, cost as much as a new table?"""
        self.n_listed += max(n_listed - 1, 0)
        advantage = max(self.tiling.n_tasks // 32, 1)  # roughly, of a sweep over the host's loop
        return self.n_updates > 1 and self.n_listed * advantage > len(self.rows)

    def _update(self) -> float:
        """Sums the items that changed since the last time, and returns a bound on the size of their terms."""
        medoids, items, xp = self.medoids, self.medoids.items, self.rows.backend.np
        state = len(medoids), medoids.weights, medoids.slots, medoids.reaches, self.limits, *self.summed
        room = np.zeros(self.k + 1, np.int64), self._changed, self.terms, self.tags
        length, size = sequential.medoids.list_changes(*state, self.k, self.tiling.step, *room)
        if not length:
            return 0.0
        terms, tags = xp.asarray(self.terms[: 5 * length]), xp.asarray(self.tags[: 2 * length])
        sweep = Sweep(CappedSums, Pairs(self.rows, items.take(tags[:length])))
        flags = int(items.root), int(self.k > 0), int(not items.is_norm)
        sweep.run(CappedSums(terms, tags, self.row_items, self.sums[1:], self.unit, *flags))
        self.lost += 2 * sweep.n_slices / self.unit + 16 * length * self.tiny
        self.n_updates += 1
        return size
