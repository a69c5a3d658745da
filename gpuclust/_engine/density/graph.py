"""A sparse neighbour graph, and what the density methods read from it.

All of it is on the host, for every device: the work is linear in the edges, and the loops that follow are sequential.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph


class Graph(NamedTuple):
    """Compressed rows. Row i has the edges ``indptr[i]`` to ``indptr[i + 1]``, by rising column.

    A stored zero is an edge, and an absent entry is infinitely far. Edges are directed, and the diagonal is as given.
    """

    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32
    distances: np.ndarray  # float32 or float64, and finite
    n_columns: int

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    def sources(self) -> np.ndarray:
        """Returns the int32 row of each edge."""
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), np.diff(self.indptr))

    def as_matrix(self) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array((self.distances, self.indices, self.indptr), (self.n_rows, self.n_columns))

    def take(self, rows: np.ndarray | None, columns: np.ndarray | None) -> Graph:
        """Returns the edges from some rows to some columns, both numbered anew. None stands for all."""
        if rows is None and columns is None:
            return self
        matrix = self.as_matrix()
        matrix = matrix if rows is None else matrix[rows]
        matrix = matrix if columns is None else matrix[:, columns].sorted_indices()
        return Graph(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data, matrix.shape[1])


def neighbor_lists(graph: Graph, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's k shortest edges, sorted and with ties to the lower column. Gaps hold inf and -1."""
    sources = graph.sources()
    order = np.lexsort((graph.distances, sources))
    ranks = np.arange(len(order)) - graph.indptr.take(sources)
    listed = ranks < k
    slots = sources[listed], ranks[listed]
    distances = np.full((graph.n_rows, k), np.inf)
    distances[slots] = graph.distances.take(order[listed])
    neighbors = np.full((graph.n_rows, k), -1)
    neighbors[slots] = graph.indices.take(order[listed])
    return distances, neighbors


def group_distances(graph: Graph, bounds: np.ndarray) -> np.ndarray:
    """Returns each row's shortest edge to each run of columns between the ``bounds``, or inf."""
    shortest = np.full((graph.n_rows, len(bounds) - 1), np.inf)
    groups = np.searchsorted(bounds, graph.indices, side="right") - 1
    np.minimum.at(shortest, (graph.sources(), groups), graph.distances)
    return shortest


def core_distances(graph: Graph, min_samples: int, weights: np.ndarray | None) -> np.ndarray:
    """Returns float64 core distances, or inf where a row has too few edges. A row counts itself, stored or not."""
    weights = np.ones(graph.n_rows, np.int64) if weights is None else weights
    sources = graph.sources()
    order = np.lexsort((graph.distances, sources))
    gains = np.where(graph.indices == sources, 0, np.minimum(weights, min_samples).take(graph.indices))
    totals = np.append(0, np.cumsum(gains.take(order)))
    last_needed = np.searchsorted(totals, totals[graph.indptr[:-1]] + min_samples - weights) - 1
    cores = np.append(graph.distances.take(order), np.inf).take(last_needed).astype(np.float64)
    cores[last_needed >= graph.indptr[1:]] = np.inf
    cores[weights >= min_samples] = 0
    return cores


def spanning_tree(
    graph: Graph, cores: np.ndarray, alpha: float, max_distance: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the ends and the rising lengths of the spanning tree under mutual reachability.

    An edge counts both ways, and is ``max_distance`` long if one of its ends has no core distance. What the graph
    leaves apart is joined to row 0 at an infinite length.
    """
    n = graph.n_rows
    sources = graph.sources().astype(np.int64)
    lower, higher = np.minimum(sources, graph.indices), np.maximum(sources, graph.indices)
    lengths = np.maximum(graph.distances.astype(np.float64) / alpha, np.maximum(cores[lower], cores[higher]))
    lengths[np.isinf(lengths)] = max_distance

    # SciPy gets the ranks of the edges, which settle ties and are never a zero that it would drop.
    order = np.lexsort((lower * n + higher, lengths))
    ranks = np.empty(len(order))
    ranks[order] = np.arange(1, len(order) + 1)
    forest = csgraph.minimum_spanning_tree(scipy.sparse.csr_matrix((ranks, graph.indices, graph.indptr), (n, n)))
    edges = order.take(np.sort(forest.data).astype(np.int64) - 1)

    pieces = csgraph.connected_components(forest, directed=False)[1]
    apart = np.sort(np.unique(pieces, return_index=True)[1])[1:]
    return (
        np.append(lower[edges], np.zeros_like(apart)),
        np.append(higher[edges], apart),
        np.append(lengths[edges], np.full(len(apart), np.inf)),
    )
