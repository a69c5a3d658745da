"""The ``Histogram`` reducer, as in ``kernels/peaks/histogram.cuh``."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    add_atomically,
    bits,
    bits_of,
    count_bits,
    load,
    lowest_bit,
    select,
    splat,
    total,
)
from gpuclust._engine.peaks.reducers import Histogram
from gpuclust._engine.sweep.cpu import reducer as r
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task


@r.wants.of(Histogram)
def _(self: Histogram, scratch: Scratch, row: int, node: int, near: Any) -> Any:
    return near <= self.high


@r.takes_whole_boxes.of(Histogram)
def _(self: Histogram) -> bool:
    return True


@r.covers.of(Histogram)
def _(self: Histogram, scratch: Scratch) -> Any:
    return splat(scratch.tile, np.nextafter(self.low, -self.low - self.high) if self.low > 0 else -1.0)


@inline
def _weight_of(self: Histogram, row: int, lanes: Any) -> int:
    return total(select(lanes, load(self.weights, row), 0)) if self.weighted else count_bits(bits(lanes))


@r.take_whole_box.of(Histogram)
def _(self: Histogram, task: Task, scratch: Scratch, lanes: Any, begin: int, end: int) -> None:
    inside = self.cumulative[end] - self.cumulative[begin] if self.weighted else end - begin
    scratch.tally[0] += _weight_of(self, task.first_row, lanes) * inside


@r.take.of(Histogram)
def _(self: Histogram, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    below = 0
    for j in range(begin, end):
        place, column_weight = (j - begin) * LANES, self.weights[j] if self.weighted else 1
        raws = load(scratch.tile, place)
        below += column_weight * _weight_of(self, row, raws < self.low)
        lanes = bits((raws >= self.low) & (raws <= self.high))
        while lanes:  # equal distances go together
            raw = scratch.tile[place + lowest_bit(lanes)]
            lanes, weight = lanes & ~bits(raws == raw), column_weight * _weight_of(self, row, raws == raw)
            add_atomically(self.bins, (bits_of(raw) - bits_of(self.low)) >> self.shift, weight)
            entry = add_atomically(self.tallies, 1, 1) if self.room else 0
            if entry < self.room:
                self.listed[entry], self.listed_weights[entry] = raw, weight
    scratch.tally[0] += below


@r.conclude.of(Histogram)
def _(self: Histogram, plan: Any, task: Task, scratch: Scratch) -> None:
    add_atomically(self.tallies, 0, scratch.tally[0])
    scratch.tally[0] = 0


@r.doubts.of(Histogram)
def _(self: Histogram, task: Task, scratch: Scratch, row: int, j: int, low: Any, high: Any) -> Any:
    return (low <= self.high) & (high >= self.low)
