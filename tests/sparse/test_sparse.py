"""Sparse rows give the results of the same rows made dense."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

import gpuclust
from gpuclust import (
    DBSCAN,
    HDBSCAN,
    OPTICS,
    AgglomerativeClustering,
    DensityPeaks,
    DivisiveClustering,
    KMeans,
    KMedoids,
    hierarchy,
    metrics,
)
from gpuclust._input import Arrays, Source
from gpuclust.distance import nearest_neighbors, pairwise_distances
from tests.support import dense
from tests.support.sparse_rows import compressed, rows

NUMERIC = ["euclidean", "sqeuclidean", "manhattan", "cosine"]
COUNTING = ["hamming", *dense.BOOLEAN_METRICS]


def as_dense(values):
    values = values.get() if hasattr(values, "get") else values
    return values.toarray() if sp.issparse(values) else values


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", NUMERIC + COUNTING)
def test_distances_are_those_of_the_dense_rows(engine_backend, metric, weighted):
    backend = engine_backend
    X = rows().round(0 if metric == "hamming" else 9)
    options = {"w": np.arange(90) % 4 / 3} if weighted else {}
    found = backend.to_host(pairwise_distances(compressed(backend, X), backend.asarray(X[:67]), metric, **options))
    assert_allclose(found, pairwise_distances(X, X[:67], metric, **options), 1e-12, 1e-15 * (metric in COUNTING))
    assert_array_equal(found, pairwise_distances(sp.csr_array(X), sp.csr_array(X[:67]), metric, **options))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_cancellation_spares_near_duplicates(engine_backend, metric, dtype):
    rng = np.random.default_rng(1)
    X = np.repeat(rows(7, special=False) * 1e4, 10, axis=0)
    X *= 1 + rng.normal(size=X.shape) * np.tile([0, 0, *10.0 ** -np.arange(0, 16, 2)], 7)[:, None]
    X[5, 2], X = 1e-9, X.astype(dtype)
    space = Source(Arrays(engine_backend.engine), compressed(engine_backend, X), metric).space()
    found = engine_backend.to_host(space.distances())
    assert found.dtype == dtype
    assert_allclose(found, dense.distances(X, metric=metric), 2e-7 if dtype == np.float32 else 1e-12)
    assert_array_equal(found, found.T)
    pairs = map(engine_backend.asarray, np.divmod(np.arange(70 * 70), 70))
    assert_array_equal(engine_backend.to_host(space.paired(*pairs)), found.ravel())


def test_work_cut_into_the_smallest_pieces_gives_the_same_bits(routes):
    X = sp.csr_array(rows(1100, 12) + np.eye(12)[3] * 1e6)  # so that every pair gets a second look
    expected = pairwise_distances(X[:90], X, n_jobs=1)
    routes.cut_sparse_work_small()
    assert_array_equal(pairwise_distances(X[:90], X, n_jobs=3), expected)
    assert_allclose(expected, dense.distances(X[:90].toarray(), X.toarray()), 1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", NUMERIC)
def test_neighbours_through_lists_are_those_of_the_sweep(routes, metric, dtype):
    """With ties, rows that share nothing with k others, and sizes that differ only before rounding."""
    rng = np.random.default_rng(0)
    X = (rng.random((200, 60)) < 0.3 / np.arange(1, 61) ** 0.6) * rng.choice([1, -1, 2, 1e-5], (200, 60))
    S = sp.csr_array(np.vstack([X, X[:5] * (1 + 1e-6), rows(40, 60)]).astype(dtype))

    def search():
        found = [nearest_neighbors(S, Y, n_neighbors=k, metric=metric) for Y in (None, S[50:]) for k in (1, 7, 195)]
        with gpuclust.config_context(memory=2**18):  # which takes the long lists in batches
            cores = OPTICS(min_samples=100, metric=metric).fit(S).core_distances_
        return [cores, *(part for pair in found for part in pair)]

    expected = search()
    routes.search_sparse_lists()
    for found, wanted in zip(search(), expected, strict=True):
        assert_array_equal(found, wanted, strict=True)


def test_cosine_is_exact_for_parallel_disjoint_and_empty_rows():
    X = sp.csr_array([[0.1, 0.7, 0, 0], [0.4, 2.8, 0, 0], [0, 0, 0.3, 0.11], [0, 0, 0, 0], [0, 0, 0, 0]])
    group = np.array([0, 0, 1, 2, 2])
    assert_array_equal(pairwise_distances(X, metric="cosine"), group[:, None] != group)
    near = sp.csr_array([[1, 0], [1, 1e-9]])
    assert_allclose(pairwise_distances(near, metric="cosine")[0, 1], 5e-19, 1e-12)


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e30), ("f4", 1e-30), ("f8", 1e200), ("f8", 1e-200)])
def test_squares_stay_in_range(dtype, scale):
    X = (rows(40) * scale).astype(dtype)
    assert_allclose(pairwise_distances(sp.csr_array(X)) / scale, dense.distances(X.astype("f8") / scale), 1e-6)


@pytest.mark.parametrize("metric", [*NUMERIC, "hamming", "jaccard"])
def test_a_matrix_without_entries_is_ordinary(engine_backend, metric):
    X = compressed(engine_backend, np.zeros((5, 3)))
    assert not engine_backend.to_host(pairwise_distances(X, metric=metric)).any()


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
def test_every_format_and_type_is_read(layout, kind):
    for dtype in (bool, np.uint8, np.int64, np.float32):
        X = abs(rows(35, 12) * 90).astype(dtype)
        found = pairwise_distances(getattr(sp, f"{layout}_{kind}")(X))
        assert found.dtype == (np.float32 if dtype == np.float32 else np.float64)
        assert_allclose(found, dense.distances(X), 1e-7)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard", "hamming"])
def test_untidy_entries_are_read_as_toarray_does_and_left_alone(metric):
    parts = np.array([3.0, 1, 2, 0, 5, -5, 4, 1]), np.array([7, 2, 7, 1, 3, 3, 2, 0]), np.array([0, 3, 4, 4, 6, 8])
    X = sp.csr_array(tuple(part.copy() for part in parts), (5, 9))
    assert X.indices.dtype == np.int64
    X.has_canonical_format = True  # as after an edit in place
    for given in (X, sp.coo_array((parts[0], (np.repeat(range(5), np.diff(parts[2])), parts[1])), (5, 9))):
        assert_allclose(pairwise_distances(given, metric=metric), pairwise_distances(X.toarray(), metric=metric))
    for kept, part in zip((X.data, X.indices, X.indptr), parts, strict=True):
        assert_array_equal(kept, part)


def test_the_cost_does_not_follow_the_number_of_features():
    X = sp.csr_array(rows())
    wide = sp.csr_array((X.data, X.indices.astype(np.int64) << 33, X.indptr), (150, 2**40))
    labels = np.arange(150) % 3
    # DBCV alone depends on the number of features, which is the dimension of its densities.
    assert metrics.evaluate(wide, labels, dbcv=False) == metrics.evaluate(X, labels, dbcv=False)
    assert metrics.dbcv_score(wide, labels, n_features=X.shape[1]) == metrics.dbcv_score(X, labels)
    assert_array_equal(HDBSCAN(metric="cosine").fit(wide).predict(wide), HDBSCAN(metric="cosine").fit(X).predict(X))
    with pytest.raises(MemoryError, match=r"x 1,099,511,627,776 table of dense centres.*TruncatedSVD"):
        KMeans(3).fit(wide)


@pytest.mark.parametrize("memory", [2**16, 2**20, None])
def test_blocks_and_threads_change_no_result(engine_backend, memory):
    X, fetch = rows(600, 40), engine_backend.to_host
    S, labels, D = compressed(engine_backend, X), np.arange(600) % 3, dense.distances(X)
    with gpuclust.config_context(memory=memory, n_threads=2):
        samples = metrics.silhouette_samples(S, labels)
        found = nearest_neighbors(S, n_neighbors=4)[0]
        model = DBSCAN(2.0).fit(S)
    assert_allclose(fetch(samples), metrics.silhouette_samples(X, labels), atol=1e-11)
    assert_array_equal(fetch(model.labels_), DBSCAN(2.0).fit(X).labels_)
    assert_allclose(fetch(found), np.sort(D)[:, 1:5], 1e-12)


@pytest.mark.parametrize("weights", [None, np.arange(4200) % 7 / 3, np.arange(4200) % 7 - 1])
@pytest.mark.parametrize("eps", [0.8, 2.0])  # most rows are left for the last round of counting, and few are
def test_crowded_rows_are_found_in_rounds(eps, weights):
    X = rows(4200, 12)
    found, expected = (DBSCAN(eps).fit(given, sample_weight=weights) for given in (sp.csr_array(X), X))
    assert 0 < len(expected.core_sample_indices_) < 4200
    assert_array_equal(found.core_sample_indices_, expected.core_sample_indices_)
    assert_array_equal(found.labels_, expected.labels_)


def test_memory_is_linear():
    X = sp.random_array((5000, 50_000), density=2e-4, format="csr", random_state=0)
    metrics.silhouette_score(X[:600], np.arange(600) % 2)
    tracemalloc.start()
    with gpuclust.config_context(memory=2**24):
        metrics.silhouette_score(X, np.arange(5000) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25  # the distances would take 200 MB, and the dense rows 2 GB


ESTIMATORS = [
    DBSCAN(0.5, min_samples=3, metric="cosine"),
    DensityPeaks(3, halo=True),
    HDBSCAN(min_cluster_size=4, metric="manhattan", store_centers="both"),
    OPTICS(min_samples=4),
    *[AgglomerativeClustering(3, linkage=method) for method in ("ward", "average")],
    DivisiveClustering(3, metric="manhattan"),
    KMeans(3, random_state=0),
    KMedoids(3),
]
FITTED = "labels_ cluster_centers_ components_ centroids_ medoids_ inertia_ n_iter_ rho_ delta_ halo_ core_distances_"


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_estimators_fit_and_predict_as_on_dense_rows(fast_backend, estimator, weighted):
    X, new = rows(330), rows(30, seed=1, special=False)
    weights, new[0, 2] = np.arange(330) % 4 if weighted else None, 3
    expected = clone(estimator).fit(X, sample_weight=weights)
    model = clone(estimator).fit(compressed(fast_backend, X), sample_weight=weights)
    for name in filter(lambda name: hasattr(expected, name), FITTED.split()):
        assert_allclose(as_dense(getattr(model, name)), getattr(expected, name), 1e-9, 1e-14, err_msg=name)
    opened = pickle.loads(pickle.dumps(model))
    assert not any(type(value).__module__.startswith(("gpuclust", "cupy")) for value in vars(opened).values())
    for fitted in (model, opened, expected):
        for given in (compressed(fast_backend, new), fast_backend.asarray(new)):
            assert_array_equal(fast_backend.to_host(fitted.predict(given)), expected.predict(new))
    assert get_tags(estimator).input_tags.sparse


def test_a_model_keeps_its_own_rows():
    X = sp.csr_array(rows())
    model = DensityPeaks(3, halo=True).fit(X)
    X.data[:] = 0
    assert_array_equal(model.predict(rows()), model.labels_)
    model.cut(2, inplace=True)
    assert_array_equal(model.halo_, DensityPeaks(2, halo=True).fit(rows()).halo_)


@pytest.mark.parametrize("d", [12, 90])  # by dense centres, and by a table
@pytest.mark.parametrize("method", ["single", "complete", "average", "weighted", "ward", "centroid", "median"])
def test_trees_are_those_of_the_dense_rows(fast_backend, method, d):
    X = rows(d=d)
    found = fast_backend.to_host(hierarchy.linkage(compressed(fast_backend, X), method))
    assert_allclose(found, hierarchy.linkage(X, method), 1e-10)


@pytest.mark.parametrize("method", ["ward", "average"])
def test_connectivity_constrains_sparse_rows(method):
    X, model = rows(), AgglomerativeClustering(3, linkage=method, connectivity=sp.eye_array(150, k=1))
    assert_allclose(clone(model).fit(sp.csr_array(X)).linkage_matrix_, model.fit(X).linkage_matrix_, 1e-10)


@pytest.mark.parametrize(("k", "dtype"), [(1, "f8"), (5, "f4"), (37, "f8")])
def test_k_means_takes_the_steps_of_the_dense_one(engine_backend, k, dtype):
    X, fetch = rows().astype(dtype), engine_backend.to_host
    S, weights, tolerance = compressed(engine_backend, X), np.arange(150) % 5 / 3, 1e-5 if dtype == "f4" else 1e-11
    far = np.vstack([X[:k][:-1] + 0.01, np.full(90, 50)])  # not zero in the unused feature, and it gets no rows
    for init in ("k-means++", "random", far):
        model = KMeans(k, init=init, n_init=1, random_state=3).fit(S, sample_weight=weights)
        expected = clone(model).fit(X, sample_weight=weights)
        assert_array_equal(
            fetch(model.cluster_centers_), clone(model).fit(sp.csr_array(X), None, weights).cluster_centers_
        )
        assert (model.n_iter_, model.cluster_centers_.dtype) == (expected.n_iter_, dtype)
        assert_array_equal(fetch(model.labels_), expected.labels_)
        assert_allclose(fetch(model.cluster_centers_), expected.cluster_centers_, tolerance, 1e-14)
        assert_allclose([model.inertia_, -model.score(S, sample_weight=weights)], expected.inertia_, tolerance)
        assert_array_equal(fetch(model.predict(S)), expected.labels_)
    assert_allclose(fetch(model.transform(S)), dense.distances(X, fetch(model.cluster_centers_)), tolerance)


def test_k_means_on_few_distinct_rows_ends_at_cost_zero(engine_backend):
    X = compressed(engine_backend, np.repeat(rows(2, special=False), [7, 3], axis=0))
    with pytest.warns(ConvergenceWarning, match="fewer distinct rows"):
        model = KMeans(3, random_state=0).fit(X, sample_weight=np.arange(1, 11) / 7)
    assert (model.inertia_, model.n_iter_) == (0, 1)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_indices_of_centroids_survive_an_offset(engine_backend, offset):
    X, labels, weights = rows(), np.arange(150) % 3, np.arange(150) % 4
    X[:, 5] += offset
    for index in (metrics.inertia, metrics.calinski_harabasz_score):
        found = index(compressed(engine_backend, X), labels, sample_weight=weights)
        assert_allclose(found, index(X, labels, sample_weight=weights), 1e-10)
    assert metrics.inertia(compressed(engine_backend, X[labels]), labels, sample_weight=weights / 7) == 0


def test_every_index_and_function_takes_sparse_rows():
    X, labels = rows(), np.arange(150) % 4 - 1
    S, Z = sp.csc_matrix(X), hierarchy.linkage(X, "average")
    assert metrics.evaluate(S, labels, noise="drop") == pytest.approx(metrics.evaluate(X, labels, noise="drop"), 1e-10)
    assert hierarchy.cophenetic_correlation(Z, S) == pytest.approx(hierarchy.cophenetic_correlation(Z, X), 1e-10)
    assert_allclose(hierarchy.diana(S), hierarchy.diana(X), 1e-12)
    assert_array_equal(hierarchy.minimum_spanning_tree(S)[0], hierarchy.minimum_spanning_tree(X)[0])
    scores = [gpuclust.select_n_clusters(KMeans(random_state=0), given, [2, 3, 4]).scores for given in (S, X)]
    assert scores[0] == pytest.approx(scores[1], 1e-9)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (DBSCAN(metric="chebyshev"), "Sparse rows cannot be measured by metric='chebyshev'.*cosine.*toarray"),
        (OPTICS(p=3), "metric='minkowski'"),
        (KMedoids(2, metric=lambda u, v: 0.0), "a callable metric"),
        (KMedoids(2, metric="precomputed"), "only DBSCAN, OPTICS and HDBSCAN take a neighbour graph"),
        (DensityPeaks(density="oas"), "needs dense rows, but X is sparse"),
    ],
)
def test_what_cannot_work_is_refused_and_tagged(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(sp.csr_array(rows(40, 40)))
    assert not get_tags(estimator).input_tags.sparse


def test_bad_input_is_named():
    broken = sp.csr_array(np.eye(3))
    broken.indices[1] = 3
    for X, message in [
        (sp.csr_array([[np.nan, 1]]), "contains NaN"),
        (sp.coo_array([[np.inf, 1]]), "contains inf"),
        (sp.csr_array([[1j, 1]]), "Complex"),
        (sp.csr_array((0, 3)), "is empty"),
        (sp.coo_array(np.ones(3)), "must be 2-D"),
        (broken, "malformed"),
    ]:
        with pytest.raises(ValueError, match=message):
            pairwise_distances(X)
    with pytest.raises(ValueError, match="X has 3 features, but Y has 2"):
        pairwise_distances(sp.eye_array(3), [[1, 2]])
    with pytest.raises(MemoryError, match=r"Ward linkage of 1,000,000 sparse rows.*average"):
        hierarchy.linkage(sp.eye_array(10**6), "ward")
