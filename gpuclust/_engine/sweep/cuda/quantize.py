"""When a GPU bounds the distances of wide rows by dot products, and the half-precision codes that it multiplies."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.cuda.launch import WARP, prepared
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.contract import Tiling
from gpuclust._engine.sweep.dot_product_bounds import Quantization, empty_codes, is_wide, products_for
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import Metric, QuantizedRows
from gpuclust._engine.sweep.pairs import Pairs
from gpuclust._engine.sweep.traits import ProductUse, product_use, traits_of

CHUNK = 32
"""The features whose codes a quad of lanes loads at once. A row's last chunk is padded with zeros."""


class CudaQuantizer:
    fewest = 128, 1024
    """The rows and the columns from which products repay their codes. Both figures are guesses."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.np = backend.np

    def share(self, n_features: int, *, split: bool) -> float:
        return 2.0**-21 if split else 2.0**-11

    def error(self, n_features: int, *, split: bool) -> float:
        """Tensor cores multiply exactly, but truncate as they add, in blocks of 8 terms or more.

        Each term, the sum so far and the result are allowed to lose 2^-23 of the largest: 40 u for 16 features. With
        split codes that sum starts from 0, its rounded addition costs u, and the second parts cost 2 u in the sum and
        4 u for their own product, which is left out.
        """
        steps = 2 * ceil_div(n_features, CHUNK)
        return (46 + steps if split else 40 * steps) * 2.0**-24 * (1 + 2**-6)

    def encoder(self, data: Array, quantization: Quantization) -> tuple[QuantizedRows, Callable[[], None]]:
        """Room for the codes, and a launch that makes them from what the data holds at the time."""
        n_parts = 2 if quantization.split else 1
        words_per_row = n_parts * ceil_div(quantization.n_features, CHUNK) * CHUNK // 2  # a word holds two codes
        n_padded = ceil_div(len(data), WARP) * WARP
        codes = empty_codes(self.np, self.np.empty(n_padded * words_per_row, np.int32), len(data), data.dtype)
        args = data, len(data), n_padded, quantization, codes
        return codes, prepared("sweep/encode.cu", "encode", n_padded, *args, T=data.dtype)

    def encode(self, data: Array, quantization: Quantization) -> QuantizedRows:
        codes, fill = self.encoder(data, quantization)
        fill()
        return codes

    def tiling(self, reducer: type, items: Items) -> Tiling | None:
        """The shape of a sweep that may take products, or None for one that will not."""
        traits = traits_of(reducer)
        if traits.products is None or not self._serves(items):
            return None
        return Tiling(WARP, 128, traits.gpu.n_tasks, WARP, 2)

    def fastest_form(self, pairs: Pairs, reducer: Any) -> Metric:
        rows, columns = pairs.rows, pairs.columns
        use = product_use(reducer)
        split = rows.dtype == np.float32 and use is ProductUse.SUMS_ROOTS
        if self._serves(columns) and len(rows) >= self.fewest[0] and (split or use is ProductUse.COMPARES):
            return products_for(self, rows, columns, split=split)
        return rows.metric

    def _serves(self, columns: Items) -> bool:
        return self.backend.has_tensor_cores and is_wide(columns) and len(columns) >= self.fewest[1]
