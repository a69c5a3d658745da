"""The order of a tree's leaves in which neighbours are closest (Bar-Joseph, Gifford and Jaakkola, 2001)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._input import Source, arrays_for, arrays_holding, public_call
from gpuclust._space.linkage import leaf_layout, optimal_children
from gpuclust.hierarchy._reading import read_source, read_tree


@public_call
def optimal_leaf_ordering(
    Z: Any, X: Any, metric: str | Callable[..., Any] = "euclidean", *, n_jobs: int | None = None, **options: Any
) -> Any:
    """The same tree, with children swapped so that the distances between neighbouring leaves have the least total.

    This is the exact method of Bar-Joseph, Gifford and Jaakkola (2001). Unlike the rest of this package it keeps two
    n x n matrices on the host, and its time is up to cubic in the number of rows.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        A linkage matrix.
    X, metric, n_jobs, **options
        As in :func:`linkage`.

    Returns
    -------
    float64 array of shape (n - 1, 4)
        On X's device. ``scipy.cluster.hierarchy.leaves_list`` gives its leaves in order.

    Examples
    --------
    >>> from scipy.cluster.hierarchy import leaves_list
    >>> from gpuclust.hierarchy import linkage, optimal_leaf_ordering
    >>> X = [[1], [5], [0], [3]]
    >>> leaves_list(optimal_leaf_ordering(linkage(X, "complete"), X)).tolist()
    [2, 0, 3, 1]
    """
    with arrays_for(X, Z, n_jobs=n_jobs) as arrays:
        source = read_source(arrays, X, metric, options)
        children, heights = read_tree(arrays, Z, len(source))
        require_leaf_order(source)
        sizes = leaf_layout(children)[1][len(source) :]
        return arrays.asarray(np.column_stack([order_leaves(source, children), heights, sizes]))


def require_leaf_order(source: Source) -> None:
    """Refuses at once if the distances and the float64 path lengths cannot both fit."""
    n = len(source)
    with arrays_holding() as host:
        way_out = "Leave the leaves in the tree's own order, or order fewer rows."
        host.backend.require(n * n * (source.dtype.itemsize + 8), f"Ordering the leaves of {n:,} rows", way_out)


def order_leaves(source: Source, children: np.ndarray) -> np.ndarray:
    """Returns the int64 children of each merge, swapped where that shortens the path through the leaves."""
    arrays = source.arrays
    starts, _ = leaf_layout(children)
    leaves = np.argsort(starts[: len(source)])
    space = source.space().unscaled().take(arrays.asarray(leaves))
    return optimal_children(children, arrays.to_host(space.distances()))
