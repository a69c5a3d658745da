"""Reachabilities over possible worlds. A lane owns one column object, and holds its squares from one row object."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.cpu.jit import inline, kernel, marshal
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    bits,
    fma,
    load,
    maximum,
    minimum,
    narrow,
    select,
    splat,
    sqrt,
    store,
    widen,
)
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.cpu.threads import in_ranges
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.uncertain.structs import WorldReach, Worlds

RANKING_FEATURES = 16
"""Ranking a world costs about as much as measuring this many features. It is a guess, which only sizes the tasks."""


@inline
def _fill_squares(job: Any, row: int, block: int, squares: Any) -> Any:
    """Writes the squared reachability in each world, and returns the lowest and the highest."""
    m, d = job.n_draws, job.d
    low = splat(squares, np.inf)
    high = splat(squares, 0)
    for a in range(m):
        for b in range(m):
            square = splat(squares, 0)
            for k in range(d):
                gap = load(job.columns, ((block * m + b) * d + k) * LANES) - job.rows[(row * m + a) * d + k]
                square = fma(gap, gap, square)
            square = maximum(square, job.sq_cores[(row * m + a) * m + b])
            store(squares, (a * m + b) * LANES, square)
            low = minimum(low, square)
            high = maximum(high, square)
    return low, high


@inline
def _mean_root(squares: Any, count: int, low: Any, high: Any) -> Any:
    """The mean is kept between the extremes, so that equal values give that value however the sum was rounded."""
    total = widen(splat(squares, 0))
    for world in range(count):
        total = total + widen(sqrt(load(squares, world * LANES)))
    return minimum(maximum(narrow(squares, total / count), sqrt(low)), sqrt(high))


@inline
def _ranked(squares: Any, count: int, rank: int, sq_limit: float, low: Any, high: Any) -> Any:
    """Returns the value of this rank, by narrowing the bracket from ``low`` to ``high`` around it."""
    n_below = splat(squares, 0)  # The values below the bracket.
    n_up_to = splat(squares, count)  # The values below it or in it.
    while bits((low < high) & (low <= sq_limit)):
        pivot = minimum(fma(high - low, (rank - 0.5 - n_below) / (n_up_to - n_below), low), sq_limit)
        pivot = select((low <= pivot) & (pivot < high), pivot, low)
        n_found = splat(squares, 0)
        below, above = low, high  # They become the nearest values on both sides of the pivot.
        for world in range(count):
            value = load(squares, world * LANES)
            is_inside = value <= pivot
            n_found = select(is_inside, n_found + 1, n_found)
            below = select(is_inside, maximum(below, value), below)
            above = select(is_inside, above, minimum(above, value))
        are_enough = n_found >= rank
        low = select(are_enough, low, above)
        high = select(are_enough, below, high)
        n_below = select(are_enough, n_below, n_found)
        n_up_to = select(are_enough, n_found, n_up_to)
        low = select(n_up_to == rank, high, low)
        high = select(n_below == rank - 1, low, high)
    return low


@kernel
def _fill_reaches(job: Any, begin: int, end: int, squares: Any) -> None:
    n_worlds = job.n_draws * job.n_draws
    for block in range((job.n_columns + LANES - 1) // LANES):
        for row in range(begin, end):
            low, high = _fill_squares(job, row, block, squares)
            if job.rank:
                store(squares, 0, sqrt(_ranked(squares, n_worlds, job.rank, job.sq_limit, low, high)))
            else:
                store(squares, 0, _mean_root(squares, n_worlds, low, high))
            for lane in range(min(LANES, job.n_columns - block * LANES)):
                job.out[row * job.n_columns + block * LANES + lane] = squares[lane]


def world_reaches(backend: Backend, worlds: Worlds, out: np.ndarray) -> None:
    n, m, d = worlds.rows.shape
    columns = _packed(worlds.columns)
    job = WorldReach(worlds.rows, worlds.sq_cores, columns, out.shape[1], m, d, worlds.rank, worlds.sq_limit, out)
    job = marshal(job, out.dtype)
    n_begun = 0

    def fill(begin: int, end: int) -> None:
        nonlocal n_begun
        n_begun = begin
        _fill_reaches(job, begin, end, aligned(m * m * LANES, out.dtype))

    work_each = len(columns) * LANES * m * m * (d + RANKING_FEATURES)
    with _progress.stage("possible worlds", lambda: n_begun, n):
        in_ranges(fill, n, ceil_div(work_each, 256))  # A range then takes a few milliseconds.


def _packed(columns: np.ndarray) -> np.ndarray:
    """Returns the draws as ``[block][draw][feature][lane]``. The last object fills the spare lanes."""
    n, m, d = columns.shape
    n_blocks = ceil_div(n, LANES)
    padded = columns.take(np.arange(n_blocks * LANES), axis=0, mode="clip")
    packed = aligned(padded.size, columns.dtype).reshape(n_blocks, m, d, LANES)
    packed[...] = padded.reshape(n_blocks, LANES, m, d).transpose(0, 2, 3, 1)
    return packed
