"""Sparse rows as a kind of items."""

from __future__ import annotations

import dataclasses
import threading
from typing import ClassVar, Self

import numpy as np

from gpuclust._config import n_threads
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.indexing import scramble
from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.vectors import distinct_rows, encode
from gpuclust._engine.sparse.table import DOUBT, Block, NeighborSearch, Sparse, SparseSteps
from gpuclust._engine.sweep.blocks import BlockItems, FoldBlock, Part
from gpuclust._engine.sweep.contract import Plan
from gpuclust._engine.sweep.metrics import APART_FROM_COPIES

GOOD_HEIGHT = 992
"""Each block visits every entry of its columns, so it should have about this many rows: just under a tallest panel."""
BLOCK_BYTES = 2**29
"""The blocks of all threads together stay below this size, whatever the budget."""


def steps_for(backend: Backend) -> SparseSteps:
    if backend.is_gpu:
        from gpuclust._engine.sparse.cuda import CudaSparseSteps

        return CudaSparseSteps(backend)
    from gpuclust._engine.sparse.cpu.steps import CpuSparseSteps

    return CpuSparseSteps()


@dataclasses.dataclass(frozen=True, eq=False)
class SparseItems(BlockItems):
    """``data`` is (n, 1) and int32: each item's position in the ``table``, which rows and columns share."""

    table: Sparse = dataclasses.field(kw_only=True)

    is_sparse: ClassVar[bool] = True

    @property
    def positions(self) -> Array:
        return self.data.ravel()

    def paired(self, first: Array, second: Array) -> Array:
        raws = steps_for(self.backend).paired(self.table, self.data.take(first), self.data.take(second), self.dtype)
        return raws.astype(self.dtype)

    def distinct(self) -> tuple[Array, Array] | None:
        if self.table.counting.formula in APART_FROM_COPIES:
            return None
        found = distinct_rows(self.backend, self._hashes().view(np.int64)[:, None])
        if found is None:
            return None
        first_copy = found[0].take(found[1])
        own = self.backend.np.arange(len(self))
        is_copy = self.paired(first_copy, own) == 0  # Different rows can have the same hash.
        return encode(self.backend, self.backend.np.where(is_copy, first_copy, own))

    def _hashes(self) -> Array:
        """Returns for each item the sum of the hashes of its entries."""
        native = self.backend.np
        words = scramble(self.table.features.astype(np.uint64) + np.uint64(1))
        words = scramble(words + self.table.values.view(np.uint64))
        running = native.concatenate([native.zeros(1, np.uint64), native.cumsum(words ^ (words >> np.uint64(29)))])
        return native.diff(running.take(self.table.bounds)).take(self.positions)

    def distances_without_sweep(self, columns: Self) -> Array:
        """One block is the whole result. It is laid out column by column, so the two sides change places."""
        out = self.backend.np.empty(len(self) * len(columns), self.dtype)
        factor, second_factor = self.factors
        block = columns._block(self, out)._replace(root=int(self.root), factor=factor, second_factor=second_factor)
        steps_for(self.backend).fill(self.table, block)
        return out.reshape(len(self), len(columns))

    def k_nearest_without_sweep(self, columns: Self, own: Array | None, k: int) -> tuple[Array, Array] | None:
        own = self.backend.np.full(len(self), -1, np.int32) if own is None else own
        search = NeighborSearch(self.positions, columns.positions, own, k, self.dtype)
        return steps_for(self.backend).k_nearest(self.table, search)

    def groups_per_block(self, plan: Plan) -> int:
        n_blocks = n_threads() if self._has_room_for_each_thread(plan) else 1
        good = min(GOOD_HEIGHT // plan.group_size, self._groups_that_fit(plan) // n_blocks)
        return max(super().groups_per_block(plan), good)

    def fill_blocks(self, columns: Self, plan: Plan, parts: list[Part], fold: FoldBlock) -> None:
        """A thread with a block of its own never waits between filling and folding. Failing that, all share one."""
        steps = steps_for(self.backend)
        thread = threading.local()

        def run(part: Part) -> None:
            if not hasattr(thread, "room"):
                thread.room = self.backend.np.empty(max(each.size for each in parts), self.dtype)
            block = self.sliced(part.rows)._block(columns.sliced(part.columns), thread.room[: part.size])
            steps.fill(self.table, block)
            fold(part, part.lookup(block.out, 1, block.n_rows))

        if self._has_room_for_each_thread(plan) and len(parts) >= 2 * n_threads():
            steps.share(run, [(part,) for part in parts])
        else:
            for part in parts:
                run(part)

    def _block(self, columns: Self, out: Array) -> Block:
        return Block(self.positions, columns.positions, out, len(self), len(columns), DOUBT[self.dtype])

    def _groups_that_fit(self, plan: Plan) -> int:
        group_bytes = plan.group_size * plan.n_columns * self.dtype.itemsize
        return min(BLOCK_BYTES, self.backend.budget() // 2) // group_bytes

    def _has_room_for_each_thread(self, plan: Plan) -> bool:
        """Whether every thread can have a block of at least half the good height."""
        return 2 * self._groups_that_fit(plan) >= GOOD_HEIGHT // plan.group_size * n_threads()
