"""The block sweep: fills the distances of a few row groups at a time, and folds them from there."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._config import n_threads
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sparse import table as sparse
from gpuclust._engine.sparse.table import steps_for
from gpuclust._engine.sweep.contract import OMIT_LOWER, Plan
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import RECTANGLE, Blocks, Lookup

WIDEST_TILE = 16
"""A register tile reads whole multiples of its width in columns, even those that its task leaves out."""
GOOD_HEIGHT, ROOM = 992, 2**29
"""Each block visits every sparse column, so it should have many rows, if all blocks together fit in so many bytes."""


class _Part(NamedTuple):
    first_group: int
    n_groups: int
    rows: slice
    columns: slice

    @property
    def size(self) -> int:
        return (self.rows.stop - self.rows.start) * (self.columns.stop - self.columns.start)


def run_blocks(rows: Items, columns: Items, plan: Plan, fold: Callable[[Lookup, Plan], None], subject: str) -> None:
    """In the plan, an item's only coordinate is its number."""
    backend, metric = rows.backend, rows.metric
    group_bytes = plan.group_size * plan.n_columns * rows.dtype.itemsize
    step, one_each = backend.block_length(group_bytes), False
    if not isinstance(metric, Blocks):
        # A block for each thread needs no waiting between filling and folding. Failing that, the threads share one.
        wanted, fitting = GOOD_HEIGHT // plan.group_size, min(ROOM, backend.budget() // 2) // group_bytes
        steps, one_each = steps_for(backend), 2 * fitting >= wanted * n_threads()
        step = max(step, min(wanted, fitting // n_threads() if one_each else fitting))
    parts, own, done = _parts(rows, plan, step), threading.local(), 0

    def run(part: _Part) -> None:
        nonlocal done
        a, b = _sliced(rows, part.rows), _sliced(columns, part.columns)
        if isinstance(metric, Blocks):
            block, strides = metric.fill(a.data, b.data), (len(b), 1)
        else:
            if not hasattr(own, "room"):
                own.room = backend.np.empty(max(part.size for part in parts), rows.dtype)
            block, strides = sparse.filled(a, b, own.room, steps), (1, len(a))
        origin = part.rows.start * strides[0] + part.columns.start * strides[1]
        lookup = Lookup(block.ravel(), origin, *strides, 1.0, RECTANGLE)
        fold(lookup, plan._replace(first_group=part.first_group, n_groups=part.n_groups))
        done += part.size

    with _progress.stage(subject, lambda: done, sum(part.size for part in parts)):
        if one_each and len(parts) >= 2 * n_threads():
            steps.share(run, [(part,) for part in parts])
        else:
            for part in parts:
                run(part)


def _sliced(items: Items, places: slice) -> Items:
    return dataclasses.replace(items, data=items.data[places])


def _parts(rows: Items, plan: Plan, step: int) -> list[_Part]:
    """Runs of ``step`` row groups, each with the columns that any of its tasks may read."""

    def on_host(values: Array, limit: int) -> np.ndarray:
        return np.clip(rows.backend.to_host(values), 0, limit)

    bounds, span = on_host(plan.row_bounds, plan.n_rows), on_host(plan.column_bounds, plan.n_columns)
    begins, ends = np.full(len(bounds) - 1, span[0]), np.full(len(bounds) - 1, span[-1])
    if plan.omit == OMIT_LOWER:
        begins = np.maximum(begins, bounds[:-1])
    if plan.windowed:
        windows = on_host(plan.windows, plan.n_columns)
        begins, ends = np.maximum(begins, windows[:, 0]), np.minimum(ends, windows[:, 1])
    parts, last_group = [], plan.first_group + plan.n_groups
    for first in range(plan.first_group, last_group, step):
        last = min(first + step, last_group)
        begin, end = int(begins[first:last].min()), int(ends[first:last].max())
        if begin < end:
            columns = slice(begin - begin % WIDEST_TILE, min(end + -end % WIDEST_TILE, plan.n_columns))
            parts.append(_Part(first, last - first, slice(int(bounds[first]), int(bounds[last])), columns))
    return parts
