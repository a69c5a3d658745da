"""The exact totals of the clusters on the CPU, and the means that follow from them. See ``dense.py`` for the method.

Totals are laid out ``[copy][centre][word][feature, then weight]``, with one copy for each thread. Each word's
features and weight are padded to whole vectors.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import LANES, bits, fma, load, reinterpret, scalar_fma, splat, store
from gpuclust._engine.kmeans.cpu.structs import HamerlyBounds, ThreadScratch
from gpuclust._engine.kmeans.structs import SETTLED, Groups, Lloyd

ROUNDER = 1.5 * 2**52
"""Adding this to a float64 below 2 ** 51 leaves the nearest integer in the low bits."""


@inline
def _word_start(state: Lloyd, d: int, copy: int, centre: int, word: int) -> int:
    return ((copy * state.n_clusters + centre) * state.n_words + word) * (d // LANES + 1) * LANES


@inline
def move_row(groups: Groups, state: Lloyd, scratch: ThreadScratch, slot: int, label: int) -> None:
    """Gives a row a new label, and moves its words from the old cluster's totals to the new one's."""
    d = groups.n_features
    old_label = state.labels[slot]
    state.labels[slot] = label
    first_value = (slot - slot % LANES) * d + slot % LANES
    weight = state.weights[groups.rows[slot]] if state.weighted else 1.0
    for f in range(d):
        scratch.row[f] = groups.values[first_value + f * LANES] * state.unit
    scratch.row[d] = state.word_size

    target = _word_start(state, d, scratch.copy, label, 0)
    source = _word_start(state, d, scratch.copy, old_label, 0)
    for f in range(0, d + 1, LANES):
        values = load(scratch.row, f)
        products = values * weight
        _transfer(state, d, products, source + f, target + f, old_label >= 0)
        if state.weighted:  # This is what the rounding of the products left out.
            _transfer(state, d, fma(values, weight, 0 - products), source + f, target + f, old_label >= 0)


@inline
def _transfer(state: Lloyd, d: int, remainders: Any, source: int, target: int, has_source: bool) -> None:
    """Cuts a vector into words, and moves those from one place in the totals to another."""
    for word in range(state.n_words):
        at = _word_start(state, d, 0, 0, word)
        shifted = remainders + ROUNDER
        wholes = reinterpret(shifted) - reinterpret(splat(shifted, ROUNDER))
        store(state.totals, target + at, load(state.totals, target + at) + wholes)
        if has_source:
            store(state.totals, source + at, load(state.totals, source + at) - wholes)
        remainders = (remainders - (shifted - ROUNDER)) * state.word_size
        if not bits(remainders != 0):
            break


@kernel
def relabel(groups: Groups, state: Lloyd, slots: Any, labels: Any, count: int, scratch: ThreadScratch) -> None:
    for i in range(count):
        move_row(groups, state, scratch, slots[i], labels[i])


@inline
def _total(state: Lloyd, d: int, centre: int, column: int) -> tuple[float, float]:
    """Returns a total as the sum of a high and a low float, in units of its first word."""
    high = 0.0
    low = 0.0
    per_word = 1 / state.word_size
    for word in range(state.n_words - 1, -1, -1):
        whole = 0
        for copy in range(state.n_copies):
            whole += state.totals[_word_start(state, d, copy, centre, word) + column]
        # This is Knuth's two-sum, which finds the rounding error of a + b exactly.
        a = high * per_word
        b = np.float64(whole)
        high = a + b
        part_of_b = high - a
        low = low * per_word + ((a - (high - part_of_b)) + (b - part_of_b)) + (whole - np.int64(b))
    return high, low


@kernel
def average(state: Lloyd, bounds: HamerlyBounds, d: int, number: int, used_bounds: bool) -> bool:
    """Ends round ``number`` by moving each centre to its mean, and returns True.

    If the search ``used_bounds`` and a cluster is empty, it returns False and changes nothing. Refilling that cluster
    needs the distances of all rows, so the caller has to search again without the bounds.
    """
    if used_bounds:
        for centre in range(state.n_clusters):
            if _total(state, d, centre, d)[0] == 0:
                return False

    longest_move = 0.0
    second_longest = 0.0
    for centre in range(state.n_clusters):
        move = _move_centre(state, d, centre, number)
        bounds.losses[centre] = move
        second_longest = max(second_longest, min(longest_move, move))
        longest_move = max(longest_move, move)

    for centre in range(state.n_clusters):
        move = bounds.losses[centre]
        longest_other = second_longest if move == longest_move else longest_move
        bounds.losses[centre] = (move + longest_other) * (1 + bounds.relative_error) + bounds.absolute_error
    return True


@inline
def _move_centre(state: Lloyd, d: int, centre: int, number: int) -> float:
    """Moves a centre to its mean, records that in the progress of round ``number``, and returns how far it went."""
    shift_at = 2 * number
    n_empty_at = shift_at + 1
    weight, weight_low = _total(state, d, centre, d)
    state.progress[n_empty_at] += weight == 0
    if weight == 0 or state.frozen:
        return 0.0
    sq_move = 0.0
    for f in range(d):
        high, low = _total(state, d, centre, f)
        quotient = high / weight
        remainder = scalar_fma(-quotient, weight, high) + low - quotient * weight_low
        mean = (quotient + remainder / weight) * (state.word_size / state.unit)

        before = state.centres[centre * d + f]
        state.centres[centre * d + f] = np.float32(mean) if state.narrow else mean
        state.transposed[f * state.stride + centre] = state.centres[centre * d + f]
        shift = np.float64(state.centres[centre * d + f]) - before
        sq_move += shift * shift
        if shift != 0:
            state.progress[shift_at] += np.int64(min(shift * state.per_shift * shift, SETTLED)) + 1
    return np.sqrt(sq_move)
