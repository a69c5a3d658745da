"""What a Space computes for density peaks."""

from __future__ import annotations

from typing import Any

from gpuclust._engine.peaks import denser, gaussian, neighbor_graph, oas, quantile, ranking
from gpuclust._engine.peaks.neighbor_graph import Basins
from gpuclust._engine.reductions.distances import tabulated
from gpuclust._space.base import BaseSpace

__all__ = ["Basins", "NeighborGraph", "PeakSteps", "falling_order", "follow_to_roots"]


def follow_to_roots(arrays: Any, parents: Any) -> Any:
    """Returns the root of every item in a forest whose roots point at themselves. It may change ``parents``."""
    backend = arrays.backend
    return backend.leave(neighbor_graph.follow_to_roots(backend, backend.enter(parents)))


def falling_order(arrays: Any, values: Any, tie_breaks: Any = None, count: int | None = None) -> Any:
    """Returns the indices of the highest ``count`` values. Ties go to the higher tie-break, then the lower index."""
    backend = arrays.backend
    values = backend.enter(values)
    tie_breaks = None if tie_breaks is None else backend.enter(tie_breaks)
    return backend.leave(ranking.falling_order(backend, values, tie_breaks, len(values) if count is None else count))


class NeighborGraph:
    """The engine's graph of the same name, which documents the methods, with arrays of the caller's kind."""

    def __init__(self, graph: neighbor_graph.NeighborGraph, space: BaseSpace) -> None:
        self._graph = graph
        self._leave = space.arrays.backend.leave
        self.k = graph.k
        self.width = graph.width
        self.profile = graph.profile
        self.has_copies = graph.has_copies

    def first_copies(self) -> Any:
        return self._leave(self._graph.first_copies())

    def set_dimension(self, dimension: float) -> None:
        self._graph.set_dimension(dimension)

    def heights(self) -> Any:
        return self._leave(self._graph.heights())

    def densest_near_copies(self, n_links: int, min_log_ratio: float) -> Any:
        return self._leave(self._graph.densest_near_copies(n_links, min_log_ratio))

    def basins(self, n_links: int) -> tuple[Any, Basins]:
        parents, basins = self._graph.basins(n_links)
        return self._leave(parents), basins


class PeakSteps(BaseSpace):
    @property
    def has_few_features(self) -> bool:
        """Whether the items are points with at most three coordinates."""
        return neighbor_graph.has_few_features(self.items)

    def neighbor_graph(self, weights: Any, k: int, width: int) -> NeighborGraph:
        """Searches the k nearest neighbours of every item for its density, and keeps the nearest ``width``."""
        return NeighborGraph(neighbor_graph.NeighborGraph(tabulated(self.items), self._in(weights), k, width), self)

    def nearest_denser(self, order: Any) -> tuple[Any, Any]:
        """Returns the distance to, and the index of, the nearest item that comes earlier in ``order``.

        Ties go to the earliest. The first item gets inf and -1.
        """
        return self._found(denser.nearest_denser(tabulated(self.items), self._in(order)))

    def nearest_denser_of(self, some: Any, order: Any) -> Any:
        """Returns the same index for some of the items, none of which comes first."""
        return self._out(denser.nearest_denser_of(tabulated(self.items), self._in(some), self._in(order)))

    def closeness_and_boundary(self, neighbors: Any) -> tuple[Any, Any]:
        """Returns s and b of the OAS density for each item, from the coordinates of its (n, K) neighbours."""
        closeness, boundary = oas.closeness_and_boundary(self.items, self._in(neighbors))
        return self._out(closeness), self._out(boundary)

    def lowest_within(self, keys: Any, radius: float, labels: Any) -> Any:
        """Returns the lowest key among the items of other groups at a distance ``<= radius``, or -1."""
        return self._out(denser.lowest_within(self.items, self._in(keys), radius, self._in(labels)))

    def gaussian_sums(self, width: float, weights: Any) -> Any:
        """Returns the sum of ``weight * exp(-(distance / width) ** 2)`` over the other items. Weights are whole."""
        return self._out(gaussian.gaussian_sums(self.items, self._in(weights), width))

    def pair_distance_at(self, rank: int, weights: Any) -> float:
        """Returns the ``rank``-th smallest pair distance, from 1, or if that is 0 the smallest positive one, if any."""
        return quantile.pair_distance_at(tabulated(self.items), self._in(weights), rank)
