"""Distances between sparse rows, whose cost follows the stored entries and not the number of features.

Each row has a *size*, its distance from the empty row, and two rows have a *common* part, a sum over the features
that both store. Their raw distance is the two sizes less twice the common part. A *panel* of rows at a time is sorted
by feature, so that one entry of a column meets all of them at once.

That difference cancels. With m entries to a row, its rounding error is at most about ``m * 2**-53`` of the two sizes,
so a result below ``DOUBT`` of them is worked out again from direct differences, and copies of a row are at exactly 0.
All sums are in float64, by rising feature, so a distance has the same bits from either side and on every device.

The structs are mirrored in ``kernels/sparse/sparse.cuh`` and ``sparse.cu``.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuclust._engine.device.structs import Array, Doubles, Int32s, Int64s
from gpuclust._engine.sweep.metrics import Boolean

DOUBT = {np.dtype(np.float32): 2.0**-20, np.dtype(np.float64): 2.0**-8}
"""The threshold for each precision of the result. A distance above it is good to ``m * 1e-10`` or ``m * 3e-14``."""


SQUARES, GAPS, MISMATCHES = range(3)
"""What one feature adds to a raw distance: its squared gap, its absolute gap, or its weight if the values differ."""


class Sparse(NamedTuple):
    """A table of compressed rows. It stores no zeros, and each row's entries are sorted by feature.

    The raw distance adds up the ``term`` of each feature, unless ``counting`` has a formula for Boolean rows.
    ``MISMATCHES`` takes its weights and their total from ``counting`` too.
    """

    bounds: Int64s  # row i has the entries from bounds[i] to bounds[i + 1]
    features: Int32s
    values: Doubles
    sizes: Doubles
    counting: Boolean  # a formula of -1 means none
    n_features: int
    term: int


class Block(NamedTuple):
    """``out[column][row]``: the raw distance or its root, times both factors. Rows and columns are table positions."""

    rows: Int32s
    columns: Int32s
    out: Array
    n_rows: int
    n_columns: int
    doubt: float
    root: int = 0
    factor: float = 1.0
    second_factor: float = 1.0


class Postings(NamedTuple):
    """The entries of some items by feature, and within a feature by rising item."""

    bounds: Int64s
    items: Int32s
    features: Int32s
    values: Doubles
    n_features: int


class NeighborSearch(NamedTuple):
    """Asks for the k nearest columns of each row. Both are given by their int32 positions in the table."""

    rows: Array
    columns: Array
    own: Array  # the number of the column that a row is itself, which it must not find; or -1
    k: int
    dtype: np.dtype


class SparseSteps(Protocol):
    """What each back end implements. Rows are given by their int32 positions in the table."""

    def share(self, function: Callable[..., None], pieces: Sequence[tuple[Any, ...]]) -> None:
        """Calls the function with each of these independent arguments, on threads where that helps."""

    def sizes(self, table: Sparse) -> Array:
        """Returns the size of every row. It does not read ``table.sizes``."""

    def fill(self, table: Sparse, block: Block) -> None:
        """Writes ``block.out``."""

    def paired(self, table: Sparse, first: Array, second: Array, dtype: np.dtype) -> Array:
        """The float64 raw distances of listed pairs, which round to those that ``fill`` gives in ``dtype``."""

    def postings(self, table: Sparse, rows: Array) -> Postings:
        """Returns the entries of these rows, sorted by feature."""

    def squares(self, table: Sparse, rows: Array, columns: Array, postings: Postings) -> Array:
        """(rows, columns): the float64 raw distances from a few rows to the columns, which have these postings."""

    def k_nearest(self, table: Sparse, search: NeighborSearch) -> tuple[Array, Array] | None:
        """Returns the raw distances and the columns that a sweep would find, or None if a sweep is quicker."""


def entries(native: Any, table: Sparse, rows: Array) -> tuple[Array, Array]:
    """For each entry of these rows, the number of its row among them, and its place in the table."""
    starts = table.bounds.take(rows)
    lengths = table.bounds.take(rows + 1) - starts
    owners = native.repeat(native.arange(len(rows), dtype=np.int32), lengths)
    return owners, native.arange(len(owners)) + (starts + lengths - native.cumsum(lengths)).take(owners)
