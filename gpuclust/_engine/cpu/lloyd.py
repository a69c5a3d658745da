"""The compiled steps of k-means, as in ``kernels/lloyd.cu`` and ``kernels/seeding.cu``.

Rows are packed ``[slot / LANES][feature][lane]``, and totals are ``[copy][centre][word][feature]``, a copy per thread.
A kernel that takes a ``counter`` claims its tasks from it, and so shares them with other threads.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.centres import SETTLED, Groups, Lloyd, Seeding
from gpuclust._engine.cpu.jit import inline, kernel
from gpuclust._engine.cpu.lanes import (
    LANES,
    add_atomically,
    bits,
    fma,
    highest,
    lane_numbers,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    scalar_fma,
    select,
    splat,
    store,
    total,
    widen,
)

GROUP = 64
AHEAD = 16
"""How many rows ahead a gather asks for its data."""


@inline
def _measure(values: Any, at: int, d: int, points: Any, p0: int, p1: int, p2: int, p3: int) -> Any:
    """Squared distances from one vector of packed rows to four points."""
    s0 = s1 = s2 = s3 = splat(values, 0)
    for f in range(d):
        a = load(values, at + f * LANES)
        g0, g1, g2, g3 = a - points[p0 * d + f], a - points[p1 * d + f], a - points[p2 * d + f], a - points[p3 * d + f]
        s0, s1, s2, s3 = fma(g0, g0, s0), fma(g1, g1, s1), fma(g2, g2, s2), fma(g3, g3, s3)
    return s0, s1, s2, s3


@kernel
def pack(data: Any, order: Any, bounds: Any, groups: Groups, counter: Any, run: int) -> None:
    d = groups.n_features
    while True:
        first = add_atomically(counter, 0, run)
        if first >= groups.n_groups:
            return
        for group in range(first, min(first + run, groups.n_groups)):
            begin = bounds[group] if groups.ordered else group * GROUP
            end = bounds[group + 1] if groups.ordered else min(begin + GROUP, groups.n_rows)
            for place in range(GROUP):
                at, slot = min(begin + place, end - 1), group * GROUP + place
                row = order[at] if groups.ordered else at
                groups.rows[slot] = row if begin + place < end else -1
                if begin + place < end:
                    groups.slots[row] = slot
                prefetch(data, (order[min(at + AHEAD, groups.n_rows - 1)] if groups.ordered else row) * d)
                line = (slot - place % LANES) * d + place % LANES
                for f in range(d):
                    groups.values[line + f * LANES] = data[row * d + f]
            for f in range(d if groups.ordered else 0):
                low = high = load(groups.values, group * GROUP * d + f * LANES)
                for slot in range(group * GROUP + LANES, (group + 1) * GROUP, LANES):
                    values = load(groups.values, slot * d + f * LANES)
                    low, high = minimum(low, values), maximum(high, values)
                side = 2 * (group * d + f)
                groups.boxes[side], groups.boxes[side + 1] = -highest(0 - low), highest(high)


@kernel
def assign(groups: Groups, state: Lloyd, copy: int, listed: Any, rests: Any, counter: Any, run: int) -> None:
    """``listed`` has room for a vector of labels and then for all centres, and ``rests`` for a row and its weight."""
    d = groups.n_features
    while True:
        first = add_atomically(counter, 0, run)
        if first >= groups.n_groups:
            return
        for group in range(first, min(first + run, groups.n_groups)):
            end = _list_candidates(groups, state, group, listed)
            for slot in range(group * GROUP, (group + 1) * GROUP, LANES):
                if groups.rows[slot] < 0:
                    break
                best, label = splat(state.raw, np.inf), splat(state.labels, 0)
                for c in range(LANES, end, 4):
                    c0, c1, c2, c3 = listed[c], listed[c + 1], listed[c + 2], listed[c + 3]
                    s0, s1, s2, s3 = _measure(groups.values, slot * d, d, state.centres, c0, c1, c2, c3)
                    label, best = select(s0 < best, c0, label), minimum(s0, best)
                    label, best = select(s1 < best, c1, label), minimum(s1, best)
                    label, best = select(s2 < best, c2, label), minimum(s2, best)
                    label, best = select(s3 < best, c3, label), minimum(s3, best)
                store(state.raw, slot, best)
                if state.n_words == 0:
                    store(state.labels, slot, label)
                store(listed, 0, label)
                changed = bits((label != load(state.labels, slot)) & (load(groups.rows, slot) >= 0))
                while changed:
                    lane = lowest_bit(changed)
                    _move(groups, state, copy, slot + lane, listed[lane], rests)
                    changed &= changed - 1


@inline
def _list_candidates(groups: Groups, state: Lloyd, group: int, listed: Any) -> int:
    """Lists from ``LANES`` on the centres that may be nearest to a row of the group, rising, and returns their end."""
    d, k, known, end = groups.n_features, state.n_clusters, state.labels[group * GROUP], LANES
    if groups.ordered and known >= 0:
        farthest = splat(state.raw, 0)
        for slot in range(group * GROUP, (group + 1) * GROUP, LANES):
            raw = splat(state.raw, 0)
            for f in range(d):
                gap = load(groups.values, slot * d + f * LANES) - state.centres[known * d + f]
                raw = fma(gap, gap, raw)
            farthest = maximum(farthest, raw)
        reach = highest(farthest)
        for first in range(0, k, LANES):
            near = splat(state.raw, 0)
            for f in range(d):
                value, side = load(state.transposed, f * state.stride + first), 2 * (group * d + f)
                gap = minimum(maximum(value, groups.boxes[side]), groups.boxes[side + 1]) - value
                near = fma(gap, gap, near)
            within = bits((near <= reach) & (lane_numbers() < k - first))
            while within:
                listed[end], end, within = first + lowest_bit(within), end + 1, within & (within - 1)
    else:
        for first in range(0, k, LANES):
            store(listed, LANES + first, lane_numbers() + first)
        end += k
    listed[end] = listed[end + 1] = listed[end + 2] = listed[end - 1]
    return end


@inline
def _move(groups: Groups, state: Lloyd, copy: int, slot: int, label: int, rests: Any) -> None:
    """Gives a row a new label, and moves its words from the old cluster's totals to the new one's."""
    d, old, line = groups.n_features, state.labels[slot], (slot - slot % LANES) * groups.n_features + slot % LANES
    state.labels[slot] = label
    weight = state.weights[groups.rows[slot]] if state.weighted else 1.0
    for part in range(1 + state.weighted):  # the rounded product, and what the rounding left out
        for f in range(d):
            value = groups.values[line + f * LANES] * state.unit
            rests[f] = scalar_fma(weight, value, -(weight * value)) if part else weight * value
        rests[d] = 0.0 if part else weight * state.word_size
        for word in range(state.n_words):
            to = ((copy * state.n_clusters + label) * state.n_words + word) * (d + 1)
            source = to + (old - label) * state.n_words * (d + 1)
            more = False
            for f in range(d + 1):
                whole = np.int64(rests[f])
                state.totals[to + f] += whole
                if old >= 0:
                    state.totals[source + f] -= whole
                rests[f] = (rests[f] - whole) * state.word_size
                more |= rests[f] != 0
            if not more:
                break


@kernel
def relabel(groups: Groups, state: Lloyd, slots: Any, labels: Any, count: int, rests: Any) -> None:
    for i in range(count):
        _move(groups, state, 0, slots[i], labels[i], rests)


@inline
def _wide_total(state: Lloyd, centre: int, column: int, d: int) -> tuple[float, float]:
    """A total as high + low, in units of its first word."""
    high, low, down = 0.0, 0.0, 1 / state.word_size
    for word in range(state.n_words - 1, -1, -1):
        whole = 0
        for copy in range(state.n_copies):
            whole += state.totals[((copy * state.n_clusters + centre) * state.n_words + word) * (d + 1) + column]
        a, b = high * down, np.float64(whole)
        high = a + b
        share = high - a
        low = low * down + ((a - (high - share)) + (b - share)) + (whole - np.int64(b))
    return high, low


@kernel
def average(state: Lloyd, d: int, number: int) -> bool:
    """Ends round ``number``, and says whether another should follow."""
    for centre in range(state.n_clusters):
        weight, weight_low = _wide_total(state, centre, d, d)
        state.progress[2 * number + 1] += weight == 0
        for f in range(0 if weight == 0 or state.frozen else d):
            high, low = _wide_total(state, centre, f, d)
            rough = high / weight
            rest = scalar_fma(-rough, weight, high) + low - rough * weight_low
            mean, before = (rough + rest / weight) * (state.word_size / state.unit), state.centres[centre * d + f]
            state.centres[centre * d + f] = np.float32(mean) if state.narrow else mean
            state.transposed[f * state.stride + centre] = state.centres[centre * d + f]
            shift = np.float64(state.centres[centre * d + f]) - before
            if shift != 0:
                state.progress[2 * number] += np.int64(min(shift * state.per_shift * shift, SETTLED)) + 1
    return state.progress[2 * number] > SETTLED and state.progress[2 * number + 1] == 0


@kernel
def price_trials(groups: Groups, state: Seeding, step: int, sums: Any, counter: Any, run: int) -> None:
    """Takes in the latest seed as if it were trial -1. ``sums`` has a vector per trial, and four more."""
    d, last, line, latest = groups.n_features, state.n_trials - 1, step * state.n_trials, state.seeds[max(step - 1, 0)]
    while True:
        first = add_atomically(counter, 0, run)
        if first >= state.n_tasks:
            return
        for task in range(first, min(first + run, state.n_tasks)):
            for trial in range(state.n_trials + 4):
                store(sums, trial * LANES, 0.0)
            for row in range(task * state.span * GROUP, min((task + 1) * state.span * GROUP, groups.n_rows), LANES):
                closest = select(lane_numbers() < groups.n_rows - row, load(state.closest, row), 0.0)
                weights = _weights_from(state, row, groups.n_rows, sums)
                for t in range(-1, state.n_trials, 4):
                    p0, p1 = latest if t < 0 else state.trials[line + t], state.trials[line + min(t + 1, last)]
                    p2, p3 = state.trials[line + min(t + 2, last)], state.trials[line + min(t + 3, last)]
                    s0, s1, s2, s3 = _measure(groups.values, row * d, d, state.data, p0, p1, p2, p3)
                    if t < 0:
                        closest = minimum(s0, closest)
                    else:
                        _add(sums, t + 1, weights, minimum(s0, closest))
                    _add(sums, t + 2, weights, minimum(s1, closest))
                    _add(sums, t + 3, weights, minimum(s2, closest))
                    _add(sums, t + 4, weights, minimum(s3, closest))
                store(state.closest, row, closest)
            for trial in range(state.n_trials):
                state.potentials[trial * state.n_tasks + task] = total(load(sums, (trial + 1) * LANES))


@inline
def _weights_from(state: Seeding, row: int, n_rows: int, spare: Any) -> Any:
    """A vector of weights; the last one goes through ``spare``, so as not to read past their end."""
    if not state.weighted:
        return splat(state.weights, 1)
    if row + LANES <= n_rows:
        return load(state.weights, row)
    for lane in range(LANES):
        spare[lane] = state.weights[min(row + lane, n_rows - 1)]
    return load(spare, 0)


@inline
def _add(sums: Any, vector: int, weights: Any, raw: Any) -> None:
    store(sums, vector * LANES, fma(weights, widen(raw), load(sums, vector * LANES)))


@kernel
def choose_seed(groups: Groups, state: Seeding, step: int) -> None:
    """A draw picks the last row with a mass whose predecessors weigh at most that share of the potential."""
    d, line, best, lowest = groups.n_features, step * state.n_trials, 0, np.inf
    for trial in range(state.n_trials):
        potential = 0.0
        for task in range(state.n_tasks):
            potential += state.potentials[trial * state.n_tasks + task]
        if potential < lowest:
            best, lowest = trial, potential
    seed = state.seeds[step] = state.trials[line + best]
    for trial in range(state.n_trials):
        target, passed, before, begin, drawn = state.draws[line + trial] * lowest, 0.0, 0.0, 0, seed
        for task in range(state.n_tasks):
            mass = state.potentials[best * state.n_tasks + task]
            if mass > 0 and passed <= target:
                begin, before = task * state.span * GROUP, passed
            passed += mass
        for row in range(begin, min(begin + state.span * GROUP, groups.n_rows)):
            raw = state.data[seed * d] - state.data[seed * d]
            for f in range(d):
                gap = state.data[row * d + f] - state.data[seed * d + f]
                raw = scalar_fma(gap, gap, raw)
            mass = min(raw, state.closest[row]) * (state.weights[row] if state.weighted else 1.0)
            drawn, before = row if mass > 0 else drawn, before + mass
            if before > target and mass > 0:
                break
        state.trials[line + state.n_trials + trial] = drawn
