"""Silhouette, Calinski-Harabasz, Davies-Bouldin, Dunn and inertia against R, scikit-learn and the definitions."""

from functools import partial

import numpy as np
import pytest
import sklearn.metrics
from array_api_compat import array_namespace
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.datasets import load_iris

from gpuclust import metrics
from tests.support import datasets, dense
from tests.support.datasets import TILE_EDGES, blobs, column, grid

ANY_METRIC = {
    "silhouette": metrics.silhouette_score,
    "dunn": metrics.dunn_score,
    "dunn_average": partial(metrics.dunn_score, variant="average"),
}
RATIOS = ANY_METRIC | {
    "dunn_centroid": partial(metrics.dunn_score, variant="centroid"),
    "calinski_harabasz": metrics.calinski_harabasz_score,
    "davies_bouldin": metrics.davies_bouldin_score,
}
INDICES = RATIOS | {"inertia": metrics.inertia}
NAMES_IN_R = {"silhouette_mean": "silhouette", "dunn2": "dunn_average", "within_ss": "inertia"}

PAIRS, PAIR_LABELS = column([0, 1, 4, 5, 11, 13]), [0, 0, 1, 1, 2, 2]
PAIR_SCORES = {
    "silhouette": 0.7401900931,
    "dunn": 1.5,
    "dunn_average": 2.0,
    "dunn_centroid": 2.0,
    "calinski_harabasz": 409 / 6,
    "davies_bouldin": 7 / 30,
    "inertia": 3.0,
}
NOISY, NOISY_LABELS = column([0, 1, 10, 11, -40, 60]), np.array([0, 0, 1, 1, -1, -1])


def assert_scores(backend, X, labels, expected, *, rtol=None, **params):
    """``evaluate`` and each index's own function give the expected Python floats."""
    rtol = rtol or dense.TOLERANCE[X.dtype.type]
    X = backend.asarray(X)
    together = metrics.evaluate(X, labels, dbcv=False, **params)
    assert together.keys() == expected.keys()
    for name, value in expected.items():
        accepted = params if name in ANY_METRIC else {key: params[key] for key in params.keys() - {"metric"}}
        for found in (together[name], INDICES[name](X, labels, **accepted)):
            assert type(found) is float, name
            # A silhouette is a difference of two sums over the larger, so its error is absolute.
            assert_allclose(found, value, rtol=rtol, atol=rtol * (name == "silhouette"), err_msg=name)


def samples(backend, X, labels, **params):
    return backend.to_host(metrics.silhouette_samples(backend.asarray(X), labels, **params))


def check(backend, X, labels):
    assert_scores(backend, X, backend.asarray(labels), dense.indices(X, labels))
    found = samples(backend, X, backend.asarray(labels))
    assert found.dtype == X.dtype
    expected = dense.silhouette_samples(dense.distances(X), labels)
    assert_allclose(found, expected, rtol=0, atol=dense.TOLERANCE[X.dtype.type])


def check_metric(backend, X, labels, D, **params):
    assert_scores(backend, X, labels, dense.distance_indices(D, labels), **params)
    assert_allclose(samples(backend, X, labels, **params), dense.silhouette_samples(D, labels), rtol=0, atol=1e-10)


# Known values


def check_reference(backend, case, dtype, rtol, atol):
    X = datasets.reference_data(case)[0].astype(dtype)
    labels, params = case["params"]["labels"], {"metric": case["params"]["metric"], "noise": "drop"}
    expected = {NAMES_IN_R.get(name, name): value for name, value in case["expected"].items()}
    per_row = expected.pop("silhouette_samples", None)
    assert_scores(backend, X, labels, expected, rtol=rtol, **params)
    if per_row is not None:
        assert_allclose(samples(backend, X, labels, **params), np.array(per_row, dtype=float), rtol=rtol, atol=atol)


@pytest.mark.parametrize("case", datasets.reference_cases("validity"))
def test_indices_match_r(backend, case):
    check_reference(backend, case, np.float64, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("case", datasets.reference_cases("validity"))
def test_indices_match_r_in_single_precision(fast_backend, case):
    check_reference(fast_backend, case, np.float32, rtol=1e-5, atol=1e-5)


def test_worked_iris_values(backend):
    X = load_iris().data
    labels = fcluster(linkage(X, "complete", "correlation"), 3, "maxclust").tolist()
    expected = {
        "silhouette": 0.403760799086261,
        "dunn": 0.0367524544568,
        "dunn_average": 1.26418537424583,
        "dunn_centroid": 0.294957805462572,
        "calinski_harabasz": 358.258838487008,
        "davies_bouldin": 0.90813929252146,
        "inertia": 115.992388888889,
    }
    assert_scores(backend, X, labels, expected)


def test_indices_match_scikit_learn(backend):
    X, labels = blobs(200, 17, 5)
    for name in ("silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"):
        expected = getattr(sklearn.metrics, name)(X, labels)
        assert_allclose(getattr(metrics, name)(backend.asarray(X), labels.tolist()), expected, rtol=1e-10)


# Sizes and arithmetic


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", TILE_EDGES)
def test_indices_are_exact_around_tile_edges(backend, n, dtype):
    check(backend, *blobs(n, 2, 4, dtype=dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_clusters_of_very_unequal_size(backend, dtype):
    sizes = [1, 129, 2, 31, 1, 32, 33, 257, 1]
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    check(backend, (blobs(len(labels), 17, 1)[0] + labels[:, None]).astype(dtype), labels)


@pytest.mark.parametrize("k", [2, 33, 69])
def test_any_number_of_clusters(backend, k):
    check(backend, *blobs(70, 2, k))


@pytest.mark.parametrize("d", [1, 3, 15, 16, 1025])
def test_any_number_of_features(fast_backend, d):
    check(fast_backend, *blobs(70, d))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.needs_card("millions of pairs; the sizes around tile edges take the same path")
def test_thousands_of_rows(fast_backend, dtype):
    check(fast_backend, *blobs(2500, 2, 7, dtype=dtype))


def test_ties_and_duplicates_across_clusters(backend):
    X = grid(130, 2, 5)
    labels = (X[:, 0] + np.arange(130) % 2).astype(np.int64)
    check(backend, X, labels)
    assert metrics.dunn_score(backend.asarray(X), labels.tolist()) == 0


@pytest.mark.parametrize("offset", [0, 1e9])
def test_an_offset_changes_no_index(backend, offset):
    assert_scores(backend, PAIRS + offset, PAIR_LABELS, PAIR_SCORES)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e6), (np.float64, 1e9)])
def test_an_offset_costs_no_accuracy(backend, dtype, offset):
    X, labels = blobs(200, 2)
    X = (X + offset).astype(dtype)
    assert_scores(backend, X, labels.tolist(), dense.indices(X.astype(np.float64) - offset, labels))


@pytest.mark.parametrize(
    ("dtype", "scale"), [(np.float64, 1e-9), (np.float32, 1e20), (np.float32, 1e-20), (np.float32, 1e-24)]
)
def test_scale_changes_only_the_inertia(backend, dtype, scale):
    assert_scores(backend, (PAIRS * scale).astype(dtype), PAIR_LABELS, PAIR_SCORES | {"inertia": 3 * scale**2})


@pytest.mark.parametrize("scale", [1e200, 1e-200])
@pytest.mark.parametrize("name", RATIOS)
def test_ratios_survive_squares_beyond_double_precision(backend, name, scale):
    assert_allclose(RATIOS[name](backend.asarray(PAIRS * scale), PAIR_LABELS), PAIR_SCORES[name], rtol=1e-10)


@pytest.mark.parametrize("far", [1e20, -1e100])
@pytest.mark.parametrize("n_far", [1, 9], ids=["one row", "the largest cluster"])
@pytest.mark.parametrize("far_label", [0, 9])
def test_a_distant_cluster_costs_the_others_no_accuracy(backend, far, n_far, far_label):
    X = np.r_[np.full((n_far, 1), far), PAIRS]
    labels = [far_label] * n_far + [label + 1 for label in PAIR_LABELS]
    found = metrics.evaluate(backend.asarray(X), labels, dbcv=False)
    assert found["davies_bouldin"] == pytest.approx(PAIR_SCORES["davies_bouldin"] * 3 / 4, rel=1e-12)
    for name in "dunn", "dunn_average", "dunn_centroid", "inertia":
        assert found[name] == pytest.approx(PAIR_SCORES[name], rel=1e-12), name
    assert found["silhouette"] == pytest.approx((6 * PAIR_SCORES["silhouette"] + n_far * (n_far > 1)) / len(X))


def test_a_distant_row_of_almost_no_weight_costs_its_cluster_no_accuracy(backend):
    X = backend.asarray(np.r_[[[1e20]], PAIRS])
    weighted = {"labels": [0, *PAIR_LABELS], "sample_weight": [1e-60] + [1] * 6}
    assert metrics.inertia(X, **weighted) == pytest.approx(PAIR_SCORES["inertia"], rel=1e-12)
    assert metrics.davies_bouldin_score(X, **weighted) == pytest.approx(PAIR_SCORES["davies_bouldin"], rel=1e-12)


# Metrics


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("manhattan", {}),
        ("chebyshev", {}),
        ("sqeuclidean", {}),
        ("cosine", {}),
        ("correlation", {}),
        ("seuclidean", {}),
        ("mahalanobis", {}),
        ("canberra", {}),
        ("minkowski", {"p": 3}),
    ],
)
def test_silhouette_and_dunn_under_other_metrics(backend, metric, options):
    X, labels = blobs(70, 17)
    check_metric(backend, X, labels.tolist(), dense.distances(X, None, metric, **options), metric=metric, **options)


@pytest.mark.parametrize("metric", ["jaccard", "russellrao", "kulsinski"])
def test_a_row_is_at_zero_from_itself_under_boolean_metrics(backend, metric):
    X = grid(70, 17, 2)
    check_metric(backend, X, X[:, 0].astype(int).tolist(), dense.distances(X, None, metric), metric=metric)


def test_evaluate_knows_the_euclidean_metric_by_its_alias():
    assert metrics.evaluate(PAIRS, PAIR_LABELS, metric="l2") == metrics.evaluate(PAIRS, PAIR_LABELS)


def test_evaluate_includes_dbcv_where_it_is_defined(backend):
    X = backend.asarray(NOISY)
    assert metrics.evaluate(X, NOISY_LABELS, noise="drop")["dbcv"] == metrics.dbcv_score(X, NOISY_LABELS)
    assert np.isnan(metrics.evaluate(column([0, 2, 9]), [0, 0, 1])["dbcv"])
    assert "dbcv" not in metrics.evaluate(dense.distances(PAIRS), PAIR_LABELS, metric="precomputed")


def test_a_row_of_gaps_decides_no_dunn_index():
    X = np.c_[PAIRS, PAIRS, PAIRS, [0, 1] * 3]
    with_gaps = np.r_[X, [[np.nan, np.nan, np.nan, 1]]]
    expected = metrics.evaluate(X, PAIR_LABELS, metric="gower", dbcv=False)
    found = metrics.evaluate(with_gaps, [*PAIR_LABELS, 0], metric="gower", dbcv=False)
    assert found["dunn"] == metrics.dunn_score(with_gaps, [*PAIR_LABELS, 0], metric="gower") == expected["dunn"] > 0
    assert found["silhouette"] == metrics.silhouette_score(with_gaps, [*PAIR_LABELS, 0], metric="gower")


def test_zero_rows_under_cosine_are_one_from_the_rest(backend):
    X = np.vstack([np.zeros((2, 17)), 3 + blobs(4, 17, 1)[0]])
    D = np.ones((6, 6))
    D[:2, :2], D[2:, 2:] = 0, dense.distances(X[2:], None, "cosine")
    check_metric(backend, X, [0, 0, 1, 1, 1, 1], D, metric="cosine")


@pytest.mark.parametrize("form", [np.asarray, squareform], ids=["square", "condensed"])
def test_silhouette_and_dunn_from_precomputed_distances(backend, form):
    X, labels = blobs(70, 2)
    check_metric(backend, form(dense.distances(X)), labels.tolist(), dense.distances(X), metric="precomputed")


def test_silhouette_reads_a_directed_matrix_from_row_to_member(backend):
    D = np.random.default_rng(0).uniform(1, 9, (40, 40))
    np.fill_diagonal(D, 0)
    labels = [0, 1, 2, 1] * 10
    expected = dense.silhouette_samples(D, labels)
    assert_allclose(samples(backend, D, labels, metric="precomputed"), expected, rtol=0, atol=1e-10)
    assert_allclose(metrics.silhouette_score(backend.asarray(D), labels, metric="precomputed"), expected.mean(), 1e-10)


def test_silhouette_and_dunn_under_a_callable(backend):
    def manhattan(u, v):
        xp = array_namespace(u, v)
        return float(xp.sum(xp.abs(u - v)))

    X, labels = blobs(7, 2)
    check_metric(backend, X, labels.tolist(), dense.distances(X, None, "manhattan"), metric=manhattan)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
@pytest.mark.parametrize("sample_size", [33, 100, 500])
@pytest.mark.parametrize("state", [int, np.random.RandomState])
def test_a_sample_is_the_one_scikit_learn_draws(backend, state, sample_size, metric):
    X, labels = blobs(100, 2)
    X = dense.distances(X) if metric == "precomputed" else X
    params = {"metric": metric, "sample_size": sample_size}
    found = metrics.silhouette_score(backend.asarray(X), backend.asarray(labels), random_state=state(7), **params)
    assert_allclose(found, sklearn.metrics.silhouette_score(X, labels, random_state=state(7), **params), rtol=1e-10)


# Labels and noise


@pytest.mark.parametrize(
    "labels",
    [
        [7, 7, -3, -3, 10**12, 10**12],
        [2**62 + 1, 2**62 + 1, 2**62, 2**62, 0, 0],
        ["pear", "pear", "fig", "fig", "apple", "apple"],
        [2.0, 2.0, 0.0, 0.0, 5.0, 5.0],
    ],
    ids=["gapped", "huge", "strings", "floats"],
)
def test_labels_are_names_not_positions(backend, labels):
    assert_scores(backend, PAIRS, labels, PAIR_SCORES)
    if not isinstance(labels[0], str):
        assert_scores(backend, PAIRS, backend.asarray(np.array(labels)), PAIR_SCORES)


def test_the_largest_unsigned_label_is_not_noise(backend):
    assert_scores(backend, PAIRS, backend.asarray(np.array([255, 255, 0, 0, 9, 9], dtype=np.uint8)), PAIR_SCORES)


def test_a_singleton_has_silhouette_zero_and_leaves_the_rest_defined(backend):
    X = column([0, 2, 9])
    assert_allclose(samples(backend, X, [0, 0, 1]), [7 / 9, 5 / 7, 0], rtol=1e-10)
    check(backend, X, np.array([0, 0, 1]))


@pytest.mark.parametrize(("noise", "rows", "silhouette"), [("cluster", 6, 0.416500), ("drop", 4, 0.899749)])
def test_noise_is_dropped_or_scored_as_the_caller_chooses(backend, noise, rows, silhouette):
    X, labels = backend.asarray(NOISY), backend.asarray(NOISY_LABELS)
    assert metrics.silhouette_score(X, labels, noise=noise) == pytest.approx(silhouette, abs=5e-7)
    assert_scores(backend, NOISY, labels, dense.indices(NOISY[:rows], NOISY_LABELS[:rows]), noise=noise)


@pytest.mark.parametrize("function", [*INDICES.values(), metrics.evaluate], ids=[*INDICES, "evaluate"])
def test_labels_read_from_a_file_keep_their_noise_and_measurements_are_not_labels(function):
    assert function(NOISY, NOISY_LABELS.astype(str), noise="drop") == function(NOISY, NOISY_LABELS, noise="drop")
    assert function(PAIRS, np.array(PAIR_LABELS)[:, None]) == function(PAIRS, PAIR_LABELS)
    with pytest.raises(ValueError, match="labels"):
        function(blobs(70, 2)[0], np.random.default_rng(0).random(70))


@pytest.mark.parametrize("form", ["rows", "square", "condensed"])
def test_dropped_rows_have_no_silhouette(backend, form):
    X, labels = blobs(70, 2, 4)
    labels, D = labels - 1, dense.distances(X)
    kept = labels >= 0
    expected = np.full(70, np.nan)
    expected[kept] = dense.silhouette_samples(D[np.ix_(kept, kept)], labels[kept])
    given = {"rows": X, "square": D, "condensed": squareform(D)}[form]
    metric = "euclidean" if form == "rows" else "precomputed"
    assert_allclose(samples(backend, given, labels.tolist(), metric=metric, noise="drop"), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("function", [*INDICES.values(), metrics.evaluate], ids=[*INDICES, "evaluate"])
def test_noise_without_a_choice_is_a_cluster_with_one_warning(backend, function):
    X, labels = backend.asarray(NOISY), backend.asarray(NOISY_LABELS)
    with pytest.warns(UserWarning, match="noise") as caught:
        found = function(X, labels)
    assert len(caught) == 1
    assert found == function(X, labels, noise="cluster")


def test_silhouette_samples_warns_of_noise_without_a_choice():
    with pytest.warns(UserWarning, match="noise"):
        found = metrics.silhouette_samples(NOISY, NOISY_LABELS)
    assert_allclose(found, sklearn.metrics.silhouette_samples(NOISY, NOISY_LABELS), rtol=1e-10)


# Degenerate input


@pytest.mark.parametrize("values", [[0, 0, 4, 4], [0.1] * 3 + [0.7] * 7], ids=["integers", "inexact means"])
def test_clusters_without_spread_get_the_best_scores(backend, values):
    best = dict.fromkeys(INDICES, np.inf) | {"silhouette": 1, "davies_bouldin": 0, "inertia": 0}
    assert_scores(backend, column(values), [int(value > 0.5) for value in values], best)


def test_clusters_with_one_centroid_get_the_worst_davies_bouldin(backend):
    X, labels = column([-1, 1, -2, 2]), [0, 0, 1, 1]
    assert metrics.davies_bouldin_score(backend.asarray(X), labels) == np.inf
    assert_scores(backend, X, labels, dense.indices(X, labels))


@pytest.mark.parametrize("value", [0.0, 0.1])
def test_equal_rows_have_silhouette_zero_and_undefined_ratios(backend, value):
    X, labels = backend.asarray(np.full((10, 2), value)), [0] * 3 + [1] * 7
    assert metrics.silhouette_score(X, labels) == metrics.inertia(X, labels) == 0
    assert_array_equal(backend.to_host(metrics.silhouette_samples(X, labels)), np.zeros(10))
    for name in RATIOS.keys() - {"silhouette"}:
        with pytest.warns(RuntimeWarning):
            assert np.isnan(RATIOS[name](X, labels)), name
    with pytest.warns(RuntimeWarning):
        together = metrics.evaluate(X, labels, dbcv=False)
    np.testing.assert_equal(together, dict.fromkeys(INDICES, np.nan) | {"silhouette": 0, "inertia": 0})


def test_inertia_allows_one_cluster_and_only_singletons(backend):
    X = backend.asarray(PAIRS)
    assert_allclose(metrics.inertia(X, [0] * 6), 6 * PAIRS.var(), rtol=1e-10)
    assert metrics.inertia(X, list(range(6))) == 0


# Weights


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_worked_weighted_silhouette(backend, metric):
    X = backend.asarray(dense.distances(PAIRS) if metric == "precomputed" else PAIRS)
    found = metrics.silhouette_score(X, PAIR_LABELS, metric=metric, sample_weight=[5, 1, 1, 1, 1, 3])
    assert found == pytest.approx(0.8734425791, abs=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("noise", ["drop", "cluster"])
def test_weights_equal_repeated_rows(backend, noise, dtype):
    X, labels = blobs(130, 2, 5, dtype=dtype)
    labels = labels - 1
    weights = np.random.default_rng(1).integers(0, 5, 130)
    weights[labels == 2] = 0  # a whole cluster vanishes
    X[0], weights[0] = 1000, 0  # an absent outlier widens nothing
    labels[1:3], weights[1:3] = [7, 8], [3, 1]  # copies of one row are no singleton, but a single one is
    source = np.repeat(np.arange(130), weights * (labels >= 0 if noise == "drop" else 1))
    params = {"sample_weight": backend.asarray(weights), "noise": noise}
    assert_scores(backend, X, labels.tolist(), dense.indices(X[source], labels[source]), **params)

    expected = np.full(130, np.nan)
    expected[source] = dense.silhouette_samples(dense.distances(X[source]), labels[source])
    assert_allclose(samples(backend, X, labels.tolist(), **params), expected, rtol=0, atol=dense.TOLERANCE[dtype])


def test_one_cluster_per_row_is_allowed_when_rows_are_repeated(backend):
    found = metrics.silhouette_score(backend.asarray(column([0, 1, 5])), [0, 1, 2], sample_weight=[2, 1, 1])
    assert found == pytest.approx(0.5, rel=1e-10)


def test_inertia_and_davies_bouldin_take_fractional_weights(backend):
    X, labels = blobs(70, 2)
    copies = np.random.default_rng(1).integers(1, 9, 70)
    repeated = np.repeat(X, copies, axis=0), np.repeat(labels, copies)
    X, labels, weights = backend.asarray(X), labels.tolist(), (copies / 1000).tolist()
    assert_allclose(metrics.inertia(X, labels, sample_weight=weights), dense.inertia(*repeated) / 1000, rtol=1e-10)
    found = metrics.davies_bouldin_score(X, labels, sample_weight=weights)
    assert_allclose(found, dense.davies_bouldin(*repeated), rtol=1e-10)


def test_weights_go_past_32_bit_pair_counts(backend):
    X = backend.asarray(column([0, 1, 3, 4]))
    found = metrics.evaluate(X, [0, 0, 1, 1], sample_weight=[17_500] * 4)
    assert found["silhouette"] == pytest.approx(0.8285665305, abs=1e-10)
    m = 5_000_000_000
    found = metrics.evaluate(X, [0, 0, 1, 1], sample_weight=[m] * 4)
    assert_allclose([found["dunn_average"], found["inertia"]], [3 * (2 * m - 1) / m, m], rtol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_opposite_rows_under_braycurtis_are_far_apart_but_can_be_summed(backend, dtype):
    X = backend.asarray(np.array([[1, 1], [1, 1], [-1, -1], [-1, -1], [-1, -1]], dtype))
    assert metrics.silhouette_score(X, [0, 0, 1, 1, 1], metric="braycurtis") == 1
