"""The ``CappedSums`` reducer. ``scratch.row_totals`` holds two vectors of running sums for each vector of rows."""

from __future__ import annotations

from typing import Any

from gpuclust._engine.device.cpu.jit import inline
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    add_atomically,
    fma,
    load,
    maximum,
    minimum,
    select,
    splat,
    sqrt,
    store,
    widen,
)
from gpuclust._engine.kmedoids.reducers import CappedSums
from gpuclust._engine.sweep.cpu import reducer
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task

RUN = 16
"""This many columns are summed in the working precision, so that the worst rounding is within ``sums.tolerance``."""


@inline
def _totals_of(task: Task, row: int) -> tuple[int, int]:
    """Returns where the sums below the lower caps, and between the caps, of a vector of rows are kept."""
    below_at = 2 * (row - task.first_row)
    return below_at, below_at + LANES


@reducer.prepare.of(CappedSums)
def clear_capped_sums(self: CappedSums, task: Task, scratch: Scratch) -> None:
    for row in range(task.first_row, task.end_row, LANES):
        below_at, between_at = _totals_of(task, row)
        store(scratch.row_totals, below_at, 0.0)
        store(scratch.row_totals, between_at, 0.0)


@reducer.take.of(CappedSums)
def add_capped_sums(self: CappedSums, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    below_at, between_at = _totals_of(task, row)
    j = begin
    while j < end:
        group = self.groups[j]
        stop = min(j + RUN, end)
        while self.groups[stop - 1] != group:
            stop -= 1
        below = between = splat(scratch.tile, 0)
        for column in range(j, stop):
            distance = load(scratch.tile, (column - begin) * LANES)
            if self.root:
                distance = sqrt(distance)
            if self.apart:
                distance = select(load(self.row_items, row) == self.items[column], 0.0, distance)
            old_lower = self.old_lower[column]
            new_lower = self.new_lower[column]
            old = maximum(distance, old_lower)
            new = maximum(distance, new_lower)
            below = fma(self.weights[column], old - new, below)
            if self.grouped:
                change = minimum(new, self.new_upper[column]) - minimum(old, self.old_upper[column])
                between = fma(self.weights[column], change - (new_lower - old_lower), between)
        j = stop
        store(scratch.row_totals, below_at, load(scratch.row_totals, below_at) + widen(below))
        store(scratch.row_totals, between_at, load(scratch.row_totals, between_at) + widen(between))
        if self.grouped and (j == task.end or self.groups[j] != group):
            _deposit(self, plan, task, scratch, between_at, (1 + group) * plan.stride + row)


@reducer.conclude.of(CappedSums)
def deposit_capped_sums(self: CappedSums, plan: Any, task: Task, scratch: Scratch) -> None:
    for row in range(task.first_row, task.end_row, LANES):
        _deposit(self, plan, task, scratch, _totals_of(task, row)[0], row)


@inline
def _deposit(self: CappedSums, plan: Any, task: Task, scratch: Scratch, place: int, at: int) -> None:
    """Moves one vector of running sums from ``place`` in the scratch space into the table."""
    if task.end - task.begin == plan.n_columns:  # No other task has these rows.
        for lane in range(LANES):
            self.table[at + lane] += int(scratch.row_totals[place + lane] * self.unit)
    else:
        for lane in range(LANES):
            add_atomically(self.table, at + lane, int(scratch.row_totals[place + lane] * self.unit))
    store(scratch.row_totals, place, 0.0)
