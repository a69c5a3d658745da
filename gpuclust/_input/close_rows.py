"""Finds out whether a metric's map brings different rows so close that float32 would blur their distance.

That happens to rows far from the origin, such as times or map coordinates, and to those that share a sentinel such as
-9999. They may be a handful among millions, so every row is looked at. The cost is a pass over them, and one sort.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.dot_product_bounds import WIDE
from gpuclust._input.dense import FLOAT32, FLOAT64
from gpuclust._input.transforms import RowMap, row_products

CLOSE_DIRECTIONS = 1e-2
"""Rounding unit rows to float32 moves them by about 4e-8, which is 1e-5 of the square of this distance between two."""
CLOSE_POINTS = 1e-3
"""The same limit after an affine map. It is lower, because ordinary rows of few features come that much closer."""
SAMPLED_ROWS = 128
"""Where close rows are common, so few reveal them, and the tables are spared a map to float32 that would be wasted."""


def mapped_finely_enough(
    backend: Backend,
    tables: Sequence[Array],
    dtype: np.dtype,
    row_map: RowMap,
    map_tables: Callable[[np.dtype], list[Array]],
    closeness: float,
) -> tuple[list[Array], np.dtype]:
    """Returns ``map_tables(precision)``, which applies ``row_map``, and that precision: ``dtype`` if it will do.

    ``closeness`` is the least distance that float32 may hold, as a share of the mapped rows' length.
    """
    if dtype == FLOAT32:
        sample = np.concatenate([backend.to_host(table[:: ceil_div(len(table), SAMPLED_ROWS)]) for table in tables])
        close_in_sample = _close_pairs(np, [sample], [row_map(np, sample)], closeness, len(sample))
        if len(close_in_sample) == 0:
            mapped = map_tables(FLOAT32)
            sample_is_all = len(sample) == sum(map(len, tables))
            if sample_is_all or not _has_close_rows(backend, tables, mapped, closeness):
                return mapped, FLOAT32
            del mapped  # This makes room for the map to float64.
    return map_tables(FLOAT64), FLOAT64


def _has_close_rows(backend: Backend, tables: Sequence[Array], mapped: Sequence[Array], closeness: float) -> bool:
    """Tells whether two different rows are mapped close together, or among wide rows whether three are.

    Nearly every set of embeddings has lone close pairs, and they decide nothing. The distance of such a pair is right
    to 1e-9, and is compared only with far longer ones.
    """
    width = mapped[0].shape[1]
    keys = _close_pairs(backend.np, tables, mapped, closeness, backend.block_length(64 * width))
    if width < WIDE.start:
        return len(keys) > 0
    return bool((np.diff(backend.to_host(keys)) < closeness).any())


def _close_pairs(native: Any, tables: Sequence[Array], mapped: Sequence[Array], closeness: float, step: int) -> Array:
    """Returns the rising keys of the rows that differ from the next in key order, and yet are mapped close to it."""
    keys = native.concatenate([_keys(native, rows, closeness) for rows in mapped])
    order = keys.argsort()
    keys = keys.take(order)
    suspects = native.flatnonzero(native.diff(keys) < 2 * closeness)
    found = [keys[:0]]
    for begin in range(0, len(suspects), step):
        places = suspects[begin : begin + step]
        rows, next_rows = order.take(places), order.take(places + 1)
        points = _rows_at(native, mapped, rows)
        steps = _rows_at(native, mapped, next_rows) - points
        is_close = row_products(native, steps, steps) < closeness**2 * row_products(native, points, points)
        differ = _rows_at(native, tables, rows[is_close]) != _rows_at(native, tables, next_rows[is_close])
        found.append(keys.take(places[is_close][differ.any(axis=1)]))
    return native.concatenate(found)


def _keys(native: Any, rows: Array, closeness: float) -> Array:
    """Returns numbers in whose order close rows are neighbours, unless the edge of a cell happens to part them.

    Each third of the features is projected on an arbitrary direction. The first two projections choose a cell of a
    grid, and the last orders the rows within it. The closer two rows are, the less likely an edge lies between them.
    """
    width = rows.shape[1]
    direction = native.asarray(np.sin(np.arange(1.0, width + 1) ** 2), rows.dtype)[None, :]
    lengths = native.sqrt(row_products(native, rows, rows).astype(np.float64)) + 1e-300
    thirds = (slice(width * part // 3, width * (part + 1) // 3) for part in range(3))
    first, second, last = (row_products(native, rows[:, part], direction[:, part]) / lengths for part in thirds)
    cells = native.rint(first / (2 * closeness)) * 2**12 + native.rint(second / (2 * closeness))
    return cells * 2**6 + last + native.log(lengths)


def _rows_at(native: Any, tables: Sequence[Array], rows: Array) -> Array:
    """Takes rows from one or two tables as if they were joined, without that copy."""
    if len(tables) == 1:
        return tables[0].take(rows, axis=0)
    first, second = tables
    of_first = first.take(native.minimum(rows, len(first) - 1), axis=0)
    of_second = second.take(native.maximum(rows - len(first), 0), axis=0)
    return native.where((rows < len(first))[:, None], of_first, of_second)
