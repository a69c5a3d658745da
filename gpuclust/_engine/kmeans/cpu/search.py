"""Finds the nearest of some listed centres for a vector of rows, in each form of the Euclidean metric.

A search carries ``found``, which is three vectors: the label of the nearest centre so far, the squared distance to it,
and the squared distance to the second nearest.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, method
from gpuclust._engine.device.cpu.lanes import LANES, bits, fma, is_single, load, maximum, minimum, select, splat, store
from gpuclust._engine.kmeans.cpu.structs import ThreadScratch
from gpuclust._engine.kmeans.structs import Groups, Lloyd
from gpuclust._engine.sweep.cpu.dot_product_bounds import STEP, bounds, dot_products
from gpuclust._engine.sweep.cpu.wide import fill_listed
from gpuclust._engine.sweep.metrics import Products, WideEuclidean


@inline
def measure_four(values: Any, at: int, stride: int, d: int, points: Any, four: Any) -> Any:
    """Returns the squared distances from a vector of points to ``four`` rows of ``points``.

    The vector starts at ``values[at]``, and its features lie ``stride`` apart. Four sums keep the multiplier busy.
    """
    sum0 = sum1 = sum2 = sum3 = splat(values, 0)
    for f in range(d):
        feature = load(values, at + f * stride)
        gap0 = feature - points[four[0] * d + f]
        gap1 = feature - points[four[1] * d + f]
        gap2 = feature - points[four[2] * d + f]
        gap3 = feature - points[four[3] * d + f]
        sum0 = fma(gap0, gap0, sum0)
        sum1 = fma(gap1, gap1, sum1)
        sum2 = fma(gap2, gap2, sum2)
        sum3 = fma(gap3, gap3, sum3)
    return sum0, sum1, sum2, sum3


@inline
def measure_eight(values: Any, at: int, d: int, points: Any, listed: Any, first: int) -> Any:
    """Returns the same from a packed vector to the eight rows that are listed from place ``first`` on.

    Two multipliers with a latency of four cycles need eight sums in flight. In float64, four sums fill eight registers.
    """
    p0, p1, p2, p3 = listed[first] * d, listed[first + 1] * d, listed[first + 2] * d, listed[first + 3] * d
    p4, p5, p6, p7 = listed[first + 4] * d, listed[first + 5] * d, listed[first + 6] * d, listed[first + 7] * d
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(values, 0)
    for f in range(d):
        feature = load(values, at + f * LANES)
        s0, s1 = _add_square(s0, feature - points[p0 + f]), _add_square(s1, feature - points[p1 + f])
        s2, s3 = _add_square(s2, feature - points[p2 + f]), _add_square(s3, feature - points[p3 + f])
        s4, s5 = _add_square(s4, feature - points[p4 + f]), _add_square(s5, feature - points[p5 + f])
        s6, s7 = _add_square(s6, feature - points[p6 + f]), _add_square(s7, feature - points[p7 + f])
    return s0, s1, s2, s3, s4, s5, s6, s7


@inline
def _add_square(total: Any, gap: Any) -> Any:
    return fma(gap, gap, total)


@inline
def nothing_found(state: Lloyd, second: Any) -> Any:
    """Starts a search. ``second`` is a lower bound on the squared distance to the centres that it will not meet."""
    return splat(state.labels, 0), splat(state.raw, np.inf), splat(state.raw, second)


@inline
def offer(found: Any, centre: Any, raw: Any) -> Any:
    """Returns ``found`` after one more centre, whose squared distance is ``raw``."""
    label, best, second = found
    return select(raw < best, centre, label), minimum(raw, best), minimum(maximum(raw, best), second)


@method
def search_speedup(metric: Any, like: Any) -> float:
    """Says roughly how many times quicker ``search`` is than ``measure_four``, in the precision of an array."""
    return 1.0


@search_speedup.of(WideEuclidean)
def speedup_of_wide_rows(metric: Any, like: Any) -> float:
    return 1.5


@search_speedup.of(Products)
def speedup_of_products(metric: Any, like: Any) -> float:
    return 3.0 if is_single(like) else 5.0


@method
def search(
    metric: Any, groups: Groups, state: Lloyd, scratch: ThreadScratch, slot: int, count: int, found: Any, rough: bool
) -> Any:
    """Returns ``found`` after the ``count`` candidates in the scratch space, for the vector of rows at ``slot``.

    The label is exact. The second distance may be too low and, if ``rough``, the best distance may be too high.
    """
    d = groups.n_features
    listed = scratch.candidates
    n_in_eights = count - count % 8 if is_single(state.raw) else 0
    for c in range(0, n_in_eights, 8):
        eight = measure_eight(groups.values, slot * d, d, state.centres, listed, c)
        for place in range(8):
            found = offer(found, listed[c + place], eight[place])
    for c in range(n_in_eights, count, 4):
        centres = listed[c], listed[c + 1], listed[c + 2], listed[c + 3]
        raw = measure_four(groups.values, slot * d, LANES, d, state.centres, centres)
        found = offer(found, centres[0], raw[0])
        if c + 1 < count:
            found = offer(found, centres[1], raw[1])
        if c + 2 < count:
            found = offer(found, centres[2], raw[2])
        if c + 3 < count:
            found = offer(found, centres[3], raw[3])
    return found


@search.of(WideEuclidean)
def search_wide_rows(
    metric: Any, groups: Groups, state: Lloyd, scratch: ThreadScratch, slot: int, count: int, found: Any, rough: bool
) -> Any:
    return _offer_listed(groups, state, scratch, slot, scratch.candidates, count, found)


@search.of(Products)
def search_by_products(
    metric: Any, groups: Groups, state: Lloyd, scratch: ThreadScratch, slot: int, count: int, found: Any, rough: bool
) -> Any:
    """Bounds every distance by a dot product, and measures only the centres that the bounds leave in contention.

    Every centre is a candidate here, and the slots are the rows.
    """
    n_pairs = (groups.n_features + 1) // 2  # Quantized features are multiplied two at a time.
    by_lower_bound = found
    least_upper_bound = splat(state.raw, np.inf)
    for first in range(0, count, STEP):
        dot_products(metric, slot * n_pairs, n_pairs, scratch.candidates, first, scratch.dots)
        for centre in range(first, min(first + STEP, count)):
            low, high = bounds(metric, slot, centre, load(scratch.dots, (centre - first) * LANES))
            store(scratch.tile, centre * LANES, low)
            by_lower_bound = offer(by_lower_bound, centre, low)
            least_upper_bound = minimum(least_upper_bound, high)
    likely_label, _, second_lower_bound = by_lower_bound

    # A row is sure if only one centre can be its nearest. A rough search need not measure such a row at all.
    is_sure = least_upper_bound < (second_lower_bound if rough else splat(least_upper_bound, 0))
    reach = select(is_sure, -1, least_upper_bound)
    label, best, second = found
    n_contenders = 0
    for centre in range(count):
        low = load(scratch.tile, centre * LANES)
        scratch.contenders[n_contenders] = centre
        if bits(low <= reach):
            n_contenders += 1
        else:
            second = minimum(second, low)

    found = label, best, second
    label, best, second = _offer_listed(groups, state, scratch, slot, scratch.contenders, n_contenders, found)
    return (
        select(is_sure, likely_label, label),
        select(is_sure, least_upper_bound, best),
        select(is_sure, second_lower_bound, second),
    )


@inline
def _offer_listed(
    groups: Groups, state: Lloyd, scratch: ThreadScratch, slot: int, listed: Any, count: int, found: Any
) -> Any:
    d = groups.n_features
    fill_listed(groups.values, slot * d, state.centres, d, listed, count, 0, scratch.tile)
    for c in range(count):
        found = offer(found, listed[c], load(scratch.tile, listed[c] * LANES))
    return found
