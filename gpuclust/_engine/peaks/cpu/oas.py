"""Closeness s and boundary b of the OAS density (docs/density-peaks.md) in float64, as in ``kernels/peaks/oas.cu``.

Each lane of a vector owns one row. With Z its K centred neighbours, the Gram matrix is Z'Z. If the row is *wide*, with
more features than neighbours, it is Z Z' instead, bordered by the products with their mean.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.cpu.functions import exp2
from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import LANES, fma, load, maximum, minimum, select, splat, sqrt, store
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.peaks.structs import FLAT_SHARE, LINES

LOG2_E = math.log2(math.e)
OFFSETS_PER_CALL = 2**19


class Rows(NamedTuple):
    """One vector of rows and their neighbours. Lanes past ``end`` repeat the last row."""

    data: Any  # [row][d]
    neighbors: Any  # [row][K]
    d: int
    K: int
    first: int
    end: int


class Scratch(NamedTuple):
    """The work space, which starts with the lower triangle of the Gram matrix. Its positions count vectors."""

    values: Any
    factor: int  # where the lower triangle of the Cholesky factor starts
    lines: int  # where ``LINES`` interleaved lines start
    mean: int  # where the mean offset starts, unless the rows are wide


def closeness_and_boundary(backend: Backend, data: Array, neighbors: Array, work_size: int) -> tuple[Array, Array]:
    """Returns both for every row, given int64 lists and the float64 values of work space that one row needs."""
    n_rows, d = data.shape
    K = neighbors.shape[1]
    step = ceil_div(OFFSETS_PER_CALL, K * d * LANES) * LANES
    closeness, boundary = np.empty((2, n_rows + LANES))  # The last vector is stored whole.
    begun = 0

    def run(begin: int) -> None:
        nonlocal begun
        begun = begin
        values = aligned(work_size * LANES, np.float64)
        _oas(data, neighbors, d, K, begin, min(begin + step, n_rows), values, closeness, boundary)

    with _progress.stage("covariances", lambda: begun, n_rows):
        backend.map(run, range(0, n_rows, step))
    return closeness[:n_rows], boundary[:n_rows]


@kernel
def _oas(
    data: Any, neighbors: Any, d: int, K: int, begin: int, end: int, values: Any, closeness: Any, boundary: Any
) -> None:
    rank = min(d, K)
    side = rank + (d > K)
    triangle = _lower(side, 0)
    work = Scratch(values, triangle, 2 * triangle, 2 * triangle + LINES * side)
    for first in range(begin, end, LANES):
        rows = Rows(data, neighbors, d, K, first, end)
        for at in range(triangle):
            _set(work, at, 0)
        sq_mean = _fill_wide_gram(rows, work) if d > K else _fill_gram(rows, work)

        trace = splat(values, 0)
        for i in range(rank):
            trace = trace + _get(work, _lower(i, i))
        is_flat = trace / K <= FLAT_SHARE * (trace / K + sq_mean)
        per_trace = 1 / select(is_flat, 1.0, trace)
        shrinkage = _shrinkage(rows, work, per_trace)
        _factorise(work, (1 - shrinkage) * per_trace, shrinkage / d, rank)

        # Vector j < K is the offset to neighbour j, and vector K is their mean.
        total = total_length = length = splat(values, 0)
        for j in range(K + 1):
            square = _sq_length(rows, work, j, sq_mean, shrinkage, per_trace * K)
            length = sqrt(square)
            if j < K:
                total = total + exp2(-2 / d * LOG2_E * square)
                total_length = total_length + length

        # If the neighbours coincide, the row is either one of them or wholly outside.
        is_outside = select(sq_mean > 0, splat(values, 1), 0.0)
        store(closeness, first, select(is_flat, K * (1 - is_outside), total))
        store(boundary, first, select(is_flat, is_outside, minimum(length * K / total_length, 1.0)))


@inline
def _get(work: Scratch, at: int) -> Any:
    return load(work.values, at * LANES)


@inline
def _set(work: Scratch, at: int, value: Any) -> None:
    store(work.values, at * LANES, value)


@inline
def _lower(i: int, j: int) -> int:
    """Returns the position of entry (i, j) in a lower triangle."""
    return (i * (i + 1) >> 1) + j


@inline
def _gather(rows: Rows, neighbor: int, feature: int, work: Scratch, at: int) -> None:
    """Stores one feature of each row's offset to one of its neighbours."""
    for lane in range(LANES):
        row = min(rows.first + lane, rows.end - 1)
        other = np.float64(rows.data[rows.neighbors[row * rows.K + neighbor] * rows.d + feature])
        work.values[at * LANES + lane] = other - rows.data[row * rows.d + feature]


@inline
def _fill_gram(rows: Rows, work: Scratch) -> Any:
    """Fills Z'Z and the mean offset, and returns the squared length of that."""
    sq_mean = splat(work.values, 0)
    for feature in range(rows.d):
        total = splat(work.values, 0)
        for j in range(rows.K):
            _gather(rows, j, feature, work, work.lines)
            total = total + _get(work, work.lines)
        mean = total / rows.K
        sq_mean = fma(mean, mean, sq_mean)
        _set(work, work.mean + feature, mean)
    for j in range(rows.K):
        for feature in range(rows.d):
            at = work.lines + feature * LINES + j % LINES
            _gather(rows, j, feature, work, at)
            _set(work, at, _get(work, at) - _get(work, work.mean + feature))
        _add_lines_if_full(work, rows.d, j, rows.K)
    return sq_mean


@inline
def _fill_wide_gram(rows: Rows, work: Scratch) -> Any:
    """Fills the bordered Z Z', and returns the squared length of the mean offset."""
    sq_mean = splat(work.values, 0)
    for feature in range(rows.d):
        line = work.lines + feature % LINES
        total = splat(work.values, 0)
        for j in range(rows.K):
            _gather(rows, j, feature, work, line + j * LINES)
            total = total + _get(work, line + j * LINES)
        mean = total / rows.K
        sq_mean = fma(mean, mean, sq_mean)
        _set(work, line + rows.K * LINES, mean)
        for j in range(rows.K):
            _set(work, line + j * LINES, _get(work, line + j * LINES) - mean)
        _add_lines_if_full(work, rows.K + 1, feature, rows.d)
    return sq_mean


@inline
def _add_lines_if_full(work: Scratch, side: int, index: int, count: int) -> None:
    """After line ``index`` of ``count`` is filled, adds the outer products of the four lines once none is free."""
    if index % LINES != LINES - 1 and index != count - 1:
        return
    for spare in range(index % LINES + 1, LINES):
        for i in range(side):
            _set(work, work.lines + i * LINES + spare, 0)
    for i in range(side):
        at = work.lines + i * LINES
        a, b, c, d = _get(work, at), _get(work, at + 1), _get(work, at + 2), _get(work, at + 3)
        for j in range(i + 1):
            at = work.lines + j * LINES
            entry = fma(b, _get(work, at + 1), fma(a, _get(work, at), _get(work, _lower(i, j))))
            _set(work, _lower(i, j), fma(d, _get(work, at + 3), fma(c, _get(work, at + 2), entry)))


@inline
def _shrinkage(rows: Rows, work: Scratch, per_trace: Any) -> Any:
    """Returns lambda. It works on a covariance of trace 1, so that no square leaves the range."""
    d = rows.d
    t2 = splat(work.values, 0)
    for i in range(min(d, rows.K)):
        for j in range(i + 1):
            entry = _get(work, _lower(i, j)) * per_trace
            t2 = fma(entry, entry * (2 if j < i else 1), t2)
    numerator = (1 - 2 / d) * t2 + 1
    denominator = (rows.K + 1 - 2 / d) * (t2 - 1 / d)
    return select(denominator > numerator, numerator / denominator, 1.0) if d > 1 else splat(work.values, 1)


@inline
def _factorise(work: Scratch, scale: Any, ridge: Any, rank: int) -> None:
    """Fills the Cholesky factor of ``scale * gram + ridge * I``, with its diagonal inverted."""
    for i in range(rank):
        for j in range(i + 1):
            rest = scale * _get(work, _lower(i, j))
            for k in range(j):
                rest = rest - _get(work, work.factor + _lower(i, k)) * _get(work, work.factor + _lower(j, k))
            entry = rest * _get(work, work.factor + _lower(j, j)) if j < i else 1 / sqrt(rest + ridge)
            _set(work, work.factor + _lower(i, j), entry)


@inline
def _sq_length(rows: Rows, work: Scratch, j: int, sq_mean: Any, shrinkage: Any, per_t1: Any) -> Any:
    """Returns the squared Mahalanobis length of vector j. For wide rows, Woodbury's identity solves for Z v."""
    K = rows.K
    is_wide = rows.d > K
    rank = min(rows.d, K)
    for i in range(rank):
        at = work.lines + i * LINES
        if is_wide:
            centred = _get(work, _lower(max(i, j), min(i, j))) if j < K else splat(work.values, 0)
            _set(work, at, (_get(work, _lower(K, i)) + centred) * per_t1)
        elif j < K:
            _gather(rows, j, i, work, at)
        else:
            _set(work, at, _get(work, work.mean + i))
    square = _solve(work, rank)
    if not is_wide:
        return square * per_t1
    euclidean = sq_mean + _get(work, _lower(j, j)) + 2 * _get(work, _lower(K, j)) if j < K else sq_mean
    return maximum(euclidean * per_t1 - (1 - shrinkage) / K * square, 0.0) / (shrinkage / rows.d)


@inline
def _solve(work: Scratch, rank: int) -> Any:
    """Solves for the first line in place, and returns its squared length."""
    square = splat(work.values, 0)
    for i in range(rank):
        known = splat(work.values, 0)
        for j in range(i):
            known = fma(_get(work, work.factor + _lower(i, j)), _get(work, work.lines + j * LINES), known)
        value = (_get(work, work.lines + i * LINES) - known) * _get(work, work.factor + _lower(i, i))
        _set(work, work.lines + i * LINES, value)
        square = fma(value, value, square)
    return square
