"""``nearest_neighbors`` against a stable sort of the full matrix."""

import numpy as np
import pytest
from array_api_compat import array_namespace
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import squareform
from sklearn.neighbors import NearestNeighbors

from gpuclust.distance import nearest_neighbors, pairwise_distances
from tests.support import dense
from tests.support.datasets import TILE_EDGES, blobs, column, grid


def run(backend, X, Y=None, *, k, **options):
    Y = None if Y is None else backend.asarray(Y)
    distances, indices = nearest_neighbors(backend.asarray(X), Y, n_neighbors=k, **options)
    return backend.to_host(distances), backend.to_host(indices)


def assert_neighbors(found, D, k, *, skip_self, dtype=np.float64):
    distances, indices = dense.neighbors(D, k, skip_self=skip_self)
    assert_array_equal(found[1], indices.astype(np.int64), strict=True)
    assert found[0].dtype == dtype
    assert_allclose(found[0], distances, rtol=dense.TOLERANCE[dtype])


def check(backend, X, Y=None, *, k, **options):
    found = run(backend, X, Y, k=k, **options)
    assert_neighbors(found, dense.distances(X, Y, **options), k, skip_self=Y is None, dtype=X.dtype.type)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", TILE_EDGES)
def test_neighbors_are_exact_around_tile_edges(backend, n, dtype):
    X, Y = blobs(n, 2, dtype=dtype)[0], blobs(9, 2, dtype=dtype, seed=1)[0]
    check(backend, X, k=5)
    check(backend, X, Y, k=5)
    check(backend, Y, X, k=5)


@pytest.mark.parametrize("k", [1, 16, 17, 65, 199])
def test_the_number_of_neighbors_has_no_cap(backend, k):
    check(backend, blobs(200, 17)[0], k=k)


def test_every_row_of_the_other_table_can_be_asked_for(backend):
    # The queries lie at the origin, where zero padding would be nearer than any real row.
    check(backend, np.zeros((3, 2)), blobs(5, 2)[0] + 100, k=5)


@pytest.mark.parametrize("d", [1, 2, 15, 16, 17, 1025])
def test_any_number_of_features(fast_backend, d):
    check(fast_backend, blobs(70, d)[0], k=5)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_ties_go_to_the_lower_index(backend, metric):
    check(backend, grid(300, 2, 9), k=5, metric=metric)
    check(backend, grid(40, 2, 12, seed=1), grid(300, 2, 9), k=5, metric=metric)


@pytest.mark.parametrize("n", [6, 33, 257])
def test_a_duplicate_is_a_neighbor_but_the_row_itself_is_not(backend, n):
    distances, indices = run(backend, np.full((n, 2), 1000.0), k=5)
    assert not distances.any()
    assert indices.tolist() == [[j for j in range(6) if j != i][:5] for i in range(n)]


def test_a_row_finds_itself_when_the_table_is_given_twice(backend):
    X = backend.asarray(blobs(40, 2)[0])
    distances, indices = nearest_neighbors(X, X, n_neighbors=1)
    assert_array_equal(backend.to_host(indices)[:, 0], np.arange(40))
    assert not backend.to_host(distances).any()


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "sqeuclidean"},
        {"metric": "cosine"},
        {"metric": "correlation"},
        {"metric": "seuclidean"},
        {"metric": "mahalanobis"},
        {"metric": "canberra"},
        {"metric": "minkowski", "p": 3},
        {"metric": "euclidean", "w": np.arange(17.0)},
    ],
    ids=lambda options: options["metric"],
)
def test_neighbors_under_other_metrics(backend, options):
    X, Y = blobs(70, 17)[0], blobs(33, 17, seed=1)[0]
    check(backend, X, k=5, **options)
    check(backend, Y, X, k=5, **options)


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "russellrao"])
def test_ties_go_to_the_lower_index_under_counting_metrics(backend, metric):
    check(backend, grid(70, 17, 2), k=5, metric=metric)


def test_zero_rows_under_cosine_find_each_other_and_are_one_from_the_rest(backend):
    X = np.zeros((4, 17))
    X[1, 0], X[3, 0] = 2, 5
    distances, indices = run(backend, X, k=3, metric="cosine")
    assert_array_equal(indices, [[2, 1, 3], [3, 0, 2], [0, 1, 3], [1, 0, 2]])
    assert_allclose(distances, [[0, 1, 1]] * 4, atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, squareform], ids=["square", "condensed"])
def test_neighbors_from_a_precomputed_matrix(backend, form):
    D = dense.distances(grid(70, 2, 6))
    assert_neighbors(run(backend, form(D), k=5, metric="precomputed"), D, 5, skip_self=True)


def test_neighbors_from_a_rectangular_precomputed_matrix(backend):
    X, Y = grid(9, 2, 6, seed=1), grid(70, 2, 6)
    D = dense.distances(X, Y)
    assert_neighbors(run(backend, D, dense.distances(Y), k=5, metric="precomputed"), D, 5, skip_self=False)


def test_neighbors_under_a_callable(backend):
    def manhattan(u, v):
        xp = array_namespace(u, v)
        return float(xp.sum(xp.abs(u - v)))

    X = grid(10, 2, 4)
    assert_neighbors(run(backend, X, k=5, metric=manhattan), dense.distances(X, None, "manhattan"), 5, skip_self=True)


def test_close_rows_far_from_the_origin_do_not_cancel(backend):
    distances, indices = run(backend, column([20000, 20001, 20005], np.float32), k=2)
    assert_array_equal(indices, [[1, 2], [0, 2], [1, 0]])
    assert_array_equal(distances, [[1, 5], [1, 4], [4, 5]])


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e6), (np.float64, 1e9)])
@pytest.mark.parametrize("d", [2, 17])
def test_an_offset_changes_no_neighbor(backend, d, dtype, offset):
    check(backend, (blobs(130, d)[0] + offset).astype(dtype), k=5)


@pytest.mark.parametrize("scale", [1e20, 1e-20, 1e-24])
def test_squares_neither_overflow_nor_vanish(backend, scale):
    X, Y = (blobs(n, 2, seed=n)[0] * scale for n in (70, 9))
    check(backend, X.astype(np.float32), k=5)
    check(backend, Y.astype(np.float32), X.astype(np.float32), k=5)


@pytest.mark.parametrize("d", [2, 17])
def test_distances_have_the_bits_of_the_matrix_on_the_cpu(backend, d):
    X, _ = blobs(130, d, dtype=np.float32)
    distances, indices = run(backend, X, k=5)
    assert_array_equal(distances, np.take_along_axis(pairwise_distances(X), indices, axis=1))


@pytest.mark.parametrize("d", [2, 8])
@pytest.mark.needs_card("20,000 rows; test_sweeps.py prunes a few on the simulator")
def test_many_rows_match_scikit_learn(fast_backend, d):
    X, Y = blobs(20_000, d, 30)[0], blobs(500, d, 30, seed=1)[0]
    peer = NearestNeighbors(n_neighbors=16, algorithm="kd_tree").fit(X)
    for found, expected in [
        (run(fast_backend, X, k=16), peer.kneighbors()),
        (run(fast_backend, Y, X, k=16), peer.kneighbors(Y)),
    ]:
        assert_array_equal(found[1], expected[1])
        assert_allclose(found[0], expected[0], rtol=1e-10)


@pytest.mark.needs_card("20,000 rows; test_sweeps.py prunes a few on the simulator")
def test_ties_go_to_the_lower_index_among_many_rows(fast_backend):
    X = grid(20_000, 2, 70, dtype=np.float32)
    distances, indices = run(fast_backend, X, k=16)
    rows = np.arange(0, len(X), 200)
    D = dense.distances(X[rows], X)
    D[np.arange(len(rows)), rows] = np.inf
    assert_neighbors((distances[rows], indices[rows]), D, 16, skip_self=False, dtype=np.float32)
