"""Distances on a sphere."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.metrics.pairwise import haversine_distances

from gpuclust import DBSCAN, HDBSCAN
from gpuclust._input import Arrays, Source
from gpuclust.distance import pairwise_distances
from tests.support import dense

EARTH = {"degrees": True, "radius": 6371.0088}


def globe(n, seed=0):
    rng = np.random.default_rng(seed)
    return np.c_[np.arcsin(rng.uniform(-1, 1, n)), rng.uniform(-np.pi, np.pi, n)]


def towns(n, seed=0):
    """In degrees: on the antimeridian, at a pole, and two nearly opposite each other."""
    rng = np.random.default_rng(seed)
    X = np.array([[-17, 180], [89, 0], [40, -4], [-40, 176]])[np.arange(n) % 4] + rng.normal(0, 0.2, (n, 2))
    return np.c_[X[:, 0], (X[:, 1] + 180) % 360 - 180]


def plain(X):
    """Vincenty's form, which is accurate at any angle."""
    (a, b), turn = (X[:, :1], X[:, 0]), X[:, 1:] - X[:, 1]
    across = np.hypot(np.cos(b) * np.sin(turn), np.cos(a) * np.sin(b) - np.sin(a) * np.cos(b) * np.cos(turn))
    return np.arctan2(across, np.sin(a) * np.sin(b) + np.cos(a) * np.cos(b) * np.cos(turn))


def arcs(backend, X, Y=None, **options):
    X, Y = (None if rows is None else backend.asarray(np.asarray(rows)) for rows in (X, Y))
    return backend.to_host(pairwise_distances(X, Y, "haversine", **options))


def test_known_distances(backend):
    found = arcs(backend, [[0, 179.5], [10, 20]], [[0, -179.5], [-10, -160]], **EARTH).diagonal()
    assert_allclose(found, [111.19508, 20015.114], rtol=1e-7)


def test_the_matrix_is_accurate_at_every_angle(backend):
    X = np.vstack([globe(200), np.radians(towns(57))])
    found = arcs(backend, X)
    assert_allclose(found, plain(X), rtol=1e-15, atol=1e-15)
    assert_allclose(found, haversine_distances(X), atol=1e-11)
    assert_array_equal(found, found.T)


def test_tiny_and_nearly_antipodal_distances(backend):
    steps = 2.0 ** -np.arange(5, 46, 4)  # degrees, down to nanometres
    near, opposite = np.c_[48 + steps, np.full(11, 2)], np.c_[-48 + steps, np.full(11, -178)]
    found = arcs(backend, [[48.0, 2]], np.vstack([near, opposite]), degrees=True)[0]
    assert_allclose(found, np.radians([*steps, *(180 - steps)]), rtol=0, atol=1e-15)


def test_every_way_to_write_a_place_is_the_same_place(backend):
    first, second = (
        [[90, 0], [-90, 10], [5, 180], [5, 0], [5, 350]],
        [[90, 77], [-90, -3], [5, -180], [5, 360], [5, -10]],
    )
    assert not arcs(backend, first, second, **EARTH).diagonal().any()


def test_single_precision_is_measured_in_double(backend):
    X = np.radians([[48.85, 2.35], [48.85001, 2.35], [90, 180]]).astype(np.float32)
    found = arcs(backend, X[:2])
    assert found.dtype == np.float32
    assert_allclose(found, plain(X[:2].astype(float)), rtol=1e-7)
    assert_allclose(arcs(backend, X)[0, 2], np.radians(41.15), rtol=1e-6)  # float32 rounds pi / 2 up


@pytest.mark.parametrize(
    "X", [globe(600), np.radians(towns(600)), np.radians(towns(600).round())], ids=["globe", "towns", "ties"]
)
def test_pruning_changes_no_answer(engine_backend, routes, X):
    routes.prune()
    space, fetch = (
        Source(Arrays(engine_backend.engine), engine_backend.asarray(X), "haversine").space(),
        engine_backend.to_host,
    )
    D = fetch(space.distances())
    for k in (3, 500):
        assert_array_equal(fetch(space.k_nearest(k)[0]), dense.neighbors(D, k, skip_self=True)[0])
    rows = space.take(engine_backend.asarray(np.arange(500)))  # too few to mirror
    for radius in np.quantile(D, [0.01, 0.2, 0.5, 0.8, 0.99], method="lower"):
        counts = fetch(rows.count_within(radius, None, inclusive=True))
        assert_array_equal(counts, (D[:500, :500] <= radius).sum(axis=1) - 1)
    assert "tree" in vars(space.items)


def test_dbscan_equals_scikit_learn():
    X = towns(1200)
    model = DBSCAN(6, metric="haversine", metric_params=EARTH).fit(X)
    peer = cluster.DBSCAN(6 / EARTH["radius"], metric="haversine").fit(np.radians(X))
    assert_array_equal(model.labels_, peer.labels_)
    assert_array_equal(model.predict(model.components_), peer.labels_[peer.core_sample_indices_])


def test_the_centroid_of_a_cluster_on_the_antimeridian_lies_in_it():
    X = towns(200)
    model = HDBSCAN(20, metric="haversine", metric_params=EARTH, store_centers="centroid").fit(X)
    assert len(model.centroids_) == 4
    assert pairwise_distances([[-17, 180]], model.centroids_, "haversine", **EARTH)[0, model.labels_[0]] < 10


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[48.85, 2.35]], {}, "latitude 48.85.*likely they are in degrees: pass degrees=True.$"),
        ([[1.3, 103.8]], {}, "longitude 103.8.*degrees=True"),
        ([[-122.4, 37.8]], {"degrees": True}, "latitude -122.4.*swapped"),
        ([[-122.4, 37.8]], {}, "degrees=True, and the columns are swapped"),
        ([[-2.1, 0.66]], {}, "likely the columns are swapped"),
        ([[5411000, 452000]], {"degrees": True}, "projected"),
        ([[0, 0, 0]], {}, "two columns"),
        ([[0, np.nan]], {}, "NaN"),
        ([[0, 0]], {"radius": 0}, "radius must"),
        ([[0, 0]], {"degrees": "yes"}, "degrees must"),
    ],
)
def test_coordinates_out_of_range_name_the_likely_cause(backend, X, options, message):
    with pytest.raises(ValueError, match=message):
        arcs(backend, X, **options)
