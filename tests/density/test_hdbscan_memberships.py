"""What is read from a fitted HDBSCAN, against plain versions of the definitions and the hdbscan package."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet, is_valid_linkage, linkage
from scipy.spatial.distance import squareform
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import kneighbors_graph

from gpuclust import HDBSCAN, config_context, plot
from gpuclust.distance import pairwise_distances
from gpuclust.metrics import dbcv_score
from tests.support import dense
from tests.support.datasets import blobs, column, reduced_news
from tests.support.dense_density import PlainHDBSCAN, dbcv


def renumbering(labels, expected):
    """Returns our label for each of the expected ones."""
    return np.array([labels[expected == label][0] for label in range(expected.max() + 1)])


@pytest.mark.parametrize(
    ("options", "rounded"),
    [
        ({}, False),
        ({"cluster_selection_method": "leaf", "min_samples": 2, "alpha": 0.5}, False),
        ({"max_cluster_size": 12, "min_samples": 3}, False),
        ({"min_samples": 3}, True),
    ],
    ids=["eom", "leaf", "capped", "copies"],
)
def test_every_result_follows_its_definition(backend, options, rounded):
    X, new = np.split(blobs(130, 2, 5)[0], [90])
    assert_follows_definitions(backend, np.round(3 * X) / 4 if rounded else X, np.r_[new, 3 * new[:9]], options)


@pytest.mark.parametrize("backend", ["numpy"], indirect=True)
def test_every_result_follows_its_definition_on_news_articles(backend):
    X, new = reduced_news()[::5], reduced_news()[1::20]
    labels = assert_follows_definitions(backend, X, new, {"min_cluster_size": 10, "min_samples": 6})
    assert dbcv_score(X, labels) == pytest.approx(dbcv(dense.distances(X), labels, 5)[0], rel=1e-10)


def assert_follows_definitions(backend, X, new, options):
    D, to_new, to_host = dense.distances(X), dense.distances(new, X), backend.to_host
    plain = PlainHDBSCAN(D, **options)
    model = HDBSCAN(**options).fit(backend.asarray(X))
    labels = to_host(model.labels_)
    ours = renumbering(labels, plain.labels_)
    assert len(ours) > 1

    assert_allclose(to_host(model.outlier_scores_), plain.outlier_scores(), atol=1e-12)
    assert_allclose(to_host(model.cluster_persistence_)[ours], plain.persistence())
    assert [to_host(model.exemplar_indices_[label]).tolist() for label in ours] == plain.exemplars()
    assert_array_equal(to_host(model.exemplars_[ours[0]]), X[plain.exemplars()[0]])
    Z = to_host(model.linkage_matrix_)
    assert is_valid_linkage(Z)
    assert_allclose(cophenet(Z), cophenet(linkage(squareform(plain.mutual, checks=False))))

    shares = to_host(model.membership_vectors())
    assert_allclose(shares[:, ours], plain.memberships(D, np.arange(len(X)), plain.levels), rtol=1e-9)
    assert_array_equal(shares.argmax(axis=1)[labels >= 0], labels[labels >= 0])
    assert_allclose(shares.sum(axis=1)[labels >= 0], to_host(model.probabilities_)[labels >= 0])

    found, strengths = map(to_host, model.predict(backend.asarray(new), return_strengths=True))
    expected, expected_strengths = plain.place(*plain.attach(to_new))
    assert_array_equal(found, np.append(ours, -1)[expected])
    assert_allclose(strengths, expected_strengths)
    shares = to_host(model.membership_vectors(backend.asarray(new)))
    assert_allclose(shares[:, ours], plain.memberships(to_new, *plain.attach(to_new)), rtol=1e-9)
    return labels


def test_the_condensed_tree_lists_every_row_and_cluster():
    model = HDBSCAN(3, 1).fit(column([0, 1, 2, 12, 22, 32, 42, 44, 46]))
    rows = [(9, row, 0.1, 1) for row in (3, 4, 5)]
    clusters = [(9, 10, 0.1, 3), (9, 11, 0.1, 3)]
    left, right = model.selected_nodes_[model.labels_[[0, 8]]]
    members = sorted([(left, row, 1.0, 1) for row in (0, 1, 2)] + [(right, row, 0.5, 1) for row in (6, 7, 8)])
    assert model.condensed_tree_.tolist() == rows + clusters + members
    assert model.selected_nodes_.tolist() == [10, 11]


@pytest.mark.parametrize("metric", ["cosine", "seuclidean", "gower", "jensenshannon", "sparse", "wide"])
def test_every_kind_of_rows_gives_the_results_of_its_matrix(metric):
    rows = np.abs(blobs(120, 48 if metric == "wide" else 4, 4)[0])
    X, new = np.split(rows, [90])
    form = scipy.sparse.csr_array if metric == "sparse" else np.asarray
    metric = "euclidean" if metric in ("sparse", "wide") else metric
    model = HDBSCAN(metric=metric).fit(form(X))
    D = pairwise_distances(X, metric=metric)
    on_matrix = HDBSCAN(metric="precomputed").fit(D)
    assert_array_equal(model.labels_, on_matrix.labels_)
    assert_allclose(model.membership_vectors(), on_matrix.membership_vectors(D), rtol=1e-6, atol=1e-6)
    assert_allclose(model.membership_vectors(form(X)), model.membership_vectors(), rtol=1e-6, atol=1e-6)
    assert [rows.shape[0] for rows in model.exemplars_] == [len(rows) for rows in on_matrix.exemplar_indices_]
    if metric not in ("seuclidean", "gower"):  # Their matrix would take its scales from the new rows too.
        to_new = pairwise_distances(new, X, metric=metric)
        assert_allclose(model.membership_vectors(form(new)), on_matrix.membership_vectors(to_new), rtol=1e-6)


def test_both_trees_are_drawn_also_in_pieces():
    X = column([0, 1, 3, 10, 11, 13, 30, 31, 33, np.nan])
    model = HDBSCAN(3, 2).fit(X)
    assert model.linkage_matrix_[-2:, 2].tolist() == [17, 34]
    for tree in model, model.linkage_matrix_:
        assert plot.dendrogram(tree, 4).get_legend().get_texts()[0].get_text() == "4 clusters"
    ax = plot.condensed_tree(model)
    assert [text.get_text() for text in ax.texts] == ["0", "1", "2"]
    assert len({tuple(colour) for colour in ax.collections[1].get_facecolors()}) == 4  # The unselected ones are grey.


def test_exemplars_and_medoids_of_a_mixed_table_are_its_own_rows():
    table = pd.DataFrame(blobs(90, 2, 4)[0], columns=["a", "b"])
    table["side"] = np.where(table["a"] > 0, "right", "left")
    table["size"] = pd.cut(table["b"], 3, labels=["small", "medium", "large"])
    model = HDBSCAN(metric="gower", store_centers="medoid").fit(table)
    for rows, indices, medoid in zip(model.exemplars_, model.exemplar_indices_, model.medoids_, strict=True):
        assert rows.tolist() == table.iloc[indices].to_numpy().tolist()
        assert medoid.tolist() in table.to_numpy().tolist()
    assert_allclose(model.membership_vectors(), model.membership_vectors(table))


def test_a_model_of_distances_says_what_it_lacks():
    graph = kneighbors_graph(blobs(90, 2, 3)[0], 12, mode="distance", include_self=True)
    model = HDBSCAN(metric="precomputed").fit(graph)
    with pytest.raises(ValueError, match="pass the X of the fit"):
        model.membership_vectors()
    with pytest.raises(AttributeError, match="use exemplar_indices_"):
        _ = model.exemplars_
    clustered = model.labels_ >= 0
    assert_array_equal(model.membership_vectors(graph).argmax(axis=1)[clustered], model.labels_[clustered])


def test_fitted_rows_are_predicted_as_they_were_fitted_in_any_batches():
    X, weights = blobs(1100, 2, 9)[0], np.random.default_rng(0).choice([0, 1, 1, 40], 1100)
    model = HDBSCAN(100, alpha=1.3).fit(X, sample_weight=weights)
    shares = model.membership_vectors()
    with config_context(memory=2**18):
        labels, strengths = model.predict(X, return_strengths=True)
        assert_array_equal(model.membership_vectors(), shares)
    assert_array_equal(labels, model.labels_)
    assert_array_equal(strengths[weights > 0], model.probabilities_[weights > 0])
    assert len(model.linkage_matrix_) == len(X) - 1


@pytest.mark.parametrize(
    "changes",
    [
        {"min_cluster_size": 12},
        {"cluster_selection_method": "leaf"},
        {"cluster_selection_epsilon": 1.5},
        {"max_cluster_size": 20, "allow_single_cluster": True},
    ],
    ids=str,
)
def test_a_cut_equals_a_fit(changes):
    X, weights = blobs(150, 2, 6)[0], np.arange(150) % 4
    model = HDBSCAN(store_centers="both").fit(X, sample_weight=weights)
    before = model.labels_.copy()
    expected = HDBSCAN(min_samples=5, store_centers="both", **changes).fit(X, sample_weight=weights)
    assert_array_equal(model.cut(**changes), expected.labels_)
    assert_array_equal(model.labels_, before)
    assert len(model.cluster_persistence_) == before.max() + 1
    model.cut(**changes, inplace=True)
    for name in "labels_", "probabilities_", "medoids_", "outlier_scores_", "cluster_persistence_":
        assert_array_equal(getattr(model, name), getattr(expected, name))
    assert_array_equal(model.fit(X, sample_weight=weights).labels_, expected.labels_)


def test_derived_results_are_not_pickled_and_come_back():
    model = HDBSCAN().fit(blobs(150, 2)[0])
    size = len(pickle.dumps(model))
    scores, Z = model.outlier_scores_, model.linkage_matrix_
    assert len(pickle.dumps(model)) == size
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(restored.outlier_scores_, scores)
    assert_array_equal(restored.linkage_matrix_, Z)
    assert not hasattr(HDBSCAN(), "outlier_scores_")


def test_labels_that_are_not_the_trees_are_never_mixed_with_it():
    model = HDBSCAN().fit(blobs(150, 2)[0])
    model.labels_ = np.zeros(150, int)
    with pytest.raises(NotFittedError, match=r"cut\(inplace=True\)"):
        model.membership_vectors()
    model.cut(inplace=True)
    assert model.membership_vectors().shape == (150, model.labels_.max() + 1)


def test_without_clusters_the_results_are_empty():
    model = HDBSCAN().fit(np.ones((9, 2)))
    assert model.membership_vectors().shape == (9, 0)
    assert model.exemplars_ == [] and len(model.cluster_persistence_) == 0
    assert model.predict([[1, 1], [2, 2]]).tolist() == [-1, -1]


def test_a_table_that_cannot_fit_is_refused_with_its_size():
    pairs = column(np.arange(30_000) // 2 * 10 + np.arange(30_000) % 2)
    model = HDBSCAN(2).fit(pairs)
    with pytest.raises(MemoryError, match=r"4,000,000 rows in 15,000 clusters needs 447\.0 GiB"):
        model.membership_vectors(np.zeros((4_000_000, 1)))


def test_without_ties_the_results_are_those_of_the_hdbscan_package():
    hdbscan = pytest.importorskip("hdbscan")
    X, new = np.split(blobs(500, 5, 6)[0], [400])
    theirs = hdbscan.HDBSCAN(10, 1, approx_min_span_tree=False, prediction_data=True).fit(X)
    model = HDBSCAN(10, 2).fit(X)
    ours = renumbering(model.labels_, theirs.labels_)
    assert_array_equal(model.labels_, np.append(ours, -1)[theirs.labels_])
    assert_allclose(model.outlier_scores_, theirs.outlier_scores_, atol=1e-12)
    assert_allclose(model.cluster_persistence_[ours], theirs.cluster_persistence_)
    for label, rows in zip(ours, theirs.exemplars_, strict=True):
        assert sorted(model.exemplars_[label].tolist()) == sorted(rows.tolist())
    assert_array_equal(model.predict(new), np.append(ours, -1)[hdbscan.approximate_predict(theirs, new)[0]])
    shares = hdbscan.all_points_membership_vectors(theirs)
    consistent = shares.argmax(axis=1) == theirs.labels_
    assert consistent.mean() > 0.8
    assert_allclose(model.membership_vectors()[consistent][:, ours], shares[consistent], rtol=1e-6, atol=1e-12)
