"""HDBSCAN on ties, copies, pieces and gaps, against a plain version of its definition."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import radius_neighbors_graph

from gpuclust import DBSCAN, HDBSCAN, OPTICS
from tests.support import dense
from tests.support.datasets import blobs, column
from tests.support.dense_density import PlainHDBSCAN
from tests.support.dense_trees import by_first_row

OPTIONS = {
    "min_cluster_size": (2, 5),
    "min_samples": (1, 3, 7),
    "alpha": (1.0, 0.5, 1.5),
    "cluster_selection_method": ("eom", "leaf"),
    "cluster_selection_epsilon": (0.0, 2.0),
    "allow_single_cluster": (False, True),
    "max_cluster_size": (None, 12),
}
COMBINATIONS = [dict(zip(OPTIONS, values, strict=True)) for values in itertools.product(*OPTIONS.values())]


def assert_same_partition(found, expected):
    assert_array_equal(by_first_row(np.r_[-1, found]), by_first_row(np.r_[-1, expected]))


def tied_rows(rng, n=45):
    """Returns clumps on a grid of whole numbers, with many copies."""
    return np.round(rng.normal(0, 1.2, (n, 2)) + rng.integers(0, 3, (n, 1)) * rng.integers(2, 7, 2))


def as_graph(D):
    rows, columns = np.nonzero(np.isfinite(D))
    return scipy.sparse.csr_array((D[rows, columns], (rows, columns)), D.shape)


@pytest.mark.parametrize("part", range(8))
def test_no_order_of_tied_rows_changes_the_partition_under_any_options(part):
    rng = np.random.default_rng(part)
    for options in COMBINATIONS[part::8]:
        X = tied_rows(rng)
        D = dense.distances(X)
        expected = PlainHDBSCAN(D, **options)
        for form in "rows", "rows", "matrix", "graph", "weights":
            order = rng.permutation(len(X))
            back = np.argsort(order)
            if form == "rows":
                model = HDBSCAN(**options).fit(X[order])
            elif form == "weights":
                distinct, back, counts = np.unique(X, axis=0, return_inverse=True, return_counts=True)
                model = HDBSCAN(**options).fit(distinct, sample_weight=counts)
            else:
                matrix = D[np.ix_(order, order)]
                model = HDBSCAN(metric="precomputed", **options).fit(matrix if form == "matrix" else as_graph(matrix))
            assert_same_partition(model.labels_[back.ravel()], expected.labels_)
            assert_allclose(model.probabilities_[back.ravel()], expected.probabilities_, rtol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "seuclidean", "mahalanobis", "cosine", "gower"])
@pytest.mark.parametrize("alpha", [1.0, 0.7])
def test_no_order_of_tied_rows_changes_the_partition_under_other_metrics(metric, alpha):
    rng = np.random.default_rng(0)
    X = np.round(5 * rng.normal(size=(300, 2))) + 0.5
    expected = HDBSCAN(metric=metric, alpha=alpha).fit_predict(X)
    for _ in range(4):
        order = rng.permutation(len(X))
        assert_same_partition(HDBSCAN(metric=metric, alpha=alpha).fit_predict(X[order]), expected[order])


def test_edges_of_one_length_leave_together(backend):
    X = column([0, 1, 2, 12, 22, 32, 42, 43, 44])
    for order in np.arange(9), np.array([3, 4, 5, 0, 1, 2, 6, 7, 8]):
        labels = backend.to_host(HDBSCAN(3, 1).fit_predict(backend.asarray(X[order])))
        assert_same_partition(labels, np.array([0, 0, 0, -1, -1, -1, 1, 1, 1])[order])


@pytest.mark.parametrize("single", [False, True])
def test_rows_without_an_edge_are_noise(single):
    X = column([*range(1000, 7000, 1000), *range(6), *range(20, 26)])
    model = HDBSCAN(metric="precomputed", allow_single_cluster=single).fit(
        radius_neighbors_graph(X, 9, mode="distance")
    )
    assert_same_partition(model.labels_, np.repeat([-1, 0, 1], 6))
    assert not model.probabilities_[:6].any()
    assert model.fit_predict(scipy.sparse.csr_array((8, 8))).tolist() == [-1] * 8


def test_fewer_rows_than_min_cluster_size_are_no_cluster():
    assert HDBSCAN(9, 2, allow_single_cluster=True).fit_predict(column([0, 1, 2])).tolist() == [-1] * 3


def test_copies_leave_the_other_rows_their_probability():
    model = HDBSCAN(3).fit(column([0, 0, 0, 1, 2, 50, 51, 52]))
    assert model.probabilities_[:5].tolist() == [1, 1, 1, 1, 0.5]
    assert model.outlier_scores_[:5].tolist() == [0, 0, 0, 0, 0.5]


@pytest.mark.parametrize("seed", range(6))
def test_inf_in_a_matrix_is_an_absent_edge(engine_backend, seed):
    rng = np.random.default_rng(seed)
    X = blobs(60, 2, 4, seed=seed)[0] * rng.choice([1, 1, 1, 9], (60, 1))
    D = dense.distances(X)
    D[np.quantile(D, [0.02, 0.1, 0.3][seed % 3]) < D] = np.inf
    weights = rng.integers(0, 3, 60) if seed > 3 else None
    matrix = engine_backend.asarray(D)
    for kind, options in (DBSCAN, {"eps": 1e300}), (OPTICS, {}), (HDBSCAN, {"alpha": 0.5 + seed % 2}):
        options |= {"metric": "precomputed", "min_samples": 3}
        model = kind(**options).fit(matrix, sample_weight=weights)
        expected = kind(**options).fit(as_graph(D), sample_weight=weights)
        assert_array_equal(engine_backend.to_host(model.labels_), expected.labels_)
        assert_array_equal(engine_backend.to_host(model.predict(matrix + 0.01)), expected.predict(as_graph(D + 0.01)))
        assert model.predict(np.full((1, 60), np.inf)).tolist() == [-1]
    if weights is None:
        assert_same_partition(expected.labels_, PlainHDBSCAN(D, 5, 3, options["alpha"]).labels_)


def test_rows_with_nan_or_inf_get_their_own_labels_and_change_no_other(backend):
    X = blobs(60, 2)[0]
    bad = np.array([[np.nan, 0], [1, np.inf], [-np.inf, np.nan]])
    model = HDBSCAN(store_centers="centroid").fit(backend.asarray(np.r_[bad, X]))
    clean = HDBSCAN(store_centers="centroid").fit(X)
    to_host = backend.to_host
    assert_array_equal(to_host(model.labels_), np.r_[-3, -2, -3, clean.labels_])
    assert_array_equal(to_host(model.probabilities_), np.r_[np.nan, 0, np.nan, clean.probabilities_])
    assert_array_equal(to_host(model.outlier_scores_), np.r_[np.nan, 1, np.nan, clean.outlier_scores_])
    assert_allclose(to_host(model.centroids_), clean.centroids_)
    assert_array_equal(to_host(model.cut(9)), np.r_[-3, -2, -3, clean.cut(9)])
    assert_array_equal(to_host(model.dbscan_clustering(1)), np.r_[-3, -2, -3, clean.dbscan_clustering(1)])
    assert not to_host(model.membership_vectors())[:3].any()
    assert to_host(model.predict(backend.asarray(bad))).tolist() == [-3, -2, -3]


@pytest.mark.parametrize(
    "model",
    [
        DBSCAN(2, min_samples=3),
        OPTICS(min_samples=3),
        OPTICS(min_samples=3, cluster_method="dbscan", eps=2),
        HDBSCAN(3),
    ],
    ids=["dbscan", "xi", "cut", "hdbscan"],
)
def test_a_far_row_is_noise_whether_new_or_without_weight(backend, model):
    X = column([0, 1, 2, 9, 10, 11])
    new = column([1e6, -1e6, 30, 0.5, 10.5])
    found = model.fit(backend.asarray(X)).predict(backend.asarray(new))
    assert backend.to_host(found).tolist() == [-1, -1, -1, 0, 1]
    model.fit(backend.asarray(np.r_[X, new]), sample_weight=[1] * 6 + [0] * 5)
    assert backend.to_host(model.labels_)[6:].tolist() == [-1, -1, -1, 0, 1]


@pytest.mark.parametrize(
    "model", [OPTICS(min_samples=3), HDBSCAN(3, allow_single_cluster=True)], ids=["optics", "hdbscan"]
)
def test_a_far_row_is_noise_beside_a_lone_cluster(model):
    assert model.fit(column(range(9))).predict(column([4, 1e6])).tolist() == [0, -1]
