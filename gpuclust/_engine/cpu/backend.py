"""The back-end operations as Numba calls on threads."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import array_api_compat.numpy
import numpy as np

from gpuclust import _progress
from gpuclust._config import n_threads
from gpuclust._engine.backend import Backend, Extent
from gpuclust._engine.clusters import Clusters, LinkTotals, Pace, Queue
from gpuclust._engine.contract import TREE_LEAF, CappedSums, Distances, KNearest, MirroredSums, Nearest, Plan, Tiling
from gpuclust._engine.cpu import capped_sums, distances, k_nearest, oas, ordered, passes, searches, sums, sweep, tree  # noqa: F401 (reducers register)
from gpuclust._engine.cpu.clusters import merge_pairs, total_links
from gpuclust._engine.cpu.components import find_roots
from gpuclust._engine.cpu.jit import marshal
from gpuclust._engine.cpu.lanes import LANES
from gpuclust._engine.cpu.lookup import agrees_with_transpose
from gpuclust._engine.cpu.memory import free_memory, total_memory
from gpuclust._engine.cpu.queue import merge_in_turn
from gpuclust._engine.cpu.reducer import Scratch
from gpuclust._engine.cpu.sparse_product import sparse_product
from gpuclust._engine.cpu.wide import TEAM, team_size, wide_tiling
from gpuclust._engine.cpu.worlds import packed_objects, world_reaches
from gpuclust._engine.estimates import Entries, Estimates, GridDensity, LogDensity, SparseProduct
from gpuclust._engine.items import Items
from gpuclust._engine.metrics import NORMS, Lookup, Metric, Sparse
from gpuclust._engine.products import Products, WideEuclidean, is_wide
from gpuclust._engine.structs import Array
from gpuclust._engine.sweep import Sweep, ceil_div, pass_stage
from gpuclust._engine.worlds import Worlds

INLINE_WORK = 2**23
"""Pairs times (features + 4) below which starting threads costs more than it saves."""


def _on_threads(
    function: Callable[[Any], Any], pieces: list[Any], threads: int, stop: Callable[[], None] = lambda: None
) -> list[Any]:
    """The pool lasts for one call, which keeps it safe after ``fork``. The caller only waits, so Ctrl-C reaches it."""
    pool = ThreadPoolExecutor(threads)
    try:
        futures = [pool.submit(contextvars.copy_context().run, function, piece) for piece in pieces]
        return [future.result() for future in futures]
    finally:
        stop()
        pool.shutdown(cancel_futures=True)


def _aligned(count: int, dtype: Any, make: Any = np.zeros) -> np.ndarray:
    """Zeros, by default, that start on a cache line and share none with another array."""
    size = count * np.dtype(dtype).itemsize
    CPU.require_copy(size)
    block = make(size + 128, np.uint8)
    skip = -block.ctypes.data % 64
    return block[skip : skip + size].view(dtype)


class CpuBackend(Backend):
    np = np
    xp = array_api_compat.numpy
    device = "cpu"
    name = "machine"
    pace = Pace(round=4e-4, slot=3e-8, pair=2e-11, turn=4e-6, entry=6e-9, few_clusters=1024, bounded_features=24)
    block_bytes = 2**22
    piece_length = 1024

    def to_host(self, array: Array) -> Array:
        return array

    def total_memory(self) -> int:
        return total_memory()

    def has_room(self, n_bytes: int) -> bool:
        return n_bytes <= free_memory()

    def map(self, function: Callable[[Any], Any], pieces: Iterable[Any]) -> list[Any]:
        pieces = list(pieces)
        if min(len(pieces), n_threads()) <= 1:
            return [function(piece) for piece in pieces]
        return _on_threads(function, pieces, n_threads())

    def ordering_pays(self, n_rows: int, n_columns: int, n_features: int) -> bool:
        return min(n_rows, n_columns) >= 1024

    def tiling(self, reducer: type, items: Items, pruned: bool, k: int) -> Tiling:
        if is_wide(items):
            return wide_tiling(reducer)
        leaf = 32 if pruned and items.n_features <= 4 and reducer is not MirroredSums else 64
        if isinstance(items.metric, Sparse):  # a block is at least a group high, and as wide as all the columns
            return Tiling(64 if reducer in (MirroredSums, CappedSums) else LANES, leaf, 32)
        if reducer is MirroredSums:  # a tall group spreads the cost of the atomic add to each column
            return Tiling(256, leaf, 512)
        if reducer is CappedSums and isinstance(items.metric, Lookup):  # so that reads run along the matrix's lines
            return Tiling(512, 16, 32)
        if reducer is Distances:  # wide and short, so that writes run along the result's rows
            return Tiling(256, 16, 2**20)
        return Tiling(LANES, leaf, 32 if reducer in (Nearest, KNearest) else 256)

    def pack(self, rows: Array, row_bounds: Array, columns: Array, tiling: Tiling) -> tuple[Array, Array]:
        (n, d), n_groups = rows.shape, len(row_bounds) - 1
        packed = _aligned(n_groups * tiling.group_size * d, rows.dtype)
        size = tiling.group_size

        def part(begin: int, end: int) -> None:
            sweep.pack(rows, n, d, row_bounds[begin:], end - begin, size, packed[begin * size * d :])

        self._in_ranges(part, n_groups, size * d)
        return packed, columns

    def fastest_form(self, sweep: Sweep, reducer: Any) -> Metric:
        from gpuclust._engine.cpu.coder import fastest_form  # which imports this module

        return fastest_form(sweep, reducer)

    def fold(self, metric: Metric, plan: Plan, reducer: Any, tiling: Tiling, dtype: Any) -> None:
        n_tasks = plan.n_groups * (len(plan.column_bounds) - 1)
        is_wide_form = isinstance(metric, WideEuclidean | Products)
        effort = 1 if is_wide_form or isinstance(metric, NORMS) else 8
        work = min(plan.n_rows, plan.n_groups * plan.group_size) * plan.n_columns * (plan.n_features + 4) * effort
        team = team_size(plan, n_tasks // n_threads(), dtype.itemsize) if is_wide_form else 1
        run = max(team, n_tasks * 2**20 // work)
        structs = [marshal(struct, dtype) for struct in (metric, plan, reducer)]
        counter = _aligned(1, np.int64)

        def worker(_: int) -> None:
            tile, pool = (plan.leaf_size + 4) * LANES, 2 * reducer.k * LANES if isinstance(reducer, KNearest) else 0
            sizes: Any = (tile, dtype), (tile, dtype), (2 * plan.group_size, "f8"), (LANES, dtype), (LANES, "i4")
            sizes += (LANES, "i8"), (pool, dtype), (pool, "i4"), (plan.leaf_size + LANES, "i4"), (8 * LANES, "i4")
            own = [marshal(Scratch(*(_aligned(*size) for size in sizes)), dtype) for _ in range(team)]
            scratches = tuple(own * (TEAM // team) if is_wide_form else own)  # its length is part of its type
            sweep.fold(*structs, scratches, counter, n_tasks, run, team)

        if work < INLINE_WORK or (n_threads() == 1 and work < 2**32):  # soon over, so Ctrl-C can wait
            worker(0)
        else:
            threads = min(n_threads(), n_tasks, 2 * work // INLINE_WORK)
            with pass_stage(plan, reducer, lambda: counter[0]):
                _on_threads(worker, list(range(threads)), threads, stop=lambda: counter.fill(n_tasks))

    def _in_ranges(self, function: Callable[[int, int], Any], n: int, width: int) -> list[Any]:
        """Calls ``function(begin, end)`` on ranges of rows that do not depend on the threads."""
        step = max(2**19 // width, 1)
        return self.map(lambda begin: function(begin, min(begin + step, n)), range(0, n, step))

    def centre_steps(self, items: Items) -> Any:
        from gpuclust._engine.cpu.centres import CpuSteps  # which imports this module

        return CpuSteps(items.data)

    def sparse_steps(self) -> Any:
        from gpuclust._engine.cpu.sparse_steps import CpuSparseSteps  # which imports this module

        return CpuSparseSteps()

    def paired(self, metric: Metric, data: Array, first: Array, second: Array, dtype: Any) -> Array:
        d, struct = data.shape[1], marshal(metric, dtype)

        def part(begin: int, end: int) -> Array:
            raw, (a, b) = np.empty(end - begin + LANES, dtype), np.empty((2, d * LANES), data.dtype)
            sweep.paired(struct, data, d, first[begin:end], second[begin:end], end - begin, a, b, raw)
            return raw[: end - begin]

        return np.concatenate(self._in_ranges(part, len(first), d))

    def spatial_order(self, data: Array, tree_size: int) -> tuple[Array, Array]:
        n, d = data.shape
        order, keys = np.arange(n, dtype=np.int32), np.empty(n, data.dtype)
        axes = np.zeros(tree_size // TREE_LEAF, np.int32)
        size = tree_size
        while size > TREE_LEAF:  # level by level, until a whole subtree fits the cache
            last = size // 2 if size > 2**14 else TREE_LEAF
            nodes = range(tree_size // size, tree_size // size + ceil_div(n, size))
            self.map(partial(tree.split_cells, data, n, d, order, keys, axes, tree_size, last), nodes)
            size = last
        return order, axes

    def ranges(self, values: Array, tree_size: int) -> Array:
        (n, width), n_leaves = values.shape, tree_size // TREE_LEAF
        limit = np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).max
        ranges = np.empty((2 * n_leaves, width, 2), values.dtype)
        ranges[..., 0], ranges[..., 1] = limit, -limit
        tree.fill_ranges(values, n, width, n_leaves, ranges)
        return ranges

    def find_roots(self, parents: Array, n: int) -> Array:
        roots = np.empty((n, 2), np.int32)
        self._in_ranges(lambda begin, end: find_roots(parents, begin, end, roots), n, 1)
        return roots

    def closeness_and_boundary(self, data: Array, neighbors: Array, work_size: int) -> tuple[Array, Array]:
        (n, d), k = data.shape, neighbors.shape[1]
        step, results = ceil_div(2**19, k * d * LANES) * LANES, np.empty((2, n + LANES))
        begun = 0

        def part(begin: int) -> None:
            nonlocal begun
            begun = begin
            oas.oas(data, d, neighbors, k, begin, min(begin + step, n), _aligned(work_size * LANES, "f8"), *results)

        with _progress.stage("covariances", lambda: begun, n):
            self.map(part, range(0, n, step))
        return results[0, :n], results[1, :n]

    def merge_pairs(self, clusters: Clusters, slots: Array, partners: Array, costs: Array) -> None:
        merge_pairs(marshal(clusters, clusters.points.dtype), slots, len(slots), partners, costs)

    def merge_in_turn(self, clusters: Clusters, queue: Queue, last_age: int, n_steps: int) -> None:
        merge_in_turn(*(marshal(struct, clusters.points.dtype) for struct in (clusters, queue)), last_age, n_steps)

    def total_links(self, totals: LinkTotals) -> None:
        struct = marshal(totals, totals.table.dtype)
        self._in_ranges(lambda begin, end: total_links(struct, begin, end), totals.n_lines, totals.stride)

    def world_reaches(self, worlds: Worlds) -> Array:
        rows, columns, sq_floors, rank, sq_limit = worlds
        (n, m, d), lanes = rows.shape, packed_objects(columns)
        packed, out = _aligned(lanes.size, rows.dtype), np.empty((n, len(columns)), rows.dtype)
        packed.reshape(lanes.shape)[...] = lanes
        args, begun = (rows, sq_floors, packed, len(columns), m, d, rank, sq_limit), 0

        def part(begin: int, end: int) -> None:
            nonlocal begun
            begun = begin
            world_reaches(*args, begin, end, _aligned(m * m * LANES, rows.dtype), out)

        with _progress.stage("possible worlds", lambda: begun, n):
            self._in_ranges(part, n, ceil_div(len(lanes) * LANES * m * m * (d + 16), 256))
        return out

    def log_density(self, rows: Estimates, columns: Estimates, job: LogDensity, starts: Any, bounds: Any) -> None:
        from gpuclust._engine.cpu.log_density import log_density  # which imports this module

        log_density(self.map, rows, columns, job, starts, bounds)

    def grid_density(self, columns: Estimates, job: GridDensity) -> None:
        from gpuclust._engine.cpu.grid_density import grid_density  # which imports this module

        grid_density(columns, job)

    def sparse_product(self, rows: Entries, lists: Entries, job: SparseProduct) -> None:
        sparse_product(rows, lists, job)

    def extent(self, data: Array) -> Extent:
        n, d = data.shape
        width = ceil_div(128, d) * d  # several narrow rows to a line, so that the loop vectorises

        def part(begin: int, end: int) -> Array:
            found = np.full((3, width), [[np.inf], [-np.inf], [np.inf]], data.dtype)
            passes.extent(data[begin:end], (end - begin) * d, width, *found)
            return found.reshape(3, -1, d)

        low, high, tiny = np.concatenate(self._in_ranges(part, n, d), axis=1).astype(np.float64)
        return Extent(low.min(axis=0), high.max(axis=0), tiny.min(axis=0))

    def is_symmetric(self, matrix: Array, slack: float, share: float) -> bool:
        n = len(matrix)

        def part(begin: int) -> bool:
            tile = _aligned(4 * LANES**2, matrix.dtype)
            return agrees_with_transpose(matrix, n, begin, min(begin + 256, n), slack, share, tile)

        return all(self.map(part, range(0, n, 256)))

    def group_counts(self, groups: Array, n_groups: int) -> Array:
        return np.bincount(groups, minlength=n_groups).astype(np.float64)

    def group_totals(
        self,
        values: Array,
        groups: Array,
        n_groups: int,
        weights: Array = None,
        origins: Array = None,
        bounds: Any = None,
    ) -> Array:
        n, width = values.shape
        origins = np.zeros((n_groups, width)) if origins is None else origins
        scales = (np.empty(0), False) if weights is None else (weights, True)

        def part(begin: int, end: int) -> Array:
            totals = np.zeros((n_groups, width))
            passes.group_totals(values, begin, end, width, groups, *scales, origins, totals)
            return totals

        whole = bounds is not None or n_groups * width > 2**15
        return part(0, n) if whole else np.sum(self._in_ranges(part, n, width), axis=0)

    def sq_residuals(self, values: Array, groups: Array, origins: Array, shifts: Array) -> Array:
        (n, width), out = values.shape, np.empty(len(values))
        self._in_ranges(lambda a, b: passes.sq_residuals(values, a, b, width, groups, origins, shifts, out), n, width)
        return out


CPU = CpuBackend()
