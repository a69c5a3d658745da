"""The OPTICS order over a sparse graph: always visit the row of least reachability, and of those the lowest.

The loops know a row by its *place* in an order that keeps neighbours close in memory. Ties and the results go by the
row's own *number*.
"""

from __future__ import annotations

import sys
from typing import NamedTuple

import numpy as np

from gpuclust._engine.density.results import Visits
from gpuclust._engine.device.cpu.jit import inline, kernel, marshal
from gpuclust._engine.device.structs import Array, Doubles, Int32s, Int64s, Reals

STEP = 2**24
"""A compiled call follows about this many edges, and Ctrl-C has to wait for it. The value is a guess."""

# A row's state is four adjacent int32 values, so that following an edge costs one cache miss.
SLOT, PREDECESSOR, PROGRESS, NUMBER = range(4)
N_FIELDS = 4
UNSEEN, DONE = -1, -2  # These stand in the SLOT of a row that is not in the heap.
SINGLE, HAS_COPIES, VISITED = range(3)  # These are the values of PROGRESS.

# The walk counts its visits and the rows in its heap, and notes the lowest number that may be unvisited.
N_VISITS, HEAP_SIZE, LOWEST_UNVISITED = range(3)

PLACE_BITS = 32
"""An entry of the heap holds the row's number, which breaks ties, above this many bits for its place."""


class Edges(NamedTuple):
    """Compressed rows: the edges of the row at place p are ``bounds[p]`` to ``bounds[p + 1]``."""

    bounds: Int64s
    targets: Int32s
    lengths: Reals
    period: int = 0  # If it is not 0, every row has an edge to each of the same so many targets.


class _Walk(NamedTuple):
    """The state of the walk, which lasts from one compiled call to the next."""

    states: Int32s  # [place][N_FIELDS]
    places: Int32s  # The place of each row's number.
    keys: Doubles  # The reachability in each slot of the heap.
    entries: Int64s  # The row in each slot of the heap.
    counters: Int64s  # [N_VISITS, HEAP_SIZE, LOWEST_UNVISITED]


def both_ways(cores: np.ndarray, starts: np.ndarray, ends: np.ndarray, lengths: np.ndarray) -> Edges:
    """Returns these edges and their reverses. Every edge within its start's core distance must be among the given."""
    turned = np.flatnonzero(lengths >= cores.take(ends))
    parts = [(starts, ends, lengths), (ends.take(turned), starts.take(turned), lengths.take(turned))]
    counts = np.zeros(len(cores) + 1, np.int64)
    for part_starts, _, _ in parts:
        _count_edges(part_starts, len(part_starts), counts)
    n_edges = len(starts) + len(turned)
    edges = Edges(np.cumsum(counts), np.empty(n_edges, np.int32), np.empty(n_edges))
    for part in parts:
        _place_edges(*part, len(part[0]), marshal(edges, edges.lengths.dtype))
    return edges


@kernel
def _count_edges(starts: Array, n_edges: int, counts: Int64s) -> None:
    for edge in range(n_edges):
        counts[starts[edge]] += 1


@kernel
def _place_edges(starts: Array, ends: Array, lengths: Array, n_edges: int, edges: Edges) -> None:
    """Fills each row from its end, which leaves its bound at its start."""
    for edge in range(n_edges):
        slot = edges.bounds[starts[edge]] - 1
        edges.bounds[starts[edge]] = slot
        edges.targets[slot] = ends[edge]
        edges.lengths[slot] = lengths[edge]


def visit_all(
    edges: Edges, cores: np.ndarray, max_eps: float, weights: np.ndarray | None, order: np.ndarray
) -> tuple[np.ndarray, Visits]:
    """Returns the float64 core distances by number, which are inf beyond ``max_eps``, and the visits.

    The int32 ``order`` has the number of the row at each place. Edges and cores go by place, and weights by number.
    """
    n = len(cores)
    cores = cores.astype(np.float64)
    cores[cores > max_eps] = np.inf
    places = np.empty_like(order)
    places[order] = np.arange(n)
    states = np.empty((n, N_FIELDS), np.int32)
    states[:, SLOT] = UNSEEN
    states[:, PREDECESSOR] = -1
    states[:, PROGRESS] = SINGLE if weights is None else np.where(weights.take(order) > 1, HAS_COPIES, SINGLE)
    states[:, NUMBER] = order
    walk = _Walk(states, places, np.empty(n), np.empty(n, np.int64), np.zeros(3, np.int64))

    n_visits = n + int(np.count_nonzero(states[:, PROGRESS] == HAS_COPIES))
    visits = Visits(*(np.empty(n_visits, dtype) for dtype in (np.int64, np.float64, np.int64, np.int32)))
    structs = [marshal(struct, edges.lengths.dtype) for struct in (edges, walk, visits)]
    longest_step = min(max_eps, sys.float_info.max)  # An infinite edge reaches nothing.
    while walk.counters[N_VISITS] < n_visits:
        _visit_some(*structs, cores, longest_step, n_visits, STEP)
    return cores.take(places), visits._replace(first=visits.first > 0)


@inline
def _field(place: int, field: int) -> int:
    return N_FIELDS * place + field


@inline
def _place_of(entry: int) -> int:
    return entry & ((1 << PLACE_BITS) - 1)


@inline
def _put(walk: _Walk, slot: int, key: float, entry: int) -> None:
    walk.keys[slot] = key
    walk.entries[slot] = entry
    walk.states[_field(_place_of(entry), SLOT)] = slot


@inline
def _precedes(key: float, entry: int, other_key: float, other_entry: int) -> bool:
    return (key < other_key) | ((key == other_key) & (entry < other_entry))


@inline
def _rise(walk: _Walk, slot: int, key: float, place: int) -> None:
    """Puts a row in the heap with this key, at the slot or above it."""
    entry = (np.int64(walk.states[_field(place, NUMBER)]) << PLACE_BITS) + place
    while slot > 0:
        above = (slot - 1) >> 1
        if _precedes(walk.keys[above], walk.entries[above], key, entry):
            break
        _put(walk, slot, walk.keys[above], walk.entries[above])
        slot = above
    _put(walk, slot, key, entry)


@inline
def _drop_top(walk: _Walk, size: int) -> None:
    """The gap sinks to the bottom, and the entry at ``size``, which is the last, rises from there."""
    keys, entries = walk.keys, walk.entries
    gap = 0
    while 2 * gap + 2 < size:
        left = 2 * gap + 1
        below = left + _precedes(keys[left + 1], entries[left + 1], keys[left], entries[left])
        _put(walk, gap, keys[below], entries[below])
        gap = below
    if 2 * gap + 1 < size:
        _put(walk, gap, keys[size - 1], entries[size - 1])
        gap = size - 1
    if size:
        _rise(walk, gap, keys[size], _place_of(entries[size]))


@inline
def _offer_steps(edges: Edges, walk: _Walk, place: int, core: float, max_eps: float, size: int) -> int:
    """Lowers the reachability of the row's unvisited neighbours, and returns the new size of the heap."""
    for edge in range(edges.bounds[place], edges.bounds[place + 1]):
        other = edges.targets[edge - place * edges.period]
        step = max(edges.lengths[edge], core)
        slot = int(walk.states[_field(other, SLOT)])
        if slot == DONE or step > max_eps or (slot >= 0 and walk.keys[slot] <= step):
            continue
        if slot == UNSEEN:
            slot = size
            size += 1
        walk.states[_field(other, PREDECESSOR)] = walk.states[_field(place, NUMBER)]
        _rise(walk, slot, step, other)
    return size


@inline
def _queue_copies(walk: _Walk, place: int, core: float, reach: float, size: int) -> int:
    """A row's other copies are reached as it was, or from it at its core distance. Returns the size of the heap."""
    walk.states[_field(place, SLOT)] = UNSEEN
    if core < reach:
        walk.states[_field(place, PREDECESSOR)] = walk.states[_field(place, NUMBER)]
    if min(core, reach) == np.inf:
        return size
    _rise(walk, size, min(core, reach), place)
    return size + 1


@kernel
def _visit_some(
    edges: Edges, walk: _Walk, visits: Visits, cores: Doubles, max_eps: float, n_visits: int, max_work: int
) -> None:
    states = walk.states
    turn = walk.counters[N_VISITS]
    size = walk.counters[HEAP_SIZE]
    lowest = walk.counters[LOWEST_UNVISITED]
    work = 0
    while turn < n_visits and work < max_work:
        if size:
            place = _place_of(walk.entries[0])
            reach = walk.keys[0]
            size -= 1
            _drop_top(walk, size)
        else:
            while states[_field(walk.places[lowest], SLOT)] == DONE:
                lowest += 1
            place = int(walk.places[lowest])
            reach = np.inf
        progress = states[_field(place, PROGRESS)]
        visits.rows[turn] = states[_field(place, NUMBER)]
        visits.reachability[turn] = reach
        visits.predecessors[turn] = states[_field(place, PREDECESSOR)]
        visits.first[turn] = progress != VISITED
        states[_field(place, SLOT)] = DONE
        states[_field(place, PROGRESS)] = VISITED
        if progress == HAS_COPIES:
            size = _queue_copies(walk, place, cores[place], reach, size)
        if progress != VISITED and cores[place] < np.inf:
            size = _offer_steps(edges, walk, place, cores[place], max_eps, size)
        turn += 1
        work += 8 + edges.bounds[place + 1] - edges.bounds[place]
    walk.counters[N_VISITS] = turn
    walk.counters[HEAP_SIZE] = size
    walk.counters[LOWEST_UNVISITED] = lowest
