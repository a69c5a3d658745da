"""The reducers that compare distances: ``Nearest``, ``KNearest`` and ``Farthest``."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.contract import ANY, LOWER_KEY, NO_KEY, OTHER_TAG, Farthest, KNearest, Nearest
from gpuclust._engine.cpu.jit import inline
from gpuclust._engine.cpu.lanes import LANES, bits, is_single, load, lowest_bit, maximum, minimum, select, splat, store
from gpuclust._engine.cpu.reducer import MAX_LIST, Scratch, Task, absent, conclude, prepare, take, wants

_LARGEST = float(np.finfo(np.float32).max), float(np.finfo(np.float64).max)


@inline
def _precedes(raw: Any, key: Any, other_raw: Any, other_key: Any) -> Any:
    """On scalars or lanes."""
    return (raw < other_raw) | ((raw == other_raw) & (key < other_key))


@inline
def _beats(self: Nearest, raw: Any, key: Any, best: Any, best_key: Any, tags: Any) -> Any:
    better = (raw <= best) & (key < best_key) if self.flat else _precedes(raw, key, best, best_key)
    return better & (key < tags) if self.rule == LOWER_KEY else better


@inline
def _row_tags(self: Nearest, row: int) -> Any:
    return splat(self.keys, 0) if self.rule == ANY else load(self.row_tags, row)


@prepare.of(Nearest)
def _(self: Nearest, task: Task, scratch: Scratch) -> None:
    store(scratch.bounds, 0, minimum(load(self.best, task.slot), self.radius))
    store(scratch.keys, 0, NO_KEY)


@wants.of(Nearest)
def _(self: Nearest, scratch: Scratch, row: int, node: int, near: Any) -> Any:
    tags = _row_tags(self, row)
    wanted = _beats(self, near, self.key_ranges[2 * node], load(scratch.bounds, 0), load(scratch.keys, 0), tags)
    if self.rule == OTHER_TAG:
        wanted = wanted & ((tags != self.tag_ranges[2 * node]) | (tags != self.tag_ranges[2 * node + 1]))
    return wanted


@take.of(Nearest)
def _(self: Nearest, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    best, best_key, tags = load(scratch.bounds, 0), load(scratch.keys, 0), _row_tags(self, row)
    for j in range(begin, end):
        raw = load(scratch.tile, (j - begin) * LANES)
        if bits(raw <= best):
            better = _beats(self, raw, self.keys[j], best, best_key, tags)
            if self.rule == OTHER_TAG:
                better = better & (tags != self.column_tags[j])
            best, best_key = best if self.flat else select(better, raw, best), select(better, self.keys[j], best_key)
    store(scratch.bounds, 0, best)
    store(scratch.keys, 0, best_key)


@conclude.of(Nearest)
def _(self: Nearest, plan: Any, task: Task, scratch: Scratch) -> None:
    store(self.best, task.slot, load(scratch.bounds, 0))
    store(self.best_keys, task.slot, load(scratch.keys, 0))


@inline
def _replace_top(raws: Any, keys: Any, heap: int, size: int, raw: float, key: int) -> None:
    """In the heap that starts at ``heap``, whose top is its worst entry."""
    hole, child, end = heap, heap + 1, heap + size
    while child < end:
        sibling = min(child + 1, end - 1)
        child += _precedes(raws[child], keys[child], raws[sibling], keys[sibling])
        if not _precedes(raw, key, raws[child], keys[child]):
            break
        raws[hole], keys[hole] = raws[child], keys[child]
        hole, child = child, 2 * child + 1 - heap
    raws[hole], keys[hole] = raw, key


@inline
def _insert_in_lanes(self: KNearest, first: int, raw: Any, key: int) -> None:
    """Into the sorted lists ``[rank][lane]`` that start at ``first``, in the lanes where it belongs."""
    place = first + (self.k - 1) * LANES
    held, held_key = load(self.best, place), load(self.best_keys, place)
    moving = _precedes(raw, key, held, held_key)
    while place > first and bits(moving):
        before, before_key = load(self.best, place - LANES), load(self.best_keys, place - LANES)
        goes_on = _precedes(raw, key, before, before_key)
        store(self.best, place, select(goes_on, before, select(moving, raw, held)))
        store(self.best_keys, place, select(goes_on, before_key, select(moving, key, held_key)))
        held, held_key, moving, place = before, before_key, goes_on, place - LANES
    store(self.best, place, select(moving, raw, held))
    store(self.best_keys, place, select(moving, key, held_key))


@prepare.of(KNearest)
def _(self: KNearest, task: Task, scratch: Scratch) -> None:
    largest = _LARGEST[0] if is_single(self.best) else _LARGEST[1]
    store(scratch.bounds, 0, largest)
    store(scratch.keys, 0, NO_KEY)
    for place in range(task.slot * self.k, (task.slot + LANES) * self.k):
        self.best[place], self.best_keys[place] = largest, NO_KEY


@wants.of(KNearest)
def _(self: KNearest, scratch: Scratch, row: int, node: int, near: Any) -> Any:
    return _precedes(near, self.key_ranges[2 * node], load(scratch.bounds, 0), load(scratch.keys, 0))


@take.of(KNearest)
def _(self: KNearest, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    first = task.slot * self.k
    for j in range(begin, end):
        place = (j - begin) * LANES
        lanes = bits(load(scratch.tile, place) <= load(scratch.bounds, 0))
        if lanes and self.k <= MAX_LIST:
            _insert_in_lanes(self, first, load(scratch.tile, place), self.keys[j])
            store(scratch.bounds, 0, load(self.best, first + (self.k - 1) * LANES))
            store(scratch.keys, 0, load(self.best_keys, first + (self.k - 1) * LANES))
            continue
        while lanes:
            lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
            raw, heap = scratch.tile[place + lane], (task.slot + lane) * self.k
            if _precedes(raw, self.keys[j], scratch.bounds[lane], scratch.keys[lane]):
                _replace_top(self.best, self.best_keys, heap, self.k, raw, self.keys[j])
                scratch.bounds[lane], scratch.keys[lane] = self.best[heap], self.best_keys[heap]


@inline
def _transpose(lists: Any, first: int, k: int, spare: Any) -> None:
    """From ``[rank][lane]`` to ``[lane][rank]``."""
    for place in range(0, k * LANES, LANES):
        store(spare, place, load(lists, first + place))
    for lane in range(LANES):
        for rank in range(k):
            lists[first + lane * k + rank] = spare[rank * LANES + lane]


@conclude.of(KNearest)
def _(self: KNearest, plan: Any, task: Task, scratch: Scratch) -> None:
    if self.k <= MAX_LIST:
        _transpose(self.best, task.slot * self.k, self.k, scratch.tile)
        _transpose(self.best_keys, task.slot * self.k, self.k, scratch.keys)
        return
    for heap in range(task.slot * self.k, (task.slot + LANES) * self.k, self.k):
        for last in range(heap + self.k - 1, heap, -1):
            raw, key = self.best[last], self.best_keys[last]
            self.best[last], self.best_keys[last] = self.best[heap], self.best_keys[heap]
            _replace_top(self.best, self.best_keys, heap, last - heap, raw, key)


@absent.of(Farthest)
def _(self: Farthest) -> float:
    return 0.0


@take.of(Farthest)
def _(self: Farthest, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    top, tags = load(self.maxima, task.slot), load(self.tags, row)
    for j in range(begin, end):
        top = select(tags == self.tags[j], maximum(top, load(scratch.tile, (j - begin) * LANES)), top)
    store(self.maxima, task.slot, top)
