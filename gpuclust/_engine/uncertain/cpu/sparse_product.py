"""A sparse matrix times a partly dense one, with a column in each lane.

It adds in the order of ``kernels/uncertain/sparse_product.cu``.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.cpu.jit import inline, kernel, marshal
from gpuclust._engine.device.cpu.lanes import LANES, fma, load, scalar_fma, splat, store
from gpuclust._engine.uncertain.structs import SparseProduct, SparseRows


@inline
def _put(job: Any, i: int, column: int, totals: Any, spare: Any) -> None:
    """Writes those of the totals that lie within the row. ``spare`` has room for one vector."""
    at = i * job.n_columns + column
    count = job.n_columns - column
    if count >= LANES:
        store(job.out, at, totals)
    else:
        store(spare, 0, totals)
        for lane in range(count):
            job.out[at + lane] = spare[lane]


@kernel
def _table_product(rows: Any, job: Any, spare: Any) -> None:
    """Two vectors of columns at a time hide the latency of the sums."""
    m = job.n_columns
    for column in range(0, m, 2 * LANES):
        has_second = column + LANES < m
        for i in range(job.n_rows):
            first = second = splat(job.table, 0)
            for entry in range(rows.bounds[job.first_row + i], rows.bounds[job.first_row + i + 1]):
                key, value = rows.keys[entry], rows.values[entry]
                if key < job.n_slots:
                    first = fma(load(job.table, key * m + column), value, first)
                    if has_second:
                        second = fma(load(job.table, key * m + column + LANES), value, second)
            _put(job, i, column, first, spare)
            _put(job, i, column + LANES, second, spare)


@kernel
def _add_list_product(rows: Any, lists: Any, job: Any) -> None:
    for i in range(job.n_rows):
        for entry in range(rows.bounds[job.first_row + i], rows.bounds[job.first_row + i + 1]):
            listed = rows.keys[entry] - job.n_slots
            value = rows.values[entry]
            if listed >= 0:
                for other in range(lists.bounds[listed], lists.bounds[listed + 1]):
                    at = i * job.n_columns + lists.keys[other]
                    job.out[at] = scalar_fma(lists.values[other], value, job.out[at])


def sparse_product(backend: Backend, rows: SparseRows, lists: SparseRows, job: SparseProduct) -> None:
    dtype = job.table.dtype
    left, right, task = (marshal(struct, dtype) for struct in (rows, lists, job))
    _table_product(left, task, np.empty(LANES, dtype))
    if lists.keys is not None and len(lists.keys):
        _add_list_product(left, right, task)
