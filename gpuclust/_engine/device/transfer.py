"""Brings several arrays to the host with one wait for the device."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array

LARGE_BYTES = 2**22
"""An array of this size goes by itself. Its copy takes ten times as long as a wait, and needs no second buffer."""
ALIGNMENT = 16


def to_host_together(backend: Backend, arrays: Sequence[Array]) -> list[np.ndarray]:
    """Returns what ``to_host`` would for each array. They must be contiguous."""
    if not backend.is_gpu:
        return [backend.to_host(array) for array in arrays]
    spans: dict[int, slice] = {}
    n_bytes = 0
    for number, array in enumerate(arrays):
        if 0 < array.nbytes < LARGE_BYTES:
            spans[number] = slice(n_bytes, n_bytes + array.nbytes)
            n_bytes += ceil_div(array.nbytes, ALIGNMENT) * ALIGNMENT
    packed = backend.np.empty(n_bytes, np.uint8)
    for number, span in spans.items():
        packed[span] = arrays[number].ravel().view(np.uint8)
    packed = backend.to_host(packed)
    return [
        packed[spans[number]].view(array.dtype).reshape(array.shape) if number in spans else backend.to_host(array)
        for number, array in enumerate(arrays)
    ]
