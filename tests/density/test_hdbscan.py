"""HDBSCAN against Kruskal's tree of the dense mutual reachability, and scikit-learn."""

import inspect
import pickle

import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

from gpuclust import HDBSCAN, config_context
from gpuclust._input import Arrays, Source
from gpuclust.distance import pairwise_distances
from tests.support import dense, dense_trees
from tests.support.datasets import TWO_RUNS, blobs, column, grid
from tests.support.dense_density import PlainHDBSCAN
from tests.support.dense_trees import by_first_row


def assert_kruskals(backend, X, min_samples, alpha=1.0, weights=None):
    space = Source(Arrays(backend.engine), backend.asarray(X)).space()
    on_device = None if weights is None else backend.asarray(weights.astype(np.float64))
    cores, lower, higher, lengths = map(backend.to_host, space.reachability_tree(min_samples, on_device, alpha))
    D = backend.to_host(space.distances())
    assert_array_equal(cores, np.sort(np.repeat(D, 1 if weights is None else weights, axis=1))[:, min_samples - 1])
    M = np.maximum(D / alpha, np.maximum(cores, cores[:, None]))
    assert_array_equal(np.c_[lower, higher], dense_trees.spanning_tree(M))
    assert_array_equal(lengths, M[lower, higher])


def assert_same_clusters(ours, theirs, *, numbered_alike=True):
    renumber = np.asarray if numbered_alike else lambda labels: by_first_row(np.r_[-1, labels])
    assert_array_equal(renumber(ours.labels_), renumber(theirs.labels_))
    assert_allclose(ours.probabilities_, theirs.probabilities_, rtol=1e-9)


@pytest.mark.kernels
@pytest.mark.parametrize("pruned", [False, True])
def test_the_tree_is_kruskals_on_every_back_end(backend, routes, pruned):
    routes.prune(pruned)
    routes.probe_spanning_trees_densely()
    X = blobs(257, 2, 5)[0]
    assert_kruskals(backend, X, 6)
    assert_kruskals(backend, grid(200, 2, 16), 6, weights=np.arange(200) % 7 + 1)
    if pruned:
        routes.list_few_neighbors()
        assert_kruskals(backend, grid(150, 6, 3, dtype=np.float32), 6, 2.0)
    model = HDBSCAN(6).fit(backend.asarray(X))
    labels = backend.to_host(model.labels_)
    assert_array_equal(by_first_row(labels), by_first_row(PlainHDBSCAN(dense.distances(X), 6).labels_))
    assert_array_equal(backend.to_host(model.predict(backend.asarray(X))), labels)
    assert_array_equal(backend.to_host(model.predict(backend.asarray(X + 1e-9)))[labels >= 0], labels[labels >= 0])
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(backend.to_host(model.dbscan_clustering(0.5)), restored.dbscan_clustering(0.5))


@pytest.mark.parametrize("seed", range(30))
def test_the_tree_is_kruskals_under_ties_and_in_batches(fast_backend, routes, seed):
    routes.prune(bool(seed % 2))
    rng = np.random.default_rng(seed)
    X = grid(int(rng.integers(90, 200)), int(rng.integers(1, 4)), int(rng.choice([2, 6, 20, 1000])), seed=seed)
    weights = None if seed % 3 else rng.integers(1, 4, len(X))
    with config_context(memory=2**18):
        assert_kruskals(fast_backend, X, int(rng.choice([1, 2, 3, 9, 80])), float(rng.choice([1, 1, 0.5, 2])), weights)


@pytest.mark.parametrize("seed", range(30))
def test_without_ties_every_option_gives_scikit_learns_clusters(seed):
    rng = np.random.default_rng(seed)
    X = blobs(int(rng.integers(20, 160)), int(rng.integers(2, 4)), int(rng.integers(1, 6)), seed=seed)[0]
    options = {
        "min_cluster_size": int(rng.choice([2, 5, 12])),
        "cluster_selection_method": str(rng.choice(["eom", "eom", "leaf"])),
        "allow_single_cluster": bool(rng.integers(2)),
        "max_cluster_size": [None, 25][rng.integers(2)],
    }
    options["allow_single_cluster"] &= options["max_cluster_size"] is None  # The peer can fail on both at once.
    options["min_samples"] = 1 + seed % 2  # This leaves no ties.
    ours, theirs = HDBSCAN(**options).fit(X), sklearn.cluster.HDBSCAN(copy=True, **options).fit(X)
    assert_same_clusters(ours, theirs)
    labels, expected = (np.r_[-1, model.dbscan_clustering(0.8, 3)] for model in (ours, theirs))
    assert_array_equal(labels + 1, by_first_row(expected))


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize(
    ("epsilon", "single", "count"),
    [(0.0, False, 4), (5.0, False, 3), (20.0, False, 2), (500.0, False, 2), (500.0, True, 1)],
)
def test_clusters_that_split_below_epsilon_stay_together(method, epsilon, single, count):
    X = column((np.array([0, 3, 100, 110])[:, None] + [0, 0.1, 0.3, 0.6]).ravel())
    options = {"cluster_selection_method": method, "cluster_selection_epsilon": epsilon, "allow_single_cluster": single}
    expected = {4: [0, 1, 2, 3], 3: [0, 0, 1, 2], 2: [0, 0, 1, 1], 1: [0, 0, 0, 0]}[count]
    assert_array_equal(by_first_row(HDBSCAN(3, 2, **options).fit_predict(X)), np.repeat(expected, 4))


@pytest.mark.parametrize("seed", range(4))
def test_ties_change_little_beside_scikit_learn(seed):
    X = blobs(600, 3, 6, seed=seed)[0]
    ours, theirs = HDBSCAN(10).fit(X), sklearn.cluster.HDBSCAN(10, copy=True).fit(X)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) > 0.97


@pytest.mark.parametrize(
    "metric", ["cosine", "sqeuclidean", "jensenshannon", "precomputed", lambda a, b: abs(a - b).sum()]
)
def test_other_metrics_give_the_clusters_of_their_matrix(metric):
    X = np.abs(blobs(90, 4)[0])
    D = pairwise_distances(X, metric="euclidean" if metric == "precomputed" else metric)
    ours = HDBSCAN(metric=metric, alpha=0.8).fit(D if metric == "precomputed" else X)
    assert_same_clusters(ours, PlainHDBSCAN(D, alpha=0.8), numbered_alike=False)


def test_centres_are_scikit_learns(backend):
    X = blobs(120, 2)[0]
    ours = HDBSCAN(8, 2, store_centers="both").fit(backend.asarray(X))
    theirs = sklearn.cluster.HDBSCAN(8, 2, store_centers="both", copy=True).fit(X)
    assert_allclose(backend.to_host(ours.centroids_), theirs.centroids_, rtol=1e-10)
    assert_array_equal(backend.to_host(ours.medoids_), theirs.medoids_)
    empty = HDBSCAN(100, 2, store_centers="both").fit(backend.asarray(X))
    assert empty.centroids_.shape == empty.medoids_.shape == (0, 2)
    assert not hasattr(ours.set_params(store_centers="medoid").fit(backend.asarray(X)), "centroids_")


@pytest.mark.parametrize("seed", range(8))
def test_weights_stand_for_repeated_rows(seed):
    X, weights = blobs(80, 2, seed=seed)[0], np.random.default_rng(seed).choice([0, 1, 1, 2, 3, 9], 80)
    rows, kept, min_samples = np.repeat(np.arange(80), weights), weights > 0, [4, 12][seed % 2]
    ours = HDBSCAN(8, min_samples, store_centers="both").fit(X, sample_weight=weights)
    repeated = HDBSCAN(8, min_samples, store_centers="both").fit(X[rows])
    assert_array_equal(ours.labels_[rows], repeated.labels_)
    assert_array_equal(ours.probabilities_[rows], repeated.probabilities_)
    assert_allclose(ours.centroids_, repeated.centroids_)
    assert_array_equal(ours.medoids_, repeated.medoids_)
    assert_array_equal(ours.labels_[~kept], repeated.predict(X[~kept]))
    assert not ours.probabilities_[~kept].any()
    uncollapsed = HDBSCAN(8, min_samples, metric="precomputed").fit(dense.distances(X[rows]))
    assert_array_equal(ours.dbscan_clustering(0.6, 2)[rows], uncollapsed.dbscan_clustering(0.6, 2))
    assert adjusted_rand_score(repeated.labels_, uncollapsed.labels_) == 1
    graph = radius_neighbors_graph(X, 99, mode="distance")
    assert_same_clusters(HDBSCAN(8, min_samples, metric="precomputed").fit(graph, sample_weight=weights), ours)


def test_copies_alone_can_be_a_cluster():
    model = HDBSCAN(3).fit(column([0, 0, 0, 5, 5, 5]))
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1] and model.probabilities_.tolist() == [1] * 6
    assert HDBSCAN().fit_predict(np.ones((9, 2))).tolist() == [-1] * 9
    assert HDBSCAN(allow_single_cluster=True).fit_predict(np.ones((9, 2))).tolist() == [0] * 9


def test_groups_larger_than_any_neighbour_list_are_connected(backend):
    model = HDBSCAN().fit(backend.asarray(TWO_RUNS))
    assert backend.to_host(model.dbscan_clustering(0.4611)).tolist() == [0] * 80
    assert backend.to_host(model.dbscan_clustering(0.4609)).tolist() == [0] * 40 + [1] * 40


def test_a_sparse_graph_may_be_directed_and_in_pieces():
    X, classes = blobs(90, 2, 1)[0], np.arange(90) % 3
    X += 50 * classes[:, None]
    model = HDBSCAN(15, 4, metric="precomputed").fit(kneighbors_graph(X, 20, mode="distance"))
    assert_array_equal(by_first_row(model.labels_), classes)
    assert_allclose(model.probabilities_, HDBSCAN(15, 4).fit(X).probabilities_)
    assert_array_equal(model.predict(kneighbors_graph(X, 3, mode="distance", include_self=True)), model.labels_)


def test_max_distance_stands_in_for_undefined_cores():
    path = scipy.sparse.diags_array([np.ones(5)], offsets=[1], shape=(6, 6))
    model = HDBSCAN(3, metric="precomputed").fit(path + path.T)
    assert model.dbscan_clustering(10, 3).tolist() == [-1, 0, 0, 0, 0, -1]
    model.set_params(metric_params={"max_distance": 7}).fit(path + path.T)
    assert model.dbscan_clustering(10, 3).tolist() == [0] * 6


@pytest.mark.parametrize(
    "options",
    [
        *({"min_samples": value} for value in (0, 21, 2.5)),
        {"min_cluster_size": 1},
        {"max_cluster_size": 0},
        {"alpha": 0},
        {"cluster_selection_epsilon": -1},
        {"cluster_selection_method": "xi"},
        {"allow_single_cluster": "no"},
        {"store_centers": "mean"},
        {"store_centers": "both", "metric": "precomputed"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))}"):
        HDBSCAN(**options).fit(blobs(20, 2)[0])


def test_the_defaults_are_scikit_learns():
    assert HDBSCAN().get_params() == sklearn.cluster.HDBSCAN(copy=True).get_params() | {"verbose": 0}


def test_parameters_may_be_given_in_scikit_learns_order():
    theirs = list(inspect.signature(sklearn.cluster.HDBSCAN).parameters)
    assert list(inspect.signature(HDBSCAN).parameters)[: len(theirs)] == theirs
