"""The steps on sparse rows as Numba calls on threads."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any

import numpy as np
import scipy.sparse

from gpuclust import _progress
from gpuclust._config import config_context, n_threads
from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.device.cpu.lanes import LANES
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.cpu.threads import Team, mapped
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sparse.cpu import distances, lists
from gpuclust._engine.sparse.table import DOUBT, MISMATCHES, Block, NeighborSearch, Postings, Sparse

FLOAT64 = np.dtype(np.float64)
# These thresholds change no result. They were set by hand, and no measurement of them is on record.
SHORTEST_PIECE = 2**17
"""A piece of work visits at least this many entries, to repay a thread."""
LONGEST_PIECE = 2**24
"""One compiled call visits at most about this many entries, so that Ctrl-C is soon heard."""
COLUMNS_PER_PANEL = 1024
"""A piece meets at least this many columns, to repay the making of its panels."""
TALLEST_PANEL = 1024
"""A panel has at most this many rows. Taller ones spread the cost of visiting a list, but outgrow the cache."""
FEWEST_LISTED = 1024
"""A search of fewer rows does not repay making lists of the columns."""
LISTED_COST = 4
"""A feature that two rows share costs the search through lists as much as this many pairs cost the sweep."""


def n_pieces_for(work: int) -> int:
    """Returns into how many pieces to cut a step that visits this many entries."""
    for_threads = min(work // SHORTEST_PIECE, 1 if n_threads() == 1 else 2 * n_threads())
    return max(for_threads, ceil_div(work, LONGEST_PIECE), 1)


def cuts(count: int, n_pieces: int, multiple: int = 1) -> list[tuple[int, int]]:
    """Cuts ``range(count)`` into at most ``n_pieces`` ranges that each begin at a ``multiple``."""
    step = ceil_div(max(count, 1), n_pieces * multiple) * multiple
    return [(begin, min(begin + step, count)) for begin in range(0, count, step)]


def row_work(table: Sparse) -> int:
    """Returns the mean number of entries in a row, plus an allowance for starting on one."""
    return len(table.values) // len(table.bounds) + 16


def _panel(table: Sparse, rows: Array, height: int) -> distances.Panel:
    """Returns work space for panels of these rows, ``height`` at a time."""
    lengths = table.bounds[rows + 1] - table.bounds[rows]
    n_entries = int(np.add.reduceat(lengths, np.arange(0, len(rows), height)).max())
    n_held = min(n_entries, table.n_features) + 1
    line_from = max((height - 64) // 10, 1)  # a list costs a mispredicted branch, and a line a step per vector
    return distances.Panel(
        spans=np.zeros(2 * table.n_features, np.int32),
        held=np.empty(n_held, np.int32),
        lines=aligned(min(n_entries // line_from, n_held) * height, FLOAT64, np.empty),
        places=np.empty(n_entries, np.int32),
        values=np.empty(n_entries),
        sizes=aligned(height, FLOAT64),
        common=aligned(height, FLOAT64),
        hits=np.empty(3 * n_held, np.int32),
        spare=aligned(LANES + 1, FLOAT64),
        height=height,
        line_from=line_from,
    )


def _listed(table: Sparse, columns: Array, postings: Postings, dtype: np.dtype) -> lists.Columns:
    listed = lists.Columns(postings, columns, table.sizes.take(columns), len(columns), DOUBT[dtype])
    return marshal(listed, FLOAT64)


def _search_by_size(table: Sparse, search: NeighborSearch) -> lists.Search:
    sizes = table.sizes.take(search.columns)
    order = np.argsort(sizes, kind="stable")
    larger = np.searchsorted(sizes[order], sizes[order], side="right")
    return marshal(
        lists.Search(search.rows, search.own, order.astype(np.int32), larger.astype(np.int32), search.k), FLOAT64
    )


class CpuSparseSteps:
    """No result depends on how the work is cut into pieces."""

    def __init__(self) -> None:
        self._abandoned = threading.Event()

    def share(self, function: Callable[..., None], pieces: Sequence[tuple[Any, ...]]) -> None:
        """A piece may share out pieces of its own, which stay on its thread. Ctrl-C waits only for the innermost."""
        if min(n_threads(), len(pieces)) <= 1:
            for piece in pieces:
                self._stop_if_abandoned()
                function(*piece)
            return

        def run(piece: tuple[Any, ...]) -> None:
            with config_context(n_threads=1):
                function(*piece)

        with Team(stop=self._abandoned.set) as team:
            mapped(run, pieces, team)
        self._abandoned.clear()

    def _stop_if_abandoned(self) -> None:
        """Ends a helper thread's piece once the caller has met an error or Ctrl-C."""
        if self._abandoned.is_set():
            raise CancelledError

    def _in_pieces(self, function: Callable[[int, int], None], count: int, work_each: int) -> None:
        self.share(function, cuts(count, n_pieces_for(count * work_each)))

    def sizes(self, table: Sparse) -> Array:
        out = np.empty(len(table.bounds) - 1)
        struct = marshal(table, FLOAT64)
        self._in_pieces(lambda begin, end: distances.sizes(struct, begin, end, out), len(out), row_work(table))
        return out

    def fill(self, table: Sparse, block: Block) -> None:
        tallest = TALLEST_PANEL if len(table.values) < 2**31 else LANES  # a panel counts its entries in int32
        n_panels = ceil_div(block.n_rows, tallest)
        structs = [marshal(struct, FLOAT64) for struct in (table, block)]
        height = ceil_div(block.n_rows, n_panels * LANES) * LANES
        n_pieces = n_pieces_for(n_panels * block.n_columns * row_work(table) * ceil_div(height, 64))
        n_across = min(ceil_div(n_pieces, n_panels), ceil_div(block.n_columns, COLUMNS_PER_PANEL))

        def part(first_row: int, end_row: int, begin: int, end: int) -> None:
            panel = marshal(_panel(table, block.rows[first_row:end_row], height), FLOAT64)
            for first in range(first_row, end_row, height):
                count = min(end_row - first, height)
                column = begin
                while column < end:
                    self._stop_if_abandoned()
                    column = distances.fill(*structs, panel, first, count, column, end, LONGEST_PIECE)

        down = cuts(block.n_rows, n_pieces, height)
        across = cuts(block.n_columns, n_across)
        self.share(part, [rows + columns for rows in down for columns in across])

    def paired(self, table: Sparse, first: Array, second: Array, dtype: np.dtype) -> Array:
        out = np.empty(len(first))
        struct = marshal(table, FLOAT64)

        def part(begin: int, end: int) -> None:
            distances.paired(struct, first, second, begin, end, DOUBT[dtype], np.zeros(LANES + 1), out)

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
        out = np.zeros((len(rows), len(columns)))
        struct = marshal(table, FLOAT64)
        listed = _listed(table, columns, postings, FLOAT64)

        def part(begin: int, end: int) -> None:
            for line in range(begin, end):
                lists.squares(struct, int(rows[line]), listed, out[line])

        self._in_pieces(part, len(rows), len(columns))
        return out

    def k_nearest(self, table: Sparse, search: NeighborSearch) -> tuple[Array, Array] | None:
        """Searches through the lists of the features, if most pairs share none."""
        n_rows, n_columns = len(search.rows), len(search.columns)
        if table.counting.formula >= 0 or table.term == MISMATCHES or n_rows < FEWEST_LISTED:
            return None
        # The work of one row is estimated as if it were drawn from the table.
        frequencies = np.bincount(table.features, minlength=table.n_features) / len(table.sizes)
        work = int(n_columns * np.square(frequencies).sum()) + search.k**2 + row_work(table)
        if LISTED_COST * work > n_columns:
            return None
        struct = marshal(table, FLOAT64)
        listed = _listed(table, search.columns, self.postings(table, search.columns), search.dtype)
        by_size = _search_by_size(table, search)
        raws = np.empty((n_rows, search.k), search.dtype)
        keys = np.empty((n_rows, search.k), np.int32)
        finished = []

        def part(begin: int, end: int) -> None:
            marks, met = np.zeros((2, n_columns + 1), np.int32)
            scratch = lists.SearchScratch(np.zeros(n_columns), marks, met, np.zeros(n_columns, search.dtype))
            lists.k_nearest(struct, listed, by_size, begin, end, marshal(scratch, search.dtype), raws, keys)
            finished.append(end - begin)

        with _progress.stage("neighbours", lambda: sum(finished), n_rows):
            self._in_pieces(part, n_rows, work + n_columns // 16)  # Ties may make a row try every column.
        return raws, keys
