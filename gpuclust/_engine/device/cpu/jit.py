"""How Numba code is compiled, cached and called.

Compiled code sees arrays as bare pointers, as CUDA kernels do. It then needs no reference counts, and one
compilation serves read-only and writable arrays of any shape. It avoids ``:=``, which Numba can fail to type.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import NativeValue, models, overload, register_model, typeof_impl, unbox

from gpuclust import _progress
from gpuclust._engine.device.cpu.cache import Entry
from gpuclust._engine.device.cpu.compiler import HelperCompiler, KernelCompiler, garbage_collection_paused
from gpuclust._engine.device.cpu.threads import uninterrupted
from gpuclust._engine.device.structs import field_kinds

_OPTIONS: Any = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "pipeline_class": KernelCompiler}
_INNER: Any = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "pipeline_class": HelperCompiler}

if hasattr(os, "register_at_fork"):  # A child would wait for ever for a compiler that another thread was using.
    _release = global_compiler_lock.release
    os.register_at_fork(before=global_compiler_lock.acquire, after_in_parent=_release, after_in_child=_release)


class PointerType(types.CPointer):
    """The type that an array has in compiled code."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"array of {dtype}"


register_model(PointerType)(models.PointerModel)
_POINTER_TYPES = {np.dtype(code): PointerType(numba.from_dtype(np.dtype(code))) for code in ("f4", "f8", "i4", "i8")}


class Pointer:
    """Keeps its array alive for as long as compiled code may hold the address."""

    __slots__ = ("address", "array")

    def __init__(self, array: np.ndarray) -> None:
        if not array.flags.c_contiguous:
            raise TypeError("Compiled code ignores strides, so every array must be C-contiguous.")
        self.array, self.address = array, array.ctypes.data


@typeof_impl.register(Pointer)
def _type_of_pointer(pointer: Pointer, _: Any) -> PointerType:
    return _POINTER_TYPES[pointer.array.dtype]


@unbox(PointerType)
def _unbox_pointer(kind: PointerType, obj: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(obj, "address")
    value = c.builder.bitcast(c.pyapi.long_as_voidptr(address), c.context.get_value_type(kind))
    c.pyapi.decref(address)
    return NativeValue(value)


def marshal(struct: Any, dtype: np.dtype) -> Any:
    """Returns the struct with the field types that compiled code expects, for the working precision ``dtype``."""
    fields = []
    for name, kind, value in zip(struct._fields, field_kinds(struct.__class__), struct, strict=True):
        if isinstance(value, tuple):
            value = marshal(value, dtype)
        elif kind.endswith("s"):
            element = dtype if kind == "reals" else np.dtype(kind[:-1])
            value = np.empty(0, element) if value is None else value
            if value.dtype != element:
                raise TypeError(f"{type(struct).__name__}.{name} must be {element}, not {value.dtype}.")
        fields.append(dtype.type(value) if kind == "real" else _argument(value))
    return struct._make(fields)


def _argument(value: Any) -> Any:
    return Pointer(value) if isinstance(value, np.ndarray) else value


def _kind(value: Any) -> Any:
    """Returns a key that decides the value's Numba type, and is much quicker to work out than that type."""
    if isinstance(value, tuple):
        return value.__class__, *map(_kind, value)
    return value.array.dtype.char if isinstance(value, Pointer) else value.__class__


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes an entry point, which is cached on disk and runs without the interpreter lock. Arrays become pointers."""
    instances: dict[Any, Any] = {}

    def call(*args: Any) -> Any:
        args = tuple(map(_argument, args))
        kind = _kind(args)
        if kind not in instances:
            signature = tuple(map(numba.typeof, args))
            # Ctrl-C inside the compiler can be lost, or leave it broken.
            instances.setdefault(kind, uninterrupted(lambda: _instance(function, signature)))
        return instances[kind].entry_point(*args)

    return call


def _instance(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    """Returns the function compiled for one signature, from the cache if it is there."""
    entry = Entry(function, signature)
    compiled = entry.load()
    if compiled is None:
        # All kernels share one table of symbols, in which the name tells this one from every other.
        copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        copy.__qualname__ += f"_{entry.content}"
        with _progress.stage("compiling"), garbage_collection_paused():
            compiled = numba.njit([signature], nogil=True, **_OPTIONS)(copy).overloads[signature]
        entry.store(compiled)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """Makes a helper of compiled code, which is repeated wherever it is called."""
    return numba.njit(**_INNER)(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """Makes a helper that is too long to repeat wherever it is called."""
    return numba.njit(**_INNER | {"forceinline": False})(function)


def method(default: Callable[..., Any]) -> Any:
    """Makes a compiled function whose body depends on the class of its first argument. ``.of(Class)`` adds a body.

    The choice is made while compiling, so it costs nothing and, unlike a function argument, can be cached.
    """
    bodies: dict[type, Callable[..., Any]] = {}

    def choose(*args: Any) -> Callable[..., Any]:
        return bodies.get(args[0].instance_class, default)

    def of(*classes: type) -> Callable[[Callable[..., Any]], None]:
        return lambda body: bodies.update(dict.fromkeys(classes, body))

    overload(default, jit_options=_INNER, strict=False)(choose)
    vars(default).update(of=of, bodies=bodies)
    return default
