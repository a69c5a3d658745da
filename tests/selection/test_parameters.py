"""Choosing parameters other than the number of clusters."""

import pickle

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_array_equal
from sklearn.datasets import make_moons
from sklearn.neighbors import radius_neighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from gpuclust import DBSCAN, HDBSCAN, KMeans, metrics, select_parameters
from tests.support import dense
from tests.support.planted import around, in_a_row

THREE, CLASSES = in_a_row(90, 3)


@pytest.mark.parametrize("estimator", [DBSCAN(), sklearn.cluster.DBSCAN()], ids=["ours", "scikit-learn"])
def test_the_default_score_finds_two_moons(estimator):
    X, classes = make_moons(300, noise=0.04, random_state=0)
    result = select_parameters(estimator, X, {"eps": np.array([0.01, 0.04, 0.07, 0.2, 2])})
    assert result.score == "dbcv" and result.params == {"eps": 0.2} and result.estimator.eps == 0.2
    assert metrics.adjusted_rand_score(classes, result.labels) == 1
    assert result.cluster_counts[-2:] == [2, 1] and result.noise_shares[0] == 1 and np.isnan(result.scores[-1])


@pytest.mark.parametrize("score", ["silhouette", "calinski_harabasz", "davies_bouldin", "dunn", "dbcv", "stability"])
def test_calling_most_rows_noise_does_not_win(backend, score):
    knots = np.r_[around([[0, 0], [24, 24]], 12, spread=1e-6)[0], THREE]
    settings = {"score": score, "n_resamples": 3, "random_state": 0}
    result = select_parameters(DBSCAN(min_samples=3), backend.asarray(knots), {"eps": [1e-3, 3]}, **settings)
    assert result.cluster_counts == [2, 3] and result.noise_shares == [pytest.approx(90 / 102), 0]
    assert result.params == {"eps": 3}


def test_noise_rows_count_as_zero_in_the_silhouette():
    result = select_parameters(DBSCAN(metric="minkowski", p=1), THREE, {"eps": [1]}, score="silhouette")
    rows = result.labels >= 0
    D = dense.distances(THREE[rows], None, "manhattan")
    assert not rows.all() and result.scores[0] == pytest.approx(
        dense.silhouette_samples(D, result.labels[rows]).sum() / 90
    )


def test_a_fit_of_mostly_noise_competes_only_under_a_score_with_a_limit():
    background = np.random.default_rng(0).uniform(-100, 100, (200, 2))
    X = np.r_[THREE, background]
    limited, unlimited = (select_parameters(DBSCAN(), X, {"eps": [2.5, 15]}, score=score) for score in ("dbcv", "dunn"))
    assert limited.noise_shares[0] > 0.5 > limited.noise_shares[1]
    assert limited.scores[0] > 0 and np.isnan(unlimited.scores[0])
    assert select_parameters(DBSCAN(), X, {"eps": [2.5]}, score="dunn").scores[0] > 0


def test_every_combination_is_tried_and_printed():
    grid = [{"min_cluster_size": [5, 40], "min_samples": range(3, 5)}, {"cluster_selection_method": ["leaf"]}]
    result = pickle.loads(pickle.dumps(select_parameters(HDBSCAN(), THREE, grid)))
    assert result.candidates[1] == {"min_cluster_size": 5, "min_samples": 4} and len(result.candidates) == 5
    assert result.params == result.candidates[0] and metrics.adjusted_rand_score(CLASSES, result.labels) == 1
    assert str(result).splitlines()[1].split()[:4] == ["5", "3", "3", "0%"]
    assert result.to_frame()["clusters"].tolist() == result.cluster_counts


def test_the_steps_of_a_pipeline_are_fitted_once_unless_the_grid_changes_them():
    calls = []
    pipeline = make_pipeline(FunctionTransformer(lambda X: calls.append(1) or X), StandardScaler(), DBSCAN())
    result = select_parameters(pipeline, THREE, {"eps": [0.02, 0.4], "dbscan__min_samples": [3, 5]})
    assert len(calls) == 1 and result.params == {"eps": 0.4, "dbscan__min_samples": 3}
    assert_array_equal(result.estimator.predict(THREE), result.labels)
    step = StandardScaler()
    result = select_parameters(pipeline, THREE, {"standardscaler": ["passthrough", step], "eps": [0.4]})
    assert result.best_index == 1 and hasattr(result.estimator[1], "mean_") and not hasattr(step, "mean_")


def test_the_estimator_that_comes_back_is_the_one_that_was_scored():
    result = select_parameters(KMeans(init="random", n_init=1), THREE, {"n_clusters": [7, 8]})
    assert result.scores[result.best_index] == metrics.silhouette_score(THREE, result.labels)


@pytest.mark.parametrize(
    ("grid", "arguments", "message"),
    [
        ({}, {}, "grid must give"),
        ([0.1, 0.2], {}, "grid must give"),
        ({"eps": 0.5}, {}, r"grid\['eps'\] must be a list"),
        ({"eps": []}, {}, r"grid\['eps'\] must be a list"),
        ({"metric": "cosine"}, {}, r"grid\['metric'\] must be a list"),
        ({"epsilon": [1]}, {}, "Invalid parameter 'epsilon'"),
        ({"eps": [1]}, {"score": "gap"}, "score, unless it is a function, must be one of"),
        ({"eps": [1e-9, 1e9]}, {}, "No candidate has a finite dbcv score.*0 for.*1 for"),
    ],
)
def test_a_mistake_is_named(grid, arguments, message):
    with pytest.raises(ValueError, match=message):
        select_parameters(DBSCAN(), THREE, grid, **arguments)


def test_a_neighbour_graph_is_judged_by_stability():
    rows = np.arange(60)[:, None] % 3 * 10 + np.random.default_rng(0).random((60, 2))
    graph = radius_neighbors_graph(rows, 2, mode="distance")
    result = select_parameters(DBSCAN(metric="precomputed"), graph, {"eps": [0.2, 1.5]}, n_resamples=5, random_state=0)
    assert (result.score, result.params) == ("stability", {"eps": 1.5})
