"""PyTorch and JAX arrays. They cross to NumPy or CuPy and back through DLPack, so the layers below never see one.

On a GPU the consumer hands DLPack its current stream, and the producer makes that wait for its own. Every library
looks for its stream on its current device, so each crossing happens with the array's device current.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from array_api_compat import is_jax_array, is_torch_array

from gpuclust._engine import backend as backends
from gpuclust._engine.backend import Backend

Function = TypeVar("Function", bound=Callable[..., Any])

_CPU, _CUDA, _PINNED = 1, 2, 3  # DLPack's device types


def is_tensor(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and (is_torch_array(value) or is_jax_array(value))


def backend_of(value: Any) -> Backend | None:
    """The back end of a device array of any library; None for anything on the host."""
    if not is_tensor(value):
        return backends.device_backend(value)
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


def imported(value: Any) -> Any:
    """A tensor as a NumPy or CuPy view, without its gradient; anything else as it is. Narrow floats become float32."""
    if not is_tensor(value):
        return value
    backend, current = backend_of(value) or backends.host_backend(), nullcontext()
    if is_torch_array(value):
        torch = sys.modules["torch"]
        if value.layout != torch.strided:
            raise ValueError(f"A tensor has the layout {value.layout}; pass its to_dense().")
        value, current = value.detach().resolve_conj().resolve_neg(), torch.cuda.device_of(value)
        value = value.float() if value.is_floating_point() and value.itemsize < 4 else value
    elif "float" in value.dtype.name and value.dtype.itemsize < 4:
        value = value.astype(np.float32)
    with backend.activated(), current:
        return backend.np.from_dlpack(value)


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
    places = [backend_of(table) for table in tables if is_tensor(table) or _is_array(table)]
    if len(set(places)) > 1:
        first, second = ("the CPU" if backend is None else backend.device for backend in places[:2])
        raise ValueError(f"{' and '.join(names)} are on two devices, {first} and {second}; move them to one.")
    if (like := next(filter(is_tensor, tables), None)) is not None:
        args = (*map(imported, args[: len(names)]), *args[len(names) :])
        kwargs = {name: imported(value) if name in names else value for name, value in kwargs.items()}
    return like, args, kwargs


def _is_array(value: Any) -> bool:
    """Lists and data frames have no device, and go wherever they are needed."""
    return isinstance(value, np.ndarray) or backends.device_backend(value) is not None


def in_callers_type(function: Function) -> Function:
    """For a public function that returns arrays: they take the type of its first argument, or of ``Y``."""
    first, *rest = inspect.signature(function).parameters
    names = [first, "Y"] if rest[0] == "Y" else [first]

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        like, args, kwargs = tables_imported(names, args, kwargs)
        return exported(function(*args, **kwargs), like)

    return cast(Function, call)
