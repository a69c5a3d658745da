"""The reductions that meet the columns strictly in order, carrying a state from each to the next.

Their float64 sums therefore have the same bits on every device. Distances are in the items' own unit, before
``rescale``.
"""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.linkage.reducers import CopheneticSums, OrderedSums
from gpuclust._engine.sweep.contract import NO_KEY, OMIT_LOWER, OMIT_OWN
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs, chosen
from gpuclust._engine.sweep.sampling import sample_distances
from gpuclust._engine.sweep.sweep import Sweep

SAMPLED_PAIRS = 256
"""These only choose a centre and a unit for the sums, for which any distance of the usual size would do."""


class Race(NamedTuple):
    """Before column j is added, an item's score is ``totals * gains[j] - sums * loss``, and that column's ``bars[j]``.

    An item overtakes with a higher score, or with the same score and a lower index. A total of -inf keeps it out.
    """

    totals: Any
    gains: np.ndarray
    bars: np.ndarray
    loss: float


def sums_and_maxima(items: Items, rows: Array, weights: Array) -> tuple[Array, Array]:
    """Returns the weighted sum and the largest of the distances from each of ``rows`` to the other items."""
    sweep, reducer = _ordered_sums(chosen(items, rows, prune=False), items.backend.np.zeros(len(rows)), weights)
    sweep.run(reducer)
    return reducer.sums[: len(rows)], reducer.maxima[: len(rows)]


def add_distances(
    items: Items, sums: Array, columns: Array, weights: Array, race: Race | None
) -> tuple[Array, Array, int]:
    """Returns each item's sum plus its weighted distances to the first columns, the largest of those, and their count.

    The count is the number of columns before an item overtakes, and at least one. ``weights`` has an entry per item.
    """
    native = items.backend.np
    n = len(items)
    own_columns = native.full(n, -1, np.int32)
    own_columns[columns] = native.arange(len(columns), dtype=np.int32)
    pairs = Pairs(items, items.take(columns), OMIT_OWN, own_columns)
    sweep, reducer = _ordered_sums(pairs, sums, weights.take(columns))
    if race is not None:
        reducer = reducer._replace(
            racing=1,
            totals=sweep.padded(race.totals, np.float64),
            gains=sweep.padded(native.asarray(race.gains), np.float64),
            bars=sweep.padded(native.asarray(race.bars), np.float64),
            bar_rows=sweep.padded(columns, np.int32),
            stops=sweep.per_slice(NO_KEY, np.int32)[0],
            loss=race.loss,
        )
    sweep.run(reducer)
    count = len(columns) if race is None else max(int(reducer.stops[:n].min()), 1)
    if count < len(columns):
        return add_distances(items, sums, columns[:count], weights, None)
    return reducer.sums[:n], reducer.maxima[:n], len(columns)


def _ordered_sums(pairs: Pairs, sums: Array, weights: Array) -> tuple[Sweep, OrderedSums]:
    sweep = Sweep(OrderedSums, pairs, max_slices=1)
    return sweep, OrderedSums(
        weights=sweep.padded(weights, np.float64),
        sums=sweep.padded(sums, np.float64),
        maxima=sweep.per_slice(0, sweep.dtype)[0],
        root=int(pairs.rows.root),
    )


def farthest_bounds(items: Items) -> Array:
    """Returns the distance from each item to the far corner of the box around them all, or inf without a norm."""
    native = items.backend.np
    n = len(items)
    if not items.is_norm:
        return native.full(n, np.inf, items.dtype)
    extent = items.backend.extent(items.data)
    low = native.asarray(extent.low.astype(items.dtype))
    high = native.asarray(extent.high.astype(items.dtype))
    corners = native.where(items.data - low > high - items.data, low, high)
    both = dataclasses.replace(items, data=native.concatenate([items.data, corners]))
    return items.finish(both.paired(native.arange(n), native.arange(n, 2 * n)))


def cophenetic_moments(items: Items, ranks: np.ndarray, heights: np.ndarray) -> tuple[float, float]:
    """Returns the variance of the pair distances, and their covariance with the heights at which the pairs join."""
    native = items.backend.np
    n = len(items)
    sample = np.sort(items.backend.to_host(sample_distances(items, None, SAMPLED_PAIRS)))
    if items.root:
        sample = np.sqrt(sample)
    sweep = Sweep(CopheneticSums, Pairs(items, items, OMIT_LOWER), max_slices=1)
    reducer = CopheneticSums(
        ranks=sweep.padded(native.asarray(np.append(0, ranks)), np.int32),  # No merge lies before the first item.
        heights=sweep.padded(native.asarray(np.append(0, heights)), np.float64),
        sums=native.zeros((3, sweep.stride)),
        # Centring on an actual distance avoids cancellation, and gives exactly zero if all are equal.
        centre=float(sample[len(sample) // 2]),
        scale=1 / (float(sample[-1]) or 1.0),
        root=int(items.root),
    )
    sweep.run(reducer)
    mean, mean_square, covariance = items.backend.to_host(reducer.sums[:, :n].sum(axis=1)) / (n * (n - 1) / 2)
    return float(mean_square - mean * mean), float(covariance)
