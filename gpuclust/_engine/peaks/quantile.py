"""The exact order statistic of all pair distances, from the ``Histogram`` reducer.

Sampled pairs bracket the answer, and in few features a thinned set of items narrows that bracket. A pass counts the
pairs below the bracket and bins those inside by bit pattern, or lists them if they are few. The bracket then shrinks to
one bin, or moves on a miss, so every pass makes progress, whatever the ties.

The constants here change the number of passes and never the result; most are guesses.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.peaks.reducers import Histogram
from gpuclust._engine.sweep.items import Items, from_bits, to_bits
from gpuclust._engine.sweep.pairs import within
from gpuclust._engine.sweep.sampling import draw_items, sample_distances
from gpuclust._engine.sweep.sweep import Sweep
from gpuclust._engine.sweep.traits import FEW_FEATURES

MARGIN = 4.0
"""The half-width of the bracket in standard errors. By the normal law, one fit in 16,000 then needs a second pass."""
FEW_PAIRS = 2**12
"""So few pairs are listed whole, without a sample."""
MAX_SAMPLE = 2**21
MIN_CAPACITY = 2**13
MAX_CAPACITY = 2**21
"""The limits on the pairs that a pass lists, and on its bins."""
SPARE_BIN_BITS = 10
"""A pass that lists its pairs has only 2 ** 10 bins, as it needs them only if the list overflows."""
BINS_PER_LINE = 2**10
"""The host reads the total of each line of bins, and then one line."""
FEW_VALUES = 2**12
"""Up to this many values are sorted on the host."""
CACHED_BIN_BITS = 16
"""Bins that cannot tell all values apart are so few that they stay in the cache, which is twice as quick."""
THINNING = 16
"""A thinned set has one item in this many. On 1,000,000 x 2 its bracket holds a thirtieth of a random sample's."""
SAMPLE_BEFORE_THINNING = 2**18
BINNING_COST = 64
"""Binning a pair takes about as long as measuring this many: 10 ns on one core."""
THINNING_SECONDS = 5e-3
"""Thinning is worth its own pass if binning would otherwise take this long."""


class _Bracket(NamedTuple):
    """A range of raw distances, given by their bit patterns, which sort as they do. It includes both ends."""

    low: int
    high: int
    expected_pairs: float


def pair_distance_at(items: Items, weights: Array | None, rank: int) -> float:
    """Returns the ``rank``-th smallest pair distance, from 1, or if that is zero the smallest positive one, if any.

    An item of whole weight w stands for w copies, which lie at distance zero from each other.
    """
    if len(items) < 2:
        return 0.0
    counts = None if weights is None else weights.astype(np.int64)
    total = len(items) if counts is None else int(counts.sum())
    pairs_of_copies = 0 if counts is None else int((counts * (counts - 1) // 2).sum())
    n_pairs = total * (total - 1) // 2 - pairs_of_copies
    bits = _select(items, counts, max(rank - pairs_of_copies, 1), n_pairs)
    if bits == 0:
        n_zeros = int(_histogram(items, counts, _Bracket(0, 0, math.inf)).bins.sum())
        bits = 0 if n_zeros == n_pairs else _select(items, counts, n_zeros + 1, n_pairs)
    return float(items.finish(from_bits(bits, items.dtype)))


def _select(items: Items, counts: Array | None, rank: int, n_pairs: int) -> int:
    """Returns the bits of the raw distance of this rank, which always lies between ``floor`` and ``ceiling``."""
    backend = items.backend
    floor = 0
    ceiling = to_bits(np.finfo(items.dtype).max, items.dtype)
    can_thin = _thinning_pays(items, rank / n_pairs)
    guesses = _guesses(items, counts, rank / n_pairs, ceiling, SAMPLE_BEFORE_THINNING if can_thin else MAX_SAMPLE)
    if can_thin and len(guesses) == 1:
        guesses[:0] = _narrowed(items, counts, n_pairs - rank, guesses[0])
    expected_pairs = math.inf
    while floor < ceiling:
        guess = guesses.pop(0) if guesses else _Bracket(floor, ceiling, expected_pairs)
        bracket = _Bracket(max(guess.low, floor), min(guess.high, ceiling), guess.expected_pairs)
        if bracket.low > bracket.high:
            continue
        found = _histogram(items, counts, bracket)
        n_below, n_listed = backend.to_host(found.tallies).tolist()
        rank_inside = rank - n_below
        if rank_inside <= 0:
            ceiling = bracket.low - 1
            continue
        place, n_in_bin = _bin_of_rank(backend, found.bins, rank_inside)
        if n_in_bin == 0:
            floor = bracket.high + 1
        elif 0 < n_listed <= found.room:
            listed, weights = (
                _on_host_if_few(backend, each[:n_listed]) for each in (found.listed, found.listed_weights)
            )
            order = listed.argsort()
            n_before = (weights[order].cumsum() < rank_inside).sum()
            return to_bits(float(listed[order[n_before]]), items.dtype)
        else:
            floor = bracket.low + (place << found.shift)
            ceiling = min(floor + (1 << found.shift) - 1, bracket.high)
            expected_pairs = n_in_bin
            guesses.clear()
    return floor


def _bin_of_rank(backend: Backend, bins: Array, rank: int) -> tuple[int, int]:
    """Returns the bin that holds the pair of this rank, and its count, which is 0 if the bins hold fewer pairs."""
    lines = bins.reshape(-1, BINS_PER_LINE)
    up_to_line = np.cumsum(backend.to_host(lines.sum(axis=1)))
    line = int(np.searchsorted(up_to_line, rank))
    if line == len(lines):
        return 0, 0
    counts = backend.to_host(lines[line])
    before_line = up_to_line[line] - counts.sum()
    place = int(np.searchsorted(before_line + np.cumsum(counts), rank))
    return line * BINS_PER_LINE + place, int(counts[place])


def _on_host_if_few(backend: Backend, values: Array) -> Array:
    """Returns a few values on the host, which sorts them sooner than a GPU starts to, and many as they are."""
    return backend.to_host(values) if len(values) <= FEW_VALUES else values


def _guesses(items: Items, counts: Array | None, share: float, largest: int, max_sample: int) -> list[_Bracket]:
    """Returns the brackets to try in turn for the distance that this share of the pairs lies below."""
    n_pairs = len(items) * (len(items) - 1) // 2
    if n_pairs <= FEW_PAIRS:
        return [_Bracket(0, largest, n_pairs)]
    # Sampling costs its size, and the pairs inside the bracket fall with the root of it. This size balances the two.
    sample = sample_distances(items, counts, min(int((0.2 * n_pairs) ** (2 / 3)) + 2**9, max_sample))
    sample = _on_host_if_few(items.backend, sample)
    sample.sort()
    size = len(sample)
    if counts is None:
        share += (1 - share) / len(items)  # The sample also pairs items with themselves.
    margin = MARGIN * math.sqrt(size * share * (1 - share)) + 4
    first = math.floor(size * share - margin)
    last = math.ceil(size * share + margin)
    window = sample[max(first, 0) : last + 1]
    window = window if isinstance(window, np.ndarray) else items.backend.to_host(window)
    low = to_bits(window[0], items.dtype) if first >= 0 else 0
    high = to_bits(window[-1], items.dtype) if last < size else largest
    bracket = _Bracket(low, high, n_pairs * (len(window) + 1) / (size + 1))

    if len(window) > 16:
        middle = window[len(window) // 2]
        if np.mean(window == middle) > 0.25:
            # So many ties would queue up on a few bins. Alone in a bracket, they are counted in registers.
            tie = to_bits(middle, items.dtype)
            return [_Bracket(tie, tie, math.inf), bracket]
    return [bracket]


def _thinning_pays(items: Items, share: float) -> bool:
    """In few features boxes count most pairs, so a pass spends its time on binning those inside the bracket."""
    n_binned = len(items) ** 2 * MARGIN * math.sqrt(share * (1 - share) / MAX_SAMPLE)
    is_slow = items.seconds_for(int(BINNING_COST * n_binned)) > THINNING_SECONDS
    return items.is_boxed and items.n_features <= FEW_FEATURES and is_slow


def _narrowed(items: Items, counts: Array | None, n_above: int, bracket: _Bracket) -> list[_Bracket]:
    """Returns narrower brackets for the distance that ``n_above`` pairs exceed, from all pairs of a thinned set.

    That set has one item from each run of the k-d order, so it follows the density far better than a random one.
    """
    native = items.backend.np
    tree = items.tree
    size = len(items) // THINNING
    total = len(items) if counts is None else int(counts.sum())
    in_order = None if counts is None else counts.take(tree.order)
    thinned = tree.items.take(draw_items(tree.items, in_order, size, evenly=True))
    found = _histogram(thinned, None, bracket._replace(expected_pairs=math.inf))
    up_to_bin = items.backend.to_host(native.cumsum(found.bins) + found.tallies[0])

    # The pairs within a run are taken to lie below the distance, so it is those above that scale with the size.
    rank = max(size * (size - 1) / 2 - n_above * (size / total) ** 2, 1)
    # The first part is the luck of the draws within their runs, and the second that of the pairs near the distance.
    error = rank * size ** -(1 / 2 + 1 / items.n_features) + math.sqrt(rank)
    brackets = []
    for margin in MARGIN * error, 4 * MARGIN * error:
        first, last = np.searchsorted(up_to_bin, [rank - margin, rank + margin]).tolist()
        low, high = bracket.low + (first << found.shift), bracket.low + ((last + 1) << found.shift) - 1
        brackets.append(_Bracket(low, high, 2 * margin * (len(items) / size) ** 2))
    return brackets


def _histogram(items: Items, counts: Array | None, bracket: _Bracket) -> Histogram:
    """Runs one pass. It lists the pairs inside the bracket if twice the expected number fit."""
    native = items.backend.np
    pairs = within(items, upper=True)
    sweep = Sweep(Histogram, pairs)
    width = bracket.high - bracket.low
    capacity = max(min(MAX_CAPACITY, items.backend.budget() // 64), MIN_CAPACITY)
    can_list = width > 0 and 2 * bracket.expected_pairs <= capacity
    room = int(2 * bracket.expected_pairs) if can_list else 0
    bin_bits = SPARE_BIN_BITS if room else capacity.bit_length() - 1
    if width >> bin_bits and bracket.expected_pairs < capacity << (CACHED_BIN_BITS - 4):
        bin_bits = min(bin_bits, CACHED_BIN_BITS)
    shift = max(width.bit_length() - bin_bits, 0)
    weights = None if counts is None else sweep.padded(pairs.by_column(counts), np.int64)
    reducer = Histogram(
        weights=weights,
        cumulative=None if weights is None else native.cumsum(weights) - weights,
        bins=native.zeros(((width >> shift) // BINS_PER_LINE + 1) * BINS_PER_LINE, np.int64),
        tallies=native.zeros(2, np.int64),
        listed=native.empty(room, items.dtype),
        listed_weights=native.empty(room, np.int64),
        room=room,
        low=from_bits(bracket.low, items.dtype),
        high=from_bits(bracket.high, items.dtype),
        shift=shift,
        weighted=int(counts is not None),
    )
    sweep.run(reducer)
    return reducer
