"""DIANA's moves, which are sequential by nature, on a small matrix on the host.

Let an item's *total* be its weighted distance to its whole cluster, and its *sum* that to the splinter group. Its score
is then ``total * moved_weight - sum * (total_weight - 1)``. That is the difference of its two mean distances times a
positive factor that all items share, and it is exact for whole distances.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel, marshal
from gpuclust._engine.device.structs import Doubles, Int64s


class _Block(NamedTuple):
    """A square matrix, and the state of the cluster that is being split, which is a run of ``order``."""

    matrix: Doubles
    weights: Doubles  # [row of the matrix]
    order: Int64s  # [leaf]: its row of the matrix
    side: int
    totals: Doubles  # [member]: -inf once it has moved
    sums: Doubles  # [member]
    moves: Int64s  # [step]: the member that moved
    scores: Doubles  # [step]: its score when it did


def _block(matrix: np.ndarray, weights: np.ndarray, totals: np.ndarray, sums: np.ndarray) -> _Block:
    side = len(matrix)
    return _Block(
        matrix=np.ascontiguousarray(matrix, np.float64),
        weights=np.ascontiguousarray(weights),
        order=np.arange(side),
        side=side,
        totals=totals.copy(),
        sums=sums.copy(),
        moves=np.empty(side, np.int64),
        scores=np.empty(side),
    )


def next_splinter_moves(
    matrix: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    sums: np.ndarray,
    *,
    moved_weight: float,
    total_weight: float,
    limit: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns up to ``limit`` further moves and their scores, as if only the items of the matrix could move."""
    block = _block(matrix, weights, totals, sums)
    count = _next_moves(marshal(block, matrix.dtype), moved_weight, total_weight, limit)
    return block.moves[:count], block.scores[:count]


def split_completely(matrix: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the leaf order, and the height and the leaves ``[begin, end)`` of the split after each leaf."""
    side = len(matrix)
    block = _block(matrix, weights, np.empty(side), np.empty(side))
    heights = np.empty(side - 1)
    spans = np.empty((side - 1, 2), np.int64)
    _split_completely(marshal(block, matrix.dtype), np.full(side, side), heights, spans)
    return block.order, heights, spans


@inline
def _move(block: _Block, begin: int, count: int, mover: int) -> float:
    """Moves a member to the splinter group, and returns its weight."""
    row = block.order[begin + mover]
    for i in range(count):
        block.sums[i] += block.matrix[row * block.side + block.order[begin + i]] * block.weights[row]
    block.totals[mover] = -np.inf
    return block.weights[row]


@inline
def _grow(block: _Block, begin: int, count: int, moved_weight: float, total_weight: float, limit: int) -> int:
    """Moves the member with the best score for as long as that is positive, and returns the number of moves."""
    for step in range(limit):
        mover = -1
        best = 0.0
        for i in range(count):
            score = block.totals[i] * moved_weight - block.sums[i] * (total_weight - 1)
            if score > best:
                mover = i
                best = score
        if mover < 0:
            return step
        block.moves[step] = mover
        block.scores[step] = best
        moved_weight += _move(block, begin, count, mover)
    return limit


@kernel
def _next_moves(block: _Block, moved_weight: float, total_weight: float, limit: int) -> int:
    return _grow(block, 0, block.side, moved_weight, total_weight, limit)


@inline
def _measure(block: _Block, begin: int, count: int) -> tuple[float, float]:
    """Sets the totals and clears the sums of a cluster, and returns its weight and its diameter."""
    farthest = block.sums  # A maximum for each member lets the inner loop run on vectors.
    for i in range(count):
        block.totals[i] = 0.0
        farthest[i] = 0.0
    total_weight = 0.0
    for j in range(begin, begin + count):
        line = block.order[j] * block.side
        weight = block.weights[block.order[j]]
        total_weight += weight
        for i in range(count):
            distance = block.matrix[line + block.order[begin + i]]
            block.totals[i] += distance * weight
            farthest[i] = distance if distance > farthest[i] else farthest[i]
    diameter = 0.0
    for i in range(count):
        diameter = max(diameter, farthest[i])
        block.sums[i] = 0.0
    return total_weight, diameter


@inline
def _part(block: _Block, begin: int, count: int, n_moved: int) -> int:
    """Puts the part with the first member before the other part, and returns its size."""
    first_has_moved = block.totals[0] < 0
    n_left = n_moved if first_has_moved else count - n_moved
    parted = block.moves
    left = 0
    right = n_left
    for i in range(count):
        if (block.totals[i] < 0) == first_has_moved:
            parted[left] = block.order[begin + i]
            left += 1
        else:
            parted[right] = block.order[begin + i]
            right += 1
    for i in range(count):
        block.order[begin + i] = parted[i]
    return n_left


@kernel
def _split_completely(block: _Block, ends: Any, heights: Any, spans: Any) -> None:
    """Always splits the leftmost cluster. ``ends[begin]`` is the end of the cluster that begins at that leaf."""
    begin = 0
    while begin < block.side:
        end = ends[begin]
        count = end - begin
        if count == 1:
            begin += 1
            continue
        total_weight, diameter = _measure(block, begin, count)
        seed = 0
        for i in range(count):
            if block.totals[i] > block.totals[seed]:
                seed = i
        seed_weight = _move(block, begin, count, seed)
        n_moved = 1 + _grow(block, begin, count, seed_weight, total_weight, count - 2)
        middle = begin + _part(block, begin, count, n_moved)
        gap = middle - 1
        heights[gap] = diameter
        spans[2 * gap] = begin
        spans[2 * gap + 1] = end
        ends[begin] = middle
        ends[middle] = end
