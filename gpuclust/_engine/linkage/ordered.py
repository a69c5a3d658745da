"""The reductions that meet the columns strictly in order, carrying a state from each to the next.

Their float64 sums therefore have the same bits on every device. Distances are in the items' own unit, before
``rescale``. Vectors go in and come out on the host.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.transfer import to_host_together
from gpuclust._engine.linkage.reducers import CopheneticSums, OrderedSums
from gpuclust._engine.sweep.contract import NO_KEY, OMIT_LOWER, OMIT_OWN
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs
from gpuclust._engine.sweep.sampling import sample_distances
from gpuclust._engine.sweep.sweep import Sweep

SAMPLED_PAIRS = 256
"""These only choose a centre and a unit for the sums, for which any distance of the usual size would do."""


class EarlyStop(NamedTuple):
    """Ends a pass of DIANA's planned moves, which are the columns, where some other item would have moved first.

    Before column j is added, an item's score is ``totals * gains[j] - sums * loss``, and that column's is ``bars[j]``.
    An item *overtakes* with a higher score, or with the same score and a lower index. A total of -inf keeps it out.
    """

    totals: np.ndarray
    gains: np.ndarray
    bars: np.ndarray
    loss: float


def sums_and_maxima(items: Items, rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the weighted sum and the largest of the distances from each of ``rows`` to the other items."""
    own_columns = items.backend.np.asarray(rows.astype(np.int32))
    pairs = Pairs(items.take(own_columns), items, OMIT_OWN, own_columns)
    sweep, reducer = _ordered_sums(pairs, np.zeros(len(rows)), weights)
    sweep.run(reducer)
    sums, maxima = to_host_together(items.backend, (reducer.sums[: len(rows)], reducer.maxima[: len(rows)]))
    return sums, maxima


def add_distances(
    items: Items, sums: np.ndarray, columns: np.ndarray, weights: np.ndarray, early_stop: EarlyStop | None
) -> tuple[np.ndarray, np.ndarray, int]:
    """Returns each item's sum plus its weighted distances to the first columns, the largest of those, and their count.

    The count is the number of columns before an item overtakes, and at least one. ``weights`` has an entry per item.
    """
    native = items.backend.np
    n = len(items)
    own_columns = np.full(n, -1, np.int32)
    own_columns[columns] = np.arange(len(columns))
    pairs = Pairs(items, items.take(native.asarray(columns)), OMIT_OWN, native.asarray(own_columns))
    sweep, reducer = _ordered_sums(pairs, sums, weights[columns])
    results = [reducer.sums[:n], reducer.maxima[:n]]
    if early_stop is not None:
        reducer = reducer._replace(
            stops_early=1,
            totals=_uploaded(sweep, early_stop.totals),
            gains=_uploaded(sweep, early_stop.gains),
            bars=_uploaded(sweep, early_stop.bars),
            bar_rows=_uploaded(sweep, columns.astype(np.int32)),
            stops=sweep.per_slice(NO_KEY, np.int32)[0],
            loss=early_stop.loss,
        )
        results.append(reducer.stops[:n])
    sweep.run(reducer)
    new_sums, maxima, *stops = to_host_together(items.backend, results)
    count = max(int(stops[0].min()), 1) if stops else len(columns)
    if count < len(columns):
        return add_distances(items, sums, columns[:count], weights, None)
    return new_sums, maxima, len(columns)


def _ordered_sums(pairs: Pairs, sums: np.ndarray, weights: np.ndarray) -> tuple[Sweep, OrderedSums]:
    sweep = Sweep(OrderedSums, pairs, max_slices=1)
    return sweep, OrderedSums(
        weights=_uploaded(sweep, weights),
        sums=_uploaded(sweep, sums),
        maxima=sweep.np.zeros(sweep.stride, sweep.dtype),
        root=int(pairs.rows.root),
    )


def _uploaded(sweep: Sweep, values: np.ndarray) -> Array:
    """Returns what ``sweep.padded`` would, for a vector on the host."""
    return sweep.np.asarray(np.concatenate([values, values[-1:].repeat(2 * sweep.padding)]))


def farthest_bounds(items: Items) -> np.ndarray:
    """Returns the distance from each item to the far corner of the box around them all, or inf without a norm."""
    native = items.backend.np
    n = len(items)
    if not items.is_norm:
        return np.full(n, np.inf, items.dtype)
    low, high = items.data.min(axis=0), items.data.max(axis=0)
    corners = native.where(items.data - low > high - items.data, low, high)
    both = dataclasses.replace(items, data=native.concatenate([items.data, corners]))
    numbers = native.arange(2 * n)
    return items.finish(items.backend.to_host(both.paired(numbers[:n], numbers[n:])))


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
