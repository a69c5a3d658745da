"""A Space: n items and the dissimilarity between them. Its methods are the engine's reductions."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust._engine import (
    centres,
    components,
    density,
    groups,
    nearest,
    ordered,
    quantile,
    reachability,
    spanning,
    vectors,
    worlds,
)
from gpuclust._engine.distances import distances
from gpuclust._engine.forest import Forest
from gpuclust._engine.items import Items
from gpuclust._engine.metrics import KULSINSKI, RUSSELL_RAO, Blocks, Boolean, Lookup
from gpuclust._engine.spread.ledger import keep
from gpuclust._space.arrays import Arrays

if TYPE_CHECKING:
    from gpuclust._engine.medoids import Medoids


class Space:
    """Arrays go in and come out in the caller's namespace. Indices are int64, sums float64, distances ``dtype``.

    Weights are float64 or None. Groups are int64 codes from 0, none of them unused.
    """

    def __init__(self, arrays: Arrays, items: Items, dtype: np.dtype) -> None:
        self.arrays, self.xp = arrays, arrays.xp
        self.items, self.dtype = items, dtype
        keep(items.data, items.metric)

    def __len__(self) -> int:
        return len(self.items)

    def _in(self, array: Any) -> Any:
        return None if array is None else self.arrays.backend.enter(array)

    def _out(self, array: Any) -> Any:
        return self.arrays.backend.leave(array)

    def _found(self, found: tuple[Any, Any]) -> tuple[Any, Any]:
        return self._out(found[0].astype(self.dtype, copy=False)), self._out(found[1])

    def take(self, indices: Any) -> Space:
        return Space(self.arrays, self.items.take(self._in(indices)), self.dtype)

    @property
    def coordinates(self) -> Any:
        """(n, d) rows whose Euclidean distances order pairs as the metric does, if the source has coordinates."""
        return self._out(self.items.data)

    @property
    def compact_coordinates(self) -> Any:
        """The same, perhaps without the features that are zero in every row."""
        return self.coordinates

    @property
    def unit(self) -> float:
        """The Euclidean distance that one unit of the coordinates stands for."""
        return self.items.factors[0]

    def spread_seeds(self, first: int, draws: np.ndarray, weights: Any) -> Any:
        """Greedy k-means++ on the coordinates: item ``first``, then the best trial of each line of host ``draws``."""
        return self._out(centres.spread_seeds(self.items, self._in(weights), first, draws))

    def assign(self, points: Any) -> tuple[Any, Any]:
        """The int32 index of the nearest of a few points, and the squared distance in the coordinates' unit."""
        labels, squares = centres.assign(self.items, self._in(points))
        return self._out(labels), self._out(squares)

    def lloyd(self, starts: Iterable[Any], weights: Any, max_iter: int, tolerance: float) -> Iterator[centres.Means]:
        """Lloyd's algorithm from each (k, d) start. Centres, squares and tolerance are in the coordinates' unit."""
        starts, narrow = map(self._in, starts), self.dtype != self.items.dtype
        for run in centres.lloyd(self.items, self._in(weights), starts, max_iter, tolerance, narrow=narrow):
            yield run._replace(centres=self._out(run.centres), labels=self._out(run.labels), raw=self._out(run.raw))

    def distinct(self) -> tuple[Any, Any] | None:
        """The first of each set of interchangeable items, and each item's position among those; None if none repeat."""
        metric = self.items.metric
        apart = isinstance(metric, Boolean) and metric.formula in (KULSINSKI, RUSSELL_RAO)  # even from a copy
        if apart or isinstance(metric, Lookup | Blocks):
            return None
        found = vectors.distinct_rows(self.arrays.backend, self.items.data)
        return None if found is None else (self._out(found[0]), self._out(found[1]))

    def distances(self, others: Space | None = None) -> Any:
        """The matrix from these items to the others, or among themselves with a zero diagonal."""
        n, m = len(self), len(self if others is None else others)
        way_out = "Take the rows a block at a time; no clustering method or index here needs the matrix."
        size = n * m * sum(dtype.itemsize for dtype in {self.items.dtype, self.dtype})
        self.arrays.backend.require(size, f"A {n:,} x {m:,} distance matrix", way_out)
        return self._out(distances(self.items, None if others is None else others.items).astype(self.dtype, copy=False))

    def nearest(self, others: Space) -> tuple[Any, Any]:
        """Distance to, and index of, the nearest of the others; ties go to the lower index."""
        return self._found(nearest.nearest(self.items, others.items))

    def nearest_earlier(self, order: Any) -> tuple[Any, Any]:
        """The same among the items earlier in ``order``; ties go to the earliest. The first gets inf and -1."""
        return self._found(nearest.nearest_earlier(self.items, self._in(order)))

    def k_nearest(self, k: int, others: Space | None = None) -> tuple[Any, Any]:
        """(n, k) distances and indices, sorted; ties go to the lower index. An item is not its own neighbour."""
        size = len(self) * k * (2 * self.items.dtype.itemsize + 16)
        self.arrays.backend.require(size, f"Finding {k:,} neighbours of {len(self):,} rows", "Lower n_neighbors.")
        return self._found(nearest.k_nearest(self.items, None if others is None else others.items, k))

    def closeness_and_boundary(self, neighbors: Any) -> tuple[Any, Any]:
        """Per item, s and b of the OAS density, from its (n, K) neighbours' coordinates."""
        backend, k = self.arrays.backend, neighbors.shape[1]
        side = min(k + 1, self.items.n_features)
        work_size = side * (side + 6)  # two triangles, four lines and a mean
        backend.require(2**9 * work_size, f"The covariance of {k:,} neighbours", "Lower n_neighbors.")
        lists = backend.np.ascontiguousarray(self._in(neighbors))
        closeness, boundary = backend.closeness_and_boundary(self.items.data, lists, work_size)
        return self._out(closeness), self._out(boundary)

    def closest_across(self, labels: Any) -> float:
        """The smallest distance between items of different groups."""
        return nearest.closest_across(self.items, self._in(labels))

    def spanning_tree(self) -> tuple[Any, Any, Any]:
        """The lower and higher end and the length of each edge of the minimum spanning tree, sorted by all three."""
        lower, higher, lengths = spanning.spanning_tree(self.items)
        return self._out(lower), self._out(higher), self._out(lengths.astype(self.dtype, copy=False))

    def reachability_tree(self, min_samples: int, weights: Any, alpha: float = 1.0) -> tuple[Any, Any, Any, Any]:
        """Core distances, and ``spanning_tree`` under the lengths ``max(distance / alpha, core of either end)``.

        A core distance is the least within which the whole weights total ``min_samples``, the item's own included.
        """
        cores, *edges = reachability.reachability_tree(self.items, min_samples, self._in(weights), alpha)
        return self._out(cores), self._out(edges[0]), self._out(edges[1]), self._out(edges[2])

    def reachability_edges(self, min_samples: int, weights: Any) -> tuple[Any, ...]:
        """An order and, by places in it, core distances and the starts, ends and lengths of OPTICS's only edges."""
        return tuple(map(self._out, reachability.reachability_edges(self.items, min_samples, self._in(weights))))

    def world_reaches(self, others: Space | None, floors: Any, rank: int, limit: float = np.inf) -> Any:
        """Among Euclidean items that are m draws per object: see ``_engine.worlds``. It has the engine's precision."""
        columns = None if others is None else others.items
        return self._out(worlds.world_reaches(self.items, columns, self._in(floors), rank, limit))

    def lowest_within(self, keys: Any, radius: float, labels: Any) -> Any:
        """The lowest key among the items of other groups at a distance ``<= radius``, or -1."""
        return self._out(nearest.lowest_within(self.items, self._in(keys), radius, self._in(labels)))

    def forest(self, method: str, weights: Any) -> Forest:
        """Every item as a cluster of its own, ready to be merged by a linkage method other than single."""
        return Forest(self.items, method, self._in(weights))

    def count_within(self, radius: float, weights: Any, *, inclusive: bool) -> Any:
        """The total whole weight of the other items within the radius."""
        return self._out(density.count_within(self.items, self._in(weights), radius, inclusive=inclusive))

    def is_crowded(self, radius: float, least: float, weights: Any) -> Any:
        """Whether the weight at a distance ``<= radius``, of any sign and with an item's own, is at least ``least``."""
        return self._out(components.is_crowded(self.items, self._in(weights), radius, least))

    def components(self, radius: float, members: Any) -> Any:
        """The lowest item that steps ``<= radius`` among the ``members``, a mask, lead to; -1 for the other items."""
        return self._out(components.components(self.items, self._in(members), radius))

    def spread_keys(self, keys: Any, radius: float) -> Any:
        """The int64 keys, with each -1 replaced by the lowest other key at a distance ``<= radius``, if any."""
        return self._out(components.spread_keys(self.items, self._in(keys), radius))

    def nearest_within(self, others: Space, radius: float) -> Any:
        """The index of the nearest of the others at a distance ``<= radius``, or -1; ties go to the lower index."""
        return self._out(nearest.nearest_within(self.items, others.items, components.raw_limit(self.items, radius)))

    def gaussian_sums(self, width: float, weights: Any) -> Any:
        """The sum of whole ``weight * exp(-(distance / width) ** 2)`` over the other items."""
        return self._out(density.gaussian_sums(self.items, self._in(weights), width))

    def pair_distance_at(self, rank: int, weights: Any) -> float:
        """The ``rank``-th smallest pair distance, from 1, or if that is zero the smallest positive one, if any."""
        return quantile.pair_distance_at(self.items, self._in(weights), rank)

    def group_sums(self, labels: Any, n_groups: int, weights: Any) -> Iterator[tuple[int, Any]]:
        """Batches ``(first, sums)``: ``sums[g, i]`` totals weight times distance from i to group first + g."""
        for first, sums in groups.group_sums(self.items, self._in(labels), n_groups, self._in(weights)):
            yield first, self._out(sums)

    def largest_diameter(self, labels: Any, n_groups: int) -> float:
        """The largest distance between two items of one group, or 0."""
        return groups.largest_diameter(self.items, self._in(labels), n_groups)

    def medoids(self, capacity: int, weights: np.ndarray, rounding: float) -> Medoids:
        """An empty set of up to ``capacity`` medoids, which prices changes to itself. Its vectors are on the host."""
        from gpuclust._engine.medoids import Medoids  # which loads Numba

        return Medoids(self.items, capacity, weights, rounding)

    def paired(self, first: Any, second: Any) -> Any:
        """The distances from items ``first`` to items ``second``."""
        return self._out(self.items.finish(self.items.paired(self._in(first), self._in(second))).astype(self.dtype))

    def unscaled(self) -> Space:
        """The same items in the engine's own unit, in which sums stay in range. ``items.rescale`` converts back."""
        return Space(self.arrays, dataclasses.replace(self.items, factors=(1.0, 1.0)), self.items.dtype)

    def sums_and_maxima(self, rows: Any, weights: Any) -> tuple[Any, Any]:
        """In an unscaled space, the weighted sum and the largest of the distances from each of ``rows`` to the rest."""
        sums, maxima = ordered.sums_and_maxima(self.items, self._in(rows), self._in(weights))
        return self._out(sums), self._out(maxima)

    def add_distances(
        self, sums: Any, columns: Any, weights: Any, race: ordered.Race | None = None
    ) -> tuple[Any, Any, int]:
        """In an unscaled space: ``sums`` plus the weighted distances to some items, the largest of those, and how many.

        They are added in order, all of them unless an item overtakes in the ``race``.
        """
        race = None if race is None else race._replace(totals=self._in(race.totals))
        sums, columns, weights = map(self._in, (sums, columns, weights))
        sums, maxima, count = ordered.add_distances(self.items, sums, columns, weights, race)
        return self._out(sums), self._out(maxima), count

    def farthest_bounds(self) -> Any:
        """Per item, in linear time, a distance that no other item is beyond."""
        return self._out(ordered.farthest_bounds(self.items).astype(self.dtype, copy=False))

    def cophenetic_moments(self, ranks: np.ndarray, heights: np.ndarray) -> tuple[float, float]:
        """Over all pairs, with distance in an arbitrary unit: its variance, and the mean of its product with a height.

        Items are in leaf order. The host vectors give the number and height of the merge between each and the next;
        the heights have a mean of zero over the pairs.
        """
        return ordered.cophenetic_moments(self.items, ranks, heights)
