"""The queue from which clusters merge one pair at a time, cheapest first.

A pair is the business of its younger cluster. So a union searches once and tells nobody, and a table needs no column
written. A cluster whose partner has merged keeps its cost as a lower bound, and searches again only when that bound is
the lowest. The costs come from a *store*, which is a ``CentreTree`` or a ``LinkTable``, through the four methods below.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel, method
from gpuclust._engine.device.structs import Doubles, Int32s, Int64s
from gpuclust._engine.linkage.clusters import CENTROID, NO_PAIR, Clusters
from gpuclust._engine.linkage.cpu.clusters import kept_and_gone, key_of, label_of, limit_for, unite
from gpuclust._engine.reductions.cpu.searches import precedes
from gpuclust._engine.sweep.contract import NO_KEY

PAUSED, NOT_READY, GAVE_UP, FINISHED = range(4)
"""Why ``take_steps`` has returned."""

STEP_PAIRS = 2**10
"""Measuring this many pairs of members takes about as long as the rest of a step. The figure is a guess."""


class Queue(NamedTuple):
    ages: Int32s  # [slot]: at first the slot itself, for a union n_slots plus the merge's number, and NO_KEY if empty
    partners: Int64s  # [slot]: the slot itself if there is none
    costs: Doubles  # [slot]
    keys: Int64s  # [slot]
    winners: Int32s  # a tournament, in which node i has the children 2i and 2i + 1, and slot s is node n_slots + s
    next_age: Int64s  # one entry: the age that the next union will get
    n_slots: int
    rank_of_age_zero: int  # a union's age plus this is the number of its merge in the whole tree


class Best(NamedTuple):
    """The cheapest partner that a search has met, and the limit that ``limit_for`` gives for its cost."""

    cost: float
    label: int
    slope: float
    base: float


@inline
def no_partner() -> Best:
    return Best(np.inf, NO_PAIR, 1.0, np.inf)


@inline
def improved(best: Best, clusters: Clusters, slot: int, other: int, cost: float, margin: float) -> Best:
    if cost <= best.cost and precedes(cost, label_of(clusters, other), best.cost, best.label):
        slope, base = limit_for(clusters, slot, cost, margin)
        return Best(cost, label_of(clusters, other), slope, base)
    return best


@method
def is_ready(store: Any, slot: int) -> bool:
    """Says whether the slot can search and merge."""
    return True


@method
def search(store: Any, clusters: Clusters, queue: Queue, slot: int) -> tuple[Best, int]:
    """Returns the cheapest older cluster, and how many pairs of members it measured, or -1 if it has given up."""
    raise NotImplementedError


@method
def before_union(store: Any, clusters: Clusters, queue: Queue, kept: int, gone: int) -> None:
    pass


@method
def after_union(store: Any, clusters: Clusters, slot: int) -> None:
    pass


@kernel
def take_steps(store: Any, clusters: Clusters, queue: Queue, last_age: int, n_steps: int) -> int:
    """Takes steps until the next union would get ``last_age``. Each is a search, after a merge if the pair is sure."""
    n_slots = queue.n_slots
    for node in range(2 * n_slots - 1, 0, -1):
        queue.winners[node] = node - n_slots if node >= n_slots else _winner(queue, node)
    all_pairs = 0
    for _ in range(n_steps):
        if queue.next_age[0] == last_age:
            return FINISHED
        if all_pairs > n_steps * STEP_PAIRS:
            break
        slot = np.int64(queue.winners[1])
        partner = queue.partners[slot]
        # A partner that is empty, or a union younger than this cluster, is not the one that the search found.
        is_sure = partner != slot and queue.ages[partner] < max(queue.ages[slot], n_slots)
        if not is_ready(store, slot) or (is_sure and not is_ready(store, partner)):
            return NOT_READY
        if is_sure:
            slot = _merge(store, clusters, queue, slot, partner)
        best, n_pairs = search(store, clusters, queue, slot)
        if n_pairs < 0:
            return GAVE_UP
        all_pairs += n_pairs
        if best.label == NO_PAIR:
            _enter(queue, slot, slot, np.inf, NO_PAIR)
        else:
            partner = best.label & NO_KEY
            _enter(queue, slot, partner, best.cost, key_of(clusters, slot, partner))
    return PAUSED


@inline
def _merge(store: Any, clusters: Clusters, queue: Queue, slot: int, partner: int) -> int:
    """Returns the slot of the union."""
    kept, gone = kept_and_gone(clusters, slot, partner)
    before_union(store, clusters, queue, kept, gone)
    rank = queue.keys[slot] if clusters.method < CENTROID else queue.rank_of_age_zero + queue.next_age[0]
    unite(clusters, kept, gone, queue.costs[slot], rank)
    queue.ages[kept] = queue.next_age[0]
    queue.ages[gone] = NO_KEY
    queue.next_age[0] += 1
    _enter(queue, gone, gone, np.inf, NO_PAIR)
    after_union(store, clusters, kept)
    return kept


@inline
def _winner(queue: Queue, node: int) -> int:
    a, b = queue.winners[2 * node], queue.winners[2 * node + 1]
    return b if precedes(queue.costs[b], queue.keys[b], queue.costs[a], queue.keys[a]) else a


@inline
def _enter(queue: Queue, slot: int, partner: int, cost: float, key: int) -> None:
    queue.partners[slot] = partner
    queue.costs[slot] = cost
    queue.keys[slot] = key
    node = (queue.n_slots + slot) >> 1
    while node:
        queue.winners[node] = _winner(queue, node)
        node >>= 1
