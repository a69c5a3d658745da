"""The KL divergence, against worked values and the dense float64 version."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.uncertain import UncertainObjects, kl_divergence
from tests import dense_uncertain as dense


def on(backend, objects, weights=None, discrete=False):
    weights = None if weights is None else [backend.asarray(w) for w in weights]
    return UncertainObjects([backend.asarray(x) for x in objects], weights=weights, discrete=discrete)


def divergence(backend, objects, weights=None, discrete=False, **settings):
    return backend.to_host(kl_divergence(on(backend, objects, weights, discrete), **settings))


def ragged(d, dtype=np.float64, counts=(1, 2, 3, 4, 5, 31, 33, 70, 9), seed=0):
    rng = np.random.default_rng(seed)
    objects = [(rng.normal(size=(s, d)) * rng.uniform(0.3, 2, d) + rng.normal(size=d)).astype(dtype) for s in counts]
    return objects, [rng.uniform(0.1, 3, s) for s in counts]


def assert_matches(found, expected):
    tolerance = 1e-5 if found.dtype == np.float32 else 1e-10
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def test_worked_values(backend):
    found = divergence(backend, [[0, 0, 1, 1], [0, 1, 2, 2]], discrete=True)
    assert_allclose(found, [[0, 0.516436], [0.968836, 0]], atol=1e-6)
    objects = [[0, 1, 2], [1, 3, 5, 7], [4, 4]]
    expected = [[0, 0.438031, 17.042653], [5.611692, 0, 15.290212], [6.937160, 3.244543, 0]]
    assert_allclose(divergence(backend, objects), expected, atol=1e-6)
    assert divergence(backend, objects, smoothing=0)[0, 2] == pytest.approx(297.327764, abs=1e-6)
    assert divergence(backend, objects, leave_one_out=False)[0, 1] == pytest.approx(1.197270, abs=1e-6)
    objects = [[[0, 0], [1, 0], [2, 0]], [[1, 0], [2, 5], [3, np.nan], [4, 1]]]
    assert_allclose(divergence(backend, objects, [[1, 2, 1], [1, 1, 9, 2]]), [[0, 3.186011], [9.199517, 0]], atol=1e-6)


@pytest.mark.sanitize
@pytest.mark.parametrize(("d", "dtype"), [(3, np.float32), (30, np.float32), (2, np.float64)])
@pytest.mark.parametrize("settings", [{}, {"smoothing": 0}, {"smoothing": 0.3, "leave_one_out": False}], ids=str)
def test_ragged_weighted_objects_match_the_dense_version(backend, d, dtype, settings):
    objects, weights = ragged(d, dtype)
    found = divergence(backend, objects, weights, **settings)
    assert found.dtype == dtype
    assert_matches(found, dense.continuous(objects, weights, **settings))
    assert_array_equal(found.diagonal(), 0)
