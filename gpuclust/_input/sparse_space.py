"""The Space of sparse rows. The reductions are those of any Space; what differs is all that needs means.

Its coordinates are not an array but a handle, which its ``arrays`` accept in place of one. What comes back is dense.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gpuclust._engine.kmeans.lloyd import Means
from gpuclust._engine.kmeans.sparse import SparsePoints
from gpuclust._engine.linkage.clusters import METHODS, WARD, Merges
from gpuclust._engine.reductions import mean_sums
from gpuclust._engine.reductions.grouping import Route
from gpuclust._engine.sparse import table as sparse
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import SquaredEuclidean
from gpuclust._input import sparse_rows
from gpuclust._input.arrays import Arrays
from gpuclust._input.devices import is_sparse
from gpuclust._input.metrics import Named
from gpuclust._input.sparse_rows import SparseTable
from gpuclust._space.space import Space

FEWER_FEATURES = "Reduce the features first, with TruncatedSVD or a vectorizer's max_features or n_features"
NARROW_FEATURES = 256
"""Up to this many features, merging by dense centres is quicker than by a table."""
LARGE_TABLE = 2**30
"""Beyond these bytes, the smaller way is taken. The two round differently, so the budget must not choose."""


@dataclasses.dataclass(frozen=True, eq=False)
class Coordinates:
    """Sparse rows of ``width`` features, among which the table's own have the numbers ``used``."""

    points: SparsePoints
    used: Any
    width: int
    copies: int = 3  # how many dense tables of this width the caller is expected to hold

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.points.rows), self.width

    def require(self, count: int) -> None:
        """Refuses work on this many dense rows if they cannot fit."""
        what = f"Work on a {count:,} x {self.width:,} table of dense centres for sparse X"
        way_out = f"{FEWER_FEATURES}; or use fewer clusters, or a method without means, such as KMedoids or silhouette."
        self.points.backend.require(8 * count * (self.copies * self.width + 3 * len(self.used)), what, way_out)

    def dense(self, indices: Any = None, dtype: Any = np.float64) -> Any:
        """Returns these rows, or all, as a dense table."""
        table = self.points.table
        rows = self.points.rows if indices is None else self.points.rows.take(indices)
        self.require(len(rows))
        owners, places = sparse.entries(self.points.np, table, rows)
        result = self.points.np.zeros((len(rows), self.width), dtype)
        result[owners, self.used.take(table.features.take(places))] = table.values.take(places)
        return result

    def columns_for(self, *tables: Any) -> Any:
        """The used features, then any others in which one of these dense tables is not zero."""
        native = self.points.np
        if len(self.used) == self.width:
            return self.used
        others = native.zeros(self.width, bool)
        for table in tables:
            others |= table.any(axis=0)
        others[self.used] = False
        return native.concatenate([self.used, native.flatnonzero(others)])

    def narrowed(self, table: Any, columns: Any) -> Any:
        """Returns a dense table in float64, with only the features from ``columns_for``."""
        table = table if len(self.used) == self.width else table.take(columns, axis=1)
        return table.astype(np.float64, copy=False)

    def widened(self, table: Any, columns: Any) -> Any:
        """Undoes ``narrowed``, with zeros in the features that it left out."""
        result = self.points.np.zeros((len(table), self.width))
        result[:, slice(None) if len(self.used) == self.width else columns] = table
        return result


class SparseArrays(Arrays):
    """Also takes ``Coordinates``, or the sparse matrix of ``Source.rows``, as a table of rows."""

    def to_host(self, array: Any) -> np.ndarray:
        return self.backend.to_host(array.dense()) if isinstance(array, Coordinates) else super().to_host(array)

    def take(self, array: Any, indices: Any) -> Any:
        rows = self._coordinates(array)
        if rows is None:
            return super().take(array, indices)
        return self.backend.leave(rows.dense(self.backend.enter(indices)))

    def group_totals(self, values: Any, groups: Any, n_groups: int, weights: Any = None, origins: Any = None) -> Any:
        rows = self._coordinates(values)
        if rows is None:
            return super().group_totals(values, groups, n_groups, weights, origins)
        rows.require(n_groups)
        groups, weights, origins = self._contiguous(groups, weights, origins)
        origins = self.backend.np.zeros((n_groups, rows.width)) if origins is None else origins
        columns = rows.columns_for(origins)
        offsets, totals = rows.points.mean_offsets(groups, weights, rows.narrowed(origins, columns))
        return self.backend.leave(rows.widened(offsets * totals[:, None], columns))

    def sq_residuals(self, values: Any, groups: Any, origins: Any, shifts: Any) -> Any:
        rows = self._coordinates(values)
        if rows is None:
            return super().sq_residuals(values, groups, origins, shifts)
        groups, *tables = self._contiguous(groups, origins, shifts)
        columns = rows.columns_for(*tables)
        return self.backend.leave(rows.points.sq_residuals(groups, *(rows.narrowed(part, columns) for part in tables)))

    def _coordinates(self, values: Any) -> Coordinates | None:
        if not is_sparse(values):
            return values if isinstance(values, Coordinates) else None
        items, used = sparse_rows.unmeasured(self.backend, SparseTable(values))
        return Coordinates(SparsePoints(items), used, values.shape[1])


class SparseSpace(Space):
    """Sparse rows of ``width`` features, of which they store those in ``used``."""

    def __init__(self, arrays: Arrays, items: Items, dtype: np.dtype, used: Any, width: int) -> None:
        super().__init__(SparseArrays(arrays.backend), items, dtype)
        self._used = used
        self._width = width

    @property
    def _points(self) -> SparsePoints:
        return SparsePoints(self.items)

    @property
    def coordinates(self) -> Coordinates:
        return Coordinates(self._points, self._used, self._width)

    @property
    def compact_coordinates(self) -> Coordinates:
        return Coordinates(self._points, self._points.np.arange(len(self._used)), len(self._used), copies=6)

    def kmeans_plusplus(self, first: int, draws: np.ndarray, weights: Any) -> Any:
        self.coordinates.require(len(draws) + 1)
        return self._out(self._points.kmeans_plusplus(self._in(weights), first, draws))

    def assign(self, points: Any) -> tuple[Any, Any]:
        """``points`` are the coordinates of a space of the same source."""
        labels, squares = self._points.assign(
            dataclasses.replace(self.compact_coordinates, points=points.points, copies=1).dense()
        )
        return self._out(labels), self._out(squares)

    def lloyd(self, starts: Iterable[Any], weights: Any, max_iter: int, tolerance: float) -> Iterator[Means]:
        rows = self.coordinates
        narrow = self.dtype == np.float32
        for start in map(self._in, starts):
            rows.require(len(start))
            columns = rows.columns_for(start)
            start = rows.narrowed(start, columns)
            run = self._points.lloyd(self._in(weights), start, max_iter, tolerance, narrow=narrow)
            yield self._means_out(run._replace(centres=rows.widened(run.centres, columns)))

    def _route_to_sums(self, n_groups: int) -> Route | None:
        """Squared and cosine distances come from the groups' means, if some eight dense tables of those fit."""
        table = self._points.table
        is_squared = table.term == sparse.SQUARES and table.counting.formula < 0 and not self.items.root
        if not is_squared or 64 * n_groups * table.n_features > self.arrays.backend.budget():
            return None
        n_values = 8 * (len(table.values) + table.n_features) + 16 * len(self)  # An entry meets a vector of centres.
        return mean_sums.route_through(
            self._points, table.n_features, mean_sums.seconds_for(self.items, n_groups, n_values)
        )

    def agglomerate(self, method: str, weights: Any) -> Merges:
        """A method of centres needs either a table of all pairs or a dense centre for every row."""
        backend = self.arrays.backend
        n = len(self)
        d = len(self._used)
        if METHODS.index(method) < WARD:
            return super().agglomerate(method, weights)
        by_table = 8 * n * n
        by_centres = 8 * 4 * n * d
        what = f"{method.capitalize()} linkage of {n:,} sparse rows of {d:,} features"
        way_out = f"{FEWER_FEATURES}; or use average, complete, weighted or single linkage, whose memory is linear."
        dense = by_centres < by_table and (d <= NARROW_FEATURES or by_table > LARGE_TABLE)
        backend.require(by_centres if dense else by_table, what, way_out)
        if not dense:
            return super().agglomerate(method, weights)
        data = dataclasses.replace(self.compact_coordinates, copies=1).dense(dtype=self.items.dtype)
        items = self.items
        rows = Items(backend, SquaredEuclidean(), data, items.dtype, items.root, items.factors, items.ceiling)
        return Space(self.arrays, rows, self.dtype).agglomerate(method, weights)


def spaces(arrays: Arrays, named: Named, tables: Sequence[SparseTable], dtype: np.dtype) -> list[Space]:
    items, used = sparse_rows.build(arrays.backend, named, tables)
    return [SparseSpace(arrays, part, dtype, used, tables[0].shape[1]) for part in items]
