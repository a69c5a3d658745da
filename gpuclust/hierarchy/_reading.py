"""Reads the two inputs of this package's functions: rows or their distances, and a linkage matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._input import Arrays, Source
from gpuclust._input.chunked import gathered
from gpuclust._input.columns import is_records
from gpuclust._input.metrics import resolve


def read_source(arrays: Arrays, X: Any, metric: Any, options: dict[str, Any]) -> Source:
    """As in SciPy, a 1-D input is a condensed matrix whatever the metric."""
    X = gathered(X, "X")
    shape = X.shape if hasattr(X, "shape") else np.asarray(X, dtype=object).shape
    if shape == (0,):
        raise ValueError("X is empty.")
    if len(shape) == 1 and not is_records(X):
        if not callable(metric):
            resolve(metric, options)  # A misspelt argument must not pass unnoticed.
        return Source(arrays, X, "precomputed")
    source = Source(arrays, X, metric, options)
    source.warn_if_distances()
    return source


def read_tree(
    arrays: Arrays, Z: Any, n_rows: int | None = None, *, infinite: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the two int64 children and the height of each merge, on the host. The column of sizes is not used.

    ``n_rows`` is the length of the X that the tree must fit, if there is one. ``infinite`` allows heights of inf.
    """
    Z = arrays.backend.to_host(arrays.native(Z, "Z"))
    if Z.ndim != 2 or Z.shape[1] != 4:
        raise ValueError(f"Z must be a linkage matrix, of shape (n - 1, 4); got shape {Z.shape}.")
    n = len(Z) + 1
    if n_rows not in (None, n):
        raise ValueError(f"Z is a tree of {n} rows, but X has {n_rows}.")
    heights = Z[:, 2].astype(np.float64)
    if not ((infinite or np.isfinite(heights)) & (heights >= 0)).all():
        raise ValueError("Z has a height that is negative, NaN or inf.")
    ids = Z.T[:2].copy()  # NumPy is slow along an axis of length two, so the ids lie in two rows.
    if not ((ids >= 0) & (ids < np.arange(n, 2 * n - 1))).all():
        raise ValueError("Z is not a linkage matrix: row r must merge clusters with ids from 0 to n + r - 1.")
    whole_ids = ids.astype(np.int64)
    merged = np.zeros(2 * n - 2, bool)
    merged[whole_ids.ravel()] = True
    if (whole_ids != ids).any() or not merged.all():
        raise ValueError("Z is not a linkage matrix: its ids must be whole, and no cluster may merge twice.")
    return np.column_stack(tuple(whole_ids)), heights
