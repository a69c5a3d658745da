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
    own: Array | None = None  # under OMIT_OWN, the column that each row is itself
    tree: Tree | None = None  # over the columns, if the sweep is pruned
    row_order: Array | None = None  # the caller's number of each row; None if they are as given
    column_order: Array | None = None

    def by_row(self, values: Array) -> Array:
        """Puts one value per row, in the caller's order, into the sweep's order."""
        return values if self.row_order is None else values.take(self.row_order, axis=0)

    def by_column(self, values: Array) -> Array:
        """The same for one value per column."""
        return values if self.column_order is None else values.take(self.column_order, axis=0)

    def restored(self, values: Array) -> Array:
        """Puts one result per row back into the caller's order."""
        if self.row_order is None:
            return values
        if values.ndim > 1:  # NumPy gathers whole rows far sooner than it scatters them.
            return values.take(inverse(self.rows, self.row_order), axis=0)
        result = self.rows.backend.np.empty(len(self.row_order), values.dtype)
        result[self.row_order] = values[: len(result)]
        return result


def inverse(items: Items, permutation: Array) -> Array:
    """Returns the inverse of a permutation on the items' device."""
    result = items.backend.np.empty_like(permutation)
    result[permutation] = items.backend.np.arange(len(permutation), dtype=permutation.dtype)
    return result


def can_prune(n_rows: int, columns: Items) -> bool:
    """Whether a tree of boxes over the columns is possible, and likely to repay its making."""
    pays = columns.is_boxed and columns.backend.ordering_pays(n_rows, len(columns), columns.n_features)
    return pays and (not is_wide(columns) or is_clumped(columns))


def within(items: Items, *, prune: bool = True, upper: bool = False) -> Pairs:
    """Pairs each item with every other one, or if ``upper`` with the later ones only."""
    omit = OMIT_LOWER if upper else OMIT_DIAGONAL
    if not (prune and can_prune(len(items), items)):
        return Pairs(items, items, omit)
    tree = items.tree
    return Pairs(tree.items, tree.items, omit, None, tree, tree.order, tree.order)


def between(rows: Items, columns: Items) -> Pairs:
    """Pairs each row with every column."""
    if not can_prune(len(rows), columns):
        return Pairs(rows, columns)
    tree = columns.tree
    return Pairs(rows.tree.items, tree.items, OMIT_NOTHING, None, tree, rows.tree.order, tree.order)


def chosen(items: Items, indices: Array, *, prune: bool = True) -> Pairs:
    """Pairs each of some items with every other item."""
    if not (prune and can_prune(len(indices), items)):
        return Pairs(items.take(indices), items, OMIT_OWN, indices.astype(np.int32))
    tree = items.tree
    places = inverse(items, tree.order)[indices]
    order = places.argsort()
    return Pairs(tree.items.take(places[order]), tree.items, OMIT_OWN, places[order], tree, order, tree.order)
