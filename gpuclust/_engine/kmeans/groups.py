"""Packs dense rows into the groups that one warp, or a few vectors, assign together."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.kmeans.structs import Groups, Steps
from gpuclust._engine.sweep.items import Items


class CellOrder(NamedTuple):
    """An order in which nearby rows are adjacent. Group g takes the rows ``order[bounds[g] : bounds[g + 1]]``."""

    order: Array
    bounds: Array


def in_given_order(items: Items, steps: Steps) -> Groups:
    """Packs the rows as they come. The result is kept, so that the seeding, the rounds and all restarts share it."""
    unused = items.backend.np.empty(1, np.int64)
    n_groups = ceil_div(len(items), steps.group_size)
    return items.remember("groups", lambda: _packed(items, steps, CellOrder(unused, unused), n_groups, ordered=False))


def by_cell(items: Items, steps: Steps, cells: CellOrder) -> Groups:
    """Packs nearby rows together, and finds the box around each group."""
    return _packed(items, steps, cells, len(cells.bounds) - 1, ordered=True)


def _packed(items: Items, steps: Steps, cells: CellOrder, n_groups: int, *, ordered: bool) -> Groups:
    native = items.backend.np
    n_rows, n_features = items.data.shape
    n_slots = n_groups * steps.group_size
    groups = Groups(
        values=steps.empty(n_slots * n_features),
        boxes=native.empty(2 * n_groups * n_features if ordered else 1, items.dtype),
        rows=native.empty(n_slots, np.int32),
        slots=native.empty(n_rows, np.int32),
        n_rows=n_rows,
        n_features=n_features,
        n_groups=n_groups,
        ordered=int(ordered),
    )
    steps.pack(cells.order, cells.bounds, groups)
    return groups
