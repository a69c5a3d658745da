"""The spanning tree, single linkage, DIANA, and what ``linkage`` does before and after any method."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy as scipy_hierarchy
from scipy.spatial.distance import pdist, squareform

import gpuclust
from gpuclust._space import Space
from gpuclust.hierarchy import cophenetic_correlation, cut, diana, linkage, minimum_spanning_tree
from tests.support import datasets, dense, dense_trees
from tests.support.datasets import TWO_RUNS, blobs, column, grid, on_a_line


def far_blobs(n, d):
    X, labels = blobs(n, d)
    return X + 100 * labels[:, None]


def distinct(X):
    return X[np.sort(np.unique(X, axis=0, return_index=True)[1])]


SHAPES = {
    "blobs": far_blobs(420, 3),
    "grid": distinct(grid(300, 3, 8)),
    "even": np.c_[np.random.default_rng(0).permutation(200), np.zeros((200, 2))],
    "geometric": np.c_[1.5 ** np.random.default_rng(0).permutation(150), np.zeros((150, 2))],
}


@pytest.mark.parametrize("pruned", [False, True], ids=["dense", "pruned"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_spanning_tree_is_kruskals_with_ties_to_the_lower_ends(backend, routes, shape, pruned):
    routes.prune(pruned)
    routes.probe_spanning_trees_densely()
    routes.list_few_edges()
    X = SHAPES[shape]
    edges, lengths = map(backend.to_host, minimum_spanning_tree(backend.asarray(X)))
    D = dense.distances(X)
    assert_array_equal(edges, dense_trees.spanning_tree(D))
    assert_allclose(lengths, D[tuple(edges.T)], rtol=1e-14)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(arrays(np.int8, st.tuples(st.integers(1, 40), st.just(3)), elements=st.integers(0, 3), fill=st.nothing()))
def test_tied_and_repeated_rows_give_the_plain_trees(X):
    D = dense.distances(X, metric="sqeuclidean")
    edges = minimum_spanning_tree(X)[0]
    assert sorted(edges.tolist()) == sorted(dense_trees.spanning_tree(D).tolist())
    assert_array_equal(diana(squareform(D) if len(X) > 1 else X), dense_trees.diana(D))


def test_single_linkage_equals_scipys(backend):
    X = blobs(300, 3)[0]
    Z = backend.to_host(linkage(backend.asarray(X)))
    assert_allclose(Z, scipy_hierarchy.linkage(X), rtol=1e-14)
    assert Z.dtype == np.float64


def test_a_gap_beyond_every_neighbour_list_is_bridged(backend):
    assert backend.to_host(linkage(backend.asarray(TWO_RUNS)))[-1, 2] == pytest.approx(0.461)


@pytest.mark.parametrize("scale", [1e20, 1e-24])
def test_float32_trees_scale_with_the_rows(scale):
    X = column([0, 1, 3, 7, 15], np.float32) * np.float32(scale)
    lengths = minimum_spanning_tree(X)[1]
    assert lengths.dtype == np.float32
    assert_allclose(lengths, np.array([1, 2, 4, 8]) * scale, rtol=1e-6)


@pytest.mark.parametrize("in_passes", [False, True], ids=["matrix", "passes"])
@pytest.mark.parametrize("shape", SHAPES)
def test_diana_equals_the_plain_version(request, backend, shape, in_passes):
    if in_passes:
        request.getfixturevalue("small_matrices")
    X = SHAPES[shape]
    metric = "sqeuclidean" if shape == "grid" else "euclidean"  # whole distances, whose ties rounding cannot decide
    Z = backend.to_host(diana(backend.asarray(X), metric))
    assert_allclose(Z, dense_trees.diana(dense.distances(X, metric=metric)), rtol=1e-14)


@pytest.mark.parametrize("kind", ["arbitrary", "few values", "equal", "zero"])
def test_diana_needs_no_triangle_inequality(small_matrices, kind):
    values = np.random.default_rng(0).integers(1, 1000 if kind == "arbitrary" else 3, 150 * 149 // 2)
    condensed = {"equal": values * 0 + 1, "zero": values * 0}.get(kind, values)
    assert_array_equal(diana(condensed), dense_trees.diana(squareform(condensed)))


def test_diana_is_not_misled_by_a_huge_outlier(small_matrices):
    X = np.r_[blobs(200, 3)[0], [[1e17, 0, 0]]]
    assert_allclose(diana(X), dense_trees.diana(dense.distances(X)), rtol=1e-14)


def test_diana_weights_and_copies_are_repeated_rows(backend, small_matrices):
    X, weights = blobs(90, 3)[0], np.arange(90) % 4 + 1
    repeated = np.repeat(X, weights, axis=0)
    expected = squareform(scipy_hierarchy.cophenet(dense_trees.diana(dense.distances(repeated))))
    firsts = np.cumsum(weights) - weights
    weighted, copied = diana(backend.asarray(X), sample_weight=weights), diana(backend.asarray(repeated))
    assert_allclose(squareform(scipy_hierarchy.cophenet(backend.to_host(copied))), expected)
    assert_allclose(squareform(scipy_hierarchy.cophenet(backend.to_host(weighted))), expected[np.ix_(firsts, firsts)])


def assert_all_agree_with_the_matrix(D, X, metric, to_host=np.asarray):
    with gpuclust.config_context(memory=2**16):
        edges, Z = to_host(minimum_spanning_tree(X, metric)[0]), to_host(diana(X, metric))
        correlation = cophenetic_correlation(Z, X, metric)
    assert_array_equal(edges, dense_trees.spanning_tree(D))
    assert_array_equal(Z, dense_trees.diana(D))
    assert correlation == pytest.approx(scipy_hierarchy.cophenet(Z, squareform(D))[0], rel=1e-10)


@pytest.mark.parametrize("engine_backend", ["cupy"], indirect=True)
@pytest.mark.parametrize("metric", ["manhattan", "precomputed"])
def test_the_kernels_take_wide_float32_rows_and_matrices(engine_backend, small_matrices, metric):
    X = grid(130, 17, 5, dtype=np.float32)
    D = dense.distances(X, metric="manhattan")
    given = engine_backend.asarray(D if metric == "precomputed" else X)
    assert_all_agree_with_the_matrix(D, given, metric, engine_backend.to_host)


def test_a_callable_whose_matrix_exceeds_the_budget_is_asked_in_blocks(small_matrices):
    X = distinct(grid(100, 3, 30))
    assert_all_agree_with_the_matrix(dense.distances(X, metric="manhattan"), X, lambda u, v: np.abs(u - v).sum())


@pytest.mark.parametrize(("build", "heights"), [(linkage, [1, 2, 4, 8]), (diana, [1, 3, 7, 15])])
def test_five_points_by_hand(backend, build, heights):
    Z = backend.to_host(build(backend.asarray(on_a_line([0, 1, 3, 7, 15]))))
    assert Z.T.tolist() == [[0, 2, 3, 4], [1, 5, 6, 7], heights, [2, 3, 4, 5]]


@pytest.mark.parametrize("case", datasets.reference_cases("diana") + datasets.reference_cases("linkage"))
def test_trees_agree_with_r(case):
    X, params = datasets.reference_data(case)[0], case["params"]
    if case["algorithm"] == "diana":
        model = gpuclust.DivisiveClustering(metric=params["metric"])
    else:
        model = gpuclust.AgglomerativeClustering(linkage=params["method"], metric=params["metric"])
    Z = model.fit(X).linkage_matrix_
    found = {"heights": Z[:, 2], "coefficient": model.coefficient_, "linkage": Z}
    found["cophenetic_row_sums"] = squareform(scipy_hierarchy.cophenet(Z)).sum(axis=1)
    found |= {f"cut_{k}": cut(Z, k) for k in params["cuts"]}
    for field in case["expected"].keys() - case["tie_dependent"]:
        assert_allclose(found[field], case["expected"][field], rtol=1e-9, atol=1e-11, err_msg=field)


def test_copies_of_a_row_join_first_and_keep_their_weight(backend):
    Z = backend.to_host(linkage(backend.asarray(np.c_[[0.0, 7, 0, 2, 7, 0], np.zeros((6, 2))]), "ward"))
    assert scipy_hierarchy.is_valid_linkage(Z)
    assert_allclose(Z[:, 2:].T, [[0, 0, 0, 2.449490, 10.614456], [2, 2, 3, 4, 6]], rtol=1e-6)


@pytest.mark.parametrize("build", [linkage, diana])
def test_a_row_without_weight_follows_its_nearest_row_and_changes_nothing(backend, build):
    X, weights = blobs(40, 3)[0], np.arange(40) % 3 > 0
    Z = backend.to_host(build(backend.asarray(X), sample_weight=weights))
    nearest = dense.distances(X, X[weights]).argmin(axis=1)
    assert_array_equal(cut(Z, 6), dense_trees.by_first_row(cut(build(X[weights]), 6)[nearest]))


@pytest.mark.parametrize("build", [linkage, diana])
def test_one_row_two_rows_and_equal_rows(backend, build):
    assert build(backend.asarray(np.ones((1, 3)))).shape == (0, 4)
    assert backend.to_host(build(backend.asarray(np.array([[0.0, 0, 0], [0, 3, 4]])))).tolist() == [[0, 1, 5, 2]]
    Z = backend.to_host(build(backend.asarray(np.ones((5, 3)))))
    assert not Z[:, 2].any() and len(set(cut(Z, 3))) == 3


@pytest.mark.parametrize("build", [linkage, diana])
def test_every_form_of_input_gives_the_same_tree(build):
    X = distinct(grid(30, 3, 250))
    X.flags.writeable = False
    expected = build(X)
    for rows in X.tolist(), X.astype(np.uint8), np.asfortranarray(X), pd.DataFrame(X), np.repeat(X, 2, axis=1)[:, ::2]:
        assert_array_equal(build(rows), expected)
    assert_allclose(build(pdist(X)), expected)
    assert_allclose(build(pdist(X).tolist(), metric="cosine"), expected)
    assert_allclose(build(squareform(pdist(X)), metric="precomputed"), expected)
    assert_allclose(build(X, metric=lambda u, v: np.linalg.norm(u - v)), expected)
    assert_array_equal(build(X, metric="minkowski", p=2), expected)


def test_a_square_matrix_is_rows_unless_declared(backend):
    D = backend.asarray(dense.distances(column([0, 1, 3])))
    with pytest.warns(UserWarning, match="precomputed"):
        assert_allclose(backend.to_host(linkage(D))[:, 2], [3**0.5, 12**0.5])
    assert backend.to_host(linkage(D, metric="precomputed"))[:, 2].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linkage([[0], [1]], "wart"), "method must be one of"),
        (lambda: linkage([[0], [1]], "ward", "manhattan"), "needs Euclidean"),
        (lambda: linkage([[0], [1]], "median", "sqeuclidean"), "needs Euclidean"),
        (lambda: linkage([[0], [np.nan]]), "NaN"),
        (lambda: linkage([]), "empty"),
        (lambda: linkage([1, 2]), "condensed"),
        (lambda: linkage([1, -2, 3]), "Negative"),
        (lambda: linkage([[0, 1], [2, 0]], metric="precomputed"), "not symmetric"),
        (lambda: linkage([[0], [1]], sample_weight=[1]), "sample_weight"),
        (lambda: linkage([[0], [1]], weights=[1, 1]), "no option 'weights'"),
        (lambda: diana([[0], [1]], sample_weight=[1, 0.5]), "whole numbers"),
        (lambda: minimum_spanning_tree([[0], [np.inf]]), "inf"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.needs_card("2,048 rows")
def test_diana_moves_many_rows_per_pass_on_a_binary_grid(fast_backend, watch):
    X = (np.arange(2**11)[:, None] >> np.arange(11)) & 1
    passes = watch(Space, "add_distances")
    assert fast_backend.to_host(diana(fast_backend.asarray(X)))[-1, 2] == np.sqrt(11)
    assert 0 < len(passes) < 100


def test_a_condensed_matrix_does_not_hide_a_misspelt_argument():
    with pytest.raises(ValueError, match="no option 'sample_weights'"):
        linkage([1, 2, 3], sample_weights=[1, 1, 1])
