"""The public functions that read a linkage matrix."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._engine import sequential
from gpuclust._engine.device.backend import host_backend
from gpuclust._input import Arrays, arrays_for, check_integer, check_radius, in_callers_type, on_host, warn
from gpuclust.hierarchy._linkage import read_source


def read_tree(arrays: Arrays, Z: Any) -> tuple[np.ndarray, np.ndarray]:
    """On the host, the two int64 children and the height of each merge. The column of sizes is not used."""
    Z = arrays.backend.to_host(arrays.native(Z, "Z"))
    if Z.ndim != 2 or Z.shape[1] != 4:
        raise ValueError(f"Z must be a linkage matrix, of shape (n - 1, 4); got shape {Z.shape}.")
    n, ids, heights = len(Z) + 1, Z.T[:2].copy(), Z[:, 2].astype(np.float64)  # NumPy is slow along an axis of two
    if not (np.isfinite(heights) & (heights >= 0)).all():
        raise ValueError("Z has a height that is negative, NaN or inf.")
    if not ((ids >= 0) & (ids < np.arange(n, 2 * n - 1))).all():
        raise ValueError("Z is not a linkage matrix: row r must merge clusters with ids from 0 to n + r - 1.")
    whole, merged = ids.astype(np.int64), np.zeros(2 * n - 2, bool)
    merged[whole.ravel()] = True
    if (whole != ids).any() or not merged.all():
        raise ValueError("Z is not a linkage matrix: its ids must be whole, and no cluster may merge twice.")
    return np.column_stack(tuple(whole)), heights


@in_callers_type
def cut(Z: Any, n_clusters: Any = None, height: Any = None) -> Any:
    """Flat clusters from a linkage matrix, by count or by height.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        A linkage matrix, from here or from SciPy.
    n_clusters : int or list of int, optional
        Make the first ``n - n_clusters`` merges. That gives exactly this many clusters, also with tied or falling
        heights.
    height : float or list of float, optional
        Make the merges that, with all below them, are at most this high, as SciPy's ``fcluster`` does.

    Returns
    -------
    int64 array of shape (n,), or (n, m) for a list of m values
        Labels from 0, in the order of each cluster's first row; on Z's device.

    Examples
    --------
    >>> from gpuclust.hierarchy import cut, linkage
    >>> Z = linkage([[0], [2], [5], [9]])
    >>> cut(Z, height=2).tolist(), cut(Z, [2, 4]).T.tolist()
    ([0, 0, 1, 2], [[0, 0, 0, 1], [0, 1, 2, 3]])
    """
    if (n_clusters is None) == (height is None):
        raise ValueError("Give exactly one of n_clusters and height.")
    with arrays_for(Z) as arrays:
        children, heights = read_tree(arrays, Z)
        n, given = len(heights) + 1, np.asarray(on_host(n_clusters if height is None else height), dtype=object)
        values = given.tolist() if given.ndim else [given.item()]
        limits: list[float]
        if height is None:
            levels = np.arange(1.0, n)
            limits = [n - check_integer("n_clusters", k, 1, n, "the rows in the tree") for k in values]
        else:
            levels = sequential.dendrogram.subtree_heights(children, heights)
            limits = [check_radius("height", value) for value in values]
        host_backend().require(8 * n * len(limits), f"Cutting {n:,} rows {len(limits):,} ways", "Ask for fewer cuts.")
        labels = np.empty((n, len(limits)), np.int64)
        for column, limit in enumerate(limits):
            labels[:, column] = sequential.dendrogram.flat_labels(children, levels <= limit)
        return arrays.asarray(labels if given.ndim else labels[:, 0])


def cophenetic_correlation(
    Z: Any, X: Any, metric: str | Callable[..., Any] = "euclidean", *, n_jobs: int | None = None, **options: Any
) -> float:
    """The correlation, over all pairs of rows, between their distance and the height at which a tree joins them.

    This is the first result of SciPy's ``cophenet(Z, pdist(X))``, from one pass over the pairs and without either
    matrix. If all distances or all heights are equal it is NaN, with a warning.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        A linkage matrix.
    X, metric, n_jobs, **options
        As in :func:`linkage`.

    Examples
    --------
    >>> from gpuclust.hierarchy import cophenetic_correlation, linkage
    >>> X = [[0], [1], [3], [7], [15]]
    >>> round(cophenetic_correlation(linkage(X, "average"), X), 3)
    0.922
    """
    with arrays_for(X, Z, n_jobs=n_jobs) as arrays:
        (children, heights), source = read_tree(arrays, Z), read_source(arrays, X, metric, options)
        n = len(source)
        if len(heights) != n - 1:
            raise ValueError(f"Z is a tree of {len(heights) + 1} rows, but X has {n}.")
        if n > 2 and heights.min() < heights.max():
            starts, sizes = sequential.dendrogram.leaf_layout(children)
            shares = sizes[children].prod(axis=1) / (n * (n - 1) / 2)  # of the pairs, which each merge joins
            heights = (heights - heights.min()) / np.ptp(heights)
            heights -= (shares * heights).sum()
            order, ranks = np.argsort(starts[:n]), np.argsort(starts[children[:, 1]])
            space = source.space().take(arrays.asarray(order))
            variance, covariance = space.cophenetic_moments(ranks, heights[ranks])
            if variance > 0:
                return min(max(covariance / math.sqrt(variance * (shares * heights**2).sum()), -1.0), 1.0)
    warn("The cophenetic correlation is undefined, because all distances or all heights are equal.", RuntimeWarning)
    return math.nan
