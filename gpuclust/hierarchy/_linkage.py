"""The public functions that build a tree."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import optimal_leaf_ordering
from scipy.spatial.distance import squareform

from gpuclust._engine import sequential
from gpuclust._input import Arrays, Source, arrays_for, check_flag, in_callers_type, read_weights
from gpuclust._input.chunked import gathered
from gpuclust._input.metrics import resolve
from gpuclust.hierarchy._diana import divide_all
from gpuclust.hierarchy._merges import all_merges, builder_for


def read_source(arrays: Arrays, X: Any, metric: Any, options: dict[str, Any]) -> Source:
    """As in SciPy, a 1-D input is a condensed matrix whatever the metric."""
    X = gathered(X, "X")
    shape = X.shape if hasattr(X, "shape") else np.asarray(X, dtype=object).shape
    if shape == (0,):
        raise ValueError("X is empty.")
    if len(shape) == 1 and not callable(metric):
        resolve(metric, options)  # a misspelt argument must not pass unnoticed
    source = Source(arrays, X, "precomputed") if len(shape) == 1 else Source(arrays, X, metric, options)
    source.warn_if_distances()
    return source


@in_callers_type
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
        Swap children so that neighbouring leaves are as close as can be. This step is SciPy's: it runs on the host,
        stores the distance matrix, and takes up to cubic time.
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
        weights = read_weights(arrays, sample_weight, len(source), whole=False)
        # The matrix comes first, since it may be refused.
        matrix = source.space().distances() if check_flag("optimal_ordering", optimal_ordering) else None
        Z = sequential.dendrogram.linkage_matrix(*all_merges(source, weights, build))
        if matrix is not None and len(Z):
            Z = optimal_leaf_ordering(Z, squareform(arrays.to_host(matrix), checks=False))
        return arrays.asarray(Z)


@in_callers_type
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
        weights = read_weights(arrays, sample_weight, len(source), whole=True)
        return arrays.asarray(sequential.dendrogram.linkage_matrix(*all_merges(source, weights, divide_all)))


@in_callers_type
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
        lower, higher, lengths = all_merges(source, None, builder_for("method", "single", source))
        return arrays.asarray(np.column_stack([lower, higher])), arrays.asarray(
            lengths.astype(source.dtype, copy=False)
        )
