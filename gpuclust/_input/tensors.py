"""Arrays of other libraries. They cross to NumPy or CuPy without a copy, so the layers below never see one.

On a GPU the consumer hands DLPack its current stream, and the producer makes that wait for its own. Every library
looks for its stream on its current device, so each crossing happens with the array's device current.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array, is_torch_array

from gpuclust._engine.device import backend as backends
from gpuclust._engine.device.structs import Array
from gpuclust._input.devices import DLPACK_MANAGED, backend_of, cuda_interop, is_other_cuda_array, is_tensor


def imported(value: Any) -> Any:
    """Returns a tensor, or a CUDA array of any library, as a NumPy or CuPy view. Anything else stays as it is.

    A tensor loses its gradient, its narrow floats become float32, and a sparse one becomes a sparse matrix.
    """
    if is_tensor(value):
        return _imported_from_torch(value) if is_torch_array(value) else _imported_from_jax(value)
    return _view(value) if is_other_cuda_array(value) else value


def exported(value: Any, like: Any) -> Any:
    """Returns a NumPy or CuPy array in the library of ``like`` if that is a tensor. Anything else stays as it is."""
    if not is_tensor(like):
        return value
    backend = backend_of(like) or backends.host_backend()
    if not isinstance(value, backend.np.ndarray) or value.dtype == object:
        return value
    with backend.activated():
        if is_torch_array(like):
            return sys.modules["torch"].from_dlpack(_shareable(backend.np.ascontiguousarray(value)))
        jax = sys.modules["jax"]
        narrowed = backend.np.ascontiguousarray(value, jax.dtypes.canonicalize_dtype(value.dtype))  # Without x64.
        if narrowed.dtype != value.dtype and _is_long_linkage(value):
            raise ValueError(f"float32 cannot hold the ids in a tree of {len(value) + 1:,} rows; set jax_enable_x64.")
        return jax.dlpack.from_dlpack(_shareable(narrowed), device=like.device)


def _imported_from_torch(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    tensor = tensor.detach()
    if tensor.is_floating_point() and tensor.itemsize < 4:
        tensor = tensor.float()
    if tensor.layout != torch.strided:
        return _sparse_matrix(tensor)
    with torch.cuda.device_of(tensor):
        return _view(tensor.resolve_conj().resolve_neg())


def _imported_from_jax(array: Any) -> Array:
    is_narrow = "float" in array.dtype.name and array.dtype.itemsize < 4
    return _view(array.astype(np.float32) if is_narrow else array)


def _view(array: Any) -> Array:
    backend = backend_of(array)
    if backend is None:
        return np.from_dlpack(array)
    with backend.activated():
        if is_tensor(array) or not hasattr(array, "__cuda_array_interface__"):
            return cuda_interop().view_through_dlpack(array)
        return backend.np.asarray(array)


def _sparse_matrix(tensor: Any) -> Any:
    if tensor.ndim != 2 or tensor.dense_dim():
        raise ValueError("A sparse tensor must have two dimensions, both sparse; pass its to_dense().")
    entries = tensor.to_sparse_coo().coalesce()
    values = imported(entries.values())
    rows, columns = imported(entries.indices())
    with (backend_of(values) or backends.host_backend()).activated():
        if values.dtype.kind in "iu":  # CuPy's sparse matrices cannot hold integers.
            values = values.astype(np.float64)
        return backends.sparse_matrix(values, rows, columns, tuple(tensor.shape))


def _shareable(array: Array) -> Array:
    """PyTorch and JAX refuse managed memory, which is what CuPy allocates once a user has chosen that allocator."""
    is_managed = is_cupy_array(array) and array.__dlpack_device__()[0] == DLPACK_MANAGED
    return cuda_interop().copy_to_plain_memory(array) if is_managed else array


def _is_long_linkage(array: Array) -> bool:
    """Recognises a linkage matrix by its last merge, which always takes the cluster that the one before made."""
    return array.shape[1:] == (4,) and len(array) > 2**23 and float(array[-1, :2].max()) == 2 * len(array) - 1
