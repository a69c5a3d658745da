"""When the CPU takes products, and the codes that it makes for them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuclust._engine.contract import Tiling
from gpuclust._engine.cpu import products
from gpuclust._engine.cpu.backend import CPU, _aligned
from gpuclust._engine.cpu.jit import marshal
from gpuclust._engine.cpu.lanes import LANES
from gpuclust._engine.metrics import Metric
from gpuclust._engine.products import Codes, Coding, WideEuclidean, empty_codes, is_wide, only_compares, products_for
from gpuclust._engine.structs import Array
from gpuclust._engine.sweep import Sweep


class CpuCoder:
    np: Any = np
    fewest = 256, 2048
    """The rows and the columns from which products repay their codes, at 128 float32 features and without a tree."""

    def share(self, n_features: int, *, split: bool) -> float:
        return math.sqrt(n_features) / products.LENGTH  # a rest is about 0.29 of this, relative to its row

    def error(self, n_features: int, *, split: bool) -> float:
        return 0.0

    def encode(self, data: Array, coding: Coding) -> Codes:
        n, d = data.shape
        codes = empty_codes(np, np.empty((n, (d + 1) // 2), np.int32), n, data.dtype)
        structs = marshal(coding, data.dtype), marshal(codes, data.dtype)
        CPU._in_ranges(lambda begin, end: products.encode(data, begin, end, *structs, _aligned(d + LANES, "f8")), n, d)
        for terms in codes[1:]:
            terms[n:] = terms[n - 1]
        return codes


CODER = CpuCoder()


def fastest_form(sweep: Sweep, reducer: Any) -> Metric:
    rows, columns = sweep.pairs.rows, sweep.pairs.columns
    if not is_wide(columns):
        return rows.metric
    if not (only_compares(reducer) and _products_pay(sweep)):
        return WideEuclidean()
    both = products_for(CODER, rows, columns)
    return both._replace(rows=packed(both.rows, sweep.row_bounds, sweep.tiling))


def packed(codes: Codes, row_bounds: Array, tiling: Tiling) -> Codes:
    """The codes in the layout of a sweep's rows."""
    return codes._replace(words=CPU.pack(codes.words, row_bounds, codes.words, tiling)[0])


def _products_pay(sweep: Sweep) -> bool:
    """They save three times as much in float64. A tree leaves fewer pairs, and those are the most often in doubt."""
    rows, columns = CODER.fewest
    gain = (3 if sweep.dtype == np.float64 else 1) * min(sweep.pairs.columns.n_features / 128, 1)
    return sweep.n_rows * gain >= rows and sweep.n_columns * gain >= columns * (16 if sweep.pairs.tree else 1)
