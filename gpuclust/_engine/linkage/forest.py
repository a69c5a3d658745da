"""A Forest: the clusters of an agglomeration under way. ``rounds``, ``in_turn`` and ``by_table`` merge them."""

from __future__ import annotations

import dataclasses
import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.costs import OTHER_METRIC_COST, pair_work
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.transfer import to_host_together
from gpuclust._engine.linkage.clusters import AVERAGE, CENTROID, COMPLETE, METHODS, WARD, WEIGHTED, Clusters, Merges
from gpuclust._engine.linkage.cost_model import cost_model_of
from gpuclust._engine.linkage.links import Members
from gpuclust._engine.linkage.reducers import LINK_LARGEST, LINK_RAW, LINK_ROOT, LINK_SQUARE
from gpuclust._engine.linkage.steps import steps_for
from gpuclust._engine.sweep import box_tree
from gpuclust._engine.sweep.contract import WIDEST_VECTOR
from gpuclust._engine.sweep.items import Items, tree_size_for
from gpuclust._engine.sweep.metrics import NORMS, SquaredEuclidean
from gpuclust._engine.sweep.pairs import can_prune
from gpuclust._engine.sweep.traits import FEW_FEATURES

TAG_BITS = 30
"""Tags must cover the most rows that are allowed, and stay positive in an int32."""
LOOKUP_WORK = 400
"""Reading a matrix out of order costs about as much as this many features of a norm. The figure is a guess."""
FLOAT32_WEIGHT_SPAN, MAX_WEIGHT_SPAN = 2.0**40, 2.0**100
"""Ward multiplies squared distances by weights. Beyond these totals, that can overflow float32 and float64."""


class Census(NamedTuple):
    """Host vectors with an entry for each cluster, in the order of the slots."""

    slots: np.ndarray
    names: np.ndarray
    sizes: np.ndarray
    is_stale: np.ndarray


class Forest:
    """The clusters, and what is known of each one's cheapest partner.

    A cluster is *stale* while its partner is its own slot, and its cost is then a lower bound. The arrays are on
    ``backend``, which is the items' device in rounds, and the host while pairs merge one at a time.
    """

    def __init__(self, items: Items, method: str, weights: Array | None) -> None:
        self.backend = items.backend
        self.cost_model = cost_model_of(items.backend)
        self.count = len(items)
        code = METHODS.index(method)
        has_squares = isinstance(items.metric, SquaredEuclidean) and not items.root
        self.adds_variances = code in (AVERAGE, WEIGHTED) and has_squares
        """Whether links, which are means of squared distances, are worked out from centres and variances."""
        self.reducible = code < CENTROID
        """Whether no union is nearer to a third cluster than both its parts, so that mutual pairs may merge."""
        self.link = _link_for(code, items)

        weights, self._weight_unit, span = _scaled_weights(self.np, weights, self.count)
        if code == WARD and span > MAX_WEIGHT_SPAN:
            raise ValueError("For Ward's method, no positive sample_weight may be below 1e-30 of their total.")
        if (code == WARD and span > FLOAT32_WEIGHT_SPAN) or (code >= WARD and not items.is_norm):
            items = items.widened()

        self._numbers = self.np.arange(self.count, dtype=np.int32)
        """The caller's number for each item."""
        self.axes: Array | None = None
        """The axes of the box tree, for as long as the slots are in its order."""
        self.is_in_tag_order = False
        if can_prune(self.count // 2, items):  # In k-d order, neighbours share cache lines.
            self._numbers, self.axes = box_tree.spatial_order(self.backend, items.data, tree_size_for(self.count))
            items = items.take(self._numbers)
            weights = weights[self._numbers]
        self.items = items
        self.clusters = self._single_items(code, weights)
        self.slots = self.np.arange(self.count)
        self.forget_partners()

    def _single_items(self, method: int, weights: Array) -> Clusters:
        items = self.items
        native = self.np
        n = len(items)
        if items.is_norm:
            points = items.data
            extent = self.backend.extent(points)
            origin = native.asarray(np.clip(0, extent.low, extent.high))
        else:
            points = native.empty((n, 0), items.dtype)
            origin = native.empty(0)
        inverses = 0.5 / weights if method == WARD else native.full(n, 0.0 if self.adds_variances else 0.5)
        return Clusters(
            names=native.arange(n, dtype=np.int32),
            inverses=self.padded(inverses, -np.inf, items.dtype),
            centres=points - origin.astype(items.dtype),
            points=points,
            offsets=native.zeros(points.shape),
            weights=weights,
            variances=native.zeros(n if self.adds_variances else 0),
            tags=_tags(self._numbers),
            sizes=native.ones(n, np.int32),
            parents=native.full(n, -1, np.int32),
            heights=native.full(n, -1.0),
            ranks=native.zeros(n, np.int64),
            scales=native.ones(n),
            next_members=native.full(n, -1, np.int32),
            owners=native.arange(n, dtype=np.int32),
            places=native.zeros(n, np.int32),
            shares=native.ones(n),
            origin=origin,
            n_features=points.shape[1],
            method=method,
            norm=NORMS.index(type(items.metric)) if items.is_norm else 0,
            root=int(self.link == LINK_ROOT),
            lists_members=int(method < WARD),
            adds_variances=int(self.adds_variances),
        )

    @property
    def np(self) -> Any:
        return self.backend.np

    @property
    def steps(self) -> ModuleType:
        return steps_for(self.backend)

    @property
    def by_centres(self) -> bool:
        """Whether costs are measured between centres, and not between members."""
        return self.clusters.method >= WARD or self.adds_variances

    @property
    def has_centres(self) -> bool:
        return self.clusters.n_features > 0

    @property
    def pair_work(self) -> int:
        """What a sweep spends on a pair of items. A callable counts as a matrix, which it is under a large budget."""
        if self.items.is_matrix or self.items.is_callable or self.items.is_sparse:
            return LOOKUP_WORK
        return pair_work(self.items.n_features) * (1 if self.items.is_norm else OTHER_METRIC_COST)

    @property
    def max_pairs(self) -> int:
        """The pairs of members that one thread may measure. More features make each dearer, and rule out fewer."""
        n_features = max(self.clusters.n_features, FEW_FEATURES)
        return max(self.cost_model.member_pairs * FEW_FEATURES**2 // n_features**2, WIDEST_VECTOR)

    @property
    def line_length(self) -> int:
        """The entries in a line of a table: whole vectors, and an odd number, so that a column spreads over a cache."""
        return (ceil_div(self.count, WIDEST_VECTOR) | 1) * WIDEST_VECTOR

    @property
    def line_bytes(self) -> int:
        return self.line_length * self.items.dtype.itemsize

    def largest_size(self) -> int:
        return int(self.clusters.sizes.max())

    def is_cheap_to_measure(self) -> bool:
        """Says whether a task's worth of the largest clusters, each against the next, stay within ``max_pairs``."""
        if self.by_centres or WIDEST_VECTOR * self.largest_size() ** 2 <= self.max_pairs:
            return True
        sizes = self.clusters.sizes[self.clusters.names[self.occupied()]]
        rank = max(len(sizes) - WIDEST_VECTOR - 1, 0)
        largest = np.sort(self.backend.to_host(self.np.partition(sizes, rank)[rank:])).astype(np.int64)
        return int(largest[1:] @ largest[:-1]) <= self.max_pairs

    def occupied(self) -> Array:
        return self.steps.list_slots(self.backend, self.clusters.inverses[: len(self.slots)], None, self.count)

    def stale(self) -> Array:
        return self.steps.list_slots(
            self.backend, self.clusters.inverses[: len(self.slots)], self.partners, self.n_stale
        )

    def centres(self) -> Items:
        return dataclasses.replace(self.items, backend=self.backend, data=self.clusters.centres)

    def inverse_ranges(self) -> Array:
        n_slots = len(self.slots)
        return box_tree.ranges(self.backend, self.clusters.inverses[:n_slots, None], tree_size_for(n_slots))

    def census(self) -> Census:
        clusters = self.clusters
        wanted = clusters.inverses, clusters.names, clusters.sizes, self.partners
        inverses, names, sizes, partners = to_host_together(self.backend, wanted)
        slots = np.flatnonzero(inverses > -np.inf)
        return Census(slots, names[slots], sizes[names[slots]], partners[slots] == slots)

    def members(self, census: Census) -> Members:
        """Returns the items of the clusters, in the order of the census. The forest must be on the items' device."""
        bounds = np.append(0, np.cumsum(census.sizes, dtype=np.int64))
        starts = np.zeros(len(self.items), np.int64)
        starts[census.names] = bounds[:-1]
        order, shares = self.steps.sort_members(self.backend, self.clusters, self.np.asarray(starts))
        return Members(self.items.take(order), shares, bounds)

    def padded(self, values: Array, fill: float, dtype: DTypeLike) -> Array:
        """Adds empty slots after the last, so that the widest load stays within the array."""
        result = self.np.full(len(values) + WIDEST_VECTOR, fill, dtype)
        result[: len(values)] = values
        return result

    def forget_partners(self) -> None:
        self.partners = self.slots.copy()
        self.costs = self.np.zeros(len(self.slots))
        self.n_stale = self.count
        """How many clusters were stale after the last merge. A search leaves it as it is."""

    def drop_variances(self) -> None:
        """From now on, links are measured between members, as under any other metric."""
        inverses = self.np.where(self.clusters.inverses > -np.inf, 0.5, -np.inf).astype(self.items.dtype)
        self.clusters = self.clusters._replace(inverses=inverses, adds_variances=0)
        self.adds_variances = False

    def drop_centres_and_members(self) -> None:
        """Spares their upkeep, once a table will serve to the end."""
        nothing = self.np.empty((0, 0), self.items.dtype)
        self.clusters = self.clusters._replace(
            centres=nothing, points=nothing, offsets=self.np.empty(0), n_features=0, lists_members=0
        )

    def move_to(self, backend: Backend) -> None:
        if backend is self.backend:
            return

        state: list[Any] = [*self.clusters, self.partners, self.costs, self.axes, self._numbers]
        places = [place for place, value in enumerate(state) if not isinstance(value, int | None)]
        for place, array in zip(places, to_host_together(self.backend, [state[i] for i in places]), strict=True):
            state[place] = backend.np.asarray(array)
        *fields, self.partners, self.costs, self.axes, self._numbers = state
        self.clusters = Clusters(*fields)
        self.slots = backend.np.arange(len(self.slots))
        self.backend = backend

    def arrange(self, order: Array) -> None:
        """Keeps these slots, in this order. None of them may have an empty one as its partner."""
        clusters = self.clusters
        new_slots = self.np.empty_like(self.slots)
        self.slots = self.slots[: len(order)]
        new_slots[order] = self.slots
        self.axes = None
        self.is_in_tag_order = False
        self.partners = new_slots[self.partners[order]]
        self.costs = self.costs[order]
        self.clusters = clusters._replace(
            names=clusters.names[order],
            inverses=self.padded(clusters.inverses[order], -np.inf, self.items.dtype),
            centres=clusters.centres.take(order, axis=0),
        )

    def arrange_in_tree(self) -> None:
        """Drops the empty slots, and puts the rest in the k-d order of their centres."""
        occupied = self.occupied()
        centres = self.clusters.centres.take(occupied, axis=0)
        order, axes = box_tree.spatial_order(self.backend, centres, tree_size_for(self.count))
        self.arrange(occupied[order])
        self.axes = axes

    def merges(self) -> Merges:
        """Returns the result, once one cluster is left. Every other name was absorbed exactly once."""
        clusters = self.clusters
        absorbed = self._in_linkage_order(self.np.flatnonzero(clusters.parents >= 0))
        heights = clusters.heights[absorbed]
        if clusters.method >= WARD:
            heights = self.np.sqrt(self.np.maximum(heights, 0))
            if clusters.method == WARD:
                heights *= math.sqrt(self._weight_unit)
        elif self.link == LINK_LARGEST and self.items.root:
            heights = self.np.sqrt(heights.astype(self.items.dtype)).astype(np.float64)
        first = self._numbers[clusters.parents[absorbed]].astype(np.int64)
        second = self._numbers[absorbed].astype(np.int64)
        return Merges(*map(self.backend.to_host, (first, second, self.items.rescale(heights))))

    def _in_linkage_order(self, absorbed: Array) -> Array:
        heights, ranks = self.clusters.heights, self.clusters.ranks
        if not self.reducible:
            return absorbed[ranks[absorbed].argsort()]
        absorbed = absorbed[heights[absorbed].argsort()]
        rising = heights[absorbed]
        if bool((rising[1:] == rising[:-1]).any()):  # Only ties need the two slower sorts.
            absorbed = absorbed[ranks[absorbed].argsort()]
            absorbed = absorbed[self.np.argsort(heights[absorbed], kind="stable")]
        return absorbed


def _tags(numbers: Array) -> Array:
    """Scrambles the numbers by a bijection of those below ``2 ** TAG_BITS``."""
    tags = numbers.astype(np.uint32)
    for odd_multiplier in (0x2C1B3C6D, 0x297A2D39):
        tags = tags * np.uint32(odd_multiplier) & np.uint32(2**TAG_BITS - 1)
        tags ^= tags >> np.uint32(TAG_BITS // 2)
    return tags.view(np.int32)


def _scaled_weights(native: Any, weights: Array | None, n: int) -> tuple[Array, float, float]:
    """Returns weights of which the least is near one, the power of four that was taken out, and their total."""
    if weights is None:
        return native.ones(n), 1.0, n
    _, lowest_exponent = math.frexp(float(weights.min()))
    _, highest_exponent = math.frexp(float(weights.max()))
    # No weight may exceed 2 ** 900 or be below 2 ** -1000, so that their sums and shares stay in range.
    unit = 4.0 ** (max(lowest_exponent - 1, highest_exponent - 900) // 2)
    scaled = native.maximum(weights / unit, 2.0**-1000)
    return scaled, unit, float(scaled.sum())


def _link_for(method: int, items: Items) -> int:
    if method == COMPLETE:
        return LINK_LARGEST
    if method >= WARD:  # Their tables hold squared distances.
        return LINK_RAW if items.root else LINK_SQUARE
    return LINK_ROOT if items.root else LINK_RAW
