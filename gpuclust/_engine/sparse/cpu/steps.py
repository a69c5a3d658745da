"""The steps on sparse rows as Numba calls on threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import nullcontext
from contextvars import copy_context
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from gpuclust import _progress
from gpuclust._config import config_context, n_threads
from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.device.cpu.lanes import LANES
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.cpu.threads import Pool
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sparse.cpu import distances as sparse
from gpuclust._engine.sparse.cpu import lists as sparse_lists
from gpuclust._engine.sparse.table import DOUBT, Block, Postings, positions
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import MISMATCHES, Sparse

FLOAT64 = np.dtype(np.float64)
SHORTEST_PIECE, LONGEST_PIECE = 2**17, 2**24
"""Entries that one call visits: enough to repay a thread, and few enough that Ctrl-C is heard."""
SPREADING = 1024
"""Columns that repay making a panel for them."""
TALLEST_PANEL = 1024
"""Taller ones spread the cost of visiting a list over more rows, but their lines outgrow the cache."""
FEWEST_LISTED = 1024
"""Rows that repay making lists of the columns."""
LISTED_COST = 4
"""A feature that two rows share costs the search through lists as much as this many pairs cost the sweep."""


def n_pieces_for(work: int) -> int:
    return max(
        min(work // SHORTEST_PIECE, 1 if n_threads() == 1 else 2 * n_threads()), ceil_div(work, LONGEST_PIECE), 1
    )


def cuts(count: int, n_pieces: int, multiple: int = 1) -> list[tuple[int, int]]:
    step = ceil_div(max(count, 1), n_pieces * multiple) * multiple
    return [(begin, min(begin + step, count)) for begin in range(0, count, step)]


def row_work(table: Sparse) -> int:
    return len(table.values) // len(table.bounds) + 16


def _panel(table: Sparse, rows: Array, height: int) -> sparse.Panel:
    lengths = table.bounds[rows + 1] - table.bounds[rows]
    n_entries = int(np.add.reduceat(lengths, np.arange(0, len(rows), height)).max())
    n_held = min(n_entries, table.n_features) + 1
    crowd = max((height - 64) // 10, 1)  # a list costs a mispredicted branch, and a line a step per vector
    return sparse.Panel(
        spans=np.zeros(2 * table.n_features, np.int32),
        held=np.empty(n_held, np.int32),
        lines=aligned(min(n_entries // crowd, n_held) * height, FLOAT64, np.empty),
        places=np.empty(n_entries, np.int32),
        values=np.empty(n_entries),
        sizes=aligned(height, FLOAT64),
        common=aligned(height, FLOAT64),
        hits=np.empty(3 * n_held, np.int32),
        spare=aligned(LANES + 1, FLOAT64),
        height=height,
        crowd=crowd,
    )


def _listed(table: Sparse, columns: Array, postings: Postings, dtype: np.dtype) -> sparse_lists.Columns:
    listed = sparse_lists.Columns(postings, columns, table.sizes.take(columns), len(columns), DOUBT[dtype])
    return marshal(listed, FLOAT64)


class CpuSparseSteps:
    """It lives no longer than one public call, and so do its threads. No result depends on how work is cut up."""

    _failed = False

    @cached_property
    def _helpers(self) -> Pool:
        return Pool(n_threads() - 1)

    def share(self, function: Callable[..., None], pieces: Sequence[tuple[Any, ...]]) -> None:
        """A step of k-means is shorter than starting a thread, so the helpers stay, and the caller works too.

        A piece may share out pieces of its own, which stay on its thread. So Ctrl-C waits only for the innermost.
        """
        waiting, n_helpers = iter(pieces), min(n_threads(), len(pieces)) - 1

        def work() -> None:
            with config_context(n_threads=1) if n_helpers > 0 else nullcontext():
                for piece in waiting:
                    self._check()
                    function(*piece)

        try:
            futures = [self._helpers.submit(copy_context().run, work) for _ in range(n_helpers)]
            work()
            for future in futures:
                if not future.cancel():
                    future.result()
        except BaseException:
            if n_helpers > 0:
                self._failed = True
                self._helpers.shutdown(cancel_futures=True)
            raise

    def _check(self) -> None:
        if self._failed:
            raise CancelledError

    def _in_pieces(self, function: Callable[[int, int], None], count: int, work_each: int) -> None:
        self.share(function, cuts(count, n_pieces_for(count * work_each)))

    def sizes(self, table: Sparse) -> Array:
        out, struct = np.empty(len(table.bounds) - 1), marshal(table, FLOAT64)
        self._in_pieces(lambda begin, end: sparse.sizes(struct, begin, end, out), len(out), row_work(table))
        return out

    def fill(self, table: Sparse, block: Block) -> None:
        tallest = TALLEST_PANEL if len(table.values) < 2**31 else LANES  # a panel counts its entries in int32
        n_panels, structs = ceil_div(block.n_rows, tallest), [marshal(struct, FLOAT64) for struct in (table, block)]
        height = ceil_div(block.n_rows, n_panels * LANES) * LANES
        n_pieces = n_pieces_for(n_panels * block.n_columns * row_work(table) * ceil_div(height, 64))
        n_across = min(ceil_div(n_pieces, n_panels), ceil_div(block.n_columns, SPREADING))

        def part(first_row: int, end_row: int, begin: int, end: int) -> None:
            panel = marshal(_panel(table, block.rows[first_row:end_row], height), FLOAT64)
            for first in range(first_row, end_row, height):
                count, column = min(end_row - first, height), begin
                while column < end:
                    self._check()
                    column = sparse.fill(*structs, panel, first, count, column, end, LONGEST_PIECE)

        down, across = cuts(block.n_rows, n_pieces, height), cuts(block.n_columns, n_across)
        self.share(part, [rows + columns for rows in down for columns in across])

    def paired(self, table: Sparse, first: Array, second: Array, dtype: np.dtype) -> Array:
        out, struct = np.empty(len(first)), marshal(table, FLOAT64)

        def part(begin: int, end: int) -> None:
            sparse.paired(struct, first, second, begin, end, DOUBT[dtype], np.zeros(LANES + 1), out)

        self._in_pieces(part, len(out), 4 * row_work(table))
        return out

    def postings(self, table: Sparse, rows: Array) -> Postings:
        n = len(table.bounds) - 1
        matrix = scipy.sparse.csr_matrix((table.values, table.features, table.bounds), (n, table.n_features))
        matrix = (matrix if np.array_equal(rows, np.arange(n)) else matrix[rows]).tocsc()
        items = matrix.indices.astype(np.int32, copy=False)
        features = np.repeat(np.arange(table.n_features, dtype=np.int32), np.diff(matrix.indptr))
        return Postings(matrix.indptr.astype(np.int64), items, features, matrix.data, table.n_features)

    def squares(self, table: Sparse, rows: Array, columns: Array, postings: Postings) -> Array:
        out, struct = np.zeros((len(rows), len(columns))), marshal(table, FLOAT64)
        listed = _listed(table, columns, postings, FLOAT64)

        def part(begin: int, end: int) -> None:
            for line in range(begin, end):
                sparse_lists.squares(struct, int(rows[line]), listed, out[line])

        self._in_pieces(part, len(rows), len(columns))
        return out

    def k_nearest(self, rows: Items, columns: Items, own: Array, k: int) -> tuple[Array, Array] | None:
        """Through the lists, if most pairs share nothing."""
        table, n, m = rows.metric, len(rows), len(columns)
        assert isinstance(table, Sparse)
        if table.counting.formula >= 0 or table.term == MISMATCHES or n < FEWEST_LISTED:
            return None
        counts = np.bincount(table.features, minlength=table.n_features) / len(table.sizes)
        work = (
            int(m * np.square(counts).sum()) + k * k + row_work(table)
        )  # for each row, were it like the table's others
        if LISTED_COST * work > m:
            return None
        places = positions(columns)
        sizes, listed = table.sizes.take(places), _listed(table, places, self.postings(table, places), rows.dtype)
        order = np.argsort(sizes, kind="stable")
        larger = np.searchsorted(sizes[order], sizes[order], side="right")
        search = sparse_lists.Search(positions(rows), own, order.astype(np.int32), larger.astype(np.int32), k)
        args = marshal(table, FLOAT64), listed, marshal(search, FLOAT64)
        raws, keys, done = np.empty((n, k), rows.dtype), np.empty((n, k), np.int32), []

        def part(begin: int, end: int) -> None:
            marks, met = np.zeros((2, m + 1), np.int32)
            room = sparse_lists.Work(np.zeros(m), marks, met, np.zeros(m, rows.dtype))
            sparse_lists.k_nearest(*args, begin, end, marshal(room, rows.dtype), raws, keys)
            done.append(end - begin)

        with _progress.stage("neighbours", lambda: sum(done), n):
            self._in_pieces(part, n, work + m // 16)  # ties may make a row try every column
        return raws, keys
