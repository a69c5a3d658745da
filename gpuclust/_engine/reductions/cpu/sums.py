"""The reducers that add up: ``RowSums`` and ``MirroredSums``.

A leaf is summed in the working precision, and leaves in float64, in ``scratch.row_totals``. ``MirroredSums`` also
gathers what the rows add to each column in ``scratch.column_parts``.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.functions import exp2
from gpuclust._engine.device.cpu.jit import inline
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    add_atomically,
    fma,
    lane_numbers,
    load,
    maximum,
    select,
    splat,
    sqrt,
    store,
    total,
    widen,
)
from gpuclust._engine.reductions.reducers import TERM_COUNT, TERM_DECAY, TERM_RAW, TERM_ROOT, MirroredSums, RowSums
from gpuclust._engine.sweep.cpu import reducer as r
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task


@inline
def _term(kind: int, parameter: float, raw: Any) -> Any:
    if kind == TERM_RAW:
        return raw
    if kind == TERM_ROOT:
        return sqrt(raw)
    if kind == TERM_COUNT:
        return select(raw <= parameter, splat(raw, 1), 0)
    scaled = raw * -parameter
    return exp2(scaled if kind == TERM_DECAY else scaled * (raw * parameter))


@r.absent.of(RowSums, MirroredSums)
def _absent_sums(self: RowSums | MirroredSums) -> float:
    return np.inf if self.term >= TERM_COUNT else 0.0


@r.prepare.of(RowSums, MirroredSums)
def _prepare_sums(self: RowSums | MirroredSums, task: Task, scratch: Scratch) -> None:
    for place in range(0, task.end_row - task.first_row, LANES):
        store(scratch.row_totals, place, 0.0)


@r.wants.of(RowSums)
def _wants_row_sums(self: RowSums, scratch: Scratch, row: int, node: int, near: Any) -> Any:
    return widen(_term(self.term, self.parameter, near)) * self.slack > maximum(load(scratch.row_totals, 0), self.least)


@r.takes_whole_boxes.of(RowSums)
def _takes_whole_boxes_row_sums(self: RowSums) -> bool:
    return self.term == TERM_COUNT


@r.covers.of(RowSums)
def _covers_row_sums(self: RowSums, scratch: Scratch) -> Any:
    return splat(scratch.tile, self.parameter)


@r.take_whole_box.of(RowSums)
def _take_whole_box_row_sums(self: RowSums, task: Task, scratch: Scratch, lanes: Any, begin: int, end: int) -> None:
    sums = load(scratch.row_totals, 0)
    store(scratch.row_totals, 0, select(lanes, sums + (self.cumulative[end] - self.cumulative[begin]), sums))


@r.take.of(RowSums)
def _take_row_sums(self: RowSums, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    part = splat(scratch.tile, 0)
    for j in range(begin, end):
        part = fma(self.weights[j], _term(self.term, self.parameter, load(scratch.tile, (j - begin) * LANES)), part)
    store(scratch.row_totals, 0, load(scratch.row_totals, 0) + widen(part))


@r.conclude.of(RowSums)
def _conclude_row_sums(self: RowSums, plan: Any, task: Task, scratch: Scratch) -> None:
    store(self.sums, task.slot, load(scratch.row_totals, 0))


@r.wants.of(MirroredSums)
def _wants_mirrored_sums(self: MirroredSums, scratch: Scratch, row: int, node: int, near: Any) -> Any:
    return near <= self.reach


@r.take.of(MirroredSums)
def _take_mirrored_sums(
    self: MirroredSums, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int
) -> None:
    row_weights = select(lane_numbers() < task.end_row - row, load(self.weights, row), 0)
    part = splat(scratch.tile, 0)
    for j in range(begin, end):
        place = (j - begin) * LANES
        value = _term(self.term, self.parameter, load(scratch.tile, place))
        part = fma(self.weights[j], value, part)
        store(scratch.column_parts, place, fma(row_weights, value, load(scratch.column_parts, place)))
    place = row - task.first_row
    store(scratch.row_totals, place, load(scratch.row_totals, place) + widen(part))


@r.flush.of(MirroredSums)
def _flush_mirrored_sums(self: MirroredSums, plan: Any, task: Task, scratch: Scratch, begin: int, end: int) -> None:
    line = self.group_labels[task.group] * plan.stride
    for j in range(begin, end):
        place = (j - begin) * LANES
        add_atomically(self.sums, line + j, int(total(load(scratch.column_parts, place)) + 0.5))
        store(scratch.column_parts, place, 0)


@r.conclude.of(MirroredSums)
def _conclude_mirrored_sums(self: MirroredSums, plan: Any, task: Task, scratch: Scratch) -> None:
    line = self.slice_labels[task.slice] * plan.stride
    for row in range(task.first_row, task.end_row):
        amount = int(scratch.row_totals[row - task.first_row] + 0.5)
        if amount:
            add_atomically(self.sums, line + row, amount)


@r.doubts.of(RowSums, MirroredSums)
def _doubts_sums(
    self: RowSums | MirroredSums, task: Task, scratch: Scratch, row: int, j: int, low: Any, high: Any
) -> Any:
    """Only counts take products here, and they doubt a pair whose bounds lie on both sides of the radius."""
    return (low <= self.parameter) & (high > self.parameter)
