"""Linear passes over rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu import lanes
from gpuclust._engine.device.cpu.jit import kernel
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    absolute,
    fma,
    is_single,
    load,
    maximum,
    minimum,
    prefetch,
    select,
    splat,
    store,
    widen,
)

LINES = 4
"""``extent`` folds this many lines in registers before it stores a result."""
AHEAD = 1024
"""It fetches values this far beyond its next block into the cache."""


@kernel
def extent(data: Any, size: int, width: int, low: Any, high: Any, tiny: Any) -> None:
    """Updates the lowest, highest and smallest non-zero value of each place in a line. A NaN makes ``high`` infinite.

    The ``size`` values are read as lines of ``width``, which is at least one vector.
    """
    whole = size - size % (LINES * width)
    for block in range(0, whole, LINES * width):
        for first in range(0, width, LANES):
            k = min(first, width - LANES)
            lows = load(low, k)
            highs = load(high, k)
            tinies = load(tiny, k)
            for line in range(LINES):
                values = load(data, block + line * width + k)
                for part in range(0, LANES, 16 if is_single(data) else 8):
                    prefetch(data, block + LINES * (width + first) + line * LANES + part + AHEAD)
                lows, highs = minimum(values, lows), select(values == values, maximum(values, highs), np.inf)
                tinies = select(values == 0, tinies, minimum(absolute(values), tinies))
            store(low, k, lows)
            store(high, k, highs)
            store(tiny, k, tinies)
    for line in range(whole, size, width):
        for k in range(min(width, size - line)):
            value = data[line + k]
            magnitude = abs(value) if value != 0 else tiny[k]
            low[k] = value if value < low[k] else low[k]
            high[k] = value if value > high[k] else high[k] if value == value else np.inf
            tiny[k] = magnitude if magnitude < tiny[k] else tiny[k]


@kernel
def group_totals(
    values: Any, begin: int, end: int, width: int, groups: Any, weights: Any, weighted: bool, origins: Any, totals: Any
) -> None:
    """Adds rows ``begin`` to ``end`` to the totals that ``Backend.group_totals`` describes."""
    for row in range(begin, end):
        line = groups[row] * width
        weight = weights[row] if weighted else 1.0
        for k in range(width):
            totals[line + k] += weight * (values[row * width + k] - origins[line + k])


@kernel
def sq_residuals(
    values: Any, begin: int, end: int, width: int, groups: Any, origins: Any, shifts: Any, out: Any
) -> None:
    """Writes ``Backend.sq_residuals`` of rows ``begin`` to ``end``."""
    for row in range(begin, end):
        line = groups[row] * width
        squares = splat(out, 0)
        whole = width - width % LANES
        for k in range(0, whole, LANES):
            gaps = widen(load(values, row * width + k)) - load(origins, line + k) - load(shifts, line + k)
            squares = fma(gaps, gaps, squares)
        total = lanes.total(squares) if whole else 0.0
        for k in range(whole, width):
            gap = values[row * width + k] - origins[line + k] - shifts[line + k]
            total += gap * gap
        out[row] = total
