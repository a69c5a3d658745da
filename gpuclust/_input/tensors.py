"""PyTorch and JAX arrays. They cross to NumPy or CuPy and back through DLPack, so the layers below never see one.

On a GPU the consumer hands DLPack its current stream, and the producer makes that wait for its own. Every library
looks for its stream on its current device, so each crossing happens with the array's device current.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from array_api_compat import is_torch_array

from gpuclust._engine.device import backend as backends
from gpuclust._input.devices import backend_of, has_device, is_tensor

Function = TypeVar("Function", bound=Callable[..., Any])


def imported(value: Any) -> Any:
    """A tensor as a NumPy or CuPy view, without its gradient; anything else as it is.

    Narrow floats become float32, and a sparse tensor becomes a sparse matrix.
    """
    if not is_tensor(value):
        return value
    backend, current = backend_of(value) or backends.host_backend(), nullcontext()
    if is_torch_array(value):
        torch = sys.modules["torch"]
        value, current = value.detach(), torch.cuda.device_of(value)
        value = value.float() if value.is_floating_point() and value.itemsize < 4 else value
        if value.layout != torch.strided:
            with backend.activated():
                return _sparse_matrix(value)
        value = value.resolve_conj().resolve_neg()
    elif "float" in value.dtype.name and value.dtype.itemsize < 4:
        value = value.astype(np.float32)
    with backend.activated(), current:
        return backend.np.from_dlpack(value)


def _sparse_matrix(tensor: Any) -> Any:
    if tensor.ndim != 2 or tensor.dense_dim():
        raise ValueError("A sparse tensor must have two dimensions, both sparse; pass its to_dense().")
    entries = tensor.to_sparse_coo().coalesce()
    values, (rows, columns) = imported(entries.values()), imported(entries.indices())
    return backends.sparse_matrix(values, rows, columns, tuple(tensor.shape))


def exported(value: Any, like: Any) -> Any:
    """A NumPy or CuPy array, or a tuple of them, in the library of ``like`` if that is a tensor."""
    if not is_tensor(like):
        return value
    if type(value) is tuple:
        return tuple(exported(part, like) for part in value)
    backend = backend_of(like) or backends.host_backend()
    if not isinstance(value, backend.np.ndarray) or value.dtype == object:
        return value
    with backend.activated():
        if is_torch_array(like):
            return sys.modules["torch"].from_dlpack(backend.np.ascontiguousarray(value))
        jax = sys.modules["jax"]
        narrowed = backend.np.ascontiguousarray(value, jax.dtypes.canonicalize_dtype(value.dtype))  # without x64
        if narrowed.dtype != value.dtype and _is_long_linkage(value):
            raise ValueError(f"float32 cannot hold the ids in a tree of {len(value) + 1:,} rows; set jax_enable_x64.")
        return jax.dlpack.from_dlpack(narrowed, device=like.device)


def _is_long_linkage(array: Any) -> bool:
    """The last merge of a linkage matrix always takes the cluster that the one before made."""
    return array.shape[1:] == (4,) and len(array) > 2**23 and float(array[-1, :2].max()) == 2 * len(array) - 1


def tables_imported(names: list[str], args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """The first tensor, if any, among the leading arguments of these names; and all arguments, with those imported."""
    tables = [*args[: len(names)], *(kwargs[name] for name in names if name in kwargs)]
    places = [backend_of(table) for table in tables if has_device(table)]
    if len(set(places)) > 1:
        first, second = ("the CPU" if backend is None else backend.device for backend in places[:2])
        raise ValueError(f"{' and '.join(names)} are on two devices, {first} and {second}; move them to one.")
    if (like := next(filter(is_tensor, tables), None)) is not None:
        args = (*map(imported, args[: len(names)]), *args[len(names) :])
        kwargs = {name: imported(value) if name in names else value for name, value in kwargs.items()}
    return like, args, kwargs


def in_callers_type(function: Function) -> Function:
    """For a public function that returns arrays: they take the type of its first argument, or of ``Y``."""
    first, *rest = inspect.signature(function).parameters
    names = [first, "Y"] if rest[0] == "Y" else [first]

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        like, args, kwargs = tables_imported(names, args, kwargs)
        return exported(function(*args, **kwargs), like)

    return cast(Function, call)
