"""What a Space computes for hierarchical clustering, and the loops over a tree that run on the host.

Compiled modules are imported inside the functions, so that importing the library does not import Numba.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gpuclust._engine.linkage import ordered
from gpuclust._engine.linkage.clusters import Merges
from gpuclust._engine.linkage.ordered import EarlyStop
from gpuclust._space.base import BaseSpace

__all__ = [
    "EarlyStop",
    "LinkageSteps",
    "Merges",
    "flat_labels",
    "leaf_layout",
    "linkage_matrix",
    "merge_along_edges",
    "next_splinter_moves",
    "optimal_children",
    "split_completely",
    "subtree_heights",
]


class LinkageSteps(BaseSpace):
    def agglomerate(self, method: str, weights: Any) -> Merges:
        """Returns the merges of any linkage method but single linkage."""
        from gpuclust._engine.linkage import driver

        return driver.agglomerate(self.items, method, self._in(weights))

    def unscaled(self) -> Self:
        """Returns the same items in the engine's own unit, in which sums stay in range."""
        return self._with_items(dataclasses.replace(self.items, factors=(1.0, 1.0)), self.items.dtype)

    def rescale(self, heights: Any) -> Any:
        """Converts a number or a host array from the unit of ``unscaled`` back to true distances."""
        return self.items.rescale(heights)

    def sums_and_maxima(self, rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the weighted sum and the largest of the distances from each of ``rows`` to the other items.

        The space must be unscaled. Here and in the next two methods, all vectors are on the host.
        """
        return ordered.sums_and_maxima(self.items, rows, weights)

    def add_distances(
        self, sums: np.ndarray, columns: np.ndarray, weights: np.ndarray, early_stop: EarlyStop | None = None
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """Adds the weighted distances to the items ``columns``, in order, to every item's sum.

        With ``early_stop``, it ends at the first column that an item overtakes. The results are the new sums, the
        largest distance that each item met, and the number of columns that were added. The space must be unscaled.
        """
        return ordered.add_distances(self.items, sums, columns, weights, early_stop)

    def farthest_bounds(self) -> np.ndarray:
        """Returns, for each item and in linear time, a distance that no other item is beyond."""
        return ordered.farthest_bounds(self.items)

    def cophenetic_moments(self, ranks: np.ndarray, heights: np.ndarray) -> tuple[float, float]:
        """Returns the variance of the pair distances, and their covariance with the heights at which the pairs join.

        Distances are in an arbitrary unit. The items must be in leaf order. The host vectors give the number and the
        height of the merge between each item and the next, and the heights must have a mean of zero over the pairs.
        """
        return ordered.cophenetic_moments(self.items, ranks, heights)


def linkage_matrix(first: np.ndarray, second: np.ndarray, heights: np.ndarray) -> np.ndarray:
    from gpuclust._engine.linkage.host import dendrogram

    return dendrogram.linkage_matrix(first, second, heights)


def subtree_heights(children: np.ndarray, heights: np.ndarray) -> np.ndarray:
    from gpuclust._engine.linkage.host import dendrogram

    return dendrogram.subtree_heights(children, heights)


def flat_labels(children: np.ndarray, applied: np.ndarray, numbered: Sequence[int] = ()) -> np.ndarray:
    from gpuclust._engine.linkage.host import dendrogram

    return dendrogram.flat_labels(children, applied, numbered)


def leaf_layout(children: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from gpuclust._engine.linkage.host import dendrogram

    return dendrogram.leaf_layout(children)


def optimal_children(children: np.ndarray, distances: np.ndarray) -> np.ndarray:
    from gpuclust._engine.linkage.host import leaf_order

    return leaf_order.optimal_children(children, distances)


def merge_along_edges(method: str, ends: np.ndarray, n_bridges: int, weights: np.ndarray, values: np.ndarray) -> Merges:
    from gpuclust._engine.linkage.host import connectivity

    return connectivity.merge_along_edges(method, ends, n_bridges, weights, values)


def next_splinter_moves(
    matrix: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    sums: np.ndarray,
    *,
    moved_weight: float,
    total_weight: float,
    limit: int,
) -> tuple[np.ndarray, np.ndarray]:
    from gpuclust._engine.linkage.host import diana

    return diana.next_splinter_moves(
        matrix, weights, totals, sums, moved_weight=moved_weight, total_weight=total_weight, limit=limit
    )


def split_completely(matrix: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from gpuclust._engine.linkage.host import diana

    return diana.split_completely(matrix, weights)
