"""The scales of the continuous KL divergence: one unit for each feature, and the moments of each object.

A *wild* value, such as -9999 for "missing", would inflate both. It is left out of them, and remains a sample. Where no
value is wild, they are the plain moments. ``docs/kl-divergence.md`` has the rules.
"""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.uncertain.samples import Moments, Samples, maxima, moments, owners_of, take, totals

# These three are conventions. They lie well beyond the tails of ordinary data, and well within the usual sentinels.
WILD_AMONG_ALL = 100
"""A value is wild among all samples at this many median deviations from their median."""
WILD_IN_OBJECT = 30
"""A value is wild in its object at this many units, and this many of its median deviations, from its median."""
WIDEST_VARIANCE = 100
"""An object whose variance is over this many times the median one has no say in the unit."""

LEAST_SPREAD = 1e-9
"""Objects whose deviation is below this share of a feature's range count as points, and the range is the unit."""
FARTHEST = 1e12
"""Values beyond this many units are drawn in by a logarithm, so that their squares fit float32."""
_FLOAT64 = np.finfo(np.float64)


def learn_units(backend: Backend, samples: Samples) -> np.ndarray:
    """Returns a (2, d) host array with each feature's origin and its unit, which is 0 if the feature is constant."""
    units = _medians_and_deviations(backend, samples.values)
    varies = units[1] > 0
    if not varies.any():
        return units
    scaled = in_units(backend, samples, units)
    is_wild = abs(scaled.values) > WILD_AMONG_ALL
    variances = _moments_without(backend, scaled, owners_of(backend, samples.bounds), is_wild).variances
    spreads = np.array([_pooled_deviation(column) for column in backend.to_host(variances).T])
    low, high, _ = backend.extent(backend.np.where(is_wild, 0.0, scaled.values))
    ranges = high - low
    with np.errstate(over="ignore"):
        found = np.where(spreads > LEAST_SPREAD * ranges, np.minimum(spreads, ranges), ranges) * units[1, varies]
    units[1, varies] = found.clip(_FLOAT64.smallest_subnormal, _FLOAT64.max)
    return units


def in_units(backend: Backend, samples: Samples, units: np.ndarray) -> Samples:
    """Returns the features that vary, in float64, measured from their origins in their units."""
    native = backend.np
    kept = np.flatnonzero(units[1])
    values = samples.values if len(kept) == units.shape[1] else samples.values.take(native.asarray(kept), axis=1)
    origins, sizes = native.asarray(units[:, kept])
    scaled = _half_differences(backend, values, origins)
    with np.errstate(over="ignore"):
        scaled /= sizes
        scaled *= 2
    if float(abs(scaled).max()) > FARTHEST:
        excess = native.clip(abs(scaled) / FARTHEST, 1.0, _FLOAT64.max)
        scaled = native.clip(scaled, -FARTHEST, FARTHEST) * (1 + native.log(excess))
    return samples._replace(values=native.ascontiguousarray(scaled))


def tame_moments(backend: Backend, samples: Samples, owners: Array) -> tuple[Moments, Array]:
    """Returns the moments of objects that are in units, without the values that are wild in their own object.

    It also returns which samples have a value that is the only wild one of its object and feature.
    """
    native = backend.np
    found = moments(backend, samples, owners)
    is_lone = native.zeros(len(owners), bool)
    # A value that is far from the median is at least half as far from the mean, or else the median is.
    is_far = abs(samples.values - found.means.take(owners, axis=0)) > WILD_IN_OBJECT / 2
    is_suspect = native.zeros(samples.n_objects, bool)
    is_suspect[owners.take(native.flatnonzero(is_far) // is_far.shape[1])] = True
    suspects = np.flatnonzero(backend.to_host(is_suspect))
    if len(suspects):
        some = take(backend, samples, suspects)
        their_owners = owners_of(backend, some.bounds)
        is_wild = native.stack([_is_wild(backend, values, their_owners, some.bounds) for values in some.values.T], 1)
        found.means[is_suspect], found.variances[is_suspect] = _moments_without(backend, some, their_owners, is_wild)
        n_wild = backend.group_totals(is_wild.astype(np.float64), their_owners, len(suspects), bounds=some.bounds)
        is_lone[is_suspect.take(owners)] = (is_wild & (n_wild.take(their_owners, axis=0) == 1)).any(axis=1)
    return found, is_lone


def _half_differences(backend: Backend, values: Array, origins: Array) -> Array:
    """Halving first is exact, and keeps the difference of any two floats finite."""
    halves = backend.np.multiply(values, 0.5, dtype=np.float64)
    halves -= 0.5 * origins
    return halves


def _medians_and_deviations(backend: Backend, values: Array) -> np.ndarray:
    """Returns each feature's lower median, and the lower median of the other values' distances from it."""
    native = backend.np
    n, d = values.shape
    ranked = values.T.copy()
    ranked.sort(axis=1)
    medians = ranked[:, (n - 1) // 2].astype(np.float64)
    halves = abs(_half_differences(backend, ranked, medians[:, None]))
    halves.sort(axis=1)
    n_equal = (halves == 0).sum(axis=1)
    middle = halves[native.arange(d), (n_equal + n - 1) // 2]
    return backend.to_host(native.stack([medians, 2 * native.minimum(middle, _FLOAT64.max / 2)]))


def _pooled_deviation(variances: np.ndarray) -> float:
    positive = np.sort(variances[variances > 0])
    if not len(positive):
        return 0.0
    median = positive[(len(positive) - 1) // 2]
    return float(np.sqrt(variances[variances <= WIDEST_VARIANCE * median].mean()))


def _is_wild(backend: Backend, values: Array, owners: Array, bounds: np.ndarray) -> Array:
    deviations = abs(values - _object_medians(backend, values, owners, bounds).take(owners))
    spreads = backend.np.maximum(_object_medians(backend, deviations, owners, bounds), 1.0)
    return deviations > WILD_IN_OBJECT * spreads.take(owners)


def _object_medians(backend: Backend, values: Array, owners: Array, bounds: np.ndarray) -> Array:
    native = backend.np
    order = values.argsort()
    ranked = values.take(order.take(native.argsort(owners.take(order), kind="stable")))
    doubled_middles = native.asarray(bounds[:-1] + bounds[1:] - 1)
    return (ranked.take(doubled_middles // 2) + ranked.take((doubled_middles + 1) // 2)) / 2


def _moments_without(backend: Backend, samples: Samples, owners: Array, is_wild: Array) -> Moments:
    """An object whose every value of a feature is wild merely lies far away, and keeps them all."""
    if not bool(is_wild.any()):
        return moments(backend, samples, owners)
    native = backend.np
    n = samples.n_objects
    by_feature = []
    for values, is_marked in zip(samples.values.T, is_wild.T, strict=True):
        stand_ins = maxima(backend, native.where(is_marked, -np.inf, values), owners, n).take(owners)
        is_left_out = is_marked & (stand_ins > -np.inf)
        weights = native.where(is_left_out, 0.0, samples.weights)
        weights /= totals(backend, weights, owners, n, samples.bounds).take(owners)
        tame = native.where(is_left_out, stand_ins, values)  # Even without weight, a wild value could cost digits.
        by_feature.append(moments(backend, Samples(tame[:, None], weights, samples.bounds), owners))
    means, variances = zip(*by_feature, strict=True)
    return Moments(native.hstack(means), native.hstack(variances))
