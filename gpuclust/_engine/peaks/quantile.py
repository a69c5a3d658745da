"""The exact order statistic of all pair distances, from the ``distance_histogram`` reduction.

Sampled pairs bracket the answer. A pass counts the pairs below the bracket and bins those inside by bit pattern, or
lists them if they are few. The bracket then shrinks to one bin, or moves on a miss, so every pass makes progress,
whatever the ties.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.peaks.reducers import Histogram
from gpuclust._engine.sweep.items import Items, from_bits, to_bits
from gpuclust._engine.sweep.pairs import within
from gpuclust._engine.sweep.sampling import sample_distances
from gpuclust._engine.sweep.sweep import Sweep

MARGIN = 4.0
"""Half-width of the bracket in standard errors: one fit in 16,000 needs a second pass."""


class _Bracket(NamedTuple):
    low: int  # bit patterns, inclusive
    high: int
    expected: float  # pairs of items inside


def pair_distance_at(items: Items, weights: Array, rank: int) -> float:
    """The ``rank``-th smallest pair distance, from 1, or if that is zero the smallest positive one, if any.

    An item of whole weight w stands for w copies, which lie at distance zero from each other.
    """
    xp = items.backend.np
    if len(items) < 2:
        return 0.0
    counts = None if weights is None else weights.astype(np.int64)
    total = len(items) if counts is None else int(counts.sum())
    among_copies = 0 if counts is None else int(xp.sum(counts * (counts - 1) // 2))
    n_pairs = total * (total - 1) // 2 - among_copies
    bits = _select(items, counts, max(rank - among_copies, 1), n_pairs)
    if bits == 0:
        zeros = int(_histogram(items, counts, _Bracket(0, 0, math.inf)).bins.sum())
        bits = 0 if zeros == n_pairs else _select(items, counts, zeros + 1, n_pairs)
    return float(items.finish(from_bits(bits, items.dtype)))


def _select(items: Items, counts: Array, rank: int, n_pairs: int) -> int:
    xp, to_host = items.backend.np, items.backend.to_host
    floor, ceiling = 0, to_bits(np.finfo(items.dtype).max, items.dtype)  # the answer lies within these
    guesses = _guesses(items, counts, rank / n_pairs, ceiling)
    expected = math.inf
    while floor < ceiling:
        guess = guesses.pop(0) if guesses else _Bracket(floor, ceiling, expected)
        bracket = _Bracket(max(guess.low, floor), min(guess.high, ceiling), guess.expected)
        if bracket.low > bracket.high:
            continue
        found = _histogram(items, counts, bracket)
        below, n_listed = to_host(found.tallies).tolist()
        running = xp.cumsum(found.bins)
        if rank <= below:
            ceiling = bracket.low - 1
        elif rank > below + int(running[-1]):
            floor = bracket.high + 1
        elif 0 < n_listed <= found.room:
            order = found.listed[:n_listed].argsort()
            place = (xp.cumsum(found.listed_weights[order]) < rank - below).sum()
            return to_bits(to_host(found.listed[order[place]]), items.dtype)
        else:
            place = int((running < rank - below).sum())
            floor = bracket.low + (place << found.shift)
            ceiling = min(floor + (1 << found.shift) - 1, bracket.high)
            guesses, expected = [], int(found.bins[place])
    return floor


def _guesses(items: Items, counts: Array, share: float, largest: int) -> list[_Bracket]:
    """Brackets to try in turn."""
    n_pairs = len(items) * (len(items) - 1) // 2
    if n_pairs <= 2**12:
        return [_Bracket(0, largest, n_pairs)]
    # Sampling costs its size, and the pairs inside the bracket fall with the root of it.
    sample = sample_distances(items, counts, min(int((0.2 * n_pairs) ** (2 / 3)) + 2**9, 2**21))
    sample.sort()
    size = len(sample)
    margin = MARGIN * math.sqrt(size * share * (1 - share)) + 4
    first, last = math.floor(size * share - margin), math.ceil(size * share + margin)
    window = items.backend.to_host(sample[max(first, 0) : last + 1])
    low = to_bits(window[0], items.dtype) if first >= 0 else 0
    high = to_bits(window[-1], items.dtype) if last < size else largest
    guesses = [_Bracket(low, high, n_pairs * (len(window) + 1) / (size + 1))]
    if len(window) > 16 and np.mean(window == (middle := window[len(window) // 2])) > 0.25:
        # Massive ties would queue up on a few bins; alone in a bracket they are counted in registers.
        guesses.insert(0, _Bracket(to_bits(middle, items.dtype), to_bits(middle, items.dtype), math.inf))
    return guesses


def _histogram(items: Items, counts: Array, bracket: _Bracket) -> Histogram:
    pairs = within(items, upper=True)
    sweep = Sweep(Histogram, pairs)
    xp, width = sweep.np, bracket.high - bracket.low
    capacity = max(min(2**21, items.backend.budget() // 64), 2**13)
    room = int(2 * bracket.expected) if 2 * bracket.expected <= capacity and width else 0
    shift = max(width.bit_length() - (10 if room else capacity.bit_length() - 1), 0)
    weights = cumulative = None
    if counts is not None:
        weights = sweep.padded(pairs.by_column(counts), np.int64)
        cumulative = xp.cumsum(weights) - weights
    reducer = Histogram(
        weights=weights,
        cumulative=cumulative,
        bins=xp.zeros((width >> shift) + 1, np.int64),
        tallies=xp.zeros(2, np.int64),
        listed=xp.empty(room, items.dtype),
        listed_weights=xp.empty(room, np.int64),
        room=room,
        low=from_bits(bracket.low, items.dtype),
        high=from_bits(bracket.high, items.dtype),
        shift=shift,
        weighted=int(counts is not None),
    )
    sweep.run(reducer)
    return reducer
