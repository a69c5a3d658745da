"""Which pairs a sweep visits, and in which order it sees their rows and columns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.contract import OMIT_DIAGONAL, OMIT_LOWER, OMIT_NOTHING, OMIT_OWN
from gpuclust._engine.sweep.dot_product_bounds import is_wide
from gpuclust._engine.sweep.items import Items, Tree
from gpuclust._engine.sweep.sampling import is_clumped


class Pairs(NamedTuple):
    """Rows and columns in the order in which a sweep sees them."""

    rows: Items
    columns: Items
    omit: int = OMIT_NOTHING
    own: Array = None
    tree: Tree | None = None
    row_order: Array = None  # None: as given
    column_order: Array = None

    def by_row(self, values: Array) -> Array:
        return values if self.row_order is None else values.take(self.row_order, axis=0)

    def by_column(self, values: Array) -> Array:
        return values if self.column_order is None else values.take(self.column_order, axis=0)

    def restored(self, values: Array) -> Array:
        """Per-row results, put back in the caller's order."""
        return values if self.row_order is None else values.take(inverse(self.rows, self.row_order), axis=0)


def inverse(items: Items, permutation: Array) -> Array:
    result = items.backend.np.empty_like(permutation)
    result[permutation] = items.backend.np.arange(len(permutation), dtype=permutation.dtype)
    return result


def can_prune(n_rows: int, columns: Items) -> bool:
    pays = columns.is_boxed and columns.backend.ordering_pays(n_rows, len(columns), columns.n_features)
    return pays and (not is_wide(columns) or is_clumped(columns))


def within(items: Items, *, prune: bool = True, upper: bool = False) -> Pairs:
    """Each item with every other one, or with the later ones only."""
    omit = OMIT_LOWER if upper else OMIT_DIAGONAL
    if not (prune and can_prune(len(items), items)):
        return Pairs(items, items, omit)
    tree = items.tree
    return Pairs(tree.items, tree.items, omit, None, tree, tree.order, tree.order)


def between(rows: Items, columns: Items) -> Pairs:
    """Each row with every column."""
    if not can_prune(len(rows), columns):
        return Pairs(rows, columns)
    tree = columns.tree
    return Pairs(rows.tree.items, tree.items, OMIT_NOTHING, None, tree, rows.tree.order, tree.order)


def chosen(items: Items, indices: Array, *, prune: bool = True) -> Pairs:
    """Some of the items, each with every other item."""
    if not (prune and can_prune(len(indices), items)):
        return Pairs(items.take(indices), items, OMIT_OWN, indices.astype(np.int32))
    tree = items.tree
    places = inverse(items, tree.order)[indices]
    order = places.argsort()
    return Pairs(tree.items.take(places[order]), tree.items, OMIT_OWN, places[order], tree, order, tree.order)
