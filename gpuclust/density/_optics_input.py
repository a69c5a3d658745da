"""What OPTICS and HDBSCAN share: rows, a matrix or a sparse graph, with whole weights, and ``predict``."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._input import Arrays, Source, arrays_for, read_weights
from gpuclust._input.chunked import over_chunks
from gpuclust._input.graph import Graph, is_graph
from gpuclust._space import Space
from gpuclust.density._neighbor_clusterer import NeighborClusterer


class Input(NamedTuple):
    """Rows of weight 0 take no part. The others are *kept*, and the algorithms number them from 0."""

    arrays: Arrays
    source: Source | Graph
    n_rows: int
    kept: np.ndarray | None  # None: all
    weights: np.ndarray | None  # int64, of the kept rows

    @property
    def total(self) -> int:
        return self.n_rows if self.weights is None else int(self.weights.sum())

    def data(self) -> Space | Graph:
        """The kept rows."""
        if isinstance(self.source, Graph):
            return self.source if self.kept is None else _subgraph(self.source, self.kept, self.kept)
        return self.source.space(on_device(self.arrays, self.kept), on_device(self.arrays, self.weights, np.float64))

    def rows(self) -> Any:
        """Their features, on the device."""
        assert isinstance(self.source, Source)
        return self.source.rows(on_device(self.arrays, self.kept))

    def leaders(self) -> np.ndarray | None:
        """Per row, the number of the kept row that it is or lies nearest to, or -1. None if all are kept."""
        if self.kept is None:
            return None
        leaders = np.full(self.n_rows, -1)
        leaders[self.kept] = np.arange(len(self.kept))
        dropped = np.flatnonzero(leaders < 0)
        if isinstance(self.source, Graph):
            leaders[dropped] = _subgraph(self.source, dropped, self.kept).nearest()
        else:
            rows, columns = map(self.source.space().take, map(self.arrays.asarray, (dropped, self.kept)))
            leaders[dropped] = self.arrays.to_host(rows.nearest(columns)[1])
        return leaders


def on_device(arrays: Arrays, values: np.ndarray | None, dtype: type = np.int64) -> Any:
    return None if values is None else arrays.asarray(values.astype(dtype, copy=False))


def spread(values: np.ndarray, leaders: np.ndarray | None, missing: float) -> np.ndarray:
    """The value of each row's leader."""
    return values if leaders is None else np.append(values, missing).take(leaders)


def stored_cores(graph: Graph, min_samples: int, weights: np.ndarray | None) -> np.ndarray:
    """Float64 core distances, or inf where too few neighbours are stored. A row counts itself, stored or not."""
    sources, weights = graph.sources(), np.ones(graph.n_rows, np.int64) if weights is None else weights
    order = np.lexsort((graph.distances, sources))
    gains = np.where(graph.indices == sources, 0, np.minimum(weights, min_samples).take(graph.indices)).take(order)
    totals = np.append(0, np.cumsum(gains))
    last = np.searchsorted(totals, totals[graph.indptr[:-1]] + min_samples - weights) - 1
    cores = np.append(graph.distances.take(order), np.inf).take(last).astype(np.float64)
    return np.where(weights >= min_samples, 0.0, np.where(last < graph.indptr[1:], cores, np.inf))


def _subgraph(graph: Graph, rows: np.ndarray, columns: np.ndarray) -> Graph:
    """Both are rising."""
    row_numbers, column_numbers = np.full(graph.n_rows, -1), np.full(graph.n_columns, -1, np.int32)
    row_numbers[rows], column_numbers[columns] = np.arange(len(rows)), np.arange(len(columns))
    sources, targets = row_numbers.take(graph.sources()), column_numbers.take(graph.indices)
    inside = (sources >= 0) & (targets >= 0)
    bounds = np.searchsorted(sources[inside], np.arange(len(rows) + 1))
    return Graph(bounds, targets[inside], graph.distances[inside], len(columns))


class ReachabilityClusterer(NeighborClusterer):
    """Whole weights stand for repeated rows, and a new row goes with the nearest one that was kept."""

    @over_chunks
    def predict(self, X: Any) -> Any:
        """The label of the nearest fitted row, which may be noise.

        With ``metric="precomputed"``, X holds the distances to those rows; a sparse row with none stored is noise.
        """
        self._check_fitted()
        if not is_graph(X, self._metric):
            return self._nearest_fitted(X, self.labels_, self._kept)
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            return self._nearest_in_graph(arrays, X, self._kept)

    def _input(self, arrays: Arrays, X: Any, sample_weight: Any) -> Input:
        source = self._read_rows_or_graph(arrays, X)
        n_rows = source.n_rows if isinstance(source, Graph) else len(source)
        weights = read_weights(arrays, sample_weight, n_rows, whole=True)
        if weights is None:
            return Input(arrays, source, n_rows, None, None)
        weights = arrays.to_host(weights).astype(np.int64)
        return Input(arrays, source, n_rows, None if weights.all() else np.flatnonzero(weights), weights[weights > 0])

    def _keep(self, X: Any, given: Input) -> None:
        self._remember(X, given.source)
        self._kept = given.kept
