"""The minimum spanning tree, by Borůvka's rounds: each component takes the lightest edge that leaves it.

Edges are ordered by raw distance, then by their lower end and their higher one. That makes the tree unique, whichever
way it is found. Most edges come from one pass of ``k_nearest``. Each item also has a *floor*, below which it has no
unlisted edge to another component, and searches again only when its floor no longer rules out a lighter edge than its
component knows.

Under mutual reachability an edge is at least as long as the *cores* of its ends, and all else stays the same.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.nearest import raw_k_nearest, raw_nearest_across
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import inverse, within
from gpuclust._engine.sweep.traits import FEW_FEATURES

# No measurement of these two constants is on record.
LARGE = 4
"""A component this many times the mean size does not search: small ones will come to it, for less."""
PROBE_STEP = 64
"""One item in this many searches first, to give its component a bound that closes most boxes."""

END_BITS = 32
"""An edge's *word* holds its lower end above this many bits for its higher end, so that words sort as edges tie."""
NO_WORD = 2**62
SITS_OUT = -1
"""This stands for the lightest edge of a component that takes none in this round."""


class Neighborhoods(NamedTuple):
    """Raw distances and indices as from ``raw_k_nearest(within(items), k)``, and raw cores in the same order."""

    raws: Array
    keys: Array
    cores: Array | None = None


class _Edges(NamedTuple):
    """Known edges from items to items of other components."""

    starts: Array
    ends: Array
    raws: Array
    owners: Array  # The component of each start.

    def take(self, indices: Array) -> _Edges:
        return _Edges(*(values.take(indices) for values in self))


def spanning_tree(items: Items, near: Neighborhoods | None = None) -> tuple[Array, Array, Array]:
    """Returns the int64 lower and higher ends of the edges, and their true lengths, in the order of edges.

    There must be two items. Given ``near``, pieces that no finite edge links are joined to item 0 at a length of inf.
    """
    components = _Components(items, near)
    rounds = []
    with _progress.stage("spanning tree", lambda: math.log(len(items) / components.count), math.log(len(items))):
        while components.count > 1 and not components.is_stuck:
            rounds.append(components.grow())
    if components.is_stuck:
        if near is None:
            raise ValueError("Some distances between the rows of X overflow; change the metric's options.")
        rounds.append(components.bridges())
    words, raws = (items.backend.np.concatenate(parts) for parts in zip(*rounds, strict=True))
    words, raws = _sorted_edges(items, words.view(np.int64), raws)
    return words >> END_BITS, words & (2**END_BITS - 1), items.finish(raws)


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


def _list_length(n: int, *, cheap_search: bool) -> int:
    """Longer lists save searches, whose fixed cost is what counts among few items."""
    if n <= 2**14:
        return 8
    return 2 if cheap_search else 4


class _Components:
    """Items go by their place in the sweep's order, where neighbours lie close together in memory."""

    def __init__(self, items: Items, near: Neighborhoods | None) -> None:
        native = self.np = items.backend.np
        n = len(items)
        self.pairs = within(items)
        self.count = n
        self.labels = native.arange(n)
        self.sizes = native.ones(n, np.int32)
        self.keys = self.pairs.by_row(self.labels)
        self.places = inverse(items, self.keys)
        self.large_ones_wait = True
        self.is_stuck = False

        if near is None:
            cheap_search = self.pairs.tree is not None and items.n_features <= FEW_FEATURES
            near = Neighborhoods(*raw_k_nearest(self.pairs, min(_list_length(n, cheap_search=cheap_search), n - 1)))
        k = near.raws.shape[1]
        starts = native.arange(n * k) // k
        ends = self.places.take(near.keys.ravel())
        raws = near.raws.ravel()
        self.cores = near.cores
        self.floors = near.raws[:, -1].copy()
        self.n_loose = 0  # The first so many edges need not be the lightest of their items.
        if self.cores is not None:
            raws = native.maximum(native.maximum(near.raws, self.cores[:, None]).ravel(), self.cores.take(ends))
            self.floors = native.maximum(self.floors, self.cores)
            self.n_loose = n * k
        self.edges = _Edges(starts, ends, raws, starts)

    def grow(self) -> tuple[Array, Array]:
        """Runs one round, and returns the word and the raw length of each new edge of the tree."""
        lightest = self.np.full(self.count, np.inf, self.floors.dtype)
        self._lower(lightest, self.edges.owners, self.edges.raws)
        if self.count < len(self.labels) or self.n_loose:
            lightest = self._settle(lightest)
        words, targets = self._choose(lightest)
        joined = self._join(targets)
        if len(joined) == 0:  # The small components have no edge left, but the large ones may have.
            self.is_stuck = not self.large_ones_wait
            self.large_ones_wait = False
        return words.take(joined), lightest.take(joined)

    def bridges(self) -> tuple[Array, Array]:
        """Returns infinite edges from item 0 to the lowest item of every other component."""
        lowest = self.np.full(self.count, NO_WORD, np.uint64)
        self._lower(lowest, self.labels, self.keys)
        return lowest[lowest > 0], self.np.full(self.count - 1, np.inf, self.floors.dtype)

    def _lower(self, minima: Array, indices: Array, values: Array) -> None:
        """Values are not negative, so their bit patterns serve, for which a GPU has an atomic minimum."""
        unsigned = f"u{values.itemsize}"
        self.np.minimum.at(minima.view(unsigned), indices, values.view(unsigned))

    def _settle(self, lightest: Array) -> Array:
        """Returns the raw length of each component's lightest edge, which is then listed, or ``SITS_OUT``."""
        native = self.np
        n = len(self.labels)
        doubtful = self.floors <= native.minimum(lightest, np.finfo(lightest.dtype).max).take(self.labels)
        doubtful[self.edges.starts[self.n_loose :]] = False  # Such an edge is its item's lightest.
        rows = native.flatnonzero(doubtful)
        waiting = native.zeros(self.count, bool)
        if self.large_ones_wait:
            owners = self.labels.take(rows)
            waiting[owners] = True
            is_largest = native.arange(self.count) == self.sizes.argmax()
            waiting &= is_largest | (self.sizes > min(LARGE * n // self.count, n))
            rows = rows[~waiting.take(owners)]
        if len(rows) > 4 * PROBE_STEP * self.count:
            self._search(rows[::PROBE_STEP].copy(), lightest)
        if len(rows):
            self._search(rows, lightest)
        return native.where(waiting | (lightest == np.inf), lightest.dtype.type(SITS_OUT), lightest)

    def _search(self, rows: Array, lightest: Array) -> None:
        """Lists each row's lightest edge out of its component, if it is no longer than the component's."""
        native = self.np
        radii = lightest.take(self.labels.take(rows))
        raws, keys = raw_nearest_across(self.pairs, self.keys, self.labels, rows, radii, self.cores)
        self.floors[rows] = native.minimum(raws, radii)
        hits = native.flatnonzero(keys >= 0)
        starts = rows.take(hits)
        found = _Edges(starts, self.places.take(keys.take(hits)), raws.take(hits), self.labels.take(starts))
        self._lower(lightest, found.owners, found.raws)
        self.edges = _Edges(*map(native.concatenate, zip(self.edges, found, strict=True)))

    def _choose(self, lightest: Array) -> tuple[Array, Array]:
        """Returns for each component the word of its lightest edge, and the component at the other end or itself."""
        native = self.np
        light = native.flatnonzero(self.edges.raws == lightest.take(self.edges.owners))
        owners = self.edges.owners.take(light)
        ends = self.edges.ends.take(light)
        start_keys, end_keys = self.keys.take(self.edges.starts.take(light)), self.keys.take(ends)
        words = (native.minimum(start_keys, end_keys) << END_BITS | native.maximum(start_keys, end_keys)).view(
            np.uint64
        )
        chosen = native.full(self.count, NO_WORD, np.uint64)
        self._lower(chosen, owners, words)
        winners = native.flatnonzero(words == chosen.take(owners))
        targets = native.arange(self.count)
        targets[owners.take(winners)] = self.labels.take(ends.take(winners))
        return chosen, targets

    def _join(self, targets: Array) -> Array:
        """Merges each component into its target, and says which did. Of two that chose each other, the lower stays."""
        native = self.np
        own = native.arange(self.count)
        stays = (targets.take(targets) == own) & (own <= targets)
        joined = native.flatnonzero(~stays)
        roots = native.where(stays, own, targets)
        while not bool(stays.take(roots).all()):
            roots = roots.take(roots)
            roots = roots.take(roots)
        numbers = (native.cumsum(stays) - 1).take(roots)

        self.count -= len(joined)
        self.labels = numbers.take(self.labels)
        sizes = native.zeros(self.count, np.int32)
        native.add.at(sizes, numbers, self.sizes)
        self.sizes = sizes
        edges = self.edges._replace(owners=numbers.take(self.edges.owners))
        leaving = native.flatnonzero(edges.owners != self.labels.take(edges.ends))
        self.edges = edges.take(leaving)
        if self.n_loose:
            self.n_loose = int(native.count_nonzero(leaving < self.n_loose))
        return joined
