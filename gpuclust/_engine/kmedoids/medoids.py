"""A set of medoids, and the exact price of changing it. Prices are float64 sums of the distances themselves."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from gpuclust._engine.device.backend import host_backend
from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.kmedoids import host
from gpuclust._engine.kmedoids.structs import Assignment
from gpuclust._engine.reductions.distances import as_table, distances, table_fits
from gpuclust._engine.sweep.dot_product_bounds import is_wide
from gpuclust._engine.sweep.items import Items

TABLE_FROM = 320
"""With fewer items than this, pricing every candidate exactly costs less than starting a sweep."""
STORED_FROM = 384
"""From this many bytes in a row on, the five to seven passes of a search are quicker over stored distances."""
FETCHED_DISTANCES = 2**20
"""About this many distances come to the host at a time, so that they are still in the cache when they are priced."""


class Medoids:
    """Medoids in numbered slots. An item costs its distance *to* a medoid. Arguments and results are host arrays.

    Weights are positive. Costs and distances are in a unit of this object's own, a power of two times the true one.
    Changes that differ by less than ``rounding`` times the cost are tied.
    """

    def __init__(self, items: Items, capacity: int, weights: np.ndarray, rounding: float) -> None:
        n = len(items)
        backend = items.backend
        refusal = f"Searching {n:,} rows for {capacity:,} medoids", "Lower n_clusters, or use method='clara'."
        backend.require((8 + items.dtype.itemsize) * n * capacity, *refusal)
        host_backend().require(items.dtype.itemsize * n * capacity, *refusal)

        self.items = _ready_for_passes(items)
        self.weights = np.ldexp(weights, 1 - math.frexp(weights.max())[1])
        self.capacity = capacity
        self.rounding = rounding
        self.chosen: list[int] = []
        self.cost = 0.0
        # Before the first medoid is chosen, a phantom at distance 0 holds slot 0.
        self.assignment = Assignment(
            weights=self.weights,
            nearest_slot=np.zeros(n, np.int32),
            second_slot=np.zeros(n, np.int32),
            nearest=np.zeros(n, items.dtype),
            second=np.full(n, np.inf, items.dtype),
            n_items=n,
        )
        self.compiled_assignment = marshal(self.assignment, items.dtype)
        self._to_medoids = np.empty((capacity, n), items.dtype)

        self.is_small = n < TABLE_FROM
        self.batch_length = n if self.is_small else min(backend.block_length(8 * n), 1 + FETCHED_DISTANCES // n)
        """The most candidates whose distances are on the host at once."""
        self.table_length = max(backend.block_length(4 * n), 64)
        """The fewest candidates that make a table worth starting."""
        self._block = self._to_medoids[:0]
        self._fetched = np.arange(0)
        self._line_of_item = np.full(n, -1)
        if self.is_small:
            self.fetch(np.arange(n))

    def __len__(self) -> int:
        return len(self.items)

    def changes(self, candidates: np.ndarray, *, swap: bool) -> np.ndarray:
        """Returns ``[candidate][slot]``: the change in cost if the candidate takes that slot.

        Without ``swap`` there is one column, which is the change if the candidate joins the medoids.
        """
        k = max(len(self.chosen), 1) if swap or not self.chosen else 0  # The first medoid replaces the phantom.
        changes = np.zeros((len(candidates), max(k, 1)))
        for begin in range(0, len(candidates), self.batch_length):
            lines = self.fetch(candidates[begin : begin + self.batch_length])
            host.price(self._block, lines, len(lines), self.compiled_assignment, k, changes[begin:])
        return changes

    def put(self, slot: int, item: int) -> None:
        """Makes the item the medoid of a used slot, or of the first free one."""
        (line,) = self.fetch(np.array([item]))
        self._to_medoids[slot] = self._block[line]
        self.chosen[slot : slot + 1] = [item]
        self.cost = host.reassign(self._to_medoids, len(self.chosen), slot, self.compiled_assignment)

    def reset(self, items: np.ndarray) -> None:
        """Makes these items the medoids. They must be no fewer than the present ones."""
        for slot, item in enumerate(items.tolist()):
            if slot % self.batch_length == 0:
                self.fetch(items[slot : slot + self.batch_length])
            self.put(slot, item)

    def fetch(self, candidates: np.ndarray) -> np.ndarray:
        """Brings the distances to at most ``batch_length`` candidates to the host, and returns their lines there."""
        if (self._line_of_item[candidates] < 0).any():
            backend = self.items.backend
            lines = np.arange(len(candidates))
            self._block = backend.to_host(distances(self.items.take(backend.np.asarray(candidates)), self.items))
            self._block[lines, candidates] = 0  # Some metrics do not put an item at distance 0 from itself.
            self._line_of_item[self._fetched] = -1
            self._line_of_item[candidates] = lines
            self._fetched = candidates.copy()
        return self._line_of_item[candidates]


def _ready_for_passes(items: Items) -> Items:
    """Returns the items in the engine's own unit, and such that a sweep's column costs its distance from the row."""
    if is_wide(items) and items.n_features * items.dtype.itemsize >= STORED_FROM and table_fits(items):
        items = as_table(items)
    items = items.in_full() if items.is_symmetric else items.transposed()
    return dataclasses.replace(items, factors=(1.0, 1.0))
