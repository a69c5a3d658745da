"""Counts what a call asks of the card, and turns that into a rough time on an H100.

    with profile() as report:
        model.fit(X)
    print(report)

The constants are the card's specification and guesses of CuPy's overhead, and were not fitted. The estimate serves to
find what dominates and to compare two designs. It is never a speed. To scale a small run up, scale its instructions,
and not a time that is bound by the longest warp.
"""

from __future__ import annotations

import ctypes
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.support.simulated_gpu import loader
from tests.support.simulated_gpu.native import Flag, counts, library

CYCLES_PER_SECOND = 1.75e9
SCHEDULERS = 132 * 4
EFFICIENCY = 0.8
CACHE_BYTES_PER_SECOND = 5e12
SECTOR_BYTES = 32
LONE_INSTRUCTION_CYCLES = 8
"""What an instruction takes in a warp whose waits no other warp hides."""
LAUNCH_SECONDS = 8e-6
"""What the host spends on a launch through CuPy."""
WAIT_SECONDS = 20e-6
COPY_BYTES_PER_SECOND = 2e10

PIPES = (
    (r"mma", "tensor", 4),
    (r"(ex2|lg2|sqrt|rsqrt|rcp|sin|cos|div|rem)\b|cvt.*f\d", "special", 8),
    (r".*\.f64$", "double", 2),
    (r"(setp|selp|min|max|and|or|xor|shl|shr)\b", "logic", 2),
    (r"(ld|st|shfl|atom)\b", "memory", 4),
)
"""The pipe that an instruction uses, and for how many cycles. Every instruction also takes a turn of the scheduler."""
FREE = r"(mov|join|high)\b|cvt\.[us]\d+\.[us]"
"""These instructions vanish when PTX becomes machine code."""


@dataclass
class KernelCounts:
    launches: int = 0
    sectors: int = 0
    longest_warps: int = 0  # the instructions of each launch's longest warp, added up
    cycles: Counter[str] = field(default_factory=Counter)  # by pipe

    @property
    def instructions(self) -> int:
        """Each counts once for a whole warp."""
        return self.cycles["issue"]

    @property
    def limits(self) -> dict[str, float]:
        """The seconds that each part of the card would need by itself."""
        limits = {pipe: cycles / (CYCLES_PER_SECOND * SCHEDULERS * EFFICIENCY) for pipe, cycles in self.cycles.items()}
        limits["bandwidth"] = SECTOR_BYTES * self.sectors / CACHE_BYTES_PER_SECOND
        limits["longest warp"] = self.longest_warps * LONE_INSTRUCTION_CYCLES / CYCLES_PER_SECOND
        return limits

    @property
    def seconds(self) -> float:
        return max(self.limits.values())


@dataclass
class Report:
    kernels: dict[str, KernelCounts] = field(default_factory=lambda: defaultdict(KernelCounts))
    totals: dict[str, int] = field(default_factory=dict)  # by the fields of `native.Counts`

    @property
    def instructions(self) -> int:
        return sum(kernel.instructions for kernel in self.kernels.values())

    @property
    def copied_bytes(self) -> int:
        return self.totals["bytes_to_host"] + self.totals["bytes_to_device"]

    @property
    def device_seconds(self) -> float:
        return sum(kernel.seconds for kernel in self.kernels.values())

    @property
    def host_seconds(self) -> float:
        """The time of launches, waits and copies. Python's and NumPy's own work is not in it."""
        calls = LAUNCH_SECONDS * self.totals["launches"] + WAIT_SECONDS * self.totals["waits"]
        return calls + self.copied_bytes / COPY_BYTES_PER_SECOND

    def __str__(self) -> str:
        lines = [
            f"estimate: {1e3 * self.device_seconds:.2f} ms in kernels + {1e3 * self.host_seconds:.2f} ms for "
            f"{self.totals['launches']} launches, {self.totals['waits']} waits "
            f"and {self.copied_bytes / 1e6:.1f} MB of copies"
        ]
        for name, kernel in sorted(self.kernels.items(), key=lambda item: -item[1].seconds)[:4]:
            limit = max(kernel.limits, key=kernel.limits.__getitem__)
            lines.append(
                f"  {1e3 * kernel.seconds:9.3f} ms  {name} x {kernel.launches}: "
                f"{kernel.instructions:.3g} warp instructions, bound by {limit}"
            )
        return "\n".join(lines)


@contextmanager
def profile() -> Iterator[Report]:
    """The report is filled when the block ends."""
    report = Report()
    launched: set[int] = set()
    before = {name: getattr(counts, name) for name, _ in counts._fields_}
    sectors_so_far = counts.sectors
    for loaded in loader.kernels.values():
        for instruction in loaded.instructions:
            instruction.executed = 0

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def after_launch(address: int) -> None:
        nonlocal sectors_so_far
        kernel = report.kernels[loader.kernels[address].name]
        kernel.launches += 1
        kernel.longest_warps += counts.longest_warp
        kernel.sectors += counts.sectors - sectors_so_far
        sectors_so_far = counts.sectors
        launched.add(address)

    library.simulator_observe(after_launch)
    try:
        yield report
    finally:
        library.simulator_observe(None)
    report.totals = {name: getattr(counts, name) - value for name, value in before.items()}
    for address in launched:
        loaded = loader.kernels[address]
        report.kernels[loaded.name].cycles += _cycles_by_pipe(loaded)


def _cycles_by_pipe(loaded: loader.LoadedKernel) -> Counter[str]:
    cycles: Counter[str] = Counter()
    for name, instruction in zip(loaded.instruction_names, loaded.instructions, strict=True):
        if re.match(FREE, name) or instruction.flags & Flag.PARAMETER:
            continue
        cycles["issue"] += instruction.executed
        for pattern, pipe, cost in PIPES:
            if re.match(pattern, name):
                cycles[pipe] += cost * instruction.executed
                break
    return cycles
