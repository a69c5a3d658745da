"""Choosing the number of clusters."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn import metrics as reference
from sklearn.base import BaseEstimator, clone

from gpuclust import DensityPeaks, select_n_clusters
from gpuclust.metrics import dunn_score
from tests.support import dense
from tests.support.datasets import column
from tests.support.planted import in_a_row

THREE, CLASSES = in_a_row(90, 3)
REFERENCES = {
    "silhouette": reference.silhouette_score,
    "calinski_harabasz": reference.calinski_harabasz_score,
    "davies_bouldin": reference.davies_bouldin_score,
    "dunn": dunn_score,
}


class Given(BaseEstimator):
    """Looks its labels up by the count."""

    def __init__(self, n_clusters=2, table=None):
        self.n_clusters, self.table = n_clusters, table

    def fit(self, X):
        self.labels_ = self.table[self.n_clusters]
        return self


@pytest.mark.parametrize("score", REFERENCES)
def test_every_index_finds_three_blobs(backend, score):
    estimator = DensityPeaks(percent=10)
    result = select_n_clusters(estimator, backend.asarray(THREE), [5, 2, 3, 4, 3], score=score)
    assert result.n_clusters == result.estimator.n_clusters == result.estimator.n_clusters_ == 3
    assert reference.adjusted_rand_score(CLASSES, backend.to_host(result.estimator.labels_)) == 1
    assert list(result.scores) == [2, 3, 4, 5]
    for k, value in result.scores.items():
        assert_allclose(value, REFERENCES[score](THREE, DensityPeaks(k, percent=10).fit_predict(THREE)), rtol=1e-9)
    assert estimator.n_clusters is None and not hasattr(estimator, "labels_")


@pytest.mark.parametrize("estimator", [cluster.KMeans(random_state=0), cluster.AgglomerativeClustering()], ids=repr)
def test_scikit_learn_estimators_are_refitted(estimator):
    result = select_n_clusters(estimator, THREE.tolist(), np.arange(2, 6))
    assert result.n_clusters == 3 and type(result.n_clusters) is int
    assert_array_equal(result.estimator.labels_, clone(estimator).set_params(n_clusters=3).fit_predict(THREE))


def test_an_estimator_that_can_cut_is_fitted_once_at_the_largest_count(monkeypatch):
    counts, fit = [], DensityPeaks.fit
    monkeypatch.setattr(DensityPeaks, "fit", lambda self, X: counts.append(self.n_clusters) or fit(self, X))
    result = select_n_clusters(DensityPeaks(percent=10, halo=True), THREE, range(2, 8))
    assert counts == [7]
    assert_array_equal(result.estimator.halo_, DensityPeaks(3, percent=10, halo=True).fit(THREE).halo_)


@pytest.mark.parametrize("score", ["silhouette", "dunn"])
def test_the_index_uses_the_metric_of_the_estimator(score):
    result = select_n_clusters(DensityPeaks(metric="minkowski", metric_params={"p": 1}), THREE, [3], score=score)
    assert_allclose(result.scores[3], REFERENCES[score](THREE, result.estimator.labels_, metric="manhattan"))
    on_matrix = select_n_clusters(DensityPeaks(metric="precomputed"), dense.distances(THREE), [2, 3], score=score)
    assert on_matrix.scores == pytest.approx(select_n_clusters(DensityPeaks(), THREE, [2, 3], score=score).scores)


@pytest.mark.parametrize("score", REFERENCES)
def test_weights_are_repeated_rows(backend, score):
    weights = np.arange(90) // 3 % 4
    weighted = select_n_clusters(
        DensityPeaks(cutoff=2), backend.asarray(THREE), [2, 3, 4], score=score, sample_weight=weights
    )
    repeated = select_n_clusters(DensityPeaks(cutoff=2), THREE.repeat(weights, axis=0), [2, 3, 4], score=score)
    assert weighted.scores == pytest.approx(repeated.scores, rel=1e-9)


@pytest.mark.parametrize("score", ["calinski_harabasz", "dunn"])
def test_an_infinite_score_is_passed_over_with_a_warning(score):
    with pytest.warns(UserWarning, match="n_clusters=3 gives clusters without spread"):
        result = select_n_clusters(cluster.AgglomerativeClustering(), column([0, 0, 4, 4, 9, 9]), [2, 3], score=score)
    assert result.n_clusters == 2 and result.scores[3] == math.inf


def test_shared_centroids_and_missing_clusters_do_not_win():
    table = {2: [0, 0, 1, 1, 1, 1], 3: [0, 1, 2, 1, 2, 1], 4: [0, 1, 1, 0, 1, 0], 5: [0] * 6}
    result = select_n_clusters(Given(table=table), column([-1, 1, -2, 2, -3, 3]), table, score="davies_bouldin")
    assert result.n_clusters == 3
    assert_array_equal([result.scores[k] for k in (2, 4, 5)], [math.inf, math.nan, math.nan])
    assert str(result).count("passed over") == 3


def test_no_finite_score_is_an_error():
    with pytest.raises(ValueError, match="No candidate has a finite silhouette"):
        select_n_clusters(Given(table={2: [0] * 4}), column([1, 1, 1, 1]), [2])


def test_ties_go_to_the_lower_count():
    assert select_n_clusters(cluster.AgglomerativeClustering(), np.ones((6, 2)), [4, 3, 5]).n_clusters == 3


def test_the_result_prints_as_a_table_and_pickles():
    result = select_n_clusters(DensityPeaks(cutoff=2), column([0, 1, 4, 5, 11, 13]), [3, 4])
    assert str(pickle.loads(pickle.dumps(result))).splitlines() == [
        "n_clusters    silhouette",
        "         3      0.740190  <- best",
        "         4      0.472222",
    ]


@pytest.mark.parametrize("candidates", [[], 5, None, [1, 2], [2, 90], [2.0], [True], "23", [[2]], range(2, 10**12)])
def test_bad_candidates_are_refused_before_any_fit(candidates):
    with pytest.raises(ValueError, match="candidates"):
        select_n_clusters(Given(), THREE, candidates)


@pytest.mark.parametrize(
    ("estimator", "arguments", "message"),
    [
        (cluster.DBSCAN(), {}, "n_clusters parameter"),
        (DensityPeaks, {}, "instance"),
        (Given(), {"score": "elbow"}, "score, unless it is a function, must be one of"),
        (Given(), {"sample_weight": np.ones(90)}, "does not take it"),
        (cluster.KMeans(), {"sample_weight": np.full(90, 0.5)}, "whole numbers"),
        (DensityPeaks(metric_params=3), {}, "metric_params"),
        (DensityPeaks(metric="precomputed"), {"score": "davies_bouldin"}, "needs coordinates"),
        (cluster.SpectralClustering(affinity="precomputed"), {}, "affinities"),
    ],
)
def test_bad_arguments_are_refused(estimator, arguments, message):
    with pytest.raises(ValueError, match=message):
        select_n_clusters(estimator, THREE, [2, 3], **arguments)
