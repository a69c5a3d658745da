"""Runs a sweep on a GPU, as launches of ``kernels/sweep/fold.cu``."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.costs import OTHER_METRIC_COST, TimedBatch, pair_work
from gpuclust._engine.device.cuda.launch import launch
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.contract import Plan, Tiling
from gpuclust._engine.sweep.cuda import tiling as shapes
from gpuclust._engine.sweep.cuda.paired import metric_settings
from gpuclust._engine.sweep.cuda.quantize import CudaCoder
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import BOXED, NORMS, Metric, Products
from gpuclust._engine.sweep.pairs import Pairs
from gpuclust._engine.sweep.progress import pass_stage
from gpuclust._engine.sweep.traits import traits_of

FLOAT32 = np.dtype(np.float32)
LAUNCH_WORK = 2**43
"""Pairs times (features + 4) in one launch of a float32 norm: about half a second of an H100's arithmetic."""


class CudaRunner:
    def __init__(self, backend: Backend) -> None:
        self.np, self.runtime = backend.np, backend.runtime
        self.coder = CudaCoder(backend.runtime)

    def tiling(self, reducer: type, items: Items, pruned: bool, k: int) -> Tiling:
        return self.coder.tiling(reducer, items, k) or shapes.tiling(reducer, items, pruned, k)

    def fastest_form(self, pairs: Pairs, reducer: Any, row_bounds: Array, tiling: Tiling) -> Metric:
        return self.coder.fastest_form(pairs, reducer)

    def pack(self, rows: Array, row_bounds: Array, columns: Array, tiling: Tiling) -> tuple[Array, Array]:
        d, kind = rows.shape[1], rows.dtype
        a = self.np.empty((len(row_bounds) - 1) * tiling.group_size * d, kind)
        b = self.np.empty(ceil_div(len(columns), tiling.step) * tiling.step * d, kind)
        per_lane = tiling.group_size // shapes.WARP
        launch(
            self.runtime,
            ("sweep/pack.cu",),
            "pack_rows",
            a.size,
            rows,
            len(rows),
            d,
            row_bounds,
            per_lane,
            a.size,
            a,
            T=FLOAT32,
            COORDINATE=kind,
        )
        launch(
            self.runtime,
            ("sweep/pack.cu",),
            "pack_columns",
            b.size,
            columns,
            len(columns),
            d,
            tiling.step,
            b.size,
            b,
            T=FLOAT32,
            COORDINATE=kind,
        )
        return a, b

    def fold(self, metric: Metric, plan: Plan, reducer: Any, tiling: Tiling, dtype: np.dtype, k: int) -> None:
        settings: dict[str, Any] = metric_settings(metric, plan.rows, dtype) | {
            "REDUCER": type(reducer).__name__,
            "R": tiling.group_size // shapes.WARP,
            "C": tiling.step,
            "BLOCKS": tiling.blocks,
            "D": plan.n_features if isinstance(metric, BOXED) and plan.n_features <= 16 else 0,
            "HELD": shapes.held_neighbors(k) if k else 0,
        }
        files = (traits_of(type(reducer)).header, "sweep/fold.cu")
        n_tasks = plan.n_groups * (len(plan.column_bounds) - 1)
        effort = 1 if isinstance(metric, (*NORMS, Products)) and dtype == FLOAT32 else OTHER_METRIC_COST
        work = plan.n_rows * plan.n_columns * pair_work(plan.n_features) * effort
        # A launch cannot be interrupted, so a long sweep is several. Their size changes no result.
        batch = TimedBatch(n_tasks * LAUNCH_WORK // work, smallest=2**12)
        first = 0
        with pass_stage(plan, reducer, lambda: first):
            while first < n_tasks:
                end = min(first + batch.size, n_tasks)
                with batch.timed():
                    args = metric, plan, reducer, first, end
                    launch(self.runtime, files, "fold", (end - first) * shapes.WARP, *args, **settings)
                    if end < n_tasks:
                        self.runtime.synchronize()
                first = end
