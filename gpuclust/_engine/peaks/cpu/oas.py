"""Closeness and boundary of the OAS density, a row to a lane, step for step as in ``kernels/peaks/oas.cu``.

``work`` holds lanes, and the positions in it count lanes.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.cpu.functions import exp2
from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import LANES, fma, load, maximum, minimum, select, splat, sqrt, store
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array

LINES = 4
LOG2_E = math.log2(math.e)


@inline
def _get(work: Any, at: int) -> Any:
    return load(work, at * LANES)


@inline
def _set(work: Any, at: int, value: Any) -> None:
    store(work, at * LANES, value)


@inline
def _lower(i: int, j: int) -> int:
    return (i * (i + 1) >> 1) + j


@inline
def _gather(data: Any, d: int, neighbors: Any, K: int, row: int, end: int, j: int, k: int, work: Any, at: int) -> None:
    """Feature k of the offset to neighbour j. Lanes past ``end`` repeat the last row."""
    for lane in range(LANES):
        i = min(row + lane, end - 1)
        work[at * LANES + lane] = data[neighbors[i * K + j] * d + k] * 1.0 - data[i * d + k]


@inline
def _add_outer_products(work: Any, lines: int, size: int) -> None:
    for i in range(size):
        at = lines + i * LINES
        a, b, c, d = _get(work, at), _get(work, at + 1), _get(work, at + 2), _get(work, at + 3)
        for j in range(i + 1):
            at = lines + j * LINES
            entry = fma(b, _get(work, at + 1), fma(a, _get(work, at), _get(work, _lower(i, j))))
            _set(work, _lower(i, j), fma(d, _get(work, at + 3), fma(c, _get(work, at + 2), entry)))


@inline
def _factorise(work: Any, scale: Any, ridge: Any, size: int, factor: int) -> None:
    for i in range(size):
        for j in range(i + 1):
            rest = scale * _get(work, _lower(i, j))
            for k in range(j):
                rest = rest - _get(work, factor + _lower(i, k)) * _get(work, factor + _lower(j, k))
            entry = rest * _get(work, factor + _lower(j, j)) if j < i else 1 / sqrt(rest + ridge)
            _set(work, factor + _lower(i, j), entry)


@inline
def _solve(work: Any, factor: int, line: int, size: int) -> Any:
    """Solves for one line in place, and returns its squared length."""
    square = splat(work, 0)
    for i in range(size):
        known = splat(work, 0)
        for j in range(i):
            known = fma(_get(work, factor + _lower(i, j)), _get(work, line + j * LINES), known)
        value = (_get(work, line + i * LINES) - known) * _get(work, factor + _lower(i, i))
        _set(work, line + i * LINES, value)
        square = fma(value, value, square)
    return square


@inline
def _gram(data: Any, d: int, neighbors: Any, K: int, row: int, end: int, work: Any, lines: int, mean: int) -> Any:
    """Fills the Gram matrix at the start of ``work``, and returns the squared length of the mean offset."""
    wide, sq_mean = d > K, splat(work, 0)
    size = K + 1 if wide else d
    for at in range(_lower(size, 0)):
        _set(work, at, 0)
    for k in range(d):
        centre, line = splat(work, 0), lines + k % LINES
        for j in range(K):
            _gather(data, d, neighbors, K, row, end, j, k, work, line + j * LINES * wide)
            centre = centre + _get(work, line + j * LINES * wide)
        centre = centre / K
        sq_mean = fma(centre, centre, sq_mean)
        _set(work, line + K * LINES if wide else mean + k, centre)
        if wide:
            for j in range(K):
                _set(work, line + j * LINES, _get(work, line + j * LINES) - centre)
            _add_when_full(work, lines, size, k, d)
    for j in range(0 if wide else K):
        for k in range(d):
            at = lines + k * LINES + j % LINES
            _gather(data, d, neighbors, K, row, end, j, k, work, at)
            _set(work, at, _get(work, at) - _get(work, mean + k))
        _add_when_full(work, lines, size, j, K)
    return sq_mean


@inline
def _add_when_full(work: Any, lines: int, size: int, index: int, count: int) -> None:
    """After line ``index`` of ``count``."""
    if index % LINES == LINES - 1 or index == count - 1:
        for spare in range(index % LINES + 1, LINES):
            for i in range(size):
                _set(work, lines + i * LINES + spare, 0)
        _add_outer_products(work, lines, size)


@kernel
def oas(
    data: Any, d: int, neighbors: Any, K: int, begin: int, end: int, work: Any, closeness: Any, boundary: Any
) -> None:
    """The results are padded, and ``begin`` is a multiple of ``LANES``."""
    wide, m = d > K, min(d, K)
    factor = _lower(m + wide, 0)
    lines = 2 * factor
    mean = lines + LINES * (m + wide)
    for row in range(begin, end, LANES):
        sq_mean = _gram(data, d, neighbors, K, row, end, work, lines, mean)
        trace = t2 = total = lengths = length = splat(work, 0)
        for i in range(m):
            trace = trace + _get(work, _lower(i, i))
        flat = trace / K <= 1e-12 * (trace / K + sq_mean)
        per_trace = 1 / select(flat, 1.0, trace)
        for i in range(m):
            for j in range(i + 1):
                entry = _get(work, _lower(i, j)) * per_trace
                t2 = fma(entry, entry * (2 if j < i else 1), t2)
        above, below = (1 - 2 / d) * t2 + 1, (K + 1 - 2 / d) * (t2 - 1 / d)
        shrinkage = select(below > above, above / below, 1.0) if d > 1 else splat(work, 1)
        _factorise(work, (1 - shrinkage) * per_trace, shrinkage / d, m, factor)

        per_t1 = per_trace * K
        for v in range(K + 1):
            for i in range(m):
                if wide:
                    own = _get(work, _lower(max(i, v), min(i, v))) if v < K else splat(work, 0)
                    _set(work, lines + i * LINES, (_get(work, _lower(K, i)) + own) * per_t1)
                elif v < K:
                    _gather(data, d, neighbors, K, row, end, v, i, work, lines + i * LINES)
                else:
                    _set(work, lines + i * LINES, _get(work, mean + i))
            square = _solve(work, factor, lines, m)
            if wide:
                plain = sq_mean + _get(work, _lower(v, v)) + 2 * _get(work, _lower(K, v)) if v < K else sq_mean
                square = maximum(plain * per_t1 - (1 - shrinkage) / K * square, 0.0) / (shrinkage / d)
            else:
                square = square * per_t1
            length = sqrt(square)
            if v < K:
                total, lengths = total + exp2(-2 / d * LOG2_E * square), lengths + length
        apart = select(sq_mean > 0, splat(work, 1), 0.0)
        store(closeness, row, select(flat, K * (1 - apart), total))
        store(boundary, row, select(flat, apart, minimum(length * K / lengths, 1.0)))


def closeness_and_boundary(backend, data: Array, neighbors: Array, work_size: int) -> tuple[Array, Array]:
    (n, d), k = data.shape, neighbors.shape[1]
    step, results = ceil_div(2**19, k * d * LANES) * LANES, np.empty((2, n + LANES))
    begun = 0

    def part(begin: int) -> None:
        nonlocal begun
        begun = begin
        oas(data, d, neighbors, k, begin, min(begin + step, n), aligned(work_size * LANES, "f8"), *results)

    with _progress.stage("covariances", lambda: begun, n):
        backend.map(part, range(0, n, step))
    return results[0, :n], results[1, :n]
