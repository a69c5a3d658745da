"""The k-d order of rows, and the implicit binary tree over it: node 1 is the root, and node i has 2i and 2i + 1."""

from __future__ import annotations

from typing import Any

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array


def spatial_order(backend: Backend, data: Array, tree_size: int) -> tuple[Array, Array]:
    """An int32 row order in which every aligned run of 2^i leaves is a k-d cell, and each node's axis."""
    return _kernels(backend).spatial_order(backend, data, tree_size)


def ranges(backend: Backend, values: Array, tree_size: int) -> Array:
    """``[node][column][2]``: the lowest and highest value under each node."""
    return _kernels(backend).ranges(backend, values, tree_size)


def _kernels(backend: Backend) -> Any:
    if backend.is_gpu:
        from gpuclust._engine.sweep.cuda import tree as cuda_tree

        return cuda_tree
    from gpuclust._engine.sweep.cpu import tree as cpu_tree

    return cpu_tree
