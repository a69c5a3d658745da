"""The minimum spanning tree, by Borůvka's rounds: each component takes the lightest edge that leaves it.

Edges are ordered by raw distance, then by their lower end and their higher one. That makes the tree unique, whichever
way it is found. Most edges come from one pass of ``k_nearest``. Each item also has a *floor*, below which it has no
unlisted edge to another component, and searches again only when its floor no longer rules out a lighter edge than its
component knows.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from gpuclust._engine.items import Items
from gpuclust._engine.nearest import k_nearest, raw_nearest_across
from gpuclust._engine.structs import Array
from gpuclust._engine.sweep import inverse, within

PROBE_STEP = 64
KLOW, KHIGH, DEFER, PROBE = 1, 8, 2, 4


class Edges(NamedTuple):
    """From items to items of other components, as positions in the sweep's order."""

    starts: Array
    ends: Array
    raws: Array

    def take(self, indices: Array) -> Edges:
        return Edges(*(values.take(indices) for values in self))


def spanning_tree(items: Items) -> tuple[Array, Array, Array]:
    """The int64 lower and higher ends of the edges, and their true lengths, in the order of edges. Needs two items."""
    xp, forest, rounds = items.backend.np, _Forest(items), []
    while forest.count > 1:
        rounds.append(forest.grow())
    ends, raws = (xp.concatenate(parts) for parts in zip(*rounds, strict=True))
    order = xp.argsort(raws)
    raws = raws.take(order)
    equal = raws[1:] == raws[:-1]
    tied = xp.flatnonzero(xp.append(equal, False) | xp.append(False, equal))
    ends = ends.take(order)
    by_ends = xp.argsort(ends.take(tied))
    ends[tied] = ends.take(tied.take(by_ends.take(xp.argsort(raws.take(tied.take(by_ends)), kind="stable"))))
    ends = ends.view(np.int64)
    return ends >> 32, ends & 0xFFFFFFFF, items.finish(raws)


class _Forest:
    """Everything is kept in the sweep's order, where neighbours lie close together in memory."""

    def __init__(self, items: Items) -> None:
        xp, n = items.backend.np, len(items)
        self.np, self.count = xp, n
        raw_items = dataclasses.replace(items, root=False, factors=(1.0, 1.0))
        self.pairs = within(raw_items)
        self.components = xp.arange(n)
        self.sizes = xp.ones(n)
        self.keys = self.pairs.by_row(self.components)
        self.places = inverse(items, self.keys)
        few_features = self.pairs.tree is not None and items.n_features <= 4
        k = min(KLOW if few_features else KHIGH, n - 1)
        raws, neighbors = map(self.pairs.by_row, k_nearest(raw_items, None, k))
        self.edges = Edges(xp.arange(n * k) // k, self.places.take(neighbors.ravel()), raws.ravel())
        self.floors = raws[:, -1].copy()

    def grow(self) -> tuple[Array, Array]:
        """One round. Returns the new edges of the tree: both ends in one word, and the raw length."""
        xp = self.np
        lightest = xp.full(self.count, np.inf, self.floors.dtype)
        xp.minimum.at(lightest, self.components.take(self.edges.starts), self.edges.raws)
        waiting = None
        if self.count < len(self.components):
            waiting = self._settle(lightest)
        return self._join(lightest, waiting)

    def _settle(self, lightest: Array) -> Array:
        xp, n = self.np, len(self.components)
        doubtful = self.floors <= lightest.take(self.components)
        doubtful[self.edges.starts] = False
        rows = xp.flatnonzero(doubtful)
        owners = self.components.take(rows)
        large = self.sizes > DEFER * n / self.count
        if self.count == 2:
            large = xp.arange(2) == self.sizes.argmax()
        waiting = xp.zeros(self.count, bool)
        waiting[owners] = True
        waiting &= large
        rows = rows[~large.take(owners)]
        if len(rows) > PROBE * PROBE_STEP * self.count:
            self._search(rows[::PROBE_STEP].copy(), lightest)
        self._search(rows, lightest)
        return waiting

    def _search(self, rows: Array, lightest: Array) -> None:
        if len(rows) == 0:
            return
        xp, owners = self.np, self.components.take(rows)
        radii = lightest.take(owners)
        raws, keys = raw_nearest_across(self.pairs, self.keys, self.components, rows, radii)
        self.floors[rows] = xp.minimum(raws, radii)
        xp.minimum.at(lightest, owners, raws)
        found = Edges(rows, self.places.take(keys), raws).take(xp.flatnonzero(keys >= 0))
        self.edges = Edges(*map(xp.concatenate, zip(self.edges, found, strict=True)))

    def _join(self, lightest: Array, waiting: Array) -> tuple[Array, Array]:
        xp, components = self.np, self.components
        if waiting is not None:
            lightest = xp.where(waiting, -1, lightest)
        owners = components.take(self.edges.starts)
        light = xp.flatnonzero(self.edges.raws == lightest.take(owners))
        edges, owners = self.edges.take(light), owners.take(light)
        a, b = self.keys.take(edges.starts), self.keys.take(edges.ends)
        words = (xp.minimum(a, b) << 32 | xp.maximum(a, b)).view(np.uint64)
        chosen = xp.full(self.count, 2**63, np.uint64)
        xp.minimum.at(chosen, owners, words)
        first = xp.flatnonzero(words == chosen.take(owners))
        own = xp.arange(self.count)
        up = own.copy()
        up[owners.take(first)] = components.take(edges.ends.take(first))
        is_root = (up.take(up) == own) & (own <= up)
        up = xp.where(is_root, own, up)
        while not bool(is_root.take(up).all()):
            up = up.take(up)
            up = up.take(up)
        joined = xp.flatnonzero(~is_root)
        numbers = (xp.cumsum(is_root) - 1).take(up)
        self.count -= len(joined)
        self.sizes = xp.bincount(numbers, self.sizes)
        self.components = components = numbers.take(components)
        self.edges = self.edges.take(
            xp.flatnonzero(components.take(self.edges.starts) != components.take(self.edges.ends))
        )
        return chosen.take(joined), lightest.take(joined)
