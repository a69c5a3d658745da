"""Sparse neighbour graphs: precomputed distances of which only the short ones are stored."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse

from gpuclust._engine.density.graph import Graph
from gpuclust._input.arrays import Arrays, on_host
from gpuclust._input.checks import check_radius
from gpuclust._input.devices import is_sparse
from gpuclust._input.metrics import canonical_name
from gpuclust._input.rounding import rounding_in
from gpuclust._input.vectors import read_weights
from gpuclust._space.graph import GraphSpace


def is_graph(X: Any, metric: Any) -> bool:
    return canonical_name(metric) == "precomputed" and is_sparse(X)


class GraphSource:
    """A validated graph, which stands in for a ``Source`` in the density methods.

    It is square, or given ``n_columns`` holds the edges from new rows to that many fitted ones.
    """

    metric = "precomputed"
    affine = coding = bad_rows = rows_of_gaps = None

    def __init__(self, arrays: Arrays, X: Any, options: dict[str, Any], n_columns: int | None = None) -> None:
        self.arrays = arrays
        self.settled_options: dict[str, Any] = {}
        self._graph = read_graph(X, n_columns)
        self._is_array = isinstance(X, scipy.sparse.sparray)
        self._max_distance = check_radius("max_distance", options.get("max_distance", 0)) or math.inf
        self.n_features = self._graph.n_columns

    def __len__(self) -> int:
        return self._graph.n_rows

    def fit_weights(self, sample_weight: Any, *, whole: bool, signed: bool = False) -> Any:
        return read_weights(self.arrays, sample_weight, len(self), whole=whole, signed=signed)

    def rows(self, subset: Any = None) -> None:
        """A model keeps no rows of precomputed distances."""

    def stored_rows(self, subset: Any) -> Any:
        """Returns some rows of the graph on the host, as a CSR array or matrix after the kind of X."""
        rows = self._graph.as_matrix()[self.arrays.to_host(subset)]
        return rows if self._is_array else scipy.sparse.csr_matrix(rows)

    def space(self, subset: Any = None, weights: Any = None) -> GraphSpace:
        space = GraphSpace(self.arrays, self._graph, len(self), None, self._max_distance)
        return space if subset is None else space.take(subset)

    def spaces(self) -> tuple[GraphSpace, GraphSpace]:
        """Returns the spaces of the rows and of the columns."""
        return self.space(), GraphSpace(self.arrays, self._graph, self.n_features, None)


def read_graph(X: Any, n_columns: int | None = None) -> Graph:
    """Checks the graph and brings it to the host. A stored inf is the same as no entry."""
    X = on_host(X)
    _check_shape(X.shape, n_columns)
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: X has type {X.dtype}.")
    rows = X.tocsr()  # This adds up the repeated entries of a coordinate list.
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    if X.format in ("coo", "csr", "csc", "bsr") and rows.nnz < X.nnz:
        raise ValueError("X is a sparse neighbour graph, but stores some entries more than once; keep one of each.")

    dtype = np.float32 if X.dtype == np.float32 else np.float64
    distances: np.ndarray = np.ascontiguousarray(rows.data[: rows.nnz], dtype)
    low = distances.min(initial=0)
    if np.isnan(low):
        raise ValueError("X is a sparse neighbour graph, but contains NaN; leave such entries out.")
    if low < 0 and low < -rounding_in(distances).entry:
        raise ValueError(f"Negative values in data: X is a sparse neighbour graph, but has the entry {low:g}.")
    if np.signbit(distances).any():  # Even a -0.0, as from -log(1), would turn the sign of a ratio.
        distances = np.abs(distances.clip(0))
    indptr = rows.indptr.astype(np.int64)
    indices = np.ascontiguousarray(rows.indices[: rows.nnz], np.int32)
    if distances.max(initial=0) == np.inf:
        finite = np.flatnonzero(distances < np.inf)
        return Graph(np.searchsorted(finite, indptr), indices.take(finite), distances.take(finite), X.shape[1])
    return Graph(indptr, indices, distances, X.shape[1])


def _check_shape(shape: tuple[int, ...], n_columns: int | None) -> None:
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"X must be 2-D with at least one row and one column; got shape {shape}.")
    if n_columns is None and shape[0] != shape[1]:
        raise ValueError(f"X must be square with metric='precomputed'; got shape {shape}.")
    if n_columns is not None and shape[1] != n_columns:
        raise ValueError(f"X has {shape[1]} columns, but must hold the distances to {n_columns} rows.")
