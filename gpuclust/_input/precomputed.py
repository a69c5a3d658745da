"""Distances that are read and not computed: precomputed matrices and callables."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import CONDENSED, DIRECTED, RECTANGLE, SYMMETRIC, Blocks, Lookup
from gpuclust._engine.sweep.remote import even_bounds, fill_lines
from gpuclust._input.arrays import Arrays
from gpuclust._input.dense import SAFE_EXPONENTS, check_table, finite_extent, precision_of
from gpuclust._input.devices import is_sparse

ROUNDING = 1e-5
"""Ten times the error of ``1 - U @ U.T`` on float32 unit rows."""
CALL_SECONDS, CALLED_ROWS = 2e-6, 32
"""About the least that a callable takes for a pair, and the rows whose pairs are asked for together."""


def read_matrix(arrays: Arrays, X: Any, n_columns: int | None, *, directed: bool) -> list[Items]:
    """The items of a square or condensed matrix, or given ``n_columns`` the rows and the columns of a rectangle."""
    if is_sparse(X):
        raise ValueError(
            "X is sparse, but here metric='precomputed' needs every distance; only DBSCAN, OPTICS and HDBSCAN take a "
            "neighbour graph. Pass a dense matrix, or the sparse rows themselves with their metric."
        )
    backend, matrix = arrays.backend, arrays.native(X, "X")
    condensed = matrix.ndim == 1 and n_columns is None
    shape = (_condensed_size(len(matrix)),) * 2 if condensed else _shape(matrix, n_columns)
    transposed = matrix.flags.f_contiguous and not matrix.flags.c_contiguous
    stored = backend.converted(matrix.T if transposed else matrix, precision_of(matrix))
    low = top = 0.0
    if stored.size:
        extent = finite_extent(backend, stored.reshape(len(stored), -1), "X")
        low, top = float(extent.low.min()), float(extent.high.max())
    slack = min(ROUNDING, 1e-3 * max(top, 0.0))  # it must not grow with huge entries that stand for "no route"
    if low < -slack:
        raise ValueError(f"Negative values in data: X is a precomputed distance matrix, but has the entry {low:g}.")
    layout = CONDENSED if condensed else RECTANGLE
    if not condensed and n_columns is None:
        if (diagonal := float(abs(stored.diagonal()).max())) > slack:
            raise ValueError(
                f"X is a precomputed distance matrix, but has {diagonal:g} on its diagonal. "
                "Turn similarities into distances first."
            )
        layout = SYMMETRIC if backend.is_symmetric(stored, slack, ROUNDING) else DIRECTED
        if layout == DIRECTED and not directed:
            raise ValueError(
                "X is a precomputed matrix that is not symmetric, as this method needs; use (X + X.T) / 2."
            )
    strides = (1, shape[0]) if transposed else (shape[1], 1)
    return [_items(backend, stored, n, strides, layout, top) for n in (shape if n_columns else shape[:1])]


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


def _items(backend: Backend, matrix: Any, n: int, strides: tuple[int, int], layout: int, top: float) -> Items:
    exponent, limit = math.frexp(top)[1], SAFE_EXPONENTS[matrix.dtype][1]
    scale = 2.0 ** (min(max(exponent, -limit), limit) - exponent)  # so that sums and squares stay in range
    lookup = Lookup(matrix.ravel(), 0, *strides, scale, layout)
    positions = backend.np.arange(n, dtype=np.int32)[:, None]
    return Items(backend, lookup, positions, matrix.dtype, factors=(1 / scale, 1.0), ceiling=top * scale)


def called(arrays: Arrays, function: Callable[[Any, Any], Any], tables: list[Any]) -> list[Items]:
    """Items under a callable. Within one table, each pair is asked for once if the answers fit the budget."""
    backend = arrays.backend
    dtype = np.result_type(*(table.dtype for table in tables))
    on_host = arrays.was_moved  # The function expects rows as the caller holds them.

    def listed(table: Any) -> list[Any]:
        return list(backend.to_host(table)) if on_host else [backend.leave(row) for row in table.copy()]

    def ask(rows: Any, columns: Any, *, upper: bool = False) -> Any:
        first, second = listed(rows), listed(columns)
        answers = (float(function(u, v)) for i, u in enumerate(first) for v in second[(i + 1) * upper :])
        values = np.fromiter(answers, dtype)
        if not (np.isfinite(values).all() and values.min(initial=0) >= -ROUNDING):
            raise ValueError("The metric callable must return finite distances, but gave NaN, inf or a negative one.")
        return backend.np.asarray(values if upper else values.reshape(len(rows), -1))

    n = len(tables[0])
    if len(tables) == 1 and n * n * dtype.itemsize <= backend.budget():
        table, condensed = tables[0], backend.np.empty(n * (n - 1) // 2, dtype)
        first_rows = {row * (2 * n - row - 1) // 2: row for row in even_bounds(n - 1, CALLED_ROWS)}

        def fill(begin: int, end: int, entries: Any) -> None:
            entries[:] = ask(table[first_rows[begin] : first_rows[end]], table[first_rows[begin] :], upper=True)

        fill_lines(backend, fill, list(first_rows), condensed, seconds=CALL_SECONDS * len(condensed), what="distances")
        return [_items(backend, condensed, n, (n, 1), CONDENSED, float(condensed.max()) if n > 1 else 0.0)]
    return [Items(backend, Blocks(ask), table, dtype) for table in tables]
