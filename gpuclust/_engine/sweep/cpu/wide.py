"""Direct differences over many features, with the bits of ``metrics.fill``."""

from __future__ import annotations

from typing import Any

from gpuclust._engine.device.cpu.jit import inline, subroutine
from gpuclust._engine.device.cpu.lanes import LANES, fma, lane_numbers, load, minimum, prefetch, splat, store
from gpuclust._engine.sweep.contract import Plan

LEAF = 128
"""A box test costs as much as eight columns of products, so this keeps it cheap where nothing can be skipped."""
TEAM = 4
"""This many tasks share each leaf of columns. One vector of rows alone would wait for memory half of the time."""


def team_size(plan: Plan, tasks_per_thread: int, itemsize: int) -> int:
    """Teams pay only where the columns outgrow the cache. They change no result, so they may depend on the threads."""
    is_cached = plan.n_columns * plan.n_features * itemsize <= 2**20
    return 1 if is_cached or plan.pruned or plan.group_size > LANES or tasks_per_thread < 4 * TEAM else TEAM


@inline
def list_columns(listed: Any, begin: int, end: int) -> None:
    """Lists the columns from ``begin`` to ``end``. The last one repeats, to fill a register tile."""
    for place in range(0, end - begin + 7, LANES):
        store(listed, place, minimum(lane_numbers() + (begin + place), end - 1))


@subroutine
def fill_listed(rows: Any, at: int, columns: Any, d: int, listed: Any, count: int, begin: int, tile: Any) -> None:
    """``tile[column - begin][lane]``, for the listed columns. Six at a time are what float64 leaves registers for."""
    last = count - 1
    for i in range(0, count, 6):
        j0, j1, j2 = listed[i], listed[min(i + 1, last)], listed[min(i + 2, last)]
        j3, j4, j5 = listed[min(i + 3, last)], listed[min(i + 4, last)], listed[min(i + 5, last)]
        s0 = s1 = s2 = s3 = s4 = s5 = splat(tile, 0)
        for k in range(d):
            prefetch(columns, (j5 + 1) * d + 6 * k)  # rows are too short for the processor to see the stream
            a = load(rows, at + k * LANES)
            s0, s1 = _add(s0, a - columns[j0 * d + k]), _add(s1, a - columns[j1 * d + k])
            s2, s3 = _add(s2, a - columns[j2 * d + k]), _add(s3, a - columns[j3 * d + k])
            s4, s5 = _add(s4, a - columns[j4 * d + k]), _add(s5, a - columns[j5 * d + k])
        store(tile, (j0 - begin) * LANES, s0)
        store(tile, (j1 - begin) * LANES, s1)
        store(tile, (j2 - begin) * LANES, s2)
        store(tile, (j3 - begin) * LANES, s3)
        store(tile, (j4 - begin) * LANES, s4)
        store(tile, (j5 - begin) * LANES, s5)


@inline
def _add(state: Any, gap: Any) -> Any:
    return fma(gap, gap, state)
