"""The k-d order, and ranges over its implicit tree."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.contract import TREE_LEAF

PROBES = 32
"""About this many rows of a cell decide which feature is its widest."""
CACHED_ROWS = 2**14
"""A subtree of this many rows is taken to fit the cache, and one call splits all of it. The figure is a guess."""


@kernel
def split_cells(
    data: Any, n: int, d: int, order: Any, keys: Any, axes: Any, tree_size: int, last: int, top: int
) -> None:
    """Splits node ``top`` and those below it along their widest feature, down to cells of ``last`` rows."""
    nodes = 1
    size = tree_size
    while (tree_size // size) * 2 <= top:
        size //= 2
    while size > last:
        for node in range(top * nodes, (top + 1) * nodes):
            begin = node * size - tree_size
            end = min(begin + size, n)
            if begin + size // 2 < end:
                axis = axes[node] = _widest(data, d, order, begin, end)
                for i in range(begin, end):
                    keys[i] = data[order[i] * d + axis]
                _select(keys, order, begin, end, begin + size // 2)
        nodes = 2 * nodes
        size = size // 2


@inline
def _widest(data: Any, d: int, order: Any, begin: int, end: int) -> int:
    """Returns the feature with the largest variance among some rows of the cell."""
    axis = 0
    widest = -1.0
    step = max((end - begin) // PROBES, 1)
    for k in range(d):
        origin = float(data[order[begin] * d + k])
        first = 0.0
        second = 0.0
        count = 0
        for i in range(begin, end, step):
            value = data[order[i] * d + k] - origin
            first = first + value
            second = second + value * value
            count = count + 1
        spread = second - first * first / count
        if spread > widest:
            axis = k
            widest = spread
    return axis


@inline
def _select(keys: Any, order: Any, begin: int, end: int, place: int) -> None:
    """Quickselect without branches on the data: no key before ``place`` exceeds one from there on."""
    seed = begin
    while begin < place < end:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF  # random probes, so that no order of rows is slow
        a = keys[begin + seed % (end - begin)]
        b = keys[place]
        c = keys[end - 1 - (seed >> 7) % (end - begin)]
        pivot = max(min(a, b), min(max(a, b), c))
        cut = _partition(keys, order, begin, end, pivot, False)
        if cut == begin:  # the pivot is the lowest key: set its copies aside
            begin = _partition(keys, order, begin, end, pivot, True)
        elif cut <= place:
            begin = cut
        else:
            end = cut


@inline
def _partition(keys: Any, order: Any, begin: int, end: int, pivot: float, inclusive: bool) -> int:
    """Moves the keys below the pivot, or up to it, to the front, and returns where the others begin."""
    cut = begin
    for i in range(begin, end):
        key = keys[i]
        row = order[i]
        keys[i] = keys[cut]
        order[i] = order[cut]
        keys[cut] = key
        order[cut] = row
        cut += (key <= pivot) if inclusive else (key < pivot)
    return cut


@kernel
def fill_ranges(values: Any, n: int, width: int, n_leaves: int, ranges: Any) -> None:
    """Narrows the inverted ranges it is given to those of the rows under each node."""
    for row in range(n):
        leaf = 2 * (n_leaves + row // TREE_LEAF) * width
        for k in range(width):
            value = values[row * width + k]
            at = leaf + 2 * k
            ranges[at], ranges[at + 1] = min(ranges[at], value), max(ranges[at + 1], value)
    for node in range(n_leaves - 1, 0, -1):
        for k in range(0, 2 * width, 2):
            at = 2 * node * width + k
            left = 4 * node * width + k
            ranges[at] = min(ranges[left], ranges[left + 2 * width])
            ranges[at + 1] = max(ranges[left + 1], ranges[left + 2 * width + 1])


def spatial_order(backend: Backend, data: Array, tree_size: int) -> tuple[Array, Array]:
    n, d = data.shape
    order = np.arange(n, dtype=np.int32)
    keys = np.empty(n, data.dtype)
    axes = np.zeros(tree_size // TREE_LEAF, np.int32)
    size = tree_size
    while size > TREE_LEAF:  # level by level, until a whole subtree fits the cache
        last = size // 2 if size > CACHED_ROWS else TREE_LEAF
        nodes = range(tree_size // size, tree_size // size + ceil_div(n, size))
        backend.map(partial(split_cells, data, n, d, order, keys, axes, tree_size, last), nodes)
        size = last
    return order, axes


def ranges(backend: Backend, values: Array, tree_size: int) -> Array:
    n, width = values.shape
    n_leaves = tree_size // TREE_LEAF
    limit = np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    ranges = np.empty((2 * n_leaves, width, 2), values.dtype)
    ranges[..., 0], ranges[..., 1] = limit, -limit
    fill_ranges(values, n, width, n_leaves, ranges)
    return ranges
