"""DIANA's moves, which are sequential by nature, on a small matrix on the host.

With T an item's weighted distance to its whole cluster, A that to the splinter group, and W and s their weights, its
score is ``T * s - A * (W - 1)``. That is the difference of the two mean distances times a positive factor that all
items share, and it is exact for whole distances.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel, marshal
from gpuclust._engine.device.structs import Doubles, Int64s


class _Block(NamedTuple):
    """A square matrix, and vectors with an entry per member of the cluster in hand."""

    matrix: Doubles
    weights: Doubles  # per row of the matrix
    side: int
    totals: Doubles  # T, or -inf once the member has moved
    sums: Doubles  # A
    moves: Int64s  # the members that moved, in order
    scores: Doubles  # theirs when they did


def _block(matrix: np.ndarray, weights: np.ndarray, totals: np.ndarray, sums: np.ndarray) -> _Block:
    matrix, weights, side = np.ascontiguousarray(matrix, np.float64), np.ascontiguousarray(weights), len(matrix)
    return _Block(matrix, weights, side, totals.copy(), sums.copy(), np.empty(side, np.int64), np.empty(side))


def next_moves(
    matrix: np.ndarray, weights: np.ndarray, totals: np.ndarray, sums: np.ndarray, s: float, W: float, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """Up to ``limit`` further moves, and their scores, if only the items of the matrix could move."""
    block = _block(matrix, weights, totals, sums)
    count = _next_moves(marshal(block, matrix.dtype), np.arange(len(matrix)), s, W, limit)
    return block.moves[:count], block.scores[:count]


def split_completely(matrix: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The leaf order, and for the split between each leaf and the next its height and the leaves ``[begin, end)``."""
    side = len(matrix)
    order, heights, spans = np.arange(side), np.empty(side - 1), np.empty((side - 1, 2), np.int64)
    block = marshal(_block(matrix, weights, np.empty(side), np.empty(side)), matrix.dtype)
    _split_completely(block, order, np.full(side, side), heights, spans)
    return order, heights, spans


@inline
def _move(block: _Block, members: Any, begin: int, count: int, mover: int) -> float:
    row = members[begin + mover]
    for i in range(count):
        block.sums[i] += block.matrix[row * block.side + members[begin + i]] * block.weights[row]
    block.totals[mover] = -np.inf
    return block.weights[row]


@inline
def _grow(block: _Block, members: Any, begin: int, count: int, s: float, W: float, limit: int) -> int:
    for step in range(limit):
        mover, best = -1, 0.0
        for i in range(count):
            score = block.totals[i] * s - block.sums[i] * (W - 1)
            if score > best:
                mover, best = i, score
        if mover < 0:
            return step
        block.moves[step], block.scores[step] = mover, best
        s += _move(block, members, begin, count, mover)
    return limit


@kernel
def _next_moves(block: _Block, members: Any, s: float, W: float, limit: int) -> int:
    return _grow(block, members, 0, block.side, s, W, limit)


@kernel
def _split_completely(block: _Block, order: Any, ends: Any, heights: Any, spans: Any) -> None:
    """Always splits the leftmost cluster. ``ends[begin]`` closes the one that starts at leaf ``begin``."""
    begin = 0
    while begin < block.side:
        count = ends[begin] - begin
        if count == 1:
            begin += 1
            continue
        W, diameter, seed = 0.0, 0.0, 0
        for i in range(count):
            block.totals[i] = block.sums[i] = 0.0
        for j in range(begin, begin + count):
            line, weight = order[j] * block.side, block.weights[order[j]]
            W += weight
            for i in range(count):
                distance = block.matrix[line + order[begin + i]]
                block.totals[i] += distance * weight
                block.sums[i] = distance if distance > block.sums[i] else block.sums[i]
        for i in range(count):
            diameter, block.sums[i] = block.sums[i] if block.sums[i] > diameter else diameter, 0.0
            seed = i if block.totals[i] > block.totals[seed] else seed
        n_moved = 1 + _grow(block, order, begin, count, _move(block, order, begin, count, seed), W, count - 2)

        first_moved = block.totals[0] < 0
        middle = begin + (n_moved if first_moved else count - n_moved)
        left, right = 0, middle - begin
        for i in range(count):
            if (block.totals[i] < 0) == first_moved:
                block.moves[left], left = order[begin + i], left + 1
            else:
                block.moves[right], right = order[begin + i], right + 1
        for i in range(count):
            order[begin + i] = block.moves[i]
        heights[middle - 1], spans[2 * middle - 2], spans[2 * middle - 1] = diameter, begin, begin + count
        ends[begin], ends[middle] = middle, begin + count
