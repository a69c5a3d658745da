"""The k-d order, and ranges over its implicit tree. Node 1 is the root, and node i has the children 2i and 2i + 1.

The order is sorted by kernels of our own. CuPy's sort takes eight launches and a wait, and a tree needs up to twenty.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.cuda.launch import THREADS, launch
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.contract import TREE_LEAF

RUN = 2**12
"""The keys that a block sorts. They take 32 KB of the 48 KB of shared memory that every card gives a block."""
RUN_THREADS = 1024
WAYS = 16
"""The sorted stretches that one launch merges. Each costs a row one binary search."""
MOST_LEVELS_PER_SORT = 4
"""Each level that shares a sort makes the cells twice as long and thin, until another axis has had its turn."""


def spatial_order(backend: Backend, data: Array, tree_size: int) -> tuple[Array, Array]:
    native = backend.np
    n_rows, n_features = data.shape
    order = native.empty(n_rows, np.int32)
    axes = native.zeros(tree_size // TREE_LEAF, np.int32)
    n_threads = ceil_div(n_rows, RUN) * RUN_THREADS

    def sort_runs(keys: Array | None, cell_size: int, part_size: int) -> Array:
        sorted_keys = native.empty(n_rows, np.uint64)
        args = data, n_rows, n_features, tree_size, cell_size, part_size, keys, sorted_keys, order, axes
        launch("sweep/order.cu", "sort_runs", n_threads, *args, T=data.dtype, THREADS=RUN_THREADS)
        return sorted_keys

    keys = None
    cell_sizes = _sorted_cell_sizes(tree_size, n_features)
    for cell_size, part_size in pairwise(cell_sizes):
        keys = _merged(backend, sort_runs(keys, cell_size, part_size), cell_size)
    sort_runs(keys, cell_sizes[-1], TREE_LEAF)
    return order, axes


def _merged(backend: Backend, keys: Array, cell_size: int) -> Array:
    """Turns sorted runs into sorted cells."""
    size = RUN
    while size < cell_size:
        merged, merged_size = backend.np.empty_like(keys), min(WAYS * size, cell_size)
        launch("sweep/order.cu", "merge_runs", len(keys), keys, len(keys), size, merged_size, merged, THREADS=THREADS)
        keys, size = merged, merged_size
    return keys


def _sorted_cell_sizes(tree_size: int, n_features: int) -> list[int]:
    """The sizes of the cells that are sorted, from the root down to the first that fits a run.

    A sort along one axis also halves the levels below it along that axis. So with few features some levels need no
    sort, as long as every axis can have as many turns as the others.
    """
    depth = max(tree_size // RUN, 1).bit_length() - 1
    n_sorts = min(depth, n_features * ceil_div(depth, n_features * MOST_LEVELS_PER_SORT))
    return [tree_size, *(tree_size >> ceil_div(depth * (turn + 1), n_sorts) for turn in range(n_sorts))]


def ranges(backend: Backend, values: Array, tree_size: int) -> Array:
    n_rows, width = values.shape
    n_leaves = tree_size // TREE_LEAF
    dtype = values.dtype
    limit = dtype.type(np.inf if dtype.kind == "f" else np.iinfo(dtype).max)
    out = backend.np.empty((2 * n_leaves, width, 2), dtype)
    arrivals = backend.np.zeros((n_leaves, width), np.int32)
    args = values, n_rows, width, n_leaves, limit, arrivals, out
    # Threads read each other's results. Setting the size of a block tells the launcher not to restrict the pointers.
    launch("sweep/ranges.cu", "fill_ranges", arrivals.size, *args, VALUE=dtype, THREADS=THREADS)
    return out
