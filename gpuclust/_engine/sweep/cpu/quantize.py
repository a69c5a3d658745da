"""When the CPU takes products, and the codes that it makes for them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.device.cpu.lanes import LANES
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.cpu.threads import in_ranges
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.contract import Tiling
from gpuclust._engine.sweep.cpu import dot_product_bounds as products
from gpuclust._engine.sweep.cpu.packing import pack_rows
from gpuclust._engine.sweep.dot_product_bounds import Quantization, empty_codes, is_wide, products_for
from gpuclust._engine.sweep.metrics import Metric, QuantizedRows, WideEuclidean
from gpuclust._engine.sweep.pairs import Pairs
from gpuclust._engine.sweep.traits import ProductUse, product_use


class CpuQuantizer:
    np: Any = np
    fewest = 256, 2048
    """From this many rows and columns on, products repay their codes, at 128 float32 features and without a tree."""

    def share(self, n_features: int, *, split: bool) -> float:
        return math.sqrt(n_features) / products.LENGTH  # a rest is about 0.29 of this, relative to its row

    def error(self, n_features: int, *, split: bool) -> float:
        return 0.0

    def encode(self, data: Array, quantization: Quantization) -> QuantizedRows:
        n, d = data.shape
        codes = empty_codes(np, np.empty((n, (d + 1) // 2), np.int32), n, data.dtype)
        structs = marshal(quantization, data.dtype), marshal(codes, data.dtype)
        in_ranges(lambda begin, end: products.encode(data, begin, end, *structs, aligned(d + LANES, "f8")), n, d)
        for terms in codes[1:]:
            terms[n:] = terms[n - 1]
        return codes


QUANTIZER = CpuQuantizer()


def fastest_form(pairs: Pairs, reducer: Any, row_bounds: Array, tiling: Tiling) -> Metric:
    """Returns the metric of narrow rows, and for wide ones products where they pay or else the wide tile."""
    rows, columns = pairs.rows, pairs.columns
    if not is_wide(columns):
        return rows.metric
    if not (product_use(reducer) is ProductUse.COMPARES and _products_pay(pairs)):
        return WideEuclidean()
    both = products_for(QUANTIZER, rows, columns)
    return both._replace(rows=packed(both.rows, row_bounds, tiling))


def packed(codes: QuantizedRows, row_bounds: Array, tiling: Tiling) -> QuantizedRows:
    """The codes in the layout of a sweep's rows."""
    return codes._replace(words=pack_rows(codes.words, row_bounds, tiling.group_size))


def _products_pay(pairs: Pairs) -> bool:
    """Products save three times as much in float64. A tree leaves fewer pairs, and those are most often in doubt."""
    rows, columns = QUANTIZER.fewest
    gain = (3 if pairs.rows.dtype == np.float64 else 1) * min(pairs.columns.n_features / 128, 1)
    return len(pairs.rows) * gain >= rows and len(pairs.columns) * gain >= columns * (16 if pairs.tree else 1)
