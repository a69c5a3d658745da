"""The ``KNearest`` and ``ManyNearest`` reducers, which keep their candidates in the scratch pool.

Short lists stay sorted, ``[rank][lane]``, and all lanes insert at once. For long ones each lane appends to 2k places
of its own, and keeps the better half whenever they are full; ``scratch.tally`` counts the places in use. Either way,
``scratch.bounds`` and ``scratch.keys`` hold the neighbour that a new one has to beat.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline
from gpuclust._engine.device.cpu.lanes import LANES, bits, is_single, load, lowest_bit, select, store
from gpuclust._engine.reductions.cpu.searches import precedes
from gpuclust._engine.reductions.reducers import KNearest, ManyNearest
from gpuclust._engine.sweep.contract import NO_KEY
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task, conclude, doubts, prepare, take, wants

_LARGEST = float(np.finfo(np.float32).max), float(np.finfo(np.float64).max)


@inline
def _largest(self: KNearest) -> float:
    return _LARGEST[0] if is_single(self.best) else _LARGEST[1]


@wants.of(KNearest, ManyNearest)
def _wants_k_nearest(self: KNearest, scratch: Scratch, row: int, node: int, near: Any) -> Any:
    return precedes(near, self.key_ranges[2 * node], load(scratch.bounds, 0), load(scratch.keys, 0))


@doubts.of(KNearest, ManyNearest)
def _doubts_k_nearest(self: KNearest, task: Task, scratch: Scratch, row: int, j: int, low: Any, high: Any) -> Any:
    return low <= load(scratch.bounds, 0)


@prepare.of(KNearest)
def _prepare_k_nearest(self: KNearest, task: Task, scratch: Scratch) -> None:
    store(scratch.bounds, 0, _largest(self))
    store(scratch.keys, 0, NO_KEY)
    for rank in range(self.k):
        store(scratch.pool, rank * LANES, _largest(self))
        store(scratch.pool_keys, rank * LANES, NO_KEY)


@take.of(KNearest)
def _take_k_nearest(self: KNearest, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    k = self.k
    raws = scratch.pool
    keys = scratch.pool_keys
    for j in range(begin, end):
        raw = load(scratch.tile, (j - begin) * LANES)
        if bits(raw <= load(scratch.bounds, 0)):
            _insert_in_lanes(raws, keys, k, raw, self.keys[j])
            store(scratch.bounds, 0, load(raws, (k - 1) * LANES))
            store(scratch.keys, 0, load(keys, (k - 1) * LANES))


@conclude.of(KNearest)
def _conclude_k_nearest(self: KNearest, plan: Any, task: Task, scratch: Scratch) -> None:
    k = self.k
    for lane in range(LANES):
        for rank in range(k):
            out = (task.slot + lane) * k + rank
            self.best[out] = scratch.pool[rank * LANES + lane]
            self.best_keys[out] = scratch.pool_keys[rank * LANES + lane]


@inline
def _insert_in_lanes(raws: Any, keys: Any, k: int, raw: Any, key: int) -> None:
    """Inserts one column into the sorted list of every lane that it enters, shifting the worse entries down."""
    place = (k - 1) * LANES
    held, held_key = load(raws, place), load(keys, place)
    moving = precedes(raw, key, held, held_key)
    while place > 0 and bits(moving):
        before, before_key = load(raws, place - LANES), load(keys, place - LANES)
        goes_on = precedes(raw, key, before, before_key)
        store(raws, place, select(goes_on, before, select(moving, raw, held)))
        store(keys, place, select(goes_on, before_key, select(moving, key, held_key)))
        held = before
        held_key = before_key
        moving = goes_on
        place = place - LANES
    store(raws, place, select(moving, raw, held))
    store(keys, place, select(moving, key, held_key))


@prepare.of(ManyNearest)
def _prepare_many_nearest(self: KNearest, task: Task, scratch: Scratch) -> None:
    store(scratch.bounds, 0, _largest(self))
    store(scratch.keys, 0, NO_KEY)
    store(scratch.tally, 0, 0)


@take.of(ManyNearest)
def _take_many_nearest(self: KNearest, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    k = self.k
    raws = scratch.pool
    keys = scratch.pool_keys
    for j in range(begin, end):
        place = (j - begin) * LANES
        key = self.keys[j]
        raw = load(scratch.tile, place)
        bounds = load(scratch.bounds, 0)
        if not bits(raw <= bounds):
            continue
        lanes = bits(precedes(raw, key, bounds, load(scratch.keys, 0)))
        while lanes:
            lane = lowest_bit(lanes)
            lanes = lanes & (lanes - 1)
            first = 2 * k * lane
            count = scratch.tally[lane] + 1
            raws[first + count - 1] = scratch.tile[place + lane]
            keys[first + count - 1] = key
            scratch.tally[lane] = k if count == 2 * k else count
            if count == 2 * k:
                _select(raws, keys, first, first + count, first + k - 1)
                scratch.bounds[lane] = raws[first + k - 1]
                scratch.keys[lane] = keys[first + k - 1]


@conclude.of(ManyNearest)
def _conclude_many_nearest(self: KNearest, plan: Any, task: Task, scratch: Scratch) -> None:
    k = self.k
    raws = scratch.pool
    keys = scratch.pool_keys
    for lane in range(LANES):
        first = 2 * k * lane
        count = min(scratch.tally[lane], k)
        _select(raws, keys, first, first + scratch.tally[lane], first + k - 1)
        first = _sort(raws, keys, first, count, first + k)
        for rank in range(k):
            out = (task.slot + lane) * k + rank
            self.best[out] = raws[first + rank] if rank < count else _largest(self)
            self.best_keys[out] = keys[first + rank] if rank < count else NO_KEY


@inline
def _swap(raws: Any, keys: Any, i: int, j: int) -> None:
    raws[i], keys[i], raws[j], keys[j] = raws[j], keys[j], raws[i], keys[i]


@inline
def _select(raws: Any, keys: Any, begin: int, end: int, place: int) -> None:
    """Quickselect: the entry that belongs at ``place`` goes there, and the better ones before it. No two are equal."""
    while begin <= place < end:
        _swap(raws, keys, begin + (end * 2654435761 + begin) % (end - begin), end - 1)
        pivot = raws[end - 1]
        pivot_key = keys[end - 1]
        cut = begin
        for i in range(begin, end - 1):
            better = precedes(raws[i], keys[i], pivot, pivot_key)
            _swap(raws, keys, i, cut)
            cut += better
        _swap(raws, keys, cut, end - 1)
        begin, end = (cut + 1, end) if cut <= place else (begin, cut)


@inline
def _sort(raws: Any, keys: Any, first: int, count: int, spare: int) -> int:
    """Merge sort, back and forth between ``first`` and ``spare``. Returns where the result lies."""
    width = 1
    while width < count:
        for start in range(0, count, 2 * width):
            left = first + start
            middle = first + min(start + width, count)
            end = first + min(start + 2 * width, count)
            right = middle
            out = spare + start
            while left < middle and right < end:
                goes = precedes(raws[right], keys[right], raws[left], keys[left])
                source = left + goes * (right - left)
                raws[out] = raws[source]
                keys[out] = keys[source]
                left = left + 1 - goes
                right = right + goes
                out = out + 1
            for source in range(left if left < middle else right, middle if left < middle else end):
                raws[out] = raws[source]
                keys[out] = keys[source]
                out = out + 1
        first, spare, width = spare, first, 2 * width
    return first
