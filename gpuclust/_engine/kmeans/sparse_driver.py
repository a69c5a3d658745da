"""Means of sparse rows, and k-means on them. Centres are dense over the features that some row stores.

A row's squared distance to a centre comes from their sizes and their product, as in ``sparse.py``. Where that cancels,
it is the direct differences at the row's entries plus the centre's squares elsewhere. Those are its size less its
squares at the entries, with both sums carried to twice the precision, so the cost is still that of the entries.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.structs import Array
from gpuclust._engine.kmeans.driver import CENTRE_PADDING, Means, normalised, refills
from gpuclust._engine.sparse import table as sparse
from gpuclust._engine.sparse.table import Centres, Postings, steps_for
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import Sparse


class SparsePoints:
    """Sparse items under the Euclidean distance.

    Dense points come and go in float64 as (k, features): the table's features, then perhaps some that no row stores.
    """

    def __init__(self, items: Items) -> None:
        assert isinstance(items.metric, Sparse)
        self.items, self.table, self.rows = items, items.metric, sparse.positions(items)
        self.backend, self.np, self.steps = items.backend, items.backend.np, steps_for(items.backend)

    @cached_property
    def _postings(self) -> Postings:
        return self.steps.postings(self.table, self.rows)

    def mean_offsets(self, groups: Array, weights: Array, origins: Array) -> tuple[Array, Array]:
        """Each group's mean less its origin, and the group's total weight."""
        centres = self._centres(-origins)
        totals = self._add_means(centres, groups.astype(np.int32), weights, sparse.ADD)
        return _table(centres).T, self.np.asarray(totals)

    def sq_residuals(self, groups: Array, origins: Array, shifts: Array) -> Array:
        points = origins + shifts
        centres = self._centres(points)._replace(rests=self._centres(origins - points + shifts).values, refined=1)
        self._measure(centres, centres)
        return self._assign(centres, groups.astype(np.int32))[1]

    def assign(self, points: Array) -> tuple[Array, Array]:
        centres = self._centres(points)
        self._measure(centres, centres)
        return self._assign(centres)

    def kmeans_plusplus(self, weights: Array, first: int, draws: np.ndarray) -> Array:
        """As ``centres.kmeans_plusplus``."""
        xp, weights = self.np, normalised(weights)
        seeds, trials, closest = [], np.array([first]), xp.full(len(self.rows), np.inf)
        for line in _progress.each([*draws, np.empty(0)], "seeds"):
            raw = self.steps.squares(self.table, self.rows.take(xp.asarray(trials)), self.rows, self._postings)
            xp.minimum(raw, closest, out=raw)
            masses = raw if weights is None else raw * weights
            best = int(masses.sum(axis=1).argmin())
            seeds.append(trials[best])
            closest, ends = raw[best], np.cumsum(self.backend.to_host(masses[best]))
            drawn = np.minimum(np.searchsorted(ends, line * ends[-1], side="right"), np.searchsorted(ends, ends[-1]))
            trials = drawn if ends[-1] > 0 else np.full(len(line), seeds[-1])
        return xp.asarray(np.array(seeds, np.int64))

    def lloyd(self, weights: Array, start: Array, max_rounds: int, tolerance: float, *, narrow: bool) -> Means:
        """As one run of ``centres.lloyd``."""
        weights, centres, spare = normalised(weights), self._centres(start), self._room(*start.shape)
        mode = sparse.REPLACE_IN_FLOAT32 if narrow else sparse.REPLACE

        def average(before: Centres, after: Centres) -> tuple[float, int]:
            """The squared shift, and how many clusters are empty; their centres stay."""
            _table(after)[self.table.n_features :] = 0
            empty = np.flatnonzero(self._add_means(after, labels, weights, mode) == 0)
            for centre in empty.tolist():
                _table(after)[:, centre] = _table(before)[:, centre]
            return self._measure(after, before), len(empty)

        self._measure(centres, centres)
        n_rounds, shift = 0, math.inf
        with _progress.stage("iterations", lambda: n_rounds):
            while n_rounds < max_rounds and shift > tolerance:
                labels, raw = self._assign(centres)
                shift, n_empty = average(centres, spare)
                centres, spare, n_rounds = spare, centres, n_rounds + 1
                if n_empty and (moves := refills(self.items, labels, raw, weights, len(start), sparse.distinct_items)):
                    labels[moves[0]] = moves[1]
                    average(centres, spare)
                    centres, spare, shift = spare, centres, math.inf
        if shift > 0:
            labels, raw = self._assign(centres)
        n_empty = int(np.count_nonzero(self._totals(labels, weights, len(start)) == 0))
        return Means(_table(centres).T, labels, raw, n_rounds, n_empty)

    def _room(self, k: int, n_features: int) -> Centres:
        stride = k if k < 8 else k + -k % 8  # whole cache lines
        values, sizes = self.steps.zeros(n_features * stride + CENTRE_PADDING), self.np.full(k + CENTRE_PADDING, np.inf)
        return Centres(values, values[:1].copy(), sizes, self.np.zeros_like(sizes), n_features, k, stride, 0)

    def _centres(self, points: Array) -> Centres:
        centres = self._room(*points.shape)
        _table(centres)[...] = points.T
        return centres

    def _totals(self, labels: Array, weights: Array, k: int) -> np.ndarray:
        """Added row by row, as ``add_means`` adds the weights of the rows that store a feature."""
        to_host = self.backend.to_host
        return np.bincount(to_host(labels), None if weights is None else to_host(weights), k).astype(np.float64)

    def _add_means(self, centres: Centres, labels: Array, weights: Array, mode: int) -> np.ndarray:
        totals = self._totals(labels, weights, centres.n_centres)
        weights = self.np.ones(len(labels)) if weights is None else weights
        self.steps.add_means(self._postings, labels, weights, self.np.asarray(totals), centres, mode)
        return totals

    def _measure(self, centres: Centres, before: Centres) -> float:
        shifts = self.np.empty_like(centres.sizes)
        self.steps.measure(centres, before.values, shifts)
        return float(self.backend.to_host(shifts[: centres.n_centres]).sum())

    def _assign(self, centres: Centres, given: Array = None) -> tuple[Array, Array]:
        labels, raw = self.np.empty(len(self.rows), np.int32) if given is None else given, self.np.empty(len(self.rows))
        self.steps.assign(self.table, self.rows, centres, labels, raw, int(given is not None))
        return labels, raw


def _table(centres: Centres) -> Array:
    """A (features, k) view."""
    return centres.values[:-CENTRE_PADDING].reshape(-1, centres.stride)[:, : centres.n_centres]
