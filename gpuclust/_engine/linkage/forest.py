"""A Forest: the clusters of an agglomeration under way, and the steps that merge them.

It stays on the device from the first merge to the last, and its methods return only counts.
"""

from __future__ import annotations

import dataclasses
import math
import time

import numpy as np

from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.vectors import sort_by_group
from gpuclust._engine.linkage import clusters as c
from gpuclust._engine.linkage.clusters import NO_PAIR, Clusters, Partners, Queue, pace_of
from gpuclust._engine.linkage.links import Members, link_table, nearest_by_links
from gpuclust._engine.linkage.steps import merge_steps
from gpuclust._engine.reductions.nearest import k_nearest
from gpuclust._engine.sweep import box_tree
from gpuclust._engine.sweep.contract import NO_KEY
from gpuclust._engine.sweep.items import Items, Tree, tree_size_for
from gpuclust._engine.sweep.metrics import NORMS
from gpuclust._engine.sweep.pairs import Pairs, can_prune
from gpuclust._engine.sweep.sweep import Sweep

PADDING = 32
"""Empty slots after the last, for the widest load."""
TAG_BITS = 30


class Forest:
    """A cluster is *stale* while its partner is its own slot; its cost is then a lower bound."""

    def __init__(self, items: Items, method: str, weights: Array) -> None:
        self.backend, self.np = items.backend, items.backend.np
        xp, n, code = self.np, len(items), c.METHODS.index(method)
        self.count = n
        self.by_centres = code >= c.WARD
        """Whether the method measures between centres, and not between members."""
        self.reducible = code < c.CENTROID
        """Whether no union is nearer to a third cluster than both its parts, so that mutual pairs may merge."""
        weights, self._unit, span = _scaled(xp, weights, n)
        if code == c.WARD and span > 2.0**100:
            raise ValueError("For Ward's method, no positive sample_weight may be below 1e-30 of their total.")
        needs_range = (code == c.WARD and span > 2.0**40) or (self.by_centres and not items.is_norm)
        items, numbers = items.widened() if needs_range else items, xp.arange(n, dtype=np.int32)
        self._rows, self._axes = numbers, None  # the caller's number for each item; the box tree, while slots are in it
        if can_prune(n // 2, items):  # neighbours then share cache lines
            self._rows, self._axes = box_tree.spatial_order(self.backend, items.data, tree_size_for(n))
            items, weights = items.take(self._rows), weights[self._rows]
        self.items = items
        self._link = _link_for(code, items)
        d = items.n_features if items.is_norm else 0
        points = items.data if d else xp.empty((n, 0), items.dtype)
        origin = xp.asarray(np.clip(0, *self.backend.extent(points)[:2]) if d else np.empty(0))
        self.clusters = Clusters(
            names=numbers,
            inverses=self._padded(0.5 / weights if code == c.WARD else xp.full(n, 0.5), -np.inf, items.dtype),
            centres=points - origin.astype(items.dtype),
            points=points,
            offsets=xp.zeros((n, d)),
            weights=weights,
            tags=_tags(self._rows),
            sizes=xp.ones(n, np.int32),
            parents=xp.full(n, -1, np.int32),
            heights=xp.full(n, -1.0),
            ranks=xp.zeros(n, np.int64),
            scales=xp.ones(n),
            successors=xp.full(n, -1, np.int32),
            owners=numbers.copy(),
            shares=xp.ones(n),
            origin=origin,
            n_features=d,
            method=code,
            norm=NORMS.index(type(items.metric)) if d else 0,
            root=int(self._link == c.LINK_ROOT),
            listed=int(not self.by_centres),
        )
        self._slots = xp.arange(n)
        self._partners, self._costs = self._slots.copy(), xp.zeros(n)

    @property
    def has_centres(self) -> bool:
        return self.clusters.n_features > 0

    @property
    def pair_work(self) -> int:
        """What a sweep spends on a pair of items, in features of a norm. A matrix is read out of order."""
        if self.items.is_matrix or self.items.is_sparse:
            return 400
        return (self.items.n_features + 4) * (1 if self.items.is_norm else 8)

    def largest_size(self) -> int:
        return int(self.clusters.sizes.max())

    @property
    def max_pairs(self) -> int:
        """Of members, for one thread. More features make each pair dearer, and let the centres rule out fewer."""
        return max(pace_of(self.backend).member_pairs * 16 // max(self.clusters.n_features, 4) ** 2, PADDING)

    def is_cheap_to_measure(self) -> bool:
        """Whether a task's worth of the largest clusters, each against the next in size, stay within ``max_pairs``."""
        if self.by_centres or PADDING * self.largest_size() ** 2 <= self.max_pairs:
            return True
        sizes = self.clusters.sizes[self.clusters.names[self._occupied()]]
        rank = max(len(sizes) - PADDING - 1, 0)
        largest = np.sort(self.backend.to_host(self.np.partition(sizes, rank)[rank:])).astype(np.int64)
        return int(largest[1:] @ largest[:-1]) <= self.max_pairs

    def line_bytes(self) -> int:
        """The size of one cluster's line in a table."""
        return self._table_width() * self.items.dtype.itemsize

    def stale(self) -> Array:
        """The slots of the stale clusters."""
        return self.np.flatnonzero((self._partners == self._slots) & self._occupied())

    def order_for_centres(self) -> None:
        """Drops the empty slots, and builds a new box tree if sweeps will use it, once that repays its cost."""
        share = 0.5 if self.clusters.n_features <= 4 else 0.8
        prunes = can_prune(self.count // 2, self._centres())
        if self.count < share * len(self._slots) or (prunes and self._axes is None):
            (self._arrange_in_tree if prunes else self._arrange)(self.np.flatnonzero(self._occupied()))

    def order_for_links(self) -> None:
        """Drops the empty slots, and sorts the rest by tag, so that ties go to the lower slot."""
        occupied = self.np.flatnonzero(self._occupied())
        self._arrange(occupied[self.clusters.tags[self.clusters.names[occupied]].argsort()])

    def search_centres(self, slots: Array) -> None:
        """Finds the partners of these slots by a sweep over the centres."""
        xp, centres = self.np, self._centres()
        prune = self._axes is not None and can_prune(4 * len(slots), centres)  # the order is already paid for
        tree = Tree(centres, None, self._axes) if prune else None
        pairs = Pairs(centres.take(slots), centres, tree=tree)
        # Each slice starts without a bound, and so works out costs that a longer one would have ruled out.
        sweep = Sweep(Partners, pairs, max_slices=1 if tree else ceil_div(len(centres), 1024))
        best, found = sweep.per_slice(np.inf, np.float64), sweep.per_slice(NO_PAIR, np.int64)
        sweep.run(Partners(self.clusters, slots, self._inverse_ranges() if tree else None, best, found))
        costs, labels = best[0], found[0]
        if sweep.n_slices > 1:
            costs = best.min(axis=0)
            labels = xp.where(best == costs, found, NO_PAIR).min(axis=0)
        self._costs[slots], self._partners[slots] = costs[: len(slots)], labels[: len(slots)] & NO_KEY

    def search_links(self, slots: Array) -> int:
        """The same by a sweep over the members, in ``order_for_links``. Returns how many members searched."""
        if len(slots) == len(self.items):
            plain = dataclasses.replace(self.items, root=bool(self.clusters.root), factors=(1.0, 1.0))
            costs, found = k_nearest(plain.take(self.clusters.names), None, 1)
            self._costs[:], self._partners[:] = costs[:, 0], found[:, 0]
            return len(slots)
        members, chosen = self._members(), self.backend.to_host(slots)
        self._costs[slots], self._partners[slots] = nearest_by_links(members, chosen, self._link)
        return int(np.diff(members.bounds)[chosen].sum())

    def break_rings(self) -> None:
        """For when nothing is stale and nothing mutual, as rounding can make a cost differ between its two sides.

        A cluster then takes as partner one that has found it at no more than its own cost.
        """
        xp, slots, partners, costs = self.np, self._slots, self._partners, self._costs
        leaders = xp.flatnonzero((costs < costs[partners]) | ((costs == costs[partners]) & (slots < partners)))
        first_leader = xp.full(len(slots), NO_KEY, np.int32)
        xp.minimum.at(first_leader, partners[leaders], leaders.astype(np.int32))
        led = xp.flatnonzero(first_leader != NO_KEY)
        partners[led], costs[led] = first_leader[led], costs[first_leader[led]]

    def merge_mutual(self) -> int:
        """Merges all clusters that are each other's partners, and returns the number of pairs."""
        xp, slots, partners = self.np, self._slots, self._partners
        mutual = (partners[partners] == slots) & (partners != slots)
        firsts = xp.flatnonzero(mutual & (slots < partners))
        merge_steps(self.backend).merge_pairs(self.clusters, firsts, partners, self._costs)
        self._partners = xp.where(mutual[partners], slots, partners)
        self.count -= len(firsts)
        return len(firsts)

    def merge_in_turn(self, goal: int) -> None:
        """Merges the cheapest pair, found through the centres, until ``goal`` clusters are left.

        It stops early where two clusters are too large to measure. Call it only if ``is_cheap_to_measure``.
        """
        if self._axes is None or self.count < len(self._slots):
            self._arrange_in_tree(self.np.flatnonzero(self._occupied()))
        self._partners, self._costs = self._slots.copy(), self.np.full(self.count, -np.inf)
        if self.count > pace_of(self.backend).few_clusters:
            self.search_centres(self._slots)
        columns = self.np.zeros((self.clusters.n_features, self._table_width()), self.items.dtype)
        columns[:, : self.count] = self.clusters.centres.T
        boxes = Tree(self._centres(), None, self._axes).boxes
        queue = self._queue(self._partners, self._costs)
        self._run(
            self.clusters, queue._replace(columns=columns, boxes=boxes, inverse_ranges=self._inverse_ranges()), goal
        )
        self._partners = self._slots.copy()

    def merge_by_table(self, n_lines: int) -> None:
        """Measures the cheapest ``n_lines`` clusters against all, and merges among them until one needs another.

        With a line for every cluster, that is to the end.
        """
        way_out = "Pass the points and not their distances, or use average, weighted or complete linkage."
        self.backend.require(n_lines * self.line_bytes(), f"A table of {n_lines:,} x {self.count:,} clusters", way_out)
        xp, first_line = self.np, self.count - n_lines
        if first_line:
            self.order_for_links()
            self._arrange(xp.roll(xp.argsort(self._costs, kind="stable"), first_line))
            clusters = self.clusters._replace(root=0)
        else:  # no centre or list of members will be read again
            self._arrange(xp.flatnonzero(self._occupied()))
            clusters = self.clusters._replace(root=0, n_features=0, listed=0)
        table = link_table(self._members(), self._link, first_line, self._table_width())
        queue = self._queue(self._slots.copy(), xp.full(self.count, -np.inf))
        queue.costs[:first_line] = np.inf
        self._run(clusters, queue._replace(table=table, first_line=first_line, tabled=1), 1)
        merged = queue.ages[: queue.n_slots] != self._slots
        self._partners = xp.where(merged | merged[self._partners], self._slots, self._partners)

    def merges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """On the host and in linkage order: a member of each of the two clusters, and the true height."""
        clusters, xp = self.clusters, self.np
        gone = xp.flatnonzero(clusters.parents >= 0)
        if self.reducible:
            gone = gone[clusters.heights[gone].argsort()]
        heights = clusters.heights[gone]
        if not self.reducible or bool((heights[1:] == heights[:-1]).any()):
            gone = gone[clusters.ranks[gone].argsort()]
            gone = gone[xp.argsort(clusters.heights[gone], kind="stable")] if self.reducible else gone
            heights = clusters.heights[gone]
        if self.by_centres:
            heights = xp.sqrt(xp.maximum(heights, 0)) * (math.sqrt(self._unit) if clusters.method == c.WARD else 1)
        elif self._link == c.LINK_LARGEST and self.items.root:
            heights = xp.sqrt(heights.astype(self.items.dtype)).astype(np.float64)
        first, second = (self._rows[names].astype(np.int64) for names in (clusters.parents[gone], gone))
        to_host = self.backend.to_host
        return to_host(first), to_host(second), to_host(self.items.rescale(heights))

    def _padded(self, values: Array, fill: float, dtype: np.dtype | type) -> Array:
        result = self.np.full(len(values) + PADDING, fill, dtype)
        result[: len(values)] = values
        return result

    def _table_width(self) -> int:
        """Whole vectors, and an odd number of them, so that a column does not crowd into a few cache sets."""
        return (ceil_div(self.count, PADDING) | 1) * PADDING

    def _occupied(self) -> Array:
        return self.clusters.inverses[: len(self._slots)] > 0

    def _centres(self) -> Items:
        return dataclasses.replace(self.items, data=self.clusters.centres)

    def _inverse_ranges(self) -> Array:
        n = len(self._slots)
        return box_tree.ranges(self.backend, self.clusters.inverses[:n, None], tree_size_for(n))

    def _members(self) -> Members:
        """Needs every slot to be occupied."""
        clusters, slot_of = self.clusters, self.np.empty(len(self.items), np.int64)
        slot_of[clusters.names] = self._slots
        order, bounds = sort_by_group(self.backend, slot_of[clusters.owners], self.count)
        shares = clusters.shares * clusters.scales[clusters.owners]
        return Members(self.items.take(order), shares[order].astype(self.items.dtype), bounds)

    def _arrange(self, order: Array) -> None:
        """Keeps these slots, in this order. None of them has an empty one as its partner."""
        clusters, places = self.clusters, self.np.empty_like(self._slots)
        self._slots, self._axes = self._slots[: len(order)], None
        places[order] = self._slots
        self._partners, self._costs = places[self._partners[order]], self._costs[order]
        self.clusters = clusters._replace(
            names=clusters.names[order],
            inverses=self._padded(clusters.inverses[order], -np.inf, self.items.dtype),
            centres=clusters.centres.take(order, axis=0),
        )

    def _arrange_in_tree(self, occupied: Array) -> None:
        centres = self.clusters.centres.take(occupied, axis=0)
        order, axes = box_tree.spatial_order(self.backend, centres, tree_size_for(self.count))
        self._arrange(occupied[order])
        self._axes = axes

    def _queue(self, partners: Array, costs: Array) -> Queue:
        """Without the means to search: centres or a table."""
        xp, n, tags = self.np, self.count, self.clusters.tags[self.clusters.names].astype(np.int64)
        others, tree_size = tags[partners], tree_size_for(n)
        return Queue(
            ages=self._padded(self._slots, NO_KEY, np.int32),
            partners=partners,
            costs=costs,
            keys=xp.maximum(tags, others) << 32 | xp.minimum(tags, others),
            winners=xp.empty(2 * n, np.int32),
            table=None,
            columns=None,
            boxes=None,
            inverse_ranges=None,
            listed=xp.empty(tree_size, np.int32),
            clock=xp.asarray(np.array([n, 0, 0], np.int64)),
            n_slots=n,
            stride=self._table_width(),
            tree_size=tree_size,
            first_rank=len(self.items) - 2 * n,
            first_line=0,
            tabled=0,
            max_pairs=self.max_pairs,
        )

    def _run(self, clusters: Clusters, queue: Queue, goal: int) -> None:
        """A call cannot be interrupted, so a long run is several. Their length changes no result."""
        n, n_steps, over = queue.n_slots, 2**22 // queue.n_slots + 16, False
        while not over:
            started = time.monotonic()
            merge_steps(self.backend).merge_in_turn(clusters, queue, 2 * n - goal, n_steps)
            age, over, _ = self.backend.to_host(queue.clock).tolist()
            self.count, quick = 2 * n - age, time.monotonic() - started < 0.05
            n_steps = min(n_steps * 2, 2**11 + n // 32) if quick else max(n_steps // 2, 1)


def _tags(numbers: Array) -> Array:
    """A bijection of the numbers below 2 ** TAG_BITS."""
    tags = numbers.astype(np.uint32)
    for multiplier in (0x2C1B3C6D, 0x297A2D39):
        tags = tags * np.uint32(multiplier) & np.uint32(2**TAG_BITS - 1)
        tags ^= tags >> np.uint32(TAG_BITS // 2)
    return tags.view(np.int32)


def _scaled(xp: Array, weights: Array, n: int) -> tuple[Array, float, float]:
    """New weights of which the least is near one, the power of four that was taken out, and their total."""
    if weights is None:
        return xp.ones(n), 1.0, n
    low, high = (math.frexp(float(value))[1] for value in (weights.min(), weights.max()))
    unit = 4.0 ** (max(low - 1, high - 900) // 2)
    weights = xp.maximum(weights / unit, 2.0**-1000)
    return weights, unit, float(weights.sum())


def _link_for(method: int, items: Items) -> int:
    if method >= c.WARD:
        return c.LINK_RAW if items.root else c.LINK_SQUARE
    return c.LINK_LARGEST if method == c.COMPLETE else c.LINK_ROOT if items.root else c.LINK_RAW
