"""The ``distances`` reduction: a block of the matrix."""

from __future__ import annotations

import dataclasses

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.reducers import Distances
from gpuclust._engine.sparse import table as sparse
from gpuclust._engine.sweep.contract import OMIT_DIAGONAL, OMIT_LOWER, OMIT_NOTHING
from gpuclust._engine.sweep.dot_product_bounds import is_wide
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import DIRECTED, SYMMETRIC, Blocks, Lookup, Sparse
from gpuclust._engine.sweep.pairs import Pairs
from gpuclust._engine.sweep.sweep import Sweep

TABLE_ROWS, TABLE_FEATURES = 2048, 256
"""Up to these rows products gain little, and from these features a distance costs many times more than reading one."""


def distances(rows: Items, columns: Items | None = None) -> Array:
    """True distances, (rows, columns). Without ``columns``, among the rows, with a zero diagonal."""
    omit = OMIT_DIAGONAL if columns is None else OMIT_NOTHING
    if columns is None and is_wide(rows):  # a second store then costs less than a second distance
        omit = OMIT_LOWER
    columns = rows if columns is None else columns
    if isinstance(rows.metric, Sparse):  # the block is the result
        out = sparse.filled(columns, rows, rows.backend.np.empty(len(rows) * len(columns), rows.dtype), finished=True)
        if omit:
            rows.backend.np.fill_diagonal(out, 0)
        return out
    # A sweep's rows lie side by side in its lanes, so they must be the result's columns.
    sweep = Sweep(Distances, Pairs(transposed(columns), rows, omit))
    out = sweep.np.empty((len(rows), len(columns)), rows.dtype)
    sweep.run(Distances(out, *rows.factors, root=int(rows.root), mirrored=int(omit == OMIT_LOWER)))
    return out


def table_fits(items: Items) -> bool:
    return len(items) ** 2 * items.dtype.itemsize <= items.backend.table_room(1 / 2)


def as_table(items: Items) -> Items:
    """The same raw distances, bit for bit, measured once and then read from a matrix."""
    n, backend = len(items), items.backend
    raws = distances(dataclasses.replace(items, root=False, factors=(1.0, 1.0)))
    positions = backend.np.arange(n, dtype=np.int32)[:, None]
    return dataclasses.replace(items, metric=Lookup(raws.ravel(), 0, n, 1, 1.0, SYMMETRIC), data=positions)


def tabulated(items: Items) -> Items:
    """For several passes of comparisons: a few very wide rows as a table, and other items as they are."""
    pays = len(items) <= TABLE_ROWS and is_wide(items) and items.n_features >= TABLE_FEATURES
    return items.remember("_table", lambda: as_table(items)) if pays and table_fits(items) else items


def in_full(items: Items) -> Items:
    """Reads both halves of a symmetric matrix, so that lanes lie side by side. The halves may differ by rounding."""
    metric = items.metric
    if not (isinstance(metric, Lookup) and metric.layout == SYMMETRIC):
        return items
    line = max(metric.row_stride, metric.column_stride)
    return dataclasses.replace(items, metric=metric._replace(row_stride=1, column_stride=line, layout=DIRECTED))


def transposed(items: Items) -> Items:
    """The same items, with every distance measured in the other direction."""
    metric = items.metric
    if isinstance(metric, Blocks):
        return dataclasses.replace(items, metric=Blocks(lambda a, b: metric.fill(b, a).T))
    if isinstance(metric, Lookup) and not items.is_symmetric:
        swapped = metric._replace(row_stride=metric.column_stride, column_stride=metric.row_stride)
        return dataclasses.replace(items, metric=swapped)
    return items
