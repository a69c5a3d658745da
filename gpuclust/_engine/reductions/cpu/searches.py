"""The reducers that compare distances: ``Nearest`` and ``Farthest``.

``Nearest`` keeps each row's best raw distance so far in ``scratch.bounds``, and that column's key in ``scratch.keys``.
"""

from __future__ import annotations

from typing import Any

from gpuclust._engine.device.cpu.jit import inline
from gpuclust._engine.device.cpu.lanes import LANES, bits, load, maximum, minimum, select, splat, store
from gpuclust._engine.reductions.reducers import ANY, LOWER_KEY, MUTUAL, OTHER_TAG, Farthest, Nearest
from gpuclust._engine.sweep.contract import NO_KEY
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task, absent, conclude, doubts, prepare, take, wants


@inline
def precedes(raw: Any, key: Any, other_raw: Any, other_key: Any) -> Any:
    """Orders neighbours by distance and then by key. It works on scalars and on lanes."""
    return (raw < other_raw) | ((raw == other_raw) & (key < other_key))


@inline
def _beats(self: Nearest, raw: Any, key: Any, best: Any, best_key: Any, tags: Any) -> Any:
    better = (raw <= best) & (key < best_key) if self.flat else precedes(raw, key, best, best_key)
    return better & (key < tags) if self.rule == LOWER_KEY else better


@inline
def _row_tags(self: Nearest, row: int) -> Any:
    return splat(self.keys, 0) if self.rule == ANY else load(self.row_tags, row)


@prepare.of(Nearest)
def _prepare_nearest(self: Nearest, task: Task, scratch: Scratch) -> None:
    store(scratch.bounds, 0, minimum(load(self.best, task.slot), self.radius))
    store(scratch.keys, 0, NO_KEY)


@wants.of(Nearest)
def _wants_nearest(self: Nearest, scratch: Scratch, row: int, node: int, near: Any) -> Any:
    tags = _row_tags(self, row)
    if self.rule == MUTUAL:
        near = maximum(maximum(near, self.core_ranges[2 * node]), load(self.row_cores, row))
    wanted = _beats(self, near, self.key_ranges[2 * node], load(scratch.bounds, 0), load(scratch.keys, 0), tags)
    if self.rule >= OTHER_TAG:
        wanted = wanted & ((tags != self.tag_ranges[2 * node]) | (tags != self.tag_ranges[2 * node + 1]))
    return wanted


@take.of(Nearest)
def _take_nearest(self: Nearest, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    best = load(scratch.bounds, 0)
    best_key = load(scratch.keys, 0)
    tags = _row_tags(self, row)
    for j in range(begin, end):
        raw = load(scratch.tile, (j - begin) * LANES)
        if bits(raw <= best):
            if self.rule == MUTUAL:
                raw = maximum(maximum(raw, self.column_cores[j]), load(self.row_cores, row))
            better = _beats(self, raw, self.keys[j], best, best_key, tags)
            if self.rule >= OTHER_TAG:
                better = better & (tags != self.column_tags[j])
            best_key = select(better, self.keys[j], best_key)
            if not self.flat:
                best = select(better, raw, best)
    store(scratch.bounds, 0, best)
    store(scratch.keys, 0, best_key)


@conclude.of(Nearest)
def _conclude_nearest(self: Nearest, plan: Any, task: Task, scratch: Scratch) -> None:
    store(self.best, task.slot, load(scratch.bounds, 0))
    store(self.best_keys, task.slot, load(scratch.keys, 0))


@absent.of(Farthest)
def _absent_farthest(self: Farthest) -> float:
    return 0.0


@take.of(Farthest)
def _take_farthest(self: Farthest, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    top = load(self.maxima, task.slot)
    tags = load(self.tags, row)
    for j in range(begin, end):
        top = select(tags == self.tags[j], maximum(top, load(scratch.tile, (j - begin) * LANES)), top)
    store(self.maxima, task.slot, top)


@doubts.of(Nearest)
def _doubts_nearest(self: Nearest, task: Task, scratch: Scratch, row: int, j: int, low: Any, high: Any) -> Any:
    best = load(scratch.bounds, 0)
    close = low <= best
    if self.flat:
        close = close & (high > best) & (load(scratch.keys, 0) > self.keys[j])
    if self.rule == LOWER_KEY:
        close = close & (load(self.row_tags, row) > self.keys[j])
    if self.rule >= OTHER_TAG:
        close = close & (load(self.row_tags, row) != self.column_tags[j])
    if self.rule == MUTUAL:
        cores = maximum(load(self.row_cores, row), self.column_cores[j])
        close = close & (cores <= best) & (cores < high)
    return close


@doubts.of(Farthest)
def _doubts_farthest(self: Farthest, task: Task, scratch: Scratch, row: int, j: int, low: Any, high: Any) -> Any:
    return (high > load(self.maxima, task.slot)) & (load(self.tags, row) == self.tags[j])
