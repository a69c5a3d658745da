"""The compiled steps of Lloyd's algorithm, as in ``kernels/kmeans/lloyd.cu``, and with the margins that only the CPU keeps.

Rows are packed ``[slot / LANES][feature][lane]``, and totals are ``[copy][centre][word][feature]``, a copy per thread.
A kernel that takes a ``counter`` claims its tasks from it, and so shares them with other threads.
"""

from __future__ import annotations

from typing import Any, NamedTuple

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
    scalar_fma,
    select,
    splat,
    sqrt,
    store,
    widen,
)
from gpuclust._engine.device.structs import Doubles, Int32s, Real, Reals
from gpuclust._engine.kmeans.cpu.assignment import Own, advantage, measure, search, take
from gpuclust._engine.kmeans.driver import SETTLED, Groups, Lloyd
from gpuclust._engine.sweep.cpu.packing import pack_vector
from gpuclust._engine.sweep.cpu.wide import list_columns
from gpuclust._engine.sweep.dot_product_bounds import WIDE

GROUP = 64
"""Rows in a group: one for each bit of a word."""
WIDE_FROM = WIDE.start
ROW_OVERHEAD = 48
"""What a search for one row costs besides its distances, in vector steps."""


class HamerlyBounds(NamedTuple):
    """Hamerly's bounds (2010), as one number per row: by how much its own centre is nearer than any other.

    A round takes off it the shift of that centre and the largest shift of another. While any is left, the label stands.
    """

    data: Reals  # [row][feature]
    left: Doubles  # [slot]
    losses: Doubles  # [centre]: what the latest round takes from its rows
    n_candidates: Int32s  # [group]: how many centres its latest search measured
    error: float  # several times the relative error of a computed distance
    floor: float  # and of its absolute error, where squares underflow
    largest: Real  # an overflowed square stands for at least this
    kept: int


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
                at = min(begin + place, end - 1)
                groups.rows[group * GROUP + place] = order[at] if groups.ordered else at
            for slot in range(group * GROUP, (group + 1) * GROUP, LANES):
                ahead = 0 if groups.ordered else slot + LANES
                pack_vector(data, d, load(groups.rows, slot), ahead, groups.values, slot * d)
            for slot in range(group * GROUP, group * GROUP + end - begin):
                groups.slots[groups.rows[slot]] = slot
            for slot in range(group * GROUP + end - begin, (group + 1) * GROUP):
                groups.rows[slot] = -1
            for f in range(d if groups.ordered else 0):
                low = high = load(groups.values, group * GROUP * d + f * LANES)
                for slot in range(group * GROUP + LANES, (group + 1) * GROUP, LANES):
                    values = load(groups.values, slot * d + f * LANES)
                    low, high = minimum(low, values), maximum(high, values)
                side = 2 * (group * d + f)
                groups.boxes[side], groups.boxes[side + 1] = lowest(low), -lowest(0 - high)


@kernel
def label_rows(metric: Any, data: Any, state: Lloyd, vector: Groups, own: Own, counter: Any, run: int) -> None:
    """The labels and ``raw`` alone. Rows that are read once are packed a ``vector`` at a time, which stays cached."""
    n, count = vector.n_rows, state.n_clusters
    list_columns(own.candidates, 0, count)
    while True:
        first = add_atomically(counter, 0, run)
        if first >= vector.n_groups:
            return
        for row in range(first * GROUP, min((first + run) * GROUP, n), LANES):
            pack_vector(data, vector.n_features, minimum(lane_numbers() + row, n - 1), row + LANES, vector.values, 0)
            found = splat(state.labels, 0), splat(state.raw, np.inf), splat(state.raw, np.inf)
            labels, best, _ = search(metric, vector, state, own, 0, count, found, False)
            store(state.labels, row, labels)
            store(state.raw, row, best)


@kernel
def assign(
    metric: Any, groups: Groups, state: Lloyd, margins: HamerlyBounds, trusted: bool, own: Own, counter: Any, run: int
) -> None:
    """With ``trusted`` margins, a group with few rows in doubt has only those searched, and ``raw`` goes stale."""
    d = groups.n_features
    row_cost = ((state.n_clusters + LANES - 1) // LANES * d + ROW_OVERHEAD) * LANES * advantage(metric, state.raw)
    while True:
        first = add_atomically(counter, 0, run)
        if first >= groups.n_groups:
            return
        n_doubts = 0
        for group in range(first, min(first + run, groups.n_groups)):
            doubts = _rows_in_doubt(groups, state, margins, group) if trusted else 0
            if not trusted or count_bits(doubts) * row_cost > GROUP * (margins.n_candidates[group] + 4) * (d + 2):
                _search_group(metric, groups, state, margins, own, group, trusted)
                continue
            while doubts:
                own.doubts[n_doubts] = group * GROUP + lowest_bit(doubts)
                n_doubts, doubts = n_doubts + 1, doubts & (doubts - 1)
        _search_rows(groups, state, margins, own, n_doubts)


@inline
def _rows_in_doubt(groups: Groups, state: Lloyd, margins: HamerlyBounds, group: int) -> int:
    """Takes the latest losses off the group's margins, and sets a bit for each row that has none left."""
    doubts, first = 0, group * GROUP
    for slot in range(first, first + GROUP):
        margins.left[slot] -= margins.losses[max(state.labels[slot], 0)]
    for slot in range(first, first + GROUP, LANES):
        doubts |= (bits(load(groups.rows, slot) >= 0) & ~bits(load(margins.left, slot) > 0)) << (slot - first)
    return doubts


@inline
def _search_group(
    metric: Any, groups: Groups, state: Lloyd, margins: HamerlyBounds, own: Own, group: int, trusted: bool
) -> None:
    """The lanes hold rows."""
    count, beyond = _list_candidates(groups, state, group, own.candidates)
    if margins.kept:
        margins.n_candidates[group] = count
    for slot in range(group * GROUP, (group + 1) * GROUP, LANES):
        if groups.rows[slot] < 0:
            break
        found = splat(state.labels, 0), splat(state.raw, np.inf), splat(state.raw, beyond)
        label, best, second = search(metric, groups, state, own, slot, count, found, trusted)
        store(state.raw, slot, best)
        if margins.kept:
            store(margins.left, slot, _margin(margins, best, second))
        store(own.labels, 0, label)
        changed = bits((label != load(state.labels, slot)) & (load(groups.rows, slot) >= 0))
        while changed:
            lane = lowest_bit(changed)
            _move(groups, state, own, slot + lane, own.labels[lane])
            changed &= changed - 1


@inline
def _search_rows(groups: Groups, state: Lloyd, margins: HamerlyBounds, own: Own, count: int) -> None:
    """The lanes hold centres, and the rows in doubt are taken four at a time."""
    d, k, rows, doubts, last = groups.n_features, state.n_clusters, groups.rows, own.doubts, count - 1
    for i in range(0, count, 4):
        for ahead in range(i + 4, min(i + 8, count)):
            for f in range(0, d, 8):
                prefetch(margins.data, rows[doubts[ahead]] * d + f)
        r0, r1 = rows[doubts[i]], rows[doubts[min(i + 1, last)]]
        r2, r3 = rows[doubts[min(i + 2, last)]], rows[doubts[min(i + 3, last)]]
        for first in range(0, k, LANES):
            four = measure(state.transposed, first, state.stride, d, margins.data, r0, r1, r2, r3)
            for r in range(4):
                store(own.raw, r * state.stride + first, select(lane_numbers() < k - first, four[r], np.inf))
        for r in range(min(4, count - i)):
            found = splat(state.labels, 0), splat(state.raw, np.inf), splat(state.raw, np.inf)
            for first in range(0, k, LANES):
                found = take(found, lane_numbers() + first, load(own.raw, r * state.stride + first))
            labels, best, second = found
            nearest, slot = lowest(best), doubts[i + r]
            label = lowest(select(best == nearest, labels, k))
            runner_up = lowest(select(labels == label, second, best))
            margins.left[slot] = lowest(_margin(margins, splat(best, nearest), splat(best, runner_up)))
            if label != state.labels[slot]:
                _move(groups, state, own, slot, label)


@inline
def _margin(margins: HamerlyBounds, best: Any, second: Any) -> Any:
    near, far = widen(sqrt(best)), widen(sqrt(minimum(second, margins.largest)))
    return far * (1 - margins.error) - near * (1 + margins.error)


@inline
def _list_candidates(groups: Groups, state: Lloyd, group: int, listed: Any) -> tuple[int, float]:
    """Lists the centres that may be nearest to a row of the group, rising: how many, and a bound on the others."""
    d, k, known, count = groups.n_features, state.n_clusters, state.labels[group * GROUP], 0
    beyond = splat(state.raw, np.inf)
    if groups.ordered and known < 0 and d >= WIDE_FROM:  # any centre gives a reach, and a near one a short reach
        known = _nearest_to_first_row(groups, state, group)
    if groups.ordered and known >= 0:
        farthest = splat(state.raw, 0)
        for slot in range(group * GROUP, (group + 1) * GROUP, LANES):
            raw = splat(state.raw, 0)
            for f in range(d):
                gap = load(groups.values, slot * d + f * LANES) - state.centres[known * d + f]
                raw = fma(gap, gap, raw)
            farthest = maximum(farthest, raw)
        reach = -lowest(0 - farthest)
        for first in range(0, k, LANES):
            near = splat(state.raw, 0)
            for f in range(d):
                value, side = load(state.transposed, f * state.stride + first), 2 * (group * d + f)
                gap = minimum(maximum(value, groups.boxes[side]), groups.boxes[side + 1]) - value
                near = fma(gap, gap, near)
            exists = lane_numbers() < k - first
            within, beyond = (
                bits((near <= reach) & exists),
                select((near > reach) & exists, minimum(near, beyond), beyond),
            )
            while within:
                listed[count], count, within = first + lowest_bit(within), count + 1, within & (within - 1)
        store(listed, count, listed[count - 1])
    else:
        count = k
        list_columns(listed, 0, k)
    return count, lowest(beyond)


@inline
def _nearest_to_first_row(groups: Groups, state: Lloyd, group: int) -> int:
    d, k = groups.n_features, state.n_clusters
    found = splat(state.labels, 0), splat(state.raw, np.inf), splat(state.raw, np.inf)
    for first in range(0, k, LANES):
        raw = splat(state.raw, 0)
        for f in range(d):
            gap = load(state.transposed, f * state.stride + first) - groups.values[group * GROUP * d + f * LANES]
            raw = fma(gap, gap, raw)
        found = take(found, lane_numbers() + first, select(lane_numbers() < k - first, raw, np.inf))
    return lowest(select(found[1] == lowest(found[1]), found[0], k))


@inline
def _move(groups: Groups, state: Lloyd, own: Own, slot: int, label: int) -> None:
    """Gives a row a new label, and moves its words from the old cluster's totals to the new one's."""
    d, old, line = groups.n_features, state.labels[slot], (slot - slot % LANES) * groups.n_features + slot % LANES
    state.labels[slot], rests = label, own.rests
    weight = state.weights[groups.rows[slot]] if state.weighted else 1.0
    for part in range(1 + state.weighted):  # the rounded product, and what the rounding left out
        for f in range(d):
            value = groups.values[line + f * LANES] * state.unit
            rests[f] = scalar_fma(weight, value, -(weight * value)) if part else weight * value
        rests[d] = 0.0 if part else weight * state.word_size
        for word in range(state.n_words):
            to = ((own.copy * state.n_clusters + label) * state.n_words + word) * (d + 1)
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
def relabel(groups: Groups, state: Lloyd, slots: Any, labels: Any, count: int, own: Own) -> None:
    for i in range(count):
        _move(groups, state, own, slots[i], labels[i])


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
def average(state: Lloyd, margins: HamerlyBounds, d: int, number: int, trusted: bool) -> bool:
    """Ends round ``number``. After a ``trusted`` search it declines if a cluster is empty, since that needs ``raw``."""
    for centre in range(state.n_clusters if trusted else 0):
        if _wide_total(state, centre, d, d)[0] == 0:
            return False
    largest = second = 0.0
    for centre in range(state.n_clusters):
        travel = 0.0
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
            travel += shift * shift
            if shift != 0:
                state.progress[2 * number] += np.int64(min(shift * state.per_shift * shift, SETTLED)) + 1
        travel = margins.losses[centre] = np.sqrt(travel)
        largest, second = max(largest, travel), max(second, min(largest, travel))
    for centre in range(state.n_clusters):
        travel = margins.losses[centre]
        margins.losses[centre] = (travel + (second if travel == largest else largest)) * (
            1 + margins.error
        ) + margins.floor
    return True
