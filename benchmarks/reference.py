"""What the checks of every topic share: float64 distances from SciPy, for a sample of the rows."""

from functools import cache

import numpy as np
from scipy.spatial.distance import cdist

SAMPLE_ROWS = 24


def to_host(array):
    return array.get() if hasattr(array, "get") else np.asarray(array)


def tolerance(data):
    """Ten times what the library promises for a sum, since an exponential or a ratio magnifies rounding."""
    return 1e-4 if data.dtype == "float32" else 1e-9


def require(condition, message):
    if not condition:
        raise AssertionError(message)


def require_close(what, actual, expected, rtol, atol=0.0):
    actual, expected = to_host(actual), np.asarray(expected)
    require(actual.shape == expected.shape, f"{what} has shape {actual.shape}, expected {expected.shape}")
    wrong = ~np.isclose(actual, expected, rtol=rtol, atol=atol)
    require(not wrong.any(), f"{what} is {actual[wrong][:3]}, expected {expected[wrong][:3]} ({wrong.sum()} wrong)")


def sample_rows(data):
    """The first row, the last, and some at random."""
    return np.r_[0, data.n - 1, np.random.default_rng(2).choice(data.n, SAMPLE_ROWS - 2, replace=False)]


def scipy_name(metric):
    return "cityblock" if metric == "manhattan" else metric


def distances_from(data, rows, metric="euclidean", **options):
    """The given rows of the distance matrix: (len(rows), n)."""
    X = _widened(data)
    distances = cdist(X[rows], X, scipy_name(metric), **options)
    distances[np.arange(len(rows)), rows] = 0
    return distances


@cache
def pair_distances(data, metric="euclidean", **options):
    """Distances of 200,000 independent random pairs of different rows."""
    X, rng = _widened(data), np.random.default_rng(3)
    first = rng.integers(data.n, size=(8_000, 25))
    second = (first + rng.integers(1, data.n, size=first.shape)) % data.n
    blocks = (cdist(X[i], X[j], scipy_name(metric), **options) for i, j in zip(first, second, strict=True))
    return np.concatenate([block.diagonal().copy() for block in blocks])


def _widened(data):
    return data.host_X if data.dtype == "bool" else data.host_X.astype(np.float64, copy=False)
