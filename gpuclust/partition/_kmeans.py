"""k-means on a Space with coordinates: Lloyd (1982), started by greedy k-means++ (Arthur and Vassilvitskii 2007).

A round takes O(n k d) time at most, and memory is O((n + k) d). Unlike in the textbook, an empty cluster takes the row
that lies farthest from its centre. The rounds themselves are in ``_engine/kmeans/``.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuclust._space import Space


class Solution(NamedTuple):
    """The result of one run. The labels and the inertia belong to these centres."""

    centres: Any  # They have the unit and the precision of the input.
    labels: Any
    inertia: float
    n_iter: int
    n_empty: int
    cost: float  # This is the inertia in the Space's unit and with weights up to 1, where it cannot overflow or vanish.


def plus_plus_rows(space: Space, n_clusters: int, weights: Any, random: np.random.RandomState) -> Any:
    """Picks each seed as the best of a few rows, drawn in proportion to weight times squared distance from the rest."""
    draw = random.random_sample()
    if weights is None:
        first = int(draw * len(space))
    else:
        ends = np.cumsum(_shares(space, weights))
        first = int(np.searchsorted(ends / ends[-1], draw, side="right"))
    n_trials = 2 + int(math.log(n_clusters))
    return space.kmeans_plusplus(first, random.random_sample((n_clusters - 1, n_trials)), weights)


def random_rows(space: Space, n_clusters: int, weights: Any, random: np.random.RandomState) -> Any:
    """Draws rows in proportion to their weight. They all differ if enough rows have any weight."""
    generator = np.random.default_rng(random.randint(2**31 - 1))  # A Generator need not shuffle all rows to draw a few.
    shares = None if weights is None else _shares(space, weights)
    count = n_clusters if shares is None else min(n_clusters, int(np.count_nonzero(shares)))
    rows = generator.choice(len(space), count, replace=False, p=shares)
    return space.arrays.asarray(np.resize(rows, n_clusters))


def solutions(space: Space, starts: Iterable[Any], weights: Any, max_iter: int, tol: float) -> Iterator[Solution]:
    """Yields a run from each start, which is (k, d) in the Space's coordinates.

    ``tol`` is relative to the mean variance of the features.
    """
    xp = space.xp
    tolerance = tol * _mean_variance(space, weights) if tol else 0.0
    for run in space.lloyd(starts, weights, max_iter, tolerance):
        total = weighted_sum(space, run.sq_distances, weights)
        cost = total if weights is None else weighted_sum(space, run.sq_distances, weights / xp.max(weights))
        centres = run.centres if space.unit == 1 else xp.astype(run.centres, xp.float64) * space.unit
        centres = xp.astype(centres, getattr(xp, space.dtype.name), copy=False)
        yield Solution(centres, run.labels, total * space.unit * space.unit, run.n_rounds, run.n_empty, cost)


def weighted_sum(space: Space, values: Any, weights: Any) -> float:
    xp = space.xp
    return float(xp.sum(values if weights is None else values * weights, dtype=xp.float64))


def _shares(space: Space, weights: Any) -> np.ndarray:
    shares = space.arrays.to_host(weights)
    shares = shares / shares.max()  # The sum of the weights themselves could overflow.
    return shares / shares.sum()


def _mean_variance(space: Space, weights: Any) -> float:
    arrays = space.arrays
    xp = space.xp
    points = space.coordinates
    one_group = arrays.full(len(space), 0)

    # The mean is taken relative to a row and not to 0, where the rounding of a large mean would pass for variance.
    heaviest = 0 if weights is None else int(xp.argmax(weights))
    origin = xp.astype(arrays.take(points, arrays.arange(heaviest, heaviest + 1)), xp.float64)
    weights = None if weights is None else weights / xp.max(weights)
    total_weight = len(space) if weights is None else float(xp.sum(weights))
    mean_offset = arrays.group_totals(points, one_group, 1, weights, origin) / total_weight

    sq_distances = arrays.sq_residuals(points, one_group, origin, mean_offset)
    return weighted_sum(space, sq_distances, weights) / (total_weight * points.shape[1])
