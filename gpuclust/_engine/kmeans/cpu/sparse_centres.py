"""Dense centres of sparse rows, as in ``kernels/kmeans/sparse_centres.cu``. The lanes hold centres."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    bits,
    fma,
    lane_numbers,
    load,
    lowest,
    lowest_bit,
    maximum,
    minimum,
    select,
    splat,
    store,
)
from gpuclust._engine.sparse.table import ADD, REPLACE_IN_FLOAT32, Centres, Postings
from gpuclust._engine.sweep.metrics import Sparse


@inline
def _add_square(size: Any, error: Any, value: Any) -> Any:
    square = value * value
    total = size + square
    return total, error + (minimum(size, square) - (total - maximum(size, square)))


@kernel
def add_means(
    postings: Postings,
    groups: Any,
    weights: Any,
    totals: Any,
    centres: Centres,
    mode: int,
    begin: int,
    end: int,
    span: int,
    sums: Any,
    met: Any,
) -> None:
    """``sums[feature][group]`` holds the weight so far, the first value and the total. It is zero before and after.

    Most features have a few entries, so a loop runs over those of ``span`` features, to end where it is predicted to.
    """
    for lowest_feature in range(begin, end, span):
        n_met, end_feature, origin = 0, min(lowest_feature + span, end), lowest_feature * centres.stride
        for entry in range(postings.bounds[lowest_feature], postings.bounds[end_feature]):
            group, weight, value = groups[postings.items[entry]], weights[postings.items[entry]], postings.values[entry]
            cell = postings.features[entry] * centres.stride + group - origin
            at = 4 * cell
            present, first = sums[at], sums[at + 1]
            first = first + value * (present == 0) * (weight > 0)  # without a branch
            met[n_met], met[n_met + 1], n_met = cell, group, n_met + 2 * ((present == 0) & (weight > 0))
            sums[at], sums[at + 1], sums[at + 2] = present + weight, first, sums[at + 2] + weight * (value - first)
        for out in range(origin, origin if mode == ADD else end_feature * centres.stride):
            centres.values[out] = 0.0
        for place in range(0, n_met, 2):
            at, out, total = 4 * met[place], origin + met[place], totals[met[place + 1]]
            mean = centres.values[out] + sums[at + 1] * (sums[at] / total) + sums[at + 2] / total
            centres.values[out] = np.float32(mean) if mode == REPLACE_IN_FLOAT32 else mean
            sums[at] = sums[at + 1] = sums[at + 2] = 0.0


@kernel
def measure(centres: Centres, before: Any, first: int, shifts: Any) -> None:
    size = error = shift = splat(shifts, 0)
    for feature in range(centres.n_features):
        at = feature * centres.stride + first
        value = load(centres.values, at)
        size, error = _add_square(size, error, value)
        shift = fma(value - load(before, at), value - load(before, at), shift)
    store(centres.sizes, first, select(lane_numbers() < centres.n_centres - first, size, np.inf))
    store(centres.errors, first, error)
    store(shifts, first, shift)


@inline
def _residuals(table: Sparse, row: int, centres: Centres, first: int) -> Any:
    total = size = error = splat(centres.values, 0)
    for entry in range(table.bounds[row], table.bounds[row + 1]):
        at = table.features[entry] * centres.stride + first
        value = load(centres.values, at)
        gap = table.values[entry] - value
        if centres.refined:
            gap = gap - load(centres.rests, at)
        total = fma(gap, gap, total)
        size, error = _add_square(size, error, value)
    return total + maximum((load(centres.sizes, first) - size) + (load(centres.errors, first) - error), 0.0)


@kernel
def assign(
    table: Sparse, rows: Any, centres: Centres, labels: Any, out: Any, given: int, doubt: float, begin: int, end: int
) -> None:
    for item in range(begin, end):
        row, best, label = rows[item], np.inf, 0
        if given:
            out[item] = lowest(select(lane_numbers() == 0, _residuals(table, row, centres, labels[item]), np.inf))
            continue
        for first in range(0, centres.n_centres, LANES):
            common = splat(out, 0)
            for entry in range(table.bounds[row], table.bounds[row + 1]):
                values = load(centres.values, table.features[entry] * centres.stride + first)
                common = fma(values, table.values[entry], common)
            both = load(centres.sizes, first) + table.sizes[row]
            raw = minimum(both - 2 * common, np.inf)  # and not NaN, from a centre whose squares overflow
            if bits(raw < both * doubt):
                raw = select(raw < both * doubt, _residuals(table, row, centres, first), raw)
            if lowest(raw) < best:
                best = lowest(raw)
                label = first + lowest_bit(bits(raw == best))
        labels[item], out[item] = label, best
