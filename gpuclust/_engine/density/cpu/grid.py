"""The compiled steps of ``density/grid.py``. Most work on the cells from ``begin`` to ``end``.

The grid is read strip by strip, so the cells that one strip has near a row are one run of *places* in the sorted rows.
Here a vector's lanes hold such a run, and not the rows that look at it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.density.cpu.components import root_of, unite
from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    bits,
    count_bits,
    fma,
    lane_numbers,
    load,
    lowest,
    minimum,
    select,
    splat,
)
from gpuclust._engine.device.structs import Int32s, Real, Reals
from gpuclust._engine.sweep.contract import NO_KEY

REACH = 2
"""No row within the radius is more than this many cells away, along either axis."""
STRIPS = (0, -1, 1, -2, 2)
"""The strips around a cell's own, the nearest first."""
N_STRIPS = len(STRIPS)


class Cells(NamedTuple):
    x: Reals  # [place], padded by a vector
    y: Reals
    rows: Int32s  # [place], rising within a cell
    starts: Int32s  # [cell]: its first place
    around: Int32s  # [cell][strip][2]: the first cell of that strip within reach, and the end of those
    limit: Real  # the squared radius


@kernel
def name_cells(data: Any, n: int, left: float, bottom: float, scale: float, width: int, shift: int, words: Any) -> None:
    """A row's word holds the name of its cell above its own number. Cells are named strip by strip."""
    for row in range(n):
        name = int((data[2 * row + 1] - bottom) * scale) * width + int((data[2 * row] - left) * scale)
        words[row] = name << shift | row


@kernel
def find_cells(words: Any, n: int, shift: int, names: Any, starts: Any) -> int:
    """Lists the cells in the sorted words, and returns their number."""
    count = 0
    previous = -1
    for place in range(n):
        name = words[place] >> shift
        names[count] = name
        starts[count] = place
        count += name != previous
        previous = name
    starts[count] = n
    return count


@kernel
def fill_cells(cells: Cells, begin: int, end: int, data: Any, words: Any, shift: int, names: Any, steps: Any) -> None:
    """Fetches the rows. ``around`` gets the number of cells whose name is below the cell's own plus each step."""
    for place in range(cells.starts[begin], cells.starts[end]):
        row = words[place] & ((1 << shift) - 1)
        cells.rows[place] = row
        cells.x[place] = data[2 * row]
        cells.y[place] = data[2 * row + 1]
    for cell in range(begin + 1, end):
        for bound in range(2 * N_STRIPS):
            slot = 2 * N_STRIPS * cell + bound
            other = int(cells.around[slot - 2 * N_STRIPS])
            n_below = LANES
            while n_below == LANES:
                n_below = count_bits(bits(load(names, other) < names[cell] + steps[bound]))
                other += n_below
            cells.around[slot] = other


@inline
def _cells_around(cells: Cells, cell: int, strip: int) -> tuple[int, int]:
    slot = 2 * (N_STRIPS * cell + strip)
    return int(cells.around[slot]), int(cells.around[slot + 1])


@inline
def _places_around(cells: Cells, cell: int, strip: int) -> tuple[int, int]:
    first, end = _cells_around(cells, cell, strip)
    return int(cells.starts[first]), int(cells.starts[end])


@inline
def _near(cells: Cells, x: Any, place: int, first: int, end: int) -> Any:
    """The lanes of the vector from place ``first`` that are before ``end`` and within the radius of ``place``."""
    across = load(x, first) - x[place]
    up = load(cells.y, first) - cells.y[place]
    return (fma(up, up, across * across) <= cells.limit) & (lane_numbers() < end - first)


@inline
def _allowance(cells: Cells, begin: int, end: int, pairs_per_row: int) -> int:
    return pairs_per_row * int(cells.starts[end] - cells.starts[begin])


@kernel
def count_neighbors(cells: Cells, begin: int, end: int, pairs_per_row: int, enough: int, counts: Any) -> bool:
    """Counts each row's neighbours, itself included, until they are ``enough``."""
    pairs_left = _allowance(cells, begin, end, pairs_per_row)
    for cell in range(begin, end):
        is_full = cells.starts[cell + 1] - cells.starts[cell] >= enough
        for place in range(cells.starts[cell], cells.starts[cell + 1]):
            count = enough if is_full else 0
            for strip in range(N_STRIPS):
                if count >= enough:
                    break
                first, stop = _places_around(cells, cell, strip)
                other = first
                while other < stop and count < enough:
                    count += count_bits(bits(_near(cells, cells.x, place, other, stop)))
                    other += LANES
                pairs_left -= min(other, stop) - first
            counts[cells.rows[place]] = count
            if pairs_left < 0:
                return False
    return True


@kernel
def begin_sets(cells: Cells, begin: int, end: int, members: Any, x: Any, parents: Any, keys: Any) -> None:
    """Makes each cell a set whose key is its lowest member. In ``x``, the rows that are no members are far away."""
    for cell in range(begin, end):
        key = NO_KEY
        for place in range(cells.starts[cell], cells.starts[cell + 1]):
            row = cells.rows[place]
            x[place] = cells.x[place] if members[row] else np.inf
            key = min(key, row if members[row] else NO_KEY)
        parents[cell] = cell
        keys[cell] = key


@kernel
def link_cells(
    cells: Cells, begin: int, end: int, pairs_per_row: int, strip: int, last_strip: int, x: Any, parents: Any, keys: Any
) -> bool:
    """Unites each cell with the earlier cells of some strips that have a member within the radius of one of its own."""
    pairs_left = _allowance(cells, begin, end, pairs_per_row)
    for cell in range(begin, end):
        if keys[cell] == NO_KEY:
            continue
        root = root_of(parents, cell)
        for each_strip in range(strip, last_strip + 1):
            first, stop = _cells_around(cells, cell, each_strip)
            for other in range(min(stop, cell) - 1, first - 1, -1):
                if keys[other] == NO_KEY or root_of(parents, other) == root:
                    continue
                for place in range(cells.starts[cell], cells.starts[cell + 1]):
                    if x[place] < np.inf and _reaches(cells, x, place, other):
                        root = unite(parents, keys, root, other)
                        break
                    pairs_left -= cells.starts[other + 1] - cells.starts[other]
                    if pairs_left < 0:
                        return False
    return True


@inline
def _reaches(cells: Cells, x: Any, place: int, cell: int) -> bool:
    other, stop = int(cells.starts[cell]), int(cells.starts[cell + 1])
    while other < stop and not bits(_near(cells, x, place, other, stop)):
        other += LANES
    return other < stop


@kernel
def name_sets(cells: Cells, begin: int, end: int, x: Any, parents: Any, keys: Any, lowest_rows: Any) -> None:
    for cell in range(begin, end):
        key = keys[root_of(parents, cell)]
        for place in range(cells.starts[cell], cells.starts[cell + 1]):
            lowest_rows[cells.rows[place]] = key if x[place] < np.inf else -1


@kernel
def offer_keys(cells: Cells, begin: int, end: int, keys: Any, offered: Any) -> None:
    for place in range(cells.starts[begin], cells.starts[end]):
        key = keys[cells.rows[place]]
        offered[place] = NO_KEY if key < 0 else key


@kernel
def label_borders(cells: Cells, begin: int, end: int, pairs_per_row: int, offered: Any, labels: Any) -> bool:
    """Gives each row that offers no key the lowest that is offered within the radius, or -1."""
    pairs_left = _allowance(cells, begin, end, pairs_per_row)
    for cell in range(begin, end):
        for place in range(cells.starts[cell], cells.starts[cell + 1]):
            if offered[place] != NO_KEY:
                continue
            best = splat(offered, NO_KEY)
            for strip in range(N_STRIPS):
                first, stop = _places_around(cells, cell, strip)
                for other in range(first, stop, LANES):
                    best = select(_near(cells, cells.x, place, other, stop), minimum(best, load(offered, other)), best)
                pairs_left -= stop - first
            key = lowest(best)
            labels[cells.rows[place]] = -1 if key == NO_KEY else key
            if pairs_left < 0:
                return False
    return True
