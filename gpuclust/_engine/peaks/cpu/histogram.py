"""The ``Histogram`` reducer, as in ``kernels/peaks/histogram.cuh``. ``scratch.tally[0]`` counts the pairs below."""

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
from gpuclust._engine.sweep.cpu.reducer import (
    Scratch,
    Task,
    conclude,
    covers,
    doubts,
    take,
    take_whole_box,
    takes_whole_boxes,
    wants,
)


@wants.of(Histogram)
def _wants_histogram(self: Histogram, scratch: Scratch, row: int, node: int, near: Any) -> Any:
    return near <= self.high


@takes_whole_boxes.of(Histogram)
def _takes_whole_boxes_histogram(self: Histogram) -> bool:
    return True


@covers.of(Histogram)
def _covers_histogram(self: Histogram, scratch: Scratch) -> Any:
    return splat(scratch.tile, np.nextafter(self.low, -self.low - self.high) if self.low > 0 else -1.0)


@inline
def _weight_of(self: Histogram, row: int, lanes: Any) -> int:
    return total(select(lanes, load(self.weights, row), 0)) if self.weighted else count_bits(bits(lanes))


@take_whole_box.of(Histogram)
def _take_whole_box_histogram(self: Histogram, task: Task, scratch: Scratch, lanes: Any, begin: int, end: int) -> None:
    inside = self.cumulative[end] - self.cumulative[begin] if self.weighted else end - begin
    scratch.tally[0] += _weight_of(self, task.first_row, lanes) * inside


@take.of(Histogram)
def _take_histogram(self: Histogram, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    below = 0
    for j in range(begin, end):
        place = (j - begin) * LANES
        column_weight = self.weights[j] if self.weighted else 1
        raws = load(scratch.tile, place)
        below += column_weight * _weight_of(self, row, raws < self.low)
        lanes = bits((raws >= self.low) & (raws <= self.high))
        while lanes:  # Equal distances go together, so that ties cost one atomic addition.
            raw = scratch.tile[place + lowest_bit(lanes)]
            weight = column_weight * _weight_of(self, row, raws == raw)
            lanes &= ~bits(raws == raw)
            add_atomically(self.bins, (bits_of(raw) - bits_of(self.low)) >> self.shift, weight)
            entry = add_atomically(self.tallies, 1, 1) if self.room else 0
            if entry < self.room:
                self.listed[entry] = raw
                self.listed_weights[entry] = weight
    scratch.tally[0] += below


@conclude.of(Histogram)
def _conclude_histogram(self: Histogram, plan: Any, task: Task, scratch: Scratch) -> None:
    add_atomically(self.tallies, 0, scratch.tally[0])
    scratch.tally[0] = 0


@doubts.of(Histogram)
def _doubts_histogram(self: Histogram, task: Task, scratch: Scratch, row: int, j: int, low: Any, high: Any) -> Any:
    return (low <= self.high) & (high >= self.low)
