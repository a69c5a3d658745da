"""DIANA (Kaufman and Rousseeuw, Finding Groups in Data, 1990, chapter 6), with the tie rules of R's ``cluster``.

Items join a splinter group one at a time, and each move changes every score. So the moves are first played out among
the best candidates alone, on their small matrix; one pass over the cluster then adds up the distances and finds where
any other item would have come first. The moves before that are exactly the algorithm's own.

A split of m items into s and m - s costs O(m s), since the parts inherit their sums, and bounds on their diameters.
Memory is O(n).
"""

from __future__ import annotations

import heapq
import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._engine import sequential
from gpuclust._engine.linkage.ordered import EarlyStop
from gpuclust._space import Space

MATRIX_SIDE = 512
"""Candidates for the next moves, and the size up to which a cluster is finished on its matrix."""
CANCELLATION = 2.0**-20
"""A sum that subtractions have shrunk to this share is computed again."""


class _Cluster(NamedTuple):
    """Vectors have an entry per member, and members are in rising order."""

    space: Space
    members: Any
    weights: Any
    totals: Any  # weighted distance to the other members
    fresh_totals: Any  # what that was before any subtraction
    reach: Any  # no other member is farther away

    def take(self, indices: Any) -> _Cluster:
        return _Cluster(self.space.take(indices), *(self.space.arrays.take(v, indices) for v in self[1:]))


def divide_all(
    space: Space, weights: Any, n_clusters: float = math.inf, threshold: float = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The splits as merges, in linkage order: an item of either part, and the height. Weights are whole.

    Only the splits that make ``n_clusters``, and that are at least ``threshold`` high, are sure to be DIANA's.
    """
    arrays, n = space.arrays, len(space)
    side = min(MATRIX_SIDE, math.isqrt(arrays.backend.budget() // 16))
    # A tree is its leaf order, and for the split between each leaf and the next a height and a span of leaves.
    order, heights, spans = np.empty(n, np.int64), np.empty(n - 1), np.empty((n - 1, 2), np.int64)
    waiting: list[tuple[float, int, _Cluster]] = []

    def place(cluster: _Cluster, begin: int) -> None:
        end = begin + len(cluster.space)
        if end - begin > side:
            cluster, diameter = _with_diameter(cluster)
            heapq.heappush(waiting, (-diameter, begin, cluster))
            return
        leaves, gaps = np.zeros(1, np.int64), slice(begin, end - 1)
        if end - begin > 1:
            matrix = arrays.to_host(cluster.space.distances())
            leaves, heights[gaps], spans[gaps] = sequential.splinter.split_completely(
                matrix, arrays.to_host(cluster.weights)
            )
            spans[gaps] += begin
        order[begin:end] = arrays.to_host(cluster.members)[leaves]

    unknown, weights = arrays.full(n, math.inf), arrays.full(n, 1.0) if weights is None else weights
    place(_Cluster(space.unscaled(), arrays.arange(0, n), weights, arrays.full(n, 0.0), unknown, unknown), 0)
    n_splits, parted = 0, 0  # pairs of items, which is how the work goes
    with _progress.stage("splits", lambda: parted, n * (n - 1) // 2):
        while waiting:
            minus_diameter, begin, cluster = heapq.heappop(waiting)
            diameter, end = -minus_diameter, begin + len(cluster.space)
            height = space.items.rescale(diameter)
            if diameter == 0 or height < threshold or n_splits + 1 >= n_clusters:  # left whole, as a level chain
                order[begin:end], heights[begin : end - 1] = arrays.to_host(cluster.members), diameter
                spans[begin : end - 1, 0], spans[begin : end - 1, 1] = np.arange(begin, end - 1), end
                continue
            left, right = _split(cluster, side)
            middle, n_splits = begin + len(left.space), n_splits + 1
            heights[middle - 1], spans[middle - 1] = diameter, (begin, end)
            place(left, begin)
            place(right, middle)
            parted += len(left.space) * len(right.space)

    gaps = np.lexsort((spans[:, 1], -spans[:, 0], heights))
    return order[gaps], order[gaps + 1], space.items.rescale(heights[gaps])


def _split(cluster: _Cluster, side: int) -> tuple[_Cluster, _Cluster]:
    """The two parts; first the one with the lowest member. The letters are those of ``sequential.splinter``."""
    space, weights, arrays, xp = cluster.space, cluster.weights, cluster.space.arrays, cluster.space.xp
    m, W = len(space), float(xp.sum(weights))
    moves, race, limit = xp.reshape(xp.argmax(cluster.totals), (1,)), None, side // 8
    sums, reach, s, n_moved = arrays.full(m, 0.0), arrays.full(m, 0.0), 0.0, 0  # towards and of the splinter group
    outside = cluster.totals  # -inf for those that have moved
    while True:
        sums, maxima, count = space.add_distances(sums, moves, weights, race)
        limit = min(limit + limit // 4 + 1, side) if count == moves.shape[0] else count
        moves, reach, n_moved = moves[:count], xp.maximum(reach, xp.astype(maxima, xp.float64)), n_moved + count
        outside = arrays.put(outside, moves, arrays.full(count, -math.inf))
        s += float(xp.sum(arrays.take(weights, moves)))
        scores = outside * s - sums * (W - 1)
        if n_moved == m - 1 or float(xp.max(scores)) <= 0:
            break
        # Too few candidates are overtaken at once, which would keep the limit low.
        candidates = xp.sort(_highest(space, scores, min(2 * limit + side // 4, side)))
        w, T, A = (arrays.to_host(arrays.take(values, candidates)) for values in (weights, outside, sums))
        matrix = arrays.to_host(space.take(candidates).distances())
        picks, bars = sequential.splinter.next_moves(matrix, w, T, A, s, W, min(limit, m - 1 - n_moved))
        moves = arrays.take(candidates, arrays.asarray(picks))
        rivals = arrays.put(outside, candidates, arrays.full(candidates.shape[0], -math.inf))
        race = EarlyStop(rivals, s + np.cumsum(w[picks]) - w[picks], bars, W - 1)

    moved = outside == -math.inf
    splinter = cluster._replace(totals=sums, fresh_totals=sums, reach=reach).take(xp.nonzero(moved)[0])
    rest = cluster._replace(totals=cluster.totals - sums).take(xp.nonzero(~moved)[0])
    return (splinter, rest) if bool(moved[0]) else (rest, splinter)


def _highest(space: Space, values: Any, count: int) -> Any:
    """Where the ``count`` highest values are; ties go to the lower index."""
    xp, count = space.xp, min(count, values.shape[0])
    (top,) = xp.nonzero(values >= xp.sort(values, stable=False)[values.shape[0] - count])
    return space.arrays.take(top, xp.argsort(-space.arrays.take(values, top), stable=True)[:count])


def _with_diameter(cluster: _Cluster) -> tuple[_Cluster, float]:
    """Measures the members whose sums have lost accuracy, and then those that may still be an end of the diameter."""
    space, arrays, xp = cluster.space, cluster.space.arrays, cluster.space.xp
    diameter, batch = 0.0, 32
    (rows,) = xp.nonzero(cluster.totals < cluster.fresh_totals * CANCELLATION)
    while True:
        if rows.shape[0]:
            sums, maxima = space.sums_and_maxima(rows, cluster.weights)
            cluster = cluster._replace(
                totals=arrays.put(cluster.totals, rows, sums),
                fresh_totals=arrays.put(cluster.fresh_totals, rows, sums),
                reach=arrays.put(cluster.reach, rows, xp.astype(maxima, xp.float64)),
            )
            diameter = max(diameter, float(xp.max(maxima)))
        n_doubtful = int(xp.count_nonzero(cluster.reach > diameter))
        if diameter > 0 and batch <= 256 < n_doubtful:  # once; with few features it clears nearly all
            cluster = cluster._replace(reach=xp.minimum(cluster.reach, xp.astype(space.farthest_bounds(), xp.float64)))
            n_doubtful = int(xp.count_nonzero(cluster.reach > diameter))
        if n_doubtful == 0:
            return cluster, diameter
        rows, batch = _highest(space, cluster.reach, min(batch, n_doubtful)), 8 * batch
