"""Distances between sparse rows, as in ``kernels/sparse.cuh``. The lanes hold the rows of a panel."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.cpu.jit import inline, kernel, subroutine
from gpuclust._engine.cpu.lanes import (
    LANES,
    absolute,
    bits,
    fma,
    lane_numbers,
    load,
    lowest_bit,
    maximum,
    minimum,
    narrow,
    scalar_fma,
    select,
    splat,
    sqrt,
    store,
    widen,
)
from gpuclust._engine.cpu.metrics import finish
from gpuclust._engine.metrics import GAPS, MISMATCHES, SQUARES, Sparse
from gpuclust._engine.sparse import PANEL, Block


@inline
def _add_common(table: Sparse, term: int, common: Any, a: Any, entry: int) -> Any:
    """Adds what the values ``a`` have in common with an entry of their feature. A zero adds exactly nothing."""
    b = table.values[entry]
    if term == SQUARES:
        return fma(a, b, common)
    if term == GAPS:
        return common + absolute(minimum(maximum(a, min(b, 0.0)), max(b, 0.0)))
    shares = select(a == b, 1.0, select(a != 0, splat(a, 0.5), 0.0))
    return fma(shares, table.counting.weights[table.features[entry]], common)


@subroutine
def _direct(table: Sparse, i: int, end_i: int, j: int, end_j: int) -> float:
    """The sum of the terms of two runs of entries."""
    total = 0.0
    while i < end_i or j < end_j:
        first = table.features[i] if i < end_i else table.n_features
        second = table.features[j] if j < end_j else table.n_features
        gap = (table.values[i] if first <= second else 0.0) - (table.values[j] if second <= first else 0.0)
        if table.term == SQUARES:
            total = scalar_fma(gap, gap, total)
        elif table.term == GAPS:
            total += abs(gap)
        elif gap != 0:
            total += table.counting.weights[min(first, second)]
        i, j = i + (first <= second), j + (second <= first)
    return total


@inline
def _raw(table: Sparse, common: Any, sizes: Any, rows: Any, at: int, column: int, doubt: float, spare: Any) -> Any:
    """Raw distances from the ``rows`` from ``at`` on. Lanes past the last row must have an infinite size."""
    if table.counting.formula >= 0:
        return finish(table.counting, (common, sizes, splat(sizes, table.sizes[column])))
    both = sizes + table.sizes[column]
    raw = both - 2 * common
    lanes = bits(raw < both * doubt)
    if lanes:
        store(spare, 0, raw)
        while lanes:
            lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
            row, bounds = rows[at + lane], table.bounds
            spare[lane] = _direct(table, bounds[row], bounds[row + 1], bounds[column], bounds[column + 1])
        raw = load(spare, 0)
    return raw / table.counting.total if table.term == MISMATCHES else raw


@inline
def _common(table: Sparse, term: int, slots: Any, panel: Any, lane: int, hits: Any, count: int) -> Any:
    """Two vectors at once, which hides the latency of their additions."""
    low = high = splat(panel, 0)
    for hit in range(count):
        entry = hits[hit]
        at = slots[table.features[entry]] * PANEL + lane
        low = _add_common(table, term, low, load(panel, at), entry)
        high = _add_common(table, term, high, load(panel, at + LANES), entry)
    return low, high


@inline
def _spread(table: Sparse, rows: Any, first: int, count: int, slots: Any, panel: Any, held: Any) -> int:
    """``panel[slots[feature]][lane]``, and in ``held`` the feature of each slot. Slot 0 holds the rows' sizes."""
    n_slots = 0
    for lane in range(PANEL):
        panel[lane] = np.inf
    for lane in range(count):
        row = rows[first + lane]
        panel[lane] = table.sizes[row]
        for entry in range(table.bounds[row], table.bounds[row + 1]):
            feature = table.features[entry]
            if slots[feature] == 0:
                n_slots += 1
                slots[feature], held[n_slots] = n_slots, feature
                for place in range(0, PANEL, LANES):
                    store(panel, n_slots * PANEL + place, 0.0)
            panel[slots[feature] * PANEL + lane] = table.values[entry]
    return n_slots


@kernel
def fill(table: Sparse, block: Block, span: Any, slots: Any, panel: Any, held: Any, hits: Any, spare: Any) -> None:
    """The rows and the columns in ``span``. ``slots`` is zero before and after."""
    for first in range(span[0], span[1], PANEL):
        n_lanes = min(span[1] - first, PANEL)
        n_slots = _spread(table, block.rows, first, n_lanes, slots, panel, held)
        for j in range(span[2], span[3]):
            column, count = block.columns[j], 0
            for entry in range(table.bounds[column], table.bounds[column + 1]):
                hits[count] = entry
                count += slots[table.features[entry]] != 0
            for pair in range(0, n_lanes, 2 * LANES):
                if table.term == SQUARES:
                    low, high = _common(table, SQUARES, slots, panel, pair, hits, count)
                elif table.term == GAPS:
                    low, high = _common(table, GAPS, slots, panel, pair, hits, count)
                else:
                    low, high = _common(table, MISMATCHES, slots, panel, pair, hits, count)
                for lane in range(pair, min(pair + 2 * LANES, n_lanes), LANES):
                    raw = _raw(table, low, load(panel, lane), block.rows, first + lane, column, block.doubt, spare)
                    _write(block, j * block.n_rows + first + lane, n_lanes - lane, narrow(block.out, raw), spare)
                    low = high
        for slot in range(1, n_slots + 1):
            slots[held[slot]] = 0


@inline
def _write(block: Block, place: int, count: int, raw: Any, spare: Any) -> None:
    values = (sqrt(raw) if block.root else raw) * block.factor * block.second_factor
    if count >= LANES:
        store(block.out, place, values)
    else:
        store(spare, 0, widen(values))
        for lane in range(count):
            block.out[place + lane] = spare[lane]


@kernel
def sizes(table: Sparse, begin: int, end: int, out: Any) -> None:
    for row in range(begin, end):
        out[row] = _direct(table, table.bounds[row], table.bounds[row + 1], 0, 0)


@kernel
def paired(table: Sparse, first: Any, second: Any, begin: int, end: int, doubt: float, spare: Any, out: Any) -> None:
    for pair in range(begin, end):
        row, column, common = first[pair], second[pair], splat(out, 0)
        i, j = table.bounds[row], table.bounds[column]
        while i < table.bounds[row + 1] and j < table.bounds[column + 1]:
            a, b = table.features[i], table.features[j]
            if a == b:
                common = _add_common(table, table.term, common, splat(out, table.values[i]), j)
            i, j = i + (a <= b), j + (b <= a)
        row_sizes = select(lane_numbers() == 0, splat(out, table.sizes[row]), np.inf)
        store(spare, 0, _raw(table, common, row_sizes, first, pair, column, doubt, spare))
        out[pair] = spare[0]
