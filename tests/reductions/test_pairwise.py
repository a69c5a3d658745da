"""``pairwise_distances`` against SciPy and the definitions."""

import numpy as np
import pytest
import scipy
from array_api_compat import array_namespace
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist, squareform

from gpuclust.distance import pairwise_distances
from tests.support import dense
from tests.support.datasets import TILE_EDGES, blobs, column, grid

NUMERIC_METRICS = [
    "braycurtis",
    "canberra",
    "chebyshev",
    "cityblock",
    "correlation",
    "cosine",
    "euclidean",
    "hamming",
    "jensenshannon",
    "mahalanobis",
    "minkowski",
    "seuclidean",
    "sqeuclidean",
]
SCIPY_BOOLEAN_METRICS = ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
ALIASES = {
    "chebyshev": ["chebychev", "cheby", "cheb", "ch"],
    "cityblock": ["manhattan", "l1", "cblock", "cb", "c"],
    "correlation": ["co"],
    "cosine": ["cos"],
    "euclidean": ["l2", "euclid", "eu", "e"],
    "hamming": ["hamm", "ha", "h"],
    "jaccard": ["jacc", "ja", "j"],
    "jensenshannon": ["js"],
    "mahalanobis": ["mahal", "mah"],
    "minkowski": ["mi", "m", "pnorm"],
    "seuclidean": ["se", "s"],
    "sqeuclidean": ["sqe", "sqeuclid"],
}
WEIGHTS = np.arange(17) % 5 * 0.75  # some are zero


def run(backend, X, Y=None, metric="euclidean", **options):
    Y = None if Y is None else backend.asarray(Y)
    return backend.to_host(pairwise_distances(backend.asarray(X), Y, metric, **options))


def two_tables(metric, dtype=np.float64):
    """Rows with zeros, equal entries and, where the metric allows them, negative entries."""
    rows = (grid(78, 17, 4, dtype=dtype) - (metric != "jensenshannon")) * dtype(0.7)
    return rows[:45], rows[45:]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", [*NUMERIC_METRICS, *dense.BOOLEAN_METRICS])
def test_every_named_metric_matches_its_definition(backend, metric, dtype):
    X, Y = two_tables(metric, dtype)
    across, within = run(backend, X, Y, metric), run(backend, X, None, metric)
    assert across.dtype == within.dtype == dtype
    assert_allclose(across, dense.distances(X, Y, metric), rtol=dense.TOLERANCE[dtype])
    assert_allclose(within, dense.distances(X, None, metric), rtol=dense.TOLERANCE[dtype])
    assert not np.diagonal(within).any()


@pytest.mark.parametrize("metric", SCIPY_BOOLEAN_METRICS)
def test_boolean_metrics_match_scipy_on_boolean_arrays(backend, metric):
    X, Y = (table > 0 for table in two_tables(metric))
    assert_allclose(run(backend, X, Y, metric), cdist(X, Y, metric), rtol=1e-10)


@pytest.mark.parametrize("metric", dense.BOOLEAN_METRICS)
def test_boolean_metrics_take_zero_over_zero_as_zero(backend, metric):
    X = np.array([[0] * 17, [0] * 17, [1] * 17, [1] * 17, [0, 1] * 8 + [0]], dtype=np.float64)
    assert_allclose(run(backend, X, X, metric), dense.distances(X, X, metric), rtol=1e-10)


@pytest.mark.parametrize(("metric", "alias"), [(name, alias) for name in ALIASES for alias in ALIASES[name]])
def test_an_alias_is_the_same_metric(metric, alias):
    X, Y = two_tables(metric)
    assert_array_equal(pairwise_distances(X, Y, alias), pairwise_distances(X, Y, metric))


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        *[("minkowski", {"p": p}) for p in (0.5, 1, 2, 3, np.inf)],
        *[("minkowski", {"p": p, "w": WEIGHTS}) for p in (1, 3, np.inf)],
        *[
            (metric, {"w": WEIGHTS})
            for metric in NUMERIC_METRICS
            if metric not in ("jensenshannon", "mahalanobis", "seuclidean")
        ],
        ("seuclidean", {"V": WEIGHTS + 0.5}),
        ("mahalanobis", {"VI": np.diag(WEIGHTS + 0.5) + 0.25}),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(value),
)
def test_options_mean_what_they_mean_in_scipy(backend, metric, options):
    X, Y = two_tables(metric)
    assert_allclose(run(backend, X, Y, metric, **options), cdist(X, Y, metric, **options), rtol=1e-10)


@pytest.mark.parametrize("metric", SCIPY_BOOLEAN_METRICS)
def test_boolean_metrics_take_feature_weights(backend, metric):
    if metric == "yule" and scipy.__version__.startswith("1.14."):
        pytest.skip("this SciPy's weighted Yule distance is not that of its later versions")
    X, Y = (table > 0 for table in two_tables(metric))
    assert_allclose(run(backend, X, Y, metric, w=WEIGHTS), cdist(X, Y, metric, w=WEIGHTS), rtol=1e-10)


@pytest.mark.parametrize("convert", ["list", "device"])
def test_an_option_may_be_a_list_or_an_array_beside_the_rows(backend, convert):
    X, Y = two_tables("euclidean")
    w = WEIGHTS.tolist() if convert == "list" else backend.asarray(WEIGHTS)
    assert_allclose(run(backend, X, Y, w=w), cdist(X, Y, w=WEIGHTS), rtol=1e-10)


@pytest.mark.parametrize("n", [1, *TILE_EDGES])
def test_no_row_or_column_is_lost_at_a_tile_edge(backend, n):
    X, Y = blobs(n, 2)[0], blobs(5, 2, seed=1)[0]
    within = run(backend, X)
    assert_allclose(within, cdist(X, X), rtol=1e-10, strict=True)
    assert_array_equal(within, within.T)
    assert_allclose(run(backend, X, Y), cdist(X, Y), rtol=1e-10, strict=True)
    assert_allclose(run(backend, Y, X), cdist(Y, X), rtol=1e-10, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [1, 2, 15, 16, 17, 33, 1025])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_any_number_of_features(fast_backend, metric, d, dtype):
    X, _ = blobs(40, d, dtype=dtype)
    assert_allclose(run(fast_backend, X, None, metric), dense.distances(X, None, metric), rtol=dense.TOLERANCE[dtype])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_every_back_end_gives_the_bits_of_the_cpu(backend, metric, dtype):
    X, _ = blobs(70, 17, dtype=dtype)
    assert_array_equal(run(backend, X, None, metric), pairwise_distances(X, X.copy(), metric))


def test_close_rows_far_from_the_origin_do_not_cancel(backend):
    D = run(backend, column([20000, 20001, 20005], np.float32))
    assert_array_equal(D, [[0, 1, 5], [1, 0, 4], [5, 4, 0]])


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e6), (np.float64, 1e9)])
@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "mahalanobis", "correlation"])
def test_an_offset_costs_no_accuracy(backend, metric, dtype, offset):
    X = (np.random.default_rng(0).normal(size=(60, 17)) + offset).astype(dtype)
    expected = dense.distances(X.astype(np.float64) - offset, None, metric)
    assert_allclose(run(backend, X, None, metric), expected, rtol=dense.TOLERANCE[dtype])


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(np.float32, 1e20), (np.float32, 1e-20), (np.float32, 1e-24), (np.float64, 1e200), (np.float64, 1e-200)],
)
@pytest.mark.parametrize(
    ("metric", "options", "power"),
    [("euclidean", {}, 1), ("minkowski", {"p": 3}, 1), ("cosine", {}, 0), ("seuclidean", {}, 0)],
)
def test_powers_neither_overflow_nor_vanish(backend, metric, options, power, dtype, scale):
    X = (np.random.default_rng(0).normal(size=(20, 17)) * scale).astype(dtype)
    expected = dense.distances(X.astype(np.float64) / scale, None, metric, **options) * scale**power
    assert_allclose(run(backend, X, None, metric, **options), expected, rtol=dense.TOLERANCE[dtype])


@pytest.mark.parametrize(
    ("dtype", "values", "distance"),
    [(np.uint8, [3, 250], 247), (np.int8, [-128, 127], 255), (np.int64, [-(2**62), 2**62], 2.0**63), (bool, [0, 1], 1)],
)
def test_integers_do_not_wrap_around(backend, dtype, values, distance):
    D = run(backend, column(values, dtype))
    assert_array_equal(D, np.array([[0, distance], [distance, 0]], dtype=np.float64), strict=True)


def test_half_precision_is_computed_in_single(fast_backend):
    D = run(fast_backend, column([-60000, 60000], np.float16))
    assert_array_equal(D, np.array([[0, 120000], [120000, 0]], dtype=np.float32), strict=True)


def test_mixed_precisions_use_the_wider(backend):
    X, Y = blobs(9, 2, dtype=np.float32)[0], blobs(7, 2, seed=1)[0]
    assert_allclose(run(backend, X, Y), dense.distances(X, Y), rtol=1e-10, strict=True)
    assert_allclose(run(backend, Y, X), dense.distances(Y, X), rtol=1e-10, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_parallel_rows_are_never_at_a_negative_distance(backend, metric, dtype):
    X = np.outer(np.linspace(0.1, 30, 40), np.random.default_rng(0).normal(size=17)).astype(dtype)
    D = run(backend, X, None, metric)
    assert D.min() >= 0
    assert D.max() <= np.finfo(dtype).eps * 4
    assert not np.diagonal(D).any()


@pytest.mark.parametrize(("metric", "fills"), [("cosine", [0, 0]), ("correlation", [0.1, -7])])
def test_rows_without_direction_are_one_from_others_and_zero_from_their_like(backend, metric, fills):
    X = np.array([[fills[0]] * 17, range(17), [fills[1]] * 17], dtype=np.float64)
    expected = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    assert_allclose(run(backend, X, None, metric), expected, atol=1e-12)
    assert_allclose(run(backend, X[1:2], X, metric), expected[1:2], atol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "minkowski"])
def test_a_constant_column_changes_no_minkowski_distance(metric):
    X, _ = blobs(20, 2)
    padded = np.insert(X, 1, 1e12, axis=1)
    assert_allclose(pairwise_distances(padded, metric=metric), pairwise_distances(X, metric=metric), rtol=1e-10)


def test_a_precomputed_matrix_comes_back_square(backend):
    condensed = pdist(blobs(33, 2)[0])
    assert_array_equal(run(backend, condensed, None, "precomputed"), squareform(condensed))
    assert_array_equal(run(backend, squareform(condensed), None, "precomputed"), squareform(condensed))


def test_a_callable_gets_rows_of_the_back_end_and_its_options(backend):
    def stretched_manhattan(u, v, stretch):
        assert backend.to_host(u).shape == backend.to_host(v).shape == (2,)
        xp = array_namespace(u, v)
        return stretch * float(xp.sum(xp.abs(u - v)))

    X, Y = blobs(7, 2)[0], blobs(4, 2, seed=1)[0]
    assert_allclose(run(backend, X, Y, stretched_manhattan, stretch=3), 3 * cdist(X, Y, "cityblock"), rtol=1e-10)
    assert_allclose(run(backend, X, None, stretched_manhattan, stretch=3), 3 * cdist(X, X, "cityblock"), rtol=1e-10)


def test_a_matrix_that_cannot_fit_is_refused_with_its_size(backend):
    # 2,000,000 squared float64 entries are 32 TB, or 29.1 TiB.
    with pytest.raises(MemoryError, match=r"32|29"):
        pairwise_distances(backend.asarray(np.zeros((2_000_000, 1))))
