"""Picks the compiled code of a device. ``cpu`` and ``cuda`` have the same functions, which ``structs`` describes."""

from __future__ import annotations

from types import ModuleType

from gpuclust._engine.device.base import Backend


def compiled_for(backend: Backend) -> ModuleType:
    if backend.is_gpu:
        from gpuclust._engine.uncertain import cuda

        return cuda
    from gpuclust._engine.uncertain import cpu

    return cpu
