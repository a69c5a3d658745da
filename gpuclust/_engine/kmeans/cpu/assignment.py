"""Gives each row its nearest centre on the CPU, as ``assign`` does in ``kernels/kmeans/lloyd.cu``.

Only the CPU also skips the rows whose label cannot have changed: see ``HamerlyBounds``.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    add_atomically,
    bits,
    count_bits,
    fma,
    lane_numbers,
    load,
    lowest,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    select,
    splat,
    sqrt,
    store,
    widen,
)
from gpuclust._engine.kmeans.cpu.search import measure_four, nothing_found, offer, search, search_speedup
from gpuclust._engine.kmeans.cpu.structs import GROUP, HamerlyBounds, Tasks, ThreadScratch
from gpuclust._engine.kmeans.cpu.totals import move_row
from gpuclust._engine.kmeans.structs import Groups, Lloyd
from gpuclust._engine.sweep.cpu.packing import pack_vector
from gpuclust._engine.sweep.cpu.wide import list_columns

ROW_OVERHEAD = 200
"""What the search for a single row costs besides its distances, in vector instructions.

Twenty rounds on one Gaussian of 200,000 x 16 with 8 centres take 40 ms at 48, 33 ms at 100, and 29 ms at 200 or 400.
"""


@kernel
def label_rows(metric: Any, data: Any, state: Lloyd, vector: Groups, scratch: ThreadScratch, tasks: Tasks) -> None:
    """Finds only the labels and distances. Rows are read once, so they are packed one ``vector`` at a time."""
    n = vector.n_rows
    list_columns(scratch.candidates, 0, state.n_clusters)
    while True:
        first = add_atomically(tasks.counter, 0, tasks.run_length)
        if first >= vector.n_groups:
            return
        for row in range(first * GROUP, min((first + tasks.run_length) * GROUP, n), LANES):
            pack_vector(data, vector.n_features, minimum(lane_numbers() + row, n - 1), row + LANES, vector.values, 0)
            found = nothing_found(state, np.inf)
            labels, best, _ = search(metric, vector, state, scratch, 0, state.n_clusters, found, False)
            store(state.labels, row, labels)
            store(state.raw, row, best)


@kernel
def assign(
    metric: Any,
    groups: Groups,
    state: Lloyd,
    bounds: HamerlyBounds,
    use_bounds: bool,
    scratch: ThreadScratch,
    tasks: Tasks,
) -> None:
    """Assigns the rows, and keeps the totals up to date.

    With ``use_bounds``, a group with few rows in doubt has only those searched, and ``state.raw`` goes out of date.
    """
    d = groups.n_features
    n_vectors = (state.n_clusters + LANES - 1) // LANES
    row_cost = (n_vectors * d + ROW_OVERHEAD) * LANES * search_speedup(metric, state.raw)
    while True:
        first = add_atomically(tasks.counter, 0, tasks.run_length)
        if first >= groups.n_groups:
            return
        n_doubts = 0
        for group in range(first, min(first + tasks.run_length, groups.n_groups)):
            doubts = _rows_in_doubt(groups, state, bounds, group) if use_bounds else 0
            if not use_bounds or count_bits(doubts) * row_cost > _group_cost(bounds, group, d):
                _search_group(metric, groups, state, bounds, scratch, group, use_bounds)
                continue
            while doubts:
                scratch.doubts[n_doubts] = group * GROUP + lowest_bit(doubts)
                n_doubts += 1
                doubts &= doubts - 1
        _search_rows_in_doubt(groups, state, bounds, scratch, n_doubts)


@inline
def _group_cost(bounds: HamerlyBounds, group: int, d: int) -> int:
    """Estimates what a search of the whole group costs, from the number of centres that its last search measured."""
    return GROUP * (bounds.n_candidates[group] + 4) * (d + 2)


@inline
def _rows_in_doubt(groups: Groups, state: Lloyd, bounds: HamerlyBounds, group: int) -> int:
    """Takes the latest losses off the group's margins, and returns a bit for each row that has no margin left."""
    first = group * GROUP
    for slot in range(first, first + GROUP):
        bounds.margins[slot] -= bounds.losses[max(state.labels[slot], 0)]
    doubts = 0
    for slot in range(first, first + GROUP, LANES):
        is_row = bits(load(groups.rows, slot) >= 0)
        has_margin = bits(load(bounds.margins, slot) > 0)
        doubts |= (is_row & ~has_margin) << (slot - first)
    return doubts


@inline
def _search_group(
    metric: Any, groups: Groups, state: Lloyd, bounds: HamerlyBounds, scratch: ThreadScratch, group: int, rough: bool
) -> None:
    """Searches for all rows of a group. Here the lanes hold rows."""
    count, sq_distance_beyond = _list_candidates(groups, state, bounds, group, scratch.candidates)
    if bounds.are_kept:
        bounds.n_candidates[group] = count
    for slot in range(group * GROUP, (group + 1) * GROUP, LANES):
        if groups.rows[slot] < 0:
            break
        found = nothing_found(state, sq_distance_beyond)
        label, best, second = search(metric, groups, state, scratch, slot, count, found, rough)
        store(state.raw, slot, best)
        if bounds.are_kept:
            store(bounds.margins, slot, _margin(bounds, best, second))
        store(scratch.labels, 0, label)
        changed = bits((label != load(state.labels, slot)) & (load(groups.rows, slot) >= 0))
        while changed:
            lane = lowest_bit(changed)
            move_row(groups, state, scratch, slot + lane, scratch.labels[lane])
            changed &= changed - 1


@inline
def _search_rows_in_doubt(
    groups: Groups, state: Lloyd, bounds: HamerlyBounds, scratch: ThreadScratch, count: int
) -> None:
    """Searches for single rows, four at a time. Here the lanes hold centres."""
    d = groups.n_features
    k = state.n_clusters
    for i in range(0, count, 4):
        for ahead in range(i + 4, min(i + 8, count)):
            for f in range(0, d, 8):
                prefetch(bounds.data, groups.rows[scratch.doubts[ahead]] * d + f)
        rows = (
            groups.rows[scratch.doubts[i]],
            groups.rows[scratch.doubts[min(i + 1, count - 1)]],
            groups.rows[scratch.doubts[min(i + 2, count - 1)]],
            groups.rows[scratch.doubts[min(i + 3, count - 1)]],
        )
        for first in range(0, k, LANES):
            raw = measure_four(state.transposed, first, state.stride, d, bounds.data, rows)
            for r in range(4):
                store(scratch.raw, r * state.stride + first, select(lane_numbers() < k - first, raw[r], np.inf))

        for r in range(min(4, count - i)):
            found = nothing_found(state, np.inf)
            for first in range(0, k, LANES):
                found = offer(found, lane_numbers() + first, load(scratch.raw, r * state.stride + first))
            labels, best, second = found
            nearest = lowest(best)
            label = lowest(select(best == nearest, labels, k))
            runner_up = lowest(select(labels == label, second, best))

            slot = scratch.doubts[i + r]
            bounds.margins[slot] = lowest(_margin(bounds, splat(best, nearest), splat(best, runner_up)))
            if label != state.labels[slot]:
                move_row(groups, state, scratch, slot, label)


@inline
def _margin(bounds: HamerlyBounds, best: Any, second: Any) -> Any:
    near = widen(sqrt(best))
    far = widen(sqrt(minimum(second, bounds.largest)))
    return far * (1 - bounds.relative_error) - near * (1 + bounds.relative_error)


@inline
def _list_candidates(groups: Groups, state: Lloyd, bounds: HamerlyBounds, group: int, listed: Any) -> tuple[int, float]:
    """Lists the centres that may be nearest to some row of the group, in rising order.

    Returns their number, and a lower bound on the squared distance from the group to the other centres.
    """
    d = groups.n_features
    k = state.n_clusters
    beyond = splat(state.raw, np.inf)
    known = state.labels[group * GROUP]
    if groups.ordered and known < 0:
        known = _nearest_to_first_row(groups, state, group)
    if not groups.ordered or known < 0:
        list_columns(listed, 0, k)
        return k, lowest(beyond)

    # No row is farther than this from the known centre, so a centre farther from all rows is nearest to none.
    reach = _farthest_row(groups, state, group, known)
    radius = np.sqrt(reach) * (1 + bounds.relative_error) + bounds.absolute_error
    count = 0
    for first in range(0, k, LANES):
        to_box = to_known = splat(state.raw, 0)
        for f in range(d):
            value = load(state.transposed, f * state.stride + first)
            side = 2 * (group * d + f)
            gap = minimum(maximum(value, groups.boxes[side]), groups.boxes[side + 1]) - value
            to_box = fma(gap, gap, to_box)
            gap = value - state.centres[known * d + f]
            to_known = fma(gap, gap, to_known)
        # The box is the closer fit in few features, and the ball around the known centre in many.
        to_ball = maximum(sqrt(minimum(to_known, bounds.largest)) * (1 - 2 * bounds.relative_error) - radius, 0.0)
        to_rows = maximum(to_box, to_ball * to_ball)
        is_centre = lane_numbers() < k - first
        beyond = select((to_rows > reach) & is_centre, minimum(to_rows, beyond), beyond)
        within_reach = bits((to_rows <= reach) & is_centre)
        while within_reach:
            listed[count] = first + lowest_bit(within_reach)
            count += 1
            within_reach &= within_reach - 1
    store(listed, count, listed[count - 1])  # The search reads the list in whole steps.
    return count, lowest(beyond)


@inline
def _farthest_row(groups: Groups, state: Lloyd, group: int, centre: int) -> float:
    """Returns the largest squared distance from a row of the group to a centre."""
    d = groups.n_features
    farthest = splat(state.raw, 0)
    for slot in range(group * GROUP, (group + 1) * GROUP, LANES):
        raw = splat(state.raw, 0)
        for f in range(d):
            gap = load(groups.values, slot * d + f * LANES) - state.centres[centre * d + f]
            raw = fma(gap, gap, raw)
        farthest = maximum(farthest, raw)
    return -lowest(0 - farthest)


@inline
def _nearest_to_first_row(groups: Groups, state: Lloyd, group: int) -> int:
    """Finds a centre near the group before the group has labels."""
    d = groups.n_features
    k = state.n_clusters
    found = nothing_found(state, np.inf)
    for first in range(0, k, LANES):
        raw = splat(state.raw, 0)
        for f in range(d):
            gap = load(state.transposed, f * state.stride + first) - groups.values[group * GROUP * d + f * LANES]
            raw = fma(gap, gap, raw)
        found = offer(found, lane_numbers() + first, select(lane_numbers() < k - first, raw, np.inf))
    labels, best, _ = found
    return lowest(select(best == lowest(best), labels, k))
