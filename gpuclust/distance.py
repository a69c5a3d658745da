"""Distances and nearest neighbours under any metric."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpuclust._input import Source, arrays_for, check_integer, public_call

__all__ = ["nearest_neighbors", "pairwise_distances"]


@public_call
def pairwise_distances(
    X: Any, Y: Any = None, metric: str | Callable[..., Any] = "euclidean", *, n_jobs: int | None = None, **options: Any
) -> Any:
    """The matrix of distances from the rows of X to the rows of Y.

    Parameters
    ----------
    X : array or sparse matrix of shape (n, d)
        With ``metric="precomputed"``, a square or condensed matrix, or (n, m) if Y is given.
    Y : array or sparse matrix of shape (m, d), optional
        By default X itself, and then the diagonal is exactly zero.
    metric : str or callable
        Any metric of ``scipy.spatial.distance``, one of scikit-learn's aliases, ``"gower"``, ``"haversine"``,
        ``"nan_euclidean"``, ``"periodic"``, ``"spearman"``, ``"precomputed"``, or a symmetric function of two rows.
    n_jobs : int, optional
        CPU threads; by default all.
    **options
        The metric's own: ``w``, ``p``, ``V`` or ``VI``; Gower's ``types`` and ``weights``; haversine's ``degrees``
        and ``radius``; ``period``; or those of a callable.

    Returns
    -------
    array of shape (n, m)
        Of the input's type and on its device; float32 for float32 input and float64 otherwise.

    Raises
    ------
    MemoryError
        At once, if the result cannot fit.

    Examples
    --------
    >>> from gpuclust.distance import pairwise_distances
    >>> pairwise_distances([[0, 0], [3, 4]], [[0, 4]], metric="manhattan").tolist()
    [[4.0], [3.0]]
    """
    with arrays_for(X, Y, n_jobs=n_jobs) as arrays:
        rows, columns = Source(arrays, X, metric, options, Y=Y, directed=True).spaces(undefined=True)
        return rows.distances(columns)


@public_call
def nearest_neighbors(
    X: Any,
    Y: Any = None,
    *,
    n_neighbors: int,
    metric: str | Callable[..., Any] = "euclidean",
    n_jobs: int | None = None,
    **options: Any,
) -> tuple[Any, Any]:
    """For each row of X, exactly the ``n_neighbors`` nearest rows of Y.

    Parameters
    ----------
    X : array or sparse matrix of shape (n, d)
    Y : array or sparse matrix of shape (m, d), optional
        By default the *other* rows of X, as in scikit-learn's ``kneighbors()``. Pass X again to let a row find itself.
    n_neighbors : int
    metric, n_jobs, **options
        As in :func:`pairwise_distances`.

    Returns
    -------
    distances, indices : arrays of shape (n, n_neighbors)
        Nearest first; of equally distant rows, the lower index first.

    Examples
    --------
    >>> from gpuclust.distance import nearest_neighbors
    >>> distances, indices = nearest_neighbors([[0], [1], [5]], n_neighbors=1)
    >>> distances.tolist(), indices.tolist()
    ([[1.0], [1.0], [4.0]], [[1], [0], [1]])
    """
    with arrays_for(X, Y, n_jobs=n_jobs) as arrays:
        source = Source(arrays, X, metric, options, Y=Y, directed=True)
        limit = "the other rows of X" if Y is None else "the rows of Y"
        k = check_integer("n_neighbors", n_neighbors, 1, source.lengths[-1] - (Y is None), limit)
        rows, columns = source.spaces()
        return rows.k_nearest(k, columns)
