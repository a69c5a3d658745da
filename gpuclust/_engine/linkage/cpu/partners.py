"""The ``Partners`` reducer, as in ``kernels/linkage/partners.cuh``.

It keeps each lane's slope in ``scratch.bounds``, its base in ``column_parts`` and its margin in ``row_totals``.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.lanes import LANES, bits, fma, load, lowest_bit, store
from gpuclust._engine.linkage.clusters import Partners
from gpuclust._engine.linkage.cpu.clusters import cost_of, label_of, limits, margin_of
from gpuclust._engine.reductions.cpu.searches import precedes
from gpuclust._engine.sweep.cpu import reducer as r
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task


@r.prepare.of(Partners)
def _(self: Partners, task: Task, scratch: Scratch) -> None:
    store(scratch.bounds, 0, 0)
    store(scratch.column_parts, 0, -1)
    for lane in range(task.end_row - task.first_row):
        scratch.bounds[lane] = scratch.column_parts[lane] = np.inf
        scratch.row_totals[lane] = margin_of(self.clusters, self.slots[task.first_row + lane])


@r.wants.of(Partners)
def _(self: Partners, scratch: Scratch, row: int, node: int, near: Any) -> Any:
    return near <= fma(load(scratch.bounds, 0), self.inverse_ranges[2 * node + 1], load(scratch.column_parts, 0))


@r.take.of(Partners)
def _(self: Partners, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    clusters = self.clusters
    slopes, bases = load(scratch.bounds, 0), load(scratch.column_parts, 0)
    for j in range(begin, end):
        lanes = bits(load(scratch.tile, (j - begin) * LANES) <= fma(slopes, clusters.inverses[j], bases))
        if not lanes:
            continue
        while lanes:
            lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
            slot, at = self.slots[row + lane], task.slot + lane
            if slot != j:
                cost, label = cost_of(clusters, slot, j, self.best[at]), label_of(clusters, j)
                if precedes(cost, label, self.best[at], self.found[at]):
                    self.best[at], self.found[at] = cost, label
                    margin = scratch.row_totals[lane]
                    scratch.bounds[lane], scratch.column_parts[lane] = limits(clusters, slot, cost, margin)
        slopes, bases = load(scratch.bounds, 0), load(scratch.column_parts, 0)


@r.doubts.of(Partners)
def _(self: Partners, task: Task, scratch: Scratch, row: int, j: int, low: Any, high: Any) -> Any:
    """Any lower bound admits the right partner. A loose one would admit too many others."""
    limits = fma(load(scratch.bounds, 0), self.clusters.inverses[j], load(scratch.column_parts, 0))
    return (low <= limits) & (high > low * (1 + 1 / 32))
