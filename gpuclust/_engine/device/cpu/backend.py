"""The back-end operations as Numba calls on threads."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import array_api_compat.numpy
import numpy as np

from gpuclust import _progress
from gpuclust._config import n_threads
from gpuclust._engine.density.cpu.components import find_roots
from gpuclust._engine.device.backend import Backend, Extent
from gpuclust._engine.device.cpu import passes
from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.device.cpu.lanes import LANES
from gpuclust._engine.device.cpu.memory import HostMemory, aligned
from gpuclust._engine.device.cpu.threads import BRIEF_WORK, INLINE_WORK, in_ranges, mapped, on_threads
from gpuclust._engine.device.structs import Array
from gpuclust._engine.kmeans.cpu.steps import CpuSteps
from gpuclust._engine.kmedoids.cpu import capped_sums  # noqa: F401
from gpuclust._engine.linkage.clusters import Pace
from gpuclust._engine.linkage.cpu import (
    links,  # noqa: F401
    ordered,  # noqa: F401
    partners,  # noqa: F401
)
from gpuclust._engine.linkage.cpu.steps import CpuMergeSteps
from gpuclust._engine.peaks.cpu import oas
from gpuclust._engine.reductions.cpu import (
    distances,  # noqa: F401
    k_nearest,  # noqa: F401
    searches,  # noqa: F401
    sums,  # noqa: F401
)
from gpuclust._engine.sparse.cpu.steps import CpuSparseSteps
from gpuclust._engine.sweep.contract import (
    TREE_LEAF,
    CappedSums,
    Distances,
    KNearest,
    MirroredSums,
    Nearest,
    Plan,
    Tiling,
)
from gpuclust._engine.sweep.cpu import (
    sweep,
    tree,
)
from gpuclust._engine.sweep.cpu.lookup import agrees_with_transpose
from gpuclust._engine.sweep.cpu.quantize import fastest_form
from gpuclust._engine.sweep.cpu.reducer import Scratch
from gpuclust._engine.sweep.cpu.wide import TEAM, team_size, wide_tiling
from gpuclust._engine.sweep.dot_product_bounds import Products, WideEuclidean, is_wide
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import NORMS, Lookup, Metric, Sparse
from gpuclust._engine.sweep.sweep import Sweep, ceil_div, pass_stage
from gpuclust._engine.uncertain.cpu.steps import CpuCloudSteps


class CpuBackend(HostMemory, Backend):
    np = np
    xp = array_api_compat.numpy
    device = "cpu"
    pace = Pace(round=4e-4, slot=3e-8, pair=2e-11, turn=4e-6, entry=6e-9, few_clusters=1024, bounded_features=24)

    def to_host(self, array: Array) -> Array:
        return array

    def map(self, function: Callable[[Any], Any], pieces: Iterable[Any]) -> list[Any]:
        return mapped(function, pieces)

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
        return sweep.pack_rows(rows, row_bounds, tiling.group_size), columns

    def fastest_form(self, sweep: Sweep, reducer: Any) -> Metric:
        return fastest_form(sweep, reducer)

    def fold(self, metric: Metric, plan: Plan, reducer: Any, tiling: Tiling, dtype: Any) -> None:
        n_tasks = plan.n_groups * (len(plan.column_bounds) - 1)
        is_wide_form = isinstance(metric, WideEuclidean | Products)
        effort = 1 if is_wide_form or isinstance(metric, NORMS) else 8
        work = min(plan.n_rows, plan.n_groups * plan.group_size) * plan.n_columns * (plan.n_features + 4) * effort
        team = team_size(plan, n_tasks // n_threads(), dtype.itemsize) if is_wide_form else 1
        run = max(team, n_tasks * 2**20 // work)
        structs = [marshal(struct, dtype) for struct in (metric, plan, reducer)]
        counter = aligned(1, np.int64)

        def worker() -> None:
            tile, pool = (plan.leaf_size + 4) * LANES, 2 * reducer.k * LANES if isinstance(reducer, KNearest) else 0
            sizes: Any = (tile, dtype), (tile, dtype), (2 * plan.group_size, "f8"), (LANES, dtype), (LANES, "i4")
            sizes += (LANES, "i8"), (pool, dtype), (pool, "i4"), (plan.leaf_size + LANES, "i4"), (8 * LANES, "i4")
            own = [marshal(Scratch(*(aligned(*size) for size in sizes)), dtype) for _ in range(team)]
            scratches = tuple(own * (TEAM // team) if is_wide_form else own)  # its length is part of its type
            sweep.fold(*structs, scratches, counter, n_tasks, run, team)

        if work < INLINE_WORK:
            worker()
        else:
            threads = min(n_threads(), n_tasks, 2 * work // INLINE_WORK)
            with pass_stage(plan, reducer, lambda: counter[0]):
                on_threads(worker, threads, lambda: counter.fill(n_tasks), join_in=work < BRIEF_WORK)

    def centre_steps(self, items: Items) -> CpuSteps:
        return CpuSteps(items.data)

    def sparse_steps(self) -> CpuSparseSteps:
        return CpuSparseSteps()

    def merge_steps(self) -> CpuMergeSteps:
        return CpuMergeSteps()

    def cloud_steps(self) -> CpuCloudSteps:
        return CpuCloudSteps()

    def paired(self, metric: Metric, data: Array, first: Array, second: Array, dtype: Any) -> Array:
        d, struct = data.shape[1], marshal(metric, dtype)

        def part(begin: int, end: int) -> Array:
            raw, (a, b) = np.empty(end - begin + LANES, dtype), np.empty((2, d * LANES), data.dtype)
            sweep.paired(struct, data, d, first[begin:end], second[begin:end], end - begin, a, b, raw)
            return raw[: end - begin]

        return np.concatenate(in_ranges(part, len(first), d))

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
        in_ranges(lambda begin, end: find_roots(parents, begin, end, roots), n, 1)
        return roots

    def closeness_and_boundary(self, data: Array, neighbors: Array, work_size: int) -> tuple[Array, Array]:
        (n, d), k = data.shape, neighbors.shape[1]
        step, results = ceil_div(2**19, k * d * LANES) * LANES, np.empty((2, n + LANES))
        begun = 0

        def part(begin: int) -> None:
            nonlocal begun
            begun = begin
            oas.oas(data, d, neighbors, k, begin, min(begin + step, n), aligned(work_size * LANES, "f8"), *results)

        with _progress.stage("covariances", lambda: begun, n):
            self.map(part, range(0, n, step))
        return results[0, :n], results[1, :n]

    def extent(self, data: Array) -> Extent:
        n, d = data.shape
        width = ceil_div(128, d) * d  # several narrow rows to a line, so that the loop vectorises

        def part(begin: int, end: int) -> Array:
            found = np.full((3, width), [[np.inf], [-np.inf], [np.inf]], data.dtype)
            passes.extent(data[begin:end], (end - begin) * d, width, *found)
            return found.reshape(3, -1, d)

        parts = in_ranges(part, n, ceil_div(d, 2))  # long ones, since a value costs so little
        low, high, tiny = np.concatenate(parts, axis=1).astype(np.float64)
        return Extent(low.min(axis=0), high.max(axis=0), tiny.min(axis=0))

    def is_symmetric(self, matrix: Array, slack: float, share: float) -> bool:
        n = len(matrix)

        def part(begin: int) -> bool:
            tile = aligned(4 * LANES**2, matrix.dtype)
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
        return part(0, n) if whole else np.sum(in_ranges(part, n, width), axis=0)

    def sq_residuals(self, values: Array, groups: Array, origins: Array, shifts: Array) -> Array:
        (n, width), out = values.shape, np.empty(len(values))
        in_ranges(lambda a, b: passes.sq_residuals(values, a, b, width, groups, origins, shifts, out), n, width)
        return out


CPU = CpuBackend()
