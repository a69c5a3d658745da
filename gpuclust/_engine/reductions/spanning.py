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

LARGE = 4
"""A component this many times the mean size does not search: small ones will come to it, for less."""
PROBE_STEP = 64
"""One item in this many searches first, to give its component a bound that closes most boxes."""


class Neighborhoods(NamedTuple):
    """Raw distances and indices as from ``raw_k_nearest(within(items), k)``, and raw cores in the same order."""

    raws: Array
    keys: Array
    cores: Array = None


class _Edges(NamedTuple):
    """From items to items of other components."""

    starts: Array
    ends: Array
    raws: Array

    def take(self, indices: Array) -> _Edges:
        return _Edges(*(values.take(indices) for values in self))


def spanning_tree(items: Items, near: Neighborhoods | None = None) -> tuple[Array, Array, Array]:
    """The int64 lower and higher ends of the edges, and their true lengths, in the order of edges. Needs two items."""
    xp, components, rounds = items.backend.np, _Components(items, near), []
    with _progress.stage("spanning tree", lambda: math.log(len(items) / components.count), math.log(len(items))):
        while components.count > 1:
            rounds.append(components.grow())
    words, raws = (xp.concatenate(parts) for parts in zip(*rounds, strict=True))
    order = xp.argsort(raws)
    words, raws = words.take(order), raws.take(order)
    equal = xp.zeros(len(raws) + 1, bool)
    equal[1:-1] = raws[1:] == raws[:-1]
    if len(tied := xp.flatnonzero(equal[1:] | equal[:-1])):  # far quicker than sorting every edge by both keys
        by_ends = tied.take(xp.argsort(words.take(tied)))
        words[tied] = words.take(by_ends.take(xp.argsort(raws.take(by_ends), kind="stable")))
    words = words.view(np.int64)
    return words >> 32, words & 0xFFFFFFFF, items.finish(raws)


def _list_length(n: int, *, cheap_search: bool) -> int:
    """Longer lists save searches, whose fixed cost is what counts among few items."""
    return 8 if n <= 2**14 else 2 if cheap_search else 4


class _Components:
    """Items go by their place in the sweep's order, where neighbours lie close together in memory."""

    def __init__(self, items: Items, near: Neighborhoods | None) -> None:
        xp, n = items.backend.np, len(items)
        self.np, self.pairs = xp, within(items)
        self.count, self.labels, self.sizes = n, xp.arange(n), xp.ones(n, np.int32)
        self.keys = self.pairs.by_row(self.labels)
        self.places = inverse(items, self.keys)
        k = min(_list_length(n, cheap_search=self.pairs.tree is not None and items.n_features <= 4), n - 1)
        raws, neighbors, self.cores = near or Neighborhoods(*raw_k_nearest(self.pairs, k))
        k = raws.shape[1]
        self.edges = _Edges(xp.arange(n * k) // k, self.places.take(neighbors.ravel()), raws.ravel())
        self.owners = self.edges.starts  # the component of each start
        self.floors = raws[:, -1].copy()
        self.n_loose = 0  # the first so many edges need not be the lightest of their items
        if self.cores is not None:
            raised = xp.maximum(xp.maximum(raws, self.cores[:, None]).ravel(), self.cores.take(self.edges.ends))
            self.edges, self.n_loose = self.edges._replace(raws=raised), n * k
            self.floors = xp.maximum(self.floors, self.cores)

    def grow(self) -> tuple[Array, Array]:
        """One round. Returns the new edges of the tree: both ends in one uint64 word, and the raw length."""
        lightest = self.np.full(self.count, np.inf, self.floors.dtype)
        self._lower(lightest, self.owners, self.edges.raws)
        if self.count < len(self.labels) or self.n_loose:
            lightest = self._settle(lightest)
        words, targets = self._choose(lightest)
        joined = self._join(targets)
        return words.take(joined), lightest.take(joined)

    def _lower(self, minima: Array, indices: Array, values: Array) -> None:
        """Values are not negative, so their bit patterns serve, for which a GPU has an atomic minimum."""
        self.np.minimum.at(minima.view(f"u{values.itemsize}"), indices, values.view(f"u{values.itemsize}"))

    def _settle(self, lightest: Array) -> Array:
        """Per component the raw length of its lightest edge, which is then listed, or -1 if it sits this round out."""
        xp, n = self.np, len(self.labels)
        doubtful = self.floors <= lightest.take(self.labels)
        doubtful[self.edges.starts[self.n_loose :]] = False  # such an edge is an item's lightest
        rows = xp.flatnonzero(doubtful)
        owners, waiting = self.labels.take(rows), xp.zeros(self.count, bool)
        waiting[owners] = True
        waiting &= (self.sizes > min(LARGE * n // self.count, n)) | (xp.arange(self.count) == self.sizes.argmax())
        rows = rows[~waiting.take(owners)]
        if len(rows) > 4 * PROBE_STEP * self.count:
            self._search(rows[::PROBE_STEP].copy(), lightest)
        if len(rows):
            self._search(rows, lightest)
        return xp.where(waiting, lightest.dtype.type(-1), lightest)

    def _search(self, rows: Array, lightest: Array) -> None:
        xp, radii = self.np, lightest.take(self.labels.take(rows))
        raws, keys = raw_nearest_across(self.pairs, self.keys, self.labels, rows, radii, self.cores)
        self.floors[rows] = xp.minimum(raws, radii)
        rows, keys, raws = _Edges(rows, keys, raws).take(xp.flatnonzero(keys >= 0))
        owners = self.labels.take(rows)
        self._lower(lightest, owners, raws)
        self.owners = xp.concatenate([self.owners, owners])
        self.edges = _Edges(*map(xp.concatenate, zip(self.edges, (rows, self.places.take(keys), raws), strict=True)))

    def _choose(self, lightest: Array) -> tuple[Array, Array]:
        """Per component, the word of its lightest edge and the component at the other end; or else itself."""
        xp = self.np
        light = xp.flatnonzero(self.edges.raws == lightest.take(self.owners))
        owners, ends = self.owners.take(light), self.edges.ends.take(light)
        a, b = self.keys.take(self.edges.starts.take(light)), self.keys.take(ends)
        words = (xp.minimum(a, b) << 32 | xp.maximum(a, b)).view(np.uint64)
        chosen, targets = xp.full(self.count, 2**62, np.uint64), xp.arange(self.count)
        self._lower(chosen, owners, words)
        first = xp.flatnonzero(words == chosen.take(owners))
        targets[owners.take(first)] = self.labels.take(ends.take(first))
        return chosen, targets

    def _join(self, targets: Array) -> Array:
        """Merges each component into its target, and says which did. Of two that chose each other, the lower stays."""
        xp, own = self.np, self.np.arange(self.count)
        stays = (targets.take(targets) == own) & (own <= targets)
        joined, up = xp.flatnonzero(~stays), xp.where(stays, own, targets)
        if len(joined) == 0:
            raise ValueError("Some distances between the rows of X overflow; change the metric's options.")
        while not bool(stays.take(up).all()):
            up = up.take(up)
            up = up.take(up)
        numbers = (xp.cumsum(stays) - 1).take(up)
        self.count, self.labels = self.count - len(joined), numbers.take(self.labels)
        parts, self.sizes, owners = self.sizes, xp.zeros(self.count, np.int32), numbers.take(self.owners)
        xp.add.at(self.sizes, numbers, parts)
        leaving = xp.flatnonzero(owners != self.labels.take(self.edges.ends))
        self.edges, self.owners = self.edges.take(leaving), owners.take(leaving)
        self.n_loose = self.n_loose and int(xp.count_nonzero(leaving < self.n_loose))
        return joined
