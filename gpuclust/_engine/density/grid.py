"""DBSCAN's three steps for points in the plane, on a grid of square cells (Gunawan, 2013). Only the CPU takes it.

Any two rows of a cell are within the radius. So a cell with enough rows is core as a whole, and one pair of rows
links two cells. The other pairs are measured with the bits of a sweep, so both routes give the same result.

Two crowded cells that are just out of each other's reach would cost all of their pairs. Each step therefore has an
allowance of pairs. It returns None if that runs out, and the box tree takes over.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._engine.density.cpu import grid as steps
from gpuclust._engine.density.cpu.grid import REACH, STRIPS, Cells
from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.contract import NO_KEY, WIDEST_VECTOR
from gpuclust._engine.sweep.items import Items

SIDE = 0.7
"""A cell's side over the radius. Its diagonal is then 1% short of the radius, which is far more than any rounding."""
SMALLEST_LIMIT = 1e-30
"""Below this squared radius, a square that matters could underflow in float32."""
MOST_CELLS_ACROSS = 2**31
"""Up to here, float64 finds a row's place to a millionth of a cell."""
PIECE = 2**12
"""The cells that a thread takes at a time."""
PAIRS_PER_ROW = 2**10
"""The allowance of a step. It is a rule of thumb for the pairs that take as long as a row does with the box tree."""


class Grid:
    """The rows sorted by their cell. Only cells that hold a row are kept."""

    def __init__(self, items: Items, limit: float, corner: np.ndarray, side: float, width: int) -> None:
        n = len(items)
        self.items = items
        # A cell's *name* is its strip times the width, plus its place in the strip. Sorting the *words*, which hold a
        # row's cell above its number, sorts the rows by cell.
        row_bits = n.bit_length()
        words = np.empty(n, np.int64)
        steps.name_cells(items.data, n, float(corner[0]), float(corner[1]), 1 / side, width, row_bits, words)
        words.sort()
        names = np.empty(n + WIDEST_VECTOR, np.int64)
        starts = np.empty(n + 1, np.int32)
        self.n_cells = steps.find_cells(words, n, row_bits, names, starts)
        names[self.n_cells : self.n_cells + WIDEST_VECTOR] = np.iinfo(np.int64).max

        # A piece finds each cell's neighbours from those of the cell before, so its first cell is given them.
        shifts = (width * np.array(STRIPS)[:, None] + [-REACH, REACH + 1]).ravel()
        around = np.empty((self.n_cells, len(shifts)), np.int32)
        around[::PIECE] = np.searchsorted(names[: self.n_cells], names[: self.n_cells : PIECE, None] + shifts)
        x, y = np.zeros((2, n + WIDEST_VECTOR), items.dtype)
        self.cells = marshal(Cells(x, y, np.empty(n, np.int32), starts, around, limit), items.dtype)
        self._each_piece(steps.fill_cells, items.data, words, row_bits, names, shifts)

    def is_core(self, least: float) -> Array | None:
        """As ``counts.is_core`` without weights."""
        counts = np.empty(len(self.items), np.int32)
        enough = math.ceil(min(least, len(self.items) + 1))
        return counts >= enough if self._within_allowance(steps.count_neighbors, enough, counts) else None

    def components(self, members: Array) -> Array | None:
        """As ``components.components``."""
        n = len(self.items)
        x = np.zeros(n + WIDEST_VECTOR, self.items.dtype)
        parents, keys = np.empty((2, self.n_cells), np.int32)
        self._each_piece(steps.begin_sets, members.astype(np.int32), x, parents, keys)
        # Near cells go first. They nearly always link, and most of the far ones are then in one set already.
        # A cell looks only at earlier cells, so the strips above its own are left out.
        for first_strip, last_strip in (0, -1), (-2, -2):
            strips = STRIPS.index(first_strip), STRIPS.index(last_strip)
            if not self._within_allowance(steps.link_cells, *strips, x, parents, keys):
                return None
        lowest = np.empty(n, np.int64)
        self._each_piece(steps.name_sets, x, parents, keys, lowest)
        return lowest

    def label_borders(self, keys: Array) -> Array | None:
        """As ``components.label_borders``."""
        offered = np.full(len(keys) + WIDEST_VECTOR, NO_KEY, np.int32)
        labels = keys.astype(np.int64)
        self._each_piece(steps.offer_keys, labels, offered)
        return labels if self._within_allowance(steps.label_borders, offered, labels) else None

    def _each_piece(self, step: Callable[..., Any], *args: Any) -> list[Any]:
        def run(begin: int) -> Any:
            return step(self.cells, begin, min(begin + PIECE, self.n_cells), *args)

        return self.items.backend.map(run, range(0, self.n_cells, PIECE))

    def _within_allowance(self, step: Callable[..., bool], *args: Any) -> bool:
        """Runs a step that measures pairs, and tells whether it finished."""
        return all(self._each_piece(step, PAIRS_PER_ROW, *args))


def laid_over(items: Items, limit: float) -> Grid | None:
    """Returns the grid for this squared radius, or None if the numbers of its cells would not fit."""
    if limit < SMALLEST_LIMIT:
        return None
    side = SIDE * math.sqrt(limit)
    extent = items.extent
    across, up = (float(high - low) / side + 1 for low, high in zip(extent.low, extent.high, strict=True))
    if max(across, up) > MOST_CELLS_ACROSS:
        return None
    width = math.ceil(across) + REACH  # The spare cells keep a strip's end out of reach of the next strip's start.
    largest_word = (width * math.ceil(up)) << len(items).bit_length()
    if largest_word > 2**62:
        return None
    return Grid(items, limit, extent.low, side, width)
