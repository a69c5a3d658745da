"""Log densities at samples, with a sample in each lane. It mirrors ``kernels/uncertain/log_density.cu``.

Exponents are held with their sign turned, so the lowest stands for the greatest term.
"""

from __future__ import annotations

from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._config import n_threads
from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.costs import pair_work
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
from gpuclust._engine.uncertain.structs import POINT_GROUP, SUM_RUN, Estimates, LogDensity

PIECE_LENGTH = 1024
"""The most samples of an object whose log densities one thread adds up."""
COLUMNS = 64
"""The objects that a vector of samples visits before its values are added to the result."""
LEAST_WORK = 2**25
"""The least ``pair_work`` in a task, which takes under a millisecond."""
MOST_WORK = 2**29
"""The most, which takes about ten."""
TAIL_POINTS = 16
"""The tail and the logarithm of a sample cost about as much as this many points."""


class Scratch(NamedTuple):
    """What a thread holds for its vector of samples."""

    samples: Doubles  # [feature][lane], in units.
    z: Reals  # [feature][lane], in the frame of the current column.
    first_sample: Int64s  # One entry: the sample in the first lane.
    boosts: Reals  # [lane]
    pieces: Int64s  # [lane]
    values: Doubles  # [column][lane]


class Task(NamedTuple):
    first_piece: int
    end_piece: int
    first_column: int  # Among the job's columns.
    end_column: int


@inline
def _exponents(points: Any, b: int, d: int, scratch: Any, omit: bool) -> Any:
    """Returns the exponents of the four points from b on."""
    p0 = b * (d + 1)
    p1, p2, p3 = p0 + (d + 1), p0 + 2 * (d + 1), p0 + 3 * (d + 1)
    e0, e1 = splat(points, -points[p0 + d]), splat(points, -points[p1 + d])
    e2, e3 = splat(points, -points[p2 + d]), splat(points, -points[p3 + d])
    for k in range(d):
        z = load(scratch.z, k * LANES)
        g0, g1, g2, g3 = z - points[p0 + k], z - points[p1 + k], z - points[p2 + k], z - points[p3 + k]
        e0, e1, e2, e3 = fma(g0, g0, e0), fma(g1, g1, e1), fma(g2, g2, e2), fma(g3, g3, e3)
    if omit and scratch.first_sample[0] <= b < scratch.first_sample[0] + LANES:
        own = lane_numbers() + (scratch.first_sample[0] - b)  # Which of the four points each lane's sample is.
        e0, e1 = select(own == 0, np.inf, e0), select(own == 1, np.inf, e1)
        e2, e3 = select(own == 2, np.inf, e2), select(own == 3, np.inf, e3)
    return e0, e1, e2, e3


@subroutine
def _plain_sum(points: Any, begin: int, end: int, d: int, scratch: Any, omit: bool) -> Any:
    total = splat(points, 0)
    for run in range(begin, end, SUM_RUN):
        part = splat(points, 0)
        for b in range(run, min(run + SUM_RUN, end), POINT_GROUP):
            e0, e1, e2, e3 = _exponents(points, b, d, scratch, omit)
            part = add_halving(add_halving(add_halving(add_halving(part, e0), e1), e2), e3)
        total = total + part
    return total


@subroutine
def _log_sum(points: Any, begin: int, end: int, d: int, scratch: Any, tail: Any, omit: bool) -> Any:
    """Returns the log of 2^tail plus the sum. Terms are relative to the greatest so far, against underflow."""
    lowest = 0.0 - tail
    total = widen(splat(tail, 1))
    for b in range(begin, end, POINT_GROUP):
        e0, e1, e2, e3 = _exponents(points, b, d, scratch, omit)
        lower = minimum(minimum(minimum(e0, e1), minimum(e2, e3)), lowest)
        if bits(lower < lowest):
            total = total * widen(exp2(lower - lowest))
            lowest = lower
        part = add_halving(add_halving(splat(lowest, 0), e0 - lowest), e1 - lowest)
        total = total + widen(add_halving(add_halving(part, e2 - lowest), e3 - lowest))
    return log2(narrow(lowest, total)) - lowest


@inline
def _log_density(columns: Any, j: int, job: Any, scratch: Any) -> Any:
    d = columns.d
    begin, end = columns.bounds[j], columns.bounds[j + 1]
    omit = job.omit != 0 and columns.weights[begin + 1] > 0
    boost = load(scratch.boosts, 0)
    tail = columns.log_tails[j] - boost
    sq_length = splat(tail, 0)
    for k in range(d):
        z = narrow(tail, (load(scratch.samples, k * LANES) - columns.means[j * d + k]) * columns.scales[j * d + k])
        store(scratch.z, k * LANES, z)
        tail = tail - log2(fma(z * z, columns.stretches[j], 1.0))
        sq_length = fma(z, z, sq_length)

    digits = 26 if is_single(tail) else 55
    least_sum = 2.0**-80 if is_single(tail) else 2.0**-960  # A smaller plain sum may have lost terms that matter.
    gap = maximum(sqrt(sq_length) * 0.999 - columns.radii[j], 0.0)  # The factor allows for rounding.
    is_pending = columns.log_masses[j] - gap * gap >= tail - digits  # Elsewhere the tail is all that counts.
    value = tail
    if job.plain and bits(is_pending):
        total = _plain_sum(columns.points, begin, end, d, scratch, omit) + exp2(tail)
        value = select(is_pending, log2(total), value)
        is_pending = is_pending & (total < least_sum)
    if bits(is_pending):
        value = select(is_pending, _log_sum(columns.points, begin, end, d, scratch, tail, omit), value)
    return widen(value) + widen(boost)


@inline
def _load_samples(rows: Any, job: Any, piece: int, first: int, end: int, scratch: Any) -> int:
    """Fills the lanes, of which those past ``end`` repeat the last sample. It returns the piece of the last lane."""
    d = rows.d
    scratch.first_sample[0] = first
    for lane in range(LANES):
        sample = min(first + lane, end - 1)
        piece += sample >= job.ends[piece]
        i = job.owners[piece]
        scratch.pieces[lane] = piece
        scratch.boosts[lane] = job.boosts[sample] if job.omit else 0.0
        for k in range(d):
            offset = rows.points[sample * (d + 1) + k] * rows.widths[i * d + k]
            scratch.samples[k * LANES + lane] = rows.means[i * d + k] + offset
    return piece


@kernel
def _add_log_densities(rows: Any, columns: Any, job: Any, task: Any, scratch: Any) -> None:
    piece = task.first_piece
    while piece < task.end_piece:
        end_piece = piece + 1 if job.paired else task.end_piece  # A vector spans only pieces that share their columns.
        shift = job.partners[piece] if job.paired else job.first_column
        end = job.ends[end_piece - 1]
        for sample in range(job.starts[piece], end, LANES):
            piece = _load_samples(rows, job, piece, sample, end, scratch)
            for first in range(task.first_column, task.end_column, COLUMNS):
                count = min(COLUMNS, task.end_column - first)
                for c in range(count):
                    store(scratch.values, c * LANES, _log_density(columns, shift + first + c, job, scratch))
                for lane in range(min(LANES, end - sample)):
                    weight = rows.weights[sample + lane]
                    at = scratch.pieces[lane] * job.n_columns + first
                    for c in range(count):
                        job.out[at + c] += weight * scratch.values[c * LANES + lane]
        piece = end_piece


def log_density(
    backend: Backend, rows: Estimates, columns: Estimates, job: LogDensity, lengths: np.ndarray, sizes: np.ndarray
) -> None:
    """``lengths`` are those of the pieces, and ``sizes`` those of the job's columns or of the pieces' partners."""
    dtype = rows.points.dtype
    structs = [marshal(struct, dtype) for struct in (rows, columns, job)]

    def run(task: Task) -> None:
        scratch = Scratch(
            samples=aligned(rows.d * LANES, np.float64),
            z=aligned(rows.d * LANES, dtype),
            first_sample=aligned(1, np.int64),
            boosts=aligned(LANES, dtype),
            pieces=aligned(LANES, np.int64),
            values=aligned(COLUMNS * LANES, np.float64),
        )
        _add_log_densities(*structs, task, marshal(scratch, dtype))

    _progress.mapped(backend.map, run, _tasks(job, lengths, sizes + float(TAIL_POINTS), rows.d), "densities")


def _tasks(job: LogDensity, lengths: np.ndarray, sizes: np.ndarray, d: int) -> list[Task]:
    """Cuts the job into about eight tasks for each thread. How it is cut changes no result."""
    n_pairs = (lengths * sizes).sum() if job.paired else lengths.sum() * sizes.sum()
    pairs_each = np.clip(n_pairs / (8 * n_threads()), LEAST_WORK / pair_work(d), MOST_WORK / pair_work(d))
    if job.paired:
        return [Task(*pieces, 0, 1) for pieces in _ranges(lengths * sizes, pairs_each)]
    height = max(pairs_each / sizes.sum(), min(lengths.sum(), PIECE_LENGTH))
    blocks = product(_ranges(lengths, height), _ranges(sizes, pairs_each / height))
    return [Task(*pieces, *columns) for pieces, columns in blocks]


def _ranges(sizes: np.ndarray, limit: float) -> list[tuple[int, int]]:
    """Returns ranges of entries whose sizes add up to about ``limit``."""
    batches = (np.cumsum(sizes, dtype=np.float64) - sizes) // limit
    return list(pairwise([0, *(np.flatnonzero(np.diff(batches)) + 1).tolist(), len(sizes)]))
