"""Density-based clustering validation (Moulavi, Jaskowiak, Campello, Zimek and Sander, 2014).

Each cluster gets a spanning tree under mutual reachability. Its *sparseness* is the longest edge between two inner
nodes of that tree, and its *separation* the shortest step from one of those nodes to an inner node of another cluster.
Time is quadratic in the size of each cluster, and memory is linear.

The paper leaves ties open, yet most edges tie at a core distance, and the choice among them decides which nodes are
inner. Here a tie goes to the edge whose ends are densest, so the order of the rows does not matter.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._input import Source, arrays_for, check_flag, check_integer, on_host, public_call, read_labels
from gpuclust._input.weighted_rows import WeightedRows
from gpuclust._space import Space


@public_call
def dbcv_score(
    X: Any,
    labels: Any,
    *,
    metric: str | Callable[..., Any] = "euclidean",
    per_cluster: bool = False,
    n_features: int | None = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Any:
    """How much sparser the gaps between clusters are than the clusters: from -1 to 1, and higher is better.

    Unlike the silhouette, it does not prefer round clusters. It is the mean over all rows of their cluster's score,
    where noise and a row alone in its cluster score 0. So calling many rows noise draws it towards 0.

    Parameters
    ----------
    X : array of shape (n, d)
        With ``metric="precomputed"``, a symmetric square or condensed matrix.
    labels : array of shape (n,)
        Any numbers or strings, with -1 for noise. Two clusters must have more than one row.
    metric : str or callable
        Any metric of :func:`gpuclust.distance.pairwise_distances`.
    per_cluster : bool
        Also return the score of each cluster.
    n_features : int, optional
        The dimension in which density is estimated; by default that of X. A precomputed matrix needs it.
    sample_weight : array of shape (n,), optional
        Whole numbers, which stand for repeated rows.
    n_jobs : int, optional
        CPU threads; by default all.
    **options
        The metric's own.

    Returns
    -------
    score : float
    cluster_scores : float64 array of shape (n_clusters,)
        Only with ``per_cluster=True``. Numbered clusters come in rising order, and others as they first appear. A
        cluster without weight has NaN.

    Examples
    --------
    >>> from gpuclust.metrics import dbcv_score
    >>> round(dbcv_score([[0], [1], [2], [10], [11], [12], [40]], [0, 0, 0, 1, 1, 1, -1]), 4)
    0.7429
    """
    check_flag("per_cluster", per_cluster)
    with arrays_for(X, n_jobs=n_jobs) as arrays:
        source = Source(arrays, X, metric, options, bad_rows=True)
        score, cluster_scores = dbcv(source, labels, sample_weight, n_features)
        if np.isnan(score):
            raise ValueError("labels must give at least 2 clusters of more than one row each, apart from the noise.")
        source.warn_if_distances()
        return (score, arrays.asarray(cluster_scores)) if per_cluster else score


def dbcv(source: Source, labels: Any, sample_weight: Any, n_features: int | None = None) -> tuple[float, np.ndarray]:
    """Returns the index and, on the host, each cluster's score. It is NaN unless two clusters have several rows."""
    arrays = source.arrays
    if n_features is None and source.metric == "precomputed":
        raise ValueError("n_features is needed with metric='precomputed': give the number of features of the rows.")
    n_features = source.n_features if n_features is None else check_integer("n_features", n_features, 1, 2**30, "2**30")
    sample_weight = source.without_bad_rows(labels, sample_weight)
    if source.bad_rows is not None:  # Their labels -2 and -3 are no clusters.
        labels = np.where(source.bad_rows < 0, -1, np.asarray(on_host(labels)).reshape(-1))
    codes, n_labels, noise = read_labels(arrays, labels, "labels", len(source))
    weighted = WeightedRows.of(arrays, len(source), source.fit_weights(sample_weight, whole=True))
    codes = on_host(weighted.select(codes))
    sizes = np.bincount(codes, on_host(weighted.weights), n_labels)
    is_cluster = np.arange(n_labels) != noise
    scored = np.flatnonzero(is_cluster & (sizes > 1))
    scores = np.where(sizes > 0, 0.0, np.nan)
    if len(scored) < 2:
        return np.nan, scores[is_cluster]

    space = weighted.space(source)
    numbers = np.full(n_labels, -1)
    numbers[scored] = np.arange(len(scored))
    rows, clusters, weights = _distinct_members(space, numbers.take(codes), weighted.weights)
    space = space.take(arrays.asarray(rows)).for_comparing_cores()
    sparseness, separation = _sparseness_and_separation(space, clusters, weights, n_features)
    scale = np.maximum(separation, sparseness)
    scores[scored] = np.divide(separation - sparseness, scale, out=np.zeros(len(scale)), where=scale > 0)
    return float(np.average(np.nan_to_num(scores), weights=sizes)), scores[is_cluster]


def _distinct_members(space: Space, clusters: np.ndarray, weights: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns on the host the rows that are nodes, sorted by cluster, and the cluster and the weight of each.

    Copies of a row within one cluster are one node. A row of cluster -1 is none.
    """
    rows = np.flatnonzero(clusters >= 0)
    copies = space.distinct()
    identities = rows if copies is None else on_host(copies[1]).take(rows)
    _, firsts, nodes = np.unique(clusters.take(rows) * len(space) + identities, return_index=True, return_inverse=True)
    totals = np.bincount(nodes, None if weights is None else on_host(weights).take(rows))
    rows = rows.take(firsts)
    return rows, clusters.take(rows), totals.astype(np.float64)


def _sparseness_and_separation(
    space: Space, clusters: np.ndarray, weights: np.ndarray, n_features: int
) -> tuple[np.ndarray, np.ndarray]:
    """A tree without inner nodes, or without edges between them, counts all it has."""
    on_device = space.arrays.asarray
    n_clusters = int(clusters[-1]) + 1
    cores = on_host(space.all_points_cores(on_device(clusters), on_device(weights), n_features))
    densest_first = np.lexsort((cores, clusters))  # The spanning trees give ties to the lower ends.
    space, cores = space.take(on_device(densest_first)), cores.take(densest_first)
    lower, higher, lengths = map(on_host, space.mutual_trees(on_device(cores), on_device(clusters)))

    is_inner = _or_all(np.bincount(np.append(lower, higher), minlength=len(cores)) > 1, clusters, n_clusters)
    owners = clusters.take(lower)
    is_counted = _or_all(is_inner.take(lower) & is_inner.take(higher), owners, n_clusters)
    sparseness = np.zeros(n_clusters)
    np.maximum.at(sparseness, owners[is_counted], lengths[is_counted])

    inner = np.flatnonzero(is_inner)
    separation = space.take(on_device(inner)).separations(
        on_device(cores[inner]), on_device(clusters[inner]), n_clusters
    )
    return sparseness, on_host(separation)


def _or_all(flags: np.ndarray, clusters: np.ndarray, n_clusters: int) -> np.ndarray:
    """Returns the flags, except that a cluster in which none is set gets them all set."""
    return flags | (np.bincount(clusters[flags], minlength=n_clusters) == 0).take(clusters)
