"""Clouds of weighted samples, one cloud to an uncertain object."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.vectors import group_minima


class Clouds(NamedTuple):
    samples: Array  # (N, d), C-contiguous and finite, cloud after cloud
    weights: Array  # float64 and positive; those of a cloud add up to 1
    bounds: np.ndarray  # on the host: where each cloud starts, and N

    @property
    def size(self) -> int:
        return len(self.bounds) - 1


def bounds_of(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts)])


def owners_of(backend: Backend, bounds: np.ndarray) -> Array:
    """For each entry, the number of the run that holds it. No run is empty."""
    starts = backend.np.zeros(int(bounds[-1]), np.int64)
    starts[backend.np.asarray(bounds[1:-1])] = 1
    return starts.cumsum()


def totals(backend: Backend, values: Array, owners: Array, n: int, bounds: np.ndarray | None = None) -> Array:
    """The float64 total of a vector's entries for each of n owners. ``bounds`` are those of sorted owners."""
    return backend.group_totals(backend.np.ascontiguousarray(values).reshape(-1, 1), owners, n, bounds=bounds)[:, 0]


def maxima(backend: Backend, values: Array, owners: Array, n: int) -> Array:
    """The highest of a float64 vector's entries for each of n owners."""
    return -group_minima(backend, -values, owners, n)


def pooled(backend: Backend, sets: list[Clouds]) -> Clouds:
    if len(sets) == 1:
        return sets[0]
    samples, weights, bounds = zip(*sets, strict=True)
    counts = np.concatenate([np.diff(each) for each in bounds])
    return Clouds(backend.np.concatenate(samples), backend.np.concatenate(weights), bounds_of(counts))


def take(backend: Backend, clouds: Clouds, indices: np.ndarray) -> Clouds:
    xp, bounds = backend.np, bounds_of(np.diff(clouds.bounds)[indices])
    rows = xp.arange(int(bounds[-1])) + xp.asarray(clouds.bounds[indices] - bounds[:-1])[owners_of(backend, bounds)]
    return Clouds(clouds.samples.take(rows, axis=0), clouds.weights.take(rows), bounds)


def moments(backend: Backend, clouds: Clouds, owners: Array) -> tuple[Array, Array, Array]:
    """In float64: each cloud's means and variances, and each sample less its cloud's mean."""
    samples, weights, bounds = clouds
    firsts = samples.take(backend.np.asarray(bounds[:-1]), axis=0).astype(np.float64)
    # Measured from one of its own samples, a cloud of equal values has a variance of exactly 0.
    means = firsts + backend.group_totals(samples, owners, clouds.size, weights, firsts, bounds)
    residuals = samples - means.take(owners, axis=0)
    with np.errstate(over="ignore"):
        squares = residuals * residuals
    return means, backend.group_totals(squares, owners, clouds.size, weights, bounds=bounds), residuals
