"""Distances between sparse rows, as in ``kernels/sparse/sparse.cuh``.

A panel holds a feature that many of its rows store as a dense line, which an entry of a column meets on the lanes, and
a rarer one as a list. Both add to the same sums in the same order, so the choice changes no result.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel, subroutine
from gpuclust._engine.device.cpu.lanes import (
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
    prefetch,
    scalar_fma,
    select,
    splat,
    sqrt,
    store,
    widen,
)
from gpuclust._engine.device.structs import Doubles, Int32s
from gpuclust._engine.sparse.table import GAPS, MISMATCHES, SQUARES, Block, Sparse
from gpuclust._engine.sweep.cpu.metrics import finish


class Panel(NamedTuple):
    """One thread's work space, for up to ``height`` rows at a time."""

    spans: Int32s  # [feature][2]: where its list begins and ends, or its line and -1; zero between panels
    held: Int32s  # the features of these rows
    lines: Doubles  # [line][height]
    places: Int32s  # the lists: a row's place in the panel,
    values: Doubles  # and its value
    sizes: Doubles  # [height]; inf past the last row
    common: Doubles  # [height]; zero between columns
    hits: Int32s  # [hit][3]: the span of a feature that a column has too, and which of its entries that is
    spare: Doubles  # [lane], then a count of the entries that direct differences have read
    height: int
    line_from: int  # a feature of this many rows gets a line


@inline
def add_common(term: int, common: float, a: float, b: float, weight: float) -> float:
    """Adds what two values of one feature have in common."""
    if term == SQUARES:
        return scalar_fma(a, b, common)
    if term == GAPS:
        return common + abs(min(max(a, min(b, 0.0)), max(b, 0.0)))
    return scalar_fma(1.0 if a == b else 0.5, weight, common)


@inline
def _add_line(term: int, common: Any, a: Any, b: float, weight: float) -> Any:
    """The same on lanes, where a zero adds exactly nothing."""
    if term == SQUARES:
        return fma(a, b, common)
    if term == GAPS:
        return common + absolute(minimum(maximum(a, min(b, 0.0)), max(b, 0.0)))
    return fma(select(a == b, 1.0, select(a != 0, splat(a, 0.5), 0.0)), weight, common)


@inline
def _weight(table: Sparse, term: int, entry: int) -> float:
    return table.counting.weights[table.features[entry]] if term == MISMATCHES else 1.0


@subroutine
def direct(table: Sparse, i: int, end_i: int, j: int, end_j: int) -> float:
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
            lane = lowest_bit(lanes)
            lanes = lanes & (lanes - 1)
            row = rows[at + lane]
            bounds = table.bounds
            spare[lane] = direct(table, bounds[row], bounds[row + 1], bounds[column], bounds[column + 1])
            spare[LANES] += bounds[row + 1] - bounds[row]
        raw = load(spare, 0)
    return raw / table.counting.total if table.term == MISMATCHES else raw


@inline
def _load_panel(table: Sparse, rows: Any, first: int, count: int, panel: Panel) -> int:
    """Fills the panel with ``count`` rows, and returns the number of their features."""
    spans = panel.spans
    n_held = 0
    n_lines = 0
    n_listed = 0
    for place in range(panel.height):
        panel.sizes[place] = table.sizes[rows[first + place]] if place < count else np.inf
    for place in range(count):
        for entry in range(table.bounds[rows[first + place]], table.bounds[rows[first + place] + 1]):
            feature = panel.held[n_held] = table.features[entry]
            n_held += spans[2 * feature + 1] == 0
            spans[2 * feature + 1] += 1
    for number in range(n_held):
        at = 2 * panel.held[number]
        if spans[at + 1] < panel.line_from:
            spans[at], spans[at + 1], n_listed = n_listed, n_listed, n_listed + spans[at + 1]
        else:
            spans[at], spans[at + 1], n_lines = n_lines, -1, n_lines + 1
    for place in range(0, n_lines * panel.height, LANES):
        store(panel.lines, place, 0.0)
    for place in range(count):
        for entry in range(table.bounds[rows[first + place]], table.bounds[rows[first + place] + 1]):
            at = 2 * table.features[entry]
            if spans[at + 1] < 0:
                panel.lines[spans[at] * panel.height + place] = table.values[entry]
            else:
                panel.places[spans[at + 1]] = place
                panel.values[spans[at + 1]] = table.values[entry]
                spans[at + 1] += 1
    return n_held


@inline
def _meet(table: Sparse, term: int, column: int, panel: Panel) -> None:
    """Sums what each row of the panel has in common with the column."""
    first = table.bounds[column]
    hits = panel.hits
    common = panel.common
    count = 0
    for entry in range(first, table.bounds[column + 1]):  # without a branch, so that the cache misses overlap
        begin, end = panel.spans[2 * table.features[entry]], panel.spans[2 * table.features[entry] + 1]
        hits[count], hits[count + 1], hits[count + 2] = begin, end, entry - first
        count += 3 * (end != 0)
        prefetch(panel.places, begin)
        prefetch(panel.values, begin)
    for hit in range(0, count, 3):
        begin = hits[hit]
        end = hits[hit + 1]
        entry = first + hits[hit + 2]
        b = table.values[entry]
        weight = _weight(table, term, entry)
        for at in range(begin, end):
            common[panel.places[at]] = add_common(term, common[panel.places[at]], panel.values[at], b, weight)
        if end < 0:
            for place in range(0, panel.height, LANES):
                line = load(panel.lines, begin * panel.height + place)
                store(common, place, _add_line(term, load(common, place), line, b, weight))


@kernel
def fill(table: Sparse, block: Block, panel: Panel, first: int, count: int, begin: int, end: int, limit: int) -> int:
    """Fills the block for one panel of rows, and returns the column that it got to.

    It stops early, so that Ctrl-C is heard, once direct differences have read ``limit`` entries.
    """
    n_held = _load_panel(table, block.rows, first, count, panel)
    j = begin
    panel.spare[LANES] = 0
    while j < end and panel.spare[LANES] <= limit:
        column = block.columns[j]
        if table.term == SQUARES:  # constants, so that no loop has to ask
            _meet(table, SQUARES, column, panel)
        elif table.term == GAPS:
            _meet(table, GAPS, column, panel)
        else:
            _meet(table, MISMATCHES, column, panel)
        for place in range(0, count, LANES):
            common = load(panel.common, place)
            sizes = load(panel.sizes, place)
            store(panel.common, place, 0.0)
            raw = _raw(table, common, sizes, block.rows, first + place, column, block.doubt, panel.spare)
            _write(block, j * block.n_rows + first + place, count - place, narrow(block.out, raw), panel.spare)
        j += 1
    for number in range(n_held):
        panel.spans[2 * panel.held[number]] = panel.spans[2 * panel.held[number] + 1] = 0
    return j


@inline
def _write(block: Block, place: int, count: int, raw: Any, spare: Any) -> None:
    """Finishes the raw distances and writes the first ``count`` lanes."""
    values = (sqrt(raw) if block.root else raw) * block.factor * block.second_factor
    if count >= LANES:
        store(block.out, place, values)
    else:
        store(spare, 0, widen(values))
        for lane in range(count):
            block.out[place + lane] = spare[lane]


@kernel
def sizes(table: Sparse, begin: int, end: int, out: Any) -> None:
    """Writes each row's distance from the empty row."""
    for row in range(begin, end):
        out[row] = direct(table, table.bounds[row], table.bounds[row + 1], 0, 0)


@kernel
def paired(table: Sparse, first: Any, second: Any, begin: int, end: int, doubt: float, spare: Any, out: Any) -> None:
    """Writes the raw distances of listed pairs, with the bits that ``fill`` gives."""
    for pair in range(begin, end):
        row = first[pair]
        column = second[pair]
        common = 0.0
        i, j = table.bounds[row], table.bounds[column]
        while i < table.bounds[row + 1] and j < table.bounds[column + 1]:
            a, b = table.features[i], table.features[j]
            if a == b:
                common = add_common(table.term, common, table.values[i], table.values[j], _weight(table, table.term, j))
            i, j = i + (a <= b), j + (b <= a)
        row_sizes = select(lane_numbers() == 0, splat(out, table.sizes[row]), np.inf)
        store(spare, 0, _raw(table, splat(out, common), row_sizes, first, pair, column, doubt, spare))
        out[pair] = spare[0]
