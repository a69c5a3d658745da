"""The reductions over groups of items: ``group_sums`` and ``largest_diameter``.

Groups are numbered from 0, and none is empty.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.vectors import sort_by_group
from gpuclust._engine.reductions.reducers import TERM_RAW, TERM_ROOT, Farthest, MirroredSums
from gpuclust._engine.reductions.sums import Term, can_mirror, mirrored_sums, row_sums, tolerance
from gpuclust._engine.sweep.contract import OMIT_LOWER, OMIT_OWN
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs, chosen, inverse
from gpuclust._engine.sweep.sweep import Sweep, tiling_for


def group_sums(items: Items, groups: Array, n_groups: int, weights: Array) -> Iterator[tuple[int, Array]]:
    """Yields ``(first, sums)``: ``sums[g, i]`` is the weighted distance from i to the others of group first + g."""
    items = items.in_full()
    backend, xp = items.backend, items.backend.np
    order, bounds = sort_by_group(backend, groups, n_groups)
    ordered, places = items.take(order), inverse(items, order)
    term = Term(TERM_ROOT if items.root else TERM_RAW)
    # Scaling each group's weights to a total near one keeps the tiles' partial sums in range.
    totals = np.diff(bounds) if weights is None else backend.to_host(_totals(items, weights, groups, n_groups))
    shares = np.exp2(-np.frexp(totals)[1].astype(np.float64))
    scaled = xp.asarray(shares)[groups[order]]
    scaled = scaled if weights is None else scaled * weights[order]
    unscale = xp.asarray(1 / shares)[:, None]
    step = backend.block_length(8 * len(items))

    if _mirroring_pays(items, n_groups):
        table, unit = _mirrored_table(ordered, scaled, term, bounds)
        for first in range(0, n_groups, step):
            batch = slice(first, first + step)
            yield first, items.rescale(table[batch].take(places, axis=1) * (unscale[batch] / unit))
        return
    for first in _progress.each(range(0, n_groups, step), "clusters"):
        begin, end = bounds[first], bounds[min(first + step, n_groups)]
        columns = ordered.take(xp.arange(begin, end))
        pairs = Pairs(items, columns, OMIT_OWN, places - begin)
        sums = row_sums(pairs, scaled[begin:end], term, bounds[first : first + step + 1] - begin)
        sums *= unscale[first : first + step]
        yield first, items.rescale(sums)


def _totals(items: Items, weights: Array, groups: Array, n_groups: int) -> Array:
    return items.backend.group_totals(weights[:, None], groups, n_groups)[:, 0]


def _mirroring_pays(items: Items, n_groups: int) -> bool:
    """A row group lies within one group of items, so small groups waste lanes; and the whole table must fit."""
    if not (can_mirror(items) and 1e-15 < items.ceiling < math.inf):
        return False
    rows_per_task = tiling_for(MirroredSums, items).group_size
    return len(items) / n_groups >= rows_per_task / 2 and 16 * n_groups * len(items) <= items.backend.budget()


def _mirrored_table(ordered: Items, weights: Array, term: Term, bounds: np.ndarray) -> tuple[Array, float]:
    """All the sums in fixed-point units, and the unit. A group's weights total at most one."""
    xp = ordered.backend.np
    unit = 2.0 ** (62 - math.ceil(math.log2(ordered.farthest)))
    table, errors = mirrored_sums(Pairs(ordered, ordered, OMIT_LOWER), weights * unit, term, bounds)
    coarse = table < xp.asarray(errors / tolerance(ordered))[:, None]
    if not bool(coarse.any()):
        return table, unit
    table = table.astype(np.float64)
    for group in ordered.backend.to_host(xp.flatnonzero(coarse.any(axis=1))):
        rows = xp.flatnonzero(coarse[group])
        pairs = chosen(ordered, rows, prune=False)
        table[group, rows] = unit * row_sums(pairs, weights, term, bounds[group : group + 2])[0]
    return table, unit


def largest_diameter(items: Items, groups: Array, n_groups: int) -> float:
    """The largest distance between two items of one group, or 0."""
    order, bounds = sort_by_group(items.backend, groups, n_groups)
    ordered, tags = items.take(order), groups[order]
    sweep = Sweep(Farthest, Pairs(ordered, ordered, OMIT_LOWER), max_slices=max(1, 2**22 // len(items)))
    last_rows = sweep.np.minimum(sweep.row_bounds[1:], len(items)) - 1
    sweep.windows = sweep.np.stack([sweep.row_bounds[:-1], sweep.upload(bounds)[tags[last_rows] + 1]], axis=1)
    maxima = sweep.per_slice(0, items.dtype)
    sweep.run(Farthest(sweep.padded(tags, np.int32), maxima))
    return float(items.finish(maxima.max()))
