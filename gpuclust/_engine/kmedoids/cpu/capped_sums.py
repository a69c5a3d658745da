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
from gpuclust._engine.sweep.cpu import reducer as r
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task

RUN = 16
"""Columns summed in the working precision, few enough that the worst rounding is within ``sums.tolerance``."""


@r.prepare.of(CappedSums)
def _(self: CappedSums, task: Task, scratch: Scratch) -> None:
    for row in range(0, task.end_row - task.first_row, LANES):
        store(scratch.row_totals, 2 * row, 0.0)
        store(scratch.row_totals, 2 * row + LANES, 0.0)


@r.take.of(CappedSums)
def _(self: CappedSums, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    n, terms, j, place = plan.n_columns, self.terms, begin, 2 * (row - task.first_row)
    while j < end:
        group, stop = self.tags[n + j], min(j + RUN, end)
        below = between = splat(scratch.tile, 0)
        while j < stop and self.tags[n + j] == group:
            d = load(scratch.tile, (j - begin) * LANES)
            if self.root:
                d = sqrt(d)
            if self.apart:
                d = select(load(self.row_items, row) == self.tags[j], 0.0, d)
            old, new = maximum(d, terms[n + j]), maximum(d, terms[2 * n + j])
            below = fma(terms[j], old - new, below)
            if self.grouped:
                change = minimum(new, terms[4 * n + j]) - minimum(old, terms[3 * n + j])
                between = fma(terms[j], change - (terms[2 * n + j] - terms[n + j]), between)
            j += 1
        store(scratch.row_totals, place, load(scratch.row_totals, place) + widen(below))
        store(scratch.row_totals, place + LANES, load(scratch.row_totals, place + LANES) + widen(between))
        if self.grouped and (j == task.end or self.tags[n + j] != group):
            _deposit(self, plan, task, scratch, place + LANES, (1 + group) * plan.stride + row)


@r.conclude.of(CappedSums)
def _(self: CappedSums, plan: Any, task: Task, scratch: Scratch) -> None:
    for row in range(task.first_row, task.end_row, LANES):
        _deposit(self, plan, task, scratch, 2 * (row - task.first_row), row)


@inline
def _deposit(self: CappedSums, plan: Any, task: Task, scratch: Scratch, place: int, at: int) -> None:
    if task.end - task.begin == plan.n_columns:  # no other task has these rows
        for lane in range(LANES):
            self.table[at + lane] += int(scratch.row_totals[place + lane] * self.unit)
    else:
        for lane in range(LANES):
            add_atomically(self.table, at + lane, int(scratch.row_totals[place + lane] * self.unit))
    store(scratch.row_totals, place, 0.0)
