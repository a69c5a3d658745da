"""Items that no compiled metric measures. A sweep fills a block of their distances, and folds it as a matrix."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.costs import pair_work
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.contract import OMIT_LOWER, Plan
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import RECTANGLE, Lookup, Metric

WIDEST_TILE = 16
"""A register tile reads whole multiples of its width in columns, even those that its task leaves out."""
CALLABLE_COST = 5000
"""A Python function is taken to be this many times slower than a compiled norm. The figure is a guess."""


class Part(NamedTuple):
    """The row groups of one block, its rows, and the columns that any of its tasks may read."""

    first_group: int
    n_groups: int
    rows: slice
    columns: slice

    @property
    def size(self) -> int:
        return (self.rows.stop - self.rows.start) * (self.columns.stop - self.columns.start)

    def lookup(self, block: Array, row_stride: int, column_stride: int) -> Lookup:
        """Returns the metric that reads this block by the numbers that its rows and columns have in the sweep."""
        origin = self.rows.start * row_stride + self.columns.start * column_stride
        return Lookup(block.ravel(), origin, row_stride, column_stride, 1.0, RECTANGLE)


FoldBlock = Callable[[Part, Lookup], None]


@dataclasses.dataclass(frozen=True, eq=False)
class BlockItems(Items, ABC):
    metric: Metric = dataclasses.field(default=(), kw_only=True)

    def sliced(self, places: slice) -> Self:
        return dataclasses.replace(self, data=self.data[places])

    def groups_per_block(self, plan: Plan) -> int:
        return self.backend.block_length(plan.group_size * plan.n_columns * self.dtype.itemsize)

    @abstractmethod
    def fill_blocks(self, columns: Self, plan: Plan, parts: list[Part], fold: FoldBlock) -> None:
        """Measures each part, and hands its raw distances to ``fold``. It may do so in any order, and on threads."""


@dataclasses.dataclass(frozen=True, eq=False)
class CallableItems(BlockItems):
    """Rows under a Python function: ``measure(rows, columns)`` returns the matrix of their distances."""

    measure: Callable[[Array, Array], Array] = dataclasses.field(kw_only=True)

    is_callable: ClassVar[bool] = True

    def seconds_for(self, n_pairs: int) -> float:
        return n_pairs * pair_work(self.n_features) * CALLABLE_COST * self.backend.seconds_per_work

    def distinct(self) -> None:
        """A function need not put a row at distance 0 from its copy."""
        return None

    def transposed(self) -> Self:
        measure = self.measure
        return dataclasses.replace(self, measure=lambda rows, columns: measure(columns, rows).T)

    def paired(self, first: Array, second: Array) -> Array:
        pairs = zip(self.data[first], self.data[second], strict=True)
        return self.backend.np.concatenate([self.measure(a[None], b[None])[0] for a, b in pairs])

    def fill_blocks(self, columns: Self, plan: Plan, parts: list[Part], fold: FoldBlock) -> None:
        for part in parts:
            block = self.measure(self.data[part.rows], columns.data[part.columns])
            fold(part, part.lookup(block, block.shape[1], 1))


def run_blocks(
    rows: BlockItems, columns: Items, plan: Plan, fold: Callable[[Lookup, Plan], None], subject: str
) -> None:
    """Runs a plan in which an item's only coordinate is its number."""
    assert isinstance(columns, type(rows))
    parts = _parts(rows.backend, plan, rows.groups_per_block(plan))
    n_folded = 0

    def fold_block(part: Part, lookup: Lookup) -> None:
        nonlocal n_folded
        fold(lookup, plan._replace(first_group=part.first_group, n_groups=part.n_groups))
        n_folded += part.size

    with _progress.stage(subject, lambda: n_folded, sum(part.size for part in parts)):
        rows.fill_blocks(columns, plan, parts, fold_block)


def _parts(backend: Backend, plan: Plan, groups_each: int) -> list[Part]:
    row_bounds = np.clip(backend.to_host(plan.row_bounds), 0, plan.n_rows)
    begins, ends = _columns_of_groups(backend, plan, row_bounds)
    end_group = plan.first_group + plan.n_groups
    parts = []
    for first in range(plan.first_group, end_group, groups_each):
        last = min(first + groups_each, end_group)
        begin, end = int(begins[first:last].min()), int(ends[first:last].max())
        if begin < end:
            rows = slice(int(row_bounds[first]), int(row_bounds[last]))
            columns = slice(begin - begin % WIDEST_TILE, min(end + -end % WIDEST_TILE, plan.n_columns))
            parts.append(Part(first, last - first, rows, columns))
    return parts


def _columns_of_groups(backend: Backend, plan: Plan, row_bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns on the host where the columns of each row group begin and end."""
    column_bounds = np.clip(backend.to_host(plan.column_bounds), 0, plan.n_columns)
    begins = np.full(len(row_bounds) - 1, column_bounds[0])
    ends = np.full(len(row_bounds) - 1, column_bounds[-1])
    if plan.omit == OMIT_LOWER:
        begins = np.maximum(begins, row_bounds[:-1])
    if plan.windowed:
        windows = np.clip(backend.to_host(plan.windows), 0, plan.n_columns)
        begins, ends = np.maximum(begins, windows[:, 0]), np.minimum(ends, windows[:, 1])
    return begins, ends
