"""Counts what a call asks of the card, and turns that into a rough time on an H100.

with profile() as report:
    model.fit(X)
print(report)
"""

from __future__ import annotations

import ctypes
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.support.simulated_gpu import loader
from tests.support.simulated_gpu.native import counts, library
from tests.support.simulated_gpu.ptx import PARAMETER

CLOCK, SCHEDULERS, BANDWIDTH = 1.75e9, 132 * 4, 5e12  # the bandwidth is the L2 cache's
EFFICIENCY = 0.8
ALONE = 8  # cycles for each instruction of a warp that no other hides
LAUNCH, WAIT, COPY_RATE = (
    8e-6,
    20e-6,
    2e10,
)  # seconds of the host for a launch through CuPy and for a wait; bytes a second

# The pipe that an instruction uses, and for how many cycles. The rest only take a turn of the scheduler.
PIPES = (
    (r"mma", "tensor", 4),
    (r"(ex2|lg2|sqrt|rsqrt|rcp|sin|cos|div|rem)\b|cvt.*f\d", "special", 8),
    (r".*\.f64$", "double", 2),
    (r"(setp|selp|min|max|and|or|xor|shl|shr)\b", "logic", 2),
    (r"(ld|st|shfl|atom)\b", "memory", 4),
)
FREE = r"(mov|join|high)\b|cvt\.[us]\d+\.[us]"  # these vanish when PTX becomes machine code


@dataclass
class KernelCounts:
    launches: int = 0
    sectors: int = 0
    longest_warps: int = 0
    cycles: dict[str, int] = field(default_factory=lambda: defaultdict(int))

    @property
    def limits(self) -> dict[str, float]:
        busy = {pipe: cycles / (CLOCK * SCHEDULERS * EFFICIENCY) for pipe, cycles in self.cycles.items()}
        return busy | {"bandwidth": 32 * self.sectors / BANDWIDTH, "longest warp": self.longest_warps * ALONE / CLOCK}

    @property
    def seconds(self) -> float:
        return max(self.limits.values())


@dataclass
class Report:
    kernels: dict[str, KernelCounts] = field(default_factory=lambda: defaultdict(KernelCounts))
    totals: dict[str, int] = field(default_factory=dict)

    @property
    def device_seconds(self) -> float:
        return sum(kernel.seconds for kernel in self.kernels.values())

    @property
    def host_seconds(self) -> float:
        """Of launches, waits and copies. Python's and NumPy's own work is not in it."""
        totals = self.totals
        return (
            LAUNCH * totals["launches"]
            + WAIT * totals["waits"]
            + (totals["bytes_to_host"] + totals["bytes_to_device"]) / COPY_RATE
        )

    def __str__(self) -> str:
        totals = self.totals
        lines = [
            f"estimate: {1e3 * self.device_seconds:.2f} ms in kernels + {1e3 * self.host_seconds:.2f} ms for {totals['launches']} launches, "
            f"{totals['waits']} waits and {(totals['bytes_to_host'] + totals['bytes_to_device']) / 1e6:.1f} MB of copies"
        ]
        for name, kernel in sorted(self.kernels.items(), key=lambda item: -item[1].seconds)[:4]:
            limit = max(kernel.limits, key=kernel.limits.__getitem__)
            lines.append(
                f"  {1e3 * kernel.seconds:9.3f} ms  {name} x {kernel.launches}: {kernel.cycles['issue']:.3g} warp instructions, bound by {limit}"
            )
        return "\n".join(lines)


@contextmanager
def profile() -> Iterator[Report]:
    report, launched, sectors = Report(), set(), counts.sectors
    before = {name: getattr(counts, name) for name, _ in counts._fields_}
    for kernel, _ in loader.kernels.values():
        for index in range(kernel.n_instructions):
            kernel.code[index].executed = 0

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def observe(address: int) -> None:
        nonlocal sectors
        entry = report.kernels[loader.kernels[address][0].name.decode()]
        entry.launches += 1
        entry.longest_warps += counts.longest_warp
        entry.sectors += counts.sectors - sectors
        sectors = counts.sectors
        launched.add(address)

    library.simulator_observe(observe)
    try:
        yield report
    finally:
        library.simulator_observe(None)
    report.totals = {name: getattr(counts, name) - value for name, value in before.items()}
    for kernel, names in map(loader.kernels.get, launched):
        cycles = report.kernels[kernel.name.decode()].cycles
        for name, instruction in zip(names, kernel.code[: len(names)], strict=True):
            if not (re.match(FREE, name) or instruction.flags & PARAMETER):
                cycles["issue"] += instruction.executed
                pipe, cost = next(
                    ((pipe, cost) for pattern, pipe, cost in PIPES if re.match(pattern, name)), ("issue", 0)
                )
                cycles[pipe] += cost * instruction.executed
