"""Log kernel density estimates at the nodes of a grid, a line to a lane, as in ``kernels/uncertain/grid_density.cu``."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.cpu.functions import add_halving, exp2, log2
from gpuclust._engine.device.cpu.jit import inline, kernel, marshal, subroutine
from gpuclust._engine.device.cpu.lanes import LANES, fma, load, narrow, select, splat, store
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Reals
from gpuclust._engine.uncertain.kde import LINE_GROUP, N_TERMS, NODE_RUN, NORM, STRETCH, TAIL, Estimates, GridDensity

BATCH = 64
"""Samples whose factors stay in the first-level cache."""


class Work(NamedTuple):
    lines: Reals  # [feature][line], as z
    axis: Reals  # as z
    axis_tails: Reals
    line_factors: Reals  # [sample][lane]
    axis_factors: Reals  # [sample][stride]
    sums: Reals  # [group][stride][lane]
    stride: int


@inline
def _factor(square: Any) -> Any:
    """2 ** -square, cut off so that no product of two is subnormal, which is slow."""
    return select(square < 60, add_halving(splat(square, 0), square), 0.0)


@inline
def _span(job: Any, line: int) -> tuple[int, int]:
    begin, end = job.n_nodes, 0
    for lane in range(line, line + LANES):
        begin, end = min(begin, job.spans[2 * lane]), max(end, job.spans[2 * lane + 1])
    return begin, end


@subroutine
def _add_run(work: Any, count: int, node: int, at: int) -> None:
    """Adds a batch of samples to the sums of eight nodes on each line."""
    sums, factors = work.sums, work.axis_factors
    s0, s1, s2, s3 = load(sums, at), load(sums, at + LANES), load(sums, at + 2 * LANES), load(sums, at + 3 * LANES)
    up = at + 4 * LANES
    s4, s5, s6, s7 = load(sums, up), load(sums, up + LANES), load(sums, up + 2 * LANES), load(sums, up + 3 * LANES)
    for b in range(count):
        x, f = load(work.line_factors, b * LANES), b * work.stride + node
        s0, s1 = fma(x, factors[f], s0), fma(x, factors[f + 1], s1)
        s2, s3 = fma(x, factors[f + 2], s2), fma(x, factors[f + 3], s3)
        s4, s5 = fma(x, factors[f + 4], s4), fma(x, factors[f + 5], s5)
        s6, s7 = fma(x, factors[f + 6], s6), fma(x, factors[f + 7], s7)
    each = s0, s1, s2, s3, s4, s5, s6, s7
    for r in range(NODE_RUN):
        store(sums, at + r * LANES, each[r])


@subroutine
def _add_batch(points: Any, first: int, count: int, d: int, job: Any, work: Any) -> None:
    for b in range(count):
        for node in range(0, job.n_nodes, LANES):
            gap = load(work.axis, node) - points[(first + b) * (d + 1) + d - 1]
            store(work.axis_factors, b * work.stride + node, _factor(gap * gap))
    for line in range(0, job.n_lines, LANES):
        for b in range(count):
            point = (first + b) * (d + 1)
            square = splat(points, -points[point + d])
            for k in range(d - 1):
                gap = load(work.lines, k * job.n_lines + line) - points[point + k]
                square = fma(gap, gap, square)
            store(work.line_factors, b * LANES, _factor(square))
        begin, end = _span(job, line)
        for node in range(begin, end, NODE_RUN):
            _add_run(work, count, node, line * work.stride + node * LANES)


@subroutine
def _finish(columns: Any, j: int, job: Any, work: Any) -> None:
    """Adds the tail, takes logarithms, and leaves the sums at 0 for the next object."""
    terms, sums = j * N_TERMS, work.sums
    stretch = columns.terms[terms + STRETCH]
    for node in range(0, job.n_nodes, LANES):
        x = load(work.axis, node)
        store(work.axis_tails, node, log2(fma(x * x, stretch, 1.0)))
    for line in range(0, job.n_lines, LANES):
        line_tail, at = splat(sums, columns.terms[terms + TAIL]), line * work.stride
        for k in range(columns.d - 1):
            x = load(work.lines, k * job.n_lines + line)
            line_tail = line_tail - log2(fma(x * x, stretch, 1.0))
        begin, end = _span(job, line)
        for node in range(begin, end):
            tail, kernels = line_tail - work.axis_tails[node], load(sums, at + node * LANES)
            value = select(kernels > 0, log2(kernels + exp2(tail)), tail)
            store(sums, at + node * LANES, value + columns.terms[terms + NORM])
        for lane in range(LANES):
            for node in range(job.spans[2 * (line + lane)], job.spans[2 * (line + lane) + 1]):
                slot = job.slots[(line + lane) * job.n_nodes + node]
                if slot >= 0:
                    job.table[slot * job.n_columns + j - job.first_column] = sums[at + node * LANES + lane]
        for node in range(begin, end + NODE_RUN):
            store(sums, at + node * LANES, 0)


@kernel
def _tabulate(columns: Any, job: Any, work: Any) -> None:
    d = columns.d
    for j in range(job.first_column, job.first_column + job.n_columns):
        for k in range(d):
            nodes, z = (job.lines, work.lines) if k < d - 1 else (job.axis, work.axis)
            begin, count = (k * job.n_lines, job.n_lines) if k < d - 1 else (0, job.n_nodes)
            for at in range(begin, begin + count, LANES):
                store(z, at, narrow(z, (load(nodes, at) - columns.means[j * d + k]) * columns.scales[j * d + k]))
        for first in range(columns.bounds[j], columns.bounds[j + 1], BATCH):
            _add_batch(columns.points, first, min(BATCH, columns.bounds[j + 1] - first), d, job, work)
        _finish(columns, j, job, work)


def grid_density(columns: Estimates, job: GridDensity) -> None:
    dtype, stride = columns.points.dtype, ceil_div(job.n_nodes + NODE_RUN, LINE_GROUP) * LINE_GROUP
    sizes = columns.d * job.n_lines, stride, stride, BATCH * LANES, BATCH * stride, job.n_lines * stride
    work = Work._make([*(aligned(size, np.float32) for size in sizes), stride])
    _tabulate(*(marshal(struct, dtype) for struct in (columns, job, work)))
