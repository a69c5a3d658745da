"""The neighbour graph of density peaks: densities from neighbour lists, their peaks, and the saddles between those.

Lists are searched in blocks under the budget. Of each list only a few numbers and the nearest entries are kept.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.peaks.structs import (
    LEVEL_FLOOR,
    LEVEL_UNIT,
    TALLY_UNIT,
    Ascent,
    BasinTables,
    FullLists,
    ShortLists,
    Terms,
)
from gpuclust._engine.reductions.nearest import raw_k_nearest
from gpuclust._engine.sweep.contract import OMIT_OWN
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import within

LOW_DIMENSION = 3
"""Up to this many features, the neighbours of a block of the box tree nearly all lie in that block."""
SLOTS_PER_BASIN = 16
"""The first size of the table of saddles. A basin in a plane borders on six others on average, so it needs three."""


class Basins(NamedTuple):
    """The basins, numbered from the densest peak, and the saddles between them, from the highest. All on the host."""

    peaks: np.ndarray
    heights: np.ndarray  # the log density of each peak
    sizes: np.ndarray
    spreads: np.ndarray  # the total, over a basin's items, of one over the local dimension
    saddle_basins: np.ndarray  # (saddles, 2), the denser basin first
    saddle_heights: np.ndarray


def steps_for(backend: Backend) -> ModuleType:
    """Returns the module that runs the steps of the graph on this device."""
    if backend.is_gpu:
        from gpuclust._engine.peaks import cuda

        return cuda
    from gpuclust._engine.peaks.cpu import neighbor_graph

    return neighbor_graph


def follow_to_roots(backend: Backend, parents: Array) -> Array:
    """Returns the root of every item in an int64 forest whose roots point at themselves, and may change it."""
    roots = backend.np.empty_like(parents)
    steps_for(backend).follow_to_roots(parents, roots)
    return roots


def has_few_features(items: Items) -> bool:
    return items.is_boxed and items.n_features <= LOW_DIMENSION


class NeighborGraph:
    """Searches the k nearest neighbours of every item, and keeps the nearest ``width``.

    Unless ``has_copies``, call ``set_dimension`` next. An item is *denser* than another if its level is higher or, at
    the same level, its index is lower.
    """

    def __init__(self, items: Items, weights: Array | None, k: int, width: int) -> None:
        self._items = items
        self._backend = items.backend
        self._steps = steps_for(items.backend)
        self._log_unit = sum(map(math.log, items.factors))
        self._pairs = within(items)
        self.k = k
        self.width = width

        native, n = self._backend.np, len(items)
        self._backend.require(8 * n * (width + 8), f"Keeping {width} neighbours of {n:,} rows", "Pass fewer rows.")
        order = self._pairs.row_order
        self._lists = ShortLists(
            items=native.arange(n, dtype=np.int32) if order is None else order,
            neighbors=native.empty((n, width), np.int32),
            log_ratios=native.empty((n, width), np.float32),
            spreads=native.empty(n, np.float32),
            log_radii=native.empty(n),
            width=width,
        )
        self._search(weights)

    def _search(self, weights: Array | None) -> None:
        """Sets ``profile``, the mean of ln(d_k / d_t) for each rank t, and ``has_copies``, if a distance is zero."""
        native, n = self._backend.np, len(self._items)
        shape = (n, 1 if weights is None else 2)
        is_one_block = n <= self._block_length()
        plain = native.empty(shape) if is_one_block else native.full(shape, np.nan)
        terms = Terms(weights, plain, sharpened=native.empty(shape), n_terms=shape[1])
        tallies = native.zeros(self.k + 1, np.int64)
        for first, block in self._blocks():
            self._steps.summarize(block, first, self._lists, terms, tallies)
            self._steps.sharpen(block, terms)
            del block  # so that two are never held at once

        found = self._backend.to_host(tallies)
        self.profile = found[: self.k] / TALLY_UNIT / n
        self.has_copies = bool(found[self.k])
        if not is_one_block and not self.has_copies:
            # An item with a neighbour in a later block got NaN. Searching again takes less room than keeping its list.
            for _, block in self._blocks(native.flatnonzero(native.isnan(terms.sharpened[self._lists.items, 0]))):
                self._steps.sharpen(block, terms)
                del block
        self._terms = terms.sharpened

    def _block_length(self) -> int:
        room = self._backend.budget() // 2
        if has_few_features(self._items):  # Few items are searched twice, so small blocks cost next to nothing.
            room = min(room, 32 * self._backend.block_bytes)
        return max(room // (self.k * (self._items.dtype.itemsize + 4)), 256)

    def _blocks(self, places: Array | None = None) -> Iterator[tuple[int, FullLists]]:
        """Yields all lists, or those at some places of the search's order, after the number yielded before."""
        native, step = self._backend.np, self._block_length()
        count = len(self._items) if places is None else len(places)
        if places is None and count <= step:
            yield 0, self._full_lists(None)
            return
        for first in range(0, count, step):
            end = min(first + step, count)
            yield first, self._full_lists(native.arange(first, end) if places is None else places[first:end])

    def _full_lists(self, places: Array | None) -> FullLists:
        pairs, items = self._pairs, self._lists.items
        if places is not None:
            pairs = pairs._replace(rows=pairs.rows.take(places), omit=OMIT_OWN, own=places, row_order=None)
            items = items[places]
        raws, neighbors = map(self._backend.np.ascontiguousarray, raw_k_nearest(pairs, self.k))
        return FullLists(items, raws, neighbors, self.k, int(self._items.root))

    def first_copies(self) -> Array:
        """Returns, for every item, the lowest one that steps of length zero to a nearest neighbour lead to."""
        native, lists = self._backend.np, self._lists
        (places,) = native.nonzero(native.isinf(lists.log_ratios[:, 0]))
        items, copies = lists.items[places], lists.neighbors[places, 0]
        parents = native.arange(len(self._items), dtype=np.int32)
        native.minimum.at(parents, native.maximum(items, copies), native.minimum(items, copies))
        return follow_to_roots(self._backend, parents.astype(np.int64))

    def set_dimension(self, dimension: float) -> None:
        """Completes the densities, in which the weights enter by this root."""
        heights = self._terms[:, 0]
        if self._terms.shape[1] > 1:
            heights = heights + self._terms[:, 1] / dimension
        self._levels = self._backend.np.rint(heights * LEVEL_UNIT).astype(np.int64)
        del self._terms

    def heights(self) -> Array:
        """Returns the log density of every item."""
        return self._as_heights(self._levels)

    def _as_heights(self, levels: Array) -> Array:
        return levels / LEVEL_UNIT - self._log_unit if self._log_unit else levels / LEVEL_UNIT

    def densest_near_copies(self, n_links: int, min_log_ratio: float) -> Array:
        """Returns the item that each reaches by short steps, each to the first denser of the nearest ``n_links``.

        A step of length d is short if ln(d_k / d) is at least ``min_log_ratio``.
        """
        return follow_to_roots(self._backend, self._climb(min(n_links, self.width), min_log_ratio).parents)

    def basins(self, n_links: int) -> tuple[Array, Basins]:
        """Returns the first denser of each item's nearest ``n_links``, or a peak itself, and the basins so formed."""
        ascent = self._climb(n_links)
        peaks = follow_to_roots(self._backend, ascent.parents.copy())
        n_basins = int(self._backend.to_host(ascent.n_peaks)[0])
        n_slots = 1 << (SLOTS_PER_BASIN * n_basins - 1).bit_length()
        while True:
            packed = self._backend.np.zeros(4 * n_basins + 2 * n_slots + 1, np.int64)
            self._steps.link_basins(self._lists, ascent, peaks, _unpacked(packed, n_basins, n_slots))
            tables = _unpacked(self._backend.to_host(packed), n_basins, n_slots)
            if not tables.overflow[0]:
                return ascent.parents, self._in_order(tables)
            n_slots *= 4

    def _climb(self, n_links: int, min_log_ratio: float = 0.0) -> Ascent:
        native, n = self._backend.np, len(self._items)
        ascent = Ascent(
            levels=self._levels,
            parents=native.empty(n, np.int64),
            log_reaches=native.empty(n),
            basins=native.empty(n, np.int32),
            n_peaks=native.zeros(1, np.int64),
            n_links=n_links,
            min_log_ratio=min_log_ratio,
        )
        self._steps.climb(self._lists, ascent)
        return ascent

    def _in_order(self, tables: BasinTables) -> Basins:
        """Equally high saddles are ordered by the denser basin of the pair, and then by the other."""
        order = np.lexsort((tables.peaks, -tables.levels))
        numbers = np.argsort(order)
        (slots,) = np.nonzero(tables.pairs)
        ends = np.sort(numbers[np.column_stack(np.divmod(tables.pairs[slots], tables.n_basins))], axis=1)
        levels = tables.saddles[slots] + LEVEL_FLOOR
        falling = np.lexsort((ends[:, 1], ends[:, 0], -levels))
        return Basins(
            peaks=tables.peaks[order],
            heights=self._as_heights(tables.levels[order]),
            sizes=tables.sizes[order],
            spreads=tables.spreads[order] / TALLY_UNIT,
            saddle_basins=ends[falling],
            saddle_heights=self._as_heights(levels[falling]),
        )


def _unpacked(packed: Array, n_basins: int, n_slots: int) -> BasinTables:
    """The tables share one array, so that a GPU clears them with one call and sends them with one wait."""
    peaks, levels, sizes, spreads = packed[: 4 * n_basins].reshape(4, n_basins)
    pairs, saddles = packed[4 * n_basins : -1].reshape(2, n_slots)
    return BasinTables(peaks, levels, sizes, spreads, pairs, saddles, packed[-1:], n_basins, n_slots)
