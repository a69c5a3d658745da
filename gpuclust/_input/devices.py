"""What kind of array an input is, and which device holds it."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse
from array_api_compat import is_jax_array, is_torch_array

from gpuclust._engine.device import backend as backends
from gpuclust._engine.device.backend import Backend

_CPU, _CUDA, _PINNED = 1, 2, 3  # DLPack's device types


def is_tensor(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and (is_torch_array(value) or is_jax_array(value))


def is_cupy_sparse(value: Any) -> bool:
    return type(value).__module__.startswith("cupyx.scipy.sparse")


def is_sparse(value: Any) -> bool:
    return scipy.sparse.issparse(value) or is_cupy_sparse(value)


def has_device(value: Any) -> bool:
    """Lists and data frames have none, and go wherever they are needed."""
    return isinstance(value, np.ndarray) or is_sparse(value) or is_tensor(value) or backend_of(value) is not None


def backend_of(value: Any) -> Backend | None:
    """The back end of a device array of any library, dense or sparse; None for anything on the host."""
    if not is_tensor(value):
        return backends.device_backend(value.data if is_cupy_sparse(value) else value)
    if is_jax_array(value) and isinstance(value, sys.modules["jax"].core.Tracer):
        raise ValueError("gpuclust needs the values of an array, so it cannot run inside jax.jit, vmap or grad.")
    try:
        kind, number = value.__dlpack_device__()
    except (BufferError, ValueError):  # an array without data, or spread over several devices
        kind = None
    if kind not in (_CPU, _CUDA, _PINNED):
        raise ValueError(f"An array is on {value.device}; move it to the CPU or to one CUDA device.")
    return backends.card_backend(number) if kind == _CUDA else None


def common_backend(values: Iterable[Any], found: Backend | None = None) -> Backend | None:
    """The back end of those values that are on a device. There may be only one, and it must be ``found``, if given."""
    for backend in filter(None, map(backend_of, values)):
        if found not in (None, backend):
            raise ValueError(f"The arrays are on two devices, {found.device} and {backend.device}; move them to one.")
        found = backend
    return found
