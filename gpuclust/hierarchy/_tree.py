"""The public functions that read a linkage matrix."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._input import arrays_for, arrays_holding, check_integer, check_radius, on_host, public_call, warn
from gpuclust._space.linkage import flat_labels, leaf_layout, subtree_heights
from gpuclust.hierarchy._reading import read_source, read_tree


@public_call
def cut(Z: Any, n_clusters: Any = None, height: Any = None, *, min_size: int = 1) -> Any:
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
    min_size : int
        After the cut, the rows of each smaller cluster get the label -1. Fewer than ``n_clusters`` may then remain.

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
    >>> cut(Z, height=2, min_size=2).tolist()
    [0, 0, -1, -1]
    """
    if (n_clusters is None) == (height is None):
        raise ValueError("Give exactly one of n_clusters and height.")
    check_integer("min_size", min_size, 1)
    with arrays_holding(Z) as arrays, arrays_holding() as host:
        children, heights = read_tree(arrays, Z, infinite=True)
        n = len(heights) + 1
        given = np.asarray(on_host(n_clusters if height is None else height), dtype=object)
        values = given.tolist() if given.ndim else [given.item()]
        # Either kind of cut makes the merges whose level is within a limit.
        limits: list[float]
        if height is None:
            levels = np.arange(1.0, n)
            limits = [n - check_integer("n_clusters", k, 1, n, "the rows in the tree") for k in values]
        else:
            levels = subtree_heights(children, heights)
            limits = [check_radius("height", value) for value in values]
        host.backend.require(8 * n * len(limits), f"Cutting {n:,} rows {len(limits):,} ways", "Ask for fewer cuts.")
        labels = np.empty((n, len(limits)), np.int64)
        for column, limit in enumerate(limits):
            labels[:, column] = without_small_clusters(flat_labels(children, levels <= limit), min_size)
        return arrays.asarray(labels if given.ndim else labels[:, 0])


def without_small_clusters(labels: np.ndarray, min_size: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Labels the rows of small clusters -1, and numbers the other clusters again in the same order."""
    if min_size == 1:
        return labels
    # The allowance lets twenty weights of 0.1 reach 2, in whichever order they are added.
    stays = np.bincount(labels, weights) >= min_size * (1 - 1e-12)
    return np.where(stays, np.cumsum(stays) - 1, -1)[labels]


@public_call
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
        source = read_source(arrays, X, metric, options)
        n = len(source)
        children, heights = read_tree(arrays, Z, n)
        if n > 2 and heights.min() < heights.max():
            starts, sizes = leaf_layout(children)
            shares_of_pairs = sizes[children].prod(axis=1) / (n * (n - 1) / 2)
            heights = (heights - heights.min()) / np.ptp(heights)
            heights -= (shares_of_pairs * heights).sum()
            height_variance = (shares_of_pairs * heights**2).sum()
            leaves = np.argsort(starts[:n])
            merges_between_leaves = np.argsort(starts[children[:, 1]])
            space = source.space().take(arrays.asarray(leaves))
            variance, covariance = space.cophenetic_moments(merges_between_leaves, heights[merges_between_leaves])
            if variance > 0:
                return min(max(covariance / math.sqrt(variance * height_variance), -1.0), 1.0)
    warn("The cophenetic correlation is undefined, because all distances or all heights are equal.", RuntimeWarning)
    return math.nan
