"""The launches of the KL divergence."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.cuda.launch import Runtime, launch
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.sweep.cuda.tiling import WARP
from gpuclust._engine.uncertain.kde import NODE_RUN, Entries, Estimates, GridDensity, LogDensity, SparseProduct

LAUNCH_WORK = 2**41
"""Pairs times (features + 4) in a float32 launch: a tenth of a second of an H100's arithmetic."""
LEAST_TASKS = 2**16
HELD_BYTES = 96
"""The longest sample of which a thread keeps four in registers."""


def log_density(
    runtime: Runtime, rows: Estimates, columns: Estimates, job: LogDensity, starts: np.ndarray, bounds: np.ndarray
) -> None:
    dtype, n_tasks = rows.points.dtype, job.n_pieces * job.n_columns
    single = dtype == np.float32
    held = rows.d if rows.d * dtype.itemsize <= HELD_BYTES else 0
    settings: dict[str, Any] = {"T": dtype, "D": held, "BLOCKS": 4 if single and 0 < held <= 6 else 2}
    work = int(np.diff(starts).max()) * int(np.diff(bounds).max()) * (rows.d + 4) * (1 if single else 32)
    step = min(max(LAUNCH_WORK // work, LEAST_TASKS), 2**30)
    job = job._replace(boosts=rows.weights) if job.boosts is None else job  # unread, but it saves an instance
    for first in _progress.each(range(0, n_tasks, step), "densities"):
        end = min(first + step, n_tasks)
        launch(
            runtime,
            ("uncertain/log_density.cu",),
            "log_density",
            end - first,
            rows,
            columns,
            job,
            first,
            end,
            **settings,
        )
        runtime.synchronize()  # a queue of launches could not be interrupted


def grid_density(runtime: Runtime, columns: Estimates, job: GridDensity) -> None:
    n_threads = job.n_columns * (job.n_lines // NODE_RUN) * ceil_div(job.n_nodes, NODE_RUN)
    launch(
        runtime, ("uncertain/grid_density.cu",), "grid_density", n_threads, columns, job, T=job.table.dtype, BLOCKS=3
    )


def sparse_product(runtime: Runtime, rows: Entries, lists: Entries, job: SparseProduct) -> None:
    n_threads = job.n_rows * ceil_div(job.n_columns, 2 * WARP) * WARP
    launch(runtime, ("uncertain/sparse_product.cu",), "sparse_product", n_threads, rows, lists, job, T=job.table.dtype)
    runtime.synchronize()
