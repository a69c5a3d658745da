"""The steps on a tree of merges that are sequential by nature. They take and return host arrays, for every device."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.cpu.jit import inline, kernel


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
