"""The draws, the reaches over possible worlds, and the rule that labels objects from reaches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from gpuclust._input import Arrays
from gpuclust.uncertain import FDBSCAN, FOPTICS, UncertainObjects
from gpuclust.uncertain import _density as density
from gpuclust.uncertain import _worlds as worlds
from tests.support import dense_reaches as dense
from tests.support.datasets import blobs, grid


def measured(backend, draws, min_samples, mean, eps=None):
    rank = worlds.MEAN if mean else worlds.median_rank(draws.shape[1])
    return worlds.reaches(Arrays(backend.engine), backend.asarray(draws), min_samples, rank, eps)[0]


def scattered(n, m, d, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    spreads = rng.uniform(0.1, 1.5, (n, 1, 1))
    return (blobs(n, d, seed=seed)[0][:, None] + spreads * rng.normal(size=(n, m, d))).astype(dtype)


def test_four_objects_by_hand(backend):
    draws = np.array([[0, 1], [1, 3], [2, 6], [9, 10]], float)[:, :, None]
    median, mean = measured(backend, draws, 2, False), measured(backend, draws, 2, True)
    assert backend.to_host(median.cores).tolist() == [2, 1, 3, 7]
    assert backend.to_host(median.lengths)[0, 1:].tolist() == [2, 5, 9]
    assert backend.to_host(density.labels_at(median, 2)[0]).tolist() == [0, 0, -1, -1]
    assert backend.to_host(mean.cores).tolist() == [1.5, 1, 2, 5.5]
    assert backend.to_host(mean.lengths)[0, 1:].tolist() == [1.5, 3.5, 9]


@pytest.mark.parametrize("mean", [False, True])
@pytest.mark.parametrize(
    ("n", "m", "d", "min_samples", "dtype"),
    [
        (33, 16, 3, 5, np.float64),
        (65, 5, 3, 2, np.float32),
        (31, 1, 3, 1, np.float64),
        (5, 2, 3, 5, np.float64),
        (1, 3, 3, 1, np.float64),
    ],
)
def test_reaches_equal_those_of_every_world(backend, n, m, d, min_samples, dtype, mean):
    draws, apart = scattered(n, m, d, dtype) + dtype(100), ~np.eye(n, dtype=bool)
    (c, R), found = dense.by_worlds(draws, min_samples, mean), measured(backend, draws, min_samples, mean)
    tolerance = 1e-6 if dtype == np.float32 else 1e-13
    assert_allclose(backend.to_host(found.cores), c, rtol=tolerance)
    assert_allclose(backend.to_host(found.lengths)[apart], R[apart], rtol=tolerance)


@pytest.mark.parametrize("seed", range(4))
def test_the_rule_on_ties_and_boundaries_with_any_budget(engine_backend, seed):
    draws = grid(40 * 4, 3, 3, seed=seed).reshape(40, 4, 3) + grid(40, 3, 4 + seed, seed=seed)[:, None]
    c, R = dense.by_worlds(draws, 3, False)
    for eps in np.unique(R)[:8]:
        with gpuclust.config_context(memory=2**16):
            found = measured(engine_backend, draws, 3, False, eps)
            labels = density.labels_at(found, eps)[0]
        assert_array_equal(engine_backend.to_host(labels), dense.labels_at(c, R, eps))
        within = (eps >= R) & ~np.eye(40, dtype=bool)
        assert_array_equal(engine_backend.to_host(found.lengths)[within], R[within])


def test_the_median_is_exact_among_values_of_every_magnitude(engine_backend):
    draws = np.zeros((9, 8, 3))
    draws[:, :, 0] = 10.0 ** np.random.default_rng(0).uniform(-60, 60, (9, 8))
    found, apart = engine_backend.to_host(measured(engine_backend, draws, 2, False).lengths), ~np.eye(9, dtype=bool)
    assert_array_equal(found[apart], dense.by_worlds(draws, 2, False)[1][apart])


@pytest.mark.parametrize("mean", [False, True])
@pytest.mark.parametrize("k", [1, 3, 20])
def test_the_radius_for_a_count_is_the_last_that_comes_nearest(backend, k, mean):
    draws = scattered(24, 3, 3, seed=k)
    (c, R), found = dense.by_worlds(draws, 3, mean), measured(backend, draws, 3, mean)
    eps, wanted = density.eps_for(found, k), dense.nearest_count(c, R, k)
    labels, cores = map(backend.to_host, density.labels_at(found, eps))
    assert labels.max() == wanted.max()
    assert_array_equal(labels[cores], wanted[cores])
    assert_array_equal(labels, dense.labels_at(c, R, eps * (1 + 1e-12)))


def test_draws_follow_the_weights(backend):
    samples = np.array([[0, 1, 2, np.nan], [5, 6, 7, 8], [9, np.nan, np.nan, np.nan]])[:, :, None]
    weights = np.array([[1, 2, 5, 1], [1, 0, 0, 1], [3, 1, 1, 1]], float)
    objects = UncertainObjects(backend.asarray(samples), weights=backend.asarray(weights))
    shares = worlds.random_shares(np.random.RandomState(0), 3, 8)
    draws = backend.to_host(worlds.draw(Arrays(backend.engine), objects, shares))[:, :, 0]
    assert np.sort(draws).tolist() == [[0, 1, 1, 2, 2, 2, 2, 2], [5, 5, 5, 5, 8, 8, 8, 8], [9] * 8]
    assert (np.diff(draws[:2]) < 0).any(axis=1).all()
    ends = backend.to_host(worlds.draw(Arrays(backend.engine), objects, np.array([[0.0, 1.0]])))
    assert ends[:, :, 0].tolist() == [[0, 2], [5, 8], [9, 9]]


def test_the_estimators_follow_the_rule_and_the_order_on_their_draws(backend):
    X = scattered(40, 4, 3)
    shares = worlds.random_shares(np.random.RandomState(3), 41, 4)[:40]
    draws = np.take_along_axis(X, (4 * shares).astype(int)[:, :, None], axis=1)
    model = FDBSCAN(2.6, n_draws=4, random_state=3).fit(backend.asarray(X))
    wanted = dense.labels_at(*dense.by_worlds(draws, 5, False), 2.6)
    assert wanted.min() == -1 and wanted.max() > 0 and (wanted >= 0).sum() > model.core_sample_indices_.shape[0]
    assert_array_equal(backend.to_host(model.labels_), wanted)

    model, (c, R) = FOPTICS(2.6, n_draws=4, random_state=3).fit(backend.asarray(X)), dense.by_worlds(draws, 5, True)
    order, reach, source = dense.ordering(R)
    assert_array_equal(backend.to_host(model.labels_), dense.labels_at(c, R, 2.6))
    assert_array_equal(backend.to_host(model.ordering_), order)
    assert_array_equal(backend.to_host(model.predecessor_), source)
    assert_allclose(backend.to_host(model.reachability_), reach, rtol=1e-13)


@pytest.mark.parametrize("estimator", [FDBSCAN, FOPTICS])
def test_certain_objects_have_the_cores_of_dbscan_even_at_the_boundary(estimator):
    X = grid(120, 3, 9) / 10
    eps = float(np.sort(gpuclust.distance.pairwise_distances(X)[0])[3])
    model, reach = estimator(eps, min_samples=4, n_draws=7).fit(X[:, None]), gpuclust.OPTICS(min_samples=4).fit(X)
    assert_array_equal(model.core_distances_, reach.core_distances_)
    cores = model.core_sample_indices_
    assert 0 in cores
    assert gpuclust.metrics.adjusted_rand_score(model.labels_[cores], reach.cut(eps)[cores]) == 1


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_the_unit_does_not_matter(scale):
    X = scattered(30, 6, 3)
    plain, scaled = (FDBSCAN(n_clusters=3, random_state=0).fit(X * factor) for factor in (1, scale))
    assert scaled.eps_ == plain.eps_ * scale
    assert_array_equal(scaled.labels_, plain.labels_)
    assert_array_equal(scaled.predict(X[:9] * scale), plain.predict(X[:9]))


def test_a_matrix_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"1,000,000 objects needs 14\d\d\d\.\d GiB"):
        FDBSCAN(1, n_draws=1).fit(np.zeros((1_000_000, 1, 1)))
