"""The kernel launches of connected components."""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.cuda.launch import launch
from gpuclust._engine.device.structs import Array


def find_roots(backend, parents: Array, n: int) -> Array:
    roots = backend.np.empty((n, 2), np.int32)
    launch(backend.runtime, ("density/roots.cu",), "find_roots", n, parents, n, roots, T=np.dtype(np.float32))
    return roots
