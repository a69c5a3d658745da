"""A row with few values is near everything, so it may not stand for other rows or link them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine

import gpuclust
from gpuclust import (
    DBSCAN,
    HDBSCAN,
    OPTICS,
    AgglomerativeClustering,
    DensityPeaks,
    DivisiveClustering,
    KMedoids,
    hierarchy,
    metrics,
)
from gpuclust.distance import pairwise_distances

WINE, GRAPES = load_wine(return_X_y=True)
ASH, HUE = 2, 10
MODELS = [
    KMedoids(3),
    AgglomerativeClustering(5, linkage="average"),
    DivisiveClustering(3),
    DensityPeaks(3),
    DBSCAN(0.09, min_samples=5),
    OPTICS(min_samples=8),
    HDBSCAN(),
]


def only(row, *columns):
    return np.where(np.isin(np.arange(13), columns), WINE[row], np.nan)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_rows_of_gaps_change_no_other_rows_label(model):
    model = clone(model).set_params(metric="gower")
    alone = clone(model).fit(WINE)
    table = np.vstack([only(70, ASH), WINE, only(70, HUE), only(5, *range(8))])  # The first two share no column.
    assert metrics.adjusted_rand_score(model.fit(table).labels_[1:-2], alone.labels_) == 1
    assert metrics.adjusted_rand_score(model.predict(WINE), alone.predict(WINE)) == 1
    assert model.labels_[-1] in (-1, model.labels_[6])


@pytest.mark.parametrize("metric", ["gower", "nan_euclidean"])
def test_a_row_of_gaps_is_no_medoid_unless_that_is_asked_for(backend, metric):
    table = backend.asarray((np.vstack([WINE[::3], only(5, ASH)]) - WINE.mean(axis=0)) / WINE.std(axis=0))
    assert 60 not in backend.to_host(KMedoids(3, metric=metric).fit(table).medoid_indices_)
    as_in_r = KMedoids(3, metric=metric, metric_params={"min_present": 0})
    assert 60 in backend.to_host(as_in_r.fit(table).medoid_indices_)


def test_functions_do_not_let_a_row_of_gaps_link_others():
    table, labels = np.vstack([WINE, only(70, ASH)]), np.append(GRAPES, 1)
    for build in hierarchy.linkage, hierarchy.diana:
        assert_array_equal(build(table, metric="gower")[1:, 2], build(WINE, metric="gower")[:, 2])
    edges, lengths = hierarchy.minimum_spanning_tree(table, "gower")
    assert (edges == len(WINE)).sum() == 1
    assert_array_equal(lengths, np.sort(pairwise_distances(table, metric="gower")[tuple(edges.T)]))
    assert metrics.dunn_score(table, labels, metric="gower") == metrics.dunn_score(WINE, GRAPES, metric="gower")


def test_a_count_can_be_chosen_although_two_rows_of_gaps_share_no_column():
    table = np.vstack([WINE, only(70, ASH), only(70, HUE)])
    assert gpuclust.select_n_clusters(KMedoids(metric="gower"), table, [3, 6]).n_clusters == 3
    with pytest.warns(RuntimeWarning, match="Rows 178 and 179"):
        assert np.isnan(pairwise_distances(table, metric="gower")[178, 179])


def test_a_row_of_gaps_follows_a_row_that_it_can_be_compared_with():
    table = np.array([[0, 0, 0, 0, np.nan], [9, 9, 9, 9, 9], [9, 9, 9, 9, 7], [np.nan] * 4 + [7.5]])
    model = AgglomerativeClustering(2, metric="gower", linkage="single").fit(table)
    assert model.labels_[0] != model.labels_[3] == model.predict(table[3:])[0]


def test_an_empty_row_is_named():
    with pytest.raises(ValueError, match="Row 178 of X has no column to compare"):
        KMedoids(3, metric="gower").fit(np.vstack([WINE, only(0)]))


def test_gaps_that_most_rows_have_set_no_row_aside():
    table = WINE.copy()
    table[10:, 6:] = np.nan
    default, as_in_r = (KMedoids(3, metric="gower", metric_params=params) for params in (None, {"min_present": 0}))
    assert default.fit(table).inertia_ == as_in_r.fit(table).inertia_
