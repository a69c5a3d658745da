"""Builds and loads device.cpp, and mirrors its structs."""

from __future__ import annotations

import ctypes
import fcntl
import hashlib
import os
import platform
import subprocess
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint64, c_void_p
from pathlib import Path

SOURCES = Path(__file__).parent
CACHE = Path(os.environ.get("SIMULATED_GPU_CACHE", Path.home() / ".cache/simulated-gpu"))
COMMAND = ["g++", "-std=c++20", "-O2", "-fvect-cost-model=dynamic", "-march=native", "-fwrapv", "-fno-strict-aliasing", "-fno-math-errno", "-frounding-math", "-ffp-contract=off", "-shared", "-fPIC", "-Wl,-Bsymbolic"]


class Instruction(ctypes.Structure):
    _fields_ = (
        *[("run", c_void_p), ("offset", c_int64), ("recent", c_void_p), ("executed", c_uint64)],
        *[
            (name, c_int32)
            for name in ("kind", "flags", "rounding", "count", "guard", "guard_negated", "members", "line")
        ],
        ("operand", c_int32 * 16),
    )


class Kernel(ctypes.Structure):
    _fields_ = (
        *[("name", c_char_p), ("code", POINTER(Instruction)), ("constants", c_char_p)],
        *[("parameter_spans", POINTER(c_int32)), ("parameters", c_void_p)],
        *[(name, c_int32) for name in ("n_instructions", "constant_bytes", "register_bytes", "local_bytes")],
        *[(name, c_int32) for name in ("shared_bytes", "n_parameters", "max_threads")],
    )


class Counts(ctypes.Structure):
    _fields_ = tuple(
        (name, c_uint64)
        for name in ["launches", "waits", "bytes_to_host", "bytes_to_device", "peak_bytes", "instructions", "active_lanes", "sectors", "atomics", "warps", "longest_warp"]
    )


def _built() -> Path:
    cpu = next((line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("flags")), "")
    texts = [path.read_text() for path in sorted(SOURCES.iterdir()) if path.suffix in (".h", ".cpp")]
    path = CACHE / f"{hashlib.sha256(repr((COMMAND, platform.machine(), cpu, texts)).encode()).hexdigest()[:16]}.so"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            subprocess.run([*COMMAND, SOURCES / "device.cpp", "-o", path.with_suffix(".part")], check=True)
            path.with_suffix(".part").rename(path)
    return path


library = ctypes.CDLL(str(_built()))
library.simulator_instruction.restype = c_char_p
library.simulator_allocate.restype = c_void_p
library.simulator_allocate.argtypes = (c_uint64,)
library.simulator_counts.restype = POINTER(Counts)
counts = library.simulator_counts().contents
library.simulator_restart.argtypes = (ctypes.c_uint32, c_int64)
