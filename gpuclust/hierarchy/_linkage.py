"""The public functions that build a tree."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._input import Source, arrays_for, check_flag, public_call
from gpuclust._space.linkage import linkage_matrix
from gpuclust.hierarchy._diana import divide_all
from gpuclust.hierarchy._leaf_order import order_leaves, require_leaf_order
from gpuclust.hierarchy._merges import all_merges, builder_for
from gpuclust.hierarchy._reading import read_source


@public_call
def linkage(
    X: Any,
    method: str = "single",
    metric: str | Callable[..., Any] = "euclidean",
    optimal_ordering: bool = False,
    *,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Any:
    """Agglomerative clustering: merge the two closest clusters until one is left. Exact, in linear memory.

    Parameters
    ----------
    X : array of shape (n, d), or (n * (n - 1) / 2,)
        Rows, or a condensed distance matrix. A square matrix needs ``metric="precomputed"``.
    method : {"single", "complete", "average", "weighted", "ward", "centroid", "median"}
        As in ``scipy.cluster.hierarchy.linkage``. The last three need Euclidean distances, and take a matrix as such.
    metric : str or callable
        Any metric of :func:`gpuclust.distance.pairwise_distances`.
    optimal_ordering : bool
        Also apply :func:`optimal_leaf_ordering`, which needs memory for every pair of rows.
    sample_weight : array of shape (n,), optional
        A row counts as this many copies of itself, which matters to "average", "ward" and "centroid". Fractions are
        allowed. A row of weight 0 takes no part, and joins the nearest other row at height 0.
    n_jobs : int, optional
        CPU threads; by default all.
    **options
        The metric's own.

    Returns
    -------
    float64 array of shape (n - 1, 4)
        SciPy's linkage matrix, on X's device. Row r holds the two clusters that form cluster ``n + r``, the height of
        that merge, and the number of rows in it. Heights may fall under "centroid" and "median".

    Examples
    --------
    >>> from gpuclust.hierarchy import linkage
    >>> linkage([[0], [1], [3], [7]], "complete").tolist()
    [[0.0, 1.0, 1.0, 2.0], [2.0, 4.0, 3.0, 3.0], [3.0, 5.0, 7.0, 4.0]]
    """
    with arrays_for(X, n_jobs=n_jobs) as arrays:
        source = read_source(arrays, X, metric, options)
        build = builder_for("method", method, source)
        weights = source.fit_weights(sample_weight, whole=False)
        if check_flag("optimal_ordering", optimal_ordering):
            require_leaf_order(source)
        Z = linkage_matrix(*all_merges(source, weights, build))
        if optimal_ordering:
            Z[:, :2] = order_leaves(source, Z[:, :2].astype(np.int64))
        return arrays.asarray(Z)


@public_call
def diana(
    X: Any,
    metric: str | Callable[..., Any] = "euclidean",
    *,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Any:
    """Divisive clustering, as R's ``cluster::diana``: split the widest cluster until only single rows are left.

    :class:`gpuclust.DivisiveClustering` can stop early. Time is quadratic in the number of rows, and memory linear.

    Parameters
    ----------
    X, metric, n_jobs, **options
        As in :func:`linkage`.
    sample_weight : array of shape (n,), optional
        Whole numbers, which stand for repeated rows.

    Returns
    -------
    float64 array of shape (n - 1, 4)
        A linkage matrix with a row per split, by rising height. The height is the diameter of the cluster that split.

    Examples
    --------
    >>> from gpuclust.hierarchy import diana
    >>> diana([[0], [1], [3], [7], [15]])[:, 2].tolist()
    [1.0, 3.0, 7.0, 15.0]
    """
    with arrays_for(X, n_jobs=n_jobs) as arrays:
        source = read_source(arrays, X, metric, options)
        weights = source.fit_weights(sample_weight, whole=True)
        return arrays.asarray(linkage_matrix(*all_merges(source, weights, divide_all)))


@public_call
def minimum_spanning_tree(
    X: Any, metric: str | Callable[..., Any] = "euclidean", *, n_jobs: int | None = None, **options: Any
) -> tuple[Any, Any]:
    """The exact minimum spanning tree of the rows. Of equally long edges, the one with the lower ends is preferred.

    Parameters
    ----------
    X, metric, n_jobs, **options
        As in :func:`linkage`.

    Returns
    -------
    edges : int64 array of shape (n - 1, 2)
        The two rows of each edge, the lower one first. Shorter edges come first.
    lengths : array of shape (n - 1,)
        float32 for float32 input and float64 otherwise. Both results are on X's device.

    Examples
    --------
    >>> from gpuclust.hierarchy import minimum_spanning_tree
    >>> edges, lengths = minimum_spanning_tree([[7], [0], [3], [1]])
    >>> edges.tolist(), lengths.tolist()
    ([[1, 3], [2, 3], [0, 2]], [1.0, 2.0, 4.0])
    """
    with arrays_for(X, n_jobs=n_jobs) as arrays:
        source = read_source(arrays, X, metric, options)
        weights = source.fit_weights(None, whole=False)
        merges = all_merges(source, weights, builder_for("method", "single", source))
        edges = np.column_stack([merges.first, merges.second])
        lengths = merges.heights.astype(source.dtype, copy=False)
        if weights is not None:
            edges, lengths = _measured_again(source, edges)
        return arrays.asarray(edges), arrays.asarray(lengths)


def _measured_again(source: Source, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of gaps were joined to their nearest rows at height 0. This gives all edges their length and order."""
    arrays = source.arrays
    lower = edges.min(axis=1)
    higher = edges.max(axis=1)
    lengths = arrays.to_host(source.space().paired(arrays.asarray(lower), arrays.asarray(higher)))
    order = np.lexsort((higher, lower, lengths))
    return np.column_stack([lower, higher])[order], lengths[order]
