"""The k-d order, and ranges over its implicit tree. Node 1 is the root, and node i has the children 2i and 2i + 1."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.cuda.launch import launch
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.contract import TREE_LEAF
from gpuclust._engine.sweep.traits import FEW_FEATURES

LEVELS_PER_LAUNCH = 5
"""The levels of ranges that one launch fills, so that a thread reads at most 32 finished nodes."""


def spatial_order(backend: Backend, data: Array, tree_size: int) -> tuple[Array, Array]:
    n_rows, n_features = data.shape
    order = backend.np.arange(n_rows, dtype=np.int32)
    # Each feature bids its spread for each node. The winning bid keeps the feature, which is the axis, in its low word.
    bids = backend.np.zeros(tree_size // TREE_LEAF, np.uint64)
    depth = len(bids).bit_length() - 1

    def bids_at(level: int) -> Array:
        return bids[1 << level : 2 << level]

    for level, next_sorted_level in pairwise(_sorting_levels(depth, n_features)):
        cell_size = tree_size >> level
        # A key starts with the number of the cell. The short key must leave 16 bits for the position in the cell.
        keys = backend.np.empty(n_rows, np.uint32 if level <= 16 else np.uint64)
        cells = data, n_rows, n_features, order, cell_size
        macros = {"T": data.dtype, "KEY": keys.dtype}
        n_bids = ceil_div(n_rows, cell_size) * n_features
        launch("sweep/order.cu", "bid_axes", n_bids, *cells, n_bids, bids_at(level), **macros)
        launch("sweep/order.cu", "key_rows", n_rows, *cells, bids_at(level), max(level, 1), keys, **macros)
        order = order.take(keys.argsort())
        for below in range(level + 1, next_sorted_level):
            bids_at(below).reshape(1 << level, -1)[...] = bids_at(level)[:, None]
    return order, bids.astype(np.uint32).view(np.int32)


def ranges(backend: Backend, values: Array, tree_size: int) -> Array:
    n_rows, width = values.shape
    n_leaves = tree_size // TREE_LEAF
    dtype = values.dtype
    limit = dtype.type(np.inf if dtype.kind == "f" else np.iinfo(dtype).max)
    out = backend.np.empty((2 * n_leaves, width, 2), dtype)
    launch("sweep/ranges.cu", "leaf_ranges", n_leaves * width, values, n_rows, width, n_leaves, limit, out, VALUE=dtype)
    first_finished = n_leaves
    while first_finished > 1:
        first = max(first_finished >> LEVELS_PER_LAUNCH, 1)
        n_threads = (first_finished - first) * width
        launch("sweep/ranges.cu", "upper_ranges", n_threads, width, first, first_finished, limit, out, VALUE=dtype)
        first_finished = first
    return out


def _sorting_levels(depth: int, n_features: int) -> list[int]:
    """The levels of the tree at which rows are sorted, and then its depth.

    A sort along one axis also halves the levels below it along that axis. With few features, two sorts for each axis
    leave the leaves nearly as square as a sort at every level does.
    """
    n_sorts = min(depth, 2 * n_features) if n_features <= FEW_FEATURES else depth
    return [0, *(ceil_div(depth * (turn + 1), n_sorts) for turn in range(n_sorts))]
