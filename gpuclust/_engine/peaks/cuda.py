"""The kernel launches of density peaks."""

from __future__ import annotations

from gpuclust._engine.device.cuda.launch import launch
from gpuclust._engine.device.structs import Array


def closeness_and_boundary(backend, data: Array, neighbors: Array, work_size: int) -> tuple[Array, Array]:
    n, k = neighbors.shape
    step = min(n, 4 * backend.block_length(8 * work_size))
    work, (closeness, boundary) = backend.np.empty(step * work_size), backend.np.empty((2, n))
    for first in range(0, n, step):
        count = min(step, n - first)
        args = data, data.shape[1], neighbors, k, first, count, work, closeness, boundary
        launch(backend.runtime, ("peaks/oas.cu",), "oas", count, *args, T=data.dtype, BLOCKS=4)
    return closeness, boundary
