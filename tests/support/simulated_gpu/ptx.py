"""Translates a PTX entry into the scheduler's instructions. Calls are inlined."""

from __future__ import annotations

import ctypes
import itertools
import re
from typing import Any, NamedTuple

from tests.support.simulated_gpu import native, syntax
from tests.support.simulated_gpu.native import ROUNDINGS, SPECIAL_BYTES, SPECIAL_REGISTERS, Flag, Kind
from tests.support.simulated_gpu.program import Label, Program, Register, Step, Unsupported, definition, round_up
from tests.support.simulated_gpu.syntax import Opcode, members_of

UNSIGNED_COMPARISONS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
ATOMIC_UPDATES = ("add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec")


class Declared(NamedTuple):
    """A register, or a family of them, that gets its ``Register`` when it is first used."""

    width: int


class Symbol(NamedTuple):
    """A name for a number, which is usually an address. A local one counts from the start of the thread's memory."""

    value: int
    is_local: bool = False


class Address(NamedTuple):
    base: Register
    offset: int
    flags: int


def translate(text: str, entry: str) -> Program:
    return _Translator(syntax.Module(text), entry).program


class _Translator:
    def __init__(self, module: syntax.Module, entry: str) -> None:
        self.module = module
        self.program = Program(entry)
        self.special = {
            name: Register(8 if name in ("%local", "%shared") else 4, SPECIAL_BYTES * index)
            for index, name in enumerate(SPECIAL_REGISTERS)
        }
        self.carry = Register(4)
        self.scopes: list[dict[str, Register | Declared | Symbol]] = [{**self.special, "WARP_SZ": Symbol(32)}]
        self.call_numbers = itertools.count()
        # These four describe the statement that is being translated.
        self.call = 0
        self.line = 0
        self.guard: Register | None = None
        self.guard_negated = False

        for declaration in module.variables:
            self.declare(declaration)
        function = module.functions[entry]
        self.program.max_threads = function.max_threads
        self.declare_parameters(function.parameters)
        self.inline(function)
        self.emit("", [], Kind.EXIT)

    # Names

    def declare_parameters(self, parameters: list[syntax.Variable]) -> None:
        offsets = {}
        end = 0
        for parameter in parameters:
            start = offsets[parameter.name] = round_up(end, parameter.alignment)
            self.program.parameter_spans.append((start, parameter.size))
            end = start + parameter.size
        address = self.program.parameters = native.library.simulator_allocate(end + 16)
        self.scopes.append({name: Symbol(address + offset) for name, offset in offsets.items()})

    def declare(self, text: str) -> None:
        if text.startswith(".reg"):
            names, bits = syntax.registers(text)
            self.scopes[-1].update(dict.fromkeys(names, Declared(8 if bits == 64 else 4)))
        elif not text.startswith(".pragma"):
            variable = syntax.variable(text)
            self.scopes[-1][variable.name] = self.allocate(variable)

    def allocate(self, variable: syntax.Variable) -> Symbol | Register:
        program = self.program
        if variable.space in ("global", "const"):
            address = native.library.simulator_allocate(variable.size)
            ctypes.memmove(address, variable.initial.ljust(variable.size, b"\0"), variable.size)
            return Symbol(address)
        if not variable.size:
            return program.dynamic_shared
        if variable.space == "shared":
            start = round_up(program.shared_bytes, variable.alignment)
            program.shared_bytes = start + variable.size
            return Symbol(start)
        start = round_up(program.local_bytes, variable.alignment)  # the arguments of a call go here too
        program.local_bytes = start + variable.size
        return Symbol(start, is_local=True)

    def find(self, name: str) -> Any:
        family = name.rstrip("0123456789") + "<>"
        for scope in reversed(self.scopes):
            found = scope.get(name) or scope.get(family)
            if isinstance(found, Declared):
                found = scope[name] = Register(found.width)
            if found:
                return found
        raise Unsupported(f"the simulator does not know {name}")

    # Operands

    def constant(self, value: int, width: int) -> Register:
        return self.program.constants.setdefault((value % 256**width, width), Register(width))

    def temporary(self, name: str, *sources: Register) -> Register:
        """The result of an extra instruction, which no guard holds back."""
        result = Register(definition(name).widths[0])
        self.program.steps.append(Step(name, [result, *sources], line=self.line))
        return result

    def read(self, text: str, width: int) -> Register:
        if text[0] == "!":
            return self.temporary("not.pred", self.read(text[1:], 4))
        if text[0] in "-0123456789":
            return self.constant(syntax.number(text), width)
        name, _, offset = text.partition("+")
        found = self.find(name)
        if isinstance(found, Symbol):
            value = self.constant(found.value + int(offset or 0), width)
            return self.temporary("add.u64", self.special["%local"], value) if found.is_local else value
        if found.width == width:
            return found
        return self.temporary("cvt.u32.u64" if width == 4 else "cvt.u64.u32", found)

    def address(self, text: str, opcode: Opcode | None = None) -> Address:
        """Reads ``[name+offset]``. Without an opcode the address is a global one."""
        name, _, offset_text = text[1:-1].replace(" ", "").partition("+")
        offset = int(offset_text or "0", 0)
        base = Symbol(syntax.number(name)) if name[0].isdigit() else self.find(name)
        if isinstance(base, Symbol):
            offset += base.value
            base = self.special["%local"] if base.is_local else self.constant(0, 8)
        flags = Flag.NARROW_ADDRESS if base.width == 4 else 0
        for modifier, flag in _ADDRESS_FLAGS.items():
            if opcode and opcode.has(modifier):
                flags |= flag
        return Address(base, offset, flags)

    def emit(self, name: str, operands: list[Register], kind: Kind = Kind.PLAIN, **fields: Any) -> None:
        self.program.steps.append(Step(name, operands, kind, self.line, self.guard, self.guard_negated, **fields))

    def operation(
        self,
        name: str,
        results: list[str],
        sources: list[str],
        kind: Kind = Kind.PLAIN,
        at: Address | None = None,
        **fields: Any,
    ) -> None:
        """Emits ``name``, with copies before and after it where a register is wider or narrower than its operand."""
        widths = definition(name).widths
        inputs = [self.read(text, widths[len(results) + index]) for index, text in enumerate(sources)]
        outputs = []
        copies = []
        for index, text in enumerate(results):
            target = Register(widths[index]) if text == "_" else self.find(text)
            output = target if target.width == widths[index] else Register(widths[index])
            outputs.append(output)
            if output is not target:
                copies.append([target, output])
        if at:
            self.emit(name, [at.base, *outputs, *inputs], kind, offset=at.offset, flags=at.flags, **fields)
        else:
            self.emit(name, [*outputs, *inputs], kind, **fields)
        for target, output in copies:
            is_signed = re.search(r"\.([usbf])\d", name)[1] == "s"
            widening = "cvt.s64.s32" if is_signed else "cvt.u64.u32"
            self.emit("cvt.u32.u64" if target.width == 4 else widening, [target, output])

    # Statements

    def inline(self, function: syntax.Function) -> None:
        caller = self.call
        self.call = next(self.call_numbers)
        self.scopes.append({})
        for statement in self.module.statements(function):
            if statement.brace == "{":
                self.scopes.append({})
            elif statement.brace == "}":
                self.scopes.pop()
            elif statement.label:
                self.mark(Label(self.call, statement.label))
            elif statement.text[0] == ".":
                self.declare(statement.text)
            else:
                guard, self.guard_negated, opcode, operands = syntax.instruction(statement.text)
                self.guard = self.find(guard) if guard else None
                self.line = statement.line
                _HANDLERS.get(opcode.base, _Translator.arithmetic)(self, opcode, operands)
        self.guard = None
        self.mark(Label(self.call, "return"))
        self.call = caller

    def mark(self, label: Label) -> None:
        self.program.labels[label] = len(self.program.steps)

    def branch(self, opcode: Opcode, operands: list[str]) -> None:
        if opcode.base == "exit" or (opcode.base == "ret" and self.call == 0):
            self.emit("", [], Kind.EXIT)
        else:
            self.emit("", [], Kind.BRANCH, target=Label(self.call, operands[0] if operands else "return"))

    def function_call(self, opcode: Opcode, operands: list[str]) -> None:
        name = next(text for text in operands if text[0] != "(")
        if name not in self.module.functions:
            self.emit("nothing" if name == "vprintf" else "trap", [])  # the other built-in is a failed assertion
            return
        function = self.module.functions[name]
        formal = [variable.name for variable in (*function.results, *function.parameters)]
        actual = [self.find(text) for group in operands if group[0] == "(" for text in members_of(group)]
        after = Label(next(self.call_numbers), "after")
        if self.guard:
            self.guard_negated = not self.guard_negated
            self.emit("", [], Kind.BRANCH, target=after)
        callers_scopes = self.scopes
        self.scopes = [callers_scopes[0], dict(zip(formal, actual, strict=True))]
        self.inline(function)
        self.scopes = callers_scopes
        self.mark(after)

    def barrier(self, opcode: Opcode, operands: list[str]) -> None:
        if opcode.has("warp"):
            self.emit("nothing", [], Kind.COLLECTIVE, members=self.read(operands[0], 4))
        elif operands == ["0"]:
            self.emit("", [], Kind.BARRIER)
        else:
            raise Unsupported("the simulator lacks named barriers and those that reduce, such as __syncthreads_or")

    def ignore(self, opcode: Opcode, operands: list[str]) -> None:
        """Memory is always coherent here, so fences and hints do nothing."""

    def load_or_store(self, opcode: Opcode, operands: list[str]) -> None:
        type_name = f"{'s' if opcode.types[-1][0] == 's' else 'u'}{opcode.bits}"
        kind = Kind.PLAIN if opcode.has("param", "local", "const") else Kind.MEMORY  # no other warp can see these
        if opcode.base == "st":
            values = members_of(operands[1])
            self.operation(f"st.{type_name}", [], values, kind, self.address(operands[0], opcode), count=len(values))
        else:
            values = members_of(operands[0])
            self.operation(f"ld.{type_name}", values, [], kind, self.address(operands[1], opcode), count=len(values))

    def atomic(self, opcode: Opcode, operands: list[str]) -> None:
        result, at, *values = operands if opcode.base == "atom" else ["_", *operands]
        update = next(modifier for modifier in opcode.modifiers if modifier in ATOMIC_UPDATES)
        name = f"atom.{update}.{opcode.types[-1]}"
        self.operation(name, [result], values, Kind.MEMORY, self.address(at, opcode), count=len(values) + 1)

    def copy_to_shared(self, opcode: Opcode, operands: list[str]) -> None:
        if not opcode.has("ca", "cg"):  # a commit or a wait, but the copy is done already
            return
        source = self.address(operands[1])
        start = self.temporary("add.u64", source.base, self.constant(source.offset, 8))
        target = self.address(operands[0], opcode)
        bytes_to_read = self.read(operands[3] if len(operands) > 3 else operands[2], 4)
        fields = {"offset": target.offset, "flags": target.flags, "count": int(operands[2])}
        self.emit("cp.async", [target.base, start, bytes_to_read], Kind.MEMORY, **fields)

    def load_matrices(self, opcode: Opcode, operands: list[str]) -> None:
        results = members_of(operands[0])
        at = self.address(operands[1], opcode)
        self.operation("ldmatrix", results, [], Kind.COLLECTIVE, at, members=self.constant(-1, 4), count=len(results))

    def multiply_matrices(self, opcode: Opcode, operands: list[str]) -> None:
        name = ".".join(["mma", *opcode.options, *opcode.types])
        sources = members_of(",".join(operands[1:]))
        self.operation(name, members_of(operands[0]), sources, Kind.COLLECTIVE, members=self.constant(-1, 4))

    def shuffle(self, opcode: Opcode, operands: list[str]) -> None:
        results = [*members_of(operands[0]), "_"][:2]  # the second, whether the source was in range, is optional
        members = self.read(operands[4], 4)
        self.operation(f"shfl.{opcode.options[0]}", results, operands[1:4], Kind.COLLECTIVE, members=members)

    def fold_over_lanes(self, opcode: Opcode, operands: list[str]) -> None:
        result, value, members = operands
        name = ".".join([opcode.base, *opcode.options, *opcode.types])
        fields = {"members": self.read(members, 4), "count": int(opcode.base == "match")}
        self.operation(name, [result], [value], Kind.COLLECTIVE, **fields)

    def convert_address(self, opcode: Opcode, operands: list[str]) -> None:
        """Only shared memory has addresses of its own."""
        if opcode.has("shared"):
            self.operation("sub.u64" if opcode.has("to") else "add.u64", operands[:1], [operands[1], "%shared"])
        else:
            self.operation(f"mov.u{opcode.bits}", operands[:1], operands[1:])

    def move(self, opcode: Opcode, operands: list[str]) -> None:
        if "{" in operands[0]:
            self.unpack(opcode.bits, members_of(operands[0]), members_of(operands[1])[0])
        elif "{" in operands[1]:
            self.pack(opcode.bits, operands[0], members_of(operands[1]))
        else:
            self.on_bits(opcode, operands)

    def on_bits(self, opcode: Opcode, operands: list[str]) -> None:
        """Emits an instruction for which only the size of its type matters."""
        self.operation(f"{opcode.base}.u{max(opcode.bits, 16)}", operands[:1], operands[1:])

    def pack(self, bits: int, result: str, sources: list[str]) -> None:
        values = [self.read(text, 4) for text in sources]
        while len(values) > 1:
            join = f"join.u{2 * bits // len(values)}"
            values = [self.temporary(join, low, high) for low, high in zip(values[::2], values[1::2], strict=True)]
        self.emit(f"mov.u{8 * values[0].width}", [self.find(result), values[0]])

    def unpack(self, bits: int, results: list[str], source: str) -> None:
        values = [self.read(source, bits // 8)]
        while len(values) < len(results):
            halves = f"cvt.u{bits // 2}.u{bits}", f"high.u{bits}"
            values = [self.temporary(half, value) for value in values for half in halves]
            bits //= 2
        for text, value in zip(results, values, strict=True):
            if text != "_":
                self.emit(f"mov.u{8 * value.width}", [self.find(text), value])

    def arithmetic(self, opcode: Opcode, operands: list[str]) -> None:
        if opcode.types == ("pred",) and opcode.base != "not":
            self.on_bits(opcode, operands)
        elif opcode.has("cc") or opcode.base in ("addc", "subc", "madc"):
            self.with_carry(opcode, operands)
        elif opcode.base == "setp" and (len(operands) > 3 or "|" in operands[0]):
            raise Unsupported("the simulator lacks setp with two results or a third operand")
        else:
            name, rounding = _arithmetic_name(opcode)
            self.operation(name, operands[:1], operands[1:], rounding=rounding)

    def with_carry(self, opcode: Opcode, operands: list[str]) -> None:
        """Spells out an addition or subtraction that reads or sets the carry flag."""
        unsigned = f"u{opcode.bits}"
        width = opcode.bits // 8
        step = "sub" if opcode.base.startswith("sub") else "add"
        *factors, second = [self.read(text, width) for text in operands[1:]]
        first = factors[0]
        if opcode.base.startswith("mad"):
            first = self.temporary(f"mul.{opcode.modifiers[0]}.{opcode.modifiers[-1]}", *factors)
        reads_carry = opcode.base.endswith("c")
        carry = self.temporary(f"cvt.{unsigned}.u32", self.carry) if reads_carry else self.constant(0, width)
        partial = self.temporary(f"{step}.{unsigned}", first, second)
        total = self.temporary(f"{step}.{unsigned}", partial, carry)
        if opcode.has("cc"):
            wrapped = f"setp.{'gt' if step == 'sub' else 'lt'}.{unsigned}"
            either = [self.temporary(wrapped, partial, first), self.temporary(wrapped, total, partial)]
            self.emit("or.u32", [self.carry, *either])
        self.emit(f"mov.{unsigned}", [self.find(operands[0]), total])


def _arithmetic_name(opcode: Opcode) -> tuple[str, int]:
    """The name under which ``arithmetic.h`` defines an instruction, and its rounding mode."""
    modes = [modifier for modifier in opcode.modifiers if modifier.removesuffix("i") in ROUNDINGS]
    options = ["integral" if option in modes else option for option in opcode.options]
    if opcode.base == "setp":
        options = [UNSIGNED_COMPARISONS.get(option, option) for option in options]
    if "integral" in options:  # which always saturates
        options = [option for option in options if option != "sat"]
    options.sort(key=lambda option: option == "ftz")
    base = "fma" if opcode.base == "mad" and opcode.types[0][0] == "f" else opcode.base
    return ".".join([base, *options, *opcode.types]), ROUNDINGS.index(modes[0][:2]) if modes else 0


_ADDRESS_FLAGS = {
    "shared": Flag.SHARED,
    "nc": Flag.NONCOHERENT,
    "trans": Flag.TRANSPOSED,
    "param": Flag.PARAMETER,
    "const": Flag.PARAMETER,
}
_HANDLERS = {
    base: handler
    for bases, handler in {
        "bra ret exit": _Translator.branch,
        "call": _Translator.function_call,
        "bar barrier": _Translator.barrier,
        "membar fence prefetch nanosleep": _Translator.ignore,
        "ld ldu st": _Translator.load_or_store,
        "atom red": _Translator.atomic,
        "cp": _Translator.copy_to_shared,
        "ldmatrix": _Translator.load_matrices,
        "mma": _Translator.multiply_matrices,
        "shfl": _Translator.shuffle,
        "vote match redux": _Translator.fold_over_lanes,
        "cvta": _Translator.convert_address,
        "mov": _Translator.move,
        "selp": _Translator.on_bits,
    }.items()
    for base in bases.split()
}
