"""Runs a sweep on the CPU: picks its shape, gives each thread its work space, and shares out the tasks."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from gpuclust._config import n_threads
from gpuclust._engine.device.costs import OTHER_METRIC_COST, pair_work
from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.device.cpu.lanes import LANES
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.cpu.threads import BRIEF_WORK, INLINE_WORK, on_threads
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.contract import Plan, Tiling
from gpuclust._engine.sweep.cpu import (
    lookup,  # noqa: F401  (it registers how a matrix is read)
    quantize,
    sweep,
    wide,
)
from gpuclust._engine.sweep.cpu.dot_product_bounds import STEP
from gpuclust._engine.sweep.cpu.packing import pack_rows
from gpuclust._engine.sweep.cpu.reducer import Scratch
from gpuclust._engine.sweep.dot_product_bounds import is_wide
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import NORMS, Metric, Products, WideEuclidean
from gpuclust._engine.sweep.pairs import Pairs
from gpuclust._engine.sweep.progress import pass_stage
from gpuclust._engine.sweep.traits import FEW_FEATURES, traits_of

CLAIM_WORK = 2**20
"""A thread claims tasks of about this much ``pair_work`` at a time, so that threads seldom meet at the counter."""


class CpuRunner:
    def tiling(self, reducer: type, items: Items, pruned: bool, k: int) -> Tiling:
        tiles = traits_of(reducer).cpu
        tile = tiles.narrow
        leaf = 32 if pruned and items.n_features <= FEW_FEATURES else 64
        if is_wide(items):
            tile = tiles.wide
            leaf = wide.LEAF
        elif items.is_sparse:
            tile = tiles.sparse
        elif items.is_matrix:
            tile = tiles.matrix or tile
        return Tiling(tile.rows or LANES, tile.leaf or leaf, tile.n_tasks)

    def pack(self, rows: Array, row_bounds: Array, columns: Array, tiling: Tiling) -> tuple[Array, Array]:
        return pack_rows(rows, row_bounds, tiling.group_size), columns

    def fastest_form(self, pairs: Pairs, reducer: Any, row_bounds: Array, tiling: Tiling) -> Metric:
        return quantize.fastest_form(pairs, reducer, row_bounds, tiling)

    def fold(self, metric: Metric, plan: Plan, reducer: Any, tiling: Tiling, dtype: np.dtype, k: int) -> None:
        importlib.import_module(traits_of(type(reducer)).cpu_module)
        n_tasks = plan.n_groups * (len(plan.column_bounds) - 1)
        is_wide_form = isinstance(metric, WideEuclidean | Products)
        effort = 1 if is_wide_form or isinstance(metric, NORMS) else OTHER_METRIC_COST
        work = min(plan.n_rows, plan.n_groups * plan.group_size) * plan.n_columns * pair_work(plan.n_features) * effort
        team = wide.team_size(plan, n_tasks // n_threads(), dtype.itemsize) if is_wide_form else 1
        counter = aligned(1, np.int64)
        claim = max(team, n_tasks * CLAIM_WORK // work)
        schedule = marshal(sweep.Schedule(counter, n_tasks, claim, team), dtype)
        structs = [marshal(struct, dtype) for struct in (metric, plan, reducer)]

        def worker() -> None:
            own = [_scratch(plan, dtype, k) for _ in range(team)]
            # The length of a tuple is part of its type, so repeats let one compilation serve teams of any size.
            scratches = tuple(own * (wide.TEAM // team) if is_wide_form else own)
            sweep.fold(*structs, scratches, schedule)

        if work < INLINE_WORK:
            worker()
        else:
            threads = min(n_threads(), n_tasks, 2 * work // INLINE_WORK)
            with pass_stage(plan, reducer, lambda: counter[0]):
                on_threads(worker, threads, lambda: counter.fill(n_tasks), join_in=work < BRIEF_WORK)


def _scratch(plan: Plan, dtype: np.dtype, k: int) -> Scratch:
    tile_size = (plan.leaf_size + 4) * LANES  # A metric may write a few columns past the end.
    scratch = Scratch(
        tile=aligned(tile_size, dtype),
        column_parts=aligned(tile_size, dtype),
        row_totals=aligned(2 * plan.group_size, np.float64),
        bounds=aligned(LANES, dtype),
        keys=aligned(LANES, np.int32),
        tally=aligned(LANES, np.int64),
        pool=aligned(2 * k * LANES, dtype),
        pool_keys=aligned(2 * k * LANES, np.int32),
        listed=aligned(plan.leaf_size + LANES, np.int32),
        dots=aligned(STEP * LANES, np.int32),
        pause=aligned(2, np.int64),
    )
    return marshal(scratch, dtype)
