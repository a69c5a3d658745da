"""What a Space computes for DBSCAN, OPTICS and HDBSCAN."""

from __future__ import annotations

from typing import Any, Self

from gpuclust._engine.density import components, reachability
from gpuclust._engine.reductions import nearest
from gpuclust._engine.reductions.distances import tabulated
from gpuclust._space.base import BaseSpace


class DensitySteps(BaseSpace):
    def reachability_tree(self, min_samples: int, weights: Any, alpha: float = 1.0) -> tuple[Any, Any, Any, Any]:
        """Core distances, and ``spanning_tree`` under the lengths ``max(distance / alpha, core of either end)``.

        A core distance is the least within which the whole weights total ``min_samples``, the item's own included.
        """
        cores, *edges = reachability.reachability_tree(tabulated(self.items), min_samples, self._in(weights), alpha)
        return self._out(cores), self._out(edges[0]), self._out(edges[1]), self._out(edges[2])

    def reachability_edges(self, min_samples: int, weights: Any) -> tuple[Any, ...]:
        """An order and, by places in it, core distances and the starts, ends and lengths of OPTICS's only edges."""
        edges = reachability.reachability_edges(tabulated(self.items), min_samples, self._in(weights))
        return tuple(map(self._out, edges))

    def is_core(self, radius: float, least: float, weights: Any) -> Any:
        """Whether the weight at a distance ``<= radius``, of any sign and with an item's own, is at least ``least``."""
        return self._out(components.is_core(self.items, self._in(weights), radius, least))

    def components(self, radius: float, members: Any) -> Any:
        """The lowest item that steps ``<= radius`` among the ``members``, a mask, lead to; -1 for the other items."""
        return self._out(components.components(self.items, self._in(members), radius))

    def label_borders(self, keys: Any, radius: float) -> Any:
        """The int64 keys, with each -1 replaced by the lowest other key at a distance ``<= radius``, if any."""
        return self._out(components.label_borders(self.items, self._in(keys), radius))

    def nearest_within(self, others: Self, radius: float) -> Any:
        """The index of the nearest of the others at a distance ``<= radius``, or -1; ties go to the lower index."""
        return self._out(nearest.nearest_within(self.items, others.items, components.raw_limit(self.items, radius)))
