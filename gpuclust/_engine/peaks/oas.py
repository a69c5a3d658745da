"""The two local terms of the OAS density, each from a small factorisation for every row.

They have compiled code of their own, because batched array steps took several times as long as the neighbour search.
"""

from __future__ import annotations

from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.items import Items

ROWS_IN_FLIGHT = 64
"""There must be room for the work space of at least so many rows, which is a vector for each of a few threads."""


def closeness_and_boundary(items: Items, neighbors: Array) -> tuple[Array, Array]:
    """Returns s and b of ``docs/density-peaks.md`` in float64, from int64 neighbour lists."""
    backend, k = items.backend, neighbors.shape[1]
    side = min(k + 1, items.n_features)
    work_size = side * (side + 6)  # Each row needs two triangles, four lines and a mean.
    backend.require(8 * ROWS_IN_FLIGHT * work_size, f"The covariance of {k:,} neighbours", "Lower n_neighbors.")
    if backend.is_gpu:
        from gpuclust._engine.peaks.cuda import closeness_and_boundary as on_device
    else:
        from gpuclust._engine.peaks.cpu.oas import closeness_and_boundary as on_device
    return on_device(backend, items.data, backend.np.ascontiguousarray(neighbors), work_size)
