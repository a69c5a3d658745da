"""Cuts the pairs of two sets of items into tasks, and runs a reducer over them.

Every choice here follows from sizes and settings alone, never from threads, timing or free memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Protocol

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.caching import cached
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep import box_tree, remote
from gpuclust._engine.sweep.blocks import BlockItems, run_blocks
from gpuclust._engine.sweep.contract import WIDEST_VECTOR, Plan, Tiling
from gpuclust._engine.sweep.items import Items, tree_size_for
from gpuclust._engine.sweep.metrics import Metric
from gpuclust._engine.sweep.pairs import Pairs
from gpuclust._engine.sweep.traits import subject_of

MAX_SLICE_WORK = 2**23
"""One task has at most this many columns times features, which bounds how long Ctrl-C waits for it."""
MAX_PARTIAL_RESULTS = 2**22
"""Slices times rows that ``affordable_slices`` allows: 32 MB in float64."""


class Runner(Protocol):
    """What ``cpu/runner.py`` and ``cuda/runner.py`` each implement."""

    def tiling(self, reducer: type, items: Items, pruned: bool, k: int) -> Tiling:
        """The shape for a sweep; ``k`` is the length of a neighbour list."""

    def pack(self, rows: Array, row_bounds: Array, columns: Array, tiling: Tiling) -> tuple[Array, Array]:
        """Rows and columns as ``fold`` reads them."""

    def fastest_form(self, pairs: Pairs, reducer: Any, row_bounds: Array, tiling: Tiling) -> Metric:
        """The metric of the items, or for wide rows a quicker form of it."""

    def fold(self, metric: Metric, plan: Plan, reducer: Any, tiling: Tiling, dtype: np.dtype, k: int) -> None:
        """Runs every task of the plan. Ctrl-C ends it promptly."""


def runner_for(backend: Backend) -> Runner:
    if backend.is_gpu:
        from gpuclust._engine.sweep.cuda.runner import CudaRunner

        return CudaRunner(backend)
    from gpuclust._engine.sweep.cpu.runner import CpuRunner

    return CpuRunner()


def tiling_for(reducer: type, items: Items, *, pruned: bool = False, k: int = 0) -> Tiling:
    """The shape that a sweep of this reducer over these columns has."""
    return runner_for(items.backend).tiling(reducer, items, pruned, k)


def affordable_slices(n_rows: int) -> int:
    """Returns a ``max_slices`` for a reducer that keeps a result per slice and row."""
    return max(1, MAX_PARTIAL_RESULTS // n_rows)


class Sweep:
    """One pass of a reducer over some pairs.

    Rows are cut into *groups* and columns into *slices*, and a task is one group against one slice. A caller makes
    the sweep, lays out the reducer's arrays with ``padded`` and ``per_slice``, and calls ``run``. Before that it may
    replace the bounds, and set ``windows``: for each group, the begin and end of the only columns that it needs.
    ``k`` is the length of the neighbour list, if the reducer keeps one.
    """

    def __init__(self, reducer: type, pairs: Pairs, *, k: int = 0, max_slices: int | None = None) -> None:
        self.pairs = pairs
        self.k = k
        self.backend = pairs.rows.backend
        self.np = self.backend.np
        self.dtype = pairs.rows.dtype
        self.n_rows, self.n_columns = len(pairs.rows), len(pairs.columns)
        self.tiling = tiling_for(reducer, pairs.columns, pruned=pairs.tree is not None, k=k)
        self.padding = max(self.tiling.group_size, WIDEST_VECTOR)
        self.stride = (ceil_div(self.n_rows, self.padding) + 1) * self.padding
        self.slice_length = self._slice_length(max_slices)
        self.windows: Array | None = None

    # The even bounds are made when first read, which spares a card two launches if the caller replaces them.
    @cached
    def row_bounds(self) -> Array:
        return self._even_bounds(self.n_rows, self.tiling.group_size)

    @cached
    def column_bounds(self) -> Array:
        return self._even_bounds(self.n_columns, self.slice_length)

    @property
    def n_slices(self) -> int:
        return len(self.column_bounds) - 1

    def last_rows(self) -> Array:
        """Returns the last row of each group. Where rows are sorted, it tells how far the group's window must reach."""
        return self.np.minimum(self.row_bounds[1:], self.n_rows) - 1

    def _even_bounds(self, count: int, step: int) -> Array:
        return self.np.arange(0, count + step, step, dtype=np.int32)  # Compiled code clips the last bound.

    def _slice_length(self, max_slices: int | None) -> int:
        """Returns the columns in a slice: whole leaves, and few enough to make the tasks that the device wants."""
        n_slices = ceil_div(self.tiling.n_tasks, ceil_div(self.n_rows, self.tiling.group_size))
        n_slices = max(n_slices, ceil_div(self.n_columns * self.pairs.columns.n_features, MAX_SLICE_WORK))
        n_slices = min(n_slices, max_slices or n_slices)
        return ceil_div(ceil_div(self.n_columns, n_slices), self.tiling.leaf_size) * self.tiling.leaf_size

    def upload(self, values: np.ndarray) -> Array:
        """Returns host values as an int32 array on the device."""
        return self.np.asarray(values.astype(np.int32))

    def padded(self, values: Array, dtype: Any) -> Array:
        """A per-row or per-column vector that a whole tile can read past its end; the last entry repeats."""
        result = self.np.empty(len(values) + 2 * self.padding, dtype)
        result[: len(values)] = values
        result[len(values) :] = values[-1:]
        return result

    def node_ranges(self, by_column: Array) -> Array | None:
        """The lowest and highest of a padded vector under each node, if the sweep is pruned."""
        tree = self.pairs.tree
        return None if tree is None else box_tree.ranges(self.backend, by_column[: self.n_columns, None], tree.size)

    def per_slice(self, fill: Any, dtype: Any) -> Array:
        """Returns room for one result per slice and row."""
        return self.np.full((self.n_slices, self.stride), fill, dtype)

    def run(self, reducer: Any) -> None:
        """Runs every task, on Dask workers if the call has any. The results are then in the arrays of the reducer."""
        if (workers := remote.current()) is None:
            self.run_groups(reducer, [range(len(self.row_bounds) - 1)])
        else:
            workers.run_sweep(self, reducer)

    def run_groups(self, reducer: Any, spans: Iterable[range]) -> None:
        """Runs some of the row groups in this process. The rows are packed once for all spans."""
        runner = runner_for(self.backend)
        rows, columns = self.pairs.rows, self.pairs.columns
        fold = partial(runner.fold, reducer=reducer, tiling=self.tiling, dtype=self.dtype, k=self.k)
        run: Callable[[Plan], None]
        if isinstance(rows, BlockItems):
            row_numbers, column_numbers = (self.np.arange(len(each), dtype=np.int32) for each in (rows, columns))
            plan = self._plan(runner, row_numbers[:, None], column_numbers[:, None])
            run = partial(run_blocks, rows, columns, fold=fold, subject=subject_of(reducer))
        else:
            plan = self._plan(runner, rows.data, columns.data)
            run = partial(fold, runner.fastest_form(self.pairs, reducer, self.row_bounds, self.tiling))
        for span in spans:
            run(plan._replace(first_group=span.start, n_groups=len(span)))

    def _plan(self, runner: Runner, rows: Array, columns: Array) -> Plan:
        pairs = self.pairs
        packed_rows, packed_columns = runner.pack(rows, self.row_bounds, columns, self.tiling)
        return Plan(
            rows=packed_rows,
            columns=packed_columns,
            row_bounds=self.row_bounds,
            column_bounds=self.column_bounds,
            windows=self.windows,
            own=None if pairs.own is None else self.padded(pairs.own, np.int32),
            boxes=None if pairs.tree is None else pairs.tree.boxes,
            axes=None if pairs.tree is None else pairs.tree.axes,
            stride=self.stride,
            n_rows=self.n_rows,
            n_columns=self.n_columns,
            n_features=columns.shape[1],
            first_group=0,
            n_groups=len(self.row_bounds) - 1,
            group_size=self.tiling.group_size,
            leaf_size=self.tiling.leaf_size,
            tree_size=tree_size_for(self.n_columns),
            pruned=int(pairs.tree is not None),
            windowed=int(self.windows is not None),
            omit=pairs.omit,
        )
