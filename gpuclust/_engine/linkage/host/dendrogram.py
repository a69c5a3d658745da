"""The steps on a tree of merges that are sequential by nature. They take and return host arrays, for every device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel


def linkage_matrix(first: np.ndarray, second: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """SciPy's matrix from the merges in order, each given by any one item of either cluster."""
    n = len(first) + 1
    Z, sets = np.empty((n - 1, 4)), np.full(2 * n, -1, np.int32)
    first, second = (np.ascontiguousarray(v, np.int64) for v in (first, second))
    _name_clusters(first, second, np.ascontiguousarray(heights, np.float64), n, sets, Z)
    return Z


@inline
def _root(sets: Any, item: int) -> int:
    while sets[2 * item] >= 0:
        above = sets[2 * item]
        if sets[2 * above] < 0:
            return above
        sets[2 * item] = sets[2 * above]
        item = sets[2 * above]
    return item


@kernel
def _name_clusters(first: Any, second: Any, heights: Any, n: int, sets: Any, Z: Any) -> None:
    """``sets[item]`` is its parent, or for a root minus its size, and then the cluster's id if it has merged."""
    for row in range(n - 1):
        a, b = _root(sets, first[row]), _root(sets, second[row])
        if sets[2 * a] > sets[2 * b]:
            a, b = b, a
        left, right = a if sets[2 * a] == -1 else sets[2 * a + 1], b if sets[2 * b] == -1 else sets[2 * b + 1]
        size = sets[2 * a] + sets[2 * b]
        sets[2 * a], sets[2 * a + 1], sets[2 * b] = size, n + row, a
        Z[4 * row], Z[4 * row + 1], Z[4 * row + 2], Z[4 * row + 3] = (
            min(left, right),
            max(left, right),
            heights[row],
            -size,
        )


def subtree_heights(children: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Per merge, the greatest height at or below it. ``children`` is a valid int64 (n - 1, 2) array."""
    tops = np.concatenate([np.zeros(len(heights) + 1), heights])
    _raise_heights(children, len(heights) + 1, tops)
    return tops[len(heights) + 1 :]


@kernel
def _raise_heights(children: Any, n: int, tops: Any) -> None:
    for row in range(n - 1):
        tops[n + row] = max(tops[n + row], tops[children[2 * row]], tops[children[2 * row + 1]])


def flat_labels(children: np.ndarray, applied: np.ndarray, numbered: Sequence[int] = ()) -> np.ndarray:
    """The int64 labels once the merges ``applied`` are made, which include all that are below them.

    The clusters are numbered as their ids are listed in ``numbered``, or else by their first item.
    """
    n = len(children) + 1
    tops, numbers = np.arange(2 * n - 1), np.full(2 * n - 1, -1)
    numbers[np.asarray(numbered, np.int64)] = np.arange(len(numbered))
    rows = np.flatnonzero(applied)
    _label_leaves(children, n, rows, len(rows), tops, numbers)
    return tops[:n].copy()


@kernel
def _label_leaves(children: Any, n: int, rows: Any, n_rows: int, tops: Any, numbers: Any) -> None:
    for at in range(n_rows - 1, -1, -1):
        tops[children[2 * rows[at]]] = tops[children[2 * rows[at] + 1]] = tops[n + rows[at]]
    count = 0
    for leaf in range(n):
        if numbers[tops[leaf]] < 0:
            numbers[tops[leaf]], count = count, count + 1
        tops[leaf] = numbers[tops[leaf]]


def leaf_layout(children: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per cluster id, the position of its first leaf when left children come first, and its number of leaves."""
    n = len(children) + 1
    starts, sizes = np.zeros(2 * n - 1, np.int64), np.ones(2 * n - 1, np.int64)
    _lay_out(children, n, starts, sizes)
    return starts, sizes


@kernel
def _lay_out(children: Any, n: int, starts: Any, sizes: Any) -> None:
    for row in range(n - 1):
        sizes[n + row] = sizes[children[2 * row]] + sizes[children[2 * row + 1]]
    for row in range(n - 2, -1, -1):
        left, right = children[2 * row], children[2 * row + 1]
        starts[left], starts[right] = starts[n + row], starts[n + row] + sizes[left]
