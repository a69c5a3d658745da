"""A sparse matrix times a partly dense one, with a column in each lane.

It adds in the order of ``kernels/uncertain/sparse_product.cu``.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.cpu.jit import inline, kernel, marshal
from gpuclust._engine.device.cpu.lanes import LANES, fma, load, scalar_fma, splat, store
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.structs import Array
from gpuclust._engine.uncertain.structs import TABLE_SLACK, SparseProduct, SparseRows

STRIP = min(4 * LANES, 64)
"""The columns that are summed together. In float64 they fill eight registers, which hides the latency of the sums."""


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
    m = job.n_columns
    for column in range(0, m, STRIP):
        has_second = column + LANES < m
        for i in range(job.n_rows):
            first = second = third = fourth = splat(job.table, 0)
            for entry in range(rows.bounds[job.first_row + i], rows.bounds[job.first_row + i + 1]):
                key, value = rows.keys[entry], rows.values[entry]
                if key < job.n_slots:
                    at = key * job.stride + column
                    first = fma(load(job.table, at), value, first)
                    if has_second:
                        second = fma(load(job.table, at + LANES), value, second)
                    if has_second and STRIP > 2 * LANES:
                        third = fma(load(job.table, at + 2 * LANES), value, third)
                        fourth = fma(load(job.table, at + 3 * LANES), value, fourth)
            totals = first, second, third, fourth
            for vector in range(STRIP // LANES):
                _put(job, i, column + vector * LANES, totals[vector], spare)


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


def blank_table(backend: Backend, size: int, dtype: DTypeLike) -> Array:
    """Returns zeros that start on a cache line. Loads across two lines make a product up to two thirds slower."""
    return aligned(size + TABLE_SLACK, np.dtype(dtype))


def sparse_product(backend: Backend, rows: SparseRows, lists: SparseRows, job: SparseProduct) -> None:
    dtype = job.table.dtype
    left, right, task = (marshal(struct, dtype) for struct in (rows, lists, job))
    _table_product(left, task, np.empty(LANES, dtype))
    if lists.keys is not None and len(lists.keys):
        _add_list_product(left, right, task)
