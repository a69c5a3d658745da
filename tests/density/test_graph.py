"""Reading sparse neighbour graphs."""

import numpy as np
import pytest
import scipy.sparse as sp

from gpuclust._input.graph import is_graph, read_graph


def edges(values, rows=(0, 0, 2), columns=(2, 1, 0), shape=(3, 3)):
    return sp.coo_array((values, (rows, columns)), shape=shape)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "lil", "dok"])
def test_stored_zeros_are_edges_in_every_format(layout):
    graph = read_graph(edges([3, 0, 5]).asformat(layout))
    assert graph.indptr.tolist() == [0, 2, 2, 3]
    assert (graph.sources().tolist(), graph.indices.tolist()) == ([0, 0, 2], [1, 2, 0])
    assert graph.distances.tolist() == [0, 3, 5]


def test_unsorted_rows_are_left_as_they_were():
    X = sp.csr_matrix(([1.0, 2.0], [2, 1], [0, 2]), shape=(1, 3))
    assert read_graph(X, n_columns=3).distances.tolist() == [2, 1]
    assert X.indices.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("X", "n_columns", "message"),
    [
        (edges([1.0, 1, 1], columns=(1, 1, 0)), None, "more than once"),
        (sp.csr_array(([1.0, 1], [1, 1], [0, 2, 2]), shape=(2, 2)), None, "more than once"),
        (edges([1, np.nan, 1]), None, "NaN"),
        (edges([1, -1, 1]), None, "Negative"),
        (edges([1, 1j, 1]), None, "Complex"),
        (edges([1, 1, 1], shape=(3, 4)), None, "square"),
        (edges([1, 1, 1]), 4, "distances to 4 rows"),
        (sp.csr_array((0, 0)), None, "at least one row"),
    ],
)
def test_bad_graphs_are_refused(X, n_columns, message):
    with pytest.raises(ValueError, match=message):
        read_graph(X, n_columns)


def test_only_sparse_precomputed_input_is_a_graph():
    assert is_graph(edges([1, 1, 1]), "precomputed")
    assert not is_graph(edges([1, 1, 1]), "euclidean")
    assert not is_graph(np.zeros((3, 3)), "precomputed")


def test_a_negative_zero_is_a_plain_zero():
    X = edges([1.0, -0.0, 1.0]).tocsr()
    assert not np.signbit(read_graph(X).distances).any()
    assert np.signbit(X.data).any()


def test_a_stored_inf_is_no_edge():
    graph = read_graph(edges([np.inf, 0, 5]))
    assert (graph.sources().tolist(), graph.indices.tolist(), graph.distances.tolist()) == ([0, 2], [1, 0], [0, 5])


def test_a_part_of_a_graph_keeps_its_zeros():
    part = read_graph(edges([3, 0, 5])).take(np.array([2, 0]), np.array([2, 1]))
    assert (part.sources().tolist(), part.indices.tolist(), part.distances.tolist()) == ([1, 1], [0, 1], [3, 0])
