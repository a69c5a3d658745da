"""Density-based clustering validation (Moulavi, Jaskowiak, Campello, Zimek and Sander, 2014).

Each cluster gets a spanning tree under mutual reachability. Its *sparseness* is the longest edge between two inner
nodes of that tree, and its *separation* the shortest step from one of those nodes to an inner node of another cluster.
Time is quadratic in the size of each cluster, and memory is linear.

The paper leaves ties open, yet most edges tie at a core distance, and the choice among them decides which nodes are
inner. Here a tie goes to the edge whose ends are densest, so the order of the rows does not matter.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._input import Source, arrays_for, check_flag, check_integer, on_host, public_call, read_labels
from gpuclust._input.weighted_rows import DistinctRows, WeightedRows
from gpuclust._space import Space


class _InnerTree(NamedTuple):
    """The inner nodes of one cluster's tree, on the host."""

    rows: np.ndarray
    cores: np.ndarray
    sparseness: float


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
        source = Source(arrays, X, metric, options)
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
    codes, n_labels, noise = read_labels(arrays, labels, "labels", len(source))
    weighted = WeightedRows.of(arrays, len(source), source.fit_weights(sample_weight, whole=True))
    codes = on_host(weighted.select(codes))
    sizes = np.bincount(codes, on_host(weighted.weights), n_labels)
    is_cluster = np.arange(n_labels) != noise
    scored = np.flatnonzero(is_cluster & (sizes > 1))
    scores = np.where(sizes > 0, 0.0, np.nan)
    if len(scored) < 2:
        return np.nan, scores[is_cluster]

    space = weighted.space(source).for_comparing_cores()
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=n_labels))[:-1])
    trees = [
        _inner_tree(space, members[scored[number]], weighted.weights, n_features)
        for number in _progress.each(range(len(scored)), "clusters")
    ]
    sparseness = np.array([tree.sparseness for tree in trees])
    separation = _separations(space, trees)
    scale = np.maximum(separation, sparseness)
    scores[scored] = np.divide(separation - sparseness, scale, out=np.zeros(len(scale)), where=scale > 0)
    return float(np.average(np.nan_to_num(scores), weights=sizes)), scores[is_cluster]


def _inner_tree(space: Space, members: np.ndarray, weights: Any, n_features: int) -> _InnerTree:
    """Copies of a row are one node. A tree without inner nodes, or without edges between them, counts all it has."""
    arrays = space.arrays
    rows = arrays.asarray(members)
    distinct = DistinctRows.of(space.take(rows), None if weights is None else arrays.take(weights, rows))
    rows = on_host(distinct.select(rows))
    if len(rows) == 1:
        return _InnerTree(rows, np.zeros(1), 0.0)
    cores = on_host(distinct.space.all_points_cores(distinct.weights, n_features))
    densest_first = np.argsort(cores, kind="stable")  # The spanning tree gives ties to the lower ends.
    rows, cores = rows.take(densest_first), cores.take(densest_first)
    lower, higher, lengths = map(on_host, space.take(arrays.asarray(rows)).mutual_tree(arrays.asarray(cores)))
    is_inner = np.bincount(np.append(lower, higher)) > 1
    if not is_inner.any():
        is_inner[:] = True
    inner_lengths = lengths[is_inner.take(lower) & is_inner.take(higher)]
    return _InnerTree(rows[is_inner], cores[is_inner], float((inner_lengths if len(inner_lengths) else lengths).max()))


def _separations(space: Space, trees: list[_InnerTree]) -> np.ndarray:
    rows = np.concatenate([tree.rows for tree in trees])
    cores = np.concatenate([tree.cores for tree in trees])
    clusters = np.repeat(np.arange(len(trees)), [len(tree.rows) for tree in trees])
    rows, cores, clusters = map(space.arrays.asarray, (rows, cores, clusters))
    return on_host(space.take(rows).separations(cores, clusters, len(trees)))
