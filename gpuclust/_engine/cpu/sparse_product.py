"""A sparse matrix times a partly dense one, a column to a lane, in the order of ``kernels/sparse_product.cu``."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.cpu.jit import kernel, marshal
from gpuclust._engine.cpu.lanes import LANES, fma, load, scalar_fma, splat, store
from gpuclust._engine.estimates import Entries, SparseProduct


@kernel
def _table_product(rows: Any, job: Any, spare: Any) -> None:
    """``spare`` holds one set of lanes."""
    m = job.n_columns
    for column in range(0, m, LANES):
        for i in range(job.n_rows):
            total = splat(job.table, 0)
            for entry in range(rows.bounds[job.first_row + i], rows.bounds[job.first_row + i + 1]):
                if rows.keys[entry] < job.n_slots:
                    total = fma(load(job.table, rows.keys[entry] * m + column), rows.values[entry], total)
            if column + LANES <= m:
                store(job.out, i * m + column, total)
            else:
                store(spare, 0, total)
                for lane in range(m - column):
                    job.out[i * m + column + lane] = spare[lane]


@kernel
def _add_list_product(rows: Any, lists: Any, job: Any) -> None:
    for i in range(job.n_rows):
        for entry in range(rows.bounds[job.first_row + i], rows.bounds[job.first_row + i + 1]):
            line = rows.keys[entry] - job.n_slots
            if line >= 0:
                for other in range(lists.bounds[line], lists.bounds[line + 1]):
                    at = i * job.n_columns + lists.keys[other]
                    job.out[at] = scalar_fma(lists.values[other], rows.values[entry], job.out[at])


def sparse_product(rows: Entries, lists: Entries, job: SparseProduct) -> None:
    dtype = job.table.dtype
    left, right, task = (marshal(struct, dtype) for struct in (rows, lists, job))
    _table_product(left, task, np.empty(LANES, dtype))
    if lists.keys is not None and len(lists.keys):
        _add_list_product(left, right, task)
