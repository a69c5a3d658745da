"""Distances between sparse rows, whose cost follows the stored entries and not the number of features.

Each row has a *size*, its distance from the empty row, and two rows have a *common* part, a sum over the features
that both store. Their raw distance is the two sizes less twice the common part. A *panel* of rows at a time is sorted
by feature, so that one entry of a column meets all of them at once.

That difference cancels. With m entries to a row, its rounding error is at most about ``m * 2**-53`` of the two sizes,
so a result below ``DOUBT`` of them is worked out again from direct differences, and copies of a row are at exactly 0.
All sums are in float64, by rising feature, so a distance has the same bits from either side and on every device.

The structs are mirrored in ``kernels/sparse/sparse.cuh`` and ``kernels/kmeans/sparse_centres.cu``.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.indexing import scramble
from gpuclust._engine.device.structs import Array, Doubles, Int32s, Int64s
from gpuclust._engine.device.vectors import distinct_rows, encode
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import Sparse

DOUBT = {np.dtype(np.float32): 2.0**-20, np.dtype(np.float64): 2.0**-8}
"""By the precision of the result. A kept one is good to ``m * 1e-10`` and ``m * 3e-14`` at worst."""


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


class SparseSteps(Protocol):
    """What each back end implements. Rows are given by their int32 positions in the table."""

    def share(self, function: Callable[..., None], pieces: Sequence[tuple[Any, ...]]) -> None:
        """Calls the function with each of these independent arguments, on threads where that helps."""

    def sizes(self, table: Sparse) -> Array:
        """Those of all rows; the table's own are not read."""

    def fill(self, table: Sparse, block: Block) -> None: ...

    def paired(self, table: Sparse, first: Array, second: Array, dtype: np.dtype) -> Array:
        """The float64 raw distances of listed pairs, which round to those that ``fill`` gives in ``dtype``."""

    def postings(self, table: Sparse, rows: Array) -> Postings: ...

    def squares(self, table: Sparse, rows: Array, columns: Array, postings: Postings) -> Array:
        """(rows, columns): the float64 raw distances from a few rows to the columns, which have these postings."""

    def k_nearest(self, rows: Items, columns: Items, own: Array, k: int) -> tuple[Array, Array] | None:
        """What the sweep would find, if there is a quicker way. No row finds its ``own`` column, which may be -1."""


def filled(
    rows: Items, columns: Items, out: Array, steps: SparseSteps | None = None, *, finished: bool = False
) -> Array:
    """``out`` as (columns, rows), with the raw distances, or if ``finished`` the true ones."""
    assert isinstance(rows.metric, Sparse)
    out = out[: len(rows) * len(columns)]
    last_step = (int(rows.root), *rows.factors) if finished else (0, 1.0, 1.0)
    block = Block(positions(rows), positions(columns), out, len(rows), len(columns), DOUBT[rows.dtype], *last_step)
    (steps or steps_for(rows.backend)).fill(rows.metric, block)
    return out.reshape(len(columns), len(rows))


def positions(items: Items) -> Array:
    return items.data.ravel()


def entries(xp: Array, table: Sparse, rows: Array) -> tuple[Array, Array]:
    """For each entry of these rows, the number of its row among them, and its place in the table."""
    starts = table.bounds.take(rows)
    lengths = table.bounds.take(rows + 1) - starts
    owners = xp.repeat(xp.arange(len(rows), dtype=np.int32), lengths)
    return owners, xp.arange(len(owners)) + (starts + lengths - xp.cumsum(lengths)).take(owners)


def distinct_items(items: Items) -> tuple[Array, Array] | None:
    """As ``distinct_rows``."""
    backend, xp, table = items.backend, items.backend.np, items.metric
    assert isinstance(table, Sparse)
    words = scramble(scramble(table.features.astype(np.uint64) + np.uint64(1)) + table.values.view(np.uint64))
    running = xp.concatenate([xp.zeros(1, np.uint64), xp.cumsum(words ^ (words >> np.uint64(29)))])
    hashes = xp.diff(running.take(table.bounds)).take(positions(items))
    if (found := distinct_rows(backend, hashes.view(np.int64)[:, None])) is None:
        return None
    first_copy, own = found[0].take(found[1]), xp.arange(len(items))
    return encode(backend, xp.where(items.paired(first_copy, own) == 0, first_copy, own))  # hashes can collide


def steps_for(backend: Backend) -> SparseSteps:
    if backend.is_gpu:
        from gpuclust._engine.sparse.cuda import CudaSparseSteps

        return CudaSparseSteps(backend, backend.runtime)
    from gpuclust._engine.sparse.cpu.steps import CpuSparseSteps

    return CpuSparseSteps()
