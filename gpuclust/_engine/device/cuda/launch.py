"""The one way to start a kernel.

A kernel is a device function in ``kernels/``. The launcher writes a ``__global__`` entry point for it from the types
of the arguments at hand, so an array of the wrong type or a misplaced field is a compile error and not a wrong answer.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.cuda.source import assemble
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import field_kinds

FLOAT32 = np.dtype(np.float32)
WARP = 32
THREADS = 128
"""The threads in a block, unless the launch sets ``THREADS``."""
OPTIONS = ("--std=c++20", "--fmad=false")
"""The compiler must not fuse operations by itself, or distances would differ from the CPU's in their last bit."""

_C_TYPES = {
    np.dtype(np.float32): "float",
    np.dtype(np.float64): "double",
    np.dtype(np.int32): "int",
    np.dtype(np.uint32): "unsigned",
    np.dtype(np.int64): "long long",
    np.dtype(np.uint64): "unsigned long long",
}


class _Struct(NamedTuple):
    """The type of an argument that is a named tuple in Python and a struct of the same name in the kernel."""

    name: str
    fields: tuple[tuple[str, _Type], ...]


_Type = _Struct | str | None
"""A struct, the C type of a scalar or pointer, or None for a null pointer."""


def launch(files: str | tuple[str, ...], kernel: str, n_threads: int, *args: Any, **macros: Any) -> None:
    """Runs ``kernel`` from ``files`` on at least ``n_threads`` threads, on the current device and stream.

    ``T`` is the working precision, by default float32. It and the other keywords become macros, so each new
    combination is compiled anew.

    The launcher itself reads two of them. ``THREADS`` is the size of a block, which a kernel with barriers must set.
    ``BLOCKS`` is how many blocks must fit on a multiprocessor at once, which caps the registers of a thread.
    """
    prepared(files, kernel, n_threads, *args, **macros)()


def prepared(
    files: str | tuple[str, ...], kernel: str, n_threads: int, *args: Any, T: np.dtype = FLOAT32, **macros: Any
) -> Callable[..., None]:
    """A ``launch`` that is cheap to repeat.

    Integers given to the result replace the last arguments, which are integers too, and it takes a new ``n_threads``.
    """
    values: list[Any] = []
    macros["T"] = T
    types = tuple(_flatten(arg, values, macros) for arg in args)
    function = _compiled((files,) if isinstance(files, str) else files, kernel, types, tuple(macros.items()))
    block_size = macros.get("THREADS", THREADS)

    def start(*last: int, n_threads: int = n_threads) -> None:
        if n_threads:
            kept = values[: len(values) - len(last)]
            function((ceil_div(n_threads, block_size),), (block_size,), (*kept, *map(np.int64, last)))

    return start


def _flatten(arg: Any, values: list[Any], macros: dict[str, Any]) -> _Type:
    """Appends the scalars and arrays of one argument to ``values``, puts its flags in ``macros`` and gives its type."""
    if arg is None:
        return None
    if isinstance(arg, tuple):
        return _flatten_struct(arg, values, macros)
    if isinstance(arg, int | float) and not isinstance(arg, np.generic):
        arg = np.int64(arg) if isinstance(arg, int) else np.float64(arg)
    values.append(arg)
    if isinstance(arg, np.generic):
        return _C_TYPES[arg.dtype]
    if not arg.flags.c_contiguous:
        raise TypeError("Kernels ignore strides, so every array must be C-contiguous.")
    return _C_TYPES[arg.dtype] + "*"


def _flatten_struct(struct: Any, values: list[Any], macros: dict[str, Any]) -> _Struct:
    struct_type: type = type(struct)
    fields = []
    for name, kind, value in zip(struct._fields, field_kinds(struct_type), struct, strict=True):
        if kind == "flag":
            macros[name.upper()] = value
            continue
        if kind == "real":
            value = macros["T"].type(value)
        fields.append((name, _flatten(value, values, macros)))
    return _Struct(struct_type.__name__, tuple(fields))


@cache
def _compiled(
    files: tuple[str, ...], kernel: str, types: tuple[_Type, ...], macro_items: tuple[tuple[str, Any], ...]
) -> Any:
    """The kernel, compiled for the current device. CuPy compiles it again when it is launched on another."""
    import cupy

    macros = dict(macro_items)
    entry = f"{kernel}_{macros.get('REDUCER', 'kernel')}"  # profilers show this name
    definitions = [f"#define {name} {_C_TYPES.get(value, value)}" for name, value in macros.items()]
    source = "\n".join([*definitions, assemble(files), _entry_point(entry, kernel, types, macros)])
    function = cupy.RawKernel(source, entry, options=OPTIONS)
    with _progress.stage("compiling"):
        function.compile()
    return function


def _entry_point(entry: str, kernel: str, types: tuple[_Type, ...], macros: dict[str, Any]) -> str:
    """A ``__global__`` function that takes the flat values, rebuilds the structs and calls the kernel."""
    parameters: list[str] = []
    # A kernel that sets its block size has barriers, across which the compiler may move a restricted access.
    pointer_qualifier = "" if "THREADS" in macros else " __restrict__"

    def expression(kind: _Type) -> str:
        if kind is None:
            return "nullptr"
        if isinstance(kind, _Struct):
            fields = [f".{name} = {field_value(kind.name, name, field)}" for name, field in kind.fields]
            return f"{kind.name}{{{', '.join(fields)}}}"
        name = f"a{len(parameters)}"
        qualifier = pointer_qualifier if kind.endswith("*") else ""
        parameters.append(f"{kind}{qualifier} {name}")
        return name

    def field_value(struct: str, name: str, kind: _Type) -> str:
        # Every Python integer arrives with 64 bits, and braces allow no narrowing without a cast.
        return f"decltype({struct}::{name})({expression(kind)})" if kind == "long long" else expression(kind)

    arguments = ", ".join(map(expression, types))
    bounds = f"__launch_bounds__({macros.get('THREADS', THREADS)}, {macros.get('BLOCKS', 1)})"
    return f'extern "C" __global__ void {bounds} {entry}({", ".join(parameters)}) {{ {kernel}({arguments}); }}\n'
