"""The weighted samples of a set of uncertain objects, and their moments."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.vectors import group_minima


class Samples(NamedTuple):
    values: Array  # (N, d): C-contiguous and finite, object after object.
    weights: Array  # (N,): float64 and positive. Those of an object add up to 1.
    bounds: np.ndarray  # On the host: where each object starts, and then N.

    @property
    def n_objects(self) -> int:
        return len(self.bounds) - 1


class Moments(NamedTuple):
    """The weighted moments of each object, as (n, d) arrays of float64."""

    means: Array
    variances: Array


def bounds_of(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts)])


def owners_of(backend: Backend, bounds: np.ndarray) -> Array:
    """Returns for each entry the number of the run that holds it. No run may be empty."""
    is_start = backend.np.zeros(int(bounds[-1]), np.int64)
    is_start[backend.np.asarray(bounds[1:-1])] = 1
    return is_start.cumsum()


def totals(backend: Backend, values: Array, owners: Array, n: int, bounds: np.ndarray | None = None) -> Array:
    """Returns the float64 total of a vector's entries for each of n owners. Give ``bounds`` if those are sorted."""
    return backend.group_totals(backend.np.ascontiguousarray(values).reshape(-1, 1), owners, n, bounds=bounds)[:, 0]


def maxima(backend: Backend, values: Array, owners: Array, n: int) -> Array:
    """Returns the highest of a float64 vector's entries for each of n owners."""
    return -group_minima(backend, -values, owners, n)


def pooled(backend: Backend, first: Samples, second: Samples) -> Samples:
    """Returns the objects of both sets, or the one set if it is given twice."""
    if first is second:
        return first
    return Samples(
        backend.np.concatenate([first.values, second.values]),
        backend.np.concatenate([first.weights, second.weights]),
        np.append(first.bounds, first.bounds[-1] + second.bounds[1:]),
    )


def take(backend: Backend, samples: Samples, objects: np.ndarray) -> Samples:
    native = backend.np
    bounds = bounds_of(np.diff(samples.bounds)[objects])
    shifts = native.asarray(samples.bounds[objects] - bounds[:-1])
    rows = native.arange(int(bounds[-1])) + shifts[owners_of(backend, bounds)]
    return Samples(samples.values.take(rows, axis=0), samples.weights.take(rows), bounds)


def moments(backend: Backend, samples: Samples, owners: Array) -> Moments:
    values, weights, bounds = samples
    firsts, shifts = _means_from_firsts(backend, samples, owners)
    means = firsts + shifts
    squares = values - means.take(owners, axis=0)
    with np.errstate(over="ignore"):
        squares *= squares
    return Moments(means, backend.group_totals(squares, owners, samples.n_objects, weights, bounds=bounds))


def means_and_total_variances(backend: Backend, samples: Samples) -> tuple[Array, Array]:
    """Returns each object's means and the sum of its variances. Unlike ``moments`` it does not copy the samples."""
    values, weights, bounds = samples
    owners = owners_of(backend, bounds)
    firsts, shifts = _means_from_firsts(backend, samples, owners)
    squares = backend.sq_residuals(values, owners, firsts, shifts)
    variances = backend.group_totals(squares[:, None], owners, samples.n_objects, weights, None, bounds)
    return firsts + shifts, variances[:, 0]


def _means_from_firsts(backend: Backend, samples: Samples, owners: Array) -> tuple[Array, Array]:
    """Returns each object's first sample, and its mean less that. Equal values then have a variance of exactly 0."""
    values, weights, bounds = samples
    firsts = values.take(backend.np.asarray(bounds[:-1]), axis=0).astype(np.float64)
    return firsts, backend.group_totals(values, owners, samples.n_objects, weights, firsts, bounds)
