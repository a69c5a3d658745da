"""For wide Euclidean rows, dot products of 16-bit codes bound each raw distance from both sides.

A sweep asks the reducer whether it *doubts* a pair, that is, whether two values between the bounds could make it act
differently. If so, the pair is measured directly; if not, the lower bound stands in for it. So every comparison comes
out as in the dense sweep. Codes that are *split* into two parts are fine enough for sums, which then keep the product's
own value where the bounds are close, and doubt it elsewhere.

The bound. A row, less a common origin, is a scale of its own times a vector of codes, plus a rest of length r. Let D be
the distance between rows a and b, and x that between their coded parts, whose squared lengths are n_a and n_b.

1. By the triangle inequality, |D - x| <= r_a + r_b =: r. For any share e, 2 x r <= e x^2 + r^2 / e, and so
   (1 - e) (x^2 - r^2 / e) <= D^2 <= (1 + e) (x^2 + r^2 / e), where r^2 <= 2 r_a^2 + 2 r_b^2.
2. The sweep computes x^2 as q = n_a + n_b - 2 s_a s_b (codes_a . codes_b). Let the dot product err by at most t times
   the product of the two lengths, of which twice is at most n_a + n_b. The other steps are worth 8 roundings of
   n_a + n_b at most, each by u, half the working precision's epsilon. So |q - x^2| <= (t + 8 u) (n_a + n_b).
3. The dense sweep's raw distance is within (d + 2) u of D^2, relatively and to first order. Squares that underflow or
   are flushed, there or here, each lose less than the smallest normal number.

So with a *margin* per row, m = 2 r^2 / e + (t + 8 u) n + 2 d tiny, the raw distance lies between
``below * (q - m_a - m_b)`` and ``above * (q + m_a + m_b)``. Each r is measured, in float64. The origin is a median and
the scales are per row, so neither an offset nor an outlier widens the bounds of the other rows.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array, Flag, Reals
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import Products, QuantizedRows, SquaredEuclidean

WIDE = range(32, 2**15)
"""Rows are wide with this many features. With fewer, measuring costs no more; with more, the bounds decide little."""
PADDING = 64
"""Per-row terms repeat their last entry this often, so that a tile can read past the end."""


class Quantization(NamedTuple):
    """How to round rows to codes. A row whose squared length exceeds ``ceiling`` gets zeros and an infinite margin."""

    origin: Reals
    # A margin is 2.01 r^2 / share + per_norm n + floor. The 0.01 covers the rounding of r, and the floor underflow.
    share: float
    per_norm: float
    floor: float
    ceiling: float
    n_features: int
    split: Flag


class Quantizer(Protocol):
    """Rounds rows to codes, and knows how far their products can err. Each back end has one."""

    np: Any

    def share(self, n_features: int, *, split: bool) -> float:
        """The e of the bound. Any is right, and the best is near the ratio of r to x."""

    def error(self, n_features: int, *, split: bool) -> float:
        """The t of the bound."""

    def encode(self, data: Array, quantization: Quantization) -> QuantizedRows:
        """Returns the codes of the rows."""


class QuantizedTable:
    """A table with its codes. Another table is coded about the same origin, to be measured against it."""

    def __init__(self, quantizer: Quantizer, data: Array, *, split: bool = False) -> None:
        n, d = data.shape
        limits = np.finfo(data.dtype)
        sample = quantizer.np.sort(data[:: max(1, n // 63)], axis=0)
        self.quantization = Quantization(
            origin=sample[len(sample) // 2].copy(),
            share=quantizer.share(d, split=split),
            # Norms are summed in float64, where that of half-precision codes is not exact.
            per_norm=quantizer.error(d, split=split) + 4 * float(limits.eps) + d * 2.0**-53,
            floor=2 * d * float(limits.tiny),
            ceiling=float(limits.max) / 64,
            n_features=d,
            split=int(split),
        )
        self.codes = quantizer.encode(data, self.quantization)
        # Sums are held against the true distance, and comparisons against the dense sweep's.
        self._rounding = (2 if split else d + 8) * float(limits.eps)

    def products(self, rows: QuantizedRows, columns: QuantizedRows) -> Products:
        """Returns the metric for a sweep over rows and columns with these codes."""
        share = self.quantization.share
        rounding = self._rounding
        return Products(
            rows, columns, (1 - share) * (1 - rounding), (1 + share) * (1 + rounding), self.quantization.split
        )


def is_wide(items: Items) -> bool:
    return isinstance(items.metric, SquaredEuclidean) and items.n_features in WIDE


def products_for(quantizer: Quantizer, rows: Items, columns: Items, *, split: bool = False) -> Products:
    """Returns the metric with codes. The columns keep theirs, as rounds of searches bring new rows to the same ones."""
    table = columns.remember(f"codes, {split=}", lambda: QuantizedTable(quantizer, columns.data, split=split))
    return table.products(
        table.codes if rows is columns else quantizer.encode(rows.data, table.quantization), table.codes
    )


def empty_codes(native: Any, words: Array, n: int, dtype: np.dtype) -> QuantizedRows:
    """Returns codes with these words, and padded room for the terms of n rows."""
    return QuantizedRows(words, *native.empty((3, ceil_div(n, PADDING) * PADDING + PADDING), dtype))
