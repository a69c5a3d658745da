"""Describes the processor that Numba compiles for."""

from __future__ import annotations

from numba.core.registry import cpu_target

from gpuclust._engine.device.cpu.lanes import LANES


def description() -> str:
    triple, name, features = cpu_target.target_context.codegen().magic_tuple()
    text = f"{name}, {LANES} lanes"
    if triple.startswith("x86") and "+fma" not in features.split(","):  # Every 64-bit ARM processor has it.
        return f"{text}, WITHOUT fused multiply-add (FMA), which makes gpuclust about 25 times slower"
    return text
