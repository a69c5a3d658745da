"""``select_n_clusters`` with Pipelines and uncertain objects, and by the elbow, the gap, stability and functions."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuclust
from gpuclust import AgglomerativeClustering, DensityPeaks, KMeans, KMedoids, metrics, select_n_clusters
from gpuclust.selection import stability
from gpuclust.uncertain import DBSCANKL, KMedoidsKL, UKMeans, kl_divergence
from tests.support import dense
from tests.support.planted import around, in_a_row, with_two_touching

THREE, CLASSES = in_a_row(90, 3)


def test_a_pipeline_is_scored_as_its_clusterer_sees_the_rows():
    table = pd.DataFrame(THREE * [1, 1000], columns=["age", "income"])
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0))
    result = select_n_clusters(pipeline, table, range(2, 6))
    plain = select_n_clusters(pipeline[-1], StandardScaler().fit_transform(table), range(2, 6))
    assert result.scores == plain.scores and result.n_clusters == result.estimator[-1].n_clusters == 3
    assert_array_equal(result.estimator.predict(table), result.labels)
    assert not hasattr(pipeline[0], "mean_") and pipeline[-1].n_clusters == 8


def test_weights_reach_the_steps_of_a_nested_pipeline():
    pipeline = make_pipeline("passthrough", make_pipeline(StandardScaler(), DensityPeaks(cutoff=0.2)))
    weights = 1 + 3 * (CLASSES == 0)
    weighted = select_n_clusters(pipeline, THREE, [2, 3, 4], sample_weight=weights)
    repeated = select_n_clusters(pipeline, THREE.repeat(weights, axis=0), [2, 3, 4])
    assert weighted.scores == pytest.approx(repeated.scores, rel=1e-9)
    assert_array_equal(weighted.estimator.predict(THREE), weighted.labels)


def test_a_pipeline_may_start_from_documents():
    documents = [f"{topic} {topic} word{number}" for number in range(5) for topic in ("goal", "vote", "stock")]
    result = select_n_clusters(make_pipeline(TfidfVectorizer(), KMedoids()), documents, [2, 3, 4])
    assert metrics.adjusted_rand_score(np.arange(15) % 3, result.labels) == 1


@pytest.mark.parametrize("estimator", [UKMeans(random_state=0), KMedoidsKL(), DBSCANKL(min_samples=3)], ids=repr)
def test_uncertain_objects_are_scored_as_their_estimator_measures_them(backend, estimator):
    samples = THREE[:18, None, :] + np.random.default_rng(1).normal(size=(18, 12, 2))
    result = select_n_clusters(estimator, backend.asarray(samples), [2, 3])
    directed = kl_divergence(samples)
    D = dense.distances(samples.mean(axis=1)) if isinstance(estimator, UKMeans) else (directed + directed.T) / 2
    labels = backend.to_host(result.labels)
    clustered = np.flatnonzero(labels >= 0)
    silhouettes = dense.silhouette_samples(D[np.ix_(clustered, clustered)], labels[clustered])
    assert result.n_clusters == 3 and result.scores[3] == pytest.approx(silhouettes.sum() / 18)


@pytest.mark.parametrize("k", [2, 3, 6])
def test_the_elbow_of_the_inertia_is_at_the_planted_count(k):
    X, _ = in_a_row(120, k)
    result = select_n_clusters(KMeans(n_init=5, random_state=0), X, range(1, 11), score="inertia")
    assert result.n_clusters == k and result.scores[k] == result.estimator.inertia_
    assert result.scores[1] == pytest.approx(dense.inertia(X, np.zeros(120)))


def test_the_inertia_of_a_model_without_one_follows_its_metric(backend):
    X = backend.asarray(THREE)
    euclidean = select_n_clusters(AgglomerativeClustering(linkage="single"), X, range(1, 6), score=metrics.inertia)
    assert euclidean.n_clusters == 3 and euclidean.scores[3] == pytest.approx(dense.inertia(THREE, CLASSES))
    model = AgglomerativeClustering(linkage="single", metric="manhattan")
    pair_sums = (dense.distances(THREE, None, "manhattan") * (CLASSES[:, None] == CLASSES)).sum() / 2
    assert select_n_clusters(model, X, [2, 3, 4], score="inertia").scores[3] == pytest.approx(pair_sums / 30)


def test_the_gap_agrees_with_r():
    """The values are those of ``cluster::clusGap(x, kmeans, 6, B=300, d.power=2, nstart=10)``, version 2.1.4."""
    gaps = [0.0503, 0.2730, 1.3131, 1.4796, 1.3548, 1.2829]
    errors = [0.0458, 0.0471, 0.0443, 0.0452, 0.0408, 0.0396]
    result = select_n_clusters(KMeans(n_init=10), with_two_touching(), range(1, 7), score="gap", random_state=0)
    sampling_error = 0.047 * np.sqrt(1 / 50 + 1 / 300)
    assert_allclose(list(result.scores.values()), gaps, atol=3 * sampling_error)
    assert_allclose(list(result.errors.values()), errors, rtol=0.3)
    assert result.n_clusters == 4


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        (np.random.default_rng(0).random((200, 2)), 1),
        (around([[0, 0]], 200)[0] @ [[3, 3], [0.2, -0.2]], 1),
        (around([[0, 0], [0, 9], [9, 0], [9, 9]], 200)[0], 4),
    ],
    ids=["uniform", "a slanted ellipse", "the corners of a square"],
)
def test_the_gap_answers_one_only_without_clusters(X, expected):
    result = select_n_clusters(KMeans(n_init=3), X, range(1, 7), score="gap", n_resamples=20, random_state=0)
    assert result.n_clusters == result.estimator.n_clusters == expected


@pytest.mark.parametrize("score", ["gap", "stability"])
def test_a_seed_gives_the_same_random_scores_on_every_device(backend, score):
    settings = {"score": score, "n_resamples": 2, "random_state": 0}
    found = select_n_clusters(KMeans(), backend.asarray(THREE), [2, 3], **settings)
    assert found.scores == pytest.approx(select_n_clusters(KMeans(), THREE, [2, 3], **settings).scores, rel=1e-9)
    assert list(found.to_frame()) == ["n_clusters", score, "error"]


def test_the_gap_takes_mixed_tables_bits_and_weights():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": THREE[:, 0], "b": THREE[:, 1], "kind": np.array([*"pqr"])[CLASSES], "id": range(90)})
    table.loc[::10, "a"] = np.nan
    bits = (np.arange(30) % 3 == CLASSES[:, None]) ^ (rng.random((90, 30)) < 0.05)
    settings = {"score": "gap", "n_resamples": 8, "random_state": 0}
    gower = KMedoids(metric="gower", metric_params={"weights": {"id": 0}})
    assert select_n_clusters(gower, table, range(1, 5), **settings).n_clusters == 3
    assert select_n_clusters(KMedoids(metric="hamming"), bits, range(1, 5), **settings).n_clusters == 3
    without_one = np.where(CLASSES == 2, 0, 0.5)
    assert select_n_clusters(KMeans(), THREE, range(1, 5), sample_weight=without_one, **settings).n_clusters == 2


def test_stability_prefers_the_clusters_to_their_stable_unions():
    X, _ = around([[0, 0], [12, 0], [60, 0]], 90)
    result = select_n_clusters(KMedoids(), X, range(2, 6), score="stability", n_resamples=20, random_state=0)
    assert result.scores[2] == result.scores[3] == 1 and result.n_clusters == 3
    alone = stability(KMedoids(5), X, n_resamples=40, random_state=1)
    assert result.scores[5] == pytest.approx(alone.jaccard.mean(), abs=4 * result.errors[5])


def test_dbcv_and_functions_give_their_own_values():
    model = DensityPeaks(percent=10)
    for score, function in [
        ("dbcv", metrics.dbcv_score),
        (sklearn.metrics.silhouette_score,) * 2,
        (sklearn.metrics.davies_bouldin_score,) * 2,
        (lambda X, labels: metrics.adjusted_rand_score(CLASSES, labels),) * 2,
    ]:
        result = select_n_clusters(model, THREE, [2, 3, 4], score=score)
        labels = clone(model).set_params(n_clusters=4).fit_predict(THREE)
        assert result.n_clusters == 3 and result.scores[4] == pytest.approx(function(THREE, labels))


@pytest.mark.parametrize(
    ("estimator", "X", "arguments", "message"),
    [
        (KMedoids(metric="precomputed"), dense.distances(THREE), {"score": "gap"}, "neither a precomputed"),
        (KMeans(), scipy.sparse.csr_array(THREE), {"score": "gap"}, "TruncatedSVD"),
        (KMedoids(metric="precomputed"), dense.distances(THREE), {"score": "dbcv"}, "n_features"),
        (KMedoidsKL(), THREE.reshape(9, 10, 2), {"score": "davies_bouldin"}, "KL estimator"),
        (KMeans(), THREE, {"score": "inertia"}, "at least 3 candidates"),
        (KMeans(), THREE, {"score": "gap", "n_resamples": 1}, "n_resamples"),
        (make_pipeline(StandardScaler(), gpuclust.DBSCAN()), THREE, {}, "select_parameters"),
        (KMeans(), "table.csv", {}, "not a path"),
    ],
)
def test_what_a_score_cannot_judge_is_refused(estimator, X, arguments, message):
    with pytest.raises(ValueError, match=message):
        select_n_clusters(estimator, X, [2, 3], **arguments)


def test_reference_tables_are_clustered_under_the_same_minkowski_norm():
    rows = np.random.default_rng(0).random((60, 3))
    weighted = {"w": [1, 2, 3]}
    found, expected = (
        select_n_clusters(model, rows, [2, 3], score="gap", n_resamples=2, random_state=0).scores
        for model in (
            KMedoids(metric="minkowski", metric_params=weighted | {"p": 1}),
            KMedoids(metric="manhattan", metric_params=weighted),
        )
    )
    assert found == expected


@pytest.mark.parametrize(
    ("metric", "options"), [("periodic", {"period": [np.inf, 360]}), ("haversine", {"degrees": True})]
)
def test_the_gap_of_one_cloud_does_not_depend_on_where_a_circle_starts(metric, options):
    cloud = np.random.default_rng(0).normal(size=(100, 2)) * 10
    model = KMedoids(metric=metric, metric_params=options)
    across_the_seam, within = (
        select_n_clusters(model, rows, [1, 2, 3], score="gap", n_resamples=5, random_state=0)
        for rows in (np.c_[cloud[:, 0], cloud[:, 1] % 360], cloud + np.array([0, 90]))
    )
    assert across_the_seam.n_clusters == 1
    assert across_the_seam.scores == pytest.approx(within.scores)
