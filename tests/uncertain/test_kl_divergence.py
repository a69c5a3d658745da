"""The KL divergence, against worked values and the dense float64 version."""

import signal
import sys
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy, gaussian_kde

import gpuclust
from gpuclust._engine.uncertain import kl_discrete, lattice
from gpuclust._input import arrays_for
from gpuclust.uncertain import UncertainObjects, kl_divergence
from gpuclust.uncertain._divergence import divergences, divergences_to_fitted
from tests.support import dense_divergence as dense
from tests.support.datasets import station_days
from tests.support.uncertain_objects import gaussian_objects, on_device

ROUTES = [{}, {"approximate": True}, {"discrete": True}]


def divergence(backend, objects, weights=None, discrete=False, **options):
    return backend.to_host(kl_divergence(on_device(backend, objects, weights, discrete), **options))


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


def test_a_value_that_one_object_lacks_costs_what_the_smoothing_states(backend):
    found = divergence(backend, [[0, 0, 1, 1], [0, 1, 2, 2]], discrete=True, smoothing=3e-15)
    assert_allclose([found[0, 1], found[1, 0]], [0.693147, np.log(0.5) / 2 + np.log(0.5 / 1e-15) / 2], rtol=1e-6)


def test_a_density_that_underflows_keeps_its_logarithm(backend):
    """Two equal samples are a Gaussian, and 50 bandwidths away its log density is 1,250 below that at its peak."""
    objects = [np.zeros(2), np.array([-1.0, 1.0])]
    bandwidth = 1.06 * 0.1 * np.sqrt(1 / 3) * 2**-0.2  # a tenth of the root of the mean variance stands in for 0
    found = divergence(backend, [*objects, np.full(2, 50 * bandwidth)], smoothing=0)
    assert found[2, 0] == pytest.approx(1250, rel=1e-10)


@pytest.mark.kernels
@pytest.mark.parametrize(("d", "dtype"), [(3, np.float32), (30, np.float32), (2, np.float64)])
@pytest.mark.parametrize("options", [{}, {"smoothing": 0}, {"smoothing": 0.3, "leave_one_out": False}], ids=str)
def test_ragged_weighted_objects_match_the_dense_version(backend, d, dtype, options):
    objects, weights = ragged(d, dtype)
    found = divergence(backend, objects, weights, **options)
    assert found.dtype == dtype
    assert_matches(found, dense.continuous(objects, weights, **options))
    assert_array_equal(found.diagonal(), 0)


def test_one_feature_matches_scipy():
    X = gaussian_objects(4, 50, 1).astype(float)[..., 0]
    estimates = [gaussian_kde(x, 1.06 * 50**-0.2 * x.std() / x.std(ddof=1)) for x in X]
    cross = np.array([[estimate.logpdf(x).mean() for estimate in estimates] for x in X])
    found = kl_divergence(X[..., None], smoothing=0, leave_one_out=False)
    assert_matches(found, (cross.diagonal()[:, None] - cross).clip(0))


@pytest.mark.parametrize(("d", "dtype"), [(3, np.float32), (2, np.float64)])
@pytest.mark.parametrize("smoothing", [1e-6, 1e-300, 0])
def test_far_flat_and_lopsided_objects_match_the_dense_version(engine_backend, d, dtype, smoothing):
    """Their plain sums underflow, or are skipped beside the tail."""
    objects, weights = ragged(d, dtype, (6, 6, 7, 8, 9, 10, 5, 2))
    objects[0][:] = objects[0][0]
    objects[1][:, 0] = 0
    objects[2] += 12
    objects[3] += 1e4
    objects[4][0] += 30
    weights[5][0], weights[6][1], weights[7][1] = 1e18, 1e-30, 1e-12
    found = divergence(engine_backend, objects, weights, smoothing=smoothing)
    assert_matches(found, dense.continuous(objects, weights, smoothing))


def test_objects_of_many_pieces_and_runs(engine_backend):
    objects, weights = ragged(3, np.float32, (1100, 3, 300))
    assert_matches(divergence(engine_backend, objects, weights), dense.continuous(objects, weights))


def test_shifting_rescaling_and_constant_features_change_nothing(engine_backend):
    objects = [np.round(x * 64) for x in ragged(2)[0]]
    expected = dense.continuous(objects)
    for scale, shift in ([1e-300, -1e300], 0), ([3, 1], [2.0**50, -1e9]), (1.7e308 / abs(np.vstack(objects)).max(), 0):
        moved = [np.c_[x * scale + shift, np.full(len(x), 0.1)] for x in objects]
        assert_matches(divergence(engine_backend, moved), expected)


def test_objects_without_spread(engine_backend):
    points = [np.tile([x, 0.1 * x], (s, 1)) for x, s in [(0, 1), (1, 3), (7, 2), (7, 2)]]
    assert_matches(divergence(engine_backend, points), dense.continuous(points))
    for options in ROUTES:
        assert_array_equal(divergence(engine_backend, [np.ones((3, 2)), np.ones((1, 2))], **options), 0)
    assert_array_equal(divergence(engine_backend, ragged(2)[0][-1:]), [[0]])


@pytest.mark.parametrize("n_values", [2, 12, 10**6])
def test_discrete_objects_match_the_dense_version(backend, n_values):
    """With more values, lines move from the table to the lists, and then are not shared at all."""
    rng = np.random.default_rng(0)
    objects = [rng.integers(n_values, size=(s, 2)) * rng.integers(2, size=(s, 1)) for s in rng.integers(1, 12, 70)]
    weights = [rng.uniform(0.1, 1, len(x)) for x in objects]
    found = divergence(backend, [*objects, objects[0][::-1]], [*weights, weights[0][::-1]], True, smoothing=0.01)
    assert_matches(found[:70, :70], dense.discrete(objects, weights, 0.01))
    assert found[0, 70] == found[70, 0] == 0


def test_discrete_objects_match_scipy_and_stay_finite_with_hardly_any_smoothing():
    objects = UncertainObjects([[0.0, 1], [-0.0, 1, 2, 2]], discrete=True)
    for smoothing in 1e-12, 5e-324:
        found = kl_divergence(objects, smoothing=smoothing)
        assert found[0, 1] == pytest.approx(entropy([0.5, 0.5, 0], [0.25, 0.25, 0.5]))
        assert found[1, 0] == pytest.approx(0.5 * (np.log(0.75) - np.log(smoothing)))


def test_values_of_many_features_are_numbered_without_overflow(engine_backend):
    rows = np.random.default_rng(0).integers(3, size=(20, 90))[np.arange(50) % 20]
    codes, count = kl_discrete.number_values(engine_backend.engine, engine_backend.asarray(rows * 1.0))
    assert count == 20
    assert_array_equal(engine_backend.to_host(codes), np.unique(rows, axis=0, return_inverse=True)[1].ravel())


def test_two_sets_match_their_text_whatever_its_order(backend):
    words, codes = np.array(["tea", "jam", "egg", "oat"]), [[0, 0, 1], [1, 2], [3, 2, 2], [1, 0]]
    first, second = (UncertainObjects([words[c] for c in part], discrete=True) for part in (codes[:2], codes[2:]))
    first.samples, first.weights = backend.asarray(first.samples), backend.asarray(first.weights)
    assert_matches(backend.to_host(kl_divergence(first, second)), dense.discrete(codes)[:2, 2:])
    with pytest.raises(ValueError, match="text in both"):
        kl_divergence(first, UncertainObjects(codes, discrete=True))


def test_discrete_sets_of_two_precisions_match_or_are_refused():
    single = UncertainObjects(np.float32([[[0.1], [0.2]]]), discrete=True)
    assert kl_divergence(single, UncertainObjects([[0.2, 0.1]], discrete=True))[0, 0] == 0
    with pytest.raises(ValueError, match="same type"):
        kl_divergence(single, UncertainObjects([[2**30, 2**30 + 1]], discrete=True))


@pytest.mark.parametrize(("d", "dtype"), [(3, np.float32), (2, np.float64)])
def test_wild_values_match_the_dense_version(engine_backend, d, dtype):
    objects, weights = ragged(d, dtype, (9, 12, 30, 1, 2, 20, 7))
    objects[0][0] = -9999
    objects[1][[3, 5], 0] = 99, 1e6
    objects[3] += 1e5
    objects[5] *= 300
    assert_matches(divergence(engine_backend, objects, weights), dense.continuous(objects, weights))


@pytest.mark.parametrize("sentinel", [-9999, 99, 1e20, -3e38])
@pytest.mark.parametrize("n_samples", [1, 3, 40])
def test_one_wild_value_leaves_the_other_objects_alone(n_samples, sentinel):
    X = gaussian_objects(12, n_samples, 3) / 4
    if n_samples == 1:
        X[0] = X[1]  # The range, which is the unit of single samples, then does not depend on it.
    expected = kl_divergence(X)
    X[0, 0, 1] = sentinel
    found = kl_divergence(X)
    assert np.isfinite(found).all()
    assert_allclose(found[1:, 1:], expected[1:, 1:], rtol=0.05 if n_samples == 3 else 1e-5, atol=1e-5)


def test_a_sentinel_in_every_object_costs_only_its_share():
    X = gaussian_objects(12, 100, 3)
    expected = kl_divergence(X[:, 1:])
    X[:, 0] = -9999
    assert_allclose(kl_divergence(X), expected, rtol=0.03, atol=0.03)


def test_objects_beyond_the_range_of_float32_squares_stay_apart():
    X = gaussian_objects(6, 5, 3) * np.float32(1e-20)
    X[4], X[5] = 1, 2
    assert kl_divergence(X)[4, 5] > 10


@pytest.fixture
def lattices(routes, monkeypatch):
    """Lets small inputs take the route through a lattice, and lists those that did."""
    built = []
    build = lattice._build
    monkeypatch.setattr(lattice, "_build", lambda *args: built.append(build(*args)) or built[-1])
    routes.take_a_lattice()
    return built


@pytest.mark.parametrize(("d", "dtype"), [(1, np.float32), (3, np.float32), (4, np.float32), (2, np.float64)])
def test_rounded_samples_match_the_dense_version(lattices, d, dtype):
    objects, weights = ragged(d, dtype, (1, 3, 33, 385, 70, 9, 130))
    objects = [(x * 4).round() / 4 for x in objects]
    objects[2][:, 0] += 40
    objects[4][:, 0] = 0
    weights[5][0], weights[6][1] = 1e18, 1e-30
    found = kl_divergence(UncertainObjects(objects, weights=weights))
    assert len(lattices) == 1
    assert_matches(found, dense.continuous(objects, weights))


def test_rounded_samples_without_a_tail_keep_their_logarithms(lattices):
    X = gaussian_objects(5, 20, 3).round()
    X[0] += 50
    assert_matches(kl_divergence(X, smoothing=0), dense.continuous(X, smoothing=0))
    assert not lattices


def test_the_australian_stations_lie_on_a_lattice(lattices, routes):
    days = station_days("australia_2020").dropna()
    stations = UncertainObjects.from_table(days[["tmax_c", "tmin_c", "prcp_mm"]].astype(np.float32), days["station"])
    stations = stations.take(slice(None, None, 25))
    found = kl_divergence(stations, n_jobs=2)
    assert_array_equal(kl_divergence(stations, n_jobs=1), found)
    routes.take_a_lattice(False)
    assert_matches(found, kl_divergence(stations))
    assert len(lattices) == 2


@pytest.mark.parametrize("route", [{}, {"discrete": True}], ids=str)
def test_two_sets_give_a_block_of_their_joint_matrix(backend, route):
    X = gaussian_objects(9, 40, 3).round(0 if "discrete" in route else 9)
    objects = UncertainObjects(backend.asarray(X), discrete="discrete" in route)
    block, error = kl_divergence(objects.take(range(4)), objects.take(range(4, 9)), return_error=True)
    assert_matches(backend.to_host(block), backend.to_host(kl_divergence(objects))[:4, 4:])
    assert error == 0


@pytest.mark.parametrize("discrete", [False, True])
def test_new_objects_are_measured_under_the_constants_of_the_fit(backend, discrete):
    objects, weights = ragged(2, counts=(5, 9, 30, 4, 12, 7, 8, 3))
    objects = [np.c_[x.round(), np.full(len(x), max(i - 5, 0))] for i, x in enumerate(objects)]
    objects[7] *= 50
    fitted, every = (
        on_device(backend, objects[:6], weights[:6], discrete),
        on_device(backend, objects, weights, discrete),
    )
    with arrays_for(fitted.samples) as arrays:
        matrix, constants, _ = divergences(arrays, fitted)
        both, alone = (
            np.stack([backend.to_host(x) for x in divergences_to_fitted(arrays, new, fitted.take([4, 1]), constants)])
            for new in (every, every.take([6]))
        )
    if discrete:
        expected = dense.discrete(objects, weights, n_values=len(np.unique(np.vstack(objects[:6]), axis=0)))
    else:
        expected = dense.continuous(objects, weights, n_fitted=6)
    assert type(constants) is np.ndarray
    assert_matches(both, [expected[:, [4, 1]], expected.T[:, [4, 1]]])
    assert_array_equal(both[0, :6], backend.to_host(matrix)[:, [4, 1]])
    assert_array_equal(alone[:, 0], both[:, 6])


@pytest.mark.parametrize("smoothing", [None, 0])
def test_new_objects_at_any_distance_stay_finite(engine_backend, smoothing):
    fitted = on_device(engine_backend, gaussian_objects(3, 8, 3) * np.float32(1e-30))
    new = on_device(engine_backend, np.float32([[[3e38] * 3, [-3e38] * 3], [[3e38] * 3] * 2]))
    with arrays_for(new.samples) as arrays:
        both = divergences_to_fitted(arrays, new, fitted, divergences(arrays, fitted).constants, smoothing=smoothing)
    for found in map(engine_backend.to_host, both):
        assert np.isfinite(found).all() and (found > 10).all()


NUMBERS = st.sampled_from([0, 1, -1, 1e-30, 1 + 2e-7, 3e38, -3e38]) | st.floats(-100, 100, width=32)
SAMPLES = st.tuples(NUMBERS, NUMBERS, st.sampled_from([1, 3, 1e-200, 1e300]))


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(SAMPLES, min_size=1, max_size=6), min_size=1, max_size=4), st.sampled_from(["f4", "f8"]))
def test_divergences_are_always_finite_and_not_negative(tables, dtype):
    objects, weights = [np.array(t)[:, :2].astype(dtype) for t in tables], [np.array(t)[:, 2] for t in tables]
    for discrete, options in (False, {}), (False, {"smoothing": 0}), (False, {"approximate": True}), (True, {}):
        found = kl_divergence(UncertainObjects(objects, weights=weights, discrete=discrete), **options)
        assert np.isfinite(found).all() and not np.signbit(found).any()


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_threads_change_no_bit_and_the_budget_only_rounding(always_a_grid, route):
    X, approximate = gaussian_objects(800, 12, 3).round(1), "approximate" in route
    objects = UncertainObjects(X[:100] if approximate else X, discrete="discrete" in route)
    expected, error = kl_divergence(objects, approximate=approximate, return_error=True, n_jobs=1)
    assert (error > 0) == approximate
    assert_array_equal(kl_divergence(objects, approximate=approximate, n_jobs=3), expected)
    with gpuclust.config_context(memory=2**18, n_threads=1):
        assert_matches(kl_divergence(objects, approximate=approximate), expected)


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_memory_is_never_samples_times_objects(always_a_grid, route):
    objects, approximate = (
        UncertainObjects(gaussian_objects(500, 40, 1), discrete="discrete" in route),
        "approximate" in route,
    )
    kl_divergence(objects.take([0, 1]), approximate=approximate)
    tracemalloc.start()
    try:
        with gpuclust.config_context(memory=2**22, n_threads=2):
            kl_divergence(objects, approximate=approximate)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 500 * 20_000  # a byte for each object and sample


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_a_matrix_that_cannot_fit_is_refused_with_its_size(route):
    objects = UncertainObjects(np.zeros((10**6, 1, 1), np.float32), discrete="discrete" in route)
    with pytest.raises(MemoryError, match=r"1,000,000 x 1,000,000 matrix .* 3725\.3 GiB"):
        kl_divergence(objects, approximate="approximate" in route)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_ends_a_call_that_would_take_minutes():
    X, threads = gaussian_objects(2, 400_000, 3), set(threading.enumerate())
    kl_divergence(X[:, :5])
    timer = threading.Timer(0.5, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            kl_divergence(X, n_jobs=2)
    finally:
        signal.signal(signal.SIGINT, handler)
        timer.join()
    assert set(threading.enumerate()) == threads


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"smoothing": 1}, "smoothing"),
        ({"smoothing": -0.1}, "smoothing"),
        ({"smoothing": np.nan}, "smoothing"),
        ({"smoothing": 0, "approximate": True}, "positive smoothing"),
        ({"smoothing": 0, "objects": UncertainObjects([[0]], discrete=True)}, "above 0"),
        ({"leave_one_out": "no"}, "leave_one_out"),
        ({"approximate": True, "objects": gaussian_objects(2, 3, 5)}, "at most 4 features"),
        ({"others": gaussian_objects(2, 3, 2)}, "1 features, but the others have 2"),
        ({"others": UncertainObjects([[0]], discrete=True)}, "discrete"),
        ({"objects": [pd.DataFrame({"a": [0], "b": [1]})], "others": [pd.DataFrame({"b": [0], "a": [1]})]}, "order"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        kl_divergence(**{"objects": [[0, 1], [2, 4]]} | arguments)
