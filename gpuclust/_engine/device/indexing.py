"""Arithmetic on counts, bounds and hashes that every layer needs."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.structs import Array


def ceil_div(a: Any, b: Any) -> Any:
    return -(-a // b)


def cut_runs(bounds: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Cuts the runs between host ``bounds`` into pieces of at most ``length``: their bounds, and the run of each."""
    pieces = ceil_div(np.diff(bounds), length)
    runs = np.repeat(np.arange(len(pieces)), pieces)
    within = np.arange(len(runs)) - (np.cumsum(pieces) - pieces)[runs]
    return np.append(bounds[runs] + within * length, bounds[-1]), runs


def scramble(words: Array) -> Array:
    """A bijection of uint64 values that spreads every bit; it overwrites its argument."""
    for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        words ^= words >> np.uint64(32)
        words *= np.uint64(multiplier)
    return words
