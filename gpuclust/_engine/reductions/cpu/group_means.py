"""The ``GroupMeans`` reducer, as in ``kernels/reductions/group_means.cuh``.

A leaf's part of a group is summed in the working precision, and those parts in float64, in ``scratch.row_totals``.
"""

from __future__ import annotations

from typing import Any

from gpuclust._engine.device.cpu.lanes import LANES, fma, load, minimum, select, splat, sqrt, store, widen
from gpuclust._engine.reductions.reducers import TERM_ROOT, GroupMeans
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task, absent, prepare, take


@absent.of(GroupMeans)
def _absent_group_means(self: GroupMeans) -> float:
    return 0.0


@prepare.of(GroupMeans)
def _prepare_group_means(self: GroupMeans, task: Task, scratch: Scratch) -> None:
    store(scratch.row_totals, 0, 0.0)


@take.of(GroupMeans)
def _take_group_means(
    self: GroupMeans, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int
) -> None:
    mean = load(scratch.row_totals, 0)
    first = begin
    while first < end:
        group_end = self.ends[first] + 0  # The sum is an int64, like every other position.
        part = splat(scratch.tile, 0)
        for j in range(first, min(group_end, end)):
            raw = load(scratch.tile, (j - begin) * LANES)
            part = fma(self.shares[j], sqrt(raw) if self.term == TERM_ROOT else raw, part)
        mean = mean + widen(part)
        if group_end <= end:
            is_target = load(self.target_ends, row) == group_end
            least = load(self.to_others, task.slot)
            store(self.to_target, task.slot, select(is_target, mean, load(self.to_target, task.slot)))
            store(self.to_others, task.slot, select(is_target, least, minimum(least, mean)))
            mean = splat(mean, 0)
        first = group_end
    store(scratch.row_totals, 0, mean)
