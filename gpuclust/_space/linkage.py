"""What a Space computes for hierarchical clustering."""

from __future__ import annotations

import dataclasses
from typing import Any, Self

import numpy as np

from gpuclust._engine.linkage import ordered
from gpuclust._engine.linkage.forest import Forest
from gpuclust._space.base import BaseSpace


class LinkageSteps(BaseSpace):
    def forest(self, method: str, weights: Any) -> Forest:
        """Every item as a cluster of its own, ready to be merged by a linkage method other than single."""
        return Forest(self.items, method, self._in(weights))

    def unscaled(self) -> Self:
        """The same items in the engine's own unit, in which sums stay in range. ``items.rescale`` converts back."""
        return self._with_items(dataclasses.replace(self.items, factors=(1.0, 1.0)), self.items.dtype)

    def sums_and_maxima(self, rows: Any, weights: Any) -> tuple[Any, Any]:
        """In an unscaled space, the weighted sum and the largest of the distances from each of ``rows`` to the rest."""
        sums, maxima = ordered.sums_and_maxima(self.items, self._in(rows), self._in(weights))
        return self._out(sums), self._out(maxima)

    def add_distances(
        self, sums: Any, columns: Any, weights: Any, race: ordered.EarlyStop | None = None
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
