"""DBSCAN's clusters: the components of the graph that joins items within a radius, which is never stored."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from gpuclust._engine.density.counts import grid_for, raw_limit
from gpuclust._engine.density.reducers import Components
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.nearest import lowest_key
from gpuclust._engine.sweep import box_tree
from gpuclust._engine.sweep.contract import NO_KEY
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs, within
from gpuclust._engine.sweep.sweep import Sweep
from gpuclust._engine.sweep.traits import FEW_FEATURES

FIRST_CELL = 256
"""The cells of the first round have this many rows. Every group of rows of a sweep must lie within one."""
LAST_CELL = 2**30


def components(items: Items, members: Array, radius: float) -> Array:
    """Returns for each of the ``members``, a mask, the lowest index in its component among them; else -1."""
    native = items.backend.np
    limit = raw_limit(items, radius)
    grid = grid_for(items, limit)
    if grid is not None and (on_grid := grid.components(members)) is not None:
        return on_grid
    pairs = within(items)
    if pairs.tree is not None and items.n_features <= FEW_FEATURES:  # The other rows cost less than a second tree.
        return _lowest_connected(pairs, pairs.by_row(members), limit)
    n_members = int(members.sum())
    if n_members == 0:
        return native.full(len(items), -1, np.int64)
    if n_members == len(items) or (pairs.tree is not None and 2 * n_members >= len(items)):
        return _lowest_connected(pairs, pairs.by_row(members), limit)
    indices = native.flatnonzero(members)
    lowest = native.full(len(items), -1, np.int64)
    lowest[indices] = indices.take(components(items.take(indices), native.ones(n_members, bool), radius))
    return lowest


def label_borders(items: Items, keys: Array, radius: float) -> Array:
    """Returns the keys, with each -1 replaced by the lowest other key within the radius, if there is one."""
    native = items.backend.np
    limit = raw_limit(items, radius)
    grid = grid_for(items, limit)
    if grid is not None and (on_grid := grid.label_borders(keys)) is not None:
        return on_grid
    pairs = within(items)
    keys = keys.copy() if pairs.tree is None else pairs.by_row(keys)
    lacks_key = keys < 0
    rows = native.flatnonzero(lacks_key)
    if 0 < len(rows) < len(items):
        if pairs.tree is None:
            keyed = native.flatnonzero(keys >= 0)
            columns, offered = pairs.columns.take(keyed), keys.take(keyed)
        else:
            columns, offered = pairs.columns, native.where(lacks_key, NO_KEY, keys)
        unlabelled = Pairs(pairs.rows.take(rows), columns, tree=pairs.tree)
        keys[rows] = lowest_key(unlabelled, offered, limit)
    return pairs.restored(keys)


def _lowest_connected(pairs: Pairs, members: Array, limit: float) -> Array:
    """Runs rounds over ever larger cells of the tree, in which a row sees the later columns that are new to its cell.

    Between rounds each box learns whether its members are all in one set. Such a box is skipped as a whole by the
    rows of that set, so a dense region costs little more than its number of rows.
    """
    backend = pairs.rows.backend
    native = backend.np
    n = len(pairs.rows)
    tree = pairs.tree
    sweep = Sweep(Components, Pairs(pairs.rows, pairs.columns, tree=tree))
    positions = native.arange(n, dtype=np.int32)
    keys = positions if tree is None else tree.order
    parents = sweep.padded(native.where(members, positions, -1), np.int32)
    for windows in _windows(sweep, [LAST_CELL] if tree is None else _cell_sizes(n, pairs.rows.n_features)):
        sweep.windows = windows
        ranges = None if tree is None else box_tree.ranges(backend, _find_roots(backend, parents, n), tree.size)
        sweep.run(Components(parents, keys, ranges, limit))
    roots = _find_roots(backend, parents, n)[:, 1]
    return pairs.restored(native.where(members, keys.take(roots), -1)).astype(np.int64)


def _windows(sweep: Sweep, cell_sizes: list[int]) -> Array:
    """``[round][group][2]``: from the end of a group's previous cell to that of its cell. Cells start at one row."""
    low_bits = sweep.upload(np.array(list(pairwise([1, *cell_sizes]))) - 1)[:, None]
    return (sweep.row_bounds[:-1, None] | low_bits) + 1


def _cell_sizes(n: int, n_features: int) -> list[int]:
    """With many features a round joins less, so the cells grow more slowly. The rates are guesses."""
    growth = 64 if n_features <= FEW_FEATURES else 8
    sizes = (FIRST_CELL * growth**power for power in range(8))
    return [*(size for size in sizes if size < n), LAST_CELL]


def _find_roots(backend: Backend, parents: Array, n: int) -> Array:
    """Returns (n, 2): each item's root twice, or ``NO_KEY`` and -1 if it is in no set. It also shortens the paths."""
    roots = backend.np.empty((n, 2), np.int32)
    if backend.is_gpu:
        from gpuclust._engine.device.cuda.launch import launch

        launch("density/roots.cu", "find_roots", n, parents, n, roots, T=np.dtype(np.float32))
    else:
        from gpuclust._engine.density.cpu.components import find_roots
        from gpuclust._engine.device.cpu.threads import in_ranges

        in_ranges(lambda begin, end: find_roots(parents, begin, end, roots), n, 1)
    return roots
