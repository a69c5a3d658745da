"""Assembles the text of a kernel from the files in ``kernels/``."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path

_PACKAGE = Path(__file__).parents[3]
KERNELS = _PACKAGE / "_kernels" if (_PACKAGE / "_kernels").is_dir() else _PACKAGE.parent / "kernels"

_INCLUDE = re.compile(r'#include "(.+)"')
_IMPORT = re.compile(r"#pragma from (\S+) import (.+)")


def assemble(files: Iterable[str]) -> str:
    """The text of these files, with their headers pasted in and their constants defined, each once.

    CuPy's disk cache goes by the text, so it would miss an edit to a header that the compiler had included itself.
    Comments are left out, so that editing one compiles nothing anew.

    A line ``#pragma from MODULE import NAME, ...`` becomes a ``constexpr`` for each name, with the value that it has
    in that Python module. A constant that both languages need is thus written only once.
    """
    pasted: set[str] = set()
    text: list[str] = []

    def paste(file: str) -> None:
        if file in pasted:
            return
        pasted.add(file)
        for line in (KERNELS / file).read_text(encoding="utf-8").splitlines():
            code = line.partition("//")[0].rstrip()
            if header := _INCLUDE.fullmatch(code):
                paste(header[1])
            elif constants := _IMPORT.fullmatch(code):
                definitions = [_definition(constants[1], name.strip()) for name in constants[2].split(",")]
                text.extend(definition for definition in definitions if definition not in text)
            elif code:
                text.append(code)

    for file in files:
        paste(file)
    return "\n".join(text)


def _definition(module: str, name: str) -> str:
    value = getattr(importlib.import_module(module), name)
    # C++ gives an integer literal the first of int and long that holds it, and a literal with a point is a double.
    literal = int(value) if isinstance(value, Integral) else float(value)
    return f"[[maybe_unused]] constexpr auto {name} = {literal!r};"
