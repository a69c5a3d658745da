"""The routes to sums per cluster that do not visit every pair keep the accuracy of those that do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist

import gpuclust
from gpuclust._engine.reductions.expansions import series_for
from gpuclust._input import Arrays, Source
from tests.support import dense
from tests.support.hard_cases import HARD_CASES, hard_case


@pytest.fixture
def without_sweeps(routes):
    routes.sum_groups_without_sweeps()


def sums_of(device, X, metric, labels, weights, options=None):
    space = Source(Arrays(device.engine), X, metric, options).space()
    batches = space.group_sums(device.asarray(labels), int(labels.max()) + 1, device.asarray(weights))
    return np.concatenate([device.to_host(sums) for _, sums in batches])


def by_definition(distances, labels, weights):
    return (np.eye(labels.max() + 1)[labels].T * weights) @ distances


def check_hard_cases(device, metric, n, d, dtype, names=HARD_CASES):
    for name in names:
        X, labels, weights = hard_case(name, n, d, dtype)
        expected = by_definition(cdist(X, X, metric), labels, weights)
        found = sums_of(device, device.asarray(X), metric, labels, weights)
        assert_allclose(found, expected, rtol=dense.TOLERANCE[dtype] / 3, err_msg=name)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.needs_card("thousands of rows, so that most boxes are taken through their expansions")
def test_expansions_keep_their_bound_on_hard_data(fast_backend, without_sweeps, d, dtype):
    check_hard_cases(fast_backend, "euclidean", 2501, d, dtype)


@pytest.mark.kernels
@pytest.mark.parametrize(("d", "dtype"), [(2, np.float32), (3, np.float32), (2, np.float64)])
def test_expansions_on_a_gpu(gpu, without_sweeps, d, dtype):
    check_hard_cases(gpu, "euclidean", 333, d, dtype, ["nested", "duplicates", "unequal weights"])


@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_series_is_within_its_stated_bound(d):
    series = series_for(d, 7)
    rng = np.random.default_rng(0)
    u, y = np.pad(rng.normal(size=(2, 200, d)), [(0, 0), (0, 0), (0, 3 - d)])
    u *= 0.4 / (np.linalg.norm(u, axis=1) * np.linalg.norm(y, axis=1))[:, None]
    powers, moments = (np.prod(each[:, None] ** series.exponents, axis=2) for each in (u, y))
    coefficients = moments @ csr_matrix((series.factors, series.sources, series.bounds)).T
    exact = np.sqrt(1 - 2 * (u * y).sum(axis=1) + 0.4**2)
    assert abs((coefficients * powers).sum(axis=1) - exact).max() <= 0.4**8 / 8 / 0.6


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_means_give_squared_distances_on_hard_data(engine_backend, without_sweeps, dtype):
    check_hard_cases(engine_backend, "sqeuclidean", 150, 11, dtype)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_means_give_angular_distances(engine_backend, without_sweeps, metric):
    X, labels, weights = hard_case("heavy tails", 150, 11, np.float64)
    expected = by_definition(cdist(X, X, metric) * ~np.eye(150, dtype=bool), labels, weights)
    assert_allclose(sums_of(engine_backend, engine_backend.asarray(X), metric, labels, weights), expected, rtol=1e-10)


@pytest.mark.parametrize("metric", ["cosine", "sqeuclidean"])
def test_means_serve_sparse_rows(engine_backend, without_sweeps, metric):
    X, labels, weights = hard_case("normal", 150, 40, np.float64)
    X[X < 1] = 0
    X[:, 0] = 100
    X[labels == 1] = X[4]
    found = sums_of(engine_backend, csr_matrix(X), metric, labels, weights)
    unit = X / np.linalg.norm(X, axis=1, keepdims=True) / np.sqrt(2) if metric == "cosine" else X
    assert_allclose(found, by_definition(cdist(unit, unit, "sqeuclidean"), labels, weights), rtol=1e-10)


@pytest.mark.parametrize("engine_backend", ["numpy"], indirect=True)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["cityblock", "hamming"])
def test_prefix_sums_on_hard_data(engine_backend, without_sweeps, metric, dtype):
    check_hard_cases(engine_backend, metric, 150, 5, dtype)


@pytest.mark.parametrize("engine_backend", ["numpy"], indirect=True)
def test_prefix_sums_serve_a_weighted_table_of_many_clusters(engine_backend, without_sweeps):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"town": rng.choice(list("abc"), 200), "age": rng.integers(90, size=200), "flat": 1.0})
    labels, weights = np.arange(200) % 19, rng.random(200)
    town, age = table["town"].to_numpy(), table["age"].to_numpy()
    distances = (3 * (town[:, None] != town) + abs(age[:, None] - age) / np.ptp(age)) / 5
    found = sums_of(engine_backend, table, "gower", labels, weights, {"weights": {"town": 3}})
    assert_allclose(found, by_definition(distances, labels, weights), rtol=1e-10)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock"])
def test_large_silhouettes_take_a_route_whose_bits_no_setting_changes(metric, routes):
    routes.forbid_swept_group_sums()
    X, labels, _ = hard_case("normal", 40_000, 2, np.float32)
    found = gpuclust.metrics.silhouette_samples(X, labels, metric=metric)
    with gpuclust.config_context(n_threads=1, memory=2**20):
        assert_array_equal(gpuclust.metrics.silhouette_samples(X, labels, metric=metric), found)
    rows = np.arange(0, len(X), 1000)  # All are in cluster 0.
    sums = by_definition(cdist(X, X[rows], metric), labels, 1)
    means = sums / (np.bincount(labels) - [1, 0, 0])[:, None]
    own, other = means[0], means[1:].min(axis=0)
    assert_allclose(found[rows], (other - own) / np.maximum(own, other), atol=1e-5)
