"""The internal indices, as users call them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from gpuclust._input import Source, arrays_for, check_choice, check_flag, public_call
from gpuclust.metrics._centroids import Centroids
from gpuclust.metrics._dbcv import dbcv as dbcv_of
from gpuclust.metrics._mean_distances import MeanDistances, largest_mean_spread, mean_distances, silhouettes
from gpuclust.metrics._partition import Partition, ratio, read_partition


@public_call
def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str | Callable[..., Any] = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    sample_weight: Any = None,
    noise: str | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> float:
    """The mean of :func:`silhouette_samples` over the rows: from -1 to 1, and higher is better.

    Parameters
    ----------
    X : array of shape (n, d)
        With ``metric="precomputed"``, a square or condensed matrix. It may be non-symmetric: entry (i, j) is then the
        distance from row i to member j.
    labels : array of shape (n,)
        Whole numbers or strings, in 2 to n - 1 clusters.
    metric : str or callable
        Any metric of :func:`gpuclust.distance.pairwise_distances`.
    sample_size : int, optional
        Score only this many random rows, among themselves; they keep their weights. By default the score is exact.
    random_state : int or numpy.random.RandomState, optional
        Draws the same sample as scikit-learn.
    sample_weight : array of shape (n,), optional
        Whole numbers, which stand for repeated rows.
    noise : {"drop", "cluster"}, optional
        Leave out the rows labelled -1, or score them as one cluster. By default the latter, with a warning.
    n_jobs : int, optional
        CPU threads; by default all.
    **options
        The metric's own.

    Examples
    --------
    >>> from gpuclust.metrics import silhouette_score
    >>> round(silhouette_score([[0], [1], [4], [5], [11], [13]], [0, 0, 1, 1, 2, 2]), 4)
    0.7402
    """
    with arrays_for(X, n_jobs=n_jobs) as arrays:
        source = Source(arrays, X, metric, options, directed=True, bad_rows=True)
        partition = read_partition(
            source, labels, sample_weight, noise, sample_size=sample_size, random_state=random_state
        )
        return _mean_silhouette(partition, mean_distances(partition))


@public_call
def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: str | Callable[..., Any] = "euclidean",
    sample_weight: Any = None,
    noise: str | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Any:
    """Per row, ``(b - a) / max(a, b)``, on X's device and in its precision.

    a is the mean distance to the other rows of its cluster, and b the smallest mean distance to another cluster. A
    row alone in its cluster scores 0; dropped noise and rows of weight 0 get NaN. The parameters are those of
    :func:`silhouette_score`.

    Examples
    --------
    >>> from gpuclust.metrics import silhouette_samples
    >>> silhouette_samples([[0], [2], [9]], [0, 0, 1]).round(3).tolist()
    [0.778, 0.714, 0.0]
    """
    with arrays_for(X, n_jobs=n_jobs) as arrays:
        source = Source(arrays, X, metric, options, directed=True, bad_rows=True)
        partition = read_partition(source, labels, sample_weight, noise)
        values = silhouettes(partition, mean_distances(partition))
        if partition.rows is not None:
            values = arrays.put(arrays.full(len(source), math.nan), partition.rows, values)
        return arrays.xp.astype(values, getattr(arrays.xp, source.dtype.name))


@public_call
def calinski_harabasz_score(X: Any, labels: Any, *, sample_weight: Any = None, noise: str | None = None) -> float:
    """The variance between clusters over that within them, each per degree of freedom; higher is better.

    Euclidean. Distinct clusters without spread give inf. The parameters are those of :func:`silhouette_score`.

    Examples
    --------
    >>> from gpuclust.metrics import calinski_harabasz_score
    >>> calinski_harabasz_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    50.0
    """
    with arrays_for(X) as arrays:
        return Centroids(
            read_partition(Source(arrays, X, bad_rows=True), labels, sample_weight, noise)
        ).calinski_harabasz()


@public_call
def davies_bouldin_score(X: Any, labels: Any, *, sample_weight: Any = None, noise: str | None = None) -> float:
    """The mean over clusters of the worst ratio of two spreads to the gap between the centroids; lower is better.

    Euclidean; a spread is the mean distance to the centroid. Spread clusters that share a centroid give inf. The
    parameters are those of :func:`silhouette_score`, but weights may be fractions.

    Examples
    --------
    >>> from gpuclust.metrics import davies_bouldin_score
    >>> davies_bouldin_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    0.2
    """
    with arrays_for(X) as arrays:
        partition = read_partition(Source(arrays, X, bad_rows=True), labels, sample_weight, noise, whole_weights=False)
        return Centroids(partition).davies_bouldin()


@public_call
def inertia(X: Any, labels: Any, *, sample_weight: Any = None, noise: str | None = None) -> float:
    """The sum of squared Euclidean distances from the rows to the centroid of their cluster.

    The parameters are those of :func:`silhouette_score`, but weights may be fractions and any cluster count will do.

    Examples
    --------
    >>> from gpuclust.metrics import inertia
    >>> inertia([[0], [2], [10], [12]], [0, 0, 1, 1])
    4.0
    """
    with arrays_for(X) as arrays:
        partition = read_partition(
            Source(arrays, X, bad_rows=True), labels, sample_weight, noise, whole_weights=False, any_count=True
        )
        return Centroids(partition).inertia()


@public_call
def dunn_score(
    X: Any,
    labels: Any,
    *,
    variant: str = "extreme",
    metric: str | Callable[..., Any] = "euclidean",
    sample_weight: Any = None,
    noise: str | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> float:
    """The smallest separation of two clusters over the largest spread of one; higher is better.

    Parameters
    ----------
    variant : {"extreme", "average", "centroid"}
        The closest pair across clusters over the largest diameter; the smallest mean distance across clusters over
        the largest mean distance within one; or the closest centroids over the largest diameter (Euclidean only).
    X, labels, metric, sample_weight, noise, n_jobs, **options
        As in :func:`silhouette_score`, but a precomputed matrix must be symmetric.

    Examples
    --------
    >>> from gpuclust.metrics import dunn_score
    >>> dunn_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    4.0
    """
    check_choice("variant", variant, ("extreme", "average", "centroid"))
    with arrays_for(X, n_jobs=n_jobs) as arrays:
        source = Source(arrays, X, metric, options, bad_rows=True)
        if variant == "centroid" and source.metric != "euclidean":
            raise ValueError(f"variant='centroid' needs the Euclidean metric; got metric={metric!r}.")
        partition = read_partition(source, labels, sample_weight, noise, without_gaps=True)
        if variant == "average":
            return _average_dunn(partition, mean_distances(partition, separation=True))
        space = partition.space
        gap = space.closest_across(partition.labels) if variant == "extreme" else Centroids(partition).smallest_gap()
        return ratio(gap, space.largest_diameter(partition.labels, partition.n_clusters), "Dunn index")


@public_call
def evaluate(
    X: Any,
    labels: Any,
    *,
    metric: str | Callable[..., Any] = "euclidean",
    dbcv: bool = True,
    sample_weight: Any = None,
    noise: str | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> dict[str, float]:
    """Every internal index at once, sharing the passes over the data.

    Parameters
    ----------
    dbcv : bool
        Whether to include :func:`dbcv_score`, which takes about as long as all the others together.
    X, labels, metric, sample_weight, noise, n_jobs, **options
        As in :func:`dunn_score`.

    Returns
    -------
    dict
        ``silhouette``, ``dunn`` and ``dunn_average``, and under the Euclidean metric also ``dunn_centroid``,
        ``calinski_harabasz``, ``davies_bouldin`` and ``inertia``. ``dbcv`` is there unless X is a precomputed matrix.
        It always takes -1 for noise, and is NaN unless two clusters have several rows.

    Examples
    --------
    >>> from gpuclust.metrics import evaluate
    >>> scores = evaluate([[0], [2], [10], [12]], [0, 0, 1, 1])
    >>> scores["dunn_average"], scores["inertia"]
    (5.0, 4.0)
    """
    check_flag("dbcv", dbcv)
    with arrays_for(X, n_jobs=n_jobs) as arrays:
        source = Source(arrays, X, metric, options, bad_rows=True)
        partition = read_partition(source, labels, sample_weight, noise)
        means = mean_distances(partition, separation=True)
        scores = {"silhouette": _mean_silhouette(partition, means)}
        if source.rows_of_gaps is not None:
            partition = read_partition(source, labels, sample_weight, noise or "cluster", without_gaps=True)
            means = mean_distances(partition, separation=True)
        diameter = partition.space.largest_diameter(partition.labels, partition.n_clusters)
        scores["dunn"] = ratio(partition.space.closest_across(partition.labels), diameter, "Dunn index")
        scores["dunn_average"] = _average_dunn(partition, means)
        if source.metric == "euclidean":
            centroids = Centroids(partition)
            scores["dunn_centroid"] = ratio(centroids.smallest_gap(), diameter, "Dunn index")
            scores["calinski_harabasz"] = centroids.calinski_harabasz()
            scores["davies_bouldin"] = centroids.davies_bouldin()
            scores["inertia"] = centroids.inertia()
        if dbcv and source.metric != "precomputed":
            scores["dbcv"] = dbcv_of(source, labels, sample_weight)[0]
        return scores


def _mean_silhouette(partition: Partition, means: MeanDistances) -> float:
    return partition.weighted_sum(silhouettes(partition, means)) / partition.total


def _average_dunn(partition: Partition, means: MeanDistances) -> float:
    return ratio(means.separation, largest_mean_spread(partition, means), "Dunn index")
