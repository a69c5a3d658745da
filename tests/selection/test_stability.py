"""The stability of clusters under the bootstrap."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuclust
from gpuclust import DBSCAN, HDBSCAN, AgglomerativeClustering, DensityPeaks, KMeans, KMedoids
from gpuclust.selection import stability
from gpuclust.uncertain import UKMeans
from tests.support import dense
from tests.support.datasets import column
from tests.support.planted import around, in_a_row, with_two_touching

THREE, CLASSES = in_a_row(150, 3)
TABLE = pd.DataFrame({"a": THREE[:, 0], "kind": np.array([*"pqr"])[CLASSES]}, index=np.arange(150)[::-1])


@pytest.mark.parametrize(
    ("estimator", "sizes", "means", "deviations"),
    [
        (KMedoids(5), [45, 32, 50, 50, 23], [0.878, 0.766, 0.947, 0.940, 0.515], [0.12, 0.13, 0.14, 0.15, 0.24]),
        (
            AgglomerativeClustering(5, linkage="average"),
            [55, 45, 50, 49, 1],
            [0.893, 0.882, 0.998, 0.975, 0.574],
            [0.13, 0.14, 0.012, 0.039, 0.46],
        ),
    ],
    ids=["pam", "average linkage"],
)
def test_similarities_agree_with_r(estimator, sizes, means, deviations):
    """The values are those of ``fpc::clusterboot(x, B=400, multipleboot=TRUE)``, version 2.2.10, by first row."""
    result = stability(estimator, with_two_touching(), random_state=0)
    by_first_row = np.argsort(np.unique(result.labels, return_index=True)[1])
    assert result.sizes[by_first_row].tolist() == sizes
    sampling_errors = np.array(deviations) * np.sqrt(1 / 100 + 1 / 400)
    assert (abs(result.jaccard[by_first_row] - means) < 3 * sampling_errors).all()


def test_every_figure_follows_its_definition():
    seen = []

    class Recorded(BaseEstimator):
        """Takes row numbers, and cuts them at places that move from fit to fit."""

        def fit(self, X, sample_weight=None):
            rows = X[:, 0].astype(int)
            self.labels_ = np.digitize(rows, [3 + len(seen) % 3, 10 + len(seen) % 7, 20]) - 1
            seen.append((rows, np.ones(len(rows)) if sample_weight is None else sample_weight, self.labels_))
            return self

    result = stability(Recorded(), column(range(30)), n_resamples=20, random_state=0)
    similarities, drawn, stayed = np.zeros((20, 3)), np.zeros(30), np.zeros(30)
    for number, (rows, weights, new) in enumerate(seen[1:]):
        old = result.labels[rows]
        assert weights.sum() == 30
        drawn[rows] += 1
        stayed[rows] += (old == -1) & (new == -1)
        for cluster in range(3):
            both = [weights @ ((old == cluster) & (new == other)) for other in range(3)]
            either = [weights @ ((old == cluster) | (new == other)) for other in range(3)]
            jaccard = np.divide(both, np.maximum(either, 1))
            similarities[number, cluster] = jaccard.max()
            stayed[rows] += (old == cluster) & (new == jaccard.argmax())
    assert result.clusters == [0, 1, 2] and result.sizes.tolist() == [7, 10, 10]
    assert_allclose(result.jaccard, similarities.mean(axis=0))
    assert_allclose(result.dissolved, (similarities <= 0.5).mean(axis=0))
    assert_allclose(result.firmness, stayed / drawn)


@pytest.mark.parametrize(
    ("estimator", "X"),
    [
        (DensityPeaks(3), THREE),
        (HDBSCAN(10), THREE),
        (DBSCAN(3), scipy.sparse.coo_array(THREE)),
        (DBSCAN(0.2, metric="gower"), TABLE),
        (DBSCAN(3, metric="precomputed"), pdist(THREE)),
        (
            DBSCAN(3, metric="precomputed"),
            scipy.sparse.csr_array(dense.distances(THREE) * (dense.distances(THREE) < 4)),
        ),
        (KMedoids(3, metric="gower"), TABLE),
        (KMedoids(3, metric="precomputed"), dense.distances(THREE)),
        (UKMeans(3), THREE[:, None, :] + [[0], [1]]),
        (sklearn.cluster.AgglomerativeClustering(3), THREE.tolist()),
        (sklearn.cluster.DBSCAN(3, metric="precomputed"), dense.distances(THREE)),
        (make_pipeline(StandardScaler(), KMeans(3)), THREE * [1, 1000]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_distant_clusters_hold_for_every_kind_of_estimator_and_input(estimator, X):
    result = stability(estimator, X, n_resamples=10, random_state=0)
    assert result.jaccard.shape == (3,) and result.jaccard.min() > 0.97 and np.nanmean(result.firmness) > 0.97


@pytest.mark.parametrize("estimator", [KMeans(4), DBSCAN(1.0)], ids=repr)
def test_a_seed_gives_the_same_result_on_every_device(backend, estimator):
    expected = stability(estimator, THREE, n_resamples=3, random_state=0)
    found = stability(estimator, backend.asarray(THREE), n_resamples=3, random_state=0)
    assert_array_equal(backend.to_host(found.jaccard), expected.jaccard)
    assert_array_equal(backend.to_host(found.firmness), expected.firmness)
    assert str(found) == str(expected) == str(pickle.loads(pickle.dumps(found)))


def test_the_device_setting_gives_results_on_the_host(gpu):
    with gpuclust.config_context(device="cuda"):
        found = stability(KMeans(4), THREE, n_resamples=2, random_state=0)
    assert_array_equal(found.jaccard, stability(KMeans(4), THREE, n_resamples=2, random_state=0).jaccard)


def test_a_row_between_two_clusters_is_the_least_firm():
    X = np.r_[around([[0, 0], [10, 0]], 100)[0], [[5, 0]]]
    result = stability(KMeans(2), X, n_resamples=40, random_state=0)
    assert result.firmness[:-1].min() == 1 and result.firmness[-1] < 0.95


def test_a_row_that_was_not_drawn_links_nothing_in_dbscan():
    X = column([*np.zeros(30), 1, *np.full(30, 2)])
    result = stability(DBSCAN(1.0), X, random_state=0)
    chance_of_the_bridge = 1 - (60 / 61) ** 61
    assert result.jaccard[0] == pytest.approx(chance_of_the_bridge + 0.55 * (1 - chance_of_the_bridge), abs=0.07)


def test_weights_are_repeated_rows():
    X = with_two_touching()[:40]
    weights = np.arange(40) // 4 % 4
    weighted = stability(KMedoids(5), X, sample_weight=weights, random_state=0)
    repeated = stability(KMedoids(5), X.repeat(weights, axis=0), random_state=0)
    assert_array_equal(weighted.sizes, repeated.sizes)
    assert_allclose(weighted.jaccard, repeated.jaccard, atol=3 * 0.3 * np.sqrt(2 / 100))
    assert np.isnan(weighted.firmness[weights == 0]).all()


def test_the_labels_of_a_fitted_model_without_a_seed_are_the_ones_judged():
    model = KMeans(9, init="random", n_init=1).fit(THREE)
    assert_array_equal(stability(model, THREE, n_resamples=1, random_state=0).labels, model.labels_)
    seeded = KMeans(3, random_state=0).fit(THREE[::-1] ** 2)
    assert_array_equal(stability(seeded, THREE, n_resamples=1).labels, KMeans(3, random_state=0).fit_predict(THREE))


def test_labels_from_other_rows_or_another_count_are_not_judged():
    model = KMeans(3, n_init=5).fit(THREE)
    shuffled = np.random.default_rng(0).permutation(THREE)
    assert stability(model, shuffled, n_resamples=2, random_state=0).jaccard.min() > 0.95
    assert stability(model, np.c_[shuffled, shuffled], n_resamples=2, random_state=0).jaccard.min() > 0.95
    assert stability(model.set_params(n_clusters=2), THREE, n_resamples=1).clusters == [0, 1]


def test_the_table_says_which_clusters_hold():
    result = stability(KMedoids(5), with_two_touching(), n_resamples=50, random_state=0)
    verdicts = result.to_frame().set_index("rows")["verdict"]
    assert verdicts[23] == "does not hold" and set(verdicts[50]) == {"holds firmly"}
    assert "does not hold" in str(result) and "does not hold" in result._repr_html_()
    assert str(stability(DBSCAN(1e-9), THREE, n_resamples=1)).endswith("0 of 0.")


def test_an_error_in_a_resample_says_so():
    with pytest.raises(ValueError, match="This was in a resample"):
        stability(KMedoids(9), THREE[:10], random_state=0)
