"""The steps of k-means on sparse rows, as Numba calls on threads. No result depends on how the work is cut up."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.device.cpu.lanes import LANES
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.cpu.threads import Team, mapped
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.kmeans.cpu import sparse_centres
from gpuclust._engine.kmeans.sparse_structs import Centres
from gpuclust._engine.sparse.cpu.steps import cuts, n_pieces_for, row_work
from gpuclust._engine.sparse.table import DOUBT, Postings, Sparse

FLOAT64 = np.dtype(np.float64)
CELLS_IN_CACHE = 256
"""Means are summed for about this many pairs of a feature and a centre at a time, which fit the first-level cache."""


class CpuSparseCentreSteps:
    """The ``SparseCentreSteps`` of the CPU."""

    _team: Team | None = None

    @contextmanager
    def keeping_threads(self) -> Iterator[None]:
        try:
            with Team() as self._team:
                yield
        finally:
            self._team = None

    def _share(self, function: Callable[[int, int], None], ranges: list[tuple[int, int]]) -> None:
        mapped(lambda bounds: function(*bounds), ranges, self._team)

    def zeros(self, count: int) -> Array:
        return aligned(count, FLOAT64)

    def add_means(
        self, postings: Postings, groups: Array, weights: Array, totals: Array, centres: Centres, mode: int
    ) -> None:
        args = marshal(postings, FLOAT64), groups, weights, totals, marshal(centres, FLOAT64), mode
        span = ceil_div(CELLS_IN_CACHE, centres.n_centres)

        def add_features(begin: int, end: int) -> None:
            sums = aligned(sparse_centres.CELL_LENGTH * span * centres.stride, FLOAT64)
            met = aligned(2 * (span * centres.n_centres + 1), np.int32)
            sparse_centres.add_means(*args, begin, end, span, sums, met)

        # The ranges of features hold about equally many entries.
        n_entries = len(postings.values)
        count = n_pieces_for(n_entries)
        inner_bounds = np.searchsorted(postings.bounds, [n_entries * cut // count for cut in range(1, count)])
        self._share(add_features, list(pairwise([0, *inner_bounds.tolist(), postings.n_features])))

    def measure(self, centres: Centres, before: Array, shifts: Array) -> None:
        struct = marshal(centres, FLOAT64)

        def measure_vectors(begin: int, end: int) -> None:
            for vector in range(begin, end):
                sparse_centres.measure(struct, before, vector * LANES, shifts)

        n_vectors = ceil_div(centres.n_centres, LANES)
        self._share(measure_vectors, cuts(n_vectors, n_pieces_for(n_vectors * 4 * centres.n_features)))

    def assign(self, table: Sparse, rows: Array, centres: Centres, labels: Array, raw: Array, given: int) -> None:
        args = marshal(table, FLOAT64), rows, marshal(centres, FLOAT64), labels, raw, given, DOUBT[FLOAT64]
        work_per_row = row_work(table) * ceil_div(centres.n_centres, LANES) // 2
        ranges = cuts(len(rows), n_pieces_for(len(rows) * work_per_row))
        self._share(lambda begin, end: sparse_centres.assign(*args, begin, end), ranges)
