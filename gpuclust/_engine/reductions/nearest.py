"""The reductions that search: ``nearest`` under its rules and ``k_nearest``.

All compare raw distances, so every sweep and both back ends give the same answer. An item never finds itself.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.reducers import ANY, MUTUAL, OTHER_TAG, KNearest, ManyNearest, Nearest
from gpuclust._engine.sweep.contract import NO_KEY
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs, between, chosen, within
from gpuclust._engine.sweep.sweep import Sweep, affordable_slices

N_PROBES = 256
"""This many rows search first in ``closest_across``, to give a bound that closes most boxes for the others."""
MAX_SORTED = 64
"""Lists of neighbours up to this length are kept sorted. The cost of an insertion grows with the length."""
COLUMNS_PER_NEIGHBOR = 256
"""Every slice has to fill lists of its own, so it gets at least this many columns for each place in a list."""


def nearest(rows: Items, columns: Items) -> tuple[Array, Array]:
    """Distance to, and index of, the nearest column; ties go to the lower index."""
    raw, index = search(between(rows, columns), _positions(columns))
    return rows.finish(raw), index


def closest_across(items: Items, groups: Array) -> float:
    """Returns the smallest distance between items of different groups, or inf."""
    keys = _positions(items)
    pairs = within(items)
    radius = None
    if pairs.tree is not None:
        probes = items.backend.np.arange(0, len(items), max(1, len(items) // N_PROBES))
        raws, _ = search(chosen(items, probes, prune=False), keys, OTHER_TAG, groups[probes], groups)
        radius = float(raws.min())
    raws, _ = search(pairs, keys, OTHER_TAG, groups, groups, radius=radius)
    return float(items.finish(raws.min()))


def raw_nearest_across(
    pairs: Pairs, keys: Array, groups: Array, rows: Array, raw_radii: Array, raw_cores: Array | None = None
) -> tuple[Array, Array]:
    """For some ``rows`` of ``within(items)``: the raw distance and key of the nearest item of another group.

    Each row looks no farther than its own radius, and gets inf and -1 if nothing is there. All in the sweep's order.
    With ``raw_cores``, no distance is below those of its two ends.
    """
    some = Pairs(pairs.rows.take(rows), pairs.columns, tree=pairs.tree)
    rule = OTHER_TAG if raw_cores is None else MUTUAL
    cores = None if raw_cores is None else (raw_cores.take(rows), raw_cores)
    return search(some, keys, rule, groups.take(rows), groups, row_radii=raw_radii, cores=cores)


def nearest_within(rows: Items, columns: Items, raw_radius: float) -> Array:
    """The index of the nearest column with ``raw <= raw_radius``, or -1; ties go to the lower index."""
    return search(between(rows, columns), _positions(columns), radius=raw_radius)[1]


def lowest_key(pairs: Pairs, keys: Array, raw_radius: float) -> Array:
    """The lowest key below ``NO_KEY`` among the columns with ``raw <= raw_radius``, or -1."""
    return search(pairs, keys, radius=raw_radius, flat=True)[1]


def k_nearest(rows: Items, columns: Items | None, k: int) -> tuple[Array, Array]:
    """Distances and indices of the k nearest columns (or other rows), sorted; ties go to the lower index."""
    pairs = within(rows) if columns is None else between(rows, columns)
    raws, keys = raw_k_nearest(pairs, k)
    return rows.finish(pairs.restored(raws)), pairs.restored(keys).astype(np.int64)


def raw_k_nearest(pairs: Pairs, k: int) -> tuple[Array, Array]:
    """The same as raw distances and int32 indices, with the rows in the sweep's order."""
    rows = pairs.rows
    found = rows.k_nearest_without_sweep(pairs.columns, _own_columns(pairs), k)
    if found is not None:
        return found
    max_slices = 1 if pairs.tree else max(1, len(pairs.columns) // (COLUMNS_PER_NEIGHBOR * k))
    kind = KNearest if k <= MAX_SORTED else ManyNearest
    sweep = Sweep(kind, pairs, k=k, max_slices=max_slices)
    keys = sweep.padded(pairs.by_column(_positions(pairs.columns)), np.int32)
    shape = (sweep.n_slices, sweep.stride, k)
    lists = kind(keys, sweep.node_ranges(keys), sweep.np.empty(shape, rows.dtype), sweep.np.empty(shape, np.int32), k)
    sweep.run(lists)

    def side_by_side(per_slice: Array) -> Array:
        return per_slice[:, : len(rows)].transpose(1, 0, 2).reshape(len(rows), -1)

    raws, keys = side_by_side(lists.best), side_by_side(lists.best_keys)
    if sweep.n_slices == 1:
        return raws, keys
    order = sweep.np.argsort(raws, axis=1, kind="stable")[:, :k]  # Slices are in key order, so ties stay in it.
    return sweep.np.take_along_axis(raws, order, axis=1), sweep.np.take_along_axis(keys, order, axis=1)


def _own_columns(pairs: Pairs) -> Array | None:
    """Returns the column that each row is itself, if the rows are among the columns."""
    if pairs.own is not None:
        return pairs.own.astype(np.int32)
    return _positions(pairs.rows) if pairs.omit else None


def _positions(items: Items) -> Array:
    return items.backend.np.arange(len(items), dtype=np.int32)


def search(
    pairs: Pairs,
    keys: Array,
    rule: int = ANY,
    row_tags: Array | None = None,
    column_tags: Array | None = None,
    *,
    radius: float | None = None,
    row_radii: Array | None = None,
    cores: tuple[Array, Array] | None = None,
    flat: bool = False,
    earlier_columns: bool = False,
) -> tuple[Array, Array]:
    """Returns each row's raw distance to its nearest allowed column and that column's int64 key, or inf and -1.

    ``Nearest`` explains the rules, the tags and ``flat``. Radii are raw, and ``cores`` holds those of the rows and of
    the columns. With ``earlier_columns``, a row is known to want no column after its own. Arrays go in and come out in
    the caller's order.
    """
    # A slice far from a row would search without a bound, so a pruned sweep without radii has one slice.
    one_slice = pairs.tree is not None and row_radii is None and not flat
    sweep = Sweep(Nearest, pairs, max_slices=1 if one_slice else affordable_slices(len(pairs.rows)))
    if earlier_columns:
        ends = sweep.row_bounds[1:]
        sweep.windows = sweep.np.stack([sweep.np.zeros_like(ends), ends], axis=1)

    def for_rows(values: Array | None, dtype: Any) -> Array | None:
        return None if values is None else sweep.padded(pairs.by_row(values), dtype)

    def for_columns(values: Array | None, dtype: Any) -> tuple[Array | None, Array | None]:
        """Also returns the range of the values under each node."""
        if values is None:
            return None, None
        padded = sweep.padded(pairs.by_column(values), dtype)
        return padded, sweep.node_ranges(padded)

    row_cores, column_cores = cores or (None, None)
    padded_keys, key_ranges = for_columns(keys, np.int32)
    padded_tags, tag_ranges = for_columns(column_tags, np.int32)
    padded_cores, core_ranges = for_columns(column_cores, sweep.dtype)
    tags_are_keys = row_tags is keys and pairs.row_order is pairs.column_order
    largest = float(np.finfo(sweep.dtype).max)
    reducer = Nearest(
        keys=padded_keys,
        row_tags=padded_keys if tags_are_keys else for_rows(row_tags, np.int32),
        column_tags=padded_tags,
        key_ranges=key_ranges,
        tag_ranges=tag_ranges,
        best=sweep.per_slice(np.inf, sweep.dtype),
        best_keys=sweep.per_slice(NO_KEY, np.int32),
        radius=largest if radius is None else min(radius, largest),
        rule=rule,
        flat=int(flat),
        row_cores=for_rows(row_cores, sweep.dtype),
        column_cores=padded_cores,
        core_ranges=core_ranges,
    )
    if row_radii is not None:
        reducer.best[:] = sweep.padded(pairs.by_row(row_radii), sweep.dtype)[: sweep.stride]
    sweep.run(reducer)
    return _best_of_slices(sweep, reducer)


def _best_of_slices(sweep: Sweep, reducer: Nearest) -> tuple[Array, Array]:
    raws, keys = reducer.best[0], reducer.best_keys[0]
    if sweep.n_slices > 1:
        raws = reducer.best.min(axis=0)
        keys = sweep.np.where(reducer.best == raws, reducer.best_keys, NO_KEY).min(axis=0)
    raws = sweep.pairs.restored(raws[: sweep.n_rows])
    keys = sweep.pairs.restored(keys[: sweep.n_rows]).astype(np.int64)
    missing = keys == NO_KEY
    return sweep.np.where(missing, np.inf, raws), sweep.np.where(missing, -1, keys)
