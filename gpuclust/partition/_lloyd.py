"""k-means on a Space with coordinates: Lloyd (1982), started by greedy k-means++ (Arthur and Vassilvitskii 2007).

A round takes O(n k d) time at most, and memory is O((n + k) d). Unlike in the textbook, an empty cluster takes the row
that lies farthest from its centre.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuclust._space import Space


class Solution(NamedTuple):
    """The labels and the inertia belong to these centres."""

    centres: Any  # in the units and precision of the input
    labels: Any
    inertia: float
    n_iter: int
    n_empty: int
    cost: float  # the inertia in the space's own unit and with weights up to 1, where it neither overflows nor vanishes


def plus_plus_rows(space: Space, n_clusters: int, weights: Any, random: np.random.RandomState) -> Any:
    """Each seed is the best of a few rows, drawn in proportion to weight times squared distance from the others."""
    draw = random.random_sample()
    if weights is None:
        first = int(draw * len(space))
    else:
        ends = np.cumsum(_shares(space, weights))
        first = int(np.searchsorted(ends / ends[-1], draw, side="right"))
    return space.kmeans_plusplus(first, random.random_sample((n_clusters - 1, 2 + int(math.log(n_clusters)))), weights)


def random_rows(space: Space, n_clusters: int, weights: Any, random: np.random.RandomState) -> Any:
    """Rows drawn in proportion to their weight, and all different if enough of them have any."""
    generator = np.random.default_rng(random.randint(2**31 - 1))  # it need not shuffle all rows to draw a few
    shares = None if weights is None else _shares(space, weights)
    count = n_clusters if shares is None else min(n_clusters, int(np.count_nonzero(shares)))
    return space.arrays.asarray(np.resize(generator.choice(len(space), count, replace=False, p=shares), n_clusters))


def solutions(space: Space, starts: Iterable[Any], weights: Any, max_iter: int, tol: float) -> Iterator[Solution]:
    """A run from each start, which is (k, d) in the space's coordinates. ``tol`` is relative to the mean variance."""
    xp, tolerance = space.xp, tol and tol * _mean_variance(space, weights)
    for centres, labels, squares, n_iter, n_empty in space.lloyd(starts, weights, max_iter, tolerance):
        total = weighted_sum(space, squares, weights)
        cost = total if weights is None else weighted_sum(space, squares, weights / xp.max(weights))
        centres = centres if space.unit == 1 else xp.astype(centres, xp.float64) * space.unit
        centres = xp.astype(centres, getattr(xp, space.dtype.name), copy=False)
        yield Solution(centres, labels, total * space.unit * space.unit, n_iter, n_empty, cost)


def weighted_sum(space: Space, values: Any, weights: Any) -> float:
    xp = space.xp
    return float(xp.sum(xp.astype(values, xp.float64, copy=False) if weights is None else values * weights))


def _shares(space: Space, weights: Any) -> np.ndarray:
    shares = space.arrays.to_host(weights)
    shares = shares / shares.max()
    return shares / shares.sum()


def _mean_variance(space: Space, weights: Any) -> float:
    arrays, xp, points = space.arrays, space.xp, space.coordinates
    # From a row, not from 0: the rounding of a large mean would pass for variance.
    together, row = arrays.full(len(space), 0), 0 if weights is None else int(xp.argmax(weights))
    origin = xp.astype(arrays.take(points, arrays.arange(row, row + 1)), xp.float64)
    weights = None if weights is None else weights / xp.max(weights)
    total = len(space) if weights is None else float(xp.sum(weights))
    shift = arrays.group_totals(points, together, 1, weights, origin) / total
    squares = arrays.sq_residuals(points, together, origin, shift)
    return weighted_sum(space, squares, weights) / (total * points.shape[1])
