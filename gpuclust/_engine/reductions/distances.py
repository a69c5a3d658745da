"""The ``distances`` reduction: a block of the matrix."""

from __future__ import annotations

import dataclasses

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.reducers import Distances
from gpuclust._engine.sweep.contract import OMIT_DIAGONAL, OMIT_LOWER, OMIT_NOTHING
from gpuclust._engine.sweep.dot_product_bounds import is_wide
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.matrix import MatrixItems
from gpuclust._engine.sweep.metrics import SYMMETRIC, Lookup
from gpuclust._engine.sweep.pairs import Pairs
from gpuclust._engine.sweep.sweep import Sweep

TABLE_ROWS = 2048
"""With up to this many rows, dot-product bounds gain little: the CPU does not take them for fewer columns."""
TABLE_FEATURES = 256
"""From this many features on, measuring a distance costs many times more than reading it."""
MIRRORED_FEATURES = 8
"""From this many features on, the simulated card takes longer to measure a distance than to store it."""


def distances(rows: Items, columns: Items | None = None) -> Array:
    """Returns the (rows, columns) true distances. Without ``columns`` they are among the rows, with a zero diagonal."""
    if columns is not None:
        omit = OMIT_NOTHING
    elif _mirroring_pays(rows):
        omit = OMIT_LOWER
    else:
        omit = OMIT_DIAGONAL
    columns = rows if columns is None else columns
    out = rows.distances_without_sweep(columns)
    if out is not None:
        if omit != OMIT_NOTHING:
            rows.backend.np.fill_diagonal(out, 0)
        return out
    # A sweep's rows lie side by side in its lanes, so they must be the result's columns.
    sweep = Sweep(Distances, Pairs(columns.transposed(), rows, omit))
    matrix = sweep.np.empty((len(rows), len(columns)), rows.dtype)
    mirrored, has_factors = omit == OMIT_LOWER, rows.factors != (1, 1)
    sweep.run(Distances(matrix, *rows.factors, int(rows.root), int(mirrored), int(has_factors)))
    return matrix


def _mirroring_pays(items: Items) -> bool:
    """Whether storing a distance twice costs less than measuring it twice."""
    # A card stores the mirror image in whole sectors only if every line of the matrix is aligned.
    suits_a_card = items.is_norm and items.n_features >= MIRRORED_FEATURES and len(items) % 4 == 0
    return is_wide(items) or (items.backend.is_gpu and suits_a_card)


def table_fits(items: Items) -> bool:
    """Whether the matrix of all distances fits half of the budget."""
    return len(items) ** 2 * items.dtype.itemsize <= items.backend.table_room(1 / 2)


def as_table(items: Items) -> Items:
    """Returns items with the same raw distances, bit for bit, which are measured once and then read from a matrix."""
    n = len(items)
    backend = items.backend
    raws = distances(dataclasses.replace(items, root=False, factors=(1.0, 1.0)))
    positions = backend.np.arange(n, dtype=np.int32)[:, None]
    lookup = Lookup(raws.ravel(), origin=0, row_stride=n, column_stride=1, scale=1.0, layout=SYMMETRIC)
    return MatrixItems(backend, lookup, positions, items.dtype, items.root, items.factors, items.ceiling)


def tabulated(items: Items) -> Items:
    """Prepares items for several passes: a few very wide rows become a table, and others stay as they are."""
    pays = len(items) <= TABLE_ROWS and is_wide(items) and items.n_features >= TABLE_FEATURES
    return items.remember("_table", lambda: as_table(items)) if pays and table_fits(items) else items
