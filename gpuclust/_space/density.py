"""The door to the engine for DBSCAN, OPTICS, HDBSCAN and DBCV: methods of a Space, and loops on host arrays.

The loops are compiled, so each is imported when it is first called.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from gpuclust import _progress
from gpuclust._engine.density import components, counts, dbcv, new_rows, reachability
from gpuclust._engine.density.results import CondensedTree, Hierarchy, Visits
from gpuclust._engine.reductions import nearest
from gpuclust._engine.reductions.distances import tabulated
from gpuclust._space.base import BaseSpace

__all__ = ["CondensedTree", "DensitySteps", "Hierarchy", "Visits"]


class DensitySteps(BaseSpace):
    def is_core(self, radius: float, least: float, weights: Any) -> Any:
        """Whether the weight at a distance ``<= radius``, of any sign and with an item's own, is at least ``least``."""
        return self._out(counts.is_core(self.items, self._in(weights), radius, least))

    def components(self, radius: float, members: Any) -> Any:
        """The lowest item that steps ``<= radius`` among the ``members``, a mask, lead to; -1 for the other items."""
        return self._out(components.components(self.items, self._in(members), radius))

    def label_borders(self, keys: Any, radius: float) -> Any:
        """The int64 keys, with each -1 replaced by the lowest other key at a distance ``<= radius``, if any."""
        return self._out(components.label_borders(self.items, self._in(keys), radius))

    def nearest_within(self, others: Self, radius: float) -> Any:
        """The index of the nearest of the others at a distance ``<= radius``, or -1; ties go to the lower index."""
        return self._out(nearest.nearest_within(self.items, others.items, counts.raw_limit(self.items, radius)))

    def neighbor_lists(self, others: Self, k: int) -> tuple[Any, Any]:
        """As ``k_nearest``, but in float64, and with inf and -1 where fewer than k others are at a finite distance."""
        distances, neighbors = new_rows.neighbor_lists(self.items, others.items, k)
        return self._out(distances), self._out(neighbors)

    def group_distances(self, others: Self, bounds: np.ndarray) -> Any:
        """The float64 distance from each item to the nearest of each run of the others between the host ``bounds``."""
        return self._out(new_rows.group_distances(self.items, others.items, bounds))

    def reachability_tree(self, min_samples: int, weights: Any, alpha: float = 1.0) -> tuple[Any, Any, Any, Any]:
        """Core distances, and ``spanning_tree`` under the lengths ``max(distance / alpha, core of either end)``.

        A core distance is the least within which the whole weights total ``min_samples``, the item's own included.
        Pieces that no finite edge links are joined to item 0 at an infinite length.
        """
        cores, *edges = reachability.reachability_tree(tabulated(self.items), min_samples, self._in(weights), alpha)
        lower, higher, lengths = map(self._out, edges)
        return self._out(cores), lower, higher, lengths

    def optics_visits(self, min_samples: int, max_eps: float, weights: Any) -> tuple[np.ndarray, Visits]:
        """On the host: the float64 core distances, which are inf beyond ``max_eps``, and the order of OPTICS."""
        from gpuclust._engine.density.host.optics_order import both_ways, visit_all

        found = reachability.reachability_edges(tabulated(self.items), min_samples, self._in(weights))
        order, cores, starts, ends, lengths = map(self.arrays.backend.to_host, found)
        weights = None if weights is None else self.arrays.to_host(weights)
        return visit_all(both_ways(cores, starts, ends, lengths), cores, max_eps, weights, order)

    def for_comparing_cores(self) -> Self:
        """The same items, measured in float64 and in the engine's own unit, as the three methods below need them."""
        return self._with_items(dbcv.prepared(self.items), np.dtype(np.float64))

    def all_points_cores(self, labels: Any, weights: Any, n_features: int) -> Any:
        """Each item's ``mean(distance ** -n_features) ** (-1 / n_features)`` over the others of its group.

        The labels rise. A distance of 0 counts in the mean with a term of 0, and if all are 0 so is the result.
        """
        return self._out(dbcv.all_points_cores(self.items, self._in(labels), self._in(weights), n_features))

    def mutual_trees(self, cores: Any, labels: Any) -> tuple[Any, Any, Any]:
        """The edges of each group's ``spanning_tree`` under the lengths ``max(distance, core of either end)``.

        The labels rise, and the edges come in no particular order.
        """
        lower, higher, lengths = map(self._out, dbcv.mutual_trees(self.items, self._in(cores), self._in(labels)))
        return lower, higher, lengths

    def separations(self, cores: Any, labels: Any, n_groups: int) -> Any:
        """For each group, the least of the same lengths from one of its items to an item of another group."""
        return self._out(dbcv.separations(self.items, self._in(cores), self._in(labels), n_groups))


def batches(arrays: Any, count: int, bytes_each: int, subject: str) -> Iterator[slice]:
    """Cuts ``range(count)`` into pieces whose work space fits the budget, and that are long enough for a sweep."""
    backend = arrays.backend
    step = max(1, min(backend.budget() // 4, 32 * backend.block_bytes) // bytes_each)
    for begin in _progress.each(range(0, count, step), subject):
        yield slice(begin, min(begin + step, count))


def empty_table(arrays: Any, shape: tuple[int, int], what: str, way_out: str) -> Any:
    """Returns a float64 table on the device, or refuses it with its size if it cannot fit."""
    arrays.backend.require(8 * shape[0] * shape[1], what, way_out)
    return arrays.xp.empty(shape, dtype=arrays.xp.float64, device=arrays.device)


def visit_matrix(lengths: np.ndarray, cores: np.ndarray, weights: np.ndarray | None) -> Visits:
    """Returns the order of OPTICS over a host matrix of directed lengths, whose entry (i, j) leads from i to j."""
    from gpuclust._engine.density.host.optics_order import Edges, visit_all

    n = len(cores)
    rows = np.arange(n, dtype=np.int32)
    edges = Edges(np.arange(n + 1) * n, rows, np.ascontiguousarray(lengths), period=n)
    return visit_all(edges, cores, np.inf, weights, rows)[1]


def valleys(
    heights: np.ndarray, sources: np.ndarray | None, totals: np.ndarray, xi: float, patience: int, min_size: int
) -> np.ndarray:
    """Returns the first and last position of each cluster of the xi method, inner ones first."""
    from gpuclust._engine.density.host import optics_xi

    return optics_xi.valleys(heights, sources, totals, xi, patience, min_size)


def innermost_labels(clusters: np.ndarray, n: int) -> np.ndarray:
    """Returns the label of each of n positions, from those of the ``valleys`` that hold no other."""
    from gpuclust._engine.density.host import optics_xi

    return optics_xi.innermost_labels(clusters, n)


def condense(hierarchy: Hierarchy, min_size: int) -> CondensedTree:
    """Returns the tree of the clusters that weigh at least ``min_size``."""
    from gpuclust._engine.density.host import hdbscan_tree

    return hdbscan_tree.condense(hierarchy, min_size)


def by_excess_of_mass(tree: CondensedTree, max_size: int, with_root: bool) -> np.ndarray:
    """Flags the clusters that are at least as stable as the best choice below them."""
    from gpuclust._engine.density.host import hdbscan_tree

    return hdbscan_tree.by_excess_of_mass(tree, max_size, with_root)


def flagged_ancestors(tree: CondensedTree, flags: np.ndarray, *, highest: bool) -> np.ndarray:
    """Returns for each cluster the highest, or else the lowest, flagged one among itself and its ancestors; or -1."""
    from gpuclust._engine.density.host import hdbscan_tree

    return hdbscan_tree.flagged_ancestors(tree.parents, flags, highest)


def subtree_peaks(tree: CondensedTree) -> np.ndarray:
    """Returns the highest peak among each cluster and its descendants."""
    from gpuclust._engine.density.host import hdbscan_tree

    return hdbscan_tree.subtree_peaks(tree)


def parting_levels(tree: CondensedTree, clusters: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns the level at which each of the clusters splits from each of the others, or inf if one holds the other."""
    from gpuclust._engine.density.host import hdbscan_tree

    return hdbscan_tree.parting_levels(tree, clusters, others)
