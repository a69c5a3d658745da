"""Means of sparse rows, and k-means on them. The centres are dense over the features that some row stores.

The *size* of a point is the sum of its squares. A row's squared distance to a centre is the two sizes less twice their
dot product. Where that cancels, it is the direct differences at the row's entries plus the centre's squares elsewhere.
Those are its size less its squares at the entries, with both sums carried to twice the precision. So the cost is
always that of the row's entries.
"""

from __future__ import annotations

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.kmeans.lloyd import Means, Outcome, iterate, normalised
from gpuclust._engine.kmeans.sparse_structs import ADD, REPLACE, REPLACE_IN_FLOAT32, Centres, SparseCentreSteps
from gpuclust._engine.kmeans.structs import CENTRE_PADDING
from gpuclust._engine.sparse import items as sparse_items
from gpuclust._engine.sparse.items import SparseItems
from gpuclust._engine.sparse.table import Postings
from gpuclust._engine.sweep.items import Items

DOUBLES_PER_CACHE_LINE = 8


class SparsePoints:
    """Sparse rows under the Euclidean distance.

    Dense points come and go in float64 as (k, features): the table's features, then perhaps some that no row stores.
    """

    def __init__(self, items: Items) -> None:
        assert isinstance(items, SparseItems)
        self.items = items
        self.table = items.table
        self.rows = items.positions
        self.backend = items.backend
        self.np = items.backend.np
        self.steps = _steps_for(items.backend)

    @property
    def postings(self) -> Postings:
        """The rows' entries, sorted by feature."""
        steps = sparse_items.steps_for(self.backend)
        return self.items.remember("postings", lambda: steps.postings(self.table, self.rows))

    def mean_offsets(self, groups: Array, weights: Array, origins: Array) -> tuple[Array, Array]:
        """Returns each group's mean less its origin, and the group's total weight."""
        centres = self.centres_at(-origins)
        totals = self.add_means(centres, groups.astype(np.int32), weights, ADD)
        return _by_feature(centres).T, self.np.asarray(totals)

    def sq_residuals(self, groups: Array, origins: Array, shifts: Array) -> Array:
        """Returns each row's squared distance from the origin plus the shift of its group."""
        points = origins + shifts
        lost_to_rounding = self.centres_at(origins - points + shifts).values
        centres = self.centres_at(points)._replace(rests=lost_to_rounding, refined=1)
        self.measure(centres, centres)
        return self.nearest(centres, given=groups.astype(np.int32))[1]

    def assign(self, points: Array) -> tuple[Array, Array]:
        """Returns the int32 label of each row's nearest point, and the squared distance to it."""
        centres = self.centres_at(points)
        self.measure(centres, centres)
        return self.nearest(centres)

    def kmeans_plusplus(self, weights: Array, first: int, draws: np.ndarray) -> Array:
        """Returns the rows that greedy k-means++ picks. The arguments are those of ``dense.kmeans_plusplus``."""
        native = self.np
        weights = normalised(weights)
        distance_steps = sparse_items.steps_for(self.backend)
        closest = native.full(len(self.rows), np.inf)
        trials = np.array([first])
        seeds = []
        for next_draws in _progress.each([*draws, np.empty(0)], "seeds"):
            trial_rows = self.rows.take(native.asarray(trials))
            closest_if_kept = distance_steps.squares(self.table, trial_rows, self.rows, self.postings)
            native.minimum(closest_if_kept, closest, out=closest_if_kept)
            masses = closest_if_kept if weights is None else closest_if_kept * weights
            best = int(masses.sum(axis=1).argmin())
            seeds.append(trials[best])
            closest = closest_if_kept[best]
            trials = _draw(self.backend.to_host(masses[best]), next_draws, otherwise=seeds[-1])
        return native.asarray(np.array(seeds, np.int64))

    def lloyd(self, weights: Array, start: Array, max_rounds: int, tolerance: float, *, narrow: bool) -> Means:
        """Makes one run. The arguments are those of ``dense.lloyd``."""
        with self.steps.keeping_threads():
            return iterate(_SparseRun(self, normalised(weights), start, tolerance, narrow), max_rounds)

    def blank_centres(self, k: int, n_features: int) -> Centres:
        stride = k if k < DOUBLES_PER_CACHE_LINE else k + -k % DOUBLES_PER_CACHE_LINE
        values = self.steps.zeros(n_features * stride + CENTRE_PADDING)
        sizes = self.np.full(k + CENTRE_PADDING, np.inf)
        return Centres(values, values[:1].copy(), sizes, self.np.zeros_like(sizes), n_features, k, stride, refined=0)

    def centres_at(self, points: Array) -> Centres:
        centres = self.blank_centres(*points.shape)
        _by_feature(centres)[...] = points.T
        return centres

    def total_weights(self, labels: Array, weights: Array, k: int) -> np.ndarray:
        """Adds the weights row by row on the host, in the order in which ``add_means`` adds them for a feature."""
        to_host = self.backend.to_host
        return np.bincount(to_host(labels), None if weights is None else to_host(weights), k).astype(np.float64)

    def add_means(self, centres: Centres, labels: Array, weights: Array, mode: int) -> np.ndarray:
        """Puts the mean of each label in its centre, and returns the total weight of each."""
        totals = self.total_weights(labels, weights, centres.n_centres)
        weights = self.np.ones(len(labels)) if weights is None else weights
        self.steps.add_means(self.postings, labels, weights, self.np.asarray(totals), centres, mode)
        return totals

    def measure(self, centres: Centres, before: Centres) -> float:
        """Sets the centres' sizes, and returns the sum of their squared shifts from ``before``."""
        shifts = self.np.empty_like(centres.sizes)
        self.steps.measure(centres, before.values, shifts)
        return float(self.backend.to_host(shifts[: centres.n_centres]).sum())

    def nearest(self, centres: Centres, given: Array | None = None) -> tuple[Array, Array]:
        """Returns each row's label, which is found unless it is ``given``, and the squared distance to that centre."""
        labels = self.np.empty(len(self.rows), np.int32) if given is None else given
        sq_distances = self.np.empty(len(self.rows))
        self.steps.assign(self.table, self.rows, centres, labels, sq_distances, int(given is not None))
        return labels, sq_distances


class _SparseRun:
    """The ``Run`` of sparse rows. It keeps two tables of centres, and each round reads one and writes the other."""

    def __init__(self, points: SparsePoints, weights: Array, start: Array, tolerance: float, narrow: bool) -> None:
        self.items: Items = points.items
        self.weights = weights
        self.n_clusters = len(start)
        self.n_rounds = 0
        self._points = points
        self._tolerance = tolerance
        self._mode = REPLACE_IN_FLOAT32 if narrow else REPLACE
        self._centres = points.centres_at(start)
        self._spare = points.blank_centres(*start.shape)
        self._assignment: tuple[Array, Array]
        self._centres_moved = True
        points.measure(self._centres, self._centres)

    def advance(self, most_rounds: int) -> Outcome:
        self._assignment = self._points.nearest(self._centres)
        self.n_rounds += 1
        return self._average()

    def _average(self) -> Outcome:
        before, after = self._centres, self._spare
        labels, _ = self._assignment
        _by_feature(after)[self._points.table.n_features :] = 0  # No row stores these features.
        empty = np.flatnonzero(self._points.add_means(after, labels, self.weights, self._mode) == 0)
        for centre in empty.tolist():
            _by_feature(after)[:, centre] = _by_feature(before)[:, centre]
        shift = self._points.measure(after, before)
        self._centres, self._spare = after, before
        self._centres_moved = shift > 0
        return Outcome(not shift > self._tolerance, len(empty))

    def assignment(self) -> tuple[Array, Array]:
        return self._assignment

    def move(self, rows: Array, labels: Array) -> None:
        self._assignment[0][rows] = labels
        self._average()
        self._centres_moved = True

    def finish(self) -> Means:
        labels, sq_distances = self._points.nearest(self._centres) if self._centres_moved else self._assignment
        totals = self._points.total_weights(labels, self.weights, self.n_clusters)
        return Means(_by_feature(self._centres).T, labels, sq_distances, self.n_rounds, int((totals == 0).sum()))


def _draw(masses: np.ndarray, draws: np.ndarray, otherwise: int) -> np.ndarray:
    """Returns a row for each random number in [0, 1), in proportion to its mass, or ``otherwise`` if all are 0."""
    ends = np.cumsum(masses)
    if not ends[-1] > 0:
        return np.full(len(draws), otherwise)
    last_with_mass = np.searchsorted(ends, ends[-1])
    return np.minimum(np.searchsorted(ends, draws * ends[-1], side="right"), last_with_mass)


def _by_feature(centres: Centres) -> Array:
    """Returns a (features, k) view of the centres."""
    return centres.values[:-CENTRE_PADDING].reshape(-1, centres.stride)[:, : centres.n_centres]


def _steps_for(backend: Backend) -> SparseCentreSteps:
    """Imports the device's code only now, so that importing the library loads neither Numba nor CuPy."""
    if backend.is_gpu:
        from gpuclust._engine.kmeans.cuda.sparse_steps import CudaSparseCentreSteps

        return CudaSparseCentreSteps(backend)
    from gpuclust._engine.kmeans.cpu.sparse_steps import CpuSparseCentreSteps

    return CpuSparseCentreSteps()
