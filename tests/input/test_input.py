"""Unusual, bad and very large input, at every entry point."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy.spatial.distance import squareform

import gpuclust
from gpuclust import DensityPeaks, metrics
from gpuclust.distance import nearest_neighbors, pairwise_distances
from tests.support import dense
from tests.support.datasets import blobs, column, grid
from tests.support.odd_input import changed, read_only, refused

ROWS = grid(24, 2, 251)  # whole numbers that fit a byte, but whose differences and squares do not
LABELS = np.arange(24) % 3
WEIGHTS = np.arange(24) % 4
MATRIX = dense.distances(ROWS)


def fit_peaks(X, sample_weight=None, *, metric="euclidean", density="gaussian", **options):
    model = DensityPeaks(3, density=density, percent=10, metric=metric, metric_params=options or None)
    model.fit(X, sample_weight=sample_weight)
    return model.rho_, model.delta_, model.labels_


INDICES = {
    "silhouette_score": metrics.silhouette_score,
    "silhouette_samples": metrics.silhouette_samples,
    "dunn_score": metrics.dunn_score,
    "evaluate": metrics.evaluate,
    "calinski_harabasz_score": metrics.calinski_harabasz_score,
    "davies_bouldin_score": metrics.davies_bouldin_score,
    "inertia": metrics.inertia,
}
WEIGHTED = {name: partial(function, labels=LABELS.tolist()) for name, function in INDICES.items()} | {
    "density_peaks": fit_peaks,
    "density_peaks_oas": partial(fit_peaks, density="oas"),
}
ENTRY_POINTS = WEIGHTED | {
    "pairwise_distances": pairwise_distances,
    "nearest_neighbors": partial(nearest_neighbors, n_neighbors=3),
}
EUCLIDEAN_ONLY = {"calinski_harabasz_score", "davies_bouldin_score", "inertia", "density_peaks_oas"}
ANY_METRIC = [name for name in ENTRY_POINTS if name not in EUCLIDEAN_ONLY]
EXTERNAL = [
    metrics.adjusted_rand_score,
    metrics.normalized_mutual_info_score,
    metrics.clustering_accuracy,
    metrics.pair_precision_recall_f1,
]


def on_host(backend, result):
    if isinstance(result, tuple):
        return [backend.to_host(array) for array in result]
    return result if isinstance(result, float | dict) else backend.to_host(result)


# Unusual but valid input


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(np.ndarray.tolist, id="lists"),
        pytest.param(lambda X: tuple(map(tuple, X.astype(int).tolist())), id="tuples of int"),
        pytest.param(pd.DataFrame, id="frame"),
        pytest.param(lambda X: pd.DataFrame(X, columns=["a", "b"]).astype({"a": "uint8"}), id="mixed frame"),
        pytest.param(lambda X: pd.DataFrame(X).astype("Int64"), id="nullable frame"),
        pytest.param(lambda X: X.astype(object), id="objects"),
        pytest.param(lambda X: X.astype(X.dtype.newbyteorder()), id="swapped bytes"),
        pytest.param(np.asfortranarray, id="column-major"),
        pytest.param(read_only, id="read-only"),
    ],
)
@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_any_host_container_gives_the_result_of_a_plain_array(name, convert):
    assert_equal(ENTRY_POINTS[name](convert(ROWS)), ENTRY_POINTS[name](ROWS))


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda move: move(ROWS.T.copy()).T, id="transposed"),
        pytest.param(lambda move: move(ROWS[::-1, ::-1].copy())[::-1, ::-1], id="reversed"),
        pytest.param(lambda move: move(np.kron(ROWS, [[0, 0], [0, 1]]))[1::2, 1::2], id="strided"),
        pytest.param(lambda move: move(ROWS.astype(np.uint8)), id="uint8"),
        pytest.param(lambda move: move(ROWS.astype(np.int64)), id="int64"),
    ],
)
@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_views_and_integers_give_the_result_of_a_plain_array(backend, name, view):
    found, expected = (ENTRY_POINTS[name](X) for X in (view(backend.asarray), backend.asarray(ROWS)))
    assert_equal(on_host(backend, found), on_host(backend, expected))


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_half_precision_gives_the_result_of_single(fast_backend, name):
    found, expected = (ENTRY_POINTS[name](fast_backend.asarray(ROWS.astype(t))) for t in (np.float16, np.float32))
    assert_equal(on_host(fast_backend, found), on_host(fast_backend, expected))


@pytest.mark.parametrize("name", ANY_METRIC)
def test_a_precomputed_matrix_may_have_any_layout_or_type(name):
    D = dense.distances(ROWS, None, "manhattan")
    for given in (np.asfortranarray(D), read_only(D), D.astype(np.uint16), D.tolist(), np.kron(D, np.eye(2))[::2, ::2]):
        assert_equal(ENTRY_POINTS[name](given, metric="precomputed"), ENTRY_POINTS[name](D, metric="precomputed"))


@pytest.mark.parametrize(
    "convert",
    [tuple, pd.Series, read_only, lambda v: np.repeat(v, 2)[::2], lambda v: v.astype(np.uint8), lambda v: v * 1.0],
    ids=["tuple", "series", "read-only", "strided", "uint8", "floats"],
)
def test_labels_and_weights_may_come_in_any_container(convert):
    expected = metrics.evaluate(ROWS, LABELS, sample_weight=WEIGHTS)
    assert metrics.evaluate(ROWS, convert(LABELS), sample_weight=convert(WEIGHTS)) == expected
    assert_equal(fit_peaks(ROWS, convert(WEIGHTS)), fit_peaks(ROWS, WEIGHTS))
    for score in EXTERNAL:
        assert score(convert(LABELS), convert(WEIGHTS)) == score(LABELS, WEIGHTS)


@pytest.mark.parametrize("convert", [np.array, pd.Series, pd.Categorical, partial(np.array, dtype=object)])
def test_string_labels_may_come_in_any_container(backend, convert):
    labels, X = convert(["abc"[label] for label in LABELS]), backend.asarray(ROWS)
    assert metrics.evaluate(X, labels) == metrics.evaluate(X, LABELS.tolist())
    assert metrics.adjusted_rand_score(labels, backend.asarray(LABELS)) == 1


@pytest.mark.parametrize("name", WEIGHTED)
def test_input_is_never_changed(backend, name):
    originals = ROWS + 1000.5, LABELS - 1, WEIGHTS * 1.0
    X, labels, weights = given = [backend.asarray(array.copy()) for array in originals]
    WEIGHTED[name](X, sample_weight=weights, **({"labels": labels, "noise": "drop"} if name in INDICES else {}))
    assert_equal([backend.to_host(array) for array in given], originals)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "mahalanobis", "jensenshannon", "jaccard"])
@pytest.mark.parametrize("name", ANY_METRIC)
def test_a_metric_that_transforms_rows_works_on_a_copy(fast_backend, name, metric):
    original = grid(24, 17, 5) * 1e-200  # small enough to be rescaled as well
    X = fast_backend.asarray(original.copy())
    ENTRY_POINTS[name](X, metric=metric)
    assert_array_equal(fast_backend.to_host(X), original)


@pytest.mark.parametrize("name", ANY_METRIC)
def test_rounding_in_a_precomputed_matrix_is_accepted_and_left_in_place(backend, name):
    U = np.random.default_rng(0).normal(size=(24, 17)).astype(np.float32)
    U[3] = U[0]
    U /= np.linalg.norm(U, axis=1, keepdims=True)
    D = 1 - U @ U.T
    D[0, 0], D[1, 1], D[0, 3], D[3, 0], D[4, 5] = -1e-6, 1e-6, -2e-7, -2e-7, D[4, 5] + 1e-6
    given = backend.asarray(D.copy())
    ENTRY_POINTS[name](given, metric="precomputed")
    assert_array_equal(backend.to_host(given), D)


@pytest.mark.parametrize("name", ["density_peaks", "silhouette_score", "dunn_score", "evaluate"])
def test_an_undeclared_distance_matrix_is_read_as_rows_with_a_warning(backend, name):
    with pytest.warns(UserWarning, match="precomputed"):
        found = ENTRY_POINTS[name](backend.asarray(MATRIX))
    # A column of zeros changes no distance, and the table is no longer square.
    expected = ENTRY_POINTS[name](backend.asarray(np.pad(MATRIX, [(0, 0), (0, 1)])))
    if name == "evaluate":  # DBCV depends on the number of features.
        del found["dbcv"], expected["dbcv"]
    if name == "density_peaks":
        assert_allclose(on_host(backend, found), on_host(backend, expected), rtol=1e-10)
    else:
        assert found == pytest.approx(expected, rel=1e-10)


def test_an_ordinary_square_table_gives_no_warning():
    X = grid(24, 24, 9)
    assert_allclose(metrics.silhouette_score(X, LABELS), dense.indices(X, LABELS)["silhouette"], rtol=1e-10)


# Bad rows


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        pytest.param(changed(ROWS, (23, 1), np.nan), "nan|finite", id="nan"),
        pytest.param(changed(ROWS, (0, 0), np.inf), "inf|finite", id="inf"),
        pytest.param(changed(ROWS, (5, 0), -np.inf).astype(np.float32), "inf|finite", id="-inf"),
        pytest.param(ROWS[:, 0], "2-?d|dimension", id="vector"),
        pytest.param(ROWS[:, :, None], "2-?d|dimension", id="cube"),
        pytest.param(ROWS[:0], "empty|row|sample", id="no rows"),
        pytest.param(ROWS[:, :0], "empty|column|feature", id="no columns"),
        pytest.param(ROWS + 1j, "complex", id="complex"),
    ],
)
@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_bad_rows_are_refused(backend, name, X, cause):
    with refused("X", cause):
        ENTRY_POINTS[name](backend.asarray(X))


@pytest.mark.parametrize(
    "X",
    [
        [["a", "b"]] * 24,
        [[1.0, 2.0]] * 23 + [[1.0]],
        pd.DataFrame({"a": range(24), "b": ["text"] * 24}),
        pd.DataFrame({"a": range(24), "b": pd.array([None, *range(23)], dtype="Int64")}),
    ],
    ids=["strings", "ragged", "text column", "missing cell"],
)
@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_tables_that_are_not_numbers_are_refused(name, X):
    with refused("X"):
        ENTRY_POINTS[name](X)


BAD_SECOND_TABLES = pytest.mark.parametrize(
    ("other", "cause"),
    [(changed(ROWS, (3, 0), np.nan), "nan|finite"), (ROWS[:, :1], "feature|column"), (ROWS[0], "2-?d|dimension")],
    ids=["nan", "width", "vector"],
)


@BAD_SECOND_TABLES
@pytest.mark.parametrize("name", ["pairwise_distances", "nearest_neighbors"])
def test_a_bad_second_table_is_refused(backend, name, other, cause):
    with refused("Y", cause):
        ENTRY_POINTS[name](backend.asarray(ROWS), backend.asarray(other))


@BAD_SECOND_TABLES
def test_predict_refuses_bad_rows(backend, other, cause):
    model = DensityPeaks(3).fit(backend.asarray(ROWS))
    with refused("X", cause):
        model.predict(backend.asarray(other))


# Bad metrics


@pytest.mark.parametrize(
    ("D", "cause"),
    [
        pytest.param(MATRIX[:, :20], "square", id="not square"),
        pytest.param(squareform(MATRIX)[:-1], "condensed|length", id="bad condensed length"),
        pytest.param(changed(MATRIX, ([1, 2], [2, 1]), -5), "negative", id="negative"),
        pytest.param(changed(squareform(MATRIX), 7, -5), "negative", id="negative condensed"),
        pytest.param(changed(MATRIX, ([1, 2], [2, 1]), np.nan), "nan|finite", id="nan"),
        pytest.param(np.exp(-MATRIX / 100), "diagonal", id="similarities"),
        pytest.param(np.exp(-MATRIX / 100) * 1e-12, "diagonal", id="tiny similarities"),
    ],
)
@pytest.mark.parametrize("name", ANY_METRIC)
def test_a_bad_precomputed_matrix_is_refused(backend, name, D, cause):
    with refused("X|precomputed", cause):
        ENTRY_POINTS[name](backend.asarray(D), metric="precomputed")


@pytest.mark.parametrize("scale", [1, 1e-12])
@pytest.mark.parametrize("name", ["density_peaks", "dunn_score", "evaluate"])
def test_a_directed_matrix_is_refused_where_symmetry_is_needed(backend, name, scale):
    with refused("X|precomputed", "symmetric"):
        ENTRY_POINTS[name](backend.asarray(changed(MATRIX, (22, 1), 999) * scale), metric="precomputed")


@pytest.mark.parametrize(("D", "cause"), [(MATRIX[:5, :20], "column|feature"), (-MATRIX[:5], "negative")])
def test_predict_refuses_bad_precomputed_distances(D, cause):
    model = DensityPeaks(3, metric="precomputed").fit(MATRIX)
    with refused("X|precomputed", cause):
        model.predict(D)


@pytest.mark.parametrize(
    ("params", "argument", "cause"),
    [
        ({"metric": "euclidian"}, "metric", "euclidian"),
        ({"metric": 2}, "metric", ""),
        ({"metric": "kulczynski1"}, "kulczynski1", "similarity"),
        ({"metric": "euclidean", "p": 3}, "p", ""),
        ({"metric": "euclidean", "sample_weights": WEIGHTS}, "sample_weights", ""),
        ({"metric": "minkowski", "p": 0}, "p", ""),
        ({"metric": "minkowski", "p": 0.001}, "p", "overflow"),
        ({"metric": "minkowski", "p": np.nan}, "p", ""),
        ({"metric": "euclidean", "w": [1, 2, 3]}, "w", ""),
        ({"metric": "euclidean", "w": [1, -2]}, "w", "negative"),
        ({"metric": "seuclidean", "V": [1, 0]}, "V", ""),
        ({"metric": "seuclidean", "V": [1]}, "V", ""),
        ({"metric": "mahalanobis", "VI": np.eye(3)}, "VI", ""),
        ({"metric": "mahalanobis", "VI": -np.eye(2)}, "VI", "definite"),
    ],
)
@pytest.mark.parametrize("name", ANY_METRIC)
def test_a_bad_metric_or_option_is_refused(name, params, argument, cause):
    with refused(argument, cause):
        ENTRY_POINTS[name](ROWS, **params)


@pytest.mark.parametrize("name", ANY_METRIC)
def test_a_precomputed_matrix_does_not_swallow_unknown_keywords(name):
    with refused("sample_weights"):
        ENTRY_POINTS[name](MATRIX, metric="precomputed", sample_weights=WEIGHTS)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
@pytest.mark.parametrize("name", ANY_METRIC)
def test_a_constant_column_is_refused_where_the_metric_divides_by_its_variance(backend, name, metric):
    with refused(f"X|{metric}", "constant|variance|singular"):
        ENTRY_POINTS[name](backend.asarray(changed(ROWS, np.s_[:, 1], 0.1)), metric=metric)


# Bad labels, weights and parameters


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(LABELS[:-1], "23"), (changed(LABELS, 4, np.nan), "nan"), (LABELS.reshape(12, 2), "1-?d|dimension|shape")],
    ids=["short", "nan", "matrix"],
)
def test_bad_labels_are_refused(backend, labels, cause):
    X, good, bad = (backend.asarray(array) for array in (ROWS, LABELS, labels))
    for index in INDICES.values():
        with refused("labels", cause):
            index(X, bad)
    for score in EXTERNAL:
        with refused("labels_pred", cause):
            score(good, bad)
        with refused("labels_true", cause):
            score(bad, good)


def test_a_missing_string_label_is_refused():
    with refused("labels", "nan|missing"):
        metrics.silhouette_score(ROWS, pd.Series(["a", "b", None] * 8))


@pytest.mark.parametrize("score", EXTERNAL)
def test_empty_labelings_are_refused(score):
    with refused("labels_true|labels_pred", "empty|at least"):
        score([], [])


@pytest.mark.parametrize(
    ("n", "labels", "params"),
    [
        pytest.param(1, [0], {}, id="one row"),
        pytest.param(2, [0, 1], {}, id="two rows"),
        pytest.param(4, [5, 5, 5, 5], {}, id="one cluster"),
        pytest.param(4, [0, 1, 2, 3], {}, id="singletons"),
        pytest.param(4, [0, 0, -1, -1], {"noise": "drop"}, id="one cluster and noise"),
        pytest.param(4, [0, 1, -1, -1], {"noise": "drop"}, id="singletons and noise"),
        pytest.param(4, [-1, -1, -1, -1], {"noise": "drop"}, id="only noise"),
        pytest.param(4, [0, 0, 1, 1], {"sample_weight": [1, 1, 0, 0]}, id="one cluster with weight"),
    ],
)
@pytest.mark.parametrize("name", [name for name in INDICES if name != "inertia"])
def test_indices_need_two_clusters_and_one_with_two_rows(name, n, labels, params):
    with refused("labels", "cluster|noise"):
        INDICES[name](ROWS[:n], labels, **params)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        pytest.param(WEIGHTS[:-1], "23", id="short"),
        pytest.param(changed(WEIGHTS, 1, -1), "negative", id="negative"),
        pytest.param(changed(WEIGHTS, 1, np.nan), "nan|finite", id="nan"),
        pytest.param(changed(WEIGHTS, 1, np.inf), "inf|finite", id="inf"),
        pytest.param(WEIGHTS * 0, "zero|positive", id="all zero"),
        pytest.param(WEIGHTS.reshape(12, 2), "1-?d|dimension|shape", id="matrix"),
    ],
)
@pytest.mark.parametrize("name", WEIGHTED)
def test_bad_weights_are_refused(backend, name, weights, cause):
    with refused("sample_weight", cause):
        WEIGHTED[name](backend.asarray(ROWS), sample_weight=backend.asarray(weights))


@pytest.mark.parametrize("name", [name for name in WEIGHTED if name not in ("inertia", "davies_bouldin_score")])
def test_methods_that_count_rows_refuse_fractional_weights(name):
    with refused("sample_weight", "whole|integer"):
        WEIGHTED[name](ROWS, sample_weight=WEIGHTS + 0.5)


@pytest.mark.parametrize("name", INDICES)
def test_an_unknown_noise_choice_is_refused(name):
    with refused("noise", "drop"):
        INDICES[name](ROWS, LABELS, noise="ignore")


@pytest.mark.parametrize(
    ("function", "X", "params", "argument"),
    [
        (metrics.dunn_score, ROWS, {"variant": "median"}, "variant"),
        (metrics.dunn_score, ROWS, {"variant": "centroid", "metric": "manhattan"}, "variant|metric"),
        (metrics.dunn_score, MATRIX, {"variant": "centroid", "metric": "precomputed"}, "variant|metric"),
        (metrics.silhouette_score, ROWS, {"sample_size": 0}, "sample_size"),
        (metrics.silhouette_score, ROWS, {"sample_size": 0.5}, "sample_size"),
        (metrics.silhouette_score, ROWS, {"n_jobs": 0}, "n_jobs"),
        (metrics.normalized_mutual_info_score, LABELS, {"average_method": "harmonic"}, "average_method"),
    ],
)
def test_bad_index_parameters_are_refused(function, X, params, argument):
    with refused(argument):
        function(X, LABELS, **params)


@pytest.mark.parametrize(("Y", "k"), [(None, 0), (None, -1), (None, 2.5), (None, 24), (ROWS[:5], 6)])
def test_an_impossible_number_of_neighbors_is_refused(Y, k):
    with refused("n_neighbors"):
        nearest_neighbors(ROWS, Y, n_neighbors=k)


BAD_CHOICES_OF_CENTERS = [
    *[({"n_clusters": value}, "n_clusters") for value in (0, -1, 25, 2.5, "auto")],
    ({"n_clusters": 2, "min_rho": 0.5}, "n_clusters"),
    ({"n_clusters": 2, "min_delta": 0.5}, "n_clusters"),
    ({"min_rho": 1e9}, "min_rho"),
    ({"min_delta": 1e9}, "min_delta"),
    ({"min_rho": np.nan}, "min_rho"),
]


@pytest.mark.parametrize(
    ("params", "argument"),
    [
        *BAD_CHOICES_OF_CENTERS,
        ({"density": "knn"}, "density"),
        *[({"cutoff": value}, "cutoff") for value in (0, -1.0, np.nan)],
        *[({"percent": value}, "percent") for value in (0, -2, 100.5, np.nan)],
        *[({"density": "oas", "n_neighbors": value}, "n_neighbors") for value in (0, 1, -3, 0.0, 1.5)],
        *[({"density": "oas", "omega": value}, "omega") for value in (-1, np.nan)],
        ({"density": "oas", "halo": True}, "halo"),
    ],
    ids=str,
)
def test_bad_density_peaks_parameters_are_refused_by_fit(params, argument):
    model = DensityPeaks(**params)
    with refused(argument):
        model.fit(ROWS)


@pytest.mark.parametrize(("params", "argument"), BAD_CHOICES_OF_CENTERS, ids=str)
def test_a_refused_cut_leaves_the_model_as_it_was(params, argument):
    model = DensityPeaks(3).fit(ROWS)
    labels = model.labels_.copy()
    with refused(argument):
        model.cut(**params, inplace=True)
    assert_array_equal(model.labels_, labels)
    assert model.n_clusters_ == 3


def test_the_oas_density_needs_three_rows_with_coordinates():
    with refused("X|oas", "3|three"):
        DensityPeaks(density="oas").fit(ROWS[:2])
    with refused("metric|density", "oas"):
        DensityPeaks(density="oas", metric="precomputed").fit(MATRIX)


@pytest.mark.parametrize("params", [{"n_clusters": 25}, {"percent": 0}, {"n_clusters": 2, "min_rho": 1}], ids=str)
def test_bad_parameters_are_refused_before_any_distance_is_computed(params):
    def forbidden(u, v):
        pytest.fail("a distance was computed")

    with refused(next(iter(params))):
        DensityPeaks(metric=forbidden, **params).fit(ROWS)
    with refused("labels"):
        metrics.evaluate(ROWS, [0] * 24, metric=forbidden)


# Very large input


def in_linear_memory(function, *arrays):
    """Call the function with a 32 MB budget, and check that the host never held more than 200 MB for it."""
    function(*(array[:200] for array in arrays))  # compile first: tracing the compiler is slow
    tracemalloc.start()
    try:
        with gpuclust.config_context(memory=32 * 10**6):
            result = function(*arrays)
        assert tracemalloc.get_traced_memory()[1] < 200 * 10**6
    finally:
        tracemalloc.stop()
    return result


too_large_to_simulate = pytest.mark.needs_card(
    "only this size shows it; the tests of each reduction run the same kernels"
)


@too_large_to_simulate
def test_indices_past_32_bit_pair_counts(fast_backend):
    X = fast_backend.asarray(column([0, 1, 3, 4] * 17_500))
    found = metrics.evaluate(X, fast_backend.asarray(np.tile([0, 0, 1, 1], 17_500)))
    assert found["silhouette"] == pytest.approx(0.8285665305, abs=1e-10)
    assert found["dunn"] == 2
    assert_allclose(found["dunn_average"], 3 * 34_999 / 17_500, rtol=1e-10)


@too_large_to_simulate
def test_the_cutoff_rank_goes_past_32_bits(fast_backend):
    # Of the 2,449,965,000 pairs, the farthest eighth are 4 apart.
    X = fast_backend.asarray(column([0, 1, 3, 4] * 17_500, np.float32))
    model = DensityPeaks(2, density="cutoff", percent=90).fit(X)
    assert model.cutoff_ == 4
    assert_array_equal(fast_backend.to_host(model.rho_), [52_499, 69_999, 69_999, 52_499] * 17_500)
    assert_array_equal(fast_backend.to_host(model.labels_), [0, 0, 1, 1] * 17_500)


@too_large_to_simulate
def test_many_clusters_need_no_table_of_rows_by_clusters(fast_backend):
    labels = np.arange(35_000) // 2
    X, labels = fast_backend.asarray(column(10 * labels + np.arange(35_000) % 2)), fast_backend.asarray(labels)
    found = in_linear_memory(partial(metrics.evaluate, dbcv=False), X, labels)
    assert found["silhouette"] == pytest.approx(0.8947374150, abs=1e-10)
    names = ["dunn", "dunn_average", "dunn_centroid", "davies_bouldin", "inertia"]
    assert_allclose([found[name] for name in names], [9, 10, 10, 0.1, 8750], rtol=1e-10)


@too_large_to_simulate
def test_many_clusters_need_no_full_contingency_table(fast_backend):
    true, shifted = (fast_backend.asarray(np.arange(start, start + 35_000) // 2) for start in (0, 1))
    found = in_linear_memory(lambda a, b: [score(a, b) for score in EXTERNAL], true, shifted)
    assert found[2:] == [0.5, (0, 0, 0)]


@too_large_to_simulate
def test_rows_all_within_the_cutoff_need_no_neighbor_lists(fast_backend):
    X = fast_backend.asarray(blobs(30_000, 2, dtype=np.float32)[0])
    model = in_linear_memory(DensityPeaks(1, density="cutoff", cutoff=100.0).fit, X)
    assert_array_equal(fast_backend.to_host(model.rho_), 29_999)


@too_large_to_simulate
def test_millions_of_rows_on_either_side_of_a_search(fast_backend):
    n = 4_200_001
    many, few = column(np.arange(n), np.float32), column([-0.25, n - 1], np.float32)
    on_device = fast_backend.asarray(many), fast_backend.asarray(few)
    assert_array_equal(fast_backend.to_host(pairwise_distances(*on_device)), np.abs(many - few.T))
    assert_array_equal(fast_backend.to_host(pairwise_distances(*on_device[::-1])), np.abs(few - many.T))
    _, indices = nearest_neighbors(*on_device[::-1], n_neighbors=2)
    assert_array_equal(fast_backend.to_host(indices), [[0, 1], [n - 1, n - 2]])
    _, indices = nearest_neighbors(*on_device, n_neighbors=1)
    assert_array_equal(fast_backend.to_host(indices)[:, 0], np.arange(n) >= n // 2)


@too_large_to_simulate
def test_centroid_indices_of_millions_of_rows(fast_backend):
    n = 4_200_004
    X = fast_backend.asarray(np.tile(column([0, 2, 10, 12], np.float32), (n // 4, 1)))
    labels = fast_backend.asarray(np.tile([0, 0, 1, 1], n // 4))
    assert_allclose(metrics.calinski_harabasz_score(X, labels), 25 * (n - 2), rtol=1e-5)
    assert_allclose(metrics.davies_bouldin_score(X, labels), 0.2, rtol=1e-5)


@too_large_to_simulate
def test_a_sum_of_twenty_million_ones_does_not_stall(fast_backend):
    X = fast_backend.asarray(np.tile(column([0, 2], np.float32), (10_000_000, 1)))
    labels = fast_backend.asarray(np.zeros(20_000_000, dtype=np.int8))
    assert_allclose(metrics.inertia(X, labels), 20_000_000, rtol=1e-5)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_equal_fractional_weights_leave_the_estimated_variances_alone(metric):
    plain, weighted = (gpuclust.KMedoids(3, metric=metric).fit(ROWS, sample_weight=w) for w in (None, [1 / 24] * 24))
    assert_allclose(weighted.transform(ROWS), plain.transform(ROWS), rtol=1e-10)


@pytest.mark.parametrize(("where", "value", "cause"), [((5, 6), 999, "symmetric"), ((5, 6), -5, "negative")])
def test_huge_entries_do_not_hide_a_bad_precomputed_matrix(where, value, cause):
    D = changed(MATRIX, ([0, 1], [1, 0]), 1e12)
    with refused("X", cause):
        fit_peaks(changed(D, where, value), metric="precomputed")
