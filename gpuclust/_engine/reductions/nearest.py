"""The reductions that search: ``nearest`` under its rules and ``k_nearest``.

All compare raw distances, so every sweep and both back ends give the same answer. An item never finds itself.
"""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.reducers import ANY, MUTUAL, OTHER_TAG, KNearest, Nearest
from gpuclust._engine.sweep.contract import NO_KEY
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs, between, chosen, within
from gpuclust._engine.sweep.sweep import Sweep, affordable_slices


def nearest(rows: Items, columns: Items) -> tuple[Array, Array]:
    """Distance to, and index of, the nearest column; ties go to the lower index."""
    raw, index = search(between(rows, columns), _positions(columns))
    return rows.finish(raw), index


def closest_across(items: Items, groups: Array) -> float:
    """The smallest distance between items of different groups, or inf."""
    keys, pairs = _positions(items), within(items)
    radius = None
    if pairs.tree is not None:  # a few rows give a bound that closes most boxes
        probes = _probes(items, 256)
        radius = float(search(chosen(items, probes, prune=False), keys, OTHER_TAG, groups[probes], groups)[0].min())
    raw, _ = search(pairs, keys, OTHER_TAG, groups, groups, radius=radius)
    return float(items.finish(raw.min()))


def raw_nearest_across(
    pairs: Pairs, keys: Array, groups: Array, rows: Array, raw_radii: Array, raw_cores: Array = None
) -> tuple[Array, Array]:
    """For some ``rows`` of ``within(items)``: the raw distance and key of the nearest item of another group.

    Each row looks no farther than its own radius, and gets inf and -1 if nothing is there. All in the sweep's order.
    With ``raw_cores``, no distance is below those of its two ends.
    """
    some = Pairs(pairs.rows.take(rows), pairs.columns, tree=pairs.tree)
    rule, cores = (OTHER_TAG, None) if raw_cores is None else (MUTUAL, (raw_cores.take(rows), raw_cores))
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
    # A slice has to fill its own lists, so it should be much longer than they are.
    sweep = Sweep(KNearest, pairs, k=k, max_slices=1 if pairs.tree else max(1, len(pairs.columns) // (256 * k)))
    xp = sweep.np
    keys = sweep.padded(pairs.by_column(_positions(pairs.columns)), np.int32)
    shape = (sweep.n_slices, sweep.stride, k)
    best, best_keys = xp.empty(shape, rows.dtype), xp.empty(shape, np.int32)
    sweep.run(KNearest(keys, sweep.node_ranges(keys), best, best_keys, k))
    best, best_keys = (v[:, : len(rows)].transpose(1, 0, 2).reshape(len(rows), -1) for v in (best, best_keys))
    if sweep.n_slices > 1:  # slices are in key order, which a stable sort keeps
        order = xp.argsort(best, axis=1, kind="stable")[:, :k]
        best, best_keys = (xp.take_along_axis(v, order, axis=1) for v in (best, best_keys))
    return best, best_keys


def _own_columns(pairs: Pairs) -> Array | None:
    """Returns the column that each row is itself, if the rows are among the columns."""
    if pairs.own is not None:
        return pairs.own.astype(np.int32)
    return _positions(pairs.rows) if pairs.omit else None


def _positions(items: Items) -> Array:
    return items.backend.np.arange(len(items), dtype=np.int32)


def _probes(items: Items, count: int) -> Array:
    return items.backend.np.arange(0, len(items), max(1, len(items) // count))


def search(
    pairs: Pairs,
    keys: Array,
    rule: int = ANY,
    row_tags: Array = None,
    column_tags: Array = None,
    *,
    radius: float | None = None,
    row_radii: Array = None,
    cores: tuple[Array, Array] | None = None,
    flat: bool = False,
    earlier_columns: bool = False,
) -> tuple[Array, Array]:
    """Runs the ``Nearest`` reducer: raw distances and int64 keys, with inf and -1 where nothing qualifies."""
    # A slice far from a row would search without a bound, so a pruned sweep without radii has one slice.
    one_slice = pairs.tree is not None and row_radii is None and not flat
    sweep = Sweep(Nearest, pairs, max_slices=1 if one_slice else affordable_slices(len(pairs.rows)))
    xp, largest = sweep.np, float(np.finfo(sweep.dtype).max)
    if earlier_columns:
        sweep.windows = xp.stack([xp.zeros_like(sweep.row_bounds[1:]), sweep.row_bounds[1:]], axis=1)
    keys = sweep.padded(pairs.by_column(keys), np.int32)
    row_tags = None if row_tags is None else sweep.padded(pairs.by_row(row_tags), np.int32)
    column_tags = None if column_tags is None else sweep.padded(pairs.by_column(column_tags), np.int32)
    tag_ranges = None if column_tags is None else sweep.node_ranges(column_tags)
    best, best_keys = sweep.per_slice(np.inf, sweep.dtype), sweep.per_slice(NO_KEY, np.int32)
    if row_radii is not None:
        best[:] = sweep.padded(pairs.by_row(row_radii), sweep.dtype)[: sweep.stride]
    radius = largest if radius is None else min(radius, largest)
    ranges = sweep.node_ranges(keys), tag_ranges
    reducer = Nearest(keys, row_tags, column_tags, *ranges, best, best_keys, radius, rule, int(flat))
    if cores is not None:
        of_rows = sweep.padded(pairs.by_row(cores[0]), sweep.dtype)
        of_columns = sweep.padded(pairs.by_column(cores[1]), sweep.dtype)
        reducer = reducer._replace(
            row_cores=of_rows, column_cores=of_columns, core_ranges=sweep.node_ranges(of_columns)
        )
    sweep.run(reducer)
    raw, found = best[0], best_keys[0]
    if sweep.n_slices > 1:
        raw = best.min(axis=0)
        found = xp.where(best == raw, best_keys, NO_KEY).min(axis=0)
    raw, found = pairs.restored(raw[: sweep.n_rows]), pairs.restored(found[: sweep.n_rows]).astype(np.int64)
    missing = found == NO_KEY
    return xp.where(missing, np.inf, raw), xp.where(missing, -1, found)
