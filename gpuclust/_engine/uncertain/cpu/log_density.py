"""Log kernel density estimates at samples, a sample to a lane, as in ``kernels/uncertain/log_density.cu``."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._config import n_threads
from gpuclust._engine.device.cpu.functions import add_halving, exp2, log2
from gpuclust._engine.device.cpu.jit import inline, kernel, marshal, subroutine
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    bits,
    fma,
    is_single,
    lane_numbers,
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
from gpuclust._engine.device.structs import Doubles, Int64s, Reals
from gpuclust._engine.uncertain.kde import MASS, N_TERMS, QUAD, RADIUS, STRETCH, TAIL, Estimates, LogDensity

RUN = 256
"""Terms of a plain sum that are added up before they join the total, which bounds its rounding."""
COLUMNS = 64
"""Objects that a group of samples visits before its values are added to the result."""
LEAST_WORK, MOST_WORK = 2**25, 2**29
"""Pairs times (features + 4) in a task: from under a millisecond to about ten."""


class Work(NamedTuple):
    samples: Doubles  # [feature][lane]
    z: Reals  # [feature][lane]
    row: Int64s  # the first lane's sample
    boosts: Reals
    pieces: Int64s
    values: Doubles  # [column][lane]


@inline
def _exponents(points: Any, b: int, d: int, work: Any, omit: bool) -> Any:
    """Minus the exponents of the four points from b on."""
    at, z = b * (d + 1), work.z
    e0, e1 = splat(z, -points[at + d]), splat(z, -points[at + 2 * d + 1])
    e2, e3 = splat(z, -points[at + 3 * d + 2]), splat(z, -points[at + 4 * d + 3])
    for k in range(d):
        x = load(z, k * LANES)
        g0, g1 = x - points[at + k], x - points[at + d + 1 + k]
        g2, g3 = x - points[at + 2 * d + 2 + k], x - points[at + 3 * d + 3 + k]
        e0, e1, e2, e3 = fma(g0, g0, e0), fma(g1, g1, e1), fma(g2, g2, e2), fma(g3, g3, e3)
    if omit and work.row[0] <= b < work.row[0] + LANES:
        place = lane_numbers() + (work.row[0] - b)
        e0, e1 = select(place == 0, np.inf, e0), select(place == 1, np.inf, e1)
        e2, e3 = select(place == 2, np.inf, e2), select(place == 3, np.inf, e3)
    return e0, e1, e2, e3


@subroutine
def _plain_sum(points: Any, begin: int, end: int, d: int, work: Any, omit: bool) -> Any:
    total = splat(points, 0)
    for run in range(begin, end, RUN):
        part = splat(points, 0)
        for b in range(run, min(run + RUN, end), QUAD):
            e0, e1, e2, e3 = _exponents(points, b, d, work, omit)
            part = add_halving(add_halving(add_halving(add_halving(part, e0), e1), e2), e3)
        total = total + part
    return total


@subroutine
def _log_sum(points: Any, begin: int, end: int, d: int, work: Any, tail: Any, omit: bool) -> Any:
    """The log of 2^tail plus the sum, relative to its greatest term so far. No term that matters can underflow."""
    low, total = 0.0 - tail, widen(splat(tail, 1))
    for b in range(begin, end, QUAD):
        e0, e1, e2, e3 = _exponents(points, b, d, work, omit)
        lower = minimum(minimum(minimum(e0, e1), minimum(e2, e3)), low)
        if bits(lower < low):
            total, low = total * widen(exp2(lower - low)), lower
        part = add_halving(add_halving(splat(low, 0), e0 - low), e1 - low)
        total = total + widen(add_halving(add_halving(part, e2 - low), e3 - low))
    return log2(narrow(low, total)) - low


@inline
def _log_density(columns: Any, j: int, job: Any, work: Any) -> Any:
    d, terms, z = columns.d, j * N_TERMS, work.z
    begin, end = columns.bounds[j], columns.bounds[j + 1]
    omit = job.omit != 0 and columns.weights[begin + 1] > 0
    boost = load(work.boosts, 0)
    tail, square = columns.terms[terms + TAIL] - boost, splat(z, 0)
    for k in range(d):
        x = narrow(z, (load(work.samples, k * LANES) - columns.means[j * d + k]) * columns.scales[j * d + k])
        store(z, k * LANES, x)
        tail, square = tail - log2(fma(x * x, columns.terms[terms + STRETCH], 1.0)), fma(x, x, square)

    digits, least = (26, 2.0**-80) if is_single(z) else (55, 2.0**-960)
    gap = maximum(sqrt(square) * 0.999 - columns.terms[terms + RADIUS], 0.0)
    pending = columns.terms[terms + MASS] - gap * gap >= tail - digits  # elsewhere the tail is all that counts
    value = tail
    if job.plain and bits(pending):
        total = _plain_sum(columns.points, begin, end, d, work, omit) + exp2(tail)
        value = select(pending, log2(total), value)
        pending = pending & (total < least)
    if bits(pending):
        value = select(pending, _log_sum(columns.points, begin, end, d, work, tail, omit), value)
    return widen(value) + widen(boost)


@inline
def _load_samples(rows: Any, job: Any, piece: int, row: int, end: int, work: Any) -> int:
    """Lanes past ``end`` repeat the last sample. Returns the piece of the last lane."""
    d, work.row[0] = rows.d, row
    for lane in range(LANES):
        a = min(row + lane, end - 1)
        piece += a >= job.starts[piece + 1]
        i = job.owners[piece]
        work.pieces[lane] = piece
        work.boosts[lane] = job.boosts[a] if job.omit else 0.0
        for k in range(d):
            offset = rows.points[a * (d + 1) + k] * rows.widths[i * d + k]
            work.samples[k * LANES + lane] = rows.means[i * d + k] + offset
    return piece


@kernel
def _tile(rows: Any, columns: Any, job: Any, piece: int, end_piece: int, left: int, right: int, work: Any) -> None:
    while piece < end_piece:
        after = piece + 1 if job.own else end_piece
        shift = job.owners[piece] if job.own else job.first_column
        end = job.starts[after]
        for row in range(job.starts[piece], end, LANES):
            piece = _load_samples(rows, job, piece, row, end, work)
            for first in range(left, right, COLUMNS):
                count = min(COLUMNS, right - first)
                for c in range(count):
                    store(work.values, c * LANES, _log_density(columns, shift + first + c, job, work))
                for lane in range(min(LANES, end - row)):
                    weight, at = rows.weights[row + lane], work.pieces[lane] * job.n_columns + first
                    for c in range(count):
                        job.out[at + c] += weight * work.values[c * LANES + lane]
        piece = after


def _cuts(sizes: np.ndarray, limit: float) -> list[tuple[int, int]]:
    """Ranges of entries whose sizes add up to about ``limit``."""
    batches = (np.cumsum(sizes, dtype=np.float64) - sizes) // limit
    return list(pairwise([0, *(np.flatnonzero(np.diff(batches)) + 1).tolist(), len(sizes)]))


def log_density(
    run: Callable[..., Any], rows: Estimates, columns: Estimates, job: LogDensity, starts: Any, bounds: Any
) -> None:
    """``run`` maps a function over tasks. How they are cut changes no result."""
    dtype, d = rows.points.dtype, rows.d
    lengths, counts = np.diff(starts), np.diff(bounds) + 16.0  # the tail costs as much as that many points
    counts = counts[job.owners] if job.own else counts[job.first_column : job.first_column + job.n_columns]
    all_pairs = (lengths * counts).sum() if job.own else starts[-1] * counts.sum()
    pairs = min(max(all_pairs / (8 * n_threads()), LEAST_WORK / (d + 4)), MOST_WORK / (d + 4))
    if job.own:
        tasks = product(_cuts(lengths * counts, pairs), [(0, 1)])
    else:
        height = max(pairs / counts.sum(), min(starts[-1], 1024))
        tasks = product(_cuts(lengths, height), _cuts(counts, pairs / height))
    structs = [marshal(struct, dtype) for struct in (rows, columns, job)]

    def task(ranges: Any) -> None:
        sizes: Any = (d, "f8"), (d, dtype), (1, "i8"), (1, dtype), (1, "i8"), (COLUMNS, "f8")
        work = Work(*(aligned(count * LANES, kind) for count, kind in sizes))
        _tile(*structs, *ranges[0], *ranges[1], marshal(work, dtype))

    _progress.mapped(run, task, tasks, "densities")
