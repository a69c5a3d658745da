"""The back-end operations as kernel launches."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from gpuclust._engine.device.base import Backend, Extent
from gpuclust._engine.device.costs import pair_work
from gpuclust._engine.device.cuda.launch import Runtime, launch
from gpuclust._engine.device.indexing import cut_runs
from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.vectors import sort_by_group

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
RUN = 64
"""Rows that one thread adds up in ``group_totals``."""


class CudaBackend(Backend):
    name = "GPU"
    is_gpu = True
    seconds_per_work = 1e-13
    block_bytes = 2**29
    tasks_in_flight = 2**11

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.np, self.xp, self.device = runtime.np, runtime.xp, runtime.device

    def __reduce__(self) -> tuple[Any, ...]:
        return CudaBackend, (self.runtime,)

    def synchronize(self) -> None:
        self.runtime.synchronize()

    def activated(self) -> Any:
        return self.runtime.activated()

    def to_host(self, array: Array) -> np.ndarray:
        return self.runtime.to_host(array)

    def total_memory(self) -> int:
        return self.runtime.total_memory()

    def has_room(self, n_bytes: int) -> bool:
        return self.runtime.has_room(n_bytes)

    def map(self, function: Callable[[Any], Any], pieces: Iterable[Any]) -> list[Any]:
        return [function(piece) for piece in pieces]

    def ordering_pays(self, n_rows: int, n_columns: int, n_features: int) -> bool:
        return min(n_rows, n_columns) >= 4096 and n_rows * n_columns * pair_work(n_features) >= 3e10

    def _launch(
        self, file: str, kernel: str, n_threads: int, *args: Any, T: np.dtype = FLOAT32, **settings: Any
    ) -> None:
        launch(self.runtime, (file,), kernel, n_threads, *args, T=T, **settings)

    def extent(self, data: Array) -> Extent:
        n, d = data.shape
        lanes = max(1, min(n // 16, 2**16 // d))
        patterns = self.np.zeros((3, d), np.uint64)
        self._launch("common/extent.cu", "extent", lanes * d, data, n, d, lanes, patterns, T=data.dtype)
        bits, sign = self.to_host(patterns), np.uint64(2**63)
        bits[::2] = ~bits[::2]
        return Extent(*np.where(bits & sign, bits ^ sign, ~bits).view(np.float64))

    def is_symmetric(self, matrix: Array, slack: float, share: float) -> bool:
        side = math.isqrt(self.block_length(4 * matrix.itemsize))
        spans = [slice(start, start + side) for start in range(0, len(matrix), side)]
        blocks = ((matrix[i, j], matrix[j, i].T) for i, j in combinations_with_replacement(spans, 2))
        return all(bool((abs(a - b) <= slack + share * abs(a)).all()) for a, b in blocks)

    def group_counts(self, groups: Array, n_groups: int) -> Array:
        # Without weights CuPy keeps a histogram per thread block, which takes gigabytes for many groups.
        weights = None if n_groups <= 2**12 else self.np.ones(len(groups))
        return self.np.bincount(groups, weights, minlength=n_groups).astype(np.float64)

    def group_totals(
        self,
        values: Array,
        groups: Array,
        n_groups: int,
        weights: Array = None,
        origins: Array = None,
        bounds: Any = None,
    ) -> Array:
        order, bounds = sort_by_group(self, groups, n_groups) if bounds is None else (None, bounds)
        width = values.shape[1]
        while True:  # each round leaves one total per run of a group's rows
            last = np.diff(bounds).max() <= RUN
            pieces, owners = (bounds, None) if last else cut_runs(bounds, RUN)
            totals = self.np.empty((len(pieces) - 1, width))
            args = values, width, order, self.np.asarray(pieces), weights, origins, groups, totals.size, totals
            self._launch("common/groups.cu", "run_totals", totals.size, *args, T=values.dtype)
            if owners is None:
                return totals
            values, bounds = totals, np.searchsorted(owners, np.arange(n_groups + 1))
            order = weights = origins = None

    def sq_residuals(self, values: Array, groups: Array, origins: Array, shifts: Array) -> Array:
        out = self.np.empty(len(values))
        args = values, len(out), values.shape[1], groups, origins, shifts, out
        self._launch("common/groups.cu", "sq_residuals", len(out), *args, T=values.dtype)
        return out


@cache
def cupy_backend(device_id: int) -> CudaBackend:
    from gpuclust._engine.device.cuda.runtime import CupyRuntime

    return CudaBackend(CupyRuntime(device_id))


def current_runtime() -> Runtime:
    import cupy

    return cupy_backend(cupy.cuda.Device().id).runtime
