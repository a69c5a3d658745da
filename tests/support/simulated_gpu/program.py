"""A kernel as a list of steps over named registers, and its layout as the structs that the scheduler runs."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from tests.support.simulated_gpu import native
from tests.support.simulated_gpu.native import LANES, SPECIAL_BYTES, SPECIAL_REGISTERS, Kind


class Unsupported(Exception):
    """The kernel uses a part of PTX that the simulator lacks."""


class Definition(NamedTuple):
    function: int
    widths: list[int]  # of each operand, in bytes


@cache
def definition(name: str) -> Definition:
    function = ctypes.c_void_p()
    widths = native.library.simulator_instruction(name.encode(), ctypes.byref(function))
    if widths is None:
        raise Unsupported(f"the simulator lacks the instruction {name}")
    return Definition(function.value, [int(width) for width in widths.decode()])


def round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


@dataclass(eq=False)
class Register:
    width: int  # the bytes of one lane, 4 or 8
    offset: int | None = None  # in the warp's registers, once it has a place


class Label(NamedTuple):
    call: int  # each inlined call has labels of its own
    name: str


@dataclass
class Step:
    """One instruction. ``Instruction`` in ``machine.h`` explains the fields."""

    name: str  # empty for what the scheduler does itself: branches, barriers and exits
    operands: list[Register]
    kind: Kind = Kind.PLAIN
    line: int = 0
    guard: Register | None = None
    guard_negated: bool = False
    members: Register | None = None
    target: Label | None = None
    offset: int = 0
    flags: int = 0
    rounding: int = 0
    count: int = 0

    @property
    def registers(self) -> list[Register]:
        return [register for register in (*self.operands, self.guard, self.members) if register]


@dataclass
class Program:
    name: str
    steps: list[Step] = field(default_factory=list)
    labels: dict[Label, int] = field(default_factory=dict)
    constants: dict[tuple[int, int], Register] = field(default_factory=dict)  # by value and width
    dynamic_shared: Register = field(default_factory=lambda: Register(8))  # the address past the static arrays
    local_bytes: int = 0
    shared_bytes: int = 0
    parameter_spans: list[tuple[int, int]] = field(default_factory=list)
    parameters: int = 0  # their address
    max_threads: int = 1024

    def kernel(self) -> native.Kernel:
        shared_bytes = round_up(self.shared_bytes, 16)
        constants = self._place_constants(shared_bytes)
        register_bytes = self._place_registers(SPECIAL_BYTES * len(SPECIAL_REGISTERS) + len(constants))
        return native.Kernel(
            name=self.name.encode(),
            code=(native.Instruction * len(self.steps))(*map(self._instruction, self.steps)),
            constants=constants,
            parameter_spans=(native.ParameterSpan * len(self.parameter_spans))(*self.parameter_spans),
            parameters=self.parameters,
            n_instructions=len(self.steps),
            constant_bytes=len(constants),
            register_bytes=round_up(register_bytes, SPECIAL_BYTES),
            local_bytes=round_up(self.local_bytes, 16),
            shared_bytes=shared_bytes,
            n_parameters=len(self.parameter_spans),
            max_threads=self.max_threads,
        )

    def _instruction(self, step: Step) -> native.Instruction:
        return native.Instruction(
            run=definition(step.name).function if step.name else None,
            offset=self.labels[step.target] if step.target else step.offset,
            kind=step.kind,
            flags=step.flags,
            rounding=step.rounding,
            count=step.count,
            guard=step.guard.offset if step.guard else -1,
            guard_negated=step.guard_negated,
            members=step.members.offset if step.members else -1,
            line=step.line,
            operand=tuple(register.offset for register in step.operands),
        )

    def _place_constants(self, shared_bytes: int) -> bytes:
        """A constant is a register that holds the same value in every lane. The result is their contents."""
        values = {register: value for (value, _), register in self.constants.items()}
        values[self.dynamic_shared] = shared_bytes
        contents = bytearray()
        for register, value in values.items():
            register.offset = SPECIAL_BYTES * len(SPECIAL_REGISTERS) + len(contents)
            contents += value.to_bytes(register.width, "little") * LANES
        return bytes(contents)

    def _place_registers(self, end: int) -> int:
        """Gives every other register a place from ``end`` on, and returns the new end.

        PTX uses each register for one value. Those that live inside one basic block share their places here, which
        keeps a warp in the processor's cache.
        """
        last_uses = self._last_uses_of_short_lived_registers()
        free: dict[int, list[int]] = {4: [], 8: []}
        for index, step in enumerate(self.steps):
            registers = dict.fromkeys(step.registers)
            for register in registers:
                if register.offset is not None:
                    continue
                if register in last_uses and free[register.width]:
                    register.offset = free[register.width].pop()
                else:
                    register.offset = end
                    end += LANES * register.width
            for register in registers:
                if last_uses.get(register) == index:
                    free[register.width].append(register.offset)
        return end

    def _last_uses_of_short_lived_registers(self) -> dict[Register, int]:
        block_starts = set(self.labels.values())
        block = 0
        blocks: dict[Register, int] = {}
        last_uses: dict[Register, int] = {}
        for index, step in enumerate(self.steps):
            if index in block_starts:
                block += 1
            for register in step.registers:
                if register.offset is not None:
                    continue
                if register not in blocks:
                    blocks[register] = block
                    # If its first use is guarded or also reads it, the value may come from an earlier turn of a loop.
                    if not step.guard and step.operands.count(register) <= 1:
                        last_uses[register] = index
                elif blocks[register] != block:
                    last_uses.pop(register, None)
                elif register in last_uses:
                    last_uses[register] = index
            if step.kind in (Kind.BRANCH, Kind.EXIT):
                block += 1
        return last_uses
