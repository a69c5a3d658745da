"""The means of a silhouette without a table of sums: from one sweep, or from the groups of nearby centroids."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpuclust
from gpuclust import metrics
from gpuclust._input import Arrays, Source
from tests.support import dense
from tests.support.datasets import blobs
from tests.support.hard_cases import HARD_CASES, hard_case


def by_definition(distances, labels, weights):
    shares = np.eye(labels.max() + 1)[labels] * weights[:, None]
    means = distances @ (shares / shares.sum(axis=0))
    is_own = labels[:, None] == np.arange(labels.max() + 1)
    return means[is_own], np.where(is_own, np.inf, means).min(axis=1)


def strips(X):
    """Labels of neighbouring rows: one large cluster, and many of one to nine rows."""
    sizes = np.resize([1, 2, 5, 9], len(X))
    sizes[12] = 140
    return np.repeat(np.arange(len(X)), sizes)[np.argsort(np.argsort(X[:, 0], kind="stable"))]


def check(device, name, d, dtype, metric):
    X, _, weights = hard_case(name, 300, d, dtype)
    labels, weights = strips(X), weights + 1e-8
    space = Source(Arrays(device.engine), device.asarray(X), metric).space()
    found = space.nearest_means(device.asarray(labels), int(labels.max()) + 1, device.asarray(weights))
    for ours, expected in zip(found, by_definition(cdist(X, X, metric), labels, weights), strict=True):
        assert_allclose(device.to_host(ours), expected, rtol=dense.TOLERANCE[dtype] / 3, err_msg=name)


@pytest.mark.parametrize("engine_backend", ["numpy"], indirect=True)
@pytest.mark.parametrize("list_length", [None, 4, 32])
@pytest.mark.parametrize(
    ("metric", "dtype"),
    [("euclidean", np.float32), ("euclidean", np.float64), ("sqeuclidean", np.float32), ("cityblock", np.float32)],
)
def test_the_means_are_accurate_on_hard_data(engine_backend, routes, metric, dtype, list_length):
    routes.keep_only_nearest_means(list_length)
    for name in HARD_CASES:
        check(engine_backend, name, 2, dtype, metric)


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("d", "dtype", "list_length"), [(2, np.float32, 4), (16, np.float32, 4), (3, np.float64, None)]
)
def test_the_means_on_a_gpu(gpu, routes, d, dtype, list_length):
    routes.keep_only_nearest_means(list_length)
    check(gpu, "unequal weights", d, dtype, "euclidean")


@pytest.mark.kernels
def test_wide_rows_may_take_products(backend, routes):
    X, labels = blobs(260, 130, 20, dtype=np.float32)
    expected = metrics.silhouette_samples(X, labels)
    routes.keep_only_nearest_means(4)
    routes.take_products()
    assert_allclose(backend.to_host(metrics.silhouette_samples(backend.asarray(X), labels)), expected, atol=1e-5)


def test_sparse_rows_and_a_directed_matrix_take_the_one_sweep(routes):
    rng = np.random.default_rng(0)
    matrix = rng.random((200, 200)) * ~np.eye(200, dtype=bool)
    labels = strips(matrix)
    calls = (matrix, "precomputed"), (csr_array(matrix * (matrix > 0.9)), "euclidean")
    expected = [metrics.silhouette_samples(X, labels, metric=metric) for X, metric in calls]
    routes.keep_only_nearest_means()
    routes.forbid_swept_group_sums()
    for (X, metric), values in zip(calls, expected, strict=True):
        assert_allclose(metrics.silhouette_samples(X, labels, metric=metric), values, atol=1e-12)


@pytest.mark.parametrize("is_random", [False, True])
def test_the_closest_two_clusters_are_found_among_few(backend, routes, is_random):
    X = np.random.default_rng(0).normal(size=(300, 3)) * [30, 1, 1]
    labels, weights = np.arange(300) % 60 if is_random else strips(X), np.arange(300) % 3 + 1
    expected = metrics.evaluate(X, labels, sample_weight=weights, dbcv=False)
    routes.keep_only_nearest_means()
    found = metrics.evaluate(backend.asarray(X), labels, sample_weight=weights, dbcv=False)
    assert found == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("spread", [0, 100])
def test_thousands_of_clusters_make_no_table_and_no_setting_changes_the_bits(routes, spread):
    routes.forbid_swept_group_sums()
    rng = np.random.default_rng(0)
    labels = np.arange(20_000) % 2_000
    X = (spread * rng.normal(size=(2_000, 2))[labels] + rng.normal(size=(20_000, 2))).astype(np.float32)
    found = metrics.silhouette_samples(X, labels)
    with gpuclust.config_context(n_threads=1, memory=2**20):
        assert_array_equal(metrics.silhouette_samples(X, labels), found)
    means = cdist(X[:50], X).reshape(50, 10, 2_000).mean(axis=1)
    own = means.diagonal() * 10 / 9
    other = np.where(np.eye(50, 2_000), np.inf, means).min(axis=1)
    assert_allclose(found[:50], (other - own) / np.maximum(own, other), atol=1e-5)
