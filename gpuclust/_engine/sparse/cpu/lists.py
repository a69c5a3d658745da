"""Distances from one sparse row at a time, through the lists of the columns that store each of its features.

Columns that share nothing with the row are never visited. The sums are those of ``table.py`` in the same order, so
they have the same bits. The table's term is ``SQUARES`` or ``GAPS``, without a formula.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import prefetch
from gpuclust._engine.device.structs import Doubles, Int32s, Reals
from gpuclust._engine.sparse.cpu.distances import add_common, direct
from gpuclust._engine.sparse.table import GAPS, SQUARES, Postings, Sparse


class Columns(NamedTuple):
    """The columns of a search: their entries by feature, and their positions and sizes in the table."""

    postings: Postings
    positions: Int32s
    sizes: Doubles
    length: int
    doubt: float


class Search(NamedTuple):
    """A column that shares nothing with a row is the nearer the smaller it is, so those are tried by size."""

    rows: Int32s
    own: Int32s  # the column that a row is itself, or -1
    by_size: Int32s  # the columns by size, then by number
    larger: Int32s  # for each place in that order, the first with a larger size
    k: int


class SearchScratch(NamedTuple):
    """One thread's work space. It starts as zeros."""

    common: Doubles  # [column]
    marks: Int32s  # [column]: one more than the last row that met it
    met: Int32s  # the columns that the current row has met
    found: Reals  # their raw distances, rounded to the precision of the result


@inline
def _raw(table: Sparse, row: int, columns: Columns, column: int, common: float) -> float:
    """Returns the raw distance from the common part, or from direct differences where that would cancel."""
    both = table.sizes[row] + columns.sizes[column]
    other = columns.positions[column]
    if both - 2 * common < both * columns.doubt:
        return direct(table, table.bounds[row], table.bounds[row + 1], table.bounds[other], table.bounds[other + 1])
    return both - 2 * common


@kernel
def squares(table: Sparse, row: int, columns: Columns, out: Any) -> None:
    """The raw distance to every column, into zeros."""
    postings = columns.postings
    for entry in range(table.bounds[row], table.bounds[row + 1]):
        feature = table.features[entry]
        value = table.values[entry]
        for at in range(postings.bounds[feature], postings.bounds[feature + 1]):
            out[postings.items[at]] = add_common(SQUARES, out[postings.items[at]], value, postings.values[at], 1.0)
    for column in range(columns.length):
        out[column] = _raw(table, row, columns, column, out[column])


@inline
def _meet(table: Sparse, term: int, row: int, postings: Postings, mark: int, marks: Any, common: Any, met: Any) -> int:
    """Sums what the row has in common with other columns, and marks, lists and counts those."""
    for entry in range(table.bounds[row], table.bounds[row + 1]):
        prefetch(postings.items, postings.bounds[table.features[entry]])
        prefetch(postings.values, postings.bounds[table.features[entry]])
    n_met = 0
    for entry in range(table.bounds[row], table.bounds[row + 1]):
        feature = table.features[entry]
        value = table.values[entry]
        for at in range(postings.bounds[feature], postings.bounds[feature + 1]):
            column = postings.items[at]
            common[column] = add_common(term, common[column], value, postings.values[at], 1.0)
            met[n_met] = column
            n_met += marks[column] != mark
            marks[column] = mark
    return n_met


@inline
def _offer(raws: Any, keys: Any, first: int, last: int, raw: Any, key: int) -> bool:
    """Whether the column enters the sorted list. Ties go to the lower key."""
    place = last + 1
    while place > first and (raw < raws[place - 1] or (raw == raws[place - 1] and key < keys[place - 1])):
        place -= 1
        if place < last:
            raws[place + 1] = raws[place]
            keys[place + 1] = keys[place]
    if place <= last:
        raws[place] = raw
        keys[place] = key
    return place <= last


@inline
def _shortlisted(raws: Any, keys: Any, count: int, k: int) -> int:
    """Keeps those that may be among the k lowest, without a branch. None is above the minima of k separate parts."""
    length = count // k
    if length < 2:
        return count
    bound = 0.0
    for run in range(k):
        lowest = raws[run]
        for place in range(run + k, length * k, k):
            lowest = min(lowest, raws[place])
        bound = max(bound, lowest)
    kept = 0
    for place in range(count):
        raw = raws[place]
        raws[kept] = raw
        keys[kept] = keys[place]
        kept += raw <= bound
    return kept


@kernel
def k_nearest(
    table: Sparse, columns: Columns, search: Search, begin: int, end: int, scratch: SearchScratch, raws: Any, keys: Any
) -> None:
    """Writes the sorted neighbours of some rows: first from the columns that share a feature, then from the rest."""
    common, marks, met, found = scratch
    for item in range(begin, end):
        row = search.rows[item]
        first = item * search.k
        last = (item + 1) * search.k - 1
        mark = item + 1
        for place in range(first, last + 1):
            raws[place] = np.inf
            keys[place] = columns.length
        own = search.own[item]
        if table.term == SQUARES:  # constants, so that no loop has to ask
            n_met = _meet(table, SQUARES, row, columns.postings, mark, marks, common, met)
        else:
            n_met = _meet(table, GAPS, row, columns.postings, mark, marks, common, met)
        for place in range(n_met):
            column = met[place]
            raw = _raw(table, row, columns, column, common[column])
            found[place] = np.inf if column == own else raw
            common[column] = 0.0
        for place in range(_shortlisted(found, met, n_met, search.k)):
            if met[place] != own:
                _offer(raws, keys, first, last, found[place], met[place])
        place = 0
        while place < columns.length:
            column = search.by_size[place]
            found[0] = table.sizes[row] + columns.sizes[column]
            raw = found[0]
            if raw > raws[last]:
                break
            passed = marks[column] == mark or column == own or _offer(raws, keys, first, last, raw, column)
            place = place + 1 if passed else search.larger[place]
