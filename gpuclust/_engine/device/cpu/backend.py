"""The back-end operations as Numba calls on threads."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import array_api_compat.numpy
import numpy as np

from gpuclust._engine.device.base import Backend, Extent
from gpuclust._engine.device.cpu import passes
from gpuclust._engine.device.cpu.lanes import LANES
from gpuclust._engine.device.cpu.memory import HostMemory, aligned
from gpuclust._engine.device.cpu.symmetry import agrees_with_transpose
from gpuclust._engine.device.cpu.threads import in_ranges, mapped
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array


class CpuBackend(HostMemory, Backend):
    np = np
    xp = array_api_compat.numpy
    device = "cpu"
    is_gpu = False
    seconds_per_work = 2e-11  # It is a rule of thumb, and an AVX2 core takes up to twice as long in float32.

    def to_host(self, array: Array) -> Array:
        return array

    def map(self, function: Callable[[Any], Any], pieces: Iterable[Any]) -> list[Any]:
        return mapped(function, pieces)

    def ordering_pays(self, n_rows: int, n_columns: int, n_features: int) -> bool:
        return min(n_rows, n_columns) >= 1024

    def extent(self, data: Array) -> Extent:
        n, d = data.shape
        width = ceil_div(128, d) * d  # several narrow rows to a line, so that the loop vectorises

        def part(begin: int, end: int) -> Array:
            found = np.full((3, width), [[np.inf], [-np.inf], [np.inf]], data.dtype)
            passes.extent(data[begin:end], (end - begin) * d, width, *found)
            return found.reshape(3, -1, d)

        parts = in_ranges(part, n, ceil_div(d, 2))  # A value costs so little that the ranges are twice as long.
        low, high, tiny = np.concatenate(parts, axis=1).astype(np.float64)
        return Extent(low.min(axis=0), high.max(axis=0), tiny.min(axis=0))

    def is_symmetric(self, matrix: Array, slack: float, share: float) -> bool:
        n = len(matrix)

        def part(begin: int) -> bool:
            tile = aligned(4 * LANES**2, matrix.dtype)
            return agrees_with_transpose(matrix, n, begin, min(begin + 256, n), slack, share, tile)

        return all(self.map(part, range(0, n, 256)))

    def group_counts(self, groups: Array, n_groups: int) -> Array:
        return np.bincount(groups, minlength=n_groups).astype(np.float64)

    def group_totals(
        self,
        values: Array,
        groups: Array,
        n_groups: int,
        weights: Array | None = None,
        origins: Array | None = None,
        bounds: Any = None,
    ) -> Array:
        n, width = values.shape
        origins = np.zeros((n_groups, width)) if origins is None else origins
        scales = (np.empty(0), False) if weights is None else (weights, True)

        def part(begin: int, end: int) -> Array:
            totals = np.zeros((n_groups, width))
            passes.group_totals(values, begin, end, width, groups, *scales, origins, totals)
            return totals

        whole = bounds is not None or n_groups * width > 2**15
        return part(0, n) if whole else np.sum(in_ranges(part, n, width), axis=0)

    def sq_residuals(self, values: Array, groups: Array, origins: Array, shifts: Array) -> Array:
        n, width = values.shape
        out = np.empty(len(values))
        in_ranges(lambda a, b: passes.sq_residuals(values, a, b, width, groups, origins, shifts, out), n, width)
        return out


CPU = CpuBackend()
