"""The OPTICS order over a sparse graph: always visit the row of least reachability, and of those the lowest."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel

UNSEEN, DONE = -1, -2
"""In place of a position in the heap."""
PLACE = 2**32 - 1
"""The heap holds a row's own number, which breaks ties, above its place."""
VISITED, COPIES = 2, 1
STEP = 2**24
"""Edges in one compiled call, which Ctrl-C has to wait for."""


class Visits(NamedTuple):
    """In the order of visits. A row that stands for several is visited twice: as its first copy, and as the others."""

    rows: np.ndarray
    reachability: np.ndarray  # float64
    predecessors: np.ndarray  # rows, or -1
    first: np.ndarray  # whether this is the row's first visit


def both_ways(cores: np.ndarray, starts: np.ndarray, ends: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, ...]:
    """Compressed rows of these edges and their reverses, where the edges within a row's core distance are all given."""
    turned = np.flatnonzero(lengths >= cores.take(ends))
    count = len(starts) + len(turned)
    parts = [(starts, ends, lengths), (ends.take(turned), starts.take(turned), lengths.take(turned))]
    bounds = np.zeros(len(cores) + 1, np.int64)
    for part in parts:
        _count(part[0], len(part[0]), bounds)
    bounds, targets, sorted_lengths = np.cumsum(bounds), np.empty(count, np.int32), np.empty(count)
    for part in parts:
        _place(*part, len(part[0]), bounds, targets, sorted_lengths)
    return bounds, targets, sorted_lengths


@kernel
def _count(starts: Any, count: int, bounds: Any) -> None:
    for edge in range(count):
        bounds[starts[edge]] += 1


@kernel
def _place(starts: Any, ends: Any, lengths: Any, count: int, bounds: Any, targets: Any, sorted_lengths: Any) -> None:
    """Fills each row from its end, which leaves ``bounds`` at its start."""
    for edge in range(count):
        at = bounds[starts[edge]] - 1
        bounds[starts[edge]], targets[at], sorted_lengths[at] = at, ends[edge], lengths[edge]


def visit_all(
    bounds: np.ndarray,
    targets: np.ndarray,
    lengths: np.ndarray,
    cores: np.ndarray,
    max_eps: float,
    several: np.ndarray,
    order: np.ndarray,
    places: np.ndarray,
    period: int = 0,
) -> Visits:
    """The edges are compressed rows: int64, int32, float64. ``several`` says which rows have copies.

    The arguments number rows by their place in the int32 ``order``; ties and the result go by their own numbers.
    With a ``period``, all rows share that many targets.
    """
    n = len(cores)
    count = n + int(np.count_nonzero(several))
    state = np.zeros((n, 4), np.int32)
    state[:, :2], state[:, 2], state[:, 3] = (UNSEEN, -1), several, order
    heap, clock = (np.empty(n), np.empty(n, np.int64)), np.zeros(3, np.int64)
    found = Visits(*(np.empty(count, kind) for kind in ("i8", "f8", "i8", "i4")))
    while clock[0] < count:
        _visit(bounds, targets, period, lengths, cores, max_eps, places, state, *heap, clock, count, STEP, *found)
    return found._replace(first=found.first > 0)


def visit_matrix(lengths: np.ndarray, cores: np.ndarray, several: np.ndarray) -> Visits:
    """The same over every edge, for directed lengths, where no sparse graph will do. Entry (i, j) leads from i to j."""
    n = len(cores)
    rows = np.arange(n, dtype=np.int32)
    return visit_all(np.arange(n + 1) * n, rows, lengths, cores, np.inf, several, rows, rows, n)


@inline
def _rise(keys: Any, held: Any, state: Any, at: int, key: float, row: int) -> None:
    entry = state[4 * row + 3] * 2**32 + row
    while at > 0:
        above = (at - 1) >> 1
        if keys[above] < key or (keys[above] == key and held[above] < entry):
            break
        keys[at], held[at], state[4 * (held[above] & PLACE)] = keys[above], held[above], at
        at = above
    keys[at], held[at], state[4 * row] = key, entry, at


@inline
def _drop_top(keys: Any, held: Any, state: Any, size: int) -> None:
    """The gap sinks to the bottom, and the entry at ``size``, which is the last, rises from there."""
    at = 0
    while 2 * at + 2 < size:
        left = 2 * at + 1
        below = left + (
            (keys[left + 1] < keys[left]) | ((keys[left + 1] == keys[left]) & (held[left + 1] < held[left]))
        )
        keys[at], held[at], state[4 * (held[below] & PLACE)] = keys[below], held[below], at
        at = below
    if 2 * at + 1 < size:
        keys[at], held[at], state[4 * (held[size - 1] & PLACE)] = keys[size - 1], held[size - 1], at
        at = size - 1
    if size:
        _rise(keys, held, state, at, keys[size], held[size] & PLACE)


@kernel
def _visit(
    bounds: Any,
    targets: Any,
    period: int,
    lengths: Any,
    cores: Any,
    max_eps: float,
    places: Any,
    state: Any,
    keys: Any,
    held: Any,
    clock: Any,
    count: int,
    max_work: int,
    rows: Any,
    reachability: Any,
    predecessors: Any,
    first: Any,
) -> None:
    """``state[row]``: its place in the heap, its predecessor, 0 or COPIES (to come) or VISITED, its own number."""
    turn, size, lowest, work = clock[0], clock[1], clock[2], 0
    while turn < count and work < max_work:
        if size:
            row, reach = held[0] & PLACE, keys[0]
            size -= 1
            _drop_top(keys, held, state, size)
        else:
            while state[4 * places[lowest]] == DONE:
                lowest += 1
            row, reach = int(places[lowest]), np.inf
        flags, number = state[4 * row + 2], state[4 * row + 3]
        rows[turn], reachability[turn], predecessors[turn] = number, reach, state[4 * row + 1]
        fresh, core = flags != VISITED, cores[row]
        first[turn], state[4 * row], state[4 * row + 2] = fresh, DONE, VISITED
        turn, work = turn + 1, work + 8 + bounds[row + 1] - bounds[row]
        if flags == COPIES:
            state[4 * row] = UNSEEN
            if core < reach:
                state[4 * row + 1] = number
            if min(core, reach) < np.inf:
                _rise(keys, held, state, size, min(core, reach), row)
                size += 1
        if fresh and core < np.inf:
            for edge in range(bounds[row], bounds[row + 1]):
                other, step = targets[edge - row * period], max(lengths[edge], core)
                at = int(state[4 * other])
                if at == DONE or step > max_eps or (at >= 0 and keys[at] <= step):
                    continue
                if at == UNSEEN:
                    at, size = size, size + 1
                state[4 * other + 1] = number
                _rise(keys, held, state, at, step, other)
    clock[0], clock[1], clock[2] = turn, size, lowest
