"""The heaviest one-to-one matching in a sparse table of counts, by the Hungarian method (Kuhn 1955).

Rows join the matching one at a time, each along a shortest augmenting path, and may stay unmatched. A search costs
only as much as the cells that it visits. SciPy's sparse solver resets every column for each row, which takes time
quadratic in the number of classes.

Every row and column has a price, and a cell's *slack* is the sum of its two prices minus its count. No slack is
negative, matched cells have none, and whatever is unmatched has the price 0. That proves the matching optimal.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel, marshal
from gpuclust._engine.device.structs import Int64s

UNMATCHED = -1
UNREACHED = 2**62
STEPS_PER_CALL = 10_000_000
"""Compiled code returns after this many steps, so that Python can see Ctrl-C. It is a guess at a tenth of a second."""


class NonzeroCells(NamedTuple):
    """Row i has the cells from ``bounds[i]`` up to ``bounds[i + 1]``."""

    bounds: Int64s
    columns: Int64s
    counts: Int64s


class Matching(NamedTuple):
    column_of: Int64s
    row_of: Int64s
    row_prices: Int64s
    column_prices: Int64s


class Search(NamedTuple):
    """The work space of one search, which leaves every distance at ``UNREACHED`` again."""

    distances: Int64s  # For each column, the least total slack on a path to it.
    parents: Int64s  # For each column, the row before it on that path.
    reached: Int64s  # The columns that have a distance.
    queue: Int64s  # The columns whose distance is final, nearest first.


def heaviest_matching(rows: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> int:
    """Returns the largest total of cells of which no two share a row or a column. The cells are sorted by row."""
    n_rows = int(rows[-1]) + 1
    n_columns = int(columns.max()) + 1
    cells = NonzeroCells(np.searchsorted(rows, np.arange(n_rows + 1)), columns, counts)
    matching = Matching(
        column_of=np.full(n_rows, UNMATCHED),
        row_of=np.full(n_columns, UNMATCHED),
        row_prices=np.zeros(n_rows, np.int64),
        column_prices=np.zeros(n_columns, np.int64),
    )
    search = Search(*np.full((len(Search._fields), n_columns), UNREACHED))
    structs = [marshal(struct, np.dtype(np.float64)) for struct in (cells, matching, search)]
    next_row = 0
    while next_row < n_rows:
        next_row = _add_rows(*structs, next_row, n_rows)
    return int(counts[matching.column_of[rows] == columns].sum())


@kernel
def _add_rows(cells: NonzeroCells, matching: Matching, search: Search, row: int, n_rows: int) -> int:
    """Adds rows from ``row`` on for a while, and returns the first that is left."""
    n_steps = 0
    while row < n_rows and n_steps < STEPS_PER_CALL:
        for cell in range(cells.bounds[row], cells.bounds[row + 1]):
            gain = cells.counts[cell] - matching.column_prices[cells.columns[cell]]
            matching.row_prices[row] = max(matching.row_prices[row], gain)
        n_steps += _add_row(cells, matching, search, row)
        row += 1
    return row


@inline
def _add_row(cells: NonzeroCells, matching: Matching, search: Search, root: int) -> int:
    """Runs Dijkstra's search from a new row, augments the matching, and returns the number of steps.

    A path ends in a free column, or in a row that gives up its column at the cost of its price.
    """
    n_steps = n_reached = n_queued = n_scanned = 0
    shortest = UNREACHED
    last_row = root
    last_column = UNMATCHED
    row = root
    level = 0  # The distance of `row`.
    while True:
        leaving = level + matching.row_prices[row]
        if leaving < shortest:
            shortest = leaving
            last_row = row
            last_column = UNMATCHED
        for cell in range(cells.bounds[row], cells.bounds[row + 1]):
            n_steps += 1
            column = cells.columns[cell]
            distance = leaving + matching.column_prices[column] - cells.counts[cell]
            if distance >= min(shortest, search.distances[column]):
                continue
            if matching.row_of[column] == UNMATCHED:
                shortest = distance
                last_row = row
                last_column = column
                continue
            if search.distances[column] == UNREACHED:
                search.reached[n_reached] = column
                n_reached += 1
            search.distances[column] = distance
            search.parents[column] = row
            if distance == level:
                search.queue[n_queued] = column
                n_queued += 1
        if n_scanned == n_queued:
            level, n_queued = _queue_next_level(search, level, n_reached, n_queued)
            n_steps += n_reached
        if level >= shortest:
            break
        row = matching.row_of[search.queue[n_scanned]]
        n_scanned += 1

    _reprice(matching, search, root, shortest, n_scanned)
    _augment(matching, search, last_row, last_column)
    for place in range(n_reached):
        search.distances[search.reached[place]] = UNREACHED
    return n_steps


@inline
def _queue_next_level(search: Search, level: int, n_reached: int, n_queued: int) -> tuple[int, int]:
    """Queues the nearest columns beyond ``level``. Returns their distance and the new length of the queue."""
    next_level = UNREACHED
    for place in range(n_reached):
        distance = search.distances[search.reached[place]]
        if level < distance < next_level:
            next_level = distance
    for place in range(n_reached):
        if search.distances[search.reached[place]] == next_level:
            search.queue[n_queued] = search.reached[place]
            n_queued += 1
    return next_level, n_queued


@inline
def _reprice(matching: Matching, search: Search, root: int, shortest: int, n_scanned: int) -> None:
    """Takes the slack out of the shortest path, and makes no other slack negative."""
    matching.row_prices[root] -= shortest
    for place in range(n_scanned):
        column = search.queue[place]
        change = shortest - search.distances[column]
        matching.column_prices[column] += change
        matching.row_prices[matching.row_of[column]] -= change


@inline
def _augment(matching: Matching, search: Search, row: int, column: int) -> None:
    """Walks back from the end of the path. Each row takes the column that the row after it gave up."""
    while True:
        given_up = matching.column_of[row]
        matching.column_of[row] = column
        if column != UNMATCHED:
            matching.row_of[column] = row
        if given_up == UNMATCHED:  # Only the root had no column.
            return
        column = given_up
        row = search.parents[column]
