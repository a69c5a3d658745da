"""The queue's store that finds partners in a table of links, which the formula of Lance and Williams keeps up to date.

If every slot has a line, a line is up to date only for the older clusters and for those that the table began with. If
some have none, the lines that there are must be complete, since no other line may hold what they lack.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import LANES, bits, fma, load, lowest_bit, maximum, narrow, select, store, widen
from gpuclust._engine.device.cpu.threads import in_ranges
from gpuclust._engine.device.structs import Doubles, Int32s, Reals
from gpuclust._engine.linkage.clusters import COMPLETE, WARD, Clusters
from gpuclust._engine.linkage.cpu.clusters import cost_from_raw, margin_of, shares_in_union
from gpuclust._engine.linkage.host.queue import Best, Queue, before_union, improved, is_ready, no_partner, search
from gpuclust._engine.sweep.contract import NO_KEY

MIRRORED_LINES = 32
"""A triangle is mirrored in bands of this many lines, so that each write fills whole lines of the cache."""


class History(NamedTuple):
    """The merges since the table was measured. The clusters of that moment are the *leaves*."""

    # These are indexed by the number of the merge, which is the union's age less n_slots.
    kept_slots: Int32s
    gone_slots: Int32s
    kept_ages: Int32s
    gone_ages: Int32s
    kept_shares: Doubles
    gone_shares: Doubles
    # This is indexed by age.
    n_leaves: Int32s


class LinkTable(NamedTuple):
    values: Reals  # [line][stride]: the raw value of the pair with each slot
    line_of_slot: Int32s  # or -1
    slot_of_line: Int32s  # or -1
    younger: Int32s  # work space for a list of slots
    history: History
    stride: int
    n_lines: int
    n_slots: int
    method: int


def mirror(values: np.ndarray) -> None:
    """Copies the lower triangle of a whole table to the upper one.

    That halves the entries which merges fetch from a column, at a cache miss each, and all threads can share in it.
    """
    n_lines, stride = values.shape
    in_ranges(lambda begin, end: _mirror_lines(values, stride, begin, end), n_lines, stride)


@kernel
def _mirror_lines(values: Any, stride: int, begin: int, end: int) -> None:
    for first in range(begin, end, MIRRORED_LINES):
        stop = min(first + MIRRORED_LINES, end)
        for column in range(stop):
            for line in range(max(first, column + 1), stop):
                values[column * stride + line] = values[line * stride + column]


@inline
def _line_start(table: LinkTable, slot: int) -> Any:
    return np.int64(table.line_of_slot[slot]) * table.stride


@is_ready.of(LinkTable)
def has_line(table: LinkTable, slot: int) -> bool:
    return table.line_of_slot[slot] >= 0


@search.of(LinkTable)
def search_table(table: LinkTable, clusters: Clusters, queue: Queue, slot: int) -> tuple[Best, int]:
    age = queue.ages[slot]
    start = _line_start(table, slot)
    margin = margin_of(clusters, slot)
    best = no_partner()
    for first in range(0, min(age, queue.n_slots), LANES):
        lanes = bits(load(queue.ages, first) < age)
        if lanes:
            limits = fma(load(clusters.inverses, first), best.slope, best.base)
            lanes &= bits(load(table.values, start + first) <= limits)
        while lanes:
            other = first + lowest_bit(lanes)
            lanes &= lanes - 1
            cost = cost_from_raw(clusters, table.values[start + other], slot, other)
            best = improved(best, clusters, slot, other, cost, margin)
    return best, 0


@inline
def combine_lines(table: LinkTable, merge: int, values: Any, kept_start: int, gone_start: int, out_start: int) -> None:
    """Writes the line of a union from those of its parts. From Ward on, lines hold squared distances of centres."""
    kept_share = table.history.kept_shares[merge]
    gone_share = table.history.gone_shares[merge]
    within = 0.0
    if table.method >= WARD:
        within = kept_share * gone_share * values[kept_start + table.history.gone_slots[merge]]
    for j in range(0, table.n_slots, LANES):
        first = widen(load(values, kept_start + j))
        second = widen(load(values, gone_start + j))
        mean = select(first == second, first, kept_share * first + gone_share * second)  # Equal values stay tied.
        combined = maximum(first, second) if table.method == COMPLETE else mean - within
        store(values, out_start + j, narrow(values, combined))


@inline
def combine_entries(table: LinkTable, merge: int, values: Any, start: int) -> None:
    """Gives a third cluster's line the entry for a union, with the bits of ``combine_lines``. Ward is not served."""
    kept = start + table.history.kept_slots[merge]
    first = np.float64(values[kept])
    second = np.float64(values[start + table.history.gone_slots[merge]])
    if table.method == COMPLETE:
        values[kept] = max(first, second)
    elif first != second:
        values[kept] = table.history.kept_shares[merge] * first + table.history.gone_shares[merge] * second


@before_union.of(LinkTable)
def update_table(table: LinkTable, clusters: Clusters, queue: Queue, kept: int, gone: int) -> None:
    merge = _record(table.history, clusters, queue, kept, gone)
    is_whole = table.n_lines == table.n_slots
    if is_whole:
        for slot in (kept, gone):
            _complete_line(table, queue, slot)
    start = _line_start(table, kept)
    combine_lines(table, merge, table.values, start, _line_start(table, gone), start)
    if not is_whole:
        table.slot_of_line[table.line_of_slot[gone]] = -1
        table.line_of_slot[gone] = -1
        for line in range(table.n_lines):
            if table.slot_of_line[line] >= 0:
                table.values[line * table.stride + kept] = table.values[start + table.slot_of_line[line]]


@inline
def _record(history: History, clusters: Clusters, queue: Queue, kept: int, gone: int) -> int:
    age = queue.next_age[0]
    merge = age - queue.n_slots
    history.kept_slots[merge] = kept
    history.gone_slots[merge] = gone
    history.kept_ages[merge] = queue.ages[kept]
    history.gone_ages[merge] = queue.ages[gone]
    history.kept_shares[merge], history.gone_shares[merge] = shares_in_union(clusters, kept, gone)
    history.n_leaves[age] = history.n_leaves[queue.ages[kept]] + history.n_leaves[queue.ages[gone]]
    return merge


@inline
def _complete_line(table: LinkTable, queue: Queue, slot: int) -> None:
    """Copies in the values that younger unions hold. Listing those first lets many cache misses overlap."""
    age = max(queue.ages[slot], queue.n_slots - 1)
    count = 0
    for first in range(0, queue.n_slots, LANES):
        ages = load(queue.ages, first)
        lanes = bits((ages > age) & (ages != NO_KEY))
        while lanes:
            table.younger[count] = first + lowest_bit(lanes)
            lanes &= lanes - 1
            count += 1
    for place in range(count):
        other = table.younger[place]
        table.values[slot * table.stride + other] = table.values[other * table.stride + slot]
