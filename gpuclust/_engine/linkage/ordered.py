"""The reductions that meet the columns strictly in order, carrying a state from each to the next.

Their float64 sums therefore have the same bits on both back ends. Distances are in the items' own unit, before
``rescale``.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.linkage.reducers import CopheneticSums, OrderedSums
from gpuclust._engine.sweep.contract import NO_KEY, OMIT_LOWER, OMIT_OWN
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs, chosen
from gpuclust._engine.sweep.sampling import sample_distances
from gpuclust._engine.sweep.sweep import Sweep


class EarlyStop(NamedTuple):
    """Before column j is added, an item's score is ``totals * gains[j] - sums * loss``, and that column's ``bars[j]``.

    An item overtakes with a higher score, or with the same and a lower index. A total of -inf keeps it out.
    """

    totals: Array
    gains: np.ndarray
    bars: np.ndarray
    loss: float


def sums_and_maxima(items: Items, rows: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted sum and the largest of the distances from each of ``rows`` to the other items."""
    return _ordered_sums(chosen(items, rows, prune=False), items.backend.np.zeros(len(rows)), weights)[:2]


def add_distances(
    items: Items, sums: Array, columns: Array, weights: Array, race: EarlyStop | None
) -> tuple[Array, Array, int]:
    """Per item, its sum plus the weighted distances to the first ``count`` columns, and the largest; and that count.

    It is the number of columns before an item overtakes, and at least one. ``weights`` has an entry per item.
    """
    xp = items.backend.np
    own = xp.full(len(items), -1, np.int32)
    own[columns] = xp.arange(len(columns), dtype=np.int32)
    pairs = Pairs(items, items.take(columns), OMIT_OWN, own)
    added, maxima, stops = _ordered_sums(pairs, sums, weights.take(columns), race, columns)
    count = len(columns) if race is None else min(max(int(stops.min()), 1), len(columns))
    return (
        (added, maxima, count) if count == len(columns) else add_distances(items, sums, columns[:count], weights, None)
    )


def _ordered_sums(
    pairs: Pairs, sums: Array, weights: Array, race: EarlyStop | None = None, columns: Array = None
) -> tuple[Array, Array, Array]:
    sweep = Sweep(OrderedSums, pairs, max_slices=1)
    sums, maxima, stops = sweep.padded(sums, np.float64), sweep.per_slice(0, sweep.dtype)[0], None
    totals = gains = bars = bar_rows = None
    if race is not None:
        totals, gains, bars = (sweep.padded(sweep.np.asarray(values), np.float64) for values in race[:3])
        bar_rows, stops = sweep.padded(columns, np.int32), sweep.per_slice(NO_KEY, np.int32)[0]
    racing = totals, gains, bars, bar_rows, stops, 0.0 if race is None else race.loss
    sweep.run(
        OrderedSums(sweep.padded(weights, np.float64), sums, maxima, *racing, int(pairs.rows.root), int(bool(race)))
    )
    return sums[: sweep.n_rows], maxima[: sweep.n_rows], None if stops is None else stops[: sweep.n_rows]


def farthest_bounds(items: Items) -> Array:
    """The true distance from each item to the far corner of the box around them all; inf unless under a norm."""
    xp, n = items.backend.np, len(items)
    if not items.is_norm:
        return xp.full(n, np.inf, items.dtype)
    low, high = (xp.asarray(side.astype(items.dtype)) for side in items.backend.extent(items.data)[:2])
    both = xp.concatenate([items.data, xp.where(items.data - low > high - items.data, low, high)])
    return items.finish(dataclasses.replace(items, data=both).paired(xp.arange(n), xp.arange(n, 2 * n)))


def cophenetic_moments(items: Items, ranks: np.ndarray, heights: np.ndarray) -> tuple[float, float]:
    """The variance of the pair distances, and their covariance with the heights at which the pairs join."""
    xp, n_pairs = items.backend.np, len(items) * (len(items) - 1) / 2
    # Centring on an actual distance avoids cancellation, and gives exactly zero if all are equal.
    sample = np.sort(items.backend.to_host(sample_distances(items, None, 256)))
    sample = np.sqrt(sample) if items.root else sample
    centre, scale = float(sample[len(sample) // 2]), 1 / (float(sample[-1]) or 1.0)
    sweep = Sweep(CopheneticSums, Pairs(items, items, OMIT_LOWER), max_slices=1)
    ranks = sweep.padded(xp.asarray(np.append(0, ranks)), np.int32)  # nothing lies before the first item
    heights = sweep.padded(xp.asarray(np.append(0, heights)), np.float64)
    sums = xp.zeros((3, sweep.stride))
    sweep.run(CopheneticSums(ranks, heights, sums, centre, scale, int(items.root)))
    mean, mean_square, covariance = items.backend.to_host(sums[:, : len(items)].sum(axis=1)) / n_pairs
    return float(mean_square - mean * mean), float(covariance)
