"""A Space for a sparse neighbour graph. It has the methods that DBSCAN, OPTICS and HDBSCAN use, and no others."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuclust._engine.density import graph as graphs
from gpuclust._engine.density.graph import Graph
from gpuclust._engine.density.results import Visits


class GraphSpace:
    """Some rows or some columns of a graph. ``DensitySteps`` says what each method returns.

    Arrays go in and come out on the caller's device, but the work is done on the host. Edges count as they are
    stored, from row to column, except in the spanning tree.
    """

    def __init__(
        self, arrays: Any, graph: Graph, length: int, members: np.ndarray | None, max_distance: float = math.inf
    ) -> None:
        self.arrays = arrays
        self.xp = arrays.xp
        self._graph = graph
        self._length = length
        self._members = members  # The indices of the items in the graph, or None for all.
        self._max_distance = max_distance

    def __len__(self) -> int:
        return self._length

    def take(self, indices: Any) -> GraphSpace:
        chosen = self.arrays.to_host(indices)
        members = chosen if self._members is None else self._members.take(chosen)
        return GraphSpace(self.arrays, self._graph, len(members), members, self._max_distance)

    def distinct(self) -> None:
        """A graph does not tell which rows are copies."""

    def is_core(self, radius: float, least: float, weights: Any) -> Any:
        from gpuclust._engine.density.host.dbscan_graph import weight_within

        weights = np.ones(len(self)) if weights is None else self.arrays.to_host(weights)
        return self.arrays.asarray(weight_within(self._edges_to(self), radius, weights) >= least)

    def components(self, radius: float, members: Any) -> Any:
        from gpuclust._engine.density.host.dbscan_graph import lowest_seeds

        return self.arrays.asarray(lowest_seeds(self._edges_to(self), radius, self.arrays.to_host(members)))

    def label_borders(self, keys: Any, radius: float) -> Any:
        from gpuclust._engine.density.host.dbscan_graph import label_borders

        return self.arrays.asarray(label_borders(self._edges_to(self), radius, self.arrays.to_host(keys)))

    def nearest_within(self, others: GraphSpace, radius: float) -> Any:
        distances, neighbors = graphs.neighbor_lists(self._edges_to(others), 1)
        return self.arrays.asarray(np.where(distances <= radius, neighbors, -1)[:, 0])

    def neighbor_lists(self, others: GraphSpace, k: int) -> tuple[Any, Any]:
        distances, neighbors = graphs.neighbor_lists(self._edges_to(others), k)
        return self.arrays.asarray(distances), self.arrays.asarray(neighbors)

    def group_distances(self, others: GraphSpace, bounds: np.ndarray) -> Any:
        return self.arrays.asarray(graphs.group_distances(self._edges_to(others), bounds))

    def reachability_tree(self, min_samples: int, weights: Any, alpha: float = 1.0) -> tuple[Any, Any, Any, Any]:
        graph = self._edges_to(self)
        cores = graphs.core_distances(graph, min_samples, self._counts(weights))
        lower, higher, lengths = map(self.arrays.asarray, graphs.spanning_tree(graph, cores, alpha, self._max_distance))
        return self.arrays.asarray(cores), lower, higher, lengths

    def optics_visits(self, min_samples: int, max_eps: float, weights: Any) -> tuple[np.ndarray, Visits]:
        from gpuclust._engine.density.host.optics_order import Edges, visit_all

        graph = self._edges_to(self)
        counts = self._counts(weights)
        edges = Edges(graph.indptr, graph.indices, graph.distances.astype(np.float64, copy=False))
        cores = graphs.core_distances(graph, min_samples, counts)
        return visit_all(edges, cores, max_eps, counts, np.arange(len(self), dtype=np.int32))

    def _edges_to(self, others: GraphSpace) -> Graph:
        return self._graph.take(self._members, others._members)

    def _counts(self, weights: Any) -> np.ndarray | None:
        return None if weights is None else self.arrays.to_host(weights).astype(np.int64)
