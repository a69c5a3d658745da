"""Degenerate, unusual and bad input, for every algorithm of ``cases.py``."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from gpuclust import KMeans
from tests.support import dense
from tests.support.cases import CASES, assert_close, each_case, is_estimator, points, takes_a_count
from tests.support.datasets import grid
from tests.support.odd_input import changed, read_only, refused

BYTES = grid(60, 2, 251)  # whose differences and squares do not fit one
MATRIX = dense.distances(BYTES)


def by_count(case):
    return takes_a_count(case) and case is not CASES["oas peaks"]  # which needs three rows


@each_case("array")
def test_integers_and_every_layout_give_the_result_of_a_plain_array(backend, case):
    move, expected = backend.asarray, case.run(backend.asarray(BYTES), scale=50)
    views = move(BYTES.T.copy()).T, move(BYTES[::-1, ::-1].copy())[::-1, ::-1], move(BYTES.repeat(2, axis=1))[:, ::2]
    plain = move(BYTES.copy())
    for X in plain, move(BYTES.astype(np.uint8)), move(read_only(BYTES)), *views:
        assert_equal(case.run(X, scale=50), expected)
        assert_array_equal(backend.to_host(X), BYTES)


@each_case("array")
def test_lists_and_frames_give_the_result_of_a_plain_array(case):
    for X in BYTES.tolist(), pd.DataFrame(BYTES):
        assert_equal(case.run(X, scale=50), case.run(BYTES, scale=50))


@pytest.mark.parametrize("d", [1, 15, 17, 1025])
@each_case("matrix")
def test_any_number_of_features_gives_the_result_of_the_matrix(fast_backend, case, d):
    X = np.random.default_rng(d).normal(size=(41, d))
    if d == 1 and isinstance(case.subject, type(CASES["pam"].subject)):
        X = np.round(X * 2**30) / 2**30  # on a line two medoids can tie, which rounding must not decide
    expected = case.run(fast_backend.asarray(dense.distances(X)), scale=3 * d**0.5, metric="precomputed")
    assert_close(case.run(fast_backend.asarray(X), scale=3 * d**0.5), expected)


@each_case("constant")
def test_a_constant_column_changes_nothing(fast_backend, case):
    X = points(100)
    assert_close(case.run(fast_backend.asarray(np.insert(X, 1, 1e6, axis=1))), case.run(fast_backend.asarray(X)))


@each_case("metric", "matrix")
def test_a_zero_row_under_cosine_is_one_from_all_others(backend, case):
    X = np.random.default_rng(0).random((40, 16)) ** 4
    D = np.pad(dense.distances(X[:-1], None, "cosine"), (0, 1), constant_values=1)
    X[-1], D[-1, -1] = 0, 0
    results = case.run(backend.asarray(X), metric="cosine"), case.run(backend.asarray(D), metric="precomputed")
    # Rounding decides which of the equally near clusters it joins.
    assert_close(*({name: v[:-1] if name == "labels_" else v for name, v in found.items()} for found in results))


@each_case("points", where=is_estimator)
def test_equal_rows_give_no_nan_and_exactly_the_clusters_asked_for(backend, case):
    X = backend.asarray(np.full((9, 2), 0.1))
    if "inertia_" in case.overall:
        with pytest.warns(ConvergenceWarning, match="fewer distinct rows"):
            found = case.run(X)
    else:
        found = case.run(X)
    assert not any(np.isnan(values).any() for values in found.values())
    assert not any(found[name].any() for name in found.keys() & {"inertia_", "heights"})
    assert len(set(found["labels_"])) == (4 if takes_a_count(case) and not isinstance(case.subject, KMeans) else 1)


@pytest.mark.parametrize(("n", "k"), [(1, 1), (2, 1), (2, 2), (33, 1), (33, 33)])
@each_case(where=by_count)
def test_one_cluster_or_one_for_each_row(backend, case, n, k):
    found = case.run(backend.asarray(points(n)), n_clusters=k)
    assert set(found["labels_"]) == set(range(k))
    assert len(found.get("heights", range(n - 1))) == n - 1
    assert k < n or not found.get("inertia_")


@each_case(where=takes_a_count)
def test_massive_ties_give_exactly_the_clusters_asked_for_and_the_same_each_time(backend, case):
    X = backend.asarray(np.indices((12, 12), dtype=float).reshape(2, -1).T)
    found = case.run(X)
    assert set(found["labels_"]) == {0, 1, 2, 3}
    assert_equal(case.run(X), found)


@pytest.mark.parametrize("k", [0, -1, 61])
@each_case(where=takes_a_count)
def test_an_impossible_count_is_refused(backend, case, k):
    with refused("n_clusters"):
        case.run(backend.asarray(BYTES), n_clusters=k)


@each_case("finite")
def test_no_rows_and_rows_that_are_not_finite_are_refused(backend, case):
    for X, cause in (BYTES[:0], "empty"), (changed(BYTES, (59, 1), np.nan), "nan"), (changed(BYTES, 0, -np.inf), "inf"):
        with refused("X", cause):
            case.run(backend.asarray(X))


@each_case("matrix")
def test_a_matrix_that_holds_no_distances_is_refused(backend, case):
    both_ways = [1, 2], [2, 1]
    bad = {
        "square": MATRIX[:, :20],
        "negative": changed(MATRIX, both_ways, -5),
        "nan": changed(MATRIX, both_ways, np.nan),
        "diagonal": np.exp(-MATRIX / 100),
    }
    for cause, D in bad.items():
        with refused("X", cause):
            case.run(backend.asarray(D), metric="precomputed")


@each_case("matrix", where=lambda case: "inertia_" not in case.overall and case is not CASES["neighbors"])
def test_a_directed_matrix_is_refused_where_it_has_no_meaning(backend, case):
    with refused("X", "symmetric"):
        case.run(backend.asarray(changed(MATRIX, (22, 1), 999)), metric="precomputed")


@each_case("array", where=is_estimator)
def test_an_undeclared_matrix_is_read_as_rows_with_a_warning(fast_backend, case):
    with pytest.warns(UserWarning, match="looks like a distance matrix"):
        found = case.run(fast_backend.asarray(MATRIX), scale=500)
    assert_close(found, case.run(fast_backend.asarray(MATRIX[:, ::-1]), scale=500))


@each_case(where=lambda case: "metric" in case.lacks and "matrix" not in case.lacks)
def test_methods_of_centres_refuse_other_metrics(backend, case):
    with refused("metric", "Euclidean"):
        case.run(backend.asarray(BYTES), metric="manhattan")


@each_case("metric")
def test_a_constant_column_is_refused_where_the_metric_divides_by_its_variance(backend, case):
    with refused("X", "constant"):
        case.run(backend.asarray(changed(BYTES, np.s_[:, 1], 0.1)), metric="seuclidean")


def test_too_many_rows_or_features_are_refused_before_they_are_copied():
    for shape, cause in ((2**29 + 1, 1), "rows"), ((1, 2**26 + 1), "features"):
        with refused("X", f"{cause}, and the limit"):
            CASES["kmeans"].run(np.broadcast_to(0.0, shape))


@pytest.mark.parametrize(("name", "flag"), [("gaussian peaks", "halo"), ("diana", "compute_full_tree")])
def test_a_flag_may_be_zero_or_one_but_no_other_number_or_text(name, flag):
    model = clone(CASES[name].subject)
    for number in 0, 1:
        found, expected = (clone(model).set_params(**{flag: value}).fit(BYTES) for value in (number, bool(number)))
        assert_equal(*({key: v for key, v in vars(fit).items() if key.endswith("_")} for fit in (found, expected)))
    for value in 2, "yes", None:
        with refused(flag, "True or False"):
            model.set_params(**{flag: value}).fit(BYTES)
