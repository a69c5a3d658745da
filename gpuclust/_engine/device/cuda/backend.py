"""The back-end operations as kernel launches."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Iterable
from functools import cache
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend, Extent
from gpuclust._engine.device.cuda.launch import KERNELS, Runtime, launch
from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.vectors import sort_by_group
from gpuclust._engine.kmeans.cuda import CudaSteps
from gpuclust._engine.linkage.clusters import Pace
from gpuclust._engine.linkage.cuda import CudaMergeSteps
from gpuclust._engine.sparse.cuda import CudaSparseSteps
from gpuclust._engine.sweep.contract import TREE_LEAF, KNearest, MirroredSums, Plan, RowSums, Tiling
from gpuclust._engine.sweep.cuda import tiling as shapes
from gpuclust._engine.sweep.cuda.quantize import CudaCoder
from gpuclust._engine.sweep.dot_product_bounds import Products
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import BOXED, NORMS, Metric
from gpuclust._engine.sweep.sweep import Sweep, ceil_div, cut_runs, pass_stage
from gpuclust._engine.uncertain.cuda.steps import CudaCloudSteps

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
LAUNCH_WORK = 2**43
"""Pairs times (features + 4) in one launch of a float32 norm: about half a second of an H100's arithmetic."""
RUN = 64
"""Rows that one thread adds up in ``group_totals``."""


class CudaBackend(Backend):
    name = "GPU"
    pace = Pace(round=7e-4, slot=2e-10, pair=1e-13, turn=2e-5, entry=1e-9, few_clusters=256, bounded_features=4)
    pace = pace._replace(member_pairs=2**21)
    block_bytes = 2**29
    tasks_in_flight = 2**11

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.coder = runtime, CudaCoder(runtime)
        self.np, self.xp, self.device = runtime.np, runtime.xp, runtime.device

    def __reduce__(self) -> tuple[Any, ...]:
        return CudaBackend, (self.runtime,)

    def synchronize(self) -> None:
        self.runtime.synchronize()

    def activated(self) -> Any:
        return self.runtime.activated()

    def to_host(self, array: Array) -> np.ndarray:
        return self.runtime.to_host(array)

    def total_memory(self) -> int:
        return self.runtime.total_memory()

    def has_room(self, n_bytes: int) -> bool:
        return self.runtime.has_room(n_bytes)

    def map(self, function: Callable[[Any], Any], pieces: Iterable[Any]) -> list[Any]:
        return [function(piece) for piece in pieces]

    def ordering_pays(self, n_rows: int, n_columns: int, n_features: int) -> bool:
        return min(n_rows, n_columns) >= 4096 and n_rows * n_columns * (n_features + 4) >= 3e10

    def tiling(self, reducer: type, items: Items, pruned: bool, k: int) -> Tiling:
        return self.coder.tiling(reducer, items, k) or shapes.tiling(reducer, items, pruned, k)

    def fastest_form(self, sweep: Sweep, reducer: Any) -> Metric:
        return self.coder.fastest_form(sweep, reducer)

    def _launch(
        self, file: str, kernel: str, n_threads: int, *args: Any, T: np.dtype = FLOAT32, **settings: Any
    ) -> None:
        launch(self.runtime, (file,), kernel, n_threads, *args, T=T, **settings)

    def pack(self, rows: Array, row_bounds: Array, columns: Array, tiling: Tiling) -> tuple[Array, Array]:
        d, kind = rows.shape[1], rows.dtype
        a = self.np.empty((len(row_bounds) - 1) * tiling.group_size * d, kind)
        b = self.np.empty(ceil_div(len(columns), tiling.step) * tiling.step * d, kind)
        per_lane = tiling.group_size // shapes.WARP
        self._launch(
            "sweep/pack.cu", "pack_rows", a.size, rows, len(rows), d, row_bounds, per_lane, a.size, a, COORDINATE=kind
        )
        self._launch(
            "sweep/pack.cu", "pack_columns", b.size, columns, len(columns), d, tiling.step, b.size, b, COORDINATE=kind
        )
        return a, b

    def fold(self, metric: Metric, plan: Plan, reducer: Any, tiling: Tiling, dtype: np.dtype) -> None:
        is_norm = isinstance(metric, (*NORMS, Products))
        settings: dict[str, Any] = _metric_settings(metric, plan.rows, dtype) | {
            "REDUCER": type(reducer).__name__,
            "R": tiling.group_size // shapes.WARP,
            "C": tiling.step,
            "BLOCKS": tiling.blocks,
            "D": plan.n_features if isinstance(metric, BOXED) and plan.n_features <= 16 else 0,
            "HELD": shapes.held_neighbors(reducer.k) if isinstance(reducer, KNearest) else 0,
        }
        files = (_header(type(reducer)), "sweep/fold.cu")
        n_tasks = plan.n_groups * (len(plan.column_bounds) - 1)
        work = plan.n_rows * plan.n_columns * (plan.n_features + 4) * (1 if is_norm and dtype == FLOAT32 else 8)
        # A launch cannot be interrupted, so a long sweep is several. Their size changes no result.
        first, count = 0, max(n_tasks * LAUNCH_WORK // work, 2**12)
        with pass_stage(plan, reducer, lambda: first):
            while first < n_tasks:
                end, started = min(first + min(count, 2**30), n_tasks), time.monotonic()
                args = metric, plan, reducer, first, end
                launch(self.runtime, files, "fold", (end - first) * shapes.WARP, *args, **settings)
                if (first := end) < n_tasks:
                    self.runtime.synchronize()
                    elapsed = time.monotonic() - started
                    count = count * 2 if elapsed < 0.1 else max(count // 2, 2**12) if elapsed > 1 else count

    def centre_steps(self, items: Items) -> CudaSteps:
        return CudaSteps(self.runtime, items.data)

    def sparse_steps(self) -> CudaSparseSteps:
        return CudaSparseSteps(self, self.runtime)

    def merge_steps(self) -> CudaMergeSteps:
        return CudaMergeSteps(self.runtime)

    def cloud_steps(self) -> CudaCloudSteps:
        return CudaCloudSteps(self, self.runtime)

    def paired(self, metric: Metric, data: Array, first: Array, second: Array, dtype: np.dtype) -> Array:
        raw = self.np.empty(len(first), dtype)
        args = metric, data, data.shape[1], first, second, len(raw), raw
        self._launch("sweep/paired.cu", "paired", len(raw), *args, **_metric_settings(metric, data, dtype))
        return raw

    def spatial_order(self, data: Array, tree_size: int) -> tuple[Array, Array]:
        n, d = data.shape
        order = self.np.arange(n, dtype=np.int32)
        bids = self.np.zeros(tree_size // TREE_LEAF, np.uint64)
        for level, end in pairwise(_sorting_levels(len(bids).bit_length() - 1, d)):
            size, level_bids = tree_size >> level, bids[1 << level : 2 << level]
            keys = self.np.empty(n, np.uint32 if level <= 16 else np.uint64)
            settings = {"T": data.dtype, "KEY": keys.dtype}
            count = ceil_div(n, size) * d
            self._launch("sweep/order.cu", "bid_axes", count, data, n, d, order, size, count, level_bids, **settings)
            self._launch(
                "sweep/order.cu", "key_rows", n, data, n, d, order, size, level_bids, max(level, 1), keys, **settings
            )
            order = order.take(keys.argsort())
            for below in range(level + 1, end):
                bids[1 << below : 2 << below].reshape(len(level_bids), -1)[...] = level_bids[:, None]
        return order, bids.astype(np.uint32).view(np.int32)

    def ranges(self, values: Array, tree_size: int) -> Array:
        (n, width), kind, done = values.shape, values.dtype, tree_size // TREE_LEAF
        limit = kind.type(np.inf if kind.kind == "f" else np.iinfo(kind).max)
        out = self.np.empty((2 * done, width, 2), kind)
        self._launch(
            "sweep/ranges.cu", "leaf_ranges", done * width, values, n, width, done, TREE_LEAF, limit, out, VALUE=kind
        )
        while done > 1:
            first = max(done // 32, 1)
            self._launch(
                "sweep/ranges.cu", "upper_ranges", (done - first) * width, width, first, done, limit, out, VALUE=kind
            )
            done = first
        return out

    def find_roots(self, parents: Array, n: int) -> Array:
        roots = self.np.empty((n, 2), np.int32)
        self._launch("density/roots.cu", "find_roots", n, parents, n, roots)
        return roots

    def closeness_and_boundary(self, data: Array, neighbors: Array, work_size: int) -> tuple[Array, Array]:
        n, k = neighbors.shape
        step = min(n, 4 * self.block_length(8 * work_size))
        work, (closeness, boundary) = self.np.empty(step * work_size), self.np.empty((2, n))
        for first in range(0, n, step):
            count = min(step, n - first)
            args = data, data.shape[1], neighbors, k, first, count, work, closeness, boundary
            self._launch("peaks/oas.cu", "oas", count, *args, T=data.dtype, BLOCKS=4)
        return closeness, boundary

    def extent(self, data: Array) -> Extent:
        n, d = data.shape
        lanes = max(1, min(n // 16, 2**16 // d))
        patterns = self.np.zeros((3, d), np.uint64)
        self._launch("common/extent.cu", "extent", lanes * d, data, n, d, lanes, patterns, T=data.dtype)
        bits, sign = self.to_host(patterns), np.uint64(2**63)
        bits[::2] = ~bits[::2]
        return Extent(*np.where(bits & sign, bits ^ sign, ~bits).view(np.float64))

    def is_symmetric(self, matrix: Array, slack: float, share: float) -> bool:
        side = math.isqrt(self.block_length(4 * matrix.itemsize))
        spans = [slice(start, start + side) for start in range(0, len(matrix), side)]
        blocks = ((matrix[i, j], matrix[j, i].T) for i, j in combinations_with_replacement(spans, 2))
        return all(bool((abs(a - b) <= slack + share * abs(a)).all()) for a, b in blocks)

    def group_counts(self, groups: Array, n_groups: int) -> Array:
        # Without weights CuPy keeps a histogram per thread block, which takes gigabytes for many groups.
        weights = None if n_groups <= 2**12 else self.np.ones(len(groups))
        return self.np.bincount(groups, weights, minlength=n_groups).astype(np.float64)

    def group_totals(
        self,
        values: Array,
        groups: Array,
        n_groups: int,
        weights: Array = None,
        origins: Array = None,
        bounds: Any = None,
    ) -> Array:
        order, bounds = sort_by_group(self, groups, n_groups) if bounds is None else (None, bounds)
        width = values.shape[1]
        while True:  # each round leaves one total per run of a group's rows
            last = np.diff(bounds).max() <= RUN
            pieces, owners = (bounds, None) if last else cut_runs(bounds, RUN)
            totals = self.np.empty((len(pieces) - 1, width))
            args = values, width, order, self.np.asarray(pieces), weights, origins, groups, totals.size, totals
            self._launch("common/groups.cu", "run_totals", totals.size, *args, T=values.dtype)
            if owners is None:
                return totals
            values, bounds = totals, np.searchsorted(owners, np.arange(n_groups + 1))
            order = weights = origins = None

    def sq_residuals(self, values: Array, groups: Array, origins: Array, shifts: Array) -> Array:
        out = self.np.empty(len(values))
        args = values, len(out), values.shape[1], groups, origins, shifts, out
        self._launch("common/groups.cu", "sq_residuals", len(out), *args, T=values.dtype)
        return out


def _sorting_levels(depth: int, n_features: int) -> list[int]:
    """The levels of the tree at which rows are sorted, and its depth.

    A sort along one axis also halves the levels below it along that axis. With few features, two turns at each
    leave the leaves nearly as square as a turn at every level does.
    """
    n_sorts = min(depth, 2 * n_features if n_features <= shapes.FEW_FEATURES else depth)
    return [0, *(ceil_div(depth * (turn + 1), n_sorts) for turn in range(n_sorts))]


def _metric_settings(metric: Metric, coordinates: Array, dtype: np.dtype) -> dict[str, Any]:
    stored = getattr(metric[0], "dtype", dtype) if metric else dtype
    return {"T": dtype, "METRIC": type(metric).__name__, "COORDINATE": coordinates.dtype, "STORED": stored}


@cache
def _header(reducer: type) -> str:
    if reducer in (RowSums, MirroredSums):
        return "reductions/sums.cuh"
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", reducer.__name__).lower() + ".cuh"
    return f"{next(KERNELS.rglob(name)).parent.name}/{name}"


@cache
def cupy_backend(device_id: int) -> CudaBackend:
    from gpuclust._engine.device.cuda.runtime import CupyRuntime

    return CudaBackend(CupyRuntime(device_id))


def current_runtime() -> Runtime:
    import cupy

    return cupy_backend(cupy.cuda.Device().id).runtime
