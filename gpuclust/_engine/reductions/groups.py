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
from gpuclust._engine.reductions import mean_sums, multipole
from gpuclust._engine.reductions.grouping import Grouping, Route
from gpuclust._engine.reductions.reducers import TERM_RAW, TERM_ROOT, Farthest, MirroredSums
from gpuclust._engine.reductions.sums import Term, can_mirror, mirrored_sums, row_sums, tolerance
from gpuclust._engine.sweep.contract import OMIT_LOWER, OMIT_OWN
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs, chosen, inverse
from gpuclust._engine.sweep.sweep import Sweep, affordable_slices, tiling_for

ENTRY_COST = 150
"""The ``pair_work`` of passing one sum through the array steps: 3 ns, as measured on 40,000 rows in 10,000 groups."""


def group_sums(
    items: Items, groups: Array, n_groups: int, weights: Array | None, route: Route | None = None
) -> Iterator[tuple[int, Array]]:
    """Yields ``(first, sums)``: ``sums[g, i]`` totals weight times distance from i to the others of group first + g.

    Many metrics have a route that does not visit every pair, and a caller may offer one. The choice depends on sizes
    and settings alone, and every route keeps the promised accuracy. No weight may be negative.
    """
    grouping = Grouping(items.in_full(), groups, n_groups, weights)
    route = route or _route_for(items, n_groups)
    batches = route.sums(grouping) if route is not None and _beats_the_sweep(items, route) else _swept_sums(grouping)
    step = _groups_per_batch(items)
    first = 0
    for batch in batches:
        for start in range(0, len(batch), step):
            sums = batch[start : start + step]
            sums *= grouping.units[first : first + len(sums), None]
            yield first, items.rescale(sums)
            first += len(sums)


def table_seconds(items: Items, n_groups: int, route: Route | None) -> float:
    """Estimates ``group_sums``, and a caller's few array steps on what it yields."""
    n = len(items)
    route = route or _route_for(items, n_groups)
    if route is not None and _beats_the_sweep(items, route):
        seconds = route.seconds
    else:
        seconds = items.seconds_for(n * n // 2 if _mirroring_pays(items, n_groups) else n * n)
    return seconds + n * n_groups * ENTRY_COST * items.backend.seconds_per_work


def _route_for(items: Items, n_groups: int) -> Route | None:
    """Returns the way to the sums that avoids pairs, if the metric has one. No metric has two."""
    found = mean_sums.route(items, n_groups) or multipole.route(items, n_groups)
    if found is not None or items.backend.is_gpu:
        return found
    from gpuclust._engine.reductions.cpu import prefix_sums

    return prefix_sums.route(items, n_groups)


def _beats_the_sweep(items: Items, route: Route) -> bool:
    return route.seconds < items.seconds_for(len(items) ** 2 // 2)


def _groups_per_batch(items: Items) -> int:
    return items.backend.block_length(8 * len(items))


def _swept_sums(grouping: Grouping) -> Iterator[Array]:
    """Visits every pair: once if the sums of all groups fit the budget together, and otherwise twice."""
    items = grouping.items
    bounds = grouping.bounds
    ordered = items.take(grouping.order)
    weights = grouping.weights.take(grouping.order)
    places = inverse(items, grouping.order)
    term = Term(TERM_ROOT if items.root else TERM_RAW)
    step = _groups_per_batch(items)
    if _mirroring_pays(items, grouping.n_groups):
        table, unit = _mirrored_table(ordered, weights, term, bounds)
        for first in range(0, grouping.n_groups, step):
            yield table[first : first + step].take(places, axis=1) * (1 / unit)
        return
    for first in _progress.each(range(0, grouping.n_groups, step), "clusters"):
        batch_bounds = bounds[first : first + step + 1]
        begin, end = batch_bounds[0], batch_bounds[-1]
        pairs = Pairs(items, ordered.take(items.backend.np.arange(begin, end)), OMIT_OWN, places - begin)
        yield row_sums(pairs, weights[begin:end], term, batch_bounds - begin)


def _mirroring_pays(items: Items, n_groups: int) -> bool:
    """The rows of a task lie within one group, so small groups waste lanes. The whole table must fit, too."""
    if not (can_mirror(items) and 1e-15 < items.ceiling < math.inf):  # Fixed point needs a unit that is in range.
        return False
    rows_per_task = tiling_for(MirroredSums, items).group_size
    return len(items) / n_groups >= rows_per_task / 2 and 16 * n_groups * len(items) <= items.backend.budget()


def _mirrored_table(ordered: Items, weights: Array, term: Term, bounds: np.ndarray) -> tuple[Array, float]:
    """Returns all sums times a unit, and that unit. Sums too small for fixed point are worked out again."""
    native = ordered.backend.np
    unit = 2.0 ** (62 - math.ceil(math.log2(ordered.farthest)))
    table, errors = mirrored_sums(Pairs(ordered, ordered, OMIT_LOWER), weights * unit, term, bounds)
    too_small = table < native.asarray(errors / tolerance(ordered))[:, None]
    if not bool(too_small.any()):
        return table, unit
    table = table.astype(np.float64)
    for group in ordered.backend.to_host(native.flatnonzero(too_small.any(axis=1))):
        rows = native.flatnonzero(too_small[group])
        pairs = chosen(ordered, rows, prune=False)
        table[group, rows] = unit * row_sums(pairs, weights, term, bounds[group : group + 2])[0]
    return table, unit


def largest_diameter(items: Items, groups: Array, n_groups: int) -> float:
    """Returns the largest distance between two items of one group, or 0."""
    order, bounds = sort_by_group(items.backend, groups, n_groups)
    ordered = items.take(order)
    tags = groups[order]
    sweep = Sweep(Farthest, Pairs(ordered, ordered, OMIT_LOWER), max_slices=affordable_slices(len(items)))
    # The rows of a task need no column past the end of their last row's group.
    ends = sweep.upload(bounds)[tags[sweep.last_rows()] + 1]
    sweep.windows = sweep.np.stack([sweep.row_bounds[:-1], ends], axis=1)
    maxima = sweep.per_slice(0, items.dtype)
    sweep.run(Farthest(sweep.padded(tags, np.int32), maxima))
    return float(items.finish(maxima.max()))
