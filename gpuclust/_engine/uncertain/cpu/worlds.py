"""Reaches over possible worlds. A lane owns one column object, and holds its squared reaches from one row object."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    bits,
    fma,
    load,
    maximum,
    minimum,
    narrow,
    select,
    splat,
    sqrt,
    store,
    widen,
)


def packed_objects(columns: np.ndarray) -> np.ndarray:
    """``[block][draw][feature][lane]``. The last object fills the spare lanes."""
    n_blocks = -(-len(columns) // LANES)
    padded = columns.take(np.arange(n_blocks * LANES), axis=0, mode="clip")
    return padded.reshape(n_blocks, LANES, *columns.shape[1:]).transpose(0, 2, 3, 1)


@inline
def _fill(rows: Any, sq_floors: Any, row: int, columns: Any, block: int, m: int, d: int, tile: Any) -> Any:
    """Writes the squared reaches, and returns their lowest and highest."""
    low, high = splat(tile, np.inf), splat(tile, 0)
    for a in range(m):
        for b in range(m):
            square = splat(tile, 0)
            for k in range(d):
                gap = load(columns, ((block * m + b) * d + k) * LANES) - rows[(row * m + a) * d + k]
                square = fma(gap, gap, square)
            square = maximum(square, sq_floors[(row * m + a) * m + b])
            store(tile, (a * m + b) * LANES, square)
            low, high = minimum(low, square), maximum(high, square)
    return low, high


@inline
def _mean_root(tile: Any, count: int, low: Any, high: Any) -> Any:
    """Kept between the extremes, so that equal values give that value however the sum was rounded."""
    total = widen(splat(tile, 0))
    for world in range(count):
        total = total + widen(sqrt(load(tile, world * LANES)))
    return minimum(maximum(narrow(tile, total / count), sqrt(low)), sqrt(high))


@inline
def _ranked(tile: Any, count: int, rank: int, sq_limit: float, low: Any, high: Any) -> Any:
    """Narrows a bracket of two values, with ``under`` values below it and ``upto`` not above, by interpolation."""
    under, upto = splat(tile, 0), splat(tile, count)
    while bits((low < high) & (low <= sq_limit)):
        pivot = minimum(fma(high - low, (rank - 0.5 - under) / (upto - under), low), sq_limit)
        pivot = select((low <= pivot) & (pivot < high), pivot, low)
        found, below, above = splat(tile, 0), low, high
        for world in range(count):
            value = load(tile, world * LANES)
            inside = value <= pivot
            found = select(inside, found + 1, found)
            below = select(inside, maximum(below, value), below)
            above = select(inside, above, minimum(above, value))
        enough = found >= rank
        low, high = select(enough, low, above), select(enough, below, high)
        under, upto = select(enough, under, found), select(enough, found, upto)
        low = select(upto == rank, high, low)
        high = select(under == rank - 1, low, high)
    return low


@kernel
def world_reaches(
    rows: Any,
    sq_floors: Any,
    columns: Any,
    n_columns: int,
    m: int,
    d: int,
    rank: int,
    sq_limit: float,
    begin: int,
    end: int,
    tile: Any,
    out: Any,
) -> None:
    for block in range((n_columns + LANES - 1) // LANES):
        for row in range(begin, end):
            low, high = _fill(rows, sq_floors, row, columns, block, m, d, tile)
            if rank:
                store(tile, 0, sqrt(_ranked(tile, m * m, rank, sq_limit, low, high)))
            else:
                store(tile, 0, _mean_root(tile, m * m, low, high))
            for lane in range(min(LANES, n_columns - block * LANES)):
                out[row * n_columns + block * LANES + lane] = tile[lane]
