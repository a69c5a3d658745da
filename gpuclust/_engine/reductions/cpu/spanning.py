"""The steps of a round of Borůvka's method, as in ``kernels/reductions/spanning.cu``.

Each is a light pass over the items, so one thread runs it and needs no atomic operation.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.structs import Int64s
from gpuclust._engine.reductions.boruvka import END_BITS, NO_END, NO_WORD, Forest, Search
from gpuclust._engine.sweep.contract import NO_KEY


@inline
def _scan_list(forest: Forest, item: int) -> None:
    """Makes the item's best edge the lightest listed one that leaves its component."""
    forest.best_raws[item] = np.inf
    forest.best_ends[item] = NO_END
    forest.is_exact[item] = 0
    for slot in range(item * forest.k, (item + 1) * forest.k):
        end = forest.list_ends[slot]
        if forest.labels[end] == forest.labels[item]:
            continue
        raw = max(forest.list_raws[slot], forest.cores[item], forest.cores[end])
        best = forest.best_raws[item]
        if raw < best or (raw == best and raw < np.inf and forest.keys[end] < forest.keys[forest.best_ends[item]]):
            forest.best_raws[item] = raw
            forest.best_ends[item] = end
            forest.is_exact[item] = forest.lists_are_exact


@inline
def _offer_best(forest: Forest, item: int) -> None:
    label = forest.labels[item]
    forest.lightest[label] = min(forest.lightest[label], forest.best_raws[item])


@kernel
def offer_edges(forest: Forest) -> None:
    for item in range(forest.n_items):
        end = forest.best_ends[item]
        if end != NO_END:
            if forest.labels[end] == forest.labels[item]:
                _scan_list(forest, item)
            _offer_best(forest, item)


@kernel
def mark_doubts(forest: Forest, largest: Int64s, max_size: int) -> None:
    for item in range(forest.n_items):
        label = forest.labels[item]
        floor = forest.floors[item]
        in_doubt = not forest.is_exact[item] and floor <= forest.lightest[label] and floor < np.inf
        is_large = max_size < forest.n_items and (label == largest[0] or forest.sizes[label] > max_size)
        forest.must_search[item] = in_doubt and not is_large
        if in_doubt and is_large:
            forest.waits[label] = 1


@kernel
def begin_search(forest: Forest, search: Search) -> None:
    for row in range(search.stride):
        item = search.rows[min(row, search.n_rows - 1)]
        search.row_tags[row] = forest.labels[item]
        search.row_cores[row] = forest.cores[item]
        if row < search.n_rows:
            forest.floors[item] = forest.lightest[forest.labels[item]]
        for slot in range(row, search.n_slices * search.stride, search.stride):
            search.best[slot] = forest.lightest[forest.labels[item]]
            search.best_keys[slot] = NO_KEY


@kernel
def end_search(forest: Forest, search: Search) -> None:
    for row in range(search.n_rows):
        item = search.rows[row]
        raw = forest.floors[item]
        key = NO_KEY
        for slot in range(row, search.n_slices * search.stride, search.stride):
            found = search.best_keys[slot]
            if found != NO_KEY and (search.best[slot] < raw or (search.best[slot] == raw and found < key)):
                raw = search.best[slot]
                key = found
        if key != NO_KEY:
            forest.floors[item] = forest.best_raws[item] = raw
            forest.best_ends[item] = forest.places[key]
            forest.is_exact[item] = 1
            _offer_best(forest, item)


@kernel
def choose_edges(forest: Forest) -> None:
    for item in range(forest.n_items):
        label = forest.labels[item]
        end = forest.best_ends[item]
        if end != NO_END and forest.best_raws[item] == forest.lightest[label] and not forest.waits[label]:
            lower = np.int64(min(forest.keys[item], forest.keys[end]))
            forest.words[label] = min(forest.words[label], lower << END_BITS | max(forest.keys[item], forest.keys[end]))


@kernel
def join_components(forest: Forest) -> None:
    for root in range(forest.n_items):
        word = forest.words[root]
        if word == NO_WORD:
            continue
        first = forest.labels[forest.places[word >> END_BITS]]
        target = first if first != root else forest.labels[forest.places[word & ((1 << END_BITS) - 1)]]
        if forest.words[target] != word or target < root:
            forest.parents[root] = target
            forest.tree_words[root] = word
            forest.tree_raws[root] = forest.lightest[root]
            forest.n_joined[0] += 1


@kernel
def relabel(forest: Forest) -> None:
    parents = forest.parents
    for item in range(forest.n_items):
        root = forest.labels[item]
        while parents[root] != root:
            parents[root] = parents[parents[root]]
            root = parents[root]
        if forest.labels[item] == item:
            if root != item:
                forest.sizes[root] += forest.sizes[item]
                forest.sizes[item] = 0
            forest.lightest[item] = np.inf
            forest.words[item] = NO_WORD
            forest.waits[item] = 0
        forest.labels[item] = root


STEPS: dict[str, Callable[..., None]] = {
    "offer_edges": offer_edges,
    "mark_doubts": mark_doubts,
    "begin_search": begin_search,
    "end_search": end_search,
    "choose_edges": choose_edges,
    "join_components": join_components,
    "relabel": relabel,
}
