"""Picks the module with the steps of merging for a device."""

from __future__ import annotations

from types import ModuleType

from gpuclust._engine.device.backend import Backend


def steps_for(backend: Backend) -> ModuleType:
    if backend.is_gpu:
        from gpuclust._engine.linkage import cuda

        return cuda
    from gpuclust._engine.linkage.cpu import steps

    return steps
