"""The steps on sparse rows as Numba calls on threads."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import scipy.sparse

from gpuclust._config import n_threads
from gpuclust._engine.cpu import sparse, sparse_centres
from gpuclust._engine.cpu.backend import CPU, _aligned
from gpuclust._engine.cpu.jit import marshal
from gpuclust._engine.cpu.lanes import LANES
from gpuclust._engine.metrics import Sparse
from gpuclust._engine.sparse import DOUBT, PANEL, Block, Centres, Postings
from gpuclust._engine.structs import Array
from gpuclust._engine.sweep import ceil_div

FLOAT64 = np.dtype(np.float64)
SHORTEST_PIECE, LONGEST_PIECE = 2**18, 2**25
"""Entries that one call visits: enough to repay a thread, and few enough that Ctrl-C is heard."""
SPREADING = 128
"""Making a panel costs about as much as measuring this many columns against it."""


def _n_pieces(work: int) -> int:
    return max(
        min(work // SHORTEST_PIECE, 1 if n_threads() == 1 else 2 * n_threads()), ceil_div(work, LONGEST_PIECE), 1
    )


def _cuts(count: int, n_pieces: int, multiple: int = 1) -> list[tuple[int, int]]:
    step = ceil_div(max(count, 1), n_pieces * multiple) * multiple
    return [(begin, min(begin + step, count)) for begin in range(0, count, step)]


def _row_work(table: Sparse) -> int:
    return len(table.values) // len(table.bounds) + 16


def _in_pieces(function: Callable[[int, int], None], count: int, work_each: int) -> None:
    """No result depends on where the pieces end."""
    CPU.map(lambda piece: function(*piece), _cuts(count, _n_pieces(count * work_each)))


class CpuSparseSteps:
    def sizes(self, table: Sparse) -> Array:
        out, struct = np.empty(len(table.bounds) - 1), marshal(table, FLOAT64)
        _in_pieces(lambda begin, end: sparse.sizes(struct, begin, end, out), len(out), _row_work(table))
        return out

    def fill(self, table: Sparse, block: Block) -> None:
        n_panels, structs = ceil_div(block.n_rows, PANEL), [marshal(struct, FLOAT64) for struct in (table, block)]
        n_pieces = _n_pieces(n_panels * (block.n_columns + SPREADING) * _row_work(table))
        n_across = min(ceil_div(n_pieces, n_panels), ceil_div(block.n_columns, 4 * SPREADING))

        def part(span: tuple[int, ...]) -> None:
            rows = block.rows[span[0] : span[1]]
            lengths = np.add.reduceat(table.bounds[rows + 1] - table.bounds[rows], np.arange(0, len(rows), PANEL))
            n_slots = min(int(lengths.max()), table.n_features) + 1
            slots, panel = np.zeros(table.n_features, np.int32), _aligned(n_slots * PANEL, FLOAT64, np.empty)
            held, hits = np.empty(n_slots, np.int32), np.empty(n_slots, np.int64)
            sparse.fill(*structs, np.array(span), slots, panel, held, hits, np.empty(LANES))

        CPU.map(part, [a + b for a in _cuts(block.n_rows, n_pieces, PANEL) for b in _cuts(block.n_columns, n_across)])

    def paired(self, table: Sparse, first: Array, second: Array, dtype: np.dtype) -> Array:
        out, struct = np.empty(len(first)), marshal(table, FLOAT64)

        def part(begin: int, end: int) -> None:
            sparse.paired(struct, first, second, begin, end, DOUBT[dtype], np.empty(LANES), out)

        _in_pieces(part, len(out), 4 * _row_work(table))
        return out

    def postings(self, table: Sparse, rows: Array) -> Postings:
        n = len(table.bounds) - 1
        matrix = scipy.sparse.csr_matrix((table.values, table.features, table.bounds), (n, table.n_features))
        matrix = (matrix if np.array_equal(rows, np.arange(n)) else matrix[rows]).tocsc()
        items = matrix.indices.astype(np.int32, copy=False)
        return Postings(matrix.indptr.astype(np.int64), items, matrix.data, table.n_features)

    def add_means(
        self, postings: Postings, groups: Array, weights: Array, totals: Array, centres: Centres, narrow: int
    ) -> None:
        args = marshal(postings, FLOAT64), groups, weights, totals, marshal(centres, FLOAT64), narrow
        k, n_entries = centres.n_centres, len(postings.values)
        inner = np.searchsorted(postings.bounds, np.linspace(0, n_entries, _n_pieces(n_entries) + 1)[1:-1]).tolist()

        def part(span: tuple[int, int]) -> None:
            sparse_centres.add_means(*args, *span, _aligned(4 * k, FLOAT64), _aligned(k, np.int32))

        CPU.map(part, pairwise([0, *inner, postings.n_features]))

    def measure(self, centres: Centres, before: Array, shifts: Array) -> None:
        struct = marshal(centres, FLOAT64)

        def part(begin: int, end: int) -> None:
            for vector in range(begin, end):
                sparse_centres.measure(struct, before, vector * LANES, shifts)

        _in_pieces(part, ceil_div(centres.n_centres, LANES), 4 * centres.n_features)

    def assign(self, table: Sparse, rows: Array, centres: Centres, labels: Array, raw: Array, given: int) -> None:
        args = marshal(table, FLOAT64), rows, marshal(centres, FLOAT64), labels, raw, given, DOUBT[FLOAT64]
        work = _row_work(table) * ceil_div(centres.n_centres, LANES)
        _in_pieces(lambda begin, end: sparse_centres.assign(*args, begin, end), len(rows), work)
