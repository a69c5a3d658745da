"""The ``Partners`` reducer, as in ``kernels/linkage/partners.cuh``.

Each lane has the limit that ``limit_for`` gives. Its slope waits in ``scratch.bounds``, its base in
``scratch.column_parts``, and its margin in ``scratch.row_totals``.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline
from gpuclust._engine.device.cpu.lanes import LANES, bits, fma, load, lowest_bit, select, splat, store
from gpuclust._engine.linkage.cpu.clusters import cost_of, label_of, limit_for, margin_of
from gpuclust._engine.linkage.reducers import TIGHT_BOUNDS, Partners
from gpuclust._engine.reductions.cpu.searches import precedes
from gpuclust._engine.sweep.contract import NO_KEY
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task, doubts, prepare, take, wants

DEAR_FEATURES = 64
"""From this many features on, every tile is first searched for its likeliest partner.

That pass takes a few hundredths of the time to fill the tile, which is less than the exact costs that it spares.
"""


@inline
def _limits(scratch: Scratch) -> tuple[Any, Any]:
    return load(scratch.bounds, 0), load(scratch.column_parts, 0)


@prepare.of(Partners)
def prepare_partners(self: Partners, task: Task, scratch: Scratch) -> None:
    """A lane with a row admits every cluster at first, and a lane without one admits none."""
    store(scratch.bounds, 0, 0)
    store(scratch.column_parts, 0, -1)
    for lane in range(task.end_row - task.first_row):
        scratch.bounds[lane] = 1
        scratch.column_parts[lane] = np.inf
        scratch.row_totals[lane] = margin_of(self.clusters, self.slots[task.first_row + lane])


@wants.of(Partners)
def wants_partners(self: Partners, scratch: Scratch, row: int, node: int, near: Any) -> Any:
    slopes, bases = _limits(scratch)
    return near <= fma(slopes, self.inverse_ranges[2 * node + 1], bases)


@doubts.of(Partners)
def doubts_partners(self: Partners, task: Task, scratch: Scratch, row: int, j: int, low: Any, high: Any) -> Any:
    slopes, bases = _limits(scratch)
    return (low <= fma(slopes, self.clusters.inverses[j], bases)) & (high > low * TIGHT_BOUNDS)


@inline
def _consider(self: Partners, task: Task, scratch: Scratch, row: int, lanes: int, other: int) -> None:
    """Works out the cost of one cluster for these lanes."""
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        slot = self.slots[row + lane]
        result = task.slot + lane
        if other == slot or other == self.found[result] & NO_KEY:
            continue
        cost = cost_of(self.clusters, slot, other, self.best[result])
        label = label_of(self.clusters, other)
        if precedes(cost, label, self.best[result], self.found[result]):
            self.best[result] = cost
            self.found[result] = label
            slope, base = limit_for(self.clusters, slot, cost, scratch.row_totals[lane])
            scratch.bounds[lane] = slope
            scratch.column_parts[lane] = base


@inline
def _consider_likeliest(self: Partners, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    """Each lane tries the column that lies farthest within its limit, which then rules out most of the others."""
    slopes, bases = _limits(scratch)
    least = bases
    likeliest = splat(scratch.keys, -1)
    for j in range(begin, end):
        raws = load(scratch.tile, (j - begin) * LANES)
        excess = raws - slopes * self.clusters.inverses[j]
        is_better = (excess < least) & (raws > 0)  # The row itself is at 0.
        least = select(is_better, excess, least)
        likeliest = select(is_better, j, likeliest)
    store(scratch.keys, 0, likeliest)
    lanes = bits(likeliest >= 0) & ((1 << (task.end_row - row)) - 1)
    while lanes:
        _consider(self, task, scratch, row, lanes & -lanes, np.int64(scratch.keys[lowest_bit(lanes)]))
        lanes &= lanes - 1


@take.of(Partners)
def take_partners(self: Partners, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    slopes, bases = _limits(scratch)
    if plan.n_features >= DEAR_FEATURES or bits(bases == np.inf):
        _consider_likeliest(self, task, scratch, row, begin, end)
        slopes, bases = _limits(scratch)
    for j in range(begin, end):
        admitted = bits(load(scratch.tile, (j - begin) * LANES) <= fma(slopes, self.clusters.inverses[j], bases))
        if admitted:
            _consider(self, task, scratch, row, admitted, j)
            slopes, bases = _limits(scratch)
