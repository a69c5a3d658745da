"""Kernel density estimates of uncertain objects, and their mean logarithms at the samples of other objects.

Logarithms are to base 2, for which both devices have their quickest exponential.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.indexing import ceil_div, cut_runs
from gpuclust._engine.device.structs import Array
from gpuclust._engine.uncertain.compiled import compiled_for
from gpuclust._engine.uncertain.samples import Samples, bounds_of, maxima, owners_of, totals
from gpuclust._engine.uncertain.scales import tame_moments
from gpuclust._engine.uncertain.structs import POINT_GROUP, Estimates, LogDensity

LN2 = math.log(2)
LEAST_DEVIATION = 0.1
"""The floor of an object's deviation, in units. It is a convention that keeps a constant feature's density finite."""
PLAIN_FEATURES = {4: 8, 8: 64}
"""By item size: with more features, most plain sums would be too small to trust. The limits are guesses."""


class Densities(NamedTuple):
    """The estimates of a set of objects, and what the host needs to plan a pass over them."""

    estimates: Estimates
    bounds: np.ndarray  # A host copy of theirs.
    plain: bool  # See `LogDensity.plain`.

    @property
    def n_objects(self) -> int:
        return len(self.bounds) - 1

    @property
    def n_points(self) -> int:
        return int(self.bounds[-1])


def estimate(backend: Backend, samples: Samples, smoothing: float, dtype: np.dtype) -> Densities:
    """Returns the estimates of objects that are in units. Each depends on its own object alone."""
    native = backend.np
    n = samples.n_objects
    d = samples.values.shape[1]
    owners = owners_of(backend, samples.bounds)
    (means, variances), is_lone_and_wild = tame_moments(backend, samples, owners)
    deviations = native.maximum(native.sqrt(variances), LEAST_DEVIATION)
    silverman = 1.06 * totals(backend, samples.weights**2, owners, n, samples.bounds) ** 0.2  # Bandwidth / deviation.
    width_ratios = silverman * math.sqrt(2 * LN2)  # At one width from its point, a kernel has fallen to a half.
    widths = deviations * width_ratios[:, None]
    scales = 1 / widths
    z = samples.values - means.take(owners, axis=0)
    z *= scales.take(owners, axis=0)

    heaviest = maxima(backend, samples.weights, owners, n)
    log_kernel = math.log2(1 - smoothing) + native.log2(heaviest) - d * native.log2(silverman * math.sqrt(2 * math.pi))
    log_cauchy = (math.log2(smoothing) if smoothing else -math.inf) - d * math.log2(math.pi)
    zeros = native.zeros((n, d))
    points = native.empty((len(z), d + 1), dtype)
    points[:, :d] = z
    points[:, d] = native.log2(samples.weights / heaviest.take(owners))
    if smoothing:
        # Its own object explains such a sample by the tail alone. Another object with the same sentinel would explain
        # it far better by a kernel, and so seem closer than it is.
        points[:, d] = native.where(is_lone_and_wild, -np.inf, points[:, d])
    points, weights, bounds = _padded(backend, points, samples.weights, owners, np.diff(samples.bounds))
    estimates = Estimates(
        points=points,
        weights=weights,
        bounds=native.asarray(bounds),
        means=means,
        scales=scales,
        widths=widths,
        log_norms=log_kernel - native.log2(deviations).sum(axis=1),
        log_tails=log_cauchy - log_kernel,
        stretches=width_ratios**2,
        radii=native.sqrt(maxima(backend, backend.sq_residuals(z, owners, zeros, zeros), owners, n)),
        log_masses=-native.log2(heaviest),
        d=d,
    )
    return Densities(estimates, bounds, plain=smoothing > 0 and d <= PLAIN_FEATURES[dtype.itemsize])


def some_samples(backend: Backend, densities: Densities, is_kept: Array) -> Densities:
    """Returns row objects that have only these of their samples, each with its old weight. They serve as no columns."""
    native = backend.np
    estimates = densities.estimates
    places = native.flatnonzero(estimates.weights)[is_kept]
    owners = owners_of(backend, densities.bounds).take(places)
    counts = np.bincount(backend.to_host(owners), minlength=densities.n_objects)
    points, weights, bounds = _padded(backend, estimates.points[places], estimates.weights[places], owners, counts)
    estimates = estimates._replace(points=points, weights=weights, bounds=native.asarray(bounds))
    return Densities(estimates, bounds, densities.plain)


def _padded(
    backend: Backend, points: Array, weights: Array, owners: Array, counts: np.ndarray
) -> tuple[Array, Array, np.ndarray]:
    """Gives each object one or more whole groups of points, by adding weightless ones at its mean."""
    native = backend.np
    bounds = bounds_of(np.maximum(ceil_div(counts, POINT_GROUP), 1) * POINT_GROUP)
    places = native.arange(len(points)) + native.asarray(bounds - bounds_of(counts)).take(owners)
    padded_points = native.zeros((int(bounds[-1]), points.shape[1]), points.dtype)
    padded_points[:, -1] = -np.inf
    padded_points[places] = points
    padded_weights = native.zeros(len(padded_points))
    padded_weights[places] = weights
    return padded_points, padded_weights, bounds


class Pieces:
    """The samples of some row objects, cut into the pieces whose totals compiled code finds.

    By default it holds every object once. With ``partners`` it holds object ``objects[k]`` for column ``partners[k]``.
    """

    def __init__(
        self, backend: Backend, rows: Densities, objects: np.ndarray | None = None, partners: np.ndarray | None = None
    ) -> None:
        self.backend = backend
        self.rows = rows
        objects = np.arange(rows.n_objects) if objects is None else objects
        bounds = bounds_of(np.diff(rows.bounds)[objects])
        cuts, entries = cut_runs(bounds, compiled_for(backend).PIECE_LENGTH)
        starts = cuts[:-1] + (rows.bounds[objects] - bounds[:-1])[entries]
        self._lengths = np.diff(cuts)
        self._entries = backend.np.asarray(entries)
        self._entry_bounds = np.searchsorted(entries, np.arange(len(objects) + 1))
        self._partners = None if partners is None else partners[entries]
        # Fields that go unread hold some array of their type, as a null pointer would compile the kernel again.
        self._job = LogDensity(
            starts=backend.np.asarray(starts),
            ends=backend.np.asarray(starts + self._lengths),
            owners=backend.np.asarray(objects[entries]),
            partners=self._entries if partners is None else backend.np.asarray(self._partners),
            by_length=backend.np.asarray(np.argsort(-self._lengths, kind="stable")),
            n_pieces=len(starts),
            paired=int(partners is not None),
            first_column=0,
            n_columns=1,
            omit=0,
            boosts=rows.estimates.weights,
            plain=int(rows.plain),
            out=None,
        )

    def __len__(self) -> int:
        return len(self._lengths)

    def at_columns(self, columns: Densities, first: int, end: int) -> Array:
        """Returns, for each object and each column in a range, the sum that ``LogDensity`` describes."""
        job = self._job._replace(first_column=first, n_columns=end - first)
        return self._run(columns, job, np.diff(columns.bounds[first : end + 1]))

    def at_partners(self, columns: Densities, boosts: Array | None = None) -> Array:
        """Returns the same for each object and its partner. With ``boosts`` each sample is left out of its object."""
        job = self._job if boosts is None else self._job._replace(omit=1, boosts=boosts)
        return self._run(columns, job, np.diff(columns.bounds)[self._partners])[:, 0]

    def _run(self, columns: Densities, job: LogDensity, column_sizes: np.ndarray) -> Array:
        backend = self.backend
        job = job._replace(out=backend.np.zeros((job.n_pieces, job.n_columns)))
        compiled_for(backend).log_density(
            backend, self.rows.estimates, columns.estimates, job, self._lengths, column_sizes
        )
        n_entries = len(self._entry_bounds) - 1
        if job.n_pieces == n_entries:
            return job.out
        return backend.group_totals(job.out, self._entries, n_entries, bounds=self._entry_bounds)


def own_log_densities(backend: Backend, densities: Densities, leave_one_out: bool) -> Array:
    """Returns H in float64: the mean log density of each object at its own samples."""
    every = np.arange(densities.n_objects)
    boosts = _boosts(backend, densities) if leave_one_out else None
    return Pieces(backend, densities, every, every).at_partners(densities, boosts) + densities.estimates.log_norms


def _boosts(backend: Backend, densities: Densities) -> Array:
    """Returns for each sample minus the log of the weight of its object's other samples, or 0 if it is alone."""
    native = backend.np
    weights = densities.estimates.weights
    owners = owners_of(backend, densities.bounds)
    is_heavy = weights > 0.75  # For these, 1 - weight could cancel.
    light_totals = totals(backend, weights * ~is_heavy, owners, densities.n_objects, densities.bounds)
    others = native.where(is_heavy, light_totals.take(owners), 1 - weights)
    return -native.log2(native.where(others > 0, others, 1.0))
