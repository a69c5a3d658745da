"""Product bounds on the CPU, as in ``kernels/sweep/products.cuh``; ``sweep/dot_product_bounds.py`` has the proof.

Codes are int16, so dot products are exact, and a vector unit does twice as many as in float32. They serve comparisons
only. For sums, floating-point products would be no quicker than direct differences where subtractions have units of
their own: on a Zen 5 core, six columns at a time, 126 billion float32 terms a second against 133, and OpenBLAS 112.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel, method
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    add_pair_products,
    bits,
    fma,
    load,
    maximum,
    prefetch,
    splat,
    store,
    to_real,
    total,
)
from gpuclust._engine.sweep.contract import Plan
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task, doubts
from gpuclust._engine.sweep.dot_product_bounds import Quantization
from gpuclust._engine.sweep.metrics import Products, QuantizedRows

LENGTH = 32_000
"""A row is scaled to this length before rounding, so that each code fits 16 bits and a dot product 32."""
ROUNDER = 1.5 * 2**52
"""Adding and subtracting it rounds to a whole number."""
STEP = 8
"""Dot products are taken with this many columns at a time."""


@kernel
def encode(data: Any, begin: int, end: int, quantization: Quantization, codes: QuantizedRows, line: Any) -> None:
    """Makes the codes of some rows. Word k of a row holds features k and k + half.

    ``line`` is work space: float64 zeros, one vector longer than a row.
    """
    d = quantization.n_features
    half = (quantization.n_features + 1) // 2
    for row in range(begin, end):
        for k in range(d):
            line[k] = np.float64(data[row * d + k]) - quantization.origin[k]
        squares = rests = norms = splat(line, 0)
        for k in range(0, d, LANES):
            squares = fma(load(line, k), load(line, k), squares)
        square = total(squares) + quantization.floor
        fits = square <= quantization.ceiling
        codes.scales[row] = np.sqrt(square) / LENGTH if fits else 1.0
        scale = np.float64(codes.scales[row])
        for k in range(0, d, LANES):
            exact = load(line, k) * (1 / scale) if fits else splat(line, 0)
            whole = (exact + ROUNDER) - ROUNDER
            rests = fma(exact - whole, exact - whole, rests)
            norms = fma(whole, whole, norms)
            store(line, k, whole)
        for k in range(half):
            codes.words[row * half + k] = (np.int32(line[k]) & 0xFFFF) | (np.int32(line[half + k]) << 16)
        norm = total(norms) * scale * scale
        rest = total(rests) * (2.01 / quantization.share) * scale * scale
        codes.norms[row] = norm
        codes.margins[row] = rest + quantization.per_norm * norm + quantization.floor if fits else np.inf


@inline
def dot_products(self: Products, at: int, width: int, listed: Any, place: int, dots: Any) -> None:
    """``dots[STEP][lane]``: from the packed rows at word ``at`` to the columns listed from ``place`` on."""
    words = self.columns.words
    c0, c1, c2, c3 = listed[place], listed[place + 1], listed[place + 2], listed[place + 3]
    c4, c5, c6, c7 = listed[place + 4], listed[place + 5], listed[place + 6], listed[place + 7]
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(words, 0)
    for k in range(width):
        prefetch(words, (c7 + 1) * width + STEP * k)
        a = load(self.rows.words, at + k * LANES)
        s0, s1 = add_pair_products(s0, a, words[c0 * width + k]), add_pair_products(s1, a, words[c1 * width + k])
        s2, s3 = add_pair_products(s2, a, words[c2 * width + k]), add_pair_products(s3, a, words[c3 * width + k])
        s4, s5 = add_pair_products(s4, a, words[c4 * width + k]), add_pair_products(s5, a, words[c5 * width + k])
        s6, s7 = add_pair_products(s6, a, words[c6 * width + k]), add_pair_products(s7, a, words[c7 * width + k])
    store(dots, 0, s0)
    store(dots, LANES, s1)
    store(dots, 2 * LANES, s2)
    store(dots, 3 * LANES, s3)
    store(dots, 4 * LANES, s4)
    store(dots, 5 * LANES, s5)
    store(dots, 6 * LANES, s6)
    store(dots, 7 * LANES, s7)


@inline
def bounds(self: Products, row: int, j: int, dots: Any) -> Any:
    """The least and the most that the raw distances from a vector of rows to column j can be."""
    rows, columns = self.rows, self.columns
    dots = to_real(rows.norms, dots) * (-2 * columns.scales[j])
    middle = fma(dots, load(rows.scales, row), load(rows.norms, row) + columns.norms[j])
    margin = load(rows.margins, row) + columns.margins[j]
    return maximum(middle - margin, 0) * self.below, (middle + margin) * self.above


@method
def screen(metric: Any, plan: Plan, reducer: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> int:
    """Leaves listed the columns that must be measured, says how many, and fills the rest of the tile with stand-ins."""
    return end - begin


@screen.of(Products)
def _screen_products(
    self: Products, plan: Plan, reducer: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int
) -> int:
    width = (plan.n_features + 1) // 2
    count = 0
    at = (task.group * plan.group_size + row - task.first_row) * width
    for first in range(begin, end, STEP):
        dot_products(self, at, width, scratch.listed, first - begin, scratch.dots)
        for j in range(first, min(first + STEP, end)):
            low, high = bounds(self, row, j, load(scratch.dots, (j - first) * LANES))
            store(scratch.tile, (j - begin) * LANES, low)
            scratch.listed[count] = j
            count += bits(doubts(reducer, task, scratch, row, j, low, high)) != 0
    return count
