"""The raw distances of listed pairs of rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import kernel, marshal
from gpuclust._engine.device.cpu.lanes import LANES
from gpuclust._engine.device.cpu.threads import in_ranges
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.cpu import lookup  # noqa: F401  (it registers how a matrix is read)
from gpuclust._engine.sweep.cpu.metrics import fill_paired
from gpuclust._engine.sweep.metrics import Metric


def paired(metric: Metric, data: Array, first: Array, second: Array, dtype: Any) -> Array:
    d = data.shape[1]
    struct = marshal(metric, dtype)

    def part(begin: int, end: int) -> Array:
        raw = np.empty(end - begin + LANES, dtype)
        a, b = np.empty((2, d * LANES), data.dtype)
        _measure_pairs(struct, data, d, first[begin:end], second[begin:end], end - begin, a, b, raw)
        return raw[: end - begin]

    return np.concatenate(in_ranges(part, len(first), d))


@kernel
def _measure_pairs(
    metric: Any, data: Any, d: int, first: Any, second: Any, count: int, a: Any, b: Any, raw: Any
) -> None:
    """Raw distances of listed pairs. ``a`` and ``b`` hold a vector of rows each, and ``raw`` is padded."""
    for place in range(0, count, LANES):
        for lane in range(LANES):
            pair = min(place + lane, count - 1)
            for k in range(d):
                a[k * LANES + lane] = data[first[pair] * d + k]
                b[k * LANES + lane] = data[second[pair] * d + k]
        fill_paired(metric, a, b, d, raw, place)
