"""Sparse rows: their validation, and how a metric turns them into a compiled table."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpuclust._engine.device import vectors
from gpuclust._engine.device.backend import Backend, Extent
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sparse.items import SparseItems, steps_for
from gpuclust._engine.sparse.table import GAPS, MISMATCHES, SQUARES, Sparse
from gpuclust._engine.sweep.metrics import Boolean
from gpuclust._input.arrays import Arrays, on_host
from gpuclust._input.dense import Rows, check_table, choose_scale, finite_extent, precision_of
from gpuclust._input.devices import backend_of, is_sparse
from gpuclust._input.metrics import BOOLEAN_FORMULAS, NORMS, Named, resolve

METRICS = ("cityblock", "cosine", "euclidean", "hamming", "sqeuclidean", *BOOLEAN_FORMULAS)


class Entries(NamedTuple):
    """Native compressed rows without zeros, by rising feature. The arrays may be the caller's, so are never changed."""

    bounds: Array  # int64
    features: Array
    values: Array  # float64

    def where(self, native: Any, keep: Array) -> Entries:
        if bool(keep.all()):
            return self
        places = native.flatnonzero(keep)
        return Entries(native.searchsorted(places, self.bounds), self.features.take(places), self.values.take(places))


class SparseTable:
    """What ``Rows.data`` holds in place of an array: a canonical CSR matrix of SciPy or CuPy, or a dense partner.

    A SciPy matrix stays on the host even if a card computes, and only its ``entries`` go there.
    """

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.shape = matrix.shape
        self.dtype = precision_of(matrix)

    def __len__(self) -> int:
        return self.shape[0]

    def take(self, indices: Array, axis: int = 0) -> SparseTable:
        return SparseTable(self.matrix[on_host(indices) if scipy.sparse.issparse(self.matrix) else indices])

    def exported(self, subset: Array | None) -> Any:
        """Returns a copy of all rows or some, for a model to keep."""
        return (self if subset is None else self.take(subset)).matrix.astype(self.dtype, copy=True)

    def entries(self, native: Any) -> Entries:
        matrix = self.matrix
        if not is_sparse(matrix):
            rows, features = native.nonzero(matrix)
            bounds = native.searchsorted(rows, native.arange(len(self) + 1))
            return Entries(bounds, features, matrix[rows, features].astype(self.dtype).astype(np.float64, copy=False))
        values = native.ascontiguousarray(native.asarray(matrix.data), dtype=np.float64)
        found = Entries(native.asarray(matrix.indptr, dtype=np.int64), native.asarray(matrix.indices), values)
        return found.where(native, values != 0)


def takes_sparse(metric: Any, options: Any, p: Any) -> bool:
    """Serves an estimator's tags, which must not fail on parameters that ``fit`` will refuse."""
    try:
        return resolve(metric, ({"p": p} if metric in ("minkowski", "p") else {}) | (options or {})).name in METRICS
    except (TypeError, ValueError):
        return False


def _check_metric(metric: str) -> None:
    if metric not in METRICS:
        given = "a callable metric" if metric == "callable" else f"metric={metric!r}"
        raise ValueError(
            f"Sparse rows cannot be measured by {given}. Use one of {', '.join(sorted(METRICS))}; "
            "or pass dense rows, from .toarray() or TruncatedSVD."
        )


def read_sparse(arrays: Arrays, X: Any, name: str, metric: str) -> Rows:
    """Reads sparse rows, or dense ones that will be measured against such. The extent is that of all values."""
    _check_metric(metric)
    native = arrays.backend.np
    matrix = X if is_sparse(X) else arrays.native(X, name)
    if is_sparse(X) and backend_of(X) is not arrays.backend:
        matrix = on_host(X)
    check_table(matrix, name)
    if matrix.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has type {matrix.dtype}.")
    if is_sparse(matrix):
        matrix = _canonical(matrix, name)
    values = native.asarray(matrix.data if is_sparse(matrix) else matrix, dtype=precision_of(matrix))
    values = native.ascontiguousarray(values.ravel(order="C")) if values.size else native.zeros(1)
    return Rows(SparseTable(matrix), finite_extent(arrays.backend, values[:, None], name))


def _canonical(X: Any, name: str) -> Any:
    """Repeated entries add up, as they do in ``toarray``. Compiled code trusts the indices, so they are checked."""
    if X.format in ("csr", "csc"):
        indices = X.indices[: X.nnz]
        limit = X.shape[1] if X.format == "csr" else X.shape[0]
        indices_fit = not X.nnz or 0 <= int(indices.min()) <= int(indices.max()) < limit
        if not indices_fit or bool((X.indptr[1:] < X.indptr[:-1]).any()):
            raise ValueError(f"{name} is a malformed sparse matrix: its indices do not fit its shape {X.shape}.")
    rows = X.tocsr()
    rows = type(rows)((rows.data, rows.indices, rows.indptr), shape=rows.shape)  # This forgets any stale flags.
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def unmeasured(backend: Backend, rows: SparseTable) -> tuple[SparseItems, Array]:
    """Returns the rows as they are, to be averaged and not measured, and the features that they store."""
    table, used = _table(backend, rows.entries(backend.np), SQUARES)
    return SparseItems(backend, _positions(backend.np, table), np.dtype(np.float64), table=table), used


def build(backend: Backend, named: Named, tables: Sequence[SparseTable]) -> tuple[list[SparseItems], Array]:
    """Returns items for one or two tables, in their common precision and scale, and the features that they store."""
    native = backend.np
    name, options = named
    w = options.get("w")
    dtype = np.result_type(*(table.dtype for table in tables))
    rows = _weighted(native, _joined(native, tables), name, w)
    if name in BOOLEAN_FORMULAS or name == "hamming":
        items, used = _counting_items(backend, rows, name, w, tables[0].shape[1], dtype)
    else:
        items, used = _norm_items(backend, rows, name, tables[0].shape[1], dtype)
    bounds = np.cumsum([0, *map(len, tables)]).tolist()
    return [dataclasses.replace(items, data=items.data[begin:end]) for begin, end in pairwise(bounds)], used


def _weighted(native: Any, rows: Entries, name: str, w: np.ndarray | None) -> Entries:
    """Works the features' weights into the values. Under a boolean metric, a value is only its weight."""
    if w is None:
        return rows._replace(values=native.ones(len(rows.values))) if name in BOOLEAN_FORMULAS else rows
    weights = native.asarray(w).take(rows.features)
    if name in BOOLEAN_FORMULAS:
        rows = rows._replace(values=weights)
    elif name != "hamming":
        power = NORMS["euclidean" if name == "cosine" else name].weight_power
        rows = rows._replace(values=rows.values * weights**power)
    return rows.where(native, (weights > 0) & (rows.values != 0))


def _counting_items(
    backend: Backend, rows: Entries, name: str, w: np.ndarray | None, n_features: int, dtype: np.dtype
) -> tuple[SparseItems, Array]:
    native = backend.np
    # A product of ones is quicker than the overlap of two weights.
    term = MISMATCHES if name == "hamming" else SQUARES if w is None else GAPS
    table, used = _table(backend, rows, term)
    weights = native.ones(table.n_features) if w is None else native.asarray(w).take(used)
    total = float(n_features if w is None else np.cumsum(w)[-1])  # It is added up as the kernels do.
    table = table._replace(counting=Boolean(weights, total, BOOLEAN_FORMULAS.get(name, -1)))
    table = table._replace(sizes=steps_for(backend).sizes(table))
    return SparseItems(backend, _positions(native, table), dtype, ceiling=2.0, table=table), used


def _norm_items(
    backend: Backend, rows: Entries, name: str, n_features: int, dtype: np.dtype
) -> tuple[SparseItems, Array]:
    native = backend.np
    if name == "cosine":
        rows = _unit_rows(backend, rows, n_features)
    scale, dtype = _scale(backend, rows, dtype)
    if scale != 1:
        rows = rows._replace(values=rows.values * scale)
    table, used = _table(backend, rows, GAPS if name == "cityblock" else SQUARES)
    if name == "cosine":
        # Exact unit sizes put all rows that share no feature at a cosine distance of exactly 1.
        sizes = native.full(len(table.sizes), scale * scale)
        factors = 0.5 / scale, 1 / scale
    else:
        sizes = steps_for(backend).sizes(table)
        factors = 1 / scale, 1 / scale if name == "sqeuclidean" else 1.0
    table = table._replace(sizes=sizes)
    ceiling = 4.001 * float(sizes.max())  # Opposite rows are at four times the size, and rounding adds a little.
    return SparseItems(
        backend, _positions(native, table), dtype, name == "euclidean", factors, ceiling, table=table
    ), used


def _positions(native: Any, table: Sparse) -> Array:
    """An item's only coordinate is its position in the table."""
    return native.arange(len(table.sizes), dtype=np.int32)[:, None]


def _joined(native: Any, tables: Sequence[SparseTable]) -> Entries:
    first, *rest = (table.entries(native) for table in tables)
    for second in rest:
        second = second._replace(bounds=second.bounds[1:] + len(first.values))
        first = Entries(*map(native.concatenate, zip(first, second, strict=True)))
    return first


def _table(backend: Backend, rows: Entries, term: int) -> tuple[Sparse, Array]:
    native = backend.np
    used, features = vectors.encode(backend, rows.features) if len(rows.values) else (native.zeros(1), rows.features)
    return _unsized(native, rows._replace(features=features), len(used), term), used.astype(np.int64)


def _unsized(native: Any, rows: Entries, n_features: int, term: int) -> Sparse:
    arrays = native.ascontiguousarray(rows.bounds), rows.features.astype(np.int32), rows.values
    return Sparse(*arrays, native.empty(len(rows.bounds) - 1), Boolean(native.ones(1), 1.0, -1), n_features, term)


def _scale(backend: Backend, rows: Entries, dtype: np.dtype) -> tuple[float, np.dtype]:
    if not len(rows.values):
        return 1.0, dtype
    n_terms = 2 * int(backend.np.diff(rows.bounds).max())
    return choose_scale(Extent(*(np.repeat(side, n_terms) for side in backend.extent(rows.values[:, None]))), dtype)


def _unit_rows(backend: Backend, rows: Entries, d: int) -> Entries:
    """As ``transforms.unit_rows``: an empty row gets a unit coordinate of its own, number d."""
    native = backend.np
    lengths = native.diff(rows.bounds)
    owners = native.repeat(native.arange(len(lengths)), lengths)
    largest = native.zeros(len(lengths))
    native.maximum.at(largest.view(np.uint64), owners, abs(rows.values).view(np.uint64))  # CuPy would round floats.
    values = rows.values / largest.take(owners)
    in_order = Entries(
        rows.bounds, native.zeros(len(values), np.int32), values
    )  # A size does not depend on the features.
    values /= native.sqrt(steps_for(backend).sizes(_unsized(native, in_order, 1, SQUARES))).take(owners)
    if bool(lengths.all()):
        return rows._replace(values=values)
    added = native.concatenate([native.zeros(1, np.int64), native.cumsum(lengths == 0)])
    count = len(values) + int(added[-1])
    padded = Entries(rows.bounds + added, native.full(count, d, np.int64), native.ones(count))
    places = native.arange(len(values)) + added.take(owners)
    padded.features[places] = rows.features
    padded.values[places] = values
    return padded
