"""The metrics on lanes, as in ``kernels/sweep/metrics.cuh``: a state starts, adds each feature, and finishes."""

from __future__ import annotations

import math
from typing import Any

from gpuclust._engine.device.cpu.functions import LN2, exp2, log2, squared_angle
from gpuclust._engine.device.cpu.jit import inline, method
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    absolute,
    fma,
    is_single,
    load,
    maximum,
    minimum,
    ones_in,
    select,
    splat,
    store,
)
from gpuclust._engine.sweep import metrics as m
from gpuclust._engine.sweep.contract import Plan
from gpuclust._engine.sweep.metrics import Products, WideEuclidean


@method
def start(metric: Any, zero: Any) -> Any:
    """Returns the state before the first feature."""
    return zero


@method
def add(metric: Any, state: Any, a: Any, b: Any, k: int) -> Any:
    """The state after feature k, whose values are the lanes ``a`` and ``b``."""
    raise NotImplementedError


@method
def finish(metric: Any, state: Any) -> Any:
    """Returns the raw distance from the state after the last feature."""
    return state


@method
def add_nearest(metric: Any, bound: Any, a: Any, low: Any, high: Any, k: int) -> Any:
    """As ``add``, for the value between ``low`` and ``high`` that adds least, in the norm that measures boxes."""
    return add(metric, bound, a, minimum(maximum(a, low), high), k)


@method
def add_farthest(metric: Any, bound: Any, a: Any, low: Any, high: Any, k: int) -> Any:
    """The same for the value that adds most."""
    return add(metric, bound, maximum(a - low, high - a), splat(a, 0), k)


@method
def at_least(metric: Any, near: Any) -> Any:
    """The lowest raw distance of a pair that is at least ``near`` apart in that norm."""
    return near


@method
def at_most(metric: Any, far: Any) -> Any:
    """The highest raw distance of a pair that is at most ``far`` apart in that norm."""
    return far


@method
def fill(metric: Any, rows: Any, at: int, columns: Any, d: int, begin: int, end: int, tile: Any) -> None:
    """Writes ``tile[column - begin][lane]``, the raw distances from the packed rows at ``at``.

    Four columns go together, to keep the arithmetic units busy, so it may write up to three columns past ``end``.
    """
    for j in range(begin, end, 4):
        c0, c1, c2, c3 = j * d, min(j + 1, end - 1) * d, min(j + 2, end - 1) * d, min(j + 3, end - 1) * d
        s0 = s1 = s2 = s3 = start(metric, splat(tile, 0))
        for k in range(d):
            a = load(rows, at + k * LANES)
            s0 = add(metric, s0, a, splat(a, columns[c0 + k]), k)
            s1 = add(metric, s1, a, splat(a, columns[c1 + k]), k)
            s2 = add(metric, s2, a, splat(a, columns[c2 + k]), k)
            s3 = add(metric, s3, a, splat(a, columns[c3 + k]), k)
        place = (j - begin) * LANES
        store(tile, place, finish(metric, s0))
        store(tile, place + LANES, finish(metric, s1))
        store(tile, place + 2 * LANES, finish(metric, s2))
        store(tile, place + 3 * LANES, finish(metric, s3))


@method
def fill_paired(metric: Any, rows: Any, columns: Any, d: int, out: Any, place: int) -> None:
    """Raw distances between one vector of packed rows and one of packed columns, lane with lane."""
    state = start(metric, splat(out, 0))
    for k in range(d):
        state = add(metric, state, load(rows, k * LANES), load(columns, k * LANES), k)
    store(out, place, finish(metric, state))


@inline
def nearest_in_box(metric: Any, plan: Plan, at: int, node: int) -> Any:
    """No column under the node has a lower raw distance from the packed rows at ``at``."""
    bound = splat(plan.boxes, 0)
    for k in range(plan.n_features):
        a = load(plan.rows, at + k * LANES)
        side = 2 * (node * plan.n_features + k)
        bound = add_nearest(metric, bound, a, plan.boxes[side], plan.boxes[side + 1], k)
    return at_least(metric, bound)


@inline
def farthest_in_box(metric: Any, plan: Plan, at: int, node: int) -> Any:
    """No column under the node has a higher raw distance from the packed rows at ``at``."""
    bound = splat(plan.boxes, 0)
    for k in range(plan.n_features):
        a = load(plan.rows, at + k * LANES)
        side = 2 * (node * plan.n_features + k)
        bound = add_farthest(metric, bound, a, plan.boxes[side], plan.boxes[side + 1], k)
    return at_most(metric, bound)


@inline
def _ratio(above: Any, below: Any) -> Any:
    """The quotient, with 0 for 0 / 0, and a cap so that x / 0 stays finite."""
    return select(above > 0, minimum(above / below, 2.0**60), 0.0)


@add.of(m.SquaredEuclidean, WideEuclidean, Products)
def _add_squared_euclidean(metric: Any, state: Any, a: Any, b: Any, k: int) -> Any:
    return fma(a - b, a - b, state)


@add.of(m.Manhattan)
def _add_manhattan(metric: Any, state: Any, a: Any, b: Any, k: int) -> Any:
    return state + absolute(a - b)


@add.of(m.Chebyshev)
def _add_chebyshev(metric: Any, state: Any, a: Any, b: Any, k: int) -> Any:
    return maximum(state, absolute(a - b))


@start.of(m.Minkowski, m.BrayCurtis, m.Arc, m.NanEuclidean, m.Gower)
def _start_two_sums(metric: Any, zero: Any) -> Any:
    return zero, zero


@add.of(m.Minkowski)
def _add_minkowski(metric: Any, state: Any, a: Any, b: Any, k: int) -> Any:
    """The state is the largest gap so far and the sum of ``(gap / largest) ** p``, so no power overflows."""
    top, total = state
    gap = absolute(a - b)
    share = _ratio(minimum(gap, top), maximum(gap, top))
    power = select(share > 0, exp2(metric.p * log2(share)), 0.0)
    return maximum(gap, top), select(gap > top, fma(total, power, 1.0), total + power)


@finish.of(m.Minkowski)
def _finish_minkowski(metric: Any, state: Any) -> Any:
    return state[0] * exp2(log2(maximum(state[1], 1.0)) / metric.p)


@add.of(m.Canberra)
def _add_canberra(metric: Any, state: Any, a: Any, b: Any, k: int) -> Any:
    return fma(metric.weights[k], _ratio(absolute(a - b), absolute(a) + absolute(b)), state)


@add.of(m.BrayCurtis)
def _add_bray_curtis(metric: Any, state: Any, a: Any, b: Any, k: int) -> Any:
    return fma(metric.weights[k], absolute(a - b), state[0]), fma(metric.weights[k], absolute(a + b), state[1])


@finish.of(m.BrayCurtis)
def _finish_bray_curtis(metric: Any, state: Any) -> Any:
    return _ratio(state[0], state[1])


@add.of(m.Hamming)
def _add_hamming(metric: Any, state: Any, a: Any, b: Any, k: int) -> Any:
    return select(a != b, state + metric.weights[k], state)


@finish.of(m.Hamming)
def _finish_hamming(metric: Any, state: Any) -> Any:
    return state / metric.total


@add.of(m.JensenShannon)
def _add_jensen_shannon(metric: Any, state: Any, a: Any, b: Any, k: int) -> Any:
    """With u = |a - b| / (a + b), a feature adds (a + b) ((1 + u) ln(1 + u) + (1 - u) ln(1 - u)).

    The two logarithms cancel for a small u, where their series takes over.
    """
    u = _ratio(absolute(a - b), a + b)
    series = splat(u, 0)
    for power in range(6 if is_single(u) else 12, 0, -1):
        series = fma(series, u * u, 1 / (power * (2 * power - 1)))
    direct = fma(1 + u, log2(1 + u), (1 - u) * log2(1 - u)) * LN2
    return fma(a + b, select(u < 0.25, series * (u * u), direct), state)


@finish.of(m.JensenShannon)
def _finish_jensen_shannon(metric: Any, state: Any) -> Any:
    return state * 0.25


@add.of(m.Arc)
def _add_arc(metric: Any, state: Any, a: Any, b: Any, k: int) -> Any:
    return fma(a - b, a - b, state[0]), fma(a + b, a + b, state[1])


@finish.of(m.Arc)
def _finish_arc(metric: Any, state: Any) -> Any:
    return squared_angle(state[0], state[1])


@add_nearest.of(m.Arc)
def _add_nearest_chord(metric: Any, bound: Any, a: Any, low: Any, high: Any, k: int) -> Any:
    gap = a - minimum(maximum(a, low), high)
    return fma(gap, gap, bound)


@add_farthest.of(m.Arc)
def _add_farthest_chord(metric: Any, bound: Any, a: Any, low: Any, high: Any, k: int) -> Any:
    gap = maximum(a - low, high - a)
    return fma(gap, gap, bound)


@at_least.of(m.Arc)
def _at_least_arc(metric: Any, near: Any) -> Any:
    return squared_angle(near, (4 + 2.0**-46) - near)  # the two squared chords add up to 4, but for rounding


@at_most.of(m.Arc)
def _at_most_arc(metric: Any, far: Any) -> Any:
    return squared_angle(far, maximum((4 - 2.0**-46) - far, 0.0))


@inline
def _add_shorter_way(state: Any, direct: Any, to_subtract: Any, period: Any) -> Any:
    gap = minimum(direct, period - to_subtract)
    return fma(gap, gap, state)


@add.of(m.Periodic)
def _add_periodic(metric: Any, state: Any, a: Any, b: Any, k: int) -> Any:
    gap = absolute(a - b)
    return _add_shorter_way(state, gap, gap, metric.periods[k])


@add_nearest.of(m.Periodic)
def _add_nearest_periodic(metric: Any, bound: Any, a: Any, low: Any, high: Any, k: int) -> Any:
    """The direct way is shortest to the nearest value, and the way round to the farthest."""
    nearest = absolute(a - minimum(maximum(a, low), high))
    return _add_shorter_way(bound, nearest, maximum(a - low, high - a), metric.periods[k])


@add_farthest.of(m.Periodic)
def _add_farthest_periodic(metric: Any, bound: Any, a: Any, low: Any, high: Any, k: int) -> Any:
    nearest = absolute(a - minimum(maximum(a, low), high))
    return _add_shorter_way(bound, maximum(a - low, high - a), nearest, metric.periods[k])


@add.of(m.NanEuclidean)
def _add_nan_euclidean(metric: Any, state: Any, a: Any, b: Any, k: int) -> Any:
    """The state is the sum of the squares and their count. Every comparison with a gap is false."""
    squares, count = state
    gap = absolute(a - b)
    return select(gap >= 0, fma(gap, gap, squares), squares), select(gap >= 0, count + 1, count)


@finish.of(m.NanEuclidean)
def _finish_nan_euclidean(metric: Any, state: Any) -> Any:
    squares, count = state
    return select(count > 0, squares * (metric.n_features / count), metric.undefined)


@add.of(m.Gower)
def _add_gower(metric: Any, state: Any, a: Any, b: Any, k: int) -> Any:
    """The state is the sum of the terms, and the weight of the usable features among those that can have gaps.

    Every comparison with a gap, which is NaN, is false.
    """
    terms, total = state
    w = metric.weights[k]
    if k < metric.nominal:
        return fma(metric.scales[k], absolute(a - b), terms), total
    if k < metric.numeric_with_gaps:
        return select(a != b, terms + w, terms), total
    if k < metric.nominal_with_gaps:
        gap = absolute(a - b)
        return select(gap >= 0, fma(metric.scales[k], gap, terms), terms), select(gap >= 0, total + w, total)
    gap = absolute(a - b)
    usable = a + b > (-math.inf if k < metric.asymmetric else 0.0)
    return select(gap > 0, terms + w, terms), select(usable, total + w, total)


@finish.of(m.Gower)
def _finish_gower(metric: Any, state: Any) -> Any:
    total = state[1] + metric.total
    return select(total > 0, minimum(state[0] / total, metric.top), metric.undefined)


@start.of(m.Boolean)
def _start_boolean(metric: Any, zero: Any) -> Any:
    return zero, zero, zero


@add.of(m.Boolean)
def _add_boolean(metric: Any, state: Any, a: Any, b: Any, k: int) -> Any:
    """The state is the weighted count of the features that are true in both rows, in the first and in the second."""
    both, first, second = state
    w = metric.weights[k]
    return fma(w, ones_in(a & b, both), both), fma(w, ones_in(a, both), first), fma(w, ones_in(b, both), second)


@finish.of(m.Boolean)
def _finish_boolean(metric: Any, state: Any) -> Any:
    both = state[0]
    only_first = state[1] - state[0]
    only_second = state[2] - state[0]
    differ = only_first + only_second
    crossed = only_first * only_second
    above, below = differ, splat(both, metric.total)
    if metric.formula == m.DICE:
        below = 2 * both + differ
    elif metric.formula == m.JACCARD:
        below = both + differ
    elif metric.formula == m.KULSINSKI:
        above, below = differ + (metric.total - both), differ + metric.total
    elif metric.formula == m.ROGERS_TANIMOTO:
        above, below = 2 * differ, metric.total + differ
    elif metric.formula == m.RUSSELL_RAO:
        above = metric.total - both
    elif metric.formula == m.SOKAL_SNEATH:
        above, below = 2 * differ, both + 2 * differ
    elif metric.formula == m.YULE:
        above, below = 2 * crossed, both * maximum(metric.total - both - differ, 0.0) + crossed
    return _ratio(above, below)
