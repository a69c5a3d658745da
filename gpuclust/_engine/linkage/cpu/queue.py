"""Merging one pair at a time, as in ``kernels/linkage/queue.cu``."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel, subroutine
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    absolute,
    bits,
    fma,
    load,
    lowest_bit,
    maximum,
    narrow,
    select,
    splat,
    store,
    widen,
)
from gpuclust._engine.linkage import clusters as c
from gpuclust._engine.linkage.clusters import NO_PAIR, Clusters, Queue
from gpuclust._engine.linkage.cpu.clusters import (
    by_tag,
    cost_from,
    cost_of,
    key_of,
    label_of,
    limits,
    margin_of,
    parts_of,
    unite,
)
from gpuclust._engine.reductions.cpu.searches import precedes
from gpuclust._engine.sweep.contract import NO_KEY, TREE_LEAF


@kernel
def merge_in_turn(self: Clusters, queue: Queue, last_age: int, n_steps: int) -> None:
    """Takes steps until the clock shows ``last_age``. Each is a search, after a merge if the cheapest pair is sure."""
    n = queue.n_slots
    for node in range(2 * n - 1, 0, -1):
        queue.winners[node] = node - n if node >= n else _winner(queue, node)
    queue.clock[2] = 0
    for _ in range(n_steps):
        if queue.clock[1] or queue.clock[2] > n_steps * c.STEP_PAIRS:
            return
        a = np.int64(queue.winners[1])
        b = queue.partners[a]
        if queue.clock[0] == last_age or b < queue.first_line:
            queue.clock[1] = 1
            return
        if b != a and queue.ages[b] < max(queue.ages[a], n):
            kept, gone = by_tag(self, a, b)
            if queue.tabled:
                _combine_rows(self, queue, kept, gone)
            rank = queue.keys[a] if self.method < c.CENTROID else queue.first_rank + queue.clock[0]
            unite(self, kept, gone, queue.costs[a], rank)
            queue.ages[kept], queue.ages[gone] = queue.clock[0], NO_KEY
            queue.clock[0] += 1
            _enter(queue, gone, gone, np.inf, NO_PAIR)
            if not queue.tabled:
                _move(self, queue, kept)
            a = kept
        cost, label = _search(self, queue, a)
        b = a if label == NO_PAIR else label & NO_KEY
        _enter(queue, a, b, cost, NO_PAIR if b == a else key_of(self, a, b))


@inline
def _winner(queue: Queue, node: int) -> int:
    a, b = queue.winners[2 * node], queue.winners[2 * node + 1]
    return b if precedes(queue.costs[b], queue.keys[b], queue.costs[a], queue.keys[a]) else a


@inline
def _enter(queue: Queue, slot: int, partner: int, cost: float, key: int) -> None:
    queue.partners[slot], queue.costs[slot], queue.keys[slot] = partner, cost, key
    node = (queue.n_slots + slot) >> 1
    while node:
        queue.winners[node] = _winner(queue, node)
        node >>= 1


@inline
def _line(queue: Queue, slot: int) -> int:
    return (slot - queue.first_line) * queue.stride


@inline
def _complete_row(queue: Queue, slot: int) -> None:
    """Copies in the values that younger clusters hold. Listing them first lets many cache misses overlap."""
    count, age = 0, queue.ages[slot]
    for first in range(0, queue.n_slots, LANES):
        ages = load(queue.ages, first)
        lanes = bits((ages > age) & (ages != NO_KEY))
        while lanes:
            queue.listed[count], lanes, count = first + lowest_bit(lanes), lanes & (lanes - 1), count + 1
    for place in range(count):
        j = queue.listed[place]
        queue.table[_line(queue, slot) + j] = queue.table[_line(queue, j) + slot]


@inline
def _combine_rows(self: Clusters, queue: Queue, kept: int, gone: int) -> None:
    """The Lance-Williams update. Ward's table holds squared distances between centroids, as that method's does."""
    for slot in (kept, gone):
        _complete_row(queue, slot)
    kept_part, gone_part = parts_of(self, kept, gone)
    row, other_row = _line(queue, kept), _line(queue, gone)
    within = kept_part * gone_part * queue.table[row + gone] if self.method >= c.WARD else 0.0
    for j in range(0, queue.n_slots, LANES):
        first, second = widen(load(queue.table, row + j)), widen(load(queue.table, other_row + j))
        mean = select(first == second, first, kept_part * first + gone_part * second)
        values = maximum(first, second) if self.method == c.COMPLETE else mean - within
        store(queue.table, row + j, narrow(queue.table, values))


@inline
def _move(self: Clusters, queue: Queue, slot: int) -> None:
    """Copies a new centre to the columns, and widens the boxes above it."""
    d = self.n_features
    for k in range(d):
        value = queue.columns[k * queue.stride + slot] = self.centres[slot * d + k]
        node = (queue.tree_size + slot) // TREE_LEAF
        while node:
            side = 2 * (node * d + k)
            if queue.boxes[side] <= value <= queue.boxes[side + 1]:
                break
            queue.boxes[side], queue.boxes[side + 1] = min(queue.boxes[side], value), max(queue.boxes[side + 1], value)
            node >>= 1


@inline
def _near(self: Clusters, queue: Queue, slot: int, node: int) -> float:
    """The raw distance from a centre to a box."""
    d, total = self.n_features, 0.0
    for k in range(d):
        value, side = self.centres[slot * d + k], 2 * (node * d + k)
        gap = np.float64(max(queue.boxes[side] - value, value - queue.boxes[side + 1], value - value))
        total = max(total, gap) if self.norm == c.LARGEST_MAGNITUDE else total + (gap if self.norm else gap * gap)
    return total


@inline
def _raws(self: Clusters, queue: Queue, slot: int, first: int) -> Any:
    """The raw values from a slot to the lanes' worth of slots from ``first`` on."""
    if queue.tabled:
        return load(queue.table, _line(queue, slot) + first)
    state = splat(queue.table, 0)
    for k in range(self.n_features):
        gap = load(queue.columns, k * queue.stride + first) - self.centres[slot * self.n_features + k]
        if self.norm == c.SQUARES:
            state = fma(gap, gap, state)
        else:
            state = state + absolute(gap) if self.norm == c.MAGNITUDES else maximum(state, absolute(gap))
    return state


@subroutine
def _search(self: Clusters, queue: Queue, slot: int) -> tuple[float, int]:
    """The cost and label of the cheapest older cluster. The walk of the box tree starts at the slot's own leaf."""
    age, margin = queue.ages[slot], margin_of(self, slot)
    n_slots = min(age, queue.n_slots)
    leaf = queue.tree_size if queue.tabled else TREE_LEAF if self.n_features <= 4 else 8 * TREE_LEAF
    best, found, slope, base = np.inf, NO_PAIR, np.inf, np.inf
    node, size, pending = 1, queue.tree_size, 0
    while True:
        begin = node * size - queue.tree_size
        opened = begin < n_slots
        if opened and not begin <= slot < begin + size:
            opened = _near(self, queue, slot, node) <= slope * queue.inverse_ranges[2 * node + 1] + base
        if opened and size > leaf:
            size >>= 1
            node, pending = 2 * node + (slot & size != 0), 2 * pending + 1
            continue
        for first in range(begin, min(begin + size, n_slots) if opened else begin, LANES):
            lanes = bits(load(queue.ages, first) < age)
            if lanes:
                lanes &= bits(_raws(self, queue, slot, first) <= fma(load(self.inverses, first), slope, base))
            while lanes:
                j, lanes = first + lowest_bit(lanes), lanes & (lanes - 1)
                if queue.tabled:
                    cost = cost_from(self, queue.table[_line(queue, slot) + j], slot, j)
                else:
                    pairs = self.listed * self.sizes[self.names[slot]] * self.sizes[self.names[j]]
                    if pairs > queue.max_pairs:
                        queue.clock[1] = 1
                        return np.inf, NO_PAIR
                    queue.clock[2] += pairs
                    cost = cost_of(self, slot, j, best)
                if cost <= best and precedes(cost, label_of(self, j), best, found):
                    best, found = cost, label_of(self, j)
                    slope, base = limits(self, slot, cost, margin)
        if pending == 0:
            return best, found
        while pending & 1 == 0:
            node, size, pending = node >> 1, 2 * size, pending >> 1
        node, pending = node ^ 1, pending ^ 1
