"""``cut`` and ``cophenetic_correlation``, on SciPy's trees."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.cluster.hierarchy import cophenet, cut_tree, fcluster, linkage
from scipy.spatial.distance import pdist

from gpuclust import hierarchy
from gpuclust.hierarchy import cophenetic_correlation, cut
from tests.support.datasets import blobs, column, on_a_line
from tests.support.dense_trees import by_first_row

X = blobs(300, 3)[0]


def test_counts_give_one_column_each(backend):
    Z, counts = linkage(X, "average"), [7, 1, 300, 2]
    labels = backend.to_host(cut(backend.asarray(Z), counts))
    assert_array_equal(labels.T, [by_first_row(cut_tree(Z, k)[:, 0]) for k in counts])
    assert_array_equal(backend.to_host(cut(backend.asarray(Z), np.int64(7))), labels[:, 0])
    assert cut(Z, range(2, 3)).shape == (300, 1)


@pytest.mark.parametrize("method", ["complete", "centroid"])
def test_heights_cut_as_fcluster_does(method):
    Z = linkage(X, method)
    heights = np.r_[0, Z[:, 2]]
    assert_array_equal(cut(Z, height=heights).T, [by_first_row(fcluster(Z, h, "distance")) for h in heights])


def test_a_count_is_exact_with_tied_or_falling_heights(backend):
    def labels(Z, counts):
        return backend.to_host(cut(backend.asarray(Z), counts))

    assert labels(linkage(column([0, 1, 2, 3])), 2).max() == 1
    assert labels(linkage([[0, 0], [2, 0], [1, 1.8]], "centroid"), 2).tolist() == [0, 0, 1]
    assert_array_equal(labels(linkage(X, "centroid"), range(1, 301)).max(axis=0), np.arange(300))


def test_a_merge_at_the_height_is_made_and_an_infinite_height_makes_all(backend):
    labels = cut(backend.asarray(linkage(column([0, 2, 5]))), height=[np.nextafter(2, 0), 2, np.inf])
    assert backend.to_host(labels).T.tolist() == [[0, 1, 2], [0, 0, 1], [0, 0, 0]]


def test_clusters_below_the_least_size_are_in_none(backend):
    Z = backend.asarray(linkage(column([50, 0, 1, 200, 2, 201])))
    assert backend.to_host(cut(Z, height=1, min_size=2)).tolist() == [-1, 0, 0, 1, 0, 1]
    assert backend.to_host(cut(Z, [1, 3, 6], min_size=3)).T.tolist() == [[0] * 6, [-1, 0, 0, -1, 0, -1], [-1] * 6]


def test_a_tree_of_one_row_has_one_cluster():
    assert cut(np.empty((0, 4)), 1).tolist() == cut(np.empty((0, 4)), height=1).tolist() == [0]


def test_a_deep_tree_needs_no_recursion(backend):
    rows = on_a_line(np.arange(3000) ** 2)
    Z = hierarchy.linkage(backend.asarray(rows))
    assert_array_equal(backend.to_host(Z)[:, 2], np.arange(1, 5998, 2))
    assert_array_equal(backend.to_host(cut(Z, 3)), np.r_[np.zeros(2998), 1, 2])
    expected = cophenet(backend.to_host(Z), pdist(rows))[0]
    assert cophenetic_correlation(Z, backend.asarray(rows)) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("method", ["ward", "centroid"])
@pytest.mark.parametrize("n", [3, 33, 300])
def test_the_cophenetic_correlation_equals_scipys(backend, n, method):
    Z = linkage(X[:n], method)
    found = cophenetic_correlation(backend.asarray(Z), backend.asarray(X[:n]))
    assert found == pytest.approx(cophenet(Z, pdist(X[:n]))[0], rel=1e-10)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 2.0**30)])
def test_the_cophenetic_correlation_ignores_the_scale_and_offset_of_distances(scale, offset):
    distances = np.round(100 * pdist(X[:50]))
    Z = linkage(distances, "average")
    found = cophenetic_correlation(Z * [1, 1, scale, 1], distances * scale + offset)
    assert found == pytest.approx(cophenet(Z, distances)[0], rel=1e-10)


@pytest.mark.parametrize(("rows", "other"), [(X[:2], X[:2]), (column([0, 1, 2]), X[:3]), (X[:5], np.eye(5) * 0.3)])
def test_an_undefined_correlation_is_nan_with_a_warning(rows, other):
    with pytest.warns(RuntimeWarning, match="undefined"):
        assert np.isnan(cophenetic_correlation(linkage(rows), other))


TREE = [[0, 1, 1, 2], [2, 3, 2, 3]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cut(TREE, 2, min_size=0), "min_size"),
        (lambda: cut(TREE), "exactly one"),
        (lambda: cut(TREE, 2, 1.0), "exactly one"),
        *[(lambda k=k: cut(TREE, k), "n_clusters") for k in (0, 4, 1.5, "2", [2, 9], [[2]], True)],
        *[(lambda h=h: cut(TREE, height=h), "height") for h in (-1, np.nan)],
        (lambda: cut([0, 1, 1, 2], 1), "shape"),
        (lambda: cut([[0, 1, np.nan, 2]], 1), "height"),
        *[(lambda i=i: cut([[0, i, 1, 2], TREE[1]], 1), "not a linkage") for i in (3, -1, np.nan, 1.5, 2, 0)],
        (lambda: cophenetic_correlation(TREE, X), "3 rows, but X has 300"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
