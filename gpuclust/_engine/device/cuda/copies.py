"""A test for repeated rows in one launch. Most tables have none, and sorting their hashes takes over thirty."""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.cuda.launch import launch
from gpuclust._engine.device.structs import Array


def may_have_copies(backend: Backend, data: Array) -> bool:
    """Returns False only if all rows differ."""
    n_rows, n_features = data.shape
    n_slots = 2 << n_rows.bit_length()
    slots = backend.np.zeros(n_slots + 1, np.uint64)
    data = backend.np.ascontiguousarray(data)
    launch("common/copies.cu", "find_equal_hashes", n_rows, data, n_rows, n_features, slots, n_slots)
    return bool(backend.to_host(slots[n_slots:])[0])
