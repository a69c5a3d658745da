"""CuPy, on one device."""

from __future__ import annotations

import re
from typing import Any

import array_api_compat.cupy
import cupy
import numpy as np

from gpuclust._engine.device.cuda.backend import current_runtime


class CupyRuntime:
    def __init__(self, device_id: int) -> None:
        self.np: Any = cupy
        self.xp: Any = array_api_compat.cupy
        self.device = cupy.cuda.Device(device_id)
        self._total_memory = self.device.mem_info[1]
        # Of the cards of capability 7.5, only these have them.
        capability, name = int(self.device.compute_capability), cupy.cuda.runtime.getDeviceProperties(device_id)["name"]
        self.has_tensor_cores = capability >= 80 or (capability == 75 and bool(re.search(rb"RTX|T4G?\b", name)))

    def __reduce__(self) -> tuple[Any, ...]:
        """A Dask worker uses its own device, whichever the client's is."""
        return current_runtime, ()

    def activated(self) -> Any:
        return cupy.cuda.Device(self.device.id)

    def synchronize(self) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def to_host(self, array: Any) -> np.ndarray:
        return cupy.asnumpy(array)

    def total_memory(self) -> int:
        return min(self._total_memory, cupy.get_default_memory_pool().get_limit() or self._total_memory)

    def has_room(self, n_bytes: int) -> bool:
        pool = cupy.get_default_memory_pool()
        if 0 < pool.get_limit() < pool.used_bytes() + n_bytes:
            return False
        pooled = pool.free_bytes()
        return n_bytes <= pooled or n_bytes <= pooled + self.device.mem_info[0]  # asking the driver is slow
