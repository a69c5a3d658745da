"""KL divergence between kernel density estimates, exactly: one exponential per pair of samples.

With C[i, j] the mean log estimate of object j at the samples of object i, the divergence is max(0, H[i] - C[i, j]).
``docs/kl-divergence.md`` has the formulas.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.indexing import ceil_div, cut_runs
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.remote import even_bounds, fill_lines
from gpuclust._engine.uncertain.kde import NORM, QUAD, Estimates, LogDensity
from gpuclust._engine.uncertain.samples import Clouds, bounds_of, maxima, moments, owners_of, totals
from gpuclust._engine.uncertain.steps import cloud_steps

LN2 = math.log(2)
FARTHEST = 1e12
"""In units. Only a sample that the units were not learned from can lie farther, and its square could overflow."""
PLAIN_FEATURES = {4: 8, 8: 64}
"""By item size: with more features, most plain sums would be too small to trust."""


def learn_units(backend: Backend, clouds: Clouds) -> np.ndarray:
    """(2, d) on the host: each feature's origin, and its unit W, which is 0 if the feature is constant."""
    low, high, _ = backend.extent(clouds.samples)
    origins = np.clip(0.0, low, high)  # subtracting these can neither overflow nor lose digits
    reach = np.maximum(high - origins, origins - low)
    units, varying = np.stack([origins, reach]), reach > 0
    if varying.any():
        variances = moments(backend, in_units(backend, clouds, units), owners_of(backend, clouds.bounds))[1]
        spread = np.sqrt(backend.to_host(variances.mean(axis=0)))
        reach = reach[varying]
        span = (high - origins)[varying] / reach + (origins - low)[varying] / reach
        with np.errstate(over="ignore"):
            unit = np.where(spread > 1e-9 * span, spread, span) * reach
        units[1, varying] = unit.clip(np.finfo(np.float64).smallest_subnormal, np.finfo(np.float64).max)
    return units


def in_units(backend: Backend, clouds: Clouds, units: np.ndarray) -> Clouds:
    """The features that vary, in float64."""
    xp, kept = backend.np, np.flatnonzero(units[1])
    samples = clouds.samples if len(kept) == units.shape[1] else clouds.samples.take(xp.asarray(kept), axis=1)
    origins, unit = xp.asarray(units[:, kept])
    with np.errstate(over="ignore"):
        scaled = samples - origins
        scaled /= unit
    return clouds._replace(samples=xp.ascontiguousarray(xp.clip(scaled, -FARTHEST, FARTHEST, out=scaled)))


class Densities(NamedTuple):
    """The estimates of a set of objects, and what drives a pass over them."""

    estimates: Estimates
    bounds: np.ndarray  # a host copy of theirs
    plain: bool

    @property
    def size(self) -> int:
        return len(self.bounds) - 1


def estimate(backend: Backend, clouds: Clouds, smoothing: float, dtype: np.dtype) -> Densities:
    """For clouds in units. Each estimate depends on its own cloud alone."""
    xp, n, d = backend.np, clouds.size, clouds.samples.shape[1]
    owners, weights = owners_of(backend, clouds.bounds), clouds.weights
    means, variances, z = moments(backend, clouds, owners)
    sigmas = xp.maximum(xp.sqrt(variances), 0.1)
    shrink = 1.06 * totals(backend, weights * weights, owners, n, clouds.bounds) ** 0.2  # Silverman's h / sigma
    to_width = math.sqrt(2 * LN2)
    widths = sigmas * (shrink * to_width)[:, None]
    scales = 1 / widths
    z *= scales.take(owners, axis=0)

    heaviest = maxima(backend, weights, owners, n)
    kernel = math.log2(1 - smoothing) + xp.log2(heaviest) - d * xp.log2(shrink * math.sqrt(2 * math.pi))
    tail = (math.log2(smoothing) if smoothing else -math.inf) - d * math.log2(math.pi)
    zeros = xp.zeros((n, d))
    radii = xp.sqrt(maxima(backend, backend.sq_residuals(z, owners, zeros, zeros), owners, n))
    terms = kernel - xp.log2(sigmas).sum(axis=1), tail - kernel, (shrink * to_width) ** 2, radii, -xp.log2(heaviest)

    counts = np.diff(clouds.bounds)
    bounds = bounds_of(ceil_div(counts, QUAD) * QUAD)
    homes = owners_of(backend, bounds)
    sources = xp.arange(len(homes)) + xp.asarray(clouds.bounds[:-1] - bounds[:-1]).take(homes)
    last = xp.asarray(clouds.bounds[1:] - 1).take(homes)
    real, sources = sources <= last, xp.minimum(sources, last)
    weights = weights.take(sources)
    points = xp.empty((len(homes), d + 1), dtype)
    points[:, :d] = z.take(sources, axis=0)
    points[:, d] = xp.where(real, xp.log2(weights / heaviest.take(homes)), -np.inf)
    fields = points, weights * real, xp.asarray(bounds), means, scales, widths, xp.stack(terms, axis=1), d
    return Densities(Estimates(*fields), bounds, smoothing > 0 and d <= PLAIN_FEATURES[dtype.itemsize])


class _Pass:
    """The samples of some objects, cut into pieces whose totals compiled code finds."""

    def __init__(self, backend: Backend, rows: Densities) -> None:
        self.backend, self.rows = backend, rows
        self.starts, owners = cut_runs(rows.bounds, cloud_steps(backend).piece_length)
        self.bounds = np.searchsorted(owners, np.arange(rows.size + 1))  # of each object's pieces
        by_length = np.argsort(-np.diff(self.starts), kind="stable")
        starts, owners, by_length = map(backend.np.asarray, (self.starts, owners, by_length))
        self.job = LogDensity(starts, owners, by_length, len(owners), plain=int(rows.plain))

    def run(self, columns: Densities, **settings: Array) -> Array:
        job = self.job._replace(**settings)
        job = job._replace(out=self.backend.np.zeros((job.n_pieces, job.n_columns)))
        cloud_steps(self.backend).log_density(self.rows.estimates, columns.estimates, job, self.starts, columns.bounds)
        if job.n_pieces == self.rows.size:
            return job.out
        return self.backend.group_totals(job.out, job.owners, self.rows.size, bounds=self.bounds)


def own_log_densities(backend: Backend, densities: Densities, leave_one_out: bool) -> Array:
    """H, to base 2, in float64."""
    settings = {"omit": 1, "boosts": _boosts(backend, densities)} if leave_one_out else {}
    return _Pass(backend, densities).run(densities, own=1, **settings)[:, 0] + densities.estimates.terms[:, NORM]


def _boosts(backend: Backend, densities: Densities) -> Array:
    xp, weights, owners = backend.np, densities.estimates.weights, owners_of(backend, densities.bounds)
    heavy = weights > 0.75  # for these, 1 - weight could cancel
    light = totals(backend, weights * ~heavy, owners, densities.size, densities.bounds)
    rest = xp.where(heavy, light.take(owners), 1 - weights)
    return -xp.log2(xp.where(rest > 0, rest, 1.0))


def fill_divergences(backend: Backend, rows: Densities, columns: Densities, leave_one_out: bool, out: Array) -> None:
    """Work space is a block of columns, with a line per piece."""
    visit, own = _Pass(backend, rows), own_log_densities(backend, rows, leave_one_out)

    def fill(first: int, end: int, lines: Array) -> None:
        cross = visit.run(columns, first_column=first, n_columns=end - first)
        cross += columns.estimates.terms[first:end, NORM]
        backend.np.subtract(own[:, None], cross, out=cross)
        cross *= LN2
        lines[...] = backend.np.maximum(cross, 0.0, out=cross).T

    seconds = int(rows.bounds[-1]) * int(columns.bounds[-1]) * (rows.estimates.d + 4) * backend.seconds_per_work
    bounds = even_bounds(columns.size, backend.block_length(8 * visit.job.n_pieces), seconds)
    fill_lines(backend, fill, bounds, out.T, seconds=seconds, what="divergences")
