"""What a Space computes for any algorithm."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from gpuclust._engine.kmeans.dense import assign
from gpuclust._engine.reductions import density, groups, nearest, nearest_means, spanning
from gpuclust._engine.reductions.distances import distances, tabulated
from gpuclust._engine.reductions.grouping import Route
from gpuclust._engine.sweep.metrics import SquaredEuclidean
from gpuclust._space.base import BaseSpace

FEW_COLUMNS = 128
"""With up to this many columns, and as many times more rows, k-means assigns the rows sooner than a sweep starts."""


class Reductions(BaseSpace):
    def distances(self, others: Self | None = None) -> Any:
        """The matrix from these items to the others, or among themselves with a zero diagonal."""
        n = len(self)
        m = len(self if others is None else others)
        way_out = "Take the rows a block at a time; no clustering method or index here needs the matrix."
        size = n * m * sum(dtype.itemsize for dtype in {self.items.dtype, self.dtype})
        self.arrays.backend.require(size, f"A {n:,} x {m:,} distance matrix", way_out)
        return self._out(distances(self.items, None if others is None else others.items).astype(self.dtype, copy=False))

    def nearest(self, others: Self) -> tuple[Any, Any]:
        """Distance to, and index of, the nearest of the others; ties go to the lower index."""
        few = min(FEW_COLUMNS, len(self) // FEW_COLUMNS)
        if isinstance(self.items.metric, SquaredEuclidean) and len(others) <= few:
            labels, raws = assign(self.items, others.items.data)
            return self._found((self.items.finish(raws), labels.astype(np.int64)))
        return self._found(nearest.nearest(self.items, others.items))

    def k_nearest(self, k: int, others: Self | None = None) -> tuple[Any, Any]:
        """(n, k) distances and indices, sorted; ties go to the lower index. An item is not its own neighbour."""
        size = len(self) * k * (2 * self.items.dtype.itemsize + 16)
        self.arrays.backend.require(size, f"Finding {k:,} neighbours of {len(self):,} rows", "Lower n_neighbors.")
        return self._found(nearest.k_nearest(self.items, None if others is None else others.items, k))

    def closest_across(self, labels: Any) -> float:
        """The smallest distance between items of different groups."""
        return nearest.closest_across(self.items, self._in(labels))

    def spanning_tree(self) -> tuple[Any, Any, Any]:
        """The lower and higher end and the length of each edge of the minimum spanning tree, sorted by all three."""
        lower, higher, lengths = spanning.spanning_tree(tabulated(self.items))
        return self._out(lower), self._out(higher), self._out(lengths.astype(self.dtype, copy=False))

    def count_within(self, radius: float, weights: Any, *, inclusive: bool) -> Any:
        """The total whole weight of the other items within the radius."""
        return self._out(density.count_within(self.items, self._in(weights), radius, inclusive=inclusive))

    def group_sums(self, labels: Any, n_groups: int, weights: Any) -> Iterator[tuple[int, Any]]:
        """Batches ``(first, sums)``: ``sums[g, i]`` totals weight times distance from i to group first + g."""
        route = self._route_to_sums(n_groups)
        for first, sums in groups.group_sums(self.items, self._in(labels), n_groups, self._in(weights), route):
            yield first, self._out(sums)

    def nearest_means(self, labels: Any, n_groups: int, weights: Any) -> tuple[Any, Any] | None:
        """Each item's mean distance to its own group, itself included, and the least to another group.

        Weights are positive. The result is None if ``group_sums`` is the quicker way to these.
        """
        route = self._route_to_sums(n_groups)
        found = nearest_means.nearest_means(self.items, self._in(labels), n_groups, self._in(weights), route)
        return None if found is None else (self._out(found[0]), self._out(found[1]))

    def _route_to_sums(self, n_groups: int) -> Route | None:
        """A kind of space may know a route that the reductions do not."""
        return None

    def largest_diameter(self, labels: Any, n_groups: int) -> float:
        """The largest distance between two items of one group, or 0."""
        return groups.largest_diameter(self.items, self._in(labels), n_groups)

    def paired(self, first: Any, second: Any) -> Any:
        """The distances from items ``first`` to items ``second``."""
        return self._out(self.items.finish(self.items.paired(self._in(first), self._in(second))).astype(self.dtype))
