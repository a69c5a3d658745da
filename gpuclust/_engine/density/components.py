"""The reductions on the graph that joins items within a radius, which is never stored.

The boundary is inclusive. A Euclidean raw distance is compared with the float64 square of the radius.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from gpuclust._engine.density.reducers import Components
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.density import DIGIT
from gpuclust._engine.reductions.nearest import lowest_key
from gpuclust._engine.reductions.reducers import TERM_COUNT, RowSums
from gpuclust._engine.reductions.sums import Term, can_mirror, mirrored_sums
from gpuclust._engine.sweep import box_tree
from gpuclust._engine.sweep.contract import NO_KEY, OMIT_LOWER, OMIT_OWN
from gpuclust._engine.sweep.dot_product_bounds import is_wide
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs, within
from gpuclust._engine.sweep.sweep import Sweep

FEW_FEATURES = 4
FIRST_CELL = 256
"""Rows in the cells of the first round. Every row group must lie within one."""


def raw_limit(items: Items, radius: float) -> float:
    """The largest raw distance that is within the radius."""
    if not (items.root and items.is_norm):
        return items.raw_radius(radius, inclusive=True)
    scaled = radius / items.factors[0] / items.factors[1]  # powers of two
    square = min(scaled * scaled, float(np.finfo(items.dtype).max))
    with np.errstate(under="ignore"):
        limit = items.dtype.type(square)
        return float(np.nextafter(limit, items.dtype.type(0)) if float(limit) > square else limit)


def label_borders(items: Items, keys: Array, radius: float) -> Array:
    """The keys, with each -1 replaced by the lowest other key within the radius, if there is one."""
    xp, pairs = items.backend.np, within(items)
    keys = pairs.by_row(keys).copy()
    rows = xp.flatnonzero(keys < 0)
    if 0 < len(rows) < len(items):
        columns, offered = pairs.columns, xp.where(keys < 0, NO_KEY, keys)
        if pairs.tree is None:
            keyed = xp.flatnonzero(keys >= 0)
            columns, offered = columns.take(keyed), keys.take(keyed)
        some = Pairs(pairs.rows.take(rows), columns, tree=pairs.tree)
        keys[rows] = lowest_key(some, offered, raw_limit(items, radius))
    return pairs.restored(keys)


def is_core(items: Items, weights: Array, radius: float, least: float) -> Array:
    """Whether the weight within the radius, an item's own included, is at least ``least``, which is positive.

    Without negative weights a count stops when it gets there. Weights are summed exactly, a digit at a time.
    """
    xp, pairs, limit = items.backend.np, within(items), raw_limit(items, radius)
    if weights is None:
        least, signed, digits = math.ceil(least), False, iter([(1.0, xp.ones(len(items), items.dtype))])
    else:
        signed = float(weights.min()) < 0
        digits = _digits(items, pairs.by_row(weights if signed else xp.minimum(weights, np.ceil(least))), least)
    unit, digit = next(digits)
    enough = math.inf if signed else least / unit - (weights is None)
    rows, crowded = xp.arange(len(items), dtype=np.int32), xp.ones(len(items), bool)
    for reach in [len(items)] if signed else _reaches(pairs):
        totals = _count(pairs, rows, digit, limit, enough, reach)
        if not signed:
            short = xp.flatnonzero(totals < least / unit)
            rows, totals = rows.take(short), totals.take(short)
        if not len(rows):
            return crowded
    totals *= unit
    for unit, digit in digits:
        totals += unit * _count(pairs, rows, digit, limit, math.inf, len(items))
    crowded[rows] = totals >= least
    return pairs.restored(crowded)


def _digits(items: Items, weights: Array, least: float) -> Iterator[tuple[float, Array]]:
    """Units and whole multiples of them, largest first, that add up to the weights as far as matters to ``least``."""
    xp, top = items.backend.np, float(abs(weights).max())
    while True:
        unit = max(math.ldexp(1 / DIGIT, math.frexp(top)[1]), 2.0**-1000)
        digit = xp.trunc(weights / unit)
        yield unit, digit
        weights = weights - unit * digit
        if (top := float(abs(weights).max())) * len(items) <= least * 2**-50:
            return


def _reaches(pairs: Pairs) -> list[int]:
    """How far along the order each round of counting looks.

    Where boxes prune badly, one sparse row makes its whole group see every column. Short rounds first take the
    crowded rows out of the groups.
    """
    items, reaches = pairs.rows, []
    if not items.is_callable and (pairs.tree is None or items.n_features > FEW_FEATURES):
        reaches = [reach for reach in (2**7, 2**10, 2**13, 2**16) if 32 * reach <= len(items)]
    return [*reaches, len(items)]


def _count(pairs: Pairs, rows: Array, weights: Array, limit: float, enough: float, reach: int) -> Array:
    """Whole weight within the limit of some rising ``rows``, in the sweep's order.

    It is a lower bound if the others' share is ``enough``, or if ``reach`` leaves out some columns.
    """
    n = len(pairs.rows)
    unaided = pairs.tree is None and (is_wide(pairs.rows) or pairs.rows.is_sparse)
    if unaided and reach >= n and 2 * len(rows) > n and enough < math.inf and can_mirror(pairs.rows):
        upper = pairs._replace(omit=OMIT_LOWER)  # nothing stops such counts early, so half of all pairs is less work
        return (mirrored_sums(upper, weights, Term(TERM_COUNT, limit))[0][0] + weights.astype(np.float64)).take(rows)
    some = Pairs(pairs.rows if len(rows) == n else pairs.rows.take(rows), pairs.columns, OMIT_OWN, rows, pairs.tree)
    sweep = Sweep(RowSums, some, max_slices=max(1, 2**20 // len(rows)))
    xp, padded = sweep.np, sweep.padded(weights, sweep.dtype)
    if reach < n:
        middles = rows.take(xp.minimum(sweep.row_bounds[:-1] + sweep.tiling.group_size // 2, len(rows) - 1))
        sweep.windows = xp.stack([middles - reach, middles + reach], axis=1)
    cumulative, sums = xp.cumsum(padded, dtype=np.float64), sweep.per_slice(0, np.float64)
    cumulative -= padded
    sweep.run(RowSums(padded, cumulative, sums, min(enough, 1e300), limit, TERM_COUNT))
    totals = (sums[0] if len(sums) == 1 else sums.sum(axis=0))[: len(rows)]
    totals += weights if len(rows) == n else weights.take(rows)
    return totals


def components(items: Items, members: Array, radius: float) -> Array:
    """For each of the ``members``, a mask, the lowest index in its connected component among them; else -1."""
    xp, n_members = items.backend.np, int(members.sum())
    if n_members == 0:
        return xp.full(len(items), -1, np.int64)
    pairs = within(items)
    if n_members == len(items) or (pairs.tree is not None and 2 * n_members >= len(items)):
        return _lowest_connected(pairs, pairs.by_row(members), raw_limit(items, radius))
    indices, lowest = xp.flatnonzero(members), xp.full(len(items), -1, np.int64)
    lowest[indices] = indices.take(components(items.take(indices), xp.ones(n_members, bool), radius))
    return lowest


def _lowest_connected(pairs: Pairs, members: Array, limit: float) -> Array:
    """Rounds over ever larger cells of the tree. A row sees the later columns of its cell that it has not yet seen.

    Between rounds each box learns whether its members are all in one set. Such a box is skipped as a whole by the
    rows of that set, so a dense region costs little more than its number of rows.
    """
    backend, n, tree = pairs.rows.backend, len(pairs.rows), pairs.tree
    sweep = Sweep(Components, Pairs(pairs.rows, pairs.columns, tree=tree))
    xp, positions = sweep.np, sweep.np.arange(n, dtype=np.int32)
    keys = positions if tree is None else tree.order
    parents = sweep.padded(xp.where(members, positions, -1), np.int32)
    growth = 64 if pairs.rows.n_features <= FEW_FEATURES else 8
    cells = [] if tree is None else [cell for k in range(8) if (cell := FIRST_CELL * growth**k) < n]
    begins = sweep.row_bounds[:-1]
    for cell in [*cells, 2**30]:
        ends = (sweep.row_bounds[:-1] | (cell - 1)) + 1
        sweep.windows, begins = xp.stack([begins, ends], axis=1), ends
        ranges = None if tree is None else box_tree.ranges(backend, _find_roots(backend, parents, n), tree.size)
        sweep.run(Components(parents, keys, ranges, limit))
    roots = _find_roots(backend, parents, n)[:, 1]
    return pairs.restored(xp.where(members, keys.take(roots), -1)).astype(np.int64)


def _find_roots(backend: Backend, parents: Array, n: int) -> Array:
    """(n, 2): each item's root in a ``Components`` forest, twice, or ``NO_KEY`` and -1. It shortens the paths."""
    if backend.is_gpu:
        from gpuclust._engine.density import cuda

        return cuda.find_roots(backend, parents, n)
    from gpuclust._engine.density.cpu.components import find_roots
    from gpuclust._engine.device.cpu.threads import in_ranges

    roots = np.empty((n, 2), np.int32)
    in_ranges(lambda begin, end: find_roots(parents, begin, end, roots), n, 1)
    return roots
