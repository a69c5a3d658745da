"""The reductions that measure new rows against the rows of a density model."""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.nearest import raw_k_nearest
from gpuclust._engine.reductions.reducers import ANY, Nearest
from gpuclust._engine.sweep.contract import NO_KEY
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs, between
from gpuclust._engine.sweep.sweep import Sweep


def neighbor_lists(rows: Items, columns: Items, k: int) -> tuple[Array, Array]:
    """Returns float64 distances and int64 indices of the k nearest columns, sorted. Gaps hold inf and -1."""
    pairs = between(rows, columns)
    raws, keys = map(pairs.restored, raw_k_nearest(pairs, k))
    return _finished(rows, raws, keys), rows.backend.np.where(keys == NO_KEY, -1, keys.astype(np.int64))


def group_distances(rows: Items, columns: Items, bounds: np.ndarray) -> Array:
    """Returns ``[row][run]``: the float64 distance to the nearest column of each run between the host ``bounds``.

    ``Nearest`` keeps one result for each slice of the columns, so here each run is made a slice.
    """
    sweep = Sweep(Nearest, Pairs(rows, columns))
    sweep.column_bounds = sweep.upload(bounds)
    search = Nearest(
        keys=sweep.padded(sweep.np.zeros(len(columns), np.int32), np.int32),
        row_tags=None,
        column_tags=None,
        key_ranges=None,
        tag_ranges=None,
        best=sweep.per_slice(np.inf, sweep.dtype),
        best_keys=sweep.per_slice(NO_KEY, np.int32),
        radius=float(np.finfo(sweep.dtype).max),
        rule=ANY,
        flat=0,
    )
    sweep.run(search)
    return sweep.np.ascontiguousarray(_finished(rows, search.best, search.best_keys)[:, : len(rows)].T)


def _finished(items: Items, raws: Array, keys: Array) -> Array:
    """The distances are rounded in the working precision, as the core distances that they are compared with were."""
    return items.finish(items.backend.np.where(keys == NO_KEY, np.inf, raws)).astype(np.float64, copy=False)
