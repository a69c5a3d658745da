"""The kernel launches of density peaks. Each function has the contract of its namesake in ``cpu/`` or above."""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.cuda.launch import WARP, launch
from gpuclust._engine.device.cuda.pacing import paced_launches
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.peaks.structs import Ascent, BasinTables, FullLists, ShortLists, Terms

_GRAPH = "peaks/neighbor_graph.cu"
FIRST_STRETCH = 256
WAYS = 8
"""The first launch of a ranking compares each item with a whole stretch, and each later one merges so many of them."""


def summarize(block: FullLists, first: int, lists: ShortLists, terms: Terms, tallies: Array) -> None:
    count = len(block.items)
    launch(_GRAPH, "summarize", count, block, count, first, lists, terms, tallies, T=block.raws.dtype)


def sharpen(block: FullLists, terms: Terms) -> None:
    count = len(block.items)
    launch(_GRAPH, "sharpen", count, block, count, terms, T=block.raws.dtype)


def climb(lists: ShortLists, ascent: Ascent) -> None:
    count = len(lists.items)
    launch(_GRAPH, "climb", count, lists, count, ascent)


def follow_to_roots(parents: Array, roots: Array) -> None:
    launch(_GRAPH, "follow_to_roots", len(parents), parents, len(parents), roots)


def link_basins(lists: ShortLists, ascent: Ascent, peaks: Array, tables: BasinTables) -> None:
    launch(_GRAPH, "link_basins", len(peaks), lists, len(peaks), ascent, peaks, tables)


def closeness_and_boundary(backend: Backend, data: Array, neighbors: Array, work_size: int) -> tuple[Array, Array]:
    n_rows, k = neighbors.shape
    n_features = data.shape[1]
    rows_in_flight = min(n_rows, 4 * backend.block_length(8 * work_size))
    work = backend.np.empty(rows_in_flight * work_size)
    closeness, boundary = backend.np.empty((2, n_rows), np.float64)
    arithmetic = n_rows * k * n_features * min(k, n_features)
    for first_warp, end_warp in paced_launches(backend, "oas", ceil_div(n_rows, WARP), arithmetic, slow=True):
        end = min(end_warp * WARP, n_rows)
        for first in range(first_warp * WARP, end, rows_in_flight):
            count = min(rows_in_flight, end - first)
            arguments = data, n_features, neighbors, k, first, count, work, closeness, boundary
            launch("peaks/oas.cu", "oas", count, *arguments, T=data.dtype, BLOCKS=4)
    return closeness, boundary


def falling_order(backend: Backend, values: Array, tie_breaks: Array | None) -> Array:
    n = len(values)
    values = backend.np.ascontiguousarray(values, np.float64)
    tie_breaks = None if tie_breaks is None else backend.np.ascontiguousarray(tie_breaks, np.float64)
    items = None  # To the kernel, this stands for the items in their given order.
    size = 1
    merged_size = FIRST_STRETCH
    while items is None or size < n:
        merged = backend.np.empty(n), backend.np.empty(n, np.int64)
        launch("peaks/ranking.cu", "merge_ranked", n, values, items, tie_breaks, n, size, merged_size, *merged)
        values, items = merged
        size, merged_size = merged_size, WAYS * merged_size
    return items
