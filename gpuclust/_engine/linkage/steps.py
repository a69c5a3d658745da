"""Picks the steps of merging for a device."""

from __future__ import annotations

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.linkage.clusters import MergeSteps


def merge_steps(backend: Backend) -> MergeSteps:
    if backend.is_gpu:
        from gpuclust._engine.linkage.cuda import CudaMergeSteps

        return CudaMergeSteps(backend.runtime)
    from gpuclust._engine.linkage.cpu.steps import CpuMergeSteps

    return CpuMergeSteps()
