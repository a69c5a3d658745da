"""Builds and loads ``device.cpp``, and mirrors the structs and constants of ``machine.h``."""

from __future__ import annotations

import ctypes
import enum
import fcntl
import hashlib
import os
import subprocess
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path

SOURCES = Path(__file__).parent
CACHE = Path(os.environ.get("SIMULATED_GPU_CACHE", Path.home() / ".cache/simulated-gpu"))
COMMAND = (
    *("g++", "-std=c++20", "-shared", "-fPIC", "-Wl,-Bsymbolic"),
    *("-O2", "-march=native", "-fvect-cost-model=dynamic", "-fno-math-errno"),
    # Registers are untyped, integers wrap around, and floats round exactly as each instruction says.
    *("-fno-strict-aliasing", "-fwrapv", "-frounding-math", "-ffp-contract=off"),
)

LANES = 32
SPECIAL_BYTES = 8 * LANES
SPECIAL_REGISTERS = (
    *(f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"),
    *("%laneid", "%lanemask_lt", "%local", "%shared"),
)
ROUNDINGS = ("rn", "rz", "rm", "rp")
NO_LIMIT = 2**63 - 1

Kind = enum.IntEnum("Kind", "PLAIN MEMORY COLLECTIVE BRANCH BARRIER EXIT", start=0)
Flag = enum.IntFlag("Flag", "SHARED NARROW_ADDRESS NONCOHERENT TRANSPOSED PARAMETER")


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Instruction(ctypes.Structure):
    _fields_ = (
        ("run", c_void_p),
        ("offset", c_int64),
        ("recent", c_void_p),
        ("executed", c_uint64),
        *_fields(c_int32, "kind flags rounding count guard guard_negated members line"),
        ("operand", c_int32 * 16),
    )


class ParameterSpan(ctypes.Structure):
    _fields_ = _fields(c_int32, "offset size")


class Kernel(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("code", POINTER(Instruction)),
        ("constants", c_char_p),
        ("parameter_spans", POINTER(ParameterSpan)),
        ("parameters", c_void_p),
        *_fields(c_int32, "n_instructions constant_bytes register_bytes local_bytes shared_bytes"),
        *_fields(c_int32, "n_parameters max_threads"),
    )


class Counts(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint64, "launches waits bytes_to_host bytes_to_device peak_bytes"),
        *_fields(c_uint64, "instructions active_lanes sectors atomics warps longest_warp"),
    )


def _built() -> Path:
    """The library for these sources and this processor. Its first use builds it, in half a minute."""
    cpu = next((line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("flags")), "")
    texts = [path.read_text() for path in sorted(SOURCES.iterdir()) if path.suffix in (".h", ".cpp")]
    key = hashlib.sha256(repr((COMMAND, cpu, texts)).encode()).hexdigest()[:16]
    path = CACHE / f"{key}.so"
    if path.exists():
        return path
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # other test processes wait here for the first to build it
        if not path.exists():
            unfinished = path.with_suffix(".part")
            subprocess.run([*COMMAND, SOURCES / "device.cpp", "-o", unfinished], check=True)
            unfinished.rename(path)
    return path


library = ctypes.CDLL(str(_built()))
library.simulator_instruction.restype = c_char_p
library.simulator_allocate.restype = c_void_p
library.simulator_allocate.argtypes = (c_uint64,)
library.simulator_occupy.argtypes = (c_int64,)
library.simulator_restart.argtypes = (c_uint32, c_int64)
library.simulator_counts.restype = POINTER(Counts)
counts = library.simulator_counts().contents


def restart(seed: int = 0, instruction_limit: int = NO_LIMIT) -> None:
    """Seeds the order of blocks and warps, with ``SIMULATED_GPU_SEED`` added, and limits the work from now on."""
    library.simulator_restart(1 + seed + int(os.environ.get("SIMULATED_GPU_SEED", "0")), instruction_limit)
