"""The loops over a tree of merges, which are sequential by nature. They take and return host arrays.

As in SciPy, the n leaves have the ids from 0, and merge r makes the cluster with the id n + r. ``children`` is always a
valid int64 array of shape (n - 1, 2).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel


def linkage_matrix(first: np.ndarray, second: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Returns SciPy's matrix from the merges in order, each of which is given by any one item of either cluster."""
    n = len(first) + 1
    Z = np.empty((n - 1, 4))
    Z[:, 2] = heights
    parents = np.full(n, -1, np.int32)
    ids = np.arange(n, dtype=np.int32)
    _name_clusters(np.ascontiguousarray(first, np.int64), np.ascontiguousarray(second, np.int64), n, parents, ids, Z)
    return Z


@inline
def _root(parents: Any, item: int) -> int:
    """Finds the root of an item's set, and halves the path to it."""
    while parents[item] >= 0:
        parent = parents[item]
        if parents[parent] < 0:
            return parent
        parents[item] = parents[parent]
        item = parents[parent]
    return item


@kernel
def _name_clusters(first: Any, second: Any, n: int, parents: Any, ids: Any, Z: Any) -> None:
    """This is a union-find. A root has its cluster's id in ``ids``, and its negated size in ``parents``."""
    for row in range(n - 1):
        larger = _root(parents, first[row])
        smaller = _root(parents, second[row])
        if parents[larger] > parents[smaller]:
            larger, smaller = smaller, larger
        size = -(parents[larger] + parents[smaller])
        Z[4 * row] = min(ids[larger], ids[smaller])
        Z[4 * row + 1] = max(ids[larger], ids[smaller])
        Z[4 * row + 3] = size
        parents[larger] = -size
        parents[smaller] = larger
        ids[larger] = n + row


def subtree_heights(children: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Returns, for each merge, the greatest height at or below it."""
    n = len(heights) + 1
    tops = np.concatenate([np.zeros(n), heights])
    _raise_heights(children, n, tops)
    return tops[n:]


@kernel
def _raise_heights(children: Any, n: int, tops: Any) -> None:
    for row in range(n - 1):
        tops[n + row] = max(tops[n + row], tops[children[2 * row]], tops[children[2 * row + 1]])


def flat_labels(children: np.ndarray, applied: np.ndarray, numbered: Sequence[int] = ()) -> np.ndarray:
    """Returns the int64 labels once the merges ``applied`` are made, which must include all that are below them.

    The clusters are numbered as their ids are listed in ``numbered``, or else by their first item.
    """
    n = len(children) + 1
    tops = np.arange(2 * n - 1)
    numbers = np.full(2 * n - 1, -1)
    numbers[np.asarray(numbered, np.int64)] = np.arange(len(numbered))
    rows = np.flatnonzero(applied)
    _label_leaves(children, n, rows, len(rows), tops, numbers)
    return tops[:n].copy()


@kernel
def _label_leaves(children: Any, n: int, rows: Any, n_rows: int, tops: Any, numbers: Any) -> None:
    """Hands the id of each topmost cluster down to its leaves, and then replaces it there by the cluster's number."""
    for place in range(n_rows - 1, -1, -1):
        row = rows[place]
        tops[children[2 * row]] = tops[n + row]
        tops[children[2 * row + 1]] = tops[n + row]
    count = 0
    for leaf in range(n):
        if numbers[tops[leaf]] < 0:
            numbers[tops[leaf]] = count
            count += 1
        tops[leaf] = numbers[tops[leaf]]


def leaf_layout(children: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns, for each id, the position of its first leaf when left children come first, and its number of leaves."""
    n = len(children) + 1
    starts = np.zeros(2 * n - 1, np.int64)
    sizes = np.ones(2 * n - 1, np.int64)
    _lay_out(children, n, starts, sizes)
    return starts, sizes


@kernel
def _lay_out(children: Any, n: int, starts: Any, sizes: Any) -> None:
    for row in range(n - 1):
        sizes[n + row] = sizes[children[2 * row]] + sizes[children[2 * row + 1]]
    for row in range(n - 2, -1, -1):
        left, right = children[2 * row], children[2 * row + 1]
        starts[left] = starts[n + row]
        starts[right] = starts[n + row] + sizes[left]
