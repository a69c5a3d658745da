"""What kind of array an input is, which device holds it, and which device computes on it."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np
import scipy.sparse
from array_api_compat import is_cupy_array, is_jax_array, is_torch_array
from narwhals.stable.v2.dependencies import is_pandas_dataframe

from gpuclust import _config
from gpuclust._engine.device import backend as backends
from gpuclust._engine.device.backend import Backend

# DLPack's numbers for kinds of memory.
DLPACK_CPU = 1
DLPACK_CUDA = 2
DLPACK_PINNED = 3
DLPACK_MANAGED = 13


def is_tensor(value: Any) -> bool:
    """Tells whether the value is an array of PyTorch or JAX."""
    return not isinstance(value, np.ndarray) and (is_torch_array(value) or is_jax_array(value))


def is_other_cuda_array(value: Any) -> bool:
    """Tells whether the value is a CUDA array of a library other than CuPy, PyTorch and JAX, such as Numba or cuDF."""
    if isinstance(value, np.ndarray) or is_pandas_dataframe(value):  # A frame is slow to deny having an attribute.
        return False
    if isinstance(value, type) or is_cupy_array(value) or is_tensor(value):
        return False
    return _dlpack_device(value)[0] in (DLPACK_CUDA, DLPACK_MANAGED) or _cuda_interface(value) is not None


def is_cupy_sparse(value: Any) -> bool:
    return type(value).__module__.startswith("cupyx.scipy.sparse")


def is_sparse(value: Any) -> bool:
    return scipy.sparse.issparse(value) or is_cupy_sparse(value)


def has_device(value: Any) -> bool:
    """Tells whether the value is tied to a device. Lists and data frames are not, and go wherever they are needed."""
    return isinstance(value, np.ndarray) or is_sparse(value) or is_tensor(value) or backend_of(value) is not None


def backend_of(value: Any) -> Backend | None:
    """Returns the back end of a device array of any library, dense or sparse, or None for anything on the host."""
    if is_tensor(value):
        return _backend_of_tensor(value)
    if is_other_cuda_array(value):
        return _backend_of_other_cuda_array(value)
    return backends.device_backend(value.data if is_cupy_sparse(value) else value)


def common_backend(values: Iterable[Any], found: Backend | None = None) -> Backend | None:
    """Returns the back end of the values that are on a device. There may be only one, which must be ``found``."""
    for backend in filter(None, map(backend_of, values)):
        if found not in (None, backend):
            raise ValueError(f"The arrays are on two devices, {found.device} and {backend.device}; move them to one.")
        found = backend
    return found


def configured_backend() -> Backend | None:
    """Returns the card that the ``device`` setting chooses for input on the host, or None if it chooses none."""
    device = _config.current().device
    if device in (None, "cpu"):
        return None
    cuda = cuda_interop(f"device={device!r}")
    n_cards = cuda.count_cards()
    if n_cards == 0:
        raise RuntimeError(
            f"device={device!r} needs an NVIDIA GPU, but CuPy finds none. Check the driver with nvidia-smi, or set "
            "device='cpu'."
        )
    number = cuda.current_card() if device == "cuda" else int(device.removeprefix("cuda:"))
    if number >= n_cards:
        raise RuntimeError(f"device={device!r} names a GPU that is not there: CuPy finds {n_cards}, numbered from 0.")
    return backends.card_backend(number)


def cuda_interop(needed_by: str = "An array on a GPU") -> ModuleType:
    """Imports the module that speaks to CuPy, or says what needed it."""
    try:
        from gpuclust._engine.device.cuda import interop
    except ImportError as error:
        raise RuntimeError(
            f"{needed_by} needs CuPy, which cannot be imported ({error}). Install cupy-cuda12x or cupy-cuda13x, "
            "whichever matches your driver."
        ) from error
    return interop


def _backend_of_tensor(tensor: Any) -> Backend | None:
    if is_jax_array(tensor) and isinstance(tensor, sys.modules["jax"].core.Tracer):
        raise ValueError("gpuclust needs the values of an array, so it cannot run inside jax.jit, vmap or grad.")
    kind, number = _dlpack_device(tensor)
    if kind not in (DLPACK_CPU, DLPACK_CUDA, DLPACK_PINNED):
        raise ValueError(f"An array is on {tensor.device}; move it to the CPU or to one CUDA device.")
    if kind != DLPACK_CUDA:
        return None
    cuda_interop()
    return backends.card_backend(number)


def _backend_of_other_cuda_array(array: Any) -> Backend:
    cuda = cuda_interop()
    interface = _cuda_interface(array)
    if interface is None:
        return backends.card_backend(_dlpack_device(array)[1])
    address, _ = interface["data"]
    return backends.card_backend(cuda.card_at(address))


def _dlpack_device(value: Any) -> tuple[int | None, int]:
    """Returns the kind and number of the device. The kind is None for anything that DLPack cannot describe."""
    try:
        return value.__dlpack_device__()
    except (AttributeError, BufferError, TypeError, ValueError):  # No data, several devices, or Arrow's text.
        return None, 0


def _cuda_interface(value: Any) -> dict[str, Any] | None:
    return getattr(value, "__cuda_array_interface__", None)
