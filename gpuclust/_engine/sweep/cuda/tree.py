"""The k-d order, and ranges over its implicit tree."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from gpuclust._engine.device.cuda.launch import launch
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.contract import TREE_LEAF
from gpuclust._engine.sweep.traits import FEW_FEATURES

FLOAT32 = np.dtype(np.float32)


def spatial_order(backend, data: Array, tree_size: int) -> tuple[Array, Array]:
    n, d = data.shape
    order = backend.np.arange(n, dtype=np.int32)
    bids = backend.np.zeros(tree_size // TREE_LEAF, np.uint64)
    for level, end in pairwise(_sorting_levels(len(bids).bit_length() - 1, d)):
        size, level_bids = tree_size >> level, bids[1 << level : 2 << level]
        keys = backend.np.empty(n, np.uint32 if level <= 16 else np.uint64)
        settings = {"T": data.dtype, "KEY": keys.dtype}
        count = ceil_div(n, size) * d
        launch(
            backend.runtime,
            ("sweep/order.cu",),
            "bid_axes",
            count,
            data,
            n,
            d,
            order,
            size,
            count,
            level_bids,
            **settings,
        )
        launch(
            backend.runtime,
            ("sweep/order.cu",),
            "key_rows",
            n,
            data,
            n,
            d,
            order,
            size,
            level_bids,
            max(level, 1),
            keys,
            **settings,
        )
        order = order.take(keys.argsort())
        for below in range(level + 1, end):
            bids[1 << below : 2 << below].reshape(len(level_bids), -1)[...] = level_bids[:, None]
    return order, bids.astype(np.uint32).view(np.int32)


def ranges(backend, values: Array, tree_size: int) -> Array:
    (n, width), kind, done = values.shape, values.dtype, tree_size // TREE_LEAF
    limit = kind.type(np.inf if kind.kind == "f" else np.iinfo(kind).max)
    out = backend.np.empty((2 * done, width, 2), kind)
    launch(
        backend.runtime,
        ("sweep/ranges.cu",),
        "leaf_ranges",
        done * width,
        values,
        n,
        width,
        done,
        TREE_LEAF,
        limit,
        out,
        T=FLOAT32,
        VALUE=kind,
    )
    while done > 1:
        first = max(done // 32, 1)
        launch(
            backend.runtime,
            ("sweep/ranges.cu",),
            "upper_ranges",
            (done - first) * width,
            width,
            first,
            done,
            limit,
            out,
            T=FLOAT32,
            VALUE=kind,
        )
        done = first
    return out


def _sorting_levels(depth: int, n_features: int) -> list[int]:
    """The levels of the tree at which rows are sorted, and its depth.

    A sort along one axis also halves the levels below it along that axis. With few features, two turns at each
    leave the leaves nearly as square as a turn at every level does.
    """
    n_sorts = min(depth, 2 * n_features if n_features <= FEW_FEATURES else depth)
    return [0, *(ceil_div(depth * (turn + 1), n_sorts) for turn in range(n_sorts))]
