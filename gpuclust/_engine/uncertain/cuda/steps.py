"""The steps on uncertain objects as kernel launches."""

from __future__ import annotations

from typing import Any

from gpuclust import _progress
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.cuda.launch import Runtime, launch
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.cuda.tiling import WARP
from gpuclust._engine.uncertain.cuda import kde as estimates
from gpuclust._engine.uncertain.kde import Entries, Estimates, GridDensity, LogDensity, SparseProduct
from gpuclust._engine.uncertain.worlds import Worlds


class CudaCloudSteps:
    piece_length = 64

    def __init__(self, backend: Backend, runtime: Runtime) -> None:
        self.backend, self.runtime, self.np = backend, runtime, runtime.np

    def world_reaches(self, worlds: Worlds) -> Array:
        rows, columns, sq_floors, rank, sq_limit = worlds
        (n, m, d), kind = rows.shape, rows.dtype
        out, across = self.np.empty((n, len(columns)), kind), self.np.ascontiguousarray(columns.transpose(1, 2, 0))
        step = min(out.size, max(self.backend.block_length(m * m * kind.itemsize), WARP))
        work = self.np.empty(step * m * m if rank else 0, kind)
        args = rows, sq_floors, across, len(columns), m, d, rank, kind.type(sq_limit)
        for number, first in enumerate(_progress.each(range(0, out.size, step), "possible worlds"), 1):
            count = min(step, out.size - first)
            launch(
                self.runtime, ("uncertain/worlds.cu",), "world_reaches", count, *args, first, count, work, out, T=kind
            )
            if number % ceil_div(1024, d + 16) == 0:  # so that Ctrl-C is heard
                self.runtime.synchronize()
        return out

    def log_density(self, rows: Estimates, columns: Estimates, job: LogDensity, starts: Any, bounds: Any) -> None:
        estimates.log_density(self.runtime, rows, columns, job, starts, bounds)

    def grid_density(self, columns: Estimates, job: GridDensity) -> None:
        estimates.grid_density(self.runtime, columns, job)

    def sparse_product(self, rows: Entries, lists: Entries, job: SparseProduct) -> None:
        estimates.sparse_product(self.runtime, rows, lists, job)
