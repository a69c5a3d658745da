"""DBCV against a plain version of its definition."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans
from sklearn.datasets import make_moons

from gpuclust._engine.sweep.sweep import Sweep
from gpuclust.distance import pairwise_distances
from gpuclust.metrics import dbcv_score
from tests.support import dense
from tests.support.datasets import blobs, column
from tests.support.dense_density import dbcv


def labelled(n, d, seed=0):
    X, labels = blobs(n, d, 3, seed=seed)
    return X, np.where(np.arange(n) % 11 == 0, -1, labels)


@pytest.mark.kernels
@pytest.mark.parametrize(("d", "pruned"), [(2, True), (3, False)])
def test_the_scores_follow_the_definition(backend, routes, d, pruned):
    routes.prune(pruned)
    X, labels = labelled(150, d)
    score, by_cluster = dbcv_score(backend.asarray(X), labels, per_cluster=True)
    expected, expected_by_cluster = dbcv(dense.distances(X), labels, d)
    assert score == pytest.approx(expected, rel=1e-10)
    assert_allclose(backend.to_host(by_cluster), expected_by_cluster, rtol=1e-10)


@pytest.mark.parametrize("pruned", [True, False])
def test_clusters_of_every_size_share_their_sweeps(backend, routes, pruned):
    """The clusters overlap, so that the nearest rows are often of another."""
    routes.prune(pruned)
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(42), [*[2, 3, 4, 7] * 10, 33, 130]))
    X = rng.normal(size=(len(labels), 2 if pruned else 3)) + labels[:, None] / 4
    _, by_cluster = dbcv_score(backend.asarray(X), labels, per_cluster=True)
    assert_allclose(backend.to_host(by_cluster), dbcv(dense.distances(X), labels, X.shape[1])[1], rtol=0, atol=1e-12)


def test_a_component_deep_inside_a_cluster_finds_its_edge(routes):
    """Two far clumps under one label take many rounds, and the last searches from a few rows first."""
    routes.prune(True)
    X, clumps = blobs(1300, 2, 3, seed=1)
    labels = np.minimum(clumps, 1)
    assert_allclose(dbcv_score(X, labels, per_cluster=True)[1], dbcv(dense.distances(X), labels, 2)[1], rtol=1e-10)


def test_the_number_of_sweeps_does_not_grow_with_the_clusters(monkeypatch):
    sweeps = []
    run = Sweep.run
    monkeypatch.setattr(Sweep, "run", lambda sweep, reducer: sweeps.append(run(sweep, reducer)))
    dbcv_score(np.random.default_rng(0).normal(size=(4000, 2)), np.arange(4000) // 8)
    assert 3 < len(sweeps) <= 6  # The cores, at most three rounds, and two for the separations.


def test_equal_rows_of_two_clusters_stay_in_both():
    X = column([0, 1, 3, 3, 4.5, 7])
    labels = np.array([0, 0, 0, 1, 1, 1])
    assert_allclose(dbcv_score(X, labels, per_cluster=True)[1], dbcv(dense.distances(X), labels, 1)[1], rtol=1e-10)


@pytest.mark.parametrize("scale", [1.0, 1e-25, 1e25])
def test_hundreds_of_features_overflow_nothing(scale):
    X, labels = labelled(90, 385)
    X = (X * scale).astype(np.float32)
    assert dbcv_score(X, labels) == pytest.approx(dbcv(dense.distances(X), labels, 385)[0], rel=1e-10)


@pytest.mark.parametrize("metric", ["cosine", "manhattan", "jensenshannon", "gower", lambda a, b: abs(a - b).max()])
def test_other_metrics_and_their_matrices(metric):
    X, labels = labelled(70, 4)
    D = pairwise_distances(np.abs(X), metric=metric)
    expected = pytest.approx(dbcv(D, labels, 4)[0], rel=1e-9)
    assert dbcv_score(np.abs(X), labels, metric=metric) == expected
    assert dbcv_score(D, labels, metric="precomputed", n_features=4) == expected


def test_neither_order_nor_names_nor_storage_matter():
    X, labels = labelled(2600, 3)
    order = np.random.default_rng(0).permutation(len(X))
    names = [label if label < 0 else "abc"[label] for label in labels[order].tolist()]
    assert dbcv_score(X[order], names) == pytest.approx(dbcv_score(X, labels), rel=1e-10)
    assert dbcv_score(scipy.sparse.csr_array(X[:90]), labels[:90]) == pytest.approx(dbcv_score(X[:90], labels[:90]))


def test_weights_stand_for_repeated_rows():
    X, labels = labelled(90, 2)
    weights = np.arange(90) % 4
    expected = dbcv_score(np.repeat(X, weights, axis=0), np.repeat(labels, weights))
    assert dbcv_score(X, labels, sample_weight=weights) == pytest.approx(expected, rel=1e-10)


def test_tiny_clusters_have_a_score():
    X = column([0, 0, 0, 10, 12, 50, 99])
    score, by_cluster = dbcv_score(X, [0, 0, 0, 1, 1, 2, 3], sample_weight=[1] * 6 + [0], per_cluster=True)
    assert_allclose(by_cluster, [1, 0.8, 0, np.nan])
    assert score == pytest.approx((3 + 2 * 0.8) / 6)
    assert dbcv_score(np.zeros((4, 1)), [0, 0, 1, 1]) == 0


def test_it_prefers_moons_to_round_halves():
    X, moons = make_moons(400, noise=0.06, random_state=0)
    assert dbcv_score(X, moons) > 0.5 > 0 > dbcv_score(X, KMeans(2, n_init=1, random_state=0).fit_predict(X))


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([0, 0, -1, -1], {}, "at least 2 clusters"),
        ([0, 0, 0, 1], {}, "at least 2 clusters"),
        ([0, 0, 1, 1], {"metric": "precomputed"}, "n_features is needed"),
        ([0, 0, 1, 1], {"n_features": 0}, "n_features must be"),
    ],
)
def test_what_cannot_be_scored_is_refused(labels, options, message):
    with pytest.raises(ValueError, match=message):
        dbcv_score(dense.distances(column(range(4))), labels, **options)
