"""``AgglomerativeClustering`` beside scikit-learn's, and ``DivisiveClustering``."""

import pickle
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components
from sklearn import cluster
from sklearn.base import clone
from sklearn.metrics import euclidean_distances
from sklearn.neighbors import kneighbors_graph

import gpuclust
from gpuclust import AgglomerativeClustering, DivisiveClustering
from gpuclust.hierarchy import cut, diana
from tests.support import dense
from tests.support.datasets import blobs, column, on_a_line
from tests.support.dense_trees import by_first_row
from tests.support.examples import run_example

X = blobs(150, 3, 1)[0]
LINKAGES = ["ward", "complete", "average", "single"]
STOPS = [{"n_clusters": 9}, {"n_clusters": None, "distance_threshold": 0.9}]
both = pytest.mark.parametrize("kind", [AgglomerativeClustering, DivisiveClustering])


def assert_like_scikit_learn(rows, given=None, to_host=np.asarray, **params):
    theirs = cluster.AgglomerativeClustering(compute_distances=True, **params).fit(rows)
    ours = AgglomerativeClustering(**params).fit(rows if given is None else given)
    assert_array_equal(to_host(ours.children_), np.sort(theirs.children_, axis=1))
    assert_allclose(to_host(ours.distances_), theirs.distances_, rtol=1e-10)
    renumber = (
        by_first_row if params.get("linkage") == "single" else np.asarray
    )  # theirs leaves those children unsorted
    assert_array_equal(renumber(to_host(ours.labels_)), renumber(theirs.labels_))
    for name in "n_clusters_", "n_leaves_", "n_connected_components_", "n_features_in_":
        assert getattr(ours, name) == getattr(theirs, name)


def test_the_defaults_are_scikit_learns():
    assert cluster.AgglomerativeClustering().get_params().items() <= AgglomerativeClustering().get_params().items()


@pytest.mark.parametrize("stop", STOPS, ids=["count", "threshold"])
@pytest.mark.parametrize("method", LINKAGES)
def test_the_fit_equals_scikit_learns(method, stop):
    assert_like_scikit_learn(X, linkage=method, **stop)


@pytest.mark.parametrize("stop", STOPS, ids=["count", "threshold"])
@pytest.mark.parametrize("method", LINKAGES)
def test_connectivity_acts_as_in_scikit_learn(backend, method, stop):
    graph = kneighbors_graph(np.random.default_rng(1).random((150, 2)), 6)
    assert_like_scikit_learn(X, backend.asarray(X), backend.to_host, linkage=method, connectivity=graph, **stop)


@pytest.mark.parametrize("method", LINKAGES)
def test_pieces_that_are_far_apart_join_as_in_scikit_learn(backend, method):
    rows = X + np.array([0, 100, 300])[np.arange(150) % 3, None]
    with pytest.warns(UserWarning, match="connected components"):
        graph = kneighbors_graph(rows, 6)
        assert_like_scikit_learn(rows, backend.asarray(rows), backend.to_host, linkage=method, connectivity=graph)


@pytest.mark.parametrize("method", [*LINKAGES, "weighted", "centroid", "median"])
def test_the_pieces_of_a_graph_merge_last(backend, method):
    two_edges = scipy.sparse.coo_array(([1, 1], ([0, 2], [1, 3])), shape=(4, 4))
    for rows, graph in (on_a_line([0, 10, 10.5, 20]), two_edges), (X[:60], kneighbors_graph(X[:60], 1)):
        n_pieces, pieces = connected_components(graph, directed=False)
        with pytest.warns(UserWarning, match="connected components"):
            model = AgglomerativeClustering(n_pieces, linkage=method, connectivity=graph).fit(backend.asarray(rows))
        Z = backend.to_host(model.linkage_matrix_)
        assert_array_equal(by_first_row(backend.to_host(model.labels_)), pieces)
        assert_array_equal(cut(Z, height=Z[: len(rows) - n_pieces, 2].max()), pieces)


def test_connectivity_may_be_dense_a_function_or_on_a_matrix():
    graph = kneighbors_graph(X, 6)
    assert_like_scikit_learn(X, connectivity=graph.toarray() > 0)
    assert_like_scikit_learn(X, connectivity=graph.tolil())
    assert_like_scikit_learn(X, connectivity=partial(kneighbors_graph, n_neighbors=6))
    assert_like_scikit_learn(dense.distances(X), connectivity=graph, metric="precomputed", linkage="average")


@pytest.mark.parametrize("method", [*LINKAGES, "weighted", "centroid", "median"])
def test_a_complete_graph_is_no_constraint_and_weights_are_repeated_rows(method):
    rows, weights = X[:40] + 1e6, np.arange(40) % 3
    model = AgglomerativeClustering(linkage=method, connectivity=np.ones((40, 40))).fit(rows, sample_weight=weights)
    expected = linkage(np.repeat(rows, weights, axis=0), method)[:, 2]
    assert_allclose(model.distances_[model.distances_ > 0], expected[expected > 0], rtol=1e-10)


def test_with_connectivity_heights_may_fall_and_only_edges_count(backend):
    def fit(values, *args, **params):
        model = AgglomerativeClustering(*args, connectivity=scipy.sparse.eye_array(3, k=1), **params)
        return model.fit(backend.asarray(column(values)))

    assert_allclose(backend.to_host(fit([0, 10, 1]).distances_), [9, 6.350853])
    assert fit([0, 2, 4.5], None, linkage="complete", distance_threshold=3).n_clusters_ == 1
    assert backend.to_host(fit([1, 1, 3], linkage="single").distances_)[0] == 0


def test_a_metric_of_one_argument_gives_the_matrix():
    assert_like_scikit_learn(X[:20], metric=euclidean_distances, linkage="single")
    model = AgglomerativeClustering(3, metric=euclidean_distances, linkage="single").fit(X[:20])
    assert_array_equal(model.predict(X[:5] + 1e-3), model.labels_[:5])
    of_two_rows = AgglomerativeClustering(3, metric=lambda *rows: np.linalg.norm(rows[0] - rows[1]), linkage="single")
    assert_array_equal(of_two_rows.fit_predict(X[:20]), model.labels_)


@both
@pytest.mark.parametrize(("threshold", "count"), [(2, 3), (np.inf, 1)])
def test_only_merges_below_the_threshold_are_made(backend, kind, threshold, count):
    assert kind(None, distance_threshold=threshold).fit(backend.asarray(on_a_line([0, 2, 5]))).n_clusters_ == count


@both
@pytest.mark.parametrize("stop", STOPS, ids=["count", "threshold"])
def test_a_cut_equals_a_new_fit(backend, kind, stop):
    rows = backend.asarray(X)
    model, fresh = kind().fit(rows), kind(**stop).fit(rows)
    assert_array_equal(backend.to_host(model.cut(**stop)), backend.to_host(fresh.labels_))
    assert model.n_clusters_ == model.n_clusters == 2
    model.cut(**stop, inplace=True)
    assert (model.get_params(), model.n_clusters_) == (fresh.get_params(), fresh.n_clusters_)
    assert_array_equal(backend.to_host(model.predict(rows)), backend.to_host(fresh.labels_))
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(by_first_row(loaded.cut(4)), cut(loaded.linkage_matrix_, 4))


@both
def test_clusters_below_the_least_size_are_in_none(backend, kind):
    rows = backend.asarray(on_a_line([0, 1, 2, 50, 200, 201]))
    model, plain = kind(3, min_size=2).fit(rows), kind(3).fit(rows)
    labels = backend.to_host(model.labels_)
    assert model.n_clusters_ == 2 and labels[3] == -1 and sorted(np.bincount(labels[labels >= 0])) == [2, 3]
    assert backend.to_host(model.predict(backend.asarray(on_a_line([49, 3])))).tolist() == [-1, labels[0]]
    assert_array_equal(backend.to_host(model.cut(3)), labels)
    assert_array_equal(backend.to_host(plain.cut(3, min_size=2)), labels)
    assert_array_equal(backend.to_host(plain.cut(min_size=2, inplace=True)), labels)
    assert (plain.get_params(), plain.n_clusters_) == (model.get_params(), 2)
    assert backend.to_host(model.cut(3, min_size=1)).min() == 0


@both
def test_the_least_size_counts_weights(kind):
    model = kind(3, min_size=3).fit(column([0, 1, 2, 50, 200, 201]), sample_weight=[1, 1, 0, 3, 1, 1])
    assert model.labels_.tolist() == [-1, -1, -1, 0, -1, -1]


@both
def test_weights_give_the_labels_and_coefficient_of_repeated_rows(kind):
    weights = np.arange(150) % 3
    weighted, repeated = kind(5).fit(X, sample_weight=weights), kind(5).fit(np.repeat(X, weights, axis=0))
    assert_array_equal(by_first_row(weighted.labels_), by_first_row(repeated.predict(X)))
    assert weighted.coefficient_ == pytest.approx(repeated.coefficient_)
    assert weighted.cut(distance_threshold=0).max() == 99


@pytest.mark.parametrize(("weight", "expected"), [(0.5, 0.64), (1 + 1e-9, 0.64), (1.5, 0.88), (2, 1)])
def test_the_coefficient_is_continuous_in_the_weights(weight, expected):
    model = AgglomerativeClustering(linkage="complete").fit(column([0, 1, 3, 7, 15]), sample_weight=[weight] * 5)
    assert model.coefficient_ == pytest.approx(expected)


@pytest.mark.parametrize("scale", [2.0**70, 2.0**-80])
@pytest.mark.parametrize("kind", ["single", "diana", "connected"])
def test_float32_squares_beyond_its_range_only_scale_the_heights(kind, scale):
    rows = X.astype(np.float32)
    model = {
        "single": AgglomerativeClustering(linkage="single"),
        "diana": DivisiveClustering(),
        "connected": AgglomerativeClustering(linkage="average", connectivity=np.eye(len(X), k=1)),
    }[kind].set_params(metric="sqeuclidean")
    expected = model.fit(rows).linkage_matrix_ * [1, 1, scale**2, 1]
    assert_array_equal(model.fit(rows * scale).linkage_matrix_, expected)


def test_the_coefficient_has_the_worked_values():
    models = (
        AgglomerativeClustering(linkage="single"),
        AgglomerativeClustering(linkage="complete"),
        DivisiveClustering(),
    )
    assert_allclose([model.fit(column([0, 1, 3, 7, 15])).coefficient_ for model in models], [0.6, 0.64, 0.64])


@both
def test_equal_rows_have_no_coefficient_and_one_row_no_merge(backend, kind):
    assert np.isnan(kind(3).fit(backend.asarray(np.ones((6, 3)))).coefficient_)
    assert kind(1).fit(backend.asarray(X[:1])).linkage_matrix_.shape == (0, 4)


@pytest.mark.parametrize("stop", [{"n_clusters": k} for k in (1, 2, 5, 60)] + [{"distance_threshold": 14}], ids=str)
def test_stopping_early_gives_the_top_of_the_full_tree(small_matrices, stop):
    rows = np.indices((16, 16, 2)).reshape(3, -1).T  # its parts have tied diameters
    Z, model = diana(rows), DivisiveClustering(**{"n_clusters": None} | stop, compute_full_tree=False).fit(rows)
    k = model.n_clusters_
    assert k == stop.get("n_clusters", 1 + (Z[:, 2] >= 14).sum())
    assert_array_equal([by_first_row(model.cut(count)) for count in range(1, k + 1)], cut(Z, range(1, k + 1)).T)
    assert model.linkage_matrix_ is None and model.coefficient_ is None
    with pytest.raises(ValueError, match="compute_full_tree"):
        model.cut(k + 1)


@pytest.mark.parametrize("model", [AgglomerativeClustering(), DivisiveClustering(compute_full_tree=False)], ids=repr)
def test_the_number_of_clusters_can_be_selected(model):
    rows = X + 30 * (np.arange(150) % 3)[:, None]
    best = gpuclust.select_n_clusters(model, rows, range(2, 6)).estimator
    assert_array_equal(best.labels_, clone(model).set_params(n_clusters=3).fit_predict(rows))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        *[(kind(k), "n_clusters") for kind in (AgglomerativeClustering, DivisiveClustering) for k in (0, 5, 2.0, None)],
        (AgglomerativeClustering(min_size=0), "min_size"),
        (AgglomerativeClustering(distance_threshold=1), "Exactly one"),
        (AgglomerativeClustering(None, distance_threshold=-1), "distance_threshold"),
        (AgglomerativeClustering(linkage="wart"), "linkage must be one of"),
        (AgglomerativeClustering(metric="cosine"), "needs Euclidean"),
        (AgglomerativeClustering(connectivity=np.ones((3, 3))), "connectivity"),
        (AgglomerativeClustering(connectivity=np.full((4, 4), np.nan)), "connectivity"),
        (AgglomerativeClustering(linkage="single", metric=lambda rows: 1 - np.eye(3)), "3 rows, not 4"),
        (DivisiveClustering(compute_full_tree="auto"), "compute_full_tree"),
    ],
)
def test_bad_parameters_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X[:4])


def test_ward_with_connectivity_needs_rows():
    with pytest.raises(ValueError, match="needs rows"):
        AgglomerativeClustering(metric="precomputed", connectivity=np.ones((4, 4))).fit(dense.distances(X[:4]))


@pytest.mark.parametrize("count", ["frequency", "once"])
def test_the_photo_example_saves_a_picture_in_few_colours(tmp_path, count):
    from PIL import Image

    source, target = tmp_path / "in.png", tmp_path / "out.png"
    photo = np.random.default_rng(0).integers(0, 8, (20, 30, 3), np.uint8)
    photo[:, 10:, 0] += 200
    Image.fromarray(photo).save(source)
    run_example("segment_photo.py", source, "--colours", 2, "--count", count, "--output", target)
    saved = np.asarray(Image.open(target))
    assert len(np.unique(saved.reshape(-1, 3), axis=0)) == 2
    assert np.abs(saved - photo.astype(int)).max() < 8
