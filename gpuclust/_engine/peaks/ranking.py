"""Items in the order of falling values, such as density."""

from __future__ import annotations

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array

MOST_MERGED = 2**17
"""A GPU ranks this many items by our own merges, in four launches. CuPy's sort takes twelve and a wait for each key."""


def falling_order(backend: Backend, values: Array, tie_breaks: Array | None, count: int) -> Array:
    """Returns the int64 indices of the ``count`` highest values, or of all if there are fewer.

    Equal values go to the higher tie-break, and then to the lower index.
    """
    if backend.is_gpu and len(values) <= MOST_MERGED:
        from gpuclust._engine.peaks import cuda

        return cuda.falling_order(backend, values, tie_breaks)[:count]
    native = backend.np
    order = None
    if count < len(values) // 8:  # Sorting values alone is much quicker than ranking every item.
        order = native.flatnonzero(values >= native.sort(values)[len(values) - count])
    for key in tie_breaks, values:
        if key is not None:
            ranked = native.argsort(-(key if order is None else key.take(order)), kind="stable")
            order = ranked if order is None else order.take(ranked)
    assert order is not None
    return order[:count]
