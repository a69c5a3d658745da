"""The minimum spanning tree, by Borůvka's rounds: each component takes the lightest edge that leaves it.

Edges are ordered by raw distance, then by their lower end and their higher one. That makes the tree unique, whichever
way it is found. Most edges come from one pass of ``k_nearest``. Each item also has a *floor*, below which it has no
unlisted edge to another component, and searches again only when its floor no longer rules out a lighter edge than its
component knows.

Under mutual reachability an edge is at least as long as the *cores* of its ends, and all else stays the same.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.boruvka import END_BITS, NO_WORD, Forest, Search
from gpuclust._engine.reductions.nearest import raw_k_nearest
from gpuclust._engine.reductions.reducers import MUTUAL, OTHER_TAG, Nearest
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs, inverse, within
from gpuclust._engine.sweep.sweep import Sweep, affordable_slices
from gpuclust._engine.sweep.traits import FEW_FEATURES

# No measurement of these two constants is on record.
LARGE = 4
"""A component this many times the mean size does not search: small ones will come to it, for less."""
PROBE_STEP = 64
"""One item in this many searches first, to give its component a bound that closes most boxes."""


class Neighborhoods(NamedTuple):
    """Raw distances and indices as from ``raw_k_nearest(within(items), k)``, and raw cores in the same order."""

    raws: Array
    keys: Array
    cores: Array | None = None


def spanning_tree(items: Items, near: Neighborhoods | None = None) -> tuple[Array, Array, Array]:
    """Returns the int64 lower and higher ends of the edges, and their true lengths, in the order of edges.

    There must be two items. Given ``near``, pieces that no finite edge links are joined to item 0 at a length of inf.
    """
    rounds = _Rounds(items, near or _nearest_neighbors(items))
    with _progress.stage("spanning tree", lambda: math.log(len(items) / rounds.count), math.log(len(items))):
        for large_ones_wait in True, False:  # When the small components have no edge left, the large ones may have.
            while rounds.count > 1 and rounds.grow(large_ones_wait):
                pass
    if rounds.count > 1:
        if near is None:
            raise ValueError("Some distances between the rows of X overflow; change the metric's options.")
        rounds.bridge_pieces()
    words, raws = _sorted_edges(items, rounds.forest.tree_words, rounds.forest.tree_raws)
    words, raws = words[:-1], raws[:-1]  # The last root has no edge.
    return words >> END_BITS, words & (2**END_BITS - 1), items.finish(raws)


def _nearest_neighbors(items: Items) -> Neighborhoods:
    pairs = within(items)
    cheap_search = pairs.tree is not None and items.n_features <= FEW_FEATURES
    return Neighborhoods(
        *raw_k_nearest(pairs, min(_list_length(len(items), cheap_search=cheap_search), len(items) - 1))
    )


def _list_length(n: int, *, cheap_search: bool) -> int:
    """Longer lists save searches, whose fixed cost is what counts among few items."""
    if n <= 2**14:
        return 8
    return 2 if cheap_search else 4


def _sorted_edges(items: Items, words: Array, raws: Array) -> tuple[Array, Array]:
    """Sorts by length and then only the ties by their ends, which is far quicker than sorting all by both keys."""
    native = items.backend.np
    order = native.argsort(raws)
    words, raws = words.take(order), raws.take(order)
    equals_previous = native.zeros(len(raws) + 1, bool)
    equals_previous[1:-1] = raws[1:] == raws[:-1]
    tied = native.flatnonzero(equals_previous[1:] | equals_previous[:-1])
    if len(tied):
        by_ends = tied.take(native.argsort(words.take(tied)))
        words[tied] = words.take(by_ends.take(native.argsort(raws.take(by_ends), kind="stable")))
    return words, raws


class _Rounds:
    """Holds the forest, and what all of its searches share."""

    def __init__(self, items: Items, near: Neighborhoods) -> None:
        self.items = items
        self.pairs = within(items)
        self.count = len(items)
        self.rule = OTHER_TAG if near.cores is None else MUTUAL
        self.layout = Sweep(Nearest, self.pairs)  # It never runs, but pads the columns' arrays as every search needs.
        self.forest = self._single_items(near)
        self.key_ranges = self.layout.node_ranges(self.forest.keys)
        self.core_ranges = None if near.cores is None else self.layout.node_ranges(self.forest.cores)
        self.compiled_forest = self._compiled(self.forest)

    def _single_items(self, near: Neighborhoods) -> Forest:
        native, dtype = self.items.backend.np, self.items.dtype
        n, k = near.raws.shape
        own_places = native.arange(n, dtype=np.int32)
        keys = self.pairs.by_row(own_places).astype(np.int32, copy=False)
        places = inverse(self.items, keys)
        cores = native.zeros(n, dtype) if near.cores is None else near.cores
        return Forest(
            keys=self.layout.padded(keys, np.int32),
            places=places,
            cores=self.layout.padded(cores, dtype),
            list_raws=native.ascontiguousarray(near.raws),
            list_ends=native.ascontiguousarray(places[near.keys]),
            n_items=n,
            k=k,
            lists_are_exact=int(near.cores is None),
            labels=self.layout.padded(own_places, np.int32),
            floors=native.maximum(near.raws[:, -1], cores),
            best_raws=native.empty(n, dtype),
            best_ends=own_places.copy(),  # An edge to itself makes each item read its list.
            is_exact=native.zeros(n, np.int32),
            must_search=native.empty(n, np.int32),
            parents=own_places.copy(),
            sizes=native.ones(n, np.int32),
            lightest=native.full(n, np.inf, dtype),
            words=native.full(n, NO_WORD, np.int64),
            waits=native.zeros(n, np.int32),
            tree_raws=native.full(n, np.inf, dtype),
            tree_words=native.full(n, NO_WORD, np.int64),
            n_joined=native.zeros(1, np.int32),
        )

    def grow(self, large_ones_wait: bool) -> bool:
        """Runs one round, and tells whether any components joined."""
        n = len(self.items)
        self._step("offer_edges", n)
        if self.count < n or self.rule == MUTUAL:
            self._settle_doubts(min(LARGE * n // self.count, n - 1) if large_ones_wait else n)
        for step in "choose_edges", "join_components", "relabel":
            self._step(step, n)
        before = self.count
        self.count = n - int(self.forest.n_joined[0])
        return self.count < before

    def bridge_pieces(self) -> None:
        """Gives every component without item 0 an infinite edge from that item to its own lowest one."""
        native, forest = self.items.backend.np, self.forest
        n = len(self.items)
        lowest = native.full(n, n, np.int32)
        native.minimum.at(lowest, forest.labels[:n], forest.keys[:n])
        is_apart = (lowest > 0) & (lowest < n)
        forest.tree_words[is_apart] = lowest[is_apart]

    def _settle_doubts(self, max_size: int) -> None:
        """Makes each component's lightest known edge its lightest, unless the component waits.

        If ``max_size`` is below the number of items, those above it and the largest wait in place of searching.
        """
        forest = self.forest
        self._step("mark_doubts", len(self.items), forest.sizes.argmax(keepdims=True), max_size)
        rows = self.items.backend.np.flatnonzero(forest.must_search)
        if len(rows) == 0:
            return
        tag_ranges = self.layout.node_ranges(forest.labels)
        if len(rows) > 4 * PROBE_STEP * self.count:
            self._search(rows[::PROBE_STEP].copy(), tag_ranges)
        self._search(rows, tag_ranges)

    def _search(self, rows: Array, tag_ranges: Array | None) -> None:
        """Finds each row's lightest edge out of its component, if it is no longer than the component's."""
        native, dtype, forest = self.items.backend.np, self.items.dtype, self.forest
        some = Pairs(self.pairs.rows.take(rows), self.pairs.columns, tree=self.pairs.tree)
        sweep = Sweep(Nearest, some, max_slices=affordable_slices(len(rows)))
        search = Search(
            rows=rows,
            row_tags=native.empty(sweep.stride, np.int32),
            row_cores=native.empty(sweep.stride, dtype),
            best=native.empty((sweep.n_slices, sweep.stride), dtype),
            best_keys=native.empty((sweep.n_slices, sweep.stride), np.int32),
            n_rows=len(rows),
            n_slices=sweep.n_slices,
            stride=sweep.stride,
        )
        nearest = Nearest(
            keys=forest.keys,
            row_tags=search.row_tags,
            column_tags=forest.labels,
            key_ranges=self.key_ranges,
            tag_ranges=tag_ranges,
            best=search.best,
            best_keys=search.best_keys,
            radius=float(np.finfo(dtype).max),
            rule=self.rule,
            flat=0,
        )
        if self.rule == MUTUAL:
            nearest = nearest._replace(
                row_cores=search.row_cores, column_cores=forest.cores, core_ranges=self.core_ranges
            )
        compiled_search = self._compiled(search)
        self._step("begin_search", sweep.stride, compiled_search)
        sweep.run(nearest)
        self._step("end_search", len(rows), compiled_search)

    def _compiled(self, struct: Any) -> Any:
        """Returns a struct in the form that this device's steps take."""
        if self.items.backend.is_gpu:
            return struct
        from gpuclust._engine.device.cpu.jit import marshal

        return marshal(struct, self.items.dtype)

    def _step(self, name: str, n_threads: int, *args: Any) -> None:
        if self.items.backend.is_gpu:
            from gpuclust._engine.device.cuda.launch import launch

            launch("reductions/spanning.cu", name, n_threads, self.compiled_forest, *args, T=self.items.dtype)
        else:
            from gpuclust._engine.reductions.cpu.spanning import STEPS

            STEPS[name](self.compiled_forest, *args)
