"""The reducers that meet the columns in order: ``OrderedSums`` and ``CopheneticSums``."""

from __future__ import annotations

from typing import Any

from gpuclust._engine.device.cpu.lanes import (
    LANES,
    bits,
    fma,
    lane_numbers,
    load,
    maximum,
    minimum,
    select,
    sqrt,
    store,
    widen,
)
from gpuclust._engine.linkage.reducers import CopheneticSums, OrderedSums
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task, absent, prepare, take


@absent.of(OrderedSums, CopheneticSums)
def absent_in_ordered_sums(self: OrderedSums | CopheneticSums) -> float:
    return 0.0


@take.of(OrderedSums)
def take_ordered_sums(
    self: OrderedSums, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int
) -> None:
    sums = load(self.sums, row)
    top = load(self.maxima, row)
    for j in range(begin, end):
        if self.stops_early:
            score = load(self.totals, row) * self.gains[j] - sums * self.loss
            if bits(score >= self.bars[j]):
                ahead = (score > self.bars[j]) | ((score == self.bars[j]) & (lane_numbers() + row < self.bar_rows[j]))
                stops = load(self.stops, row)
                store(self.stops, row, select(ahead, minimum(stops, j), stops))
        raw = load(scratch.tile, (j - begin) * LANES)
        distance = sqrt(raw) if self.root else raw
        sums = sums + widen(distance) * self.weights[j]
        top = maximum(top, distance)
    store(self.sums, row, sums)
    store(self.maxima, row, top)


@prepare.of(CopheneticSums)
def prepare_cophenetic_sums(self: CopheneticSums, task: Task, scratch: Scratch) -> None:
    """Between two tiles, the highest rank that a row has passed waits in ``keys``, and its height in ``row_totals``."""
    store(scratch.keys, 0, -1)
    store(scratch.row_totals, 0, 0.0)


@take.of(CopheneticSums)
def take_cophenetic_sums(
    self: CopheneticSums, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int
) -> None:
    rank = load(scratch.keys, 0)
    height = load(scratch.row_totals, 0)
    plain = load(self.sums, row)
    squares = load(self.sums, plan.stride + row)
    products = load(self.sums, 2 * plan.stride + row)
    for j in range(begin, end):
        later = lane_numbers() + row < j
        higher = later & (rank < self.ranks[j])
        rank = select(higher, self.ranks[j], rank)
        height = select(higher, self.heights[j], height)
        raw = load(scratch.tile, (j - begin) * LANES)
        x = select(later, (widen(sqrt(raw) if self.root else raw) - self.centre) * self.scale, 0.0)
        plain = plain + x
        squares = fma(x, x, squares)
        products = fma(x, height, products)
    store(scratch.keys, 0, rank)
    store(scratch.row_totals, 0, height)
    store(self.sums, row, plain)
    store(self.sums, plan.stride + row, squares)
    store(self.sums, 2 * plan.stride + row, products)
