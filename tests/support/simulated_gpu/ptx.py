"""Translates a PTX entry into the scheduler's instructions. Calls are inlined."""

from __future__ import annotations

import ctypes
import itertools
import re
from dataclasses import dataclass, field
from functools import cache

from tests.support.simulated_gpu.native import Instruction, Kernel, library

PLAIN, MEMORY, COLLECTIVE, BRANCH, BARRIER, EXIT = range(6)
SHARED, NARROW_ADDRESS, NONCOHERENT, TRANSPOSED, PARAMETER = 1, 2, 4, 8, 16
SPECIAL = [f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"]
SPECIAL += ["%laneid", "%lanemask_lt", "%local", "%shared"]
ROUNDING = {"rn": 0, "rz": 1, "rm": 2, "rp": 3}
IGNORED = {"rn", "rz", "rm", "rp", "approx", "full", "sync", "aligned", "uni"}
UNSIGNED_COMPARISONS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}

STATEMENT = re.compile(r"\s*(?:([{}])|([\w$]+):(?!:)|([^;]+);)")
VARIABLE = re.compile(
    r"\.(global|const|shared|local|param)\s+(?:\.align\s+(\d+)\s+)?\.(\w+)\s+(?:\.ptr[\w.\s]*?\s)?([\w$]+)((?:\[\d*\])*)(?:\s*=\s*(.*))?$",
    re.DOTALL,
)
FUNCTION = re.compile(r"\.(?:entry|func)\s*(?:\(([^)]*)\))?\s*([\w$]+)\s*(?:\(([^)]*)\))?([^{;]*)([{;])")
OPERAND = re.compile(r"\{[^}]*\}|\[[^]]*\]|\([^)]*\)|[^,\s]+")
TYPE = re.compile(r"[usbf]\d+$|pred$")


class Unsupported(Exception):
    pass


@dataclass(eq=False)
class Register:
    width: int
    offset: int = -1


@dataclass
class Step:
    name: str
    operands: list[Register]
    kind: int
    guard: Register | None
    negated: bool
    line: int
    members: Register | None = None
    fields: dict[str, object] = field(default_factory=dict)


@cache
def definition(name: str) -> tuple[int, list[int]]:
    run = ctypes.c_void_p()
    if (widths := library.simulator_instruction(name.encode(), ctypes.byref(run))) is None:
        raise Unsupported(f"the simulator lacks the instruction {name}")
    return run.value, [int(width) for width in widths.decode()]


def bits(type_name: str) -> int:
    return 32 if type_name in ("pred", "f16x2") else int(re.search(r"\d+", type_name)[0])


def number(text: str) -> int:
    return int(text[2:], 16) if text[:2] in ("0f", "0F", "0d", "0D") else int(text.rstrip("U"), 0)


class Translation:
    def __init__(self, text: str, entry: str) -> None:
        self.text = re.sub(r"//.*|^\s*\.(?:loc|file|version|target|address_size)\b.*", "", text, flags=re.MULTILINE)
        self.functions = {match[2]: match for match in FUNCTION.finditer(self.text) if match[5] == "{"}
        self.special = {name: Register(8 if name in SPECIAL[-2:] else 4, 256 * i) for i, name in enumerate(SPECIAL)}
        self.constants: dict[tuple[int, int], Register] = {}
        self.sizes = {"local": 0, "shared": 0}
        self.steps: list[Step] = []
        self.labels: dict[tuple[int, str], int] = {}
        self.calls = itertools.count()
        self.guard, self.negated, self.line = None, False, 0
        self.dynamic_shared, self.carry = Register(8), Register(4)

        self.scopes: list[dict[str, object]] = [{**self.special, "WARP_SZ": ("value", 32)}]
        for match in re.finditer(r"^(?:\.\w+\s+)*?(\.(?:global|const|shared)\s[^;]*);", self.text, re.MULTILINE):
            self.declare(match[1])
        function = self.functions[entry]
        self.spans: list[int] = []
        end, names = 0, []
        for parameter in filter(str.strip, (function[3] or "").split(",")):
            _, name, size, alignment, _ = self.parse_variable(parameter.strip())
            start = -(-end // alignment) * alignment
            self.spans += start, size
            names.append(name)
            end = start + size
        self.parameters = library.simulator_allocate(end + 16)
        self.scopes.append({name: ("global", self.parameters + at) for name, at in zip(names, self.spans[::2])})
        limit = re.search(r"\.(?:maxntid|reqntid)\s+(\d+)", function[4])
        self.max_threads = int(limit[1]) if limit else 1024
        self.inline(function)
        self.emit("", [], EXIT)

    # Declarations

    def parse_variable(self, text: str) -> tuple[str, str, int, int, str | None]:
        space, alignment, kind, name, shape, initial = VARIABLE.search(text).groups()
        size = bits(kind) // 8
        for length in re.findall(r"\[(\d*)\]", shape):
            size *= int(length or 0)
        return space, name, size, int(alignment or bits(kind) // 8), initial and (kind, initial)

    def declare(self, text: str) -> None:
        if text.startswith(".reg"):
            kind, names = re.match(r"\.reg\s*\.(\w+)\s+(.*)", text, re.DOTALL).groups()
            for name in re.findall(r"[%\w$]+(?:<\d+>)?", names):
                self.scopes[-1][re.sub(r"<\d+>", "<>", name)] = ("register", 8 if bits(kind) == 64 else 4)
        elif not text.startswith(".pragma"):
            space, name, size, alignment, initial = self.parse_variable(text)
            if space in ("global", "const"):
                data = b""
                if initial:
                    values = re.findall(r"(?<![\w$(])-?\d\w*", initial[1])
                    data = b"".join(
                        (number(v) % 2 ** bits(initial[0])).to_bytes(bits(initial[0]) // 8, "little") for v in values
                    )
                address = library.simulator_allocate(size)
                ctypes.memmove(address, data.ljust(size, b"\0"), size)
                self.scopes[-1][name] = ("global", address)
            elif not size:
                self.scopes[-1][name] = self.dynamic_shared
            else:
                space = "shared" if space == "shared" else "local"
                start = -(-self.sizes[space] // alignment) * alignment
                self.scopes[-1][name], self.sizes[space] = (space, start), start + size

    def find(self, name: str) -> object:
        family = name.rstrip("0123456789") + "<>"
        for scope in reversed(self.scopes):
            found = scope.get(name) or scope.get(family)
            if isinstance(found, tuple) and found[0] == "register":
                found = scope[name] = Register(found[1])
            if found:
                return found
        raise Unsupported(f"the simulator does not know {name}")

    # Operands

    def constant(self, value: int, width: int) -> Register:
        return self.constants.setdefault((value % 2 ** (8 * width), width), Register(width))

    def temporary(self, name: str, *sources: Register) -> Register:
        result = Register(definition(name)[1][0])
        self.steps.append(Step(name, [result, *sources], PLAIN, None, False, self.line))
        return result

    def read(self, text: str, width: int) -> Register:
        if text[0] == "!":
            return self.temporary("not.pred", self.read(text[1:], 4))
        if text[0] in "-0123456789":
            return self.constant(number(text), width)
        name, _, offset = text.partition("+")
        found = self.find(name)
        if isinstance(found, Register):
            return (
                found if found.width == width else self.temporary("cvt.u32.u64" if width == 4 else "cvt.u64.u32", found)
            )
        value = self.constant(found[1] + int(offset or 0), width)
        return self.temporary("add.u64", self.special["%local"], value) if found[0] == "local" else value

    def emit(
        self, name: str, operands: list[Register], kind: int = PLAIN, members: Register | None = None, **fields: object
    ) -> None:
        self.steps.append(Step(name, operands, kind, self.guard, self.negated, self.line, members, fields))

    def operation(
        self, name: str, results: list[str], sources: list[str], kind: int = PLAIN, first: tuple = (), **more: object
    ) -> None:
        """Emits `name`, with copies before and after it where a register is wider or narrower than its operand."""
        widths = definition(name)[1]
        inputs = [self.read(text, width) for text, width in zip(sources, widths[len(results) :])]
        targets = [Register(width) if text == "_" else self.find(text) for text, width in zip(results, widths)]
        outputs = [target if target.width == width else Register(width) for target, width in zip(targets, widths)]
        self.emit(name, [*first, *outputs, *inputs], kind, **more)
        for target, output in zip(targets, outputs):
            if target is not output:
                signed = re.search(r"\.([usbf])\d", name)[1] == "s"
                self.emit(
                    "cvt.u32.u64" if target.width == 4 else "cvt.s64.s32" if signed else "cvt.u64.u32", [target, output]
                )

    def address(self, text: str, modifiers: list[str]) -> dict[str, object]:
        name, _, offset = text[1:-1].replace(" ", "").partition("+")
        found, offset = self.constant(number(name), 8) if name[0].isdigit() else self.find(name), int(offset or "0", 0)
        flags = SHARED * any(m.startswith("shared") for m in modifiers) + NONCOHERENT * ("nc" in modifiers)
        flags += PARAMETER * ("param" in modifiers or "const" in modifiers)
        if not isinstance(found, Register):
            found, offset = self.special["%local"] if found[0] == "local" else self.constant(0, 8), offset + found[1]
        return {"first": (found,), "offset": offset, "flags": flags + NARROW_ADDRESS * (found.width == 4)}

    # Statements

    def inline(self, function: re.Match[str]) -> None:
        call, depth, position = next(self.calls), 1, function.end()
        self.scopes.append({})
        line, counted = 1, 0
        while depth:
            match = STATEMENT.match(self.text, position)
            position, (brace, label, statement) = match.end(), match.groups()
            line, counted = line + self.text.count("\n", counted, position), position
            if brace:
                depth += 1 if brace == "{" else -1
                self.scopes.append({}) if brace == "{" else self.scopes.pop()
            elif label:
                self.labels[call, label] = len(self.steps)
            elif statement[0] == ".":
                self.declare(statement)
            else:
                negated, guard, opcode, rest = re.match(
                    r"(?:@(!?)(\S+)\s+)?([\w.:]+)\s*(.*)", statement, re.DOTALL
                ).groups()
                self.guard, self.negated, self.line = guard and self.find(guard), bool(negated), line
                self.translate(call, *opcode.split(".", 1)[:1], opcode.split(".")[1:], OPERAND.findall(rest))
        self.guard = None
        self.labels[call, "return"] = len(self.steps)

    def translate(self, call: int, op: str, modifiers: list[str], operands: list[str]) -> None:
        def parts(text: str) -> list[str]:
            return re.findall(r"[^\s,{}()|]+", text)

        types = [m.replace("b", "u") for m in modifiers if TYPE.match(m)]
        others = [m for m in modifiers if not TYPE.match(m) and m not in IGNORED]
        rounding = next((ROUNDING[m[:2]] for m in modifiers if re.fullmatch("r[nzmp]i?", m)), 0)
        size = bits(types[-1]) if types else 0
        if op in ("bra", "ret"):
            self.emit(
                "", [], BRANCH if op == "bra" or call else EXIT, offset=(call, operands[0] if operands else "return")
            )
        elif op == "exit":
            self.emit("", [], EXIT)
        elif op == "call":
            name = next(text for text in operands if text[0] != "(")
            if name not in self.functions:
                self.emit("nothing" if name == "vprintf" else "trap", [])
                return
            function, after = self.functions[name], next(self.calls)
            formal = [
                self.parse_variable(text.strip())[1]
                for text in f"{function[1] or ''},{function[3] or ''}".split(",")
                if text.strip()
            ]
            actual = [self.find(text) for group in operands if group[0] == "(" for text in parts(group)]
            if self.guard:
                self.negated = not self.negated
                self.emit("", [], BRANCH, offset=(after, "return"))
            outer, self.scopes = self.scopes, [self.scopes[0], dict(zip(formal, actual, strict=True))]
            self.inline(function)
            self.scopes, self.labels[after, "return"] = outer, len(self.steps)
        elif op in ("bar", "barrier") and "warp" in modifiers:
            self.emit("nothing", [], COLLECTIVE, self.read(operands[0], 4))
        elif op in ("bar", "barrier") and operands == ["0"]:
            self.emit("", [], BARRIER)
        elif op in ("membar", "fence", "prefetch", "nanosleep") or (op == "cp" and not {"ca", "cg"} & {*modifiers}):
            pass
        elif op in ("ld", "ldu", "st"):
            at, values = operands[:2] if op == "st" else operands[1::-1]
            name, values = f"{op[:2]}.{'s' if types[-1][0] == 's' else 'u'}{size}", parts(values)
            kind = PLAIN if {"param", "local", "const"} & {*modifiers} else MEMORY
            self.operation(
                name,
                *([[], values] if op == "st" else [values, []]),
                kind,
                count=len(values),
                **self.address(at, modifiers),
            )
        elif op in ("atom", "red"):
            result, at, *values = operands if op == "atom" else ["_", *operands]
            name = next(
                m for m in modifiers if m in ("add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec")
            )
            self.operation(
                f"atom.{name}.{types[-1]}",
                [result],
                values,
                MEMORY,
                count=len(values) + 1,
                **self.address(at, modifiers),
            )
        elif op == "cp":
            source = self.address(operands[1], [])
            source = self.temporary("add.u64", *source["first"], self.constant(source["offset"], 8))
            target = self.address(operands[0], modifiers)
            self.emit(
                "cp.async",
                [*target.pop("first"), source, self.read(operands[:4][-1], 4)],
                MEMORY,
                count=int(operands[2]),
                **target,
            )
        elif op == "ldmatrix":
            at = self.address(operands[1], modifiers)
            at["flags"] += TRANSPOSED * ("trans" in modifiers)
            self.operation(
                op,
                parts(operands[0]),
                [],
                COLLECTIVE,
                members=self.constant(-1, 4),
                count=len(parts(operands[0])),
                **at,
            )
        elif op == "mma":
            name = ".".join([op, *[m for m in modifiers if m not in IGNORED]])
            self.operation(
                name, parts(operands[0]), parts(",".join(operands[1:])), COLLECTIVE, members=self.constant(-1, 4)
            )
        elif op == "shfl":
            self.operation(
                f"shfl.{others[0]}",
                [*parts(operands[0]), "_"][:2],
                operands[1:4],
                COLLECTIVE,
                members=self.read(operands[4], 4),
            )
        elif op in ("vote", "match", "redux"):
            name = ".".join([op, *others, *types])
            self.operation(
                name, operands[:1], operands[1:2], COLLECTIVE, members=self.read(operands[2], 4), count=op == "match"
            )
        elif op == "cvta" and any(m.startswith("shared") for m in modifiers):
            self.operation("sub.u64" if "to" in modifiers else "add.u64", operands[:1], [operands[1], "%shared"])
        elif op == "mov" and "{" in operands[0] + operands[1]:
            self.repack(size, parts(operands[0]), parts(operands[1]))
        elif op in ("mov", "cvta", "selp") or (types == ["pred"] and op != "not"):
            self.operation(f"{op.replace('cvta', 'mov')}.u{max(size, 16)}", operands[:1], operands[1:])
        elif "cc" in modifiers or op in ("addc", "subc", "madc"):
            self.with_carry(op, modifiers, size, operands)
        elif op == "setp" and (len(operands) > 3 or "|" in operands[0]):
            raise Unsupported("the simulator lacks setp with two results or a third operand")
        else:
            others = [
                "integral" if re.fullmatch("r[nzmp]i", m) else UNSIGNED_COMPARISONS.get(m, m) if op == "setp" else m
                for m in others
            ]
            if op == "cvt" and "integral" in others:
                others = [m for m in others if m != "sat"]
            name = ".".join(
                ["fma" if op == "mad" and types[0][0] == "f" else op, *sorted(others, key="ftz".__eq__), *types]
            )
            self.operation(name, operands[:1], operands[1:], rounding=rounding)

    def with_carry(self, op: str, modifiers: list[str], size: int, operands: list[str]) -> None:
        kind, step = f"u{size}", "sub" if op.startswith("sub") else "add"
        *factors, b = [self.read(text, size // 8) for text in operands[1:]]
        a = self.temporary(f"mul.{modifiers[0]}.{modifiers[-1]}", *factors) if op.startswith("mad") else factors[0]
        carry = self.temporary(f"cvt.{kind}.u32", self.carry) if op.endswith("c") else self.constant(0, size // 8)
        partial = self.temporary(f"{step}.{kind}", a, b)
        total = self.temporary(f"{step}.{kind}", partial, carry)
        if "cc" in modifiers:
            wrapped = f"setp.{'gt' if step == 'sub' else 'lt'}.{kind}"
            self.emit(
                "or.u32", [self.carry, self.temporary(wrapped, partial, a), self.temporary(wrapped, total, partial)]
            )
        self.emit(f"mov.{kind}", [self.find(operands[0]), total])

    def repack(self, size: int, results: list[str], sources: list[str]) -> None:
        if len(results) == 1:
            values, width = [self.read(text, 4) for text in sources], 2 * size // len(sources)
            while len(values) > 1:
                values, width = (
                    [self.temporary(f"join.u{width}", *pair) for pair in zip(values[::2], values[1::2])],
                    2 * width,
                )
        else:
            values, width = [self.read(sources[0], size // 8)], size
            while len(values) < len(results):
                halves = (f"cvt.u{width // 2}.u{width}", f"high.u{width}")
                values, width = [self.temporary(name, value) for value in values for name in halves], width // 2
        for text, value in zip(results, values, strict=True):
            if text != "_":
                self.emit(f"mov.u{8 * value.width}", [self.find(text), value])

    # The result

    def place_registers(self) -> tuple[bytes, int]:
        """A register that lives inside one basic block shares its place, which keeps a warp in the cache."""
        shared_end = -(-self.sizes["shared"] // 16) * 16
        fixed = [*self.constants.items(), ((shared_end, 8), self.dynamic_shared)]
        pool, end = b"".join(value.to_bytes(width, "little") * 32 for (value, width), _ in fixed), 256 * len(SPECIAL)
        for (_, width), register in fixed:
            register.offset, end = end, end + 32 * width
        starts, block, seen = set(self.labels.values()), 0, {}
        for index, step in enumerate(self.steps):
            block += index in starts
            for position, register in enumerate([*step.operands, step.guard, step.members]):
                if register and register.offset < 0:
                    repeated = step.guard or step.operands.count(register) > 1
                    seen[register] = (
                        (block, index) if seen.get(register, (-1 if repeated else block,))[0] == block else (-1, -1)
                    )
            block += step.kind in (BRANCH, EXIT)
        free: dict[int, list[int]] = {4: [], 8: []}
        for index, step in enumerate(self.steps):
            used = [
                register for register in dict.fromkeys([*step.operands, step.guard, step.members]) if register in seen
            ]
            for register in used:
                if register.offset < 0 and seen[register][0] >= 0 and free[register.width]:
                    register.offset = free[register.width].pop()
                elif register.offset < 0:
                    register.offset, end = end, end + 32 * register.width
            for register in used:
                if seen[register][1] == index:
                    free[register.width].append(register.offset)
        return pool, -(-end // 256) * 256

    def kernel(self, name: str) -> Kernel:
        constants, register_bytes = self.place_registers()
        code = (Instruction * len(self.steps))()
        for out, step in zip(code, self.steps):
            out.run, out.kind, out.line = (step.name and definition(step.name)[0]) or None, step.kind, step.line
            out.guard, out.guard_negated = step.guard.offset if step.guard else -1, step.negated
            out.members = step.members.offset if step.members else -1
            out.operand[: len(step.operands)] = [register.offset for register in step.operands]
            for key, value in step.fields.items():
                setattr(out, key, self.labels.get(value, 0) if isinstance(value, tuple) else value)
        sizes = len(constants), register_bytes, -(-self.sizes["local"] // 16) * 16, -(-self.sizes["shared"] // 16) * 16
        spans = (ctypes.c_int32 * len(self.spans))(*self.spans)
        return Kernel(
            name.encode(), code, constants, spans, self.parameters, len(code), *sizes, len(spans) // 2, self.max_threads
        )
