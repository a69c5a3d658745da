"""Reads the text of PTX: its functions, statements, declarations and numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_NOISE = re.compile(r"//.*|^[ \t]*\.(?:loc|file|version|target|address_size)\b.*", re.MULTILINE)
_MODULE_VARIABLE = re.compile(r"^(?:\.\w+\s+)*?(\.(?:global|const|shared)\s[^;]*);", re.MULTILINE)
_FUNCTION = re.compile(
    r"""\.(?:entry|func) \s* (?:\( (?P<results>[^)]*) \))? \s* (?P<name>[\w$]+) \s*
        (?:\( (?P<parameters>[^)]*) \))? (?P<directives>[^{;]*) (?P<opening>[{;])""",
    re.VERBOSE,
)
_STATEMENT = re.compile(r"\s*(?:(?P<brace>[{}])|(?P<label>[\w$]+):(?!:)|(?P<text>[^;]+);)")
_INSTRUCTION = re.compile(r"(?:@(?P<negated>!?)(?P<guard>\S+)\s+)?(?P<opcode>[\w.:]+)\s*(?P<operands>.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^]]*\]|\([^)]*\)|[^,\s]+")
_VARIABLE = re.compile(
    r"""\.(?P<space>global|const|shared|local|param) \s+ (?:\.align \s+ (?P<alignment>\d+) \s+)? \.(?P<type>\w+) \s+
        (?:\.ptr[\w.\s]*?\s)? (?P<name>[\w$]+) (?P<shape>(?:\[\d*\])*) (?:\s* = \s* (?P<initial>.*))? $""",
    re.VERBOSE | re.DOTALL,
)
_TYPE = re.compile(r"[usbf]\d+$|pred$")
_WITHOUT_EFFECT = {"rn", "rz", "rm", "rp", "approx", "full", "sync", "aligned", "uni"}


class Variable(NamedTuple):
    space: str
    name: str
    size: int  # 0 for the array of dynamic shared memory
    alignment: int
    initial: bytes


class Function(NamedTuple):
    results: list[Variable]
    parameters: list[Variable]
    max_threads: int
    body: int  # its position in the text


class Statement(NamedTuple):
    """Exactly one of a brace, a label, and the text of a declaration or an instruction."""

    brace: str | None
    label: str | None
    text: str | None
    line: int


class Opcode(NamedTuple):
    """The parts of a name such as ``ld.global.nc.f32``."""

    base: str
    modifiers: tuple[str, ...]  # everything after the base
    types: tuple[str, ...]  # untyped bits count as unsigned
    options: tuple[str, ...]  # the other modifiers that change what is computed

    @property
    def bits(self) -> int:
        return bits_of(self.types[-1]) if self.types else 0

    def has(self, *names: str) -> bool:
        """Whether any of these modifiers is given. ``shared::cta`` counts as ``shared``."""
        return any(modifier.partition(":")[0] in names for modifier in self.modifiers)


class Instruction(NamedTuple):
    guard: str | None
    guard_negated: bool
    opcode: Opcode
    operands: list[str]


class Module:
    def __init__(self, text: str) -> None:
        self.text = _NOISE.sub("", text)
        self.variables = [match[1] for match in _MODULE_VARIABLE.finditer(self.text)]
        definitions = (match for match in _FUNCTION.finditer(self.text) if match["opening"] == "{")
        self.functions = {match["name"]: _function(match) for match in definitions}

    def statements(self, function: Function) -> Iterator[Statement]:
        """Those of the function's body, up to and with its closing brace."""
        position = function.body
        line = 1 + self.text.count("\n", 0, position)
        depth = 1
        while depth:
            match = _STATEMENT.match(self.text, position)
            line += match[0].count("\n")
            position = match.end()
            depth += {"{": 1, "}": -1}.get(match["brace"], 0)
            yield Statement(*match.groups(), line)


def _function(match: re.Match[str]) -> Function:
    def variables(text: str | None) -> list[Variable]:
        return [variable(part.strip()) for part in (text or "").split(",") if part.strip()]

    limit = re.search(r"\.(?:maxntid|reqntid)\s+(\d+)", match["directives"])
    max_threads = int(limit[1]) if limit else 1024
    return Function(variables(match["results"]), variables(match["parameters"]), max_threads, match.end())


def variable(text: str) -> Variable:
    match = _VARIABLE.search(text)
    item_size = bits_of(match["type"]) // 8
    size = item_size
    for length in re.findall(r"\[(\d*)\]", match["shape"]):
        size *= int(length or 0)
    values = re.findall(r"(?<![\w$(])-?\d\w*", match["initial"] or "")
    initial = b"".join((number(value) % 256**item_size).to_bytes(item_size, "little") for value in values)
    return Variable(match["space"], match["name"], size, int(match["alignment"] or item_size), initial)


def registers(text: str) -> tuple[list[str], int]:
    """The names that a ``.reg`` declares, and their bits. ``%r<5>`` declares the family ``%r<>``."""
    kind, names = re.match(r"\.reg\s*\.(\w+)\s+(.*)", text, re.DOTALL).groups()
    return re.findall(r"[%\w$]+(?:<>)?", re.sub(r"<\d+>", "<>", names)), bits_of(kind)


def instruction(text: str) -> Instruction:
    match = _INSTRUCTION.match(text)
    operands = _OPERAND.findall(match["operands"])
    return Instruction(match["guard"], bool(match["negated"]), _opcode(match["opcode"]), operands)


@lru_cache(maxsize=4096)
def _opcode(text: str) -> Opcode:
    base, *modifiers = text.split(".")
    types = [modifier.replace("b", "u") for modifier in modifiers if _TYPE.match(modifier)]
    options = [modifier for modifier in modifiers if not _TYPE.match(modifier) and modifier not in _WITHOUT_EFFECT]
    return Opcode(base, tuple(modifiers), tuple(types), tuple(options))


def members_of(operand: str) -> list[str]:
    """The names in ``{a, b}``, ``(a, b)`` or ``a|b``, or the one name of a plain operand."""
    return re.findall(r"[^\s,{}()|]+", operand)


def bits_of(type_name: str) -> int:
    return 32 if type_name in ("pred", "f16x2") else int(re.search(r"\d+", type_name)[0])


def number(text: str) -> int:
    """The bits of a literal. Floats are written in hexadecimal, after ``0f`` or ``0d``."""
    return int(text[2:], 16) if text[:2] in ("0f", "0F", "0d", "0D") else int(text.rstrip("U"), 0)
