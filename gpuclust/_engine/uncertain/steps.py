"""The compiled steps on uncertain objects. ``estimates`` and ``worlds`` state what they compute."""

from __future__ import annotations

from typing import Any, Protocol

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.uncertain.kde import Entries, Estimates, GridDensity, LogDensity, SparseProduct


class CloudSteps(Protocol):
    """What each back end implements."""

    piece_length: int
    """The most samples of an object whose log densities one thread adds up."""

    def log_density(self, rows: Estimates, columns: Estimates, job: LogDensity, starts: Any, bounds: Any) -> None:
        """``starts`` and ``bounds`` are host copies of the job's and the columns'. Ctrl-C ends it promptly."""

    def grid_density(self, columns: Estimates, job: GridDensity) -> None: ...

    def sparse_product(self, rows: Entries, lists: Entries, job: SparseProduct) -> None: ...

    def world_reaches(self, worlds: Any) -> Array: ...


def cloud_steps(backend: Backend) -> CloudSteps:
    if backend.is_gpu:
        from gpuclust._engine.uncertain.cuda.steps import CudaCloudSteps

        return CudaCloudSteps(backend, backend.runtime)
    from gpuclust._engine.uncertain.cpu.steps import CpuCloudSteps

    return CpuCloudSteps()
