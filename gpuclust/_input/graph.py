"""Sparse neighbour graphs: precomputed distances of which only the short ones are stored."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine import sequential
from gpuclust._input.arrays import on_host
from gpuclust._input.devices import is_sparse


class Graph(NamedTuple):
    """Compressed rows on the host. Row i has the edges ``indptr[i]`` to ``indptr[i + 1]``, by rising column.

    A stored zero is an edge, and an absent entry is infinitely far. Edges are directed, and the diagonal is as given.
    """

    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32
    distances: np.ndarray  # float32 or float64
    n_columns: int

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    def sources(self) -> np.ndarray:
        """The int32 row of each edge."""
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), np.diff(self.indptr))

    def nearest(self, among: np.ndarray | None = None, radius: float = np.inf) -> np.ndarray:
        """Per row, the nearest column, or of columns ``among``, within the radius; or -1. Ties go to the lower."""
        columns = np.full(self.n_columns, -1, np.int64)
        allowed = np.arange(self.n_columns) if among is None else among
        columns[allowed] = allowed
        return sequential.expansion.nearest_labels(self.indptr, self.indices, self.distances, radius, columns)


def is_graph(X: Any, metric: Any) -> bool:
    return isinstance(metric, str) and metric == "precomputed" and is_sparse(X)


def read_graph(X: Any, n_columns: int | None = None) -> Graph:
    """A square graph, or given ``n_columns`` the edges from new rows to that many fitted ones.

    A graph on a GPU is copied to the host, as the algorithms on it are sequential and take linear time.
    """
    X = on_host(X)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"X must be 2-D with at least one row and one column; got shape {X.shape}.")
    if n_columns is None and X.shape[0] != X.shape[1]:
        raise ValueError(f"X must be square with metric='precomputed'; got shape {X.shape}.")
    if n_columns is not None and X.shape[1] != n_columns:
        raise ValueError(f"X has {X.shape[1]} columns, but must hold the distances to {n_columns} rows.")
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: X has type {X.dtype}.")
    rows = X.tocsr()  # this adds up the repeated entries of a coordinate list
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    if X.format in ("coo", "csr", "csc", "bsr") and rows.nnz < X.nnz:
        raise ValueError("X is a sparse neighbour graph, but stores some entries more than once; keep one of each.")
    distances = np.ascontiguousarray(rows.data[: rows.nnz], np.float32 if X.dtype == np.float32 else np.float64)
    if not np.isfinite(distances).all():
        raise ValueError("X is a sparse neighbour graph, but contains NaN or inf; leave such entries out.")
    if (low := distances.min(initial=0)) < 0:
        raise ValueError(f"Negative values in data: X is a sparse neighbour graph, but has the entry {low:g}.")
    if np.signbit(distances).any():  # -0.0, as from -log(1), would turn the sign of a ratio
        distances = np.abs(distances)
    indices = np.ascontiguousarray(rows.indices[: rows.nnz], np.int32)
    return Graph(rows.indptr.astype(np.int64), indices, distances, X.shape[1])
