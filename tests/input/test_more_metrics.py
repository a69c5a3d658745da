"""The metrics "spearman", "periodic" and "nan_euclidean", against their definitions and against peers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from scipy.stats import spearmanr
from sklearn.metrics.pairwise import nan_euclidean_distances

from gpuclust import DBSCAN, HDBSCAN, KMedoids
from gpuclust._input import Arrays, Source
from gpuclust.distance import nearest_neighbors, pairwise_distances
from tests.support import dense

PERIODS = np.array([360, np.inf, 2.5])


def measured(backend, X, Y=None, metric="euclidean", **options):
    Y = None if Y is None else backend.asarray(Y)
    return backend.to_host(pairwise_distances(backend.asarray(X), Y, metric, **options))


def plain_periodic(X, Y, periods):
    gaps = abs(X[:, None].astype(float) - Y) % periods
    return np.sqrt((np.minimum(gaps, periods - gaps) ** 2).sum(axis=2))


def with_gaps(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    X[np.arange(n), rng.integers(5, size=n)] = np.nan
    return X


def test_spearman_is_one_minus_the_rank_correlation(backend):
    X = np.random.default_rng(0).integers(0, 6, (33, 9)).astype(float)  # Every row has ties.
    assert_allclose(measured(backend, X, metric="spearman"), 1 - spearmanr(X, axis=1).statistic, atol=1e-14)
    assert_array_equal(measured(backend, np.exp(X), X, "spearman"), measured(backend, X, X, "spearman"))


def test_spearman_puts_a_constant_row_at_one():
    assert_allclose(pairwise_distances([[5, 5, 5]], [[1, 2, 3], [7, 7, 7]], "spearman"), [[1, 0]])


@pytest.mark.parametrize("turns", [1, 5])
def test_periodic_takes_the_short_way_round(backend, turns):
    X = np.random.default_rng(0).uniform(-0.5, 0.5, (40, 3)) * [360, 50, 2.5] * turns
    found = measured(backend, X, X[:7] + 0.001, "periodic", period=PERIODS)
    assert_allclose(found, plain_periodic(X, X[:7] + 0.001, PERIODS), rtol=1e-9)


def test_a_period_is_one_number_or_is_given_by_name():
    frame = pd.DataFrame({"height": [0, 4], "angle": [359, 2]})
    assert pairwise_distances(frame, metric="periodic", period={"angle": 360})[0, 1] == 5
    assert pairwise_distances(frame, metric="periodic", period=pd.Series({"angle": 360, "height": np.inf}))[0, 1] == 5
    assert pairwise_distances(frame, metric="periodic", period=360)[0, 1] == 5
    model = KMedoids(2, metric="periodic", metric_params={"period": {"angle": 360}}).fit(frame)
    assert pickle.loads(pickle.dumps(model)).predict(frame.assign(angle=[719, -358])).tolist() == [0, 1]


@pytest.mark.parametrize("period", [None, 0, [1, -1], [1, np.nan], [1], {"angle": 1}])
def test_a_bad_period_is_refused(period):
    with pytest.raises(ValueError, match="period"):
        pairwise_distances(np.eye(2), metric="periodic", period=period)


def test_pruning_changes_no_periodic_answer(engine_backend, routes):
    routes.prune()
    X = (np.random.default_rng(0).uniform(0, 1, (400, 3)) * [360, 60, 2.5]).round()
    arrays, fetch = Arrays(engine_backend.engine), engine_backend.to_host
    space = Source(arrays, engine_backend.asarray(X), "periodic", {"period": PERIODS}).space()
    D = plain_periodic(X, X, PERIODS)
    assert_array_equal(fetch(space.k_nearest(3)[1]), dense.neighbors(D, 3, skip_self=True)[1])
    for radius in np.quantile(D, [0.01, 0.5, 0.95], method="lower"):
        assert_array_equal(fetch(space.count_within(radius, None, inclusive=True)), (radius >= D).sum(axis=1) - 1)
    assert "tree" in vars(space.items)


def test_periodic_neighbours_equal_those_of_scipys_box():
    X = np.random.default_rng(0).uniform(0, 10, (3000, 3))
    expected = KDTree(X, boxsize=10).query(X, 4)
    found = nearest_neighbors(X, n_neighbors=3, metric="periodic", period=10)
    assert_allclose(found[0], expected[0][:, 1:], rtol=1e-12)
    assert_array_equal(found[1], expected[1][:, 1:])


def test_a_cluster_across_the_seam_is_whole_and_holds_its_centroid():
    angles = np.concatenate([np.arange(-9, 12) % 360, np.arange(170, 191)])[:, None]
    settings = {"metric": "periodic", "metric_params": {"period": 360}}
    assert DBSCAN(1.5, min_samples=3, **settings).fit_predict(angles).tolist() == [0] * 21 + [1] * 21
    assert_allclose(
        np.sort(HDBSCAN(15, 3, store_centers="centroid", **settings).fit(angles).centroids_[:, 0]), [1, 180]
    )


def test_nan_euclidean_equals_scikit_learn(backend):
    X, Y = with_gaps(33, 0), with_gaps(5, 1)
    assert_allclose(measured(backend, X, Y, "nan_euclidean"), nan_euclidean_distances(X, Y), rtol=1e-10)
    complete = np.nan_to_num(X)
    assert_array_equal(measured(backend, complete, metric="nan_euclidean"), measured(backend, complete))


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_nan_euclidean_survives_any_unit(scale):
    X = with_gaps(9, 0)
    expected = pairwise_distances(X, metric="nan_euclidean") * scale
    assert_array_equal(pairwise_distances(X * scale, metric="nan_euclidean"), expected)


def test_nan_euclidean_takes_every_kind_of_gap_but_not_inf():
    masked = np.ma.masked_equal([[3, -9, -9, 6], [1, -9, 4, 5]], -9)
    for X in masked, list(masked), masked.tolist(), pd.DataFrame(masked).astype("Int64"):
        assert pairwise_distances(X, metric="nan_euclidean")[0, 1] == np.sqrt(10)
    with pytest.raises(ValueError, match="Column 1 of X contains inf"):
        pairwise_distances([[0, np.inf]], metric="nan_euclidean")
    with pytest.warns(RuntimeWarning, match="Rows 0 and 1 of X have no column"):
        assert np.isnan(pairwise_distances([[0, None], [None, 1]], metric="nan_euclidean")[0, 1])
