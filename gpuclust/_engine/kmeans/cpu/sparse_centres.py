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
from gpuclust._engine.kmeans.sparse_structs import ADD, REPLACE_IN_FLOAT32, Centres
from gpuclust._engine.sparse.table import Postings, Sparse

CELL_LENGTH = 4
"""A *cell* holds the sums of one feature of one group: the three values below, and one of padding."""
WEIGHT, FIRST_VALUE, TOTAL = range(3)


@inline
def _add_square(size: Any, error: Any, value: Any) -> Any:
    """Adds a square to a sum, and what the addition rounds away to the sum's error."""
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
    """Takes the means of the features from ``begin`` to ``end``. ``sums`` holds cells, and is zero before and after.

    Most features have only a few entries. So one loop runs over the entries of ``span`` features, and it has no branch.
    ``met`` lists the cells that the loop used, each followed by its group.
    """
    for first_feature in range(begin, end, span):
        end_feature = min(first_feature + span, end)
        first_cell = first_feature * centres.stride
        n_met = 0
        for entry in range(postings.bounds[first_feature], postings.bounds[end_feature]):
            group = groups[postings.items[entry]]
            weight = weights[postings.items[entry]]
            value = postings.values[entry]
            cell = postings.features[entry] * centres.stride + group - first_cell
            at = CELL_LENGTH * cell
            weight_so_far = sums[at + WEIGHT]
            is_first = (weight_so_far == 0) & (weight > 0)
            first_value = sums[at + FIRST_VALUE] + value * is_first
            met[n_met] = cell
            met[n_met + 1] = group
            n_met += 2 * is_first
            sums[at + WEIGHT] = weight_so_far + weight
            sums[at + FIRST_VALUE] = first_value
            sums[at + TOTAL] += weight * (value - first_value)

        if mode != ADD:
            for out in range(first_cell, end_feature * centres.stride):
                centres.values[out] = 0.0
        for place in range(0, n_met, 2):
            at = CELL_LENGTH * met[place]
            out = first_cell + met[place]
            group_weight = totals[met[place + 1]]
            share_present = sums[at + WEIGHT] / group_weight
            mean = centres.values[out] + sums[at + FIRST_VALUE] * share_present + sums[at + TOTAL] / group_weight
            centres.values[out] = np.float32(mean) if mode == REPLACE_IN_FLOAT32 else mean
            sums[at + WEIGHT] = sums[at + FIRST_VALUE] = sums[at + TOTAL] = 0.0


@kernel
def measure(centres: Centres, before: Any, first: int, shifts: Any) -> None:
    """Measures the vector of centres from ``first`` on."""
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
    """Returns the squared distances from a row to a vector of centres, without cancellation."""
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
        row = rows[item]
        best = np.inf
        label = 0
        if given:
            out[item] = lowest(select(lane_numbers() == 0, _residuals(table, row, centres, labels[item]), np.inf))
            continue
        for first in range(0, centres.n_centres, LANES):
            common = splat(out, 0)
            for entry in range(table.bounds[row], table.bounds[row + 1]):
                values = load(centres.values, table.features[entry] * centres.stride + first)
                common = fma(values, table.values[entry], common)
            both = load(centres.sizes, first) + table.sizes[row]
            raw = minimum(both - 2 * common, np.inf)  # This turns the NaN of an overflow into inf.
            if bits(raw < both * doubt):
                raw = select(raw < both * doubt, _residuals(table, row, centres, first), raw)
            if lowest(raw) < best:
                best = lowest(raw)
                label = first + lowest_bit(bits(raw == best))
        labels[item] = label
        out[item] = best
