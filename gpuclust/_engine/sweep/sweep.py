"""Cuts the pairs of two sets of items into tasks, and runs a reducer over them.

Every choice here follows from sizes and settings alone, never from threads, timing or free memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._engine.dask import worker_cache as ledger
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.blocks import run_blocks
from gpuclust._engine.sweep.contract import OMIT_DIAGONAL, OMIT_LOWER, OMIT_NOTHING, OMIT_OWN, WIDEST_VECTOR, Plan
from gpuclust._engine.sweep.dot_product_bounds import is_wide
from gpuclust._engine.sweep.items import Items, Tree, tree_size_for
from gpuclust._engine.sweep.metrics import Blocks, Sparse
from gpuclust._engine.sweep.sampling import is_clumped

MAX_SLICE_WORK = 2**23
"""Columns times features in one task, which bounds how long Ctrl-C waits."""
SUBJECTS = {
    "Components": "linking",
    "Distances": "distances",
    "Histogram": "cut-off",
    "KNearest": "neighbours",
    "MirroredSums": "sums",
    "Nearest": "nearest rows",
    "RowSums": "sums",
}
"""What a progress bar calls a pass of each reducer."""


def ceil_div(a: Any, b: Any) -> Any:
    return -(-a // b)


def cut_runs(bounds: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Cuts the runs between host ``bounds`` into pieces of at most ``length``: their bounds, and the run of each."""
    pieces = ceil_div(np.diff(bounds), length)
    runs = np.repeat(np.arange(len(pieces)), pieces)
    within = np.arange(len(runs)) - (np.cumsum(pieces) - pieces)[runs]
    return np.append(bounds[runs] + within * length, bounds[-1]), runs


def subject_of(reducer: Any) -> str:
    return SUBJECTS.get(type(reducer).__name__, "pairs")


def pass_stage(plan: Plan, reducer: Any, tasks_done: Callable[[], int]) -> AbstractContextManager[None]:
    """The progress of a plan whose tasks run slice by slice, in pairs: under ``OMIT_LOWER`` the early ones have few."""
    n_slices = len(plan.column_bounds) - 1

    def triangle(rows: float, columns: float) -> float:
        return min(rows, columns) * (2 * columns - min(rows, columns))

    def share() -> float:
        slices, groups = divmod(min(int(tasks_done()), n_slices * plan.n_groups), plan.n_groups)
        begin, end, rows = slices / n_slices, (slices + 1) / n_slices, groups / plan.n_groups
        if plan.omit == OMIT_LOWER:
            return begin**2 + triangle(rows, end) - triangle(rows, begin)
        return begin + rows / n_slices

    return _progress.stage(subject_of(reducer), share, 1)


class Pairs(NamedTuple):
    """Rows and columns in the order in which a sweep sees them."""

    rows: Items
    columns: Items
    omit: int = OMIT_NOTHING
    own: Array = None
    tree: Tree | None = None
    row_order: Array = None  # None: as given
    column_order: Array = None

    def by_row(self, values: Array) -> Array:
        return values if self.row_order is None else values.take(self.row_order, axis=0)

    def by_column(self, values: Array) -> Array:
        return values if self.column_order is None else values.take(self.column_order, axis=0)

    def restored(self, values: Array) -> Array:
        """Per-row results, put back in the caller's order."""
        return values if self.row_order is None else values.take(inverse(self.rows, self.row_order), axis=0)


def inverse(items: Items, permutation: Array) -> Array:
    result = items.backend.np.empty_like(permutation)
    result[permutation] = items.backend.np.arange(len(permutation), dtype=permutation.dtype)
    return result


def can_prune(n_rows: int, columns: Items) -> bool:
    pays = columns.is_boxed and columns.backend.ordering_pays(n_rows, len(columns), columns.n_features)
    return pays and (not is_wide(columns) or is_clumped(columns))


def within(items: Items, *, prune: bool = True, upper: bool = False) -> Pairs:
    """Each item with every other one, or with the later ones only."""
    omit = OMIT_LOWER if upper else OMIT_DIAGONAL
    if not (prune and can_prune(len(items), items)):
        return Pairs(items, items, omit)
    tree = items.tree
    return Pairs(tree.items, tree.items, omit, None, tree, tree.order, tree.order)


def between(rows: Items, columns: Items) -> Pairs:
    """Each row with every column."""
    if not can_prune(len(rows), columns):
        return Pairs(rows, columns)
    tree = columns.tree
    return Pairs(rows.tree.items, tree.items, OMIT_NOTHING, None, tree, rows.tree.order, tree.order)


def chosen(items: Items, indices: Array, *, prune: bool = True) -> Pairs:
    """Some of the items, each with every other item."""
    if not (prune and can_prune(len(indices), items)):
        return Pairs(items.take(indices), items, OMIT_OWN, indices.astype(np.int32))
    tree = items.tree
    places = inverse(items, tree.order)[indices]
    order = places.argsort()
    return Pairs(tree.items.take(places[order]), tree.items, OMIT_OWN, places[order], tree, order, tree.order)


class Sweep:
    """One pass of a reducer over some pairs. Callers may replace the bounds and set windows before ``run``."""

    def __init__(self, reducer: type, pairs: Pairs, *, k: int = 1, max_slices: int | None = None) -> None:
        self.pairs, self.k = pairs, k
        self.backend = pairs.rows.backend
        self.np = self.backend.np
        self.dtype = pairs.rows.dtype
        self.n_rows, self.n_columns = len(pairs.rows), len(pairs.columns)
        self.tiling = self.backend.tiling(reducer, pairs.columns, pairs.tree is not None, k)
        self.padding = max(self.tiling.group_size, WIDEST_VECTOR)
        self.stride = (ceil_div(self.n_rows, self.padding) + 1) * self.padding
        self.row_bounds = self._even_bounds(self.n_rows, self.tiling.group_size)
        self.slice_length = self._slice_length(max_slices)
        self.column_bounds = self._even_bounds(self.n_columns, self.slice_length)
        self.windows: Array = None

    @property
    def n_slices(self) -> int:
        return len(self.column_bounds) - 1

    def _even_bounds(self, count: int, step: int) -> Array:
        return self.np.arange(0, count + step, step, dtype=np.int32)  # the sweeps clip the last one

    def _slice_length(self, max_slices: int | None) -> int:
        n_slices = ceil_div(self.tiling.n_tasks, len(self.row_bounds) - 1)
        n_slices = max(n_slices, ceil_div(self.n_columns * self.pairs.columns.n_features, MAX_SLICE_WORK))
        n_slices = min(n_slices, max_slices or n_slices)
        return ceil_div(ceil_div(self.n_columns, n_slices), self.tiling.leaf_size) * self.tiling.leaf_size

    def upload(self, values: np.ndarray) -> Array:
        return self.np.asarray(values.astype(np.int32))

    def padded(self, values: Array, dtype: Any) -> Array:
        """A per-row or per-column vector that a whole tile can read past its end; the last entry repeats."""
        result = self.np.empty(len(values) + 2 * self.padding, dtype)
        result[: len(values)] = values
        result[len(values) :] = values[-1:]
        return result

    def node_ranges(self, by_column: Array) -> Array:
        """The lowest and highest of a padded vector under each node, if the sweep is pruned."""
        tree = self.pairs.tree
        return None if tree is None else self.backend.ranges(by_column[: self.n_columns, None], tree.size)

    def per_slice(self, fill: Any, dtype: Any) -> Array:
        return self.np.full((self.n_slices, self.stride), fill, dtype)

    def run(self, reducer: Any) -> None:
        if (book := ledger.current()) is None:
            self.run_groups(reducer, [range(len(self.row_bounds) - 1)])
        else:
            from gpuclust._engine.dask import sweeps

            sweeps.run(book, self, reducer)

    def run_groups(self, reducer: Any, spans: Iterable[range]) -> None:
        """Runs some of the row groups, in this process. The rows are packed once for all spans."""
        pairs, metric = self.pairs, self.pairs.rows.metric
        rows, columns = pairs.rows.data, pairs.columns.data
        if isinstance(metric, Blocks | Sparse):
            rows, columns = (self.np.arange(len(data), dtype=np.int32)[:, None] for data in (rows, columns))
        packed_rows, packed_columns = self.backend.pack(rows, self.row_bounds, columns, self.tiling)
        plan = Plan(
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
        fold = partial(self.backend.fold, reducer=reducer, tiling=self.tiling, dtype=self.dtype)
        form = None if isinstance(metric, Blocks | Sparse) else self.backend.fastest_form(self, reducer)
        for span in spans:
            plan = plan._replace(first_group=span.start, n_groups=len(span))
            if form is None:
                run_blocks(pairs.rows, pairs.columns, plan, fold, subject_of(reducer))
            else:
                fold(form, plan)
