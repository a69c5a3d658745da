"""The kernel launches of uncertain objects. ``structs`` says what each computes."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from gpuclust import _progress
from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.costs import pair_work
from gpuclust._engine.device.cuda.launch import WARP, launch
from gpuclust._engine.device.cuda.pacing import paced_launches
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.uncertain.structs import (
    NODE_RUN,
    TABLE_SLACK,
    Estimates,
    GridDensity,
    LogDensity,
    SparseProduct,
    SparseRows,
    WorldReach,
    Worlds,
)

PIECE_LENGTH = 64
"""The most samples of an object whose log densities one thread adds up. Short pieces make many threads."""
HELD_BYTES = 96
"""The longest sample of which a thread keeps a whole group in registers."""
PRODUCT_COLUMNS = 2
"""The columns of a sparse product that one thread owns."""


def log_density(
    backend: Backend, rows: Estimates, columns: Estimates, job: LogDensity, lengths: np.ndarray, sizes: np.ndarray
) -> None:
    """``lengths`` are those of the pieces, and ``sizes`` those of the job's columns or of the pieces' partners."""
    dtype = rows.points.dtype
    is_double = dtype == np.float64
    held = rows.d if rows.d * dtype.itemsize <= HELD_BYTES else 0
    macros = {"T": dtype, "D": held, "BLOCKS": 4 if not is_double and 0 < held <= 6 else 2}
    n_tasks = job.n_pieces * job.n_columns
    work = n_tasks * int(lengths.max()) * int(sizes.max()) * pair_work(rows.d)
    end = 0
    with _progress.stage("densities", lambda: end, n_tasks):
        key = "log_density", rows.d, dtype
        for first_warp, end_warp in paced_launches(backend, key, ceil_div(n_tasks, WARP), work, slow=is_double):
            first = first_warp * WARP
            end = min(end_warp * WARP, n_tasks)
            launch("uncertain/log_density.cu", "log_density", end - first, rows, columns, job, first, end, **macros)
        backend.synchronize()  # A queue of launches could not be interrupted.


def grid_density(backend: Backend, columns: Estimates, job: GridDensity) -> None:
    n_tiles = job.n_lines // NODE_RUN * ceil_div(job.n_nodes, NODE_RUN)
    launch("uncertain/grid_density.cu", "grid_density", job.n_columns * n_tiles, columns, job, BLOCKS=3)


def blank_table(backend: Backend, size: int, dtype: DTypeLike) -> Array:
    return backend.np.zeros(size + TABLE_SLACK, dtype)


def sparse_product(backend: Backend, rows: SparseRows, lists: SparseRows, job: SparseProduct) -> None:
    n_warps = job.n_rows * ceil_div(job.n_columns, PRODUCT_COLUMNS * WARP)
    launch("uncertain/sparse_product.cu", "sparse_product", n_warps * WARP, rows, lists, job, T=job.table.dtype)
    backend.synchronize()


def world_reaches(backend: Backend, worlds: Worlds, out: Array) -> None:
    _, m, d = worlds.rows.shape
    columns = backend.np.ascontiguousarray(worlds.columns.transpose(1, 2, 0))
    job = WorldReach(worlds.rows, worlds.sq_cores, columns, out.shape[1], m, d, worlds.rank, worlds.sq_limit, out)
    step = min(out.size, max(backend.block_length(m * m * out.itemsize), WARP))
    squares = backend.np.empty(step * m * m if worlds.rank else 0, out.dtype)
    work = out.size * m * m * pair_work(d)
    key = "world_reaches", d, out.dtype, worlds.rank > 0
    launches = paced_launches(backend, key, ceil_div(out.size, WARP), work, slow=out.dtype == np.float64)
    first = 0
    with _progress.stage("possible worlds", lambda: first, out.size):
        for first_warp, end_warp in launches:
            end = min(end_warp * WARP, out.size)
            for first in range(first_warp * WARP, end, step):  # Each of these fits the work space.
                count = min(step, end - first)
                launch("uncertain/worlds.cu", "world_reaches", count, job, first, count, squares, T=out.dtype)
