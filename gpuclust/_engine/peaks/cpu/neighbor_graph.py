"""The steps of the neighbour graph on the CPU, as in ``kernels/peaks/neighbor_graph.cu``."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel, marshal
from gpuclust._engine.device.cpu.lanes import add_atomically
from gpuclust._engine.device.cpu.threads import in_ranges
from gpuclust._engine.device.structs import Array
from gpuclust._engine.peaks.structs import (
    HASH_FACTOR,
    LEVEL_FLOOR,
    LEVEL_UNIT,
    MAX_LOG_RATIO,
    MAX_PROBES,
    SHARPEN,
    STRETCH,
    STRETCH_SLACK,
    TALLY_UNIT,
    Ascent,
    BasinTables,
    FullLists,
    ShortLists,
    Terms,
)

FLOAT64 = np.dtype(np.float64)
LISTS_PER_CALL = 2**18
"""A step that runs on one thread returns to Python after so many lists, where Ctrl-C can reach it."""


def summarize(block: FullLists, first: int, lists: ShortLists, terms: Terms, tallies: Array) -> None:
    """Fills the short lists from ``first`` on, and the plain terms of their items.

    It adds each rank's ln(radius / distance) to ``tallies``, whose last entry counts the lists that hold a zero.
    """
    structs = [marshal(struct, block.raws.dtype) for struct in (block, lists, terms)]

    def summarize_range(begin: int, end: int) -> Array:
        own_tallies = np.zeros_like(tallies)
        _summarize(*structs, own_tallies, first, begin, end)
        return own_tallies

    tallies += np.sum(in_ranges(summarize_range, len(block.items), block.k), axis=0)


@kernel
def _summarize(
    block: FullLists, lists: ShortLists, terms: Terms, tallies: Any, first: int, begin: int, end: int
) -> None:
    k = block.k
    for place in range(begin, end):
        item = block.items[place]
        kept = (first + place) * lists.width
        radius = _distance(block, place * k + k - 1)
        total_ratio = 0.0
        total_log_ratio = 0.0
        total_nearness = 1.0
        total_weight = terms.weights[item] if terms.n_terms > 1 else 1.0
        for rank in range(k):
            neighbor = block.neighbors[place * k + rank]
            distance = _distance(block, place * k + rank)
            ratio = distance / radius if distance > 0 else 0.0
            log_ratio = min(-math.log(ratio), MAX_LOG_RATIO)
            tallies[rank] += np.int64(log_ratio * TALLY_UNIT + 0.5)
            total_ratio += ratio
            total_log_ratio += log_ratio
            if terms.n_terms > 1:
                total_nearness += 1 - ratio
                total_weight += (1 - ratio) * terms.weights[neighbor]
            if rank < lists.width:
                lists.neighbors[kept + rank] = neighbor
                lists.log_ratios[kept + rank] = log_ratio if distance > 0 else np.inf
        tallies[k] += block.raws[place * k] == 0
        lists.spreads[first + place] = total_log_ratio / max(k - 1, 1)
        lists.log_radii[item] = math.log(radius)
        terms.plain[item * terms.n_terms] = -math.log(radius * (total_ratio / k))
        if terms.n_terms > 1:
            terms.plain[item * terms.n_terms + 1] = math.log(total_weight / total_nearness)


@inline
def _distance(block: FullLists, at: int) -> float:
    return np.float64(np.sqrt(block.raws[at]) if block.root else block.raws[at])


def sharpen(block: FullLists, terms: Terms) -> None:
    """Fills the sharpened terms of the block's items. They are NaN if a neighbour's plain ones are."""
    structs = [marshal(struct, block.raws.dtype) for struct in (block, terms)]
    in_ranges(lambda begin, end: _sharpen(*structs, begin, end), len(block.items), block.k)


@kernel
def _sharpen(block: FullLists, terms: Terms, begin: int, end: int) -> None:
    for place in range(begin, end):
        for term in range(terms.n_terms):
            at = block.items[place] * terms.n_terms + term
            own = terms.plain[at]
            excess = 0.0
            for rank in range(block.k):
                excess += own - terms.plain[block.neighbors[place * block.k + rank] * terms.n_terms + term]
            terms.sharpened[at] = own + SHARPEN * excess / (block.k + 1)


def climb(lists: ShortLists, ascent: Ascent) -> None:
    """Fills the ascent from its levels."""
    structs = [marshal(struct, FLOAT64) for struct in (lists, ascent)]
    in_ranges(lambda begin, end: _climb(*structs, begin, end), len(lists.items), ascent.n_links)


@kernel
def _climb(lists: ShortLists, ascent: Ascent, begin: int, end: int) -> None:
    for place in range(begin, end):
        item = lists.items[place]
        first = place * lists.width
        parent = item
        for rank in range(ascent.n_links):
            if lists.log_ratios[first + rank] < ascent.min_log_ratio:
                break
            neighbor = lists.neighbors[first + rank]
            if ascent.levels[neighbor] + (neighbor < item) > ascent.levels[item]:
                parent = neighbor
                break
        ascent.parents[item] = parent
        ascent.log_reaches[item] = lists.log_radii[item] - lists.log_ratios[first + ascent.n_links - 1]
        if parent == item:
            ascent.basins[item] = add_atomically(ascent.n_peaks, 0, 1)


def follow_to_roots(parents: Array, roots: Array) -> None:
    """Fills ``roots``, and shortens the paths in ``parents`` on the way."""
    for begin in range(0, len(parents), LISTS_PER_CALL):
        _follow_to_roots(parents, roots, begin, min(begin + LISTS_PER_CALL, len(parents)))


@kernel
def _follow_to_roots(parents: Any, roots: Any, begin: int, end: int) -> None:
    for item in range(begin, end):
        node = item
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        roots[item] = node


def link_basins(lists: ShortLists, ascent: Ascent, peaks: Array, tables: BasinTables) -> None:
    """Fills the tables, given the peak that each item leads to."""
    structs = [marshal(struct, FLOAT64) for struct in (lists, ascent, tables)]
    for begin in range(0, len(peaks), LISTS_PER_CALL):
        _link_basins(*structs, peaks, begin, min(begin + LISTS_PER_CALL, len(peaks)))


@kernel
def _link_basins(lists: ShortLists, ascent: Ascent, tables: BasinTables, peaks: Any, begin: int, end: int) -> None:
    for place in range(begin, end):
        item = lists.items[place]
        basin = np.int64(ascent.basins[peaks[item]])
        tables.sizes[basin] += 1
        tables.spreads[basin] += np.int64(lists.spreads[place] * TALLY_UNIT)
        if peaks[item] == item:
            tables.peaks[basin] = item
            tables.levels[basin] = ascent.levels[item]
        for at in range(place * lists.width, place * lists.width + ascent.n_links):
            neighbor = lists.neighbors[at]
            if peaks[neighbor] == peaks[item] or tables.overflow[0]:
                continue
            level = min(ascent.levels[item], ascent.levels[neighbor])
            stretch = lists.log_radii[item] - lists.log_ratios[at] - ascent.log_reaches[neighbor]
            if stretch > STRETCH_SLACK:
                level -= np.int64(STRETCH * LEVEL_UNIT * stretch)
            other = np.int64(ascent.basins[peaks[neighbor]])
            _raise_saddle(tables, min(basin, other) * tables.n_basins + max(basin, other), level)


@inline
def _raise_saddle(tables: BasinTables, pair: int, level: int) -> None:
    start = (pair * HASH_FACTOR) >> 32
    for probe in range(MAX_PROBES):
        slot = (start + probe) & (tables.n_slots - 1)
        if tables.pairs[slot] == 0 or tables.pairs[slot] == pair:
            tables.pairs[slot] = pair
            tables.saddles[slot] = max(tables.saddles[slot], level - LEVEL_FLOOR)
            return
    tables.overflow[0] = 1
