"""Log densities at the nodes of a grid, with a line in each lane. It mirrors ``kernels/uncertain/grid_density.cu``."""

from __future__ import annotations

from typing import Any, NamedTuple

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.cpu.functions import add_halving, exp2, log2
from gpuclust._engine.device.cpu.jit import inline, kernel, marshal, subroutine
from gpuclust._engine.device.cpu.lanes import LANES, fma, load, narrow, select, splat, store
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Reals
from gpuclust._engine.uncertain.structs import LINE_GROUP, NODE_RUN, Estimates, GridDensity

BATCH = 64
"""The points whose factors stay in the first-level cache together."""
LAST_EXPONENT = 60
"""A smaller factor than 2 to the minus this is 0, so that no product of two is subnormal, which would be slow."""


class Scratch(NamedTuple):
    lines: Reals  # [feature][line], in the frame of the current object.
    axis: Reals  # [node], in the same frame.
    axis_tails: Reals  # [node]: what it takes from the log of the tail.
    line_factors: Reals  # [point][lane]
    axis_factors: Reals  # [point][stride]
    sums: Reals  # [vector of lines][stride][lane]
    stride: int  # The nodes of a line, with padding.


@inline
def _factor(exponent: Any) -> Any:
    return select(exponent < LAST_EXPONENT, add_halving(splat(exponent, 0), exponent), 0.0)


@inline
def _wanted_nodes(job: Any, line: int) -> tuple[int, int]:
    """Returns the range of the nodes that any line of a vector wants."""
    begin = job.n_nodes
    end = 0
    for lane in range(line, line + LANES):
        begin = min(begin, job.first_nodes[lane])
        end = max(end, job.end_nodes[lane])
    return begin, end


@subroutine
def _add_run(scratch: Any, count: int, node: int, at: int) -> None:
    """Adds a batch of points to the sums of ``NODE_RUN`` nodes on each line of a vector."""
    sums, factors = scratch.sums, scratch.axis_factors
    s0, s1 = load(sums, at), load(sums, at + LANES)
    s2, s3 = load(sums, at + 2 * LANES), load(sums, at + 3 * LANES)
    s4, s5 = load(sums, at + 4 * LANES), load(sums, at + 5 * LANES)
    s6, s7 = load(sums, at + 6 * LANES), load(sums, at + 7 * LANES)
    for b in range(count):
        lines = load(scratch.line_factors, b * LANES)
        f = b * scratch.stride + node
        s0, s1 = fma(lines, factors[f], s0), fma(lines, factors[f + 1], s1)
        s2, s3 = fma(lines, factors[f + 2], s2), fma(lines, factors[f + 3], s3)
        s4, s5 = fma(lines, factors[f + 4], s4), fma(lines, factors[f + 5], s5)
        s6, s7 = fma(lines, factors[f + 6], s6), fma(lines, factors[f + 7], s7)
    results = s0, s1, s2, s3, s4, s5, s6, s7
    for r in range(NODE_RUN):
        store(sums, at + r * LANES, results[r])


@subroutine
def _add_batch(points: Any, first: int, count: int, d: int, job: Any, scratch: Any) -> None:
    for b in range(count):
        for node in range(0, job.n_nodes, LANES):
            gap = load(scratch.axis, node) - points[(first + b) * (d + 1) + d - 1]
            store(scratch.axis_factors, b * scratch.stride + node, _factor(gap * gap))
    for line in range(0, job.n_lines, LANES):
        for b in range(count):
            point = (first + b) * (d + 1)
            exponent = splat(points, -points[point + d])
            for k in range(d - 1):
                gap = load(scratch.lines, k * job.n_lines + line) - points[point + k]
                exponent = fma(gap, gap, exponent)
            store(scratch.line_factors, b * LANES, _factor(exponent))
        begin, end = _wanted_nodes(job, line)
        for node in range(begin, end, NODE_RUN):
            _add_run(scratch, count, node, line * scratch.stride + node * LANES)


@subroutine
def _finish(columns: Any, j: int, job: Any, scratch: Any) -> None:
    """Adds the tail, writes the logarithms to the table, and leaves the sums at 0 for the next object."""
    sums = scratch.sums
    stretch = columns.stretches[j]
    for node in range(0, job.n_nodes, LANES):
        z = load(scratch.axis, node)
        store(scratch.axis_tails, node, log2(fma(z * z, stretch, 1.0)))
    for line in range(0, job.n_lines, LANES):
        at = line * scratch.stride
        line_tail = splat(sums, columns.log_tails[j])
        for k in range(columns.d - 1):
            z = load(scratch.lines, k * job.n_lines + line)
            line_tail = line_tail - log2(fma(z * z, stretch, 1.0))
        begin, end = _wanted_nodes(job, line)
        for node in range(begin, end):
            tail = line_tail - scratch.axis_tails[node]
            kernels = load(sums, at + node * LANES)
            value = select(kernels > 0, log2(kernels + exp2(tail)), tail)
            store(sums, at + node * LANES, value + columns.log_norms[j])
        for lane in range(LANES):
            for node in range(job.first_nodes[line + lane], job.end_nodes[line + lane]):
                slot = job.slots[(line + lane) * job.n_nodes + node]
                if slot >= 0:
                    job.table[slot * job.n_columns + j - job.first_column] = sums[at + node * LANES + lane]
        for node in range(begin, end + NODE_RUN):
            store(sums, at + node * LANES, 0)


@inline
def _into_frame(nodes: Any, begin: int, end: int, mean: float, scale: float, z: Any) -> None:
    for at in range(begin, end, LANES):
        store(z, at, narrow(z, (load(nodes, at) - mean) * scale))


@kernel
def _tabulate(columns: Any, job: Any, scratch: Any) -> None:
    d = columns.d
    for j in range(job.first_column, job.first_column + job.n_columns):
        for k in range(d):
            mean, scale = columns.means[j * d + k], columns.scales[j * d + k]
            if k < d - 1:
                _into_frame(job.lines, k * job.n_lines, (k + 1) * job.n_lines, mean, scale, scratch.lines)
            else:
                _into_frame(job.axis, 0, job.n_nodes, mean, scale, scratch.axis)
        for first in range(columns.bounds[j], columns.bounds[j + 1], BATCH):
            _add_batch(columns.points, first, min(BATCH, columns.bounds[j + 1] - first), d, job, scratch)
        _finish(columns, j, job, scratch)


def grid_density(backend: Backend, columns: Estimates, job: GridDensity) -> None:
    dtype = job.table.dtype
    stride = ceil_div(job.n_nodes + NODE_RUN, LINE_GROUP) * LINE_GROUP
    scratch = Scratch(
        lines=aligned(columns.d * job.n_lines, dtype),
        axis=aligned(stride, dtype),
        axis_tails=aligned(stride, dtype),
        line_factors=aligned(BATCH * LANES, dtype),
        axis_factors=aligned(BATCH * stride, dtype),
        sums=aligned(job.n_lines * stride, dtype),
        stride=stride,
    )
    _tabulate(*(marshal(struct, dtype) for struct in (columns, job, scratch)))
