"""The one handling of weights and copies. An algorithm runs on fewer rows, and its results are expanded again.

A row of weight 0 takes no part in a fit, and afterwards follows the nearest row that did. Equal rows can be collapsed
into one row that carries their total weight.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from gpuclust._input.arrays import Arrays
from gpuclust._input.source import Source
from gpuclust._space import Space


class WeightedRows(NamedTuple):
    """The rows of positive weight, which are called *kept*. Algorithms number them from 0."""

    arrays: Arrays
    n_rows: int  # This counts the dropped rows too.
    kept: Any  # The rising indices of the kept rows, or None if every row is kept.
    weights: Any  # The weights of the kept rows, or None if there are no weights.

    @classmethod
    def of(cls, arrays: Arrays, n_rows: int, weights: Any) -> WeightedRows:
        """Drops the rows of weight 0. ``weights`` is what ``read_weights`` returns."""
        xp = arrays.xp
        if weights is None or bool(xp.all(weights != 0)):
            return cls(arrays, n_rows, None, weights)
        (kept,) = xp.nonzero(weights)
        return cls(arrays, n_rows, kept, arrays.take(weights, kept))

    @property
    def n_kept(self) -> int:
        return self.n_rows if self.kept is None else self.kept.shape[0]

    def total_weight(self) -> float:
        return self.n_rows if self.weights is None else float(self.arrays.xp.sum(self.weights))

    def dropped(self) -> Any:
        """Returns the rising indices of the rows of weight 0."""
        return self.arrays.xp.nonzero(self.positions() < 0)[0]

    def space(self, source: Source) -> Space:
        """Returns the Space of the kept rows."""
        return source.space(self.kept, self.weights)

    def select(self, values: Any) -> Any:
        """Returns the entries of the kept rows, from an array with an entry for every row."""
        return values if self.kept is None else self.arrays.take(values, self.kept)

    def original(self, positions: Any) -> Any:
        """Turns positions among the kept rows into indices of the caller's rows."""
        return positions if self.kept is None else self.arrays.take(self.kept, positions)

    def positions(self) -> Any:
        """Returns each row's position among the kept rows, or -1 if it was dropped."""
        positions = self.arrays.arange(0, self.n_kept)
        if self.kept is None:
            return positions
        return self.arrays.put(self.arrays.full(self.n_rows, -1), self.kept, positions)

    def nearest_kept(self, source: Source) -> tuple[Any, Any]:
        """Returns, for each dropped row, the distance to the nearest kept row and its position among the kept."""
        every_row = source.space()
        return every_row.take(self.dropped()).nearest(every_row.take(self.kept))

    def leaders(self, source: Source) -> Any:
        """Returns, for every row, the position of the kept row that it is or lies nearest to.

        ``arrays.take(result, leaders)`` expands a result of the kept rows to all rows.
        """
        if self.kept is None:
            return self.positions()
        return self.arrays.put(self.positions(), self.dropped(), self.nearest_kept(source)[1])


class DistinctRows(NamedTuple):
    """A Space in which each set of equal rows is collapsed into its first row."""

    space: Space  # The distinct rows.
    weights: Any  # The float64 total weight of each, or None if no row repeats and there are no weights.
    firsts: Any  # The rising index of each distinct row in the whole Space, or None if no row repeats.
    positions: Any  # For each row of the whole Space its position among the distinct ones, or None likewise.

    @classmethod
    def of(cls, space: Space, weights: Any) -> DistinctRows:
        """Collapses the copies among rows whose weights are positive, or None."""
        found = space.distinct()
        if found is None:
            return cls(space, weights, None, None)
        firsts, positions = found
        totals = space.arrays.group_sizes(positions, firsts.shape[0], weights)
        return cls(space.take(firsts), totals, firsts, positions)

    @property
    def has_copies(self) -> bool:
        return self.firsts is not None

    def select(self, values: Any) -> Any:
        """Returns the entries of the distinct rows, from an array with an entry for every row."""
        return values if self.firsts is None else self.space.arrays.take(values, self.firsts)

    def expand(self, values: Any) -> Any:
        """Gives every row the entry of its distinct row."""
        return values if self.positions is None else self.space.arrays.take(values, self.positions)

    def original(self, positions: Any) -> Any:
        """Turns positions among the distinct rows into indices in the whole Space."""
        return positions if self.firsts is None else self.space.arrays.take(self.firsts, positions)

    def later_copies(self) -> tuple[Any, Any]:
        """Returns the rows that repeat an earlier one, and the first row that each repeats. Some row must repeat."""
        arrays = self.space.arrays
        first_of_each = self.expand(self.firsts)
        (copies,) = arrays.xp.nonzero(first_of_each != arrays.arange(0, first_of_each.shape[0]))
        return copies, arrays.take(first_of_each, copies)
