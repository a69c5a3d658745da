"""The optimal leaf order, against a search of every order that the tree allows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.cluster import hierarchy as scipy_hierarchy
from scipy.spatial.distance import cdist, pdist, squareform

from gpuclust.hierarchy import linkage, optimal_leaf_ordering
from tests.support.datasets import blobs, grid


def path_length(Z, D):
    leaves = scipy_hierarchy.leaves_list(Z)
    return D[leaves[:-1], leaves[1:]].sum()


def shortest_by_brute_force(Z, D):
    orders = [[[leaf]] for leaf in range(len(D))]
    for left, right in Z[:, :2].astype(int):
        orders.append([order for a in orders[left] for b in orders[right] for order in (a + b, b + a)])
    paths = np.array(orders[-1])
    return D[paths[:, :-1], paths[:, 1:]].sum(axis=1).min()


def shortest_by_dense_recurrence(Z, D):
    """``paths[cluster][u, w]`` is the shortest path through the cluster from u to w, or inf."""
    leaves = [[leaf] for leaf in range(len(D))]
    paths = [np.zeros((1, 1))] * len(D)
    for left, right in Z[:, :2].astype(int):
        crossed = (paths[left][:, :, None] + D[np.ix_(leaves[left], leaves[right])]).min(axis=1)
        across = (crossed[:, :, None] + paths[right]).min(axis=1)
        leaves.append(leaves[left] + leaves[right])
        paths.append(np.block([[paths[left] + np.inf, across], [across.T, paths[right] + np.inf]]))
    return paths[-1].min()


def assert_same_tree(ordered, Z):
    assert scipy_hierarchy.is_valid_linkage(ordered)
    assert_array_equal(np.sort(ordered[:, :2]), np.sort(Z[:, :2]))
    assert_array_equal(ordered[:, 2:], Z[:, 2:])


def test_four_rows_on_which_scipy_fails(backend):
    X = np.array([[7.0, 4, 0], [9, 3, 0], [9, 7, 0], [3, 6, 0]])
    Z = backend.to_host(linkage(backend.asarray(X), "complete", "euclidean", True))
    assert path_length(Z, cdist(X, X)) == pytest.approx(10.708204)


@pytest.mark.parametrize("method", ["single", "average", "centroid"])
def test_the_order_equals_brute_force(method):
    for seed in range(30):
        n = 2 + seed % 10
        X = grid(n, 3, 3, seed=seed) if seed % 3 == 0 else blobs(n, 3, seed=seed)[0]
        Z, D = scipy_hierarchy.linkage(X, method), cdist(X, X)
        ordered = optimal_leaf_ordering(Z, X)
        assert_same_tree(ordered, Z)
        assert path_length(ordered, D) == pytest.approx(shortest_by_brute_force(Z, D), rel=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("method", ["single", "ward"])
def test_clusters_of_many_vectors_and_tasks_have_the_shortest_path(routes, method, dtype):
    routes.order_leaves_in_small_tasks()
    X = blobs(150, 3, dtype=dtype)[0]
    Z, D = scipy_hierarchy.linkage(X, method), cdist(X, X)
    ordered = optimal_leaf_ordering(Z, X, n_jobs=2)
    assert_same_tree(ordered, Z)
    assert path_length(ordered, D) == pytest.approx(shortest_by_dense_recurrence(Z, D), rel=1e-6)


def test_a_condensed_matrix_needs_no_triangle_inequality(backend):
    condensed = np.random.default_rng(0).uniform(0, 1, 45) ** 4
    D = squareform(condensed)
    Z = backend.to_host(linkage(backend.asarray(condensed), "average", optimal_ordering=True))
    assert path_length(Z, D) == pytest.approx(shortest_by_brute_force(Z, D), rel=1e-12)


def test_one_row_and_a_tree_of_other_rows():
    assert linkage([[1.0]], optimal_ordering=True).shape == (0, 4)
    with pytest.raises(ValueError, match="tree of 3 rows, but X has 4"):
        optimal_leaf_ordering(linkage(np.eye(3)), pdist(np.eye(4)))


def test_too_many_rows_are_refused_before_the_tree_is_built():
    with pytest.raises(MemoryError, match="Ordering the leaves of 2,000,000 rows"):
        linkage(np.zeros((2_000_000, 1), np.float32), optimal_ordering=True)
