"""DIANA (Kaufman and Rousseeuw, Finding Groups in Data, 1990, chapter 6), with the tie rules of R's ``cluster``.

Items join a splinter group one at a time, and each move changes every score. So the moves are first played out among
the best candidates alone, on their small matrix. One pass over the cluster then adds up the distances, and finds where
any other item would have come first. The moves before that point are exactly the algorithm's own.

A split of m items into s and m - s costs O(m s), since the parts inherit their sums and bounds on their diameters.
Memory is O(n). The device measures all distances. The few vectors of a cluster stay on the host, where the moves are
chosen, since keeping them on a card would take ten launches for each one that measures.
"""

from __future__ import annotations

import heapq
import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._space import Space
from gpuclust._space.linkage import EarlyStop, Merges, next_splinter_moves, split_completely

MATRIX_SIDE = 512
"""The most candidates for the next moves, and the size up to which a cluster is finished on its own matrix.

It is a guess, which keeps that matrix at 2 MB. It must not follow the memory budget: inherited sums round otherwise
than a matrix's own, and so settle ties differently.
"""
CANCELLATION = 2.0**-20
"""A sum that subtractions have shrunk to this share has lost 20 of its 53 bits, and is computed again."""
FIRST_BATCH, BATCH_GROWTH, MANY_DOUBTS = 32, 8, 256
"""The search for a diameter measures ever larger batches, and tries cheap bounds if many members are in doubt.

All three figures are guesses, and change no result but by rounding.
"""


class _Cluster(NamedTuple):
    """A cluster that is still to be split. Each vector is on the host, and has an entry per member."""

    space: Space
    members: np.ndarray  # These are in rising order.
    weights: np.ndarray
    totals: np.ndarray  # This is the weighted distance to the other members.
    fresh_totals: np.ndarray  # This is what the total was before any subtraction.
    reach: np.ndarray  # No other member is farther away than this.

    def take(self, indices: np.ndarray) -> _Cluster:
        part = self.space.take(self.space.arrays.asarray(indices))
        return _Cluster(part, *(vector[indices] for vector in self[1:]))


class _Tree:
    """A tree as the order of its leaves, with one split in each gap between a leaf and the next."""

    def __init__(self, n: int) -> None:
        self.leaves = np.empty(n, np.int64)
        self.heights = np.empty(n - 1)
        self.spans = np.empty((n - 1, 2), np.int64)
        """For each gap, the first leaf and the end of the cluster that splits there."""

    def add_split(self, begin: int, middle: int, end: int, height: float) -> None:
        self.heights[middle - 1] = height
        self.spans[middle - 1] = begin, end

    def add_subtree(self, begin: int, cluster: _Cluster) -> None:
        """Splits a small cluster down to its single items."""
        members = cluster.members
        end = begin + len(members)
        if len(members) > 1:
            order, heights, spans = split_completely(_matrix(cluster.space), cluster.weights)
            members = members[order]
            self.heights[begin : end - 1] = heights
            self.spans[begin : end - 1] = begin + spans
        self.leaves[begin:end] = members

    def add_unsplit(self, begin: int, cluster: _Cluster, height: float) -> None:
        """Enters a cluster that stays whole, as a chain of splits of one height."""
        end = begin + len(cluster.space)
        self.leaves[begin:end] = cluster.members
        self.heights[begin : end - 1] = height
        self.spans[begin : end - 1, 0] = np.arange(begin, end - 1)
        self.spans[begin : end - 1, 1] = end

    def merges(self) -> Merges:
        """Returns the splits by rising height. Among equal heights, a part comes before its parent."""
        gaps = np.lexsort((self.spans[:, 1], -self.spans[:, 0], self.heights))
        return Merges(self.leaves[gaps], self.leaves[gaps + 1], self.heights[gaps])


def divide_all(space: Space, weights: Any, n_clusters: float = math.inf, threshold: float = 0.0) -> Merges:
    """Returns the splits as merges. The weights must be whole.

    Only the splits that make ``n_clusters``, and that are at least ``threshold`` high, are sure to be DIANA's.
    """
    n = len(space)
    tree = _Tree(n)
    widest_first: list[tuple[float, int, _Cluster]] = []

    def add(begin: int, cluster: _Cluster) -> None:
        if len(cluster.space) <= MATRIX_SIDE:
            tree.add_subtree(begin, cluster)
        else:
            heapq.heappush(widest_first, (-_diameter(cluster), begin, cluster))

    add(0, _whole_cluster(space.unscaled(), weights))
    n_parts = 1
    parted_pairs = 0
    with _progress.stage("splits", lambda: parted_pairs, n * (n - 1) // 2):
        while widest_first:
            negated_diameter, begin, cluster = heapq.heappop(widest_first)
            diameter = -negated_diameter
            if diameter == 0 or space.rescale(diameter) < threshold or n_parts >= n_clusters:
                tree.add_unsplit(begin, cluster, diameter)
                continue
            left, right = _split(cluster)
            middle = begin + len(left.space)
            tree.add_split(begin, middle, middle + len(right.space), diameter)
            add(begin, left)
            add(middle, right)
            n_parts += 1
            parted_pairs += len(left.space) * len(right.space)
    merges = tree.merges()
    return merges._replace(heights=space.rescale(merges.heights))


def _whole_cluster(space: Space, weights: Any) -> _Cluster:
    """Nothing is measured yet. A total of 0 beside a fresh total of inf makes ``_diameter`` compute it."""
    n = len(space)
    return _Cluster(
        space,
        members=np.arange(n),
        weights=np.ones(n) if weights is None else space.arrays.to_host(weights),
        totals=np.zeros(n),
        fresh_totals=np.full(n, math.inf),
        reach=np.full(n, math.inf),
    )


def _matrix(space: Space) -> np.ndarray:
    return space.arrays.to_host(space.distances())


def _split(cluster: _Cluster) -> tuple[_Cluster, _Cluster]:
    """Returns the two parts, beginning with the one that has the lowest member.

    The scores are those that ``_engine/linkage/host/diana.py`` defines.
    """
    space, weights = cluster.space, cluster.weights
    size = len(space)
    total_weight = float(weights.sum())
    totals = cluster.totals.copy()  # This becomes -inf for the members that have moved.
    sums = np.zeros(size)  # These are the weighted distances to the splinter group.
    reach = np.zeros(size)
    moved_weight = 0.0
    n_moved = 0
    moves = np.array([totals.argmax()])
    early_stop = None
    most_moves = MATRIX_SIDE // 8
    while True:
        sums, maxima, n_valid = space.add_distances(sums, moves, weights, early_stop)
        most_moves = min(most_moves + most_moves // 4 + 1, MATRIX_SIDE) if n_valid == len(moves) else n_valid
        moves = moves[:n_valid]
        np.maximum(reach, maxima, out=reach)
        totals[moves] = -math.inf
        moved_weight += float(weights[moves].sum())
        n_moved += n_valid
        scores = totals * moved_weight - sums * (total_weight - 1)
        if n_moved == size - 1 or scores.max() <= 0:
            break

        # With too few candidates another member overtakes at once, which would keep the number of moves low.
        candidates = _highest(scores, min(2 * most_moves + MATRIX_SIDE // 4, MATRIX_SIDE))
        picks, scores_at_move = next_splinter_moves(
            _matrix(space.take(space.arrays.asarray(candidates))),
            weights[candidates],
            totals[candidates],
            sums[candidates],
            moved_weight=moved_weight,
            total_weight=total_weight,
            limit=min(most_moves, size - 1 - n_moved),
        )
        moves = candidates[picks]
        early_stop = EarlyStop(
            totals=totals.copy(),
            gains=moved_weight + np.cumsum(weights[moves]) - weights[moves],
            bars=scores_at_move,
            loss=total_weight - 1,
        )
        early_stop.totals[candidates] = -math.inf

    moved = totals == -math.inf
    splinter = cluster._replace(totals=sums, fresh_totals=sums, reach=reach).take(np.flatnonzero(moved))
    rest = cluster._replace(totals=cluster.totals - sums).take(np.flatnonzero(~moved))
    return (splinter, rest) if moved[0] else (rest, splinter)


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    """Returns, in rising order, where the ``count`` highest values are. Ties go to the lower index."""
    rank = max(len(values) - count, 0)
    lowest_taken = np.partition(values, rank)[rank]
    is_taken = values > lowest_taken
    is_taken[np.flatnonzero(values == lowest_taken)[: count - np.count_nonzero(is_taken)]] = True
    return np.flatnonzero(is_taken)


def _diameter(cluster: _Cluster) -> float:
    """Measures the members whose sums have lost accuracy, and then those that may still be an end of the diameter.

    What it learns is written into the cluster's vectors.
    """
    space, reach = cluster.space, cluster.reach
    diameter = 0.0
    batch = FIRST_BATCH
    rows = np.flatnonzero(cluster.totals < cluster.fresh_totals * CANCELLATION)
    while True:
        if len(rows):
            sums, reach[rows] = space.sums_and_maxima(rows, cluster.weights)
            cluster.totals[rows] = cluster.fresh_totals[rows] = sums
            diameter = max(diameter, float(reach[rows].max()))
        n_doubtful = int(np.count_nonzero(reach > diameter))
        if diameter > 0 and batch <= MANY_DOUBTS < n_doubtful:  # With few features, this clears nearly all of them.
            np.minimum(reach, space.farthest_bounds(), out=reach)
            n_doubtful = int(np.count_nonzero(reach > diameter))
        if n_doubtful == 0:
            return diameter
        rows = _highest(reach, min(batch, n_doubtful))
        batch *= BATCH_GROWTH
