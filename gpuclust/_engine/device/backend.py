"""Finds the back end that holds an array. Numba and CuPy are imported only when their device is asked for."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import array_api_compat

from gpuclust._engine.device.base import Backend, Extent
from gpuclust._engine.device.structs import Array

__all__ = ["Backend", "Extent", "card_backend", "device_backend", "host_backend", "sparse_matrix"]


def _find_cuda(array: Any) -> Backend | None:
    return card_backend(array.device.id) if array_api_compat.is_cupy_array(array) else None


def sparse_matrix(values: Array, rows: Array, columns: Array, shape: tuple[int, ...]) -> Any:
    """A matrix of SciPy or of CuPy, as its entries are NumPy or CuPy arrays."""
    module = "cupyx.scipy.sparse" if array_api_compat.is_cupy_array(values) else "scipy.sparse"
    return importlib.import_module(module).coo_matrix((values, (rows, columns)), shape=shape)


def card_backend(number: int) -> Backend:
    from gpuclust._engine.device.cuda.backend import cupy_backend

    return cupy_backend(number)


FINDERS: list[Callable[[Any], Backend | None]] = [_find_cuda]
"""Each recognises one kind of device array."""


def device_backend(array: Any) -> Backend | None:
    """The back end of a device array; None for anything on the host."""
    return next((backend for find in FINDERS if (backend := find(array)) is not None), None)


def host_backend() -> Backend:
    from gpuclust._engine.device.cpu.backend import CPU

    return CPU
