"""The nearest of some listed centres to a vector of rows, in each form of the Euclidean metric."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, method
from gpuclust._engine.device.cpu.lanes import LANES, bits, fma, is_single, load, maximum, minimum, select, splat, store
from gpuclust._engine.device.structs import Doubles, Int32s, Reals
from gpuclust._engine.kmeans.driver import Groups, Lloyd
from gpuclust._engine.sweep.cpu.dot_product_bounds import STEP, bounds, dot_products
from gpuclust._engine.sweep.cpu.wide import fill_listed
from gpuclust._engine.sweep.metrics import Products, WideEuclidean


class Own(NamedTuple):
    """One thread's work space."""

    copy: int
    labels: Int32s  # a vector
    candidates: Int32s  # all centres, and a vector more
    doubts: Int32s  # the slots of a run of groups
    raw: Reals  # [4][stride]
    rests: Doubles  # a row and its weight
    tile: Reals  # [centre][lane], for wide rows
    contenders: Int32s  # all centres
    dots: Int32s  # a register tile of products


@inline
def measure(values: Any, at: int, stride: int, d: int, points: Any, p0: int, p1: int, p2: int, p3: int) -> Any:
    """Squared distances from a vector of points, whose features lie ``stride`` apart, to four rows of ``points``."""
    s0 = s1 = s2 = s3 = splat(values, 0)
    for f in range(d):
        a = load(values, at + f * stride)
        g0, g1, g2, g3 = a - points[p0 * d + f], a - points[p1 * d + f], a - points[p2 * d + f], a - points[p3 * d + f]
        s0, s1, s2, s3 = fma(g0, g0, s0), fma(g1, g1, s1), fma(g2, g2, s2), fma(g3, g3, s3)
    return s0, s1, s2, s3


@inline
def take(found: Any, centre: Any, raw: Any) -> Any:
    """The label, its raw distance and the next lowest, after one more centre."""
    label, best, second = found
    return select(raw < best, centre, label), minimum(raw, best), minimum(maximum(raw, best), second)


@method
def advantage(metric: Any, like: Any) -> float:
    """Roughly how much quicker ``search`` is than ``measure``, in the precision of the array."""
    return 1.0


@advantage.of(WideEuclidean)
def _(metric: Any, like: Any) -> float:
    return 1.5


@advantage.of(Products)
def _(metric: Any, like: Any) -> float:
    return 3.0 if is_single(like) else 5.0


@method
def search(metric: Any, groups: Groups, state: Lloyd, own: Own, slot: int, count: int, found: Any, rough: bool) -> Any:
    """``found`` after the ``count`` candidates. The next lowest may be too low, and if ``rough``, the best too high."""
    d, listed = groups.n_features, own.candidates
    for c in range(0, count, 4):
        c0, c1, c2, c3 = listed[c], listed[c + 1], listed[c + 2], listed[c + 3]
        s0, s1, s2, s3 = measure(groups.values, slot * d, LANES, d, state.centres, c0, c1, c2, c3)
        found = take(found, c0, s0)
        found = take(found, c1, s1) if c + 1 < count else found
        found = take(found, c2, s2) if c + 2 < count else found
        found = take(found, c3, s3) if c + 3 < count else found
    return found


@search.of(WideEuclidean)
def _(metric: Any, groups: Groups, state: Lloyd, own: Own, slot: int, count: int, found: Any, rough: bool) -> Any:
    return _take_listed(groups, state, own, slot, own.candidates, count, found)


@search.of(Products)
def _(metric: Any, groups: Groups, state: Lloyd, own: Own, slot: int, count: int, found: Any, rough: bool) -> Any:
    """Every centre is a candidate, and the slots are the rows. A row is *sure* if only one can be its nearest."""
    width, lows, bar = (groups.n_features + 1) // 2, found, splat(state.raw, np.inf)
    for first in range(0, count, STEP):
        dot_products(metric, slot * width, width, own.candidates, first, own.dots)
        for centre in range(first, min(first + STEP, count)):
            low, high = bounds(metric, slot, centre, load(own.dots, (centre - first) * LANES))
            store(own.tile, centre * LANES, low)
            lows, bar = take(lows, centre, low), minimum(bar, high)
    sure = bar < (lows[2] if rough else splat(bar, 0))
    reach, n_contenders, others = select(sure, -1, bar), 0, found[2]
    for centre in range(count):
        low = load(own.tile, centre * LANES)
        own.contenders[n_contenders] = centre
        if bits(low <= reach):
            n_contenders += 1
        else:
            others = minimum(others, low)
    found = _take_listed(groups, state, own, slot, own.contenders, n_contenders, (found[0], found[1], others))
    return select(sure, lows[0], found[0]), select(sure, bar, found[1]), select(sure, lows[2], found[2])


@inline
def _take_listed(groups: Groups, state: Lloyd, own: Own, slot: int, listed: Any, count: int, found: Any) -> Any:
    fill_listed(groups.values, slot * groups.n_features, state.centres, groups.n_features, listed, count, 0, own.tile)
    for c in range(count):
        found = take(found, listed[c], load(own.tile, listed[c] * LANES))
    return found
