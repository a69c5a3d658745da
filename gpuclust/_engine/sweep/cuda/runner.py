"""Runs a sweep on a GPU, as launches of ``kernels/sweep/fold.cu``."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.costs import OTHER_METRIC_COST, pair_work
from gpuclust._engine.device.cuda.launch import WARP, launch, prepared
from gpuclust._engine.device.cuda.pacing import paced_launches
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.contract import Plan, Tiling
from gpuclust._engine.sweep.cuda.paired import metric_macros
from gpuclust._engine.sweep.cuda.quantize import CudaQuantizer
from gpuclust._engine.sweep.cuda.tiling import direct_tiling, held_neighbors
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import BOXED, NORMS, Metric, Products
from gpuclust._engine.sweep.pairs import Pairs
from gpuclust._engine.sweep.progress import pass_stage
from gpuclust._engine.sweep.traits import traits_of

MAX_FIXED_FEATURES = 16
"""Up to this many features, each count gets a kernel of its own, in which a thread keeps its rows in registers."""


class Packing(NamedTuple):
    """The rows or the columns of a sweep, as ``kernels/sweep/pack.cu`` reads and writes them."""

    data: Array
    n: int
    size: int  # of a group of rows, or of a tile of columns
    n_values: int
    packed: Array


class CudaRunner:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.quantizer = CudaQuantizer(backend)

    def tiling(self, reducer: type, items: Items, pruned: bool, k: int) -> Tiling:
        return self.quantizer.tiling(reducer, items) or direct_tiling(reducer, items, pruned, k)

    def fastest_form(self, pairs: Pairs, reducer: Any, row_bounds: Array, tiling: Tiling) -> Metric:
        return self.quantizer.fastest_form(pairs, reducer)

    def pack(self, rows: Array, row_bounds: Array, columns: Array, tiling: Tiling) -> tuple[Array, Array]:
        n_features = rows.shape[1]

        def packing(data: Array, n_pieces: int, size: int) -> Packing:
            packed = self.backend.np.empty(n_pieces * size * n_features, data.dtype)
            return Packing(data, len(data), size, packed.size, packed)

        of_rows = packing(rows, len(row_bounds) - 1, tiling.group_size)
        of_columns = packing(columns, ceil_div(len(columns), tiling.step), tiling.step)
        args = of_rows, of_columns, n_features, row_bounds
        launch("sweep/pack.cu", "pack", of_rows.n_values + of_columns.n_values, *args, COORDINATE=rows.dtype)
        return of_rows.packed, of_columns.packed

    def fold(self, metric: Metric, plan: Plan, reducer: Any, tiling: Tiling, dtype: np.dtype, k: int) -> None:
        is_fixed = isinstance(metric, BOXED) and plan.n_features <= MAX_FIXED_FEATURES
        macros: dict[str, Any] = metric_macros(metric, plan.rows, dtype) | {
            "REDUCER": type(reducer).__name__,
            "R": tiling.group_size // WARP,
            "C": tiling.step,
            "BLOCKS": tiling.blocks,
            "D": plan.n_features if is_fixed else 0,
            "HELD": held_neighbors(k, dtype, tiling.step) if k else 0,
        }
        files = traits_of(type(reducer)).header, "sweep/fold.cu"
        # The kernel is compiled here, so that the time of the first launch is not that of the compiler.
        fold_tasks = prepared(files, "fold", 0, metric, plan, reducer, 0, 0, **macros)

        n_slices = len(plan.column_bounds) - 1
        n_rows = min(plan.n_rows, plan.n_groups * plan.group_size)
        work = n_rows * plan.n_columns * pair_work(plan.n_features)
        if not isinstance(metric, (*NORMS, Products)):
            work *= OTHER_METRIC_COST
        kernel = plan.pruned, *macros.values()
        launches = paced_launches(self.backend, kernel, plan.n_groups * n_slices, work, slow=dtype == np.float64)
        n_done = 0
        with pass_stage(plan, reducer, lambda: n_done):
            for first, end in launches:
                n_done = first
                fold_tasks(first, end, n_threads=(end - first) * WARP)
            n_done = plan.n_groups * n_slices
