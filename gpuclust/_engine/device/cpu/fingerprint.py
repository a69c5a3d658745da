"""A digest of everything that goes into one compiled kernel, which names its entry in the cache.

Numba's own cache watches only the file of the kernel, so it misses an edit to a helper in another file. This digest
follows the kernel's calls instead. An edit or an upgrade therefore recompiles exactly the kernels that it changes.
"""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher

_PACKAGE = __name__.partition(".")[0]
_COMPILER_MODULES = (f"{__package__}.jit", f"{__package__}.compiler", f"{__package__}.lanes")
"""These modules extend the compiler itself, so any kernel may depend on any line of them."""


def fingerprint(function: Callable[..., Any], signature: tuple[types.Type, ...]) -> str:
    """Digests the code and the constants that ``function`` can reach when it is compiled for ``signature``."""
    walk = _Walk()
    walk.facts += map(_source_digest, _COMPILER_MODULES)
    for argument_type in signature:
        walk.add_type(argument_type)
    walk.add_function(function)
    walk.add_method_bodies()
    return hashlib.sha256(repr(walk.facts).encode()).hexdigest()


class _Walk:
    """Collects facts about compiled code. Comments, docstrings and line numbers are not among them."""

    def __init__(self) -> None:
        self.facts: list[Any] = []
        self.functions: set[Any] = set()
        self.structs: list[type] = []
        self.methods: list[Any] = []

    def add_type(self, numba_type: Any) -> None:
        self.facts.append(str(numba_type))
        if hasattr(numba_type, "instance_class"):
            self.add_value(numba_type.instance_class)
        for field_type in getattr(numba_type, "types", ()):  # Only tuples have fields.
            self.add_type(field_type)

    def add_function(self, function: Any) -> None:
        self.facts.append((function.__module__, function.__qualname__))
        if function in self.functions:
            return
        self.functions.add(function)
        names: list[str] = []
        for code in _nested_code(function.__code__):
            constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
            self.facts += [code.co_code, code.co_names, code.co_argcount]
            self.facts += [repr(each) for each in constants if each != function.__doc__]
            names += code.co_names
        self.add_value(function.__defaults__)
        for cell in function.__closure__ or ():
            self.add_value(cell.cell_contents)
        self._add_named(function.__globals__, names)

    def _add_named(self, namespace: dict[str, Any], names: list[str]) -> None:
        for name in dict.fromkeys(names):
            value = namespace.get(name)
            if not isinstance(value, ModuleType):
                self.add_value(value)
            elif value.__name__.startswith(_PACKAGE):
                self._add_named(vars(value), [other for other in names if other != name])

    def add_value(self, value: Any) -> None:
        if isinstance(value, Dispatcher):
            self.facts.append(sorted(value.targetoptions.items()))
            self.add_function(value.py_func)
        elif isinstance(value, FunctionType) and hasattr(value, "bodies"):
            if value not in self.methods:
                self.methods.append(value)
            self.add_function(value)
        elif isinstance(value, type):
            self.facts.append((value.__module__, value.__qualname__, getattr(value, "_fields", None)))
            if value not in self.structs:
                self.structs.append(value)
        elif isinstance(value, tuple):
            for entry in value:
                self.add_value(entry)
        elif isinstance(value, np.ndarray):
            self.facts.append((value.dtype.str, value.shape, value.tobytes()))
        elif callable(value):
            self._add_extension(value)
        else:
            self.facts.append(repr(value))

    def _add_extension(self, value: Any) -> None:
        """An intrinsic or an overload is defined by code beside it, so its whole module counts."""
        module = getattr(value, "__module__", None) or ""
        self.facts.append((module, getattr(value, "__name__", None)))
        if module.startswith(_PACKAGE):
            self.facts.append(_source_digest(module))

    def add_method_bodies(self) -> None:
        """Adds the bodies that the structs in reach select. A body can bring further methods and structs in reach."""
        n_functions = -1
        while n_functions < len(self.functions):
            n_functions = len(self.functions)
            for method in list(self.methods):
                for struct in list(self.structs):
                    if struct in method.bodies:
                        self.facts.append((method.__name__, struct.__name__))
                        self.add_function(method.bodies[struct])


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


@cache
def _source_digest(module: str) -> str:
    return hashlib.sha256(Path(str(sys.modules[module].__file__)).read_bytes()).hexdigest()
