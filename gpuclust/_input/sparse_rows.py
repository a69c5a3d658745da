"""Sparse rows: their validation, and how a metric turns them into a compiled table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device import vectors
from gpuclust._engine.device.backend import Backend, Extent
from gpuclust._engine.sparse.items import SparseItems, steps_for
from gpuclust._engine.sparse.table import GAPS, MISMATCHES, SQUARES, Sparse
from gpuclust._engine.sweep import metrics as m
from gpuclust._input.arrays import Arrays, on_host
from gpuclust._input.dense import Rows, check_table, choose_scale, finite_extent, precision_of
from gpuclust._input.devices import backend_of, is_sparse
from gpuclust._input.metrics import _BOOLEAN, _NORMS, Named, resolve

METRICS = ("cityblock", "cosine", "euclidean", "hamming", "sqeuclidean", *_BOOLEAN)


class Entries(NamedTuple):
    """Native compressed rows without zeros, by rising feature. The arrays may be the caller's, so are never changed."""

    bounds: Any  # int64
    features: Any
    values: Any  # float64

    def where(self, xp: Any, keep: Any) -> Entries:
        if bool(keep.all()):
            return self
        places = xp.flatnonzero(keep)
        return Entries(xp.searchsorted(places, self.bounds), self.features.take(places), self.values.take(places))


class SparseTable:
    """What ``Rows.data`` holds in place of an array: a canonical CSR matrix of SciPy or CuPy, or a dense partner."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape, self.dtype = matrix, matrix.shape, precision_of(matrix)

    def __len__(self) -> int:
        return self.shape[0]

    def take(self, indices: Any, axis: int = 0) -> SparseTable:
        return SparseTable(self.matrix[indices])

    def exported(self, subset: Any) -> Any:
        """A copy of all rows or some, for a model to keep."""
        return (self.matrix if subset is None else self.matrix[subset]).astype(self.dtype, copy=True)

    def entries(self, xp: Any) -> Entries:
        matrix = self.matrix
        if not is_sparse(matrix):
            rows, features = xp.nonzero(matrix)
            bounds = xp.searchsorted(rows, xp.arange(len(self) + 1))
            return Entries(bounds, features, matrix[rows, features].astype(self.dtype).astype(np.float64, copy=False))
        values = xp.ascontiguousarray(xp.asarray(matrix.data), dtype=np.float64)
        found = Entries(xp.asarray(matrix.indptr, dtype=np.int64), xp.asarray(matrix.indices), values)
        return found.where(xp, values != 0)


def takes_sparse(metric: Any, options: Any, p: Any) -> bool:
    """For an estimator's tags, which must not fail on parameters that ``fit`` will refuse."""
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
    """Sparse rows, or dense ones that will be measured against such. The extent is that of all values together."""
    _check_metric(metric)
    xp, here = arrays.backend.np, backend_of(X) is arrays.backend
    matrix = (X if here else on_host(X)) if is_sparse(X) else arrays.native(X, name)
    check_table(matrix, name)
    if matrix.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has type {matrix.dtype}.")
    if is_sparse(matrix):
        matrix = _canonical(matrix, name)
    values = xp.asarray(matrix.data if is_sparse(matrix) else matrix, dtype=precision_of(matrix))
    values = xp.ascontiguousarray(values.ravel(order="C")) if values.size else xp.zeros(1)
    return Rows(SparseTable(matrix), finite_extent(arrays.backend, values[:, None], name))


def _canonical(X: Any, name: str) -> Any:
    """Repeated entries add up, as they do in ``toarray``. Compiled code trusts the indices, so they are checked."""
    if X.format in ("csr", "csc"):
        features, bounds, width = X.indices[: X.nnz], X.indptr, X.shape[X.format == "csr"]
        if bool((bounds[1:] < bounds[:-1]).any()) or (
            X.nnz and not 0 <= int(features.min()) <= int(features.max()) < width
        ):
            raise ValueError(f"{name} is a malformed sparse matrix: its indices do not fit its shape {X.shape}.")
    rows = X.tocsr()
    rows = type(rows)((rows.data, rows.indices, rows.indptr), shape=rows.shape)  # which forgets any stale flags
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def unmeasured(backend: Backend, rows: SparseTable) -> tuple[SparseItems, Any]:
    """The rows as they are, to be averaged and not to be measured; and the features that they store."""
    table, used = _table(backend, rows.entries(backend.np), SQUARES)
    positions = backend.np.arange(len(rows), dtype=np.int32)[:, None]
    return SparseItems(backend, positions, np.dtype(np.float64), table=table), used


def build(backend: Backend, named: Named, tables: Sequence[SparseTable]) -> tuple[list[SparseItems], Any]:
    """Items for one or two tables, in their common precision and scale, and the features that they store."""
    xp, (name, options), d = backend.np, named, tables[0].shape[1]
    dtype, w, rows = np.result_type(*(table.dtype for table in tables)), options.get("w"), _joined(xp, tables)
    if w is not None:
        weights = xp.asarray(w).take(rows.features)
        if name != "hamming":
            power = 0.5 if name == "cosine" else _NORMS[name][1] if name in _NORMS else 1
            rows = rows._replace(values=weights if name in _BOOLEAN else rows.values * weights**power)
        rows = rows.where(xp, (weights > 0) & (rows.values != 0))
    elif name in _BOOLEAN:
        rows = rows._replace(values=xp.ones(len(rows.values)))

    if name in _BOOLEAN or name == "hamming":
        # A product of ones is quicker than the overlap of two weights.
        table, used = _table(backend, rows, MISMATCHES if name == "hamming" else SQUARES if w is None else GAPS)
        weights = xp.ones(table.n_features) if w is None else xp.asarray(w).take(used)
        total = float(d if w is None else np.cumsum(w)[-1])  # added in the order that the kernels use
        table = table._replace(counting=m.Boolean(weights, total, _BOOLEAN.get(name, -1)))
        table, factors, ceiling = table._replace(sizes=steps_for(backend).sizes(table)), (1.0, 1.0), 2.0
    else:
        rows = _unit_rows(backend, rows, d) if name == "cosine" else rows
        scale, dtype = _scale(backend, rows, dtype)
        rows = rows if scale == 1 else rows._replace(values=rows.values * scale)
        table, used = _table(backend, rows, GAPS if name == "cityblock" else SQUARES)
        # Exact unit sizes put all rows that share no feature at a cosine distance of exactly 1.
        sizes = xp.full(len(table.sizes), scale * scale) if name == "cosine" else steps_for(backend).sizes(table)
        table, ceiling = table._replace(sizes=sizes), 4.001 * float(sizes.max())
        factors = (0.5 if name == "cosine" else 1.0) / scale, 1 / scale if name in ("cosine", "sqeuclidean") else 1.0
    numbers, n = xp.arange(len(table.sizes), dtype=np.int32)[:, None], len(tables[0])
    parts = [numbers[:n], numbers[n:]][: len(tables)]
    return [
        SparseItems(backend, part, dtype, name == "euclidean", factors, ceiling, table=table) for part in parts
    ], used


def _joined(xp: Any, tables: Sequence[SparseTable]) -> Entries:
    first, *rest = (table.entries(xp) for table in tables)
    for second in rest:
        second = second._replace(bounds=second.bounds[1:] + len(first.values))
        first = Entries(*map(xp.concatenate, zip(first, second, strict=True)))
    return first


def _table(backend: Backend, rows: Entries, term: int) -> tuple[Sparse, Any]:
    xp = backend.np
    used, features = vectors.encode(backend, rows.features) if len(rows.values) else (xp.zeros(1), rows.features)
    return _unsized(xp, rows._replace(features=features), len(used), term), used.astype(np.int64)


def _unsized(xp: Any, rows: Entries, n_features: int, term: int) -> Sparse:
    arrays = xp.ascontiguousarray(rows.bounds), rows.features.astype(np.int32), rows.values
    return Sparse(*arrays, xp.empty(len(rows.bounds) - 1), m.Boolean(xp.ones(1), 1.0, -1), n_features, term)


def _scale(backend: Backend, rows: Entries, dtype: np.dtype) -> tuple[float, np.dtype]:
    if not len(rows.values):
        return 1.0, dtype
    n_terms = 2 * int(backend.np.diff(rows.bounds).max())
    return choose_scale(Extent(*(np.repeat(side, n_terms) for side in backend.extent(rows.values[:, None]))), dtype)


def _unit_rows(backend: Backend, rows: Entries, d: int) -> Entries:
    """As ``transforms.unit_rows``: an empty row gets a unit coordinate of its own, number d."""
    xp, lengths = backend.np, backend.np.diff(rows.bounds)
    owners, largest = xp.repeat(xp.arange(len(lengths)), lengths), xp.zeros(len(lengths))
    xp.maximum.at(largest.view(np.uint64), owners, abs(rows.values).view(np.uint64))  # CuPy would round floats
    values = rows.values / largest.take(owners)
    in_order = Entries(rows.bounds, xp.zeros(len(values), np.int32), values)  # a size does not depend on the features
    values /= xp.sqrt(steps_for(backend).sizes(_unsized(xp, in_order, 1, SQUARES))).take(owners)
    if bool(lengths.all()):
        return rows._replace(values=values)
    added = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(lengths == 0)])
    places, count = xp.arange(len(values)) + added.take(owners), len(values) + int(added[-1])
    padded = Entries(rows.bounds + added, xp.full(count, d, np.int64), xp.ones(count))
    padded.features[places], padded.values[places] = rows.features, values
    return padded
