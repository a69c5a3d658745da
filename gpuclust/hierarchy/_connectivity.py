"""Agglomeration in which only clusters that an edge of a graph joins may merge, as in scikit-learn.

The lengths of the edges are computed on the input's device. The merges follow one another, so they run on the host.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph
from sklearn.utils import check_array

from gpuclust._engine import sequential
from gpuclust._input import on_host, warn
from gpuclust._space import Space
from gpuclust.hierarchy._merges import CENTRE_METHODS


def read_graph(connectivity: Any, n: int) -> Any:
    """A symmetric boolean CSR array of the non-zero entries."""
    matrix = check_array(on_host(connectivity), accept_sparse="csr", input_name="connectivity")
    if matrix.shape != (n, n):
        raise ValueError(f"connectivity must have a row and a column per row of X, {n}; got shape {matrix.shape}.")
    graph = scipy.sparse.csr_array(matrix, copy=True) != 0
    return graph + graph.T


def merge_connected(space: Space, weights: Any, method: str, graph: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An item of either cluster, and the height, of each merge."""
    first, second, heights = _merge_unscaled(space.unscaled(), weights, method, graph)
    return first, second, space.items.rescale(heights)


def _merge_unscaled(space: Space, weights: Any, method: str, graph: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    arrays = space.arrays
    ends = np.concatenate([np.column_stack(scipy.sparse.triu(graph, 1).coords), _bridges(space, graph)], dtype=np.int64)
    weights = np.ones(len(space)) if weights is None else arrays.to_host(weights)
    if method in CENTRE_METHODS:
        return sequential.adjacent.merge_adjacent(method, ends, weights, arrays.to_host(space.compact_coordinates))
    lengths = arrays.to_host(space.paired(*(arrays.asarray(column.copy()) for column in ends.T)))
    if not np.isfinite(lengths).all():
        raise ValueError("Some distances between the rows of X overflow; scale X down, or change the metric.")
    if method != "single":
        return sequential.adjacent.merge_adjacent(method, ends, weights, lengths)
    order = np.argsort(lengths, kind="stable")
    ranks = scipy.sparse.coo_array(
        (np.arange(1.0, len(order) + 1), ends[order].T.astype(np.int32)), shape=graph.shape
    )  # never zero
    taken = order[np.sort(csgraph.minimum_spanning_tree(ranks).data).astype(np.int64) - 1]
    return ends[taken, 0], ends[taken, 1], lengths[taken].astype(np.float64)


def _bridges(space: Space, graph: Any) -> np.ndarray:
    """The closest pair of items of every two components."""
    arrays, (count, labels) = space.arrays, csgraph.connected_components(graph, directed=False)
    bridges = [np.empty((0, 2), np.int64)]
    if count > 1:
        arrays.backend.require(64 * count * count, f"Joining {count:,} components", "Add edges to connectivity.")
        warn(f"connectivity has {count} connected components. Every two of them get an edge, at their closest rows.")
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(count + 1))
    for component in range(1, count):
        earlier, own = order[: starts[component]], order[starts[component] : starts[component + 1]]
        rows, columns = (space.take(arrays.asarray(indices)) for indices in (earlier, own))
        lengths, nearest = map(arrays.to_host, rows.nearest(columns))
        ties = np.flatnonzero(lengths == np.minimum.reduceat(lengths, starts[:component])[labels[earlier]])
        closest = ties[np.searchsorted(ties, starts[:component])]
        bridges.append(np.column_stack([earlier[closest], own[nearest[closest]]]))
    return np.concatenate(bridges)
