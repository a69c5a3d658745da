"""Distances that are read and not computed: precomputed matrices and callables."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.blocks import CallableItems
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.matrix import MatrixItems
from gpuclust._engine.sweep.metrics import CONDENSED, DIRECTED, RECTANGLE, SYMMETRIC, Lookup
from gpuclust._engine.sweep.remote import even_bounds, fill_lines
from gpuclust._input.arrays import Arrays, on_host
from gpuclust._input.dense import SAFE_EXPONENTS, check_table, precision_of
from gpuclust._input.devices import is_sparse
from gpuclust._input.rounding import UNIT_ROUNDING, least_rounding, rounding_in

CALL_SECONDS = 2e-6
"""About the least that a callable takes for a pair."""
CALLED_ROWS = 32
"""The rows whose pairs are asked for together."""


def read_matrix(
    arrays: Arrays, X: Any, n_columns: int | None, *, directed: bool, infinite: bool
) -> tuple[list[Items], bool]:
    """Returns the items of a square or condensed matrix, or given ``n_columns`` a rectangle's rows and columns.

    It also tells whether some entry is inf.
    """
    backend = arrays.backend
    matrix = arrays.native(_with_every_pair(X, n_columns) if is_sparse(X) else X, "X")
    is_condensed = matrix.ndim == 1 and n_columns is None
    shape = (_condensed_size(len(matrix)),) * 2 if is_condensed else _shape(matrix, n_columns)
    is_transposed = matrix.flags.f_contiguous and not matrix.flags.c_contiguous
    stored = backend.converted(matrix.T if is_transposed else matrix, precision_of(matrix))

    low, top, has_inf = _finite_range(backend, stored)
    if has_inf and not infinite:
        raise ValueError(
            "X must be finite, but it contains inf. Only the density methods take inf for an unknown distance."
        )
    if low < 0 and low < -rounding_in(stored).entry:
        raise ValueError(f"Negative values in data: X is a precomputed distance matrix, but has the entry {low:g}.")
    if is_condensed:
        layout = CONDENSED
    elif n_columns is not None:
        layout = RECTANGLE
    else:
        layout = _square_layout(backend, stored, top, directed=directed, has_inf=has_inf)
    strides = (1, shape[0]) if is_transposed else (shape[1], 1)
    return [_items(backend, stored, n, strides, layout, top) for n in (shape if n_columns else shape[:1])], has_inf


def _with_every_pair(X: Any, n_columns: int | None) -> np.ndarray:
    """Returns a sparse matrix as a dense one, if it stores every pair. One triangle of a square one is enough."""
    _shape(X, n_columns)
    n_rows = X.shape[0]
    is_square = n_columns is None
    if X.nnz >= (n_rows * (n_rows - 1) // 2 if is_square else n_rows * X.shape[1]):
        entries = on_host(X).tocsr().tocoo()
        dense = np.full(X.shape, np.nan, np.result_type(X.dtype, precision_of(X)))
        if is_square:
            np.fill_diagonal(dense, 0)
            dense[entries.col, entries.row] = entries.data
        dense[entries.row, entries.col] = entries.data
        if not np.isnan(dense).any():
            return dense
    raise ValueError(
        "X is sparse and lacks some pairs, but here metric='precomputed' needs every distance; only DBSCAN, OPTICS and "
        "HDBSCAN take a neighbour graph. If the absent pairs are at distance 0, pass X.toarray(). Otherwise pass the "
        "rows themselves with their metric."
    )


def _condensed_size(length: int) -> int:
    n = (1 + math.isqrt(1 + 8 * length)) // 2
    if n * (n - 1) // 2 != length:
        raise ValueError(f"X is 1-D, so a condensed matrix, but its length {length} is not n (n - 1) / 2 for any n.")
    return n


def _shape(matrix: Any, n_columns: int | None) -> tuple[int, int]:
    check_table(matrix, "X")
    if n_columns is None and matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"X must be square or condensed with metric='precomputed'; got shape {matrix.shape}.")
    if n_columns is not None and matrix.shape[1] != n_columns:
        raise ValueError(f"X has {matrix.shape[1]} columns, but must hold the distances to {n_columns} rows.")
    return matrix.shape


def _finite_range(backend: Backend, matrix: Array) -> tuple[float, float, bool]:
    """Returns the lowest entry, the highest finite one, and whether any is inf. It refuses NaN."""
    if not matrix.size:
        return 0.0, 0.0, False
    extent = backend.extent(matrix.reshape(len(matrix), -1))
    low, top = float(extent.low.min()), float(extent.high.max())
    if math.isfinite(low) and math.isfinite(top):
        return low, top, False
    native = backend.np
    flat = matrix.reshape(-1)
    step = backend.block_length(4 * matrix.itemsize)
    top = 0.0
    for begin in range(0, len(flat), step):
        block = flat[begin : begin + step]
        if bool(native.isnan(block).any()):
            raise ValueError("X must be finite, but it contains NaN. Drop those rows or fill them in.")
        top = max(top, float(native.where(block < np.inf, block, 0).max()))
    return low, top, True


def _square_layout(backend: Backend, matrix: Array, top: float, *, directed: bool, has_inf: bool) -> int:
    diagonal = float(abs(matrix.diagonal()).max())
    if diagonal and diagonal > rounding_in(matrix).root:
        raise ValueError(
            f"X is a precomputed distance matrix, but has {diagonal:g} on its diagonal. Turn similarities into "
            "distances first; or if this is rounding, set the diagonal to 0."
        )
    if not has_inf and backend.is_symmetric(matrix, least_rounding(top), UNIT_ROUNDING):
        return SYMMETRIC
    if directed:
        return DIRECTED
    if not _is_symmetric_but_for_rounding(backend, matrix):
        raise ValueError("X is a precomputed matrix that is not symmetric, as this method needs; use (X + X.T) / 2.")
    return SYMMETRIC


def _is_symmetric_but_for_rounding(backend: Backend, matrix: Array) -> bool:
    """The slower and more lenient test, for matrices with inf or with the rounding of squared distances."""
    rounding = rounding_in(matrix)
    side = math.isqrt(backend.block_length(8 * matrix.itemsize))
    spans = [slice(start, start + side) for start in range(0, len(matrix), side)]
    for rows, columns in combinations_with_replacement(spans, 2):
        upper, lower = matrix[rows, columns], matrix[columns, rows].T
        with np.errstate(all="ignore"):  # The difference of two infinities is NaN, which passes no comparison.
            gap = abs(upper - lower)
            is_close = gap <= rounding.entry + UNIT_ROUNDING * backend.np.minimum(upper, lower)
            has_close_squares = gap / rounding.root * (upper + lower) <= rounding.root
        if not bool(((upper == lower) | (is_close & (gap < np.inf)) | has_close_squares).all()):
            return False
    return True


def _items(backend: Backend, matrix: Array, n: int, strides: tuple[int, int], layout: int, top: float) -> Items:
    exponent = math.frexp(top)[1]
    limit = SAFE_EXPONENTS[matrix.dtype][1]
    scale = 2.0 ** (min(max(exponent, -limit), limit) - exponent)  # Sums and squares then stay in range.
    lookup = Lookup(matrix.ravel(), 0, *strides, scale, layout)
    positions = backend.np.arange(n, dtype=np.int32)[:, None]
    return MatrixItems(backend, lookup, positions, matrix.dtype, factors=(1 / scale, 1.0), ceiling=top * scale)


def called(arrays: Arrays, function: Callable[[Any, Any], Any], tables: list[Array]) -> list[Items]:
    """Returns the items under a callable. Within one table, a pair is asked for once if the answers fit the budget."""
    backend = arrays.backend
    dtype = np.result_type(*(table.dtype for table in tables))
    was_moved = arrays.was_moved  # The function expects rows as the caller holds them.

    def listed(table: Array) -> list[Any]:
        return list(backend.to_host(table)) if was_moved else [backend.leave(row) for row in table.copy()]

    def ask(rows: Array, columns: Array, *, upper: bool = False) -> Array:
        """Returns a block of distances, or with ``upper`` only those above its diagonal, in a row."""
        first, second = listed(rows), listed(columns)
        answers = (float(function(u, v)) for i, u in enumerate(first) for v in second[(i + 1) * upper :])
        values = np.fromiter(answers, dtype)
        low = values.min(initial=0)
        if not np.isfinite(values).all() or (low < -UNIT_ROUNDING and low < -rounding_in(values).entry):
            raise ValueError("The metric callable must return finite distances, but gave NaN, inf or a negative one.")
        return backend.np.asarray(values if upper else values.reshape(len(rows), -1))

    n = len(tables[0])
    if len(tables) == 1 and n * n * dtype.itemsize <= backend.budget():
        table = tables[0]
        condensed = backend.np.empty(n * (n - 1) // 2, dtype)
        # A block of the condensed matrix is known by its first entry, and this gives the row that it starts with.
        first_rows = {row * (2 * n - row - 1) // 2: row for row in even_bounds(n - 1, CALLED_ROWS)}

        def fill(begin: int, end: int, entries: Array) -> None:
            entries[:] = ask(table[first_rows[begin] : first_rows[end]], table[first_rows[begin] :], upper=True)

        fill_lines(backend, fill, list(first_rows), condensed, seconds=CALL_SECONDS * len(condensed), what="distances")
        return [_items(backend, condensed, n, (n, 1), CONDENSED, float(condensed.max()) if n > 1 else 0.0)]
    return [CallableItems(backend, table, dtype, measure=ask) for table in tables]
