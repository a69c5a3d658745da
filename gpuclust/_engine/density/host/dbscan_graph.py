"""DBSCAN's search on the compressed rows of a stored graph. An edge counts if its length is at most the radius."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import kernel


def expand_clusters(
    indptr: np.ndarray, indices: np.ndarray, lengths: np.ndarray, radius: float, least: float, weights: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The labels and the indices of the core rows. A row counts itself, whatever the diagonal holds."""
    n = len(indptr) - 1
    weights = np.ones(n) if weights is None else np.ascontiguousarray(weights)
    labels, (is_core, stack) = np.full(n, -1, np.int64), np.empty((2, n), np.int32)
    _expand(indptr, indices, lengths, n, radius, least, weights, is_core, stack, labels)
    return labels, np.flatnonzero(is_core)


@kernel
def _expand(
    indptr: Any,
    indices: Any,
    lengths: Any,
    n: int,
    radius: float,
    least: float,
    weights: Any,
    is_core: Any,
    stack: Any,
    labels: Any,
) -> None:
    for row in range(n):
        total = weights[row]
        for edge in range(indptr[row], indptr[row + 1]):
            if lengths[edge] <= radius and indices[edge] != row:
                total += weights[indices[edge]]
        is_core[row] = total >= least
    cluster = 0
    for seed in range(n):
        if labels[seed] >= 0 or not is_core[seed]:
            continue
        labels[seed], stack[0], height = cluster, seed, 1
        while height:
            height -= 1
            row = stack[height]
            for edge in range(indptr[row], indptr[row + 1]):
                other = indices[edge]
                if lengths[edge] <= radius and labels[other] < 0:
                    labels[other], stack[height] = cluster, other
                    height += is_core[other]
        cluster += 1


def nearest_labels(
    indptr: np.ndarray, indices: np.ndarray, lengths: np.ndarray, radius: float, labels: np.ndarray
) -> np.ndarray:
    """Per row, the label of the nearest column that has one, or -1; ties go to the first edge."""
    found = np.full(len(indptr) - 1, -1, np.int64)
    _nearest_labels(indptr, indices, lengths, len(found), radius, labels, found)
    return found


@kernel
def _nearest_labels(indptr: Any, indices: Any, lengths: Any, n: int, radius: float, labels: Any, found: Any) -> None:
    for row in range(n):
        best = radius
        for edge in range(indptr[row + 1] - 1, indptr[row] - 1, -1):
            if lengths[edge] <= best and labels[indices[edge]] >= 0:
                best, found[row] = lengths[edge], labels[indices[edge]]
