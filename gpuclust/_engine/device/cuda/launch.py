"""The one way to start a kernel. It assembles the source, and lets the compiler check the arguments."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from gpuclust._engine.device.structs import field_kinds

THREADS = 128
OPTIONS = ("--std=c++20", "--fmad=false")

_PACKAGE = Path(__file__).parents[3]
KERNELS = _PACKAGE / "_kernels" if (_PACKAGE / "_kernels").is_dir() else _PACKAGE.parent / "kernels"

_C_TYPES = {
    np.dtype(np.float32): "float",
    np.dtype(np.float64): "double",
    np.dtype(np.int32): "int",
    np.dtype(np.uint32): "unsigned",
    np.dtype(np.int64): "long long",
    np.dtype(np.uint64): "unsigned long long",
}


class Runtime(Hashable, Protocol):
    """What the CUDA back end needs of CuPy and one device."""

    np: Any
    xp: Any
    device: Any
    has_tensor_cores: bool

    def compile(self, source: str, entry: str) -> Any:
        """A function of (grid, block, arguments)."""

    def activated(self) -> Any: ...
    def synchronize(self) -> None: ...
    def to_host(self, array: Any) -> np.ndarray: ...
    def total_memory(self) -> int: ...
    def has_room(self, n_bytes: int) -> bool: ...


def launch(
    runtime: Runtime, files: tuple[str, ...], kernel: str, n_threads: int, *args: Any, T: np.dtype, **settings: Any
) -> None:
    """Runs ``kernel`` on at least ``n_threads`` threads, on the current stream. ``settings`` become macros."""
    prepared(runtime, files, kernel, n_threads, *args, T=T, **settings)()


def prepared(
    runtime: Runtime, files: tuple[str, ...], kernel: str, n_threads: int, *args: Any, T: np.dtype, **settings: Any
) -> Callable[..., None]:
    """A ``launch`` that is cheap to repeat. Integers given to it replace the last arguments, which are integers too."""
    values: list[Any] = []
    settings["T"] = T
    shapes = tuple(_flatten(arg, values, settings) for arg in args)
    function = _compiled(runtime, files, kernel, shapes, tuple(settings.items()))
    block = settings.get("THREADS", THREADS)

    def start(*last: int) -> None:
        if n_threads:
            function((-(-n_threads // block),), (block,), (*values[: len(values) - len(last)], *map(np.int64, last)))

    return start


def _flatten(arg: Any, values: list[Any], settings: dict[str, Any]) -> Any:
    """Appends the launch values of one argument, and returns what the entry point needs to rebuild it."""
    if arg is None:
        return None
    if isinstance(arg, tuple):
        fields = []
        for name, kind, value in zip(arg._fields, field_kinds(type(arg)), arg, strict=True):  # type: ignore[attr-defined]
            if kind == "flag":
                settings[name.upper()] = value
            else:
                fields.append(
                    (name, _flatten(settings["T"].type(value) if kind == "real" else value, values, settings))
                )
        return type(arg).__name__, tuple(fields)
    if isinstance(arg, int | float) and not isinstance(arg, np.generic):
        arg = np.int64(arg) if isinstance(arg, int) else np.float64(arg)
    values.append(arg)
    if isinstance(arg, np.generic):
        return _C_TYPES[arg.dtype]
    if not arg.flags.c_contiguous:
        raise TypeError("Kernels ignore strides, so every array must be C-contiguous.")
    return _C_TYPES[arg.dtype] + "*"


@cache
def _compiled(
    runtime: Runtime, files: tuple[str, ...], kernel: str, shapes: tuple[Any, ...], settings: tuple[Any, ...]
) -> Any:
    parameters: list[str] = []
    # A kernel that sets its block size has barriers, across which the compiler may move a restricted access.
    restrict = "" if "THREADS" in dict(settings) else " __restrict__"

    def expression(shape: Any) -> str:
        if shape is None:
            return "nullptr"
        if isinstance(shape, str):
            parameters.append(f"{shape}{restrict * shape.endswith('*')} a{len(parameters)}")
            return f"a{len(parameters) - 1}"
        struct, fields = shape
        casts = {name: f"decltype({struct}::{name})" * (field == "long long") for name, field in fields}
        return f"{struct}{{{', '.join(f'.{name} = {casts[name]}({expression(field)})' for name, field in fields)}}}"

    call = f"{kernel}({', '.join(map(expression, shapes))})"
    macros = dict(settings)
    entry = f"{kernel}_{macros.get('REDUCER', 'kernel')}"
    bounds = f"__launch_bounds__({macros.get('THREADS', THREADS)}, {macros.get('BLOCKS', 1)})"
    seen: set[str] = set()
    source = [f"#define {name} {_C_TYPES.get(value, value)}" for name, value in settings]
    source += [_inlined(name, seen) for name in files]
    source += [f'extern "C" __global__ void {bounds} {entry}({", ".join(parameters)}) {{ {call}; }}\n']
    return runtime.compile("\n".join(source), entry)


def _inlined(name: str, seen: set[str]) -> str:
    """The file with its headers pasted in, each once. CuPy's disk cache would miss an edit to an included file."""
    if name in seen:
        return ""
    seen.add(name)
    text = (KERNELS / name).read_text(encoding="utf-8")
    return re.sub(r'^#include "(.+)"$', lambda match: _inlined(match[1], seen), text, flags=re.MULTILINE)
