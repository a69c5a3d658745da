"""Compares a matrix with its transpose, in squares that fit the cache."""

from __future__ import annotations

from typing import Any

from gpuclust._engine.device.cpu.jit import kernel
from gpuclust._engine.device.cpu.lanes import LANES, prefetch

AHEAD = 8
"""While one line is read, the one this many lines ahead is fetched into the cache."""


@kernel
def agrees_with_transpose(values: Any, n: int, begin: int, end: int, slack: float, share: float, tile: Any) -> bool:
    """Checks lines ``begin`` to ``end`` of a square, from the diagonal on. ``tile`` holds ``4 * LANES ** 2`` values."""
    side = 2 * LANES
    n_apart = 0
    for top in range(begin, end, side):
        height = min(side, end - top)
        for left in range(top, n, side):
            width = min(side, n - left)
            for j in range(width):
                for i in range(0, side + 1, 8):
                    prefetch(values, (left + j + AHEAD) * n + top + i)
                for i in range(height):
                    tile[i * side + j] = values[(left + j) * n + top + i]
            for i in range(height):
                for j in range(0, side, 8):
                    prefetch(values, (top + i) * n + left + side + j)
                for j in range(width):
                    entry = values[(top + i) * n + left + j]
                    n_apart += abs(entry - tile[i * side + j]) > slack + share * abs(entry)
    return n_apart == 0
