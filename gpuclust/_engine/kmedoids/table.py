"""A table that bounds the price of every swap of many candidates (Schubert and Rousseeuw 2021, FastPAM1).

One ``CappedSums`` sweep fills it. After a step, only the items whose two nearest medoids changed are summed again.
"""

from __future__ import annotations

import math

import numpy as np

from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.kmedoids import host
from gpuclust._engine.kmedoids.medoids import Medoids
from gpuclust._engine.kmedoids.reducers import CappedSums
from gpuclust._engine.kmedoids.structs import Summed
from gpuclust._engine.reductions.sums import tolerance
from gpuclust._engine.sweep.pairs import Pairs
from gpuclust._engine.sweep.sweep import Sweep

LEAST_LOSS, JOINING, FIRST_LOSS = range(3)
"""The lines of the sums. A swap costs the change if the candidate joins, plus the loss if one medoid then leaves.

There is a line of losses for each slot, from ``FIRST_LOSS`` on.
"""


class PriceTable:
    """The sums behind the prices of some candidates, in fixed point on the device.

    No item may cost more than ``ceiling``. That bounds the sums, and misprices only steps that are far too dear.
    """

    def __init__(self, medoids: Medoids, candidates: np.ndarray, *, swap: bool) -> None:
        items = medoids.items
        own_items = items.backend.np.asarray(candidates.astype(np.int32))
        points = items.take(own_items)
        n = len(items)
        self.medoids = medoids
        self.points = points
        self.n_slots = len(medoids.chosen) if swap else 0
        sweep = Sweep(CappedSums, Pairs(points, items))
        self._tiling = sweep.tiling
        self._own_items = None if items.is_norm else sweep.padded(own_items, np.int32)

        self.ceiling = 4 * medoids.cost
        largest_sum = self.ceiling * (n if swap else 1)
        self._unit = 2.0 ** min(61 - math.frexp(largest_sum)[1], 1000)
        self._sums = items.backend.np.zeros((FIRST_LOSS + self.n_slots, sweep.stride), np.int64)
        largest = float(np.finfo(items.dtype).max)
        with np.errstate(over="ignore", divide="ignore"):
            limits = np.minimum(self.ceiling / medoids.weights, largest).astype(items.dtype)
        nothing_summed = Summed(np.full(n, -1, np.int32), np.zeros(n, items.dtype), np.zeros(n, items.dtype), limits)
        self._summed = marshal(nothing_summed, items.dtype)
        self._changed = np.empty(n, np.int32)

        self._n_updates = 0
        self._n_listed = 0
        self._drifts = np.zeros(len(points))  # This is the size of the terms whose rounding the sums no longer show.
        # A GPU flushes float32 values below `tiny` to zero, so the sums may lack the items of such a weight.
        self._tiny = float(np.finfo(items.dtype).tiny)
        flushed_weight = float(medoids.weights[medoids.weights < self._tiny].sum())
        self._error_of_all = 2 * flushed_weight * min(items.farthest, largest)
        self._bounds = np.empty((2, len(points)))

    @property
    def is_outgrown(self) -> bool:
        """Whether the cost has risen so far that the ceiling could misprice a step worth taking."""
        return self.medoids.cost > self.ceiling / 2

    def bounds(self) -> np.ndarray:
        """Returns ``[low, high][candidate]`` around the change in cost by its best step, until the next call."""
        items = self.medoids.items
        size_of_update = self._update()
        share = tolerance(self.points)
        if self.n_slots:
            self._sums[FIRST_LOSS:].min(axis=0, out=self._sums[LEAST_LOSS])
        losses, joinings = items.backend.to_host(self._sums[:FIRST_LOSS])

        # The first terms of a sum have one sign, so its error is relative to itself. A later term brings its own
        # error, and may take away part of the sum. Without swaps, the later terms total at most the first sum.
        if self.n_slots and self._n_updates > 1:
            self._error_of_all += 2 * share * size_of_update
        elif not self.n_slots and self._n_updates == 1:
            self._drifts = joinings[: len(self.points)] * (-2 / self._unit)
        error_of_roots = 2 * float(np.finfo(items.dtype).eps) if items.root else 0.0  # A GPU takes them roughly.
        floor = self._error_of_all + (self.medoids.rounding + error_of_roots) * self.medoids.cost
        host.bound(losses, joinings, self._unit, share, self._drifts, floor, self._bounds, len(self.points))
        return self._bounds

    def needs_rebuild(self, n_listed: int) -> bool:
        """Says whether the shortlists, with one of this length, have cost as much as a new table would.

        Rounding piles up with every update, and that makes the shortlists longer.
        """
        self._n_listed += max(n_listed - 1, 0)
        speedup_of_a_sweep = max(self._tiling.n_tasks // 32, 1)  # This is roughly its gain over the host's loop.
        return self._n_updates > 1 and self._n_listed * speedup_of_a_sweep > len(self.points)

    def _update(self) -> float:
        """Sums the items that changed since the last time, and returns a bound on the size of their terms."""
        items = self.medoids.items
        state = self.medoids.compiled_assignment, self._summed, self.n_slots, self._changed
        group_sizes = np.zeros(max(self.n_slots, 1), np.int64)
        n_changed = host.find_changes(*state, group_sizes)
        if n_changed == 0:
            return 0.0

        # Each group is padded to whole register tiles, with columns that add nothing.
        group_sizes = ceil_div(group_sizes, self._tiling.step) * self._tiling.step
        group_ends = np.cumsum(group_sizes)
        n_columns = int(group_ends[-1])
        terms = np.zeros((5, n_columns), items.dtype)
        tags = np.zeros((2, n_columns), np.int32)
        tags[1] = np.repeat(np.arange(len(group_sizes), dtype=np.int32), group_sizes)
        on_host = marshal(self._reducer(terms, tags, None, None), items.dtype)
        size = host.write_changes(*state, n_changed, group_ends - group_sizes, on_host)

        native = items.backend.np
        reducer = self._reducer(native.asarray(terms), native.asarray(tags), self._own_items, self._sums[JOINING:])
        sweep = Sweep(CappedSums, Pairs(self.points, items.take(reducer.items)))
        sweep.run(reducer)
        self._error_of_all += 2 * sweep.n_slices / self._unit + 16 * n_columns * self._tiny
        self._n_updates += 1
        return size

    def _reducer(self, terms: Array, tags: Array, own_items: Array | None, sums: Array | None) -> CappedSums:
        """Names the lines of two arrays, so that the columns reach a GPU in two copies."""
        weights, old_lower, new_lower, old_upper, new_upper = terms
        items, groups = tags
        return CappedSums(
            weights=weights,
            old_lower=old_lower,
            new_lower=new_lower,
            old_upper=old_upper,
            new_upper=new_upper,
            items=items,
            groups=groups,
            row_items=own_items,
            table=sums,
            unit=self._unit,
            root=int(self.medoids.items.root),
            grouped=int(self.n_slots > 0),
            apart=int(self._own_items is not None),
        )
