"""DBSCAN's count: whether enough weight lies within a radius of each item.

The boundary is inclusive. A Euclidean raw distance is compared with the float64 square of the radius.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.density import DIGIT
from gpuclust._engine.reductions.reducers import TERM_COUNT, RowSums
from gpuclust._engine.reductions.sums import Term, can_mirror, mirrored_sums
from gpuclust._engine.sweep.contract import OMIT_DIAGONAL, OMIT_LOWER, OMIT_OWN
from gpuclust._engine.sweep.dot_product_bounds import is_wide
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import SquaredEuclidean
from gpuclust._engine.sweep.pairs import Pairs, can_prune, within
from gpuclust._engine.sweep.sweep import Sweep
from gpuclust._engine.sweep.traits import FEW_FEATURES

if TYPE_CHECKING:
    from gpuclust._engine.density.grid import Grid

SHORT_WINDOWS = (2**7, 2**10, 2**13, 2**16)
"""How far along the order the early rounds of counting look. No measurement of these lengths is on record."""


def raw_limit(items: Items, radius: float) -> float:
    """Returns the largest raw distance that is within the radius."""
    if not (items.root and items.is_norm):
        return items.raw_radius(radius, inclusive=True)
    scaled = radius / items.factors[0] / items.factors[1]  # The factors are powers of two, so this is exact.
    square = min(scaled * scaled, float(np.finfo(items.dtype).max))
    with np.errstate(under="ignore"):
        limit = items.dtype.type(square)
        return float(np.nextafter(limit, items.dtype.type(0)) if float(limit) > square else limit)


def grid_for(items: Items, limit: float) -> Grid | None:
    """Returns the grid of cells for this raw radius, if the items are many points in the plane on the CPU."""
    is_plane = type(items.metric) is SquaredEuclidean and not items.is_sparse and items.n_features == 2
    if items.backend.is_gpu or not is_plane or not can_prune(len(items), items):
        return None
    from gpuclust._engine.density.grid import laid_over

    # The three steps of a fit share one grid. Only that of the latest radius is kept, so that memory stays linear.
    latest: dict[float, Grid | None] = items.remember("latest_grid", dict)
    if limit in latest:
        return latest.get(limit)
    latest.clear()
    return latest.setdefault(limit, laid_over(items, limit))


def is_core(items: Items, weights: Array | None, radius: float, least: float) -> Array:
    """Whether the weight within the radius, an item's own included, is at least ``least``, which is positive.

    Without negative weights a count stops when it gets there. Weights are summed exactly, a digit at a time.
    """
    n = len(items)
    native = items.backend.np
    limit = raw_limit(items, radius)
    grid = grid_for(items, limit) if weights is None else None
    if grid is not None and (on_grid := grid.is_core(least)) is not None:
        return on_grid
    pairs = within(items)
    can_stop = weights is None or float(weights.min()) >= 0
    if weights is None:
        least = float(np.ceil(least))
        digits = iter([(1.0, native.ones(n, items.dtype))])
    else:
        digits = _digits(items, pairs.by_row(native.minimum(weights, np.ceil(least)) if can_stop else weights), least)

    unit, digit = next(digits)
    own_share = 1 if weights is None else 0
    enough = least / unit - own_share if can_stop else math.inf
    rows = native.arange(n, dtype=np.int32)  # These are the rows that are not yet known to be core.
    windows = _windows(pairs) if can_stop else [n]
    if weights is None and len(windows) == 1:
        return pairs.restored(_count(pairs, rows, digit, limit, enough, n, are_ones=True) >= least)
    found = native.ones(n, bool)
    for window in windows:
        totals = _count(pairs, rows, digit, limit, enough, window, are_ones=weights is None)
        if can_stop:
            short = native.flatnonzero(totals < least / unit)
            rows, totals = rows.take(short), totals.take(short)
        if not len(rows):
            return found
    totals *= unit
    for unit, digit in digits:
        totals += unit * _count(pairs, rows, digit, limit, math.inf, n)
    found[rows] = totals >= least
    return pairs.restored(found)


def _digits(items: Items, weights: Array, least: float) -> Iterator[tuple[float, Array]]:
    """Yields units and whole multiples of them, largest first, that add up to the weights as far as matters."""
    top = float(abs(weights).max())
    while True:
        unit = max(math.ldexp(1 / DIGIT, math.frexp(top)[1]), 2.0**-1000)
        digit = items.backend.np.trunc(weights / unit)
        yield unit, digit
        weights = weights - unit * digit
        top = float(abs(weights).max())
        if top * len(items) <= least * 2**-50:
            return


def _windows(pairs: Pairs) -> list[int]:
    """Returns how far along the order each round of counting looks.

    Where boxes prune badly, one sparse row makes its whole group see every column. Short rounds first take the core
    rows out of the groups.
    """
    items = pairs.rows
    prunes_well = pairs.tree is not None and items.n_features <= FEW_FEATURES
    if prunes_well or items.is_callable:
        return [len(items)]
    return [*(window for window in SHORT_WINDOWS if 32 * window <= len(items)), len(items)]


def _count(
    pairs: Pairs, rows: Array, weights: Array, limit: float, enough: float, window: int, *, are_ones: bool = False
) -> Array:
    """Returns the whole weight within the limit of some rising ``rows``, in the sweep's order.

    It is a lower bound if the others' share is ``enough``, or if the window leaves out some columns.
    """
    n = len(pairs.rows)
    cannot_stop_early = pairs.tree is None and (is_wide(pairs.rows) or pairs.rows.is_sparse)
    if cannot_stop_early and window >= n and 2 * len(rows) > n and enough < math.inf and can_mirror(pairs.rows):
        sums, _ = mirrored_sums(pairs._replace(omit=OMIT_LOWER), weights, Term(TERM_COUNT, limit))
        return (sums[0] + weights.astype(np.float64)).take(rows)

    some = Pairs(pairs.rows, pairs.columns, OMIT_DIAGONAL, tree=pairs.tree)
    if len(rows) < n:
        some = Pairs(pairs.rows.take(rows), pairs.columns, OMIT_OWN, rows, pairs.tree)
    sweep = Sweep(RowSums, some, max_slices=max(1, 2**20 // len(rows)))
    native = sweep.np
    if window < n:
        middles = rows.take(native.minimum(sweep.row_bounds[:-1] + sweep.tiling.group_size // 2, len(rows) - 1))
        sweep.windows = native.stack([middles - window, middles + window], axis=1)
    padded = sweep.padded(weights, sweep.dtype)
    if are_ones:
        cumulative = native.arange(len(padded), dtype=np.float64)
    else:
        cumulative = native.cumsum(padded, dtype=np.float64)
        cumulative -= padded
    sums = sweep.per_slice(0, np.float64)
    sweep.run(RowSums(padded, cumulative, sums, min(enough, 1e300), limit, TERM_COUNT))
    totals = (sums[0] if len(sums) == 1 else sums.sum(axis=0))[: len(rows)]
    totals += weights if len(rows) == n else weights.take(rows)
    return totals
