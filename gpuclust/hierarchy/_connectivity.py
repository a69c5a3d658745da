"""Agglomeration in which only clusters that an edge of a graph joins may merge, as in scikit-learn.

A graph in pieces is completed with *bridges*. Unlike in scikit-learn, those are crossed only once every piece is whole.
The lengths of the edges are computed on the input's device. The merges follow one another, so they run on the host.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph
from sklearn.utils import check_array

from gpuclust._input import on_host, warn
from gpuclust._space import Space
from gpuclust._space.linkage import Merges, merge_along_edges
from gpuclust.hierarchy._merges import CENTRE_METHODS


def read_graph(connectivity: Any, n: int) -> scipy.sparse.csr_array:
    """Returns a symmetric boolean array of the non-zero entries."""
    matrix = check_array(on_host(connectivity), accept_sparse="csr", input_name="connectivity")
    if matrix.shape != (n, n):
        raise ValueError(f"connectivity must have a row and a column per row of X, {n}; got shape {matrix.shape}.")
    graph = scipy.sparse.csr_array(matrix, copy=True) != 0
    return graph + graph.T


def merge_connected(space: Space, weights: Any, method: str, graph: scipy.sparse.csr_array) -> Merges:
    arrays = space.arrays
    unscaled = space.unscaled()
    n_pieces, pieces = csgraph.connected_components(graph, directed=False)
    bridges = _bridges(unscaled, pieces, n_pieces)
    ends = np.concatenate([np.column_stack(scipy.sparse.triu(graph, 1).coords), bridges], dtype=np.int64)
    values = arrays.to_host(unscaled.compact_coordinates) if method in CENTRE_METHODS else _lengths(unscaled, ends)
    if method == "single":
        merges = _spanning_edges(len(space), ends, len(bridges), values)
    else:
        weights = np.ones(len(space)) if weights is None else arrays.to_host(weights)
        merges = merge_along_edges(method, ends, len(bridges), weights, values)
    heights = space.rescale(merges.heights)
    # The last merges also go just above all others, so that a cut by height leaves the pieces apart too.
    n_within = len(space) - n_pieces
    if n_within:
        heights[n_within:] = np.maximum(heights[n_within:], np.nextafter(heights[:n_within].max(), np.inf))
    return merges._replace(heights=heights)


def _lengths(space: Space, ends: np.ndarray) -> np.ndarray:
    arrays = space.arrays
    lengths = arrays.to_host(space.paired(arrays.asarray(ends[:, 0].copy()), arrays.asarray(ends[:, 1].copy())))
    if not np.isfinite(lengths).all():
        raise ValueError("Some distances between the rows of X overflow; scale X down, or change the metric.")
    return lengths


def _spanning_edges(n: int, ends: np.ndarray, n_bridges: int, lengths: np.ndarray) -> Merges:
    """Returns single linkage along the edges, of which the last ``n_bridges`` are used last."""
    is_bridge = np.arange(len(ends)) >= len(ends) - n_bridges
    order = np.lexsort((lengths, is_bridge))
    # Ranks stand in for the lengths, because SciPy takes an entry of 0 for a missing edge.
    ranks = scipy.sparse.coo_array((np.arange(1.0, len(order) + 1), ends[order].T.astype(np.int32)), shape=(n, n))
    taken = order[np.sort(csgraph.minimum_spanning_tree(ranks).data).astype(np.int64) - 1]
    return Merges(ends[taken, 0], ends[taken, 1], lengths[taken].astype(np.float64))


def _bridges(space: Space, pieces: np.ndarray, n_pieces: int) -> np.ndarray:
    """Returns the closest pair of items of every two pieces of the graph."""
    arrays = space.arrays
    bridges = [np.empty((0, 2), np.int64)]
    if n_pieces > 1:
        arrays.backend.require(64 * n_pieces**2, f"Joining {n_pieces:,} components", "Add edges to connectivity.")
        warn(f"connectivity has {n_pieces} connected components, which stay apart until the last merges.")
    order = np.argsort(pieces, kind="stable")
    starts = np.searchsorted(pieces[order], np.arange(n_pieces + 1))
    for piece in range(1, n_pieces):
        earlier = order[: starts[piece]]
        own = order[starts[piece] : starts[piece + 1]]
        found = space.take(arrays.asarray(earlier)).nearest(space.take(arrays.asarray(own)))
        lengths, nearest = map(arrays.to_host, found)
        shortest = np.minimum.reduceat(lengths, starts[:piece])
        ties = np.flatnonzero(lengths == shortest[pieces[earlier]])
        closest = ties[np.searchsorted(ties, starts[:piece])]
        bridges.append(np.column_stack([earlier[closest], own[nearest[closest]]]))
    return np.concatenate(bridges)
