"""Log densities at the samples of a ``Lattice``, with a point of the estimate in each lane.

For one object at a time, a table holds the factor of each distinct value at each point. The factors of a line are
multiplied once, and each distinct sample on it is then one dot product.

Every factor is lifted by a power of two, and tiny ones are 0. So no product of two is subnormal, which would be slow.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._config import n_threads
from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.cpu.functions import add_halving, exp2, log2
from gpuclust._engine.device.cpu.jit import inline, kernel, marshal, subroutine
from gpuclust._engine.device.cpu.lanes import LANES, bits, fma, load, maximum, narrow, select, splat, store, total
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.structs import Doubles, Real, Reals
from gpuclust._engine.uncertain.structs import Estimates, Lattice

BATCH = 384
"""The points in the table at a time. Their sum of lifted products must not overflow, which allows 512."""
STEP = 4 * LANES
"""The points in one step of a dot product. Four sums hide the latency of an addition."""
RANGES = {4: (58, 120), 8: (500, 1000)}
"""By item size: the exponent of the lift, and the exponent beyond which a factor is 0."""
TASK_PRODUCTS = 2**30
"""The most multiplications in a task of several columns, which take about a tenth of a second."""


class Scratch(NamedTuple):
    z: Reals  # [value], in the frame of the current object.
    tail_drops: Reals  # [value]: what it takes from the log of the tail.
    points: Reals  # [d + 1][BATCH]
    factors: Reals  # [value][point]
    line_factors: Reals  # [point]
    sums: Doubles  # [distinct sample], lifted twice.
    logs: Reals  # [distinct sample]
    lift: Real
    last_exponent: Real
    least_product: Real  # Of two lifted factors.


@subroutine
def _fill_factors(lattice: Any, columns: Any, first: int, count: int, width: int, scratch: Any) -> None:
    """The factors of the last feature also carry the weights of the points."""
    d = columns.d
    for k in range(d + 1):
        for b in range(count):
            scratch.points[k * BATCH + b] = columns.points[(first + b) * (d + 1) + k]
    for b in range(count, width):
        scratch.points[d * BATCH + b] = -np.inf
    for value in range(lattice.n_values):
        for b in range(0, width, LANES):
            gap = load(scratch.points, lattice.features[value] * BATCH + b) - scratch.z[value]
            exponent = gap * gap
            if value >= lattice.first_last_value:
                exponent = exponent - load(scratch.points, d * BATCH + b)
            factor = add_halving(splat(gap, 0), exponent) * scratch.lift
            store(scratch.factors, value * width + b, select(exponent < scratch.last_exponent, factor, 0.0))


@inline
def _multiply_line(lattice: Any, line: int, n_leading: int, width: int, scratch: Any) -> bool:
    """Fills the line's factors, and returns whether any is not 0."""
    greatest = splat(scratch.factors, 0)
    drop = 1 / scratch.lift
    for b in range(0, width, LANES):
        product = splat(greatest, scratch.lift)
        for k in range(n_leading):
            product = product * load(scratch.factors, lattice.line_values[line * n_leading + k] * width + b)
            product = select(product >= scratch.least_product, product, 0.0) * drop
        store(scratch.line_factors, b, product)
        greatest = maximum(greatest, product)
    return bits(greatest > 0) != 0


@subroutine
def _add_sums(lattice: Any, n_leading: int, width: int, scratch: Any) -> None:
    left, right = scratch.line_factors, scratch.factors
    for line in range(lattice.n_lines):
        if not _multiply_line(lattice, line, n_leading, width, scratch):
            continue
        for sample in range(lattice.line_bounds[line], lattice.line_bounds[line + 1]):
            row = lattice.last_values[sample] * width
            s0 = s1 = s2 = s3 = splat(left, 0)
            for b in range(0, width, STEP):
                s0 = fma(load(left, b), load(right, row + b), s0)
                s1 = fma(load(left, b + LANES), load(right, row + b + LANES), s1)
                s2 = fma(load(left, b + 2 * LANES), load(right, row + b + 2 * LANES), s2)
                s3 = fma(load(left, b + 3 * LANES), load(right, row + b + 3 * LANES), s3)
            scratch.sums[sample] += total((s0 + s1) + (s2 + s3))


@subroutine
def _take_logs(lattice: Any, columns: Any, j: int, scratch: Any) -> None:
    """Adds the tail to each sum and takes its logarithm. It leaves the sums at 0 for the next object."""
    n_leading = columns.d - 1
    for value in range(0, lattice.n_values, LANES):
        z = load(scratch.z, value)
        store(scratch.tail_drops, value, log2(fma(z * z, columns.stretches[j], 1.0)))
    for line in range(lattice.n_lines):
        line_tail = columns.log_tails[j]
        for k in range(n_leading):
            line_tail -= scratch.tail_drops[lattice.line_values[line * n_leading + k]]
        for sample in range(lattice.line_bounds[line], lattice.line_bounds[line + 1]):
            scratch.logs[sample] = line_tail - scratch.tail_drops[lattice.last_values[sample]]
    drop = 1 / (np.float64(scratch.lift) * scratch.lift)
    for sample in range(0, lattice.n_distinct, LANES):
        kernels = narrow(scratch.logs, maximum(load(scratch.sums, sample), scratch.least_product) * drop)
        store(scratch.logs, sample, log2(kernels + exp2(load(scratch.logs, sample))))
        store(scratch.sums, sample, 0)


@kernel
def _fill_column(lattice: Any, columns: Any, j: int, scratch: Any, out: Any) -> None:
    for value in range(lattice.n_values):
        at = j * columns.d + lattice.features[value]
        scratch.z[value] = (lattice.values[value] - columns.means[at]) * columns.scales[at]
    for first in range(columns.bounds[j], columns.bounds[j + 1], BATCH):
        count = min(BATCH, columns.bounds[j + 1] - first)
        width = (count + STEP - 1) // STEP * STEP
        _fill_factors(lattice, columns, first, count, width, scratch)
        _add_sums(lattice, columns.d - 1, width, scratch)
    _take_logs(lattice, columns, j, scratch)
    for i in range(lattice.n_objects):
        mean = 0.0
        for sample in range(lattice.bounds[i], lattice.bounds[i + 1]):
            mean += lattice.weights[sample] * scratch.logs[lattice.places[sample]]
        out[i] = mean


def lattice_density(backend: Backend, lattice: Lattice, columns: Estimates, first: int, end: int) -> np.ndarray:
    """Returns, for each object of the lattice and each column in a range, the sum that ``LogDensity`` describes."""
    dtype = columns.points.dtype
    structs = [marshal(struct, dtype) for struct in (lattice, columns)]
    out = np.empty((end - first, lattice.n_objects))
    products_each = lattice.n_distinct * int(np.diff(columns.bounds[first : end + 1]).max())
    step = max(min(TASK_PRODUCTS // products_each, len(out) // (4 * n_threads())), 1)

    def run(begin: int) -> None:
        scratch = marshal(_scratch(lattice, columns.d, dtype), dtype)
        for j in range(begin, min(begin + step, end)):
            _fill_column(*structs, j, scratch, out[j - first])

    _progress.mapped(backend.map, run, range(first, end, step), "densities")
    return out.T


def _scratch(lattice: Lattice, d: int, dtype: np.dtype) -> Scratch:
    lift_exponent, last_exponent = RANGES[dtype.itemsize]
    return Scratch(
        z=aligned(lattice.n_values + LANES, dtype),
        tail_drops=aligned(lattice.n_values + LANES, dtype),
        points=aligned((d + 1) * BATCH, dtype),
        factors=aligned(lattice.n_values * BATCH, dtype),
        line_factors=aligned(BATCH, dtype),
        sums=aligned(lattice.n_distinct + LANES, np.float64),
        logs=aligned(lattice.n_distinct + LANES, dtype),
        lift=2.0**lift_exponent,
        last_exponent=last_exponent,
        least_product=2.0 ** (2 * lift_exponent - last_exponent),
    )
