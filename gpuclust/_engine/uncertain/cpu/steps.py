"""The steps on uncertain objects as Numba calls on threads."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.cpu.lanes import LANES
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.cpu.threads import in_ranges, mapped
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.uncertain.cpu.grid_density import grid_density
from gpuclust._engine.uncertain.cpu.log_density import log_density
from gpuclust._engine.uncertain.cpu.sparse_product import sparse_product
from gpuclust._engine.uncertain.cpu.worlds import packed_objects, world_reaches
from gpuclust._engine.uncertain.kde import Entries, Estimates, GridDensity, LogDensity, SparseProduct
from gpuclust._engine.uncertain.worlds import Worlds


class CpuCloudSteps:
    piece_length = 1024

    def world_reaches(self, worlds: Worlds) -> Array:
        rows, columns, sq_floors, rank, sq_limit = worlds
        (n, m, d), lanes = rows.shape, packed_objects(columns)
        packed, out = aligned(lanes.size, rows.dtype), np.empty((n, len(columns)), rows.dtype)
        packed.reshape(lanes.shape)[...] = lanes
        args, begun = (rows, sq_floors, packed, len(columns), m, d, rank, sq_limit), 0

        def part(begin: int, end: int) -> None:
            nonlocal begun
            begun = begin
            world_reaches(*args, begin, end, aligned(m * m * LANES, rows.dtype), out)

        with _progress.stage("possible worlds", lambda: begun, n):
            in_ranges(part, n, ceil_div(len(lanes) * LANES * m * m * (d + 16), 256))
        return out

    def log_density(self, rows: Estimates, columns: Estimates, job: LogDensity, starts: Any, bounds: Any) -> None:
        log_density(mapped, rows, columns, job, starts, bounds)

    def grid_density(self, columns: Estimates, job: GridDensity) -> None:
        grid_density(columns, job)

    def sparse_product(self, rows: Entries, lists: Entries, job: SparseProduct) -> None:
        sparse_product(rows, lists, job)
