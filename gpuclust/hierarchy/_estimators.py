"""``AgglomerativeClustering`` and ``DivisiveClustering``."""

from __future__ import annotations

import heapq
import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import array_api_compat
import numpy as np
from scipy.sparse.csgraph import connected_components

from gpuclust._estimator import Clusterer
from gpuclust._input import (
    Arrays,
    Source,
    arrays_for,
    arrays_holding,
    check_flag,
    check_integer,
    check_radius,
    on_host,
    public_call,
)
from gpuclust._input.weighted_rows import WeightedRows
from gpuclust._space.linkage import Merges, flat_labels, linkage_matrix
from gpuclust.hierarchy._connectivity import merge_connected, read_graph
from gpuclust.hierarchy._diana import divide_all
from gpuclust.hierarchy._merges import CENTRE_METHODS, all_merges, builder_for, coefficient
from gpuclust.hierarchy._tree import without_small_clusters


class _TreeClusterer(Clusterer):
    """A model that keeps a tree, and labels the rows by a cut through it."""

    n_clusters: int | None
    distance_threshold: float | None
    min_size: int
    _most_clusters: int
    _weights: np.ndarray | None

    @public_call(lazy=True)
    def predict(self, X: Any) -> Any:
        """The label of the nearest fitted row. With ``metric="precomputed"``, X holds the distances to those rows."""
        self._check_fitted()
        return self._nearest_fitted(X, self.labels_, self._kept)

    @public_call
    def cut(
        self,
        n_clusters: int | None = None,
        *,
        distance_threshold: float | None = None,
        min_size: int | None = None,
        inplace: bool = False,
    ) -> Any:
        """The labels for another count, threshold or least size, without computing a distance again.

        ``min_size`` is by default the model's own. Given alone, it applies to the model's own count or threshold. With
        ``inplace=True`` the model becomes what a fit with these parameters would give.
        """
        self._check_fitted()
        if min_size is None:
            min_size = self.min_size
        elif n_clusters is None and distance_threshold is None:
            n_clusters = self.n_clusters
            distance_threshold = self.distance_threshold
        with arrays_holding(self._tree) as arrays:
            Z = arrays.to_host(self._tree)
            _check_cut(n_clusters, distance_threshold, min_size, self._n_kept(Z))
            count = self._count(Z, n_clusters, distance_threshold)
            if count > self._most_clusters:
                raise ValueError(
                    f"The fit stopped at {self._most_clusters} clusters. For more, fit with compute_full_tree=True."
                )
            labels, n_found = self._labels(arrays, Z, count, min_size)
        if inplace:
            self.labels_ = labels
            self.n_clusters_ = n_found
            self.n_clusters = n_clusters
            self.distance_threshold = distance_threshold
            self.min_size = min_size
        return labels

    def _migrate(self, format: int) -> None:
        super()._migrate(format)
        self.min_size = 1
        if hasattr(self, "_tree"):
            self._weights = None

    def _n_kept(self, Z: np.ndarray) -> int:
        return len(Z) + 1 if self._kept is None else self._kept.shape[0]

    def _count(self, Z: np.ndarray, n_clusters: int | None, threshold: float | None) -> int:
        if n_clusters is not None:
            return int(n_clusters)
        return min(int(np.count_nonzero(Z[:, 2] >= threshold)) + 1, self._n_kept(Z))

    def _labels(self, arrays: Arrays, Z: np.ndarray, count: int, min_size: int) -> tuple[Any, int]:
        """Returns the labels of a cut into ``count`` clusters, and how many of those are large enough."""
        labels = without_small_clusters(_labels_as_in_scikit_learn(Z, count), min_size, self._weights)
        return arrays.asarray(labels), int(labels.max()) + 1

    def _store(self, rows: WeightedRows, weights: Any, merges: Merges, *, full: bool = True) -> None:
        Z = linkage_matrix(*merges)
        self._tree = rows.arrays.asarray(Z)
        self._kept = rows.kept
        self._weights = None if weights is None else np.array(on_host(weights))
        count = self._count(Z, self.n_clusters, self.distance_threshold)
        self._most_clusters = len(Z) + 1 if full else count
        self.labels_, self.n_clusters_ = self._labels(rows.arrays, Z, count, self.min_size)
        self.linkage_matrix_ = self._tree if full else None
        self.coefficient_ = coefficient(merges, self._weights) if full else None


def _labels_as_in_scikit_learn(Z: np.ndarray, count: int) -> np.ndarray:
    """Numbers the clusters by their place in a heap, of which the latest cluster is split each time."""
    children = Z[:, :2].astype(np.int64)
    negated_ids = [-2 * len(Z)]
    for left, right in children[::-1][: count - 1].tolist():
        heapq.heappush(negated_ids, -left)
        heapq.heappushpop(negated_ids, -right)
    applied = np.arange(len(Z)) <= len(Z) - count
    return flat_labels(children, applied, [-negated for negated in negated_ids])


def _check_cut(n_clusters: Any, threshold: Any, min_size: Any, n_kept: int) -> None:
    if (n_clusters is None) == (threshold is None):
        raise ValueError("Exactly one of n_clusters and distance_threshold has to be set, and the other None.")
    if n_clusters is None:
        check_radius("distance_threshold", threshold)
    else:
        check_integer("n_clusters", n_clusters, 1, n_kept, f"n_samples={n_kept}")
    check_integer("min_size", min_size, 1)


class AgglomerativeClustering(_TreeClusterer):
    """Merges the two closest clusters again and again. Exact, in linear memory, and in place of scikit-learn's.

    Parameters
    ----------
    n_clusters : int or None
        None if ``distance_threshold`` is set.
    metric : str or callable
        Any metric of :func:`gpuclust.distance.pairwise_distances`. A callable that can be called with one argument
        is, as in scikit-learn, a function from X to its distance matrix.
    memory, compute_full_tree, compute_distances
        Accepted but not needed: the whole tree is always kept, with its heights, and :meth:`cut` reuses it.
    connectivity : array or sparse matrix of shape (n, n), or a function of X that returns one, optional
        Only clusters with a non-zero entry between them may merge. Single, complete, average and weighted linkage then
        measure along those edges alone, and heights may fall. If the graph is in pieces, those merge last.
    linkage : {"ward", "complete", "average", "single", "weighted", "centroid", "median"}
        As in :func:`gpuclust.hierarchy.linkage`.
    distance_threshold : float, optional
        There is one cluster more than there are merges at this height or above.
    min_size : int
        After the cut, the rows of each cluster smaller than this get the label -1. A row counts as its weight.
    metric_params : dict, optional
        The metric's options.
    n_jobs : int, optional
        CPU threads; by default all.
    verbose : int
        If not 0, show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n,)
    n_clusters_, n_leaves_, n_connected_components_ : int
    linkage_matrix_ : array of shape (n - 1, 4)
        The tree in SciPy's form.
    children_, distances_ : arrays of shape (n - 1, 2) and (n - 1,)
        Its first two columns, and its third.
    coefficient_ : float
        The mean over the rows of 1 - (the height at which the row first joins) / (the greatest height). Near 1, the
        clusters are clear. NaN if all heights are 0.

    Examples
    --------
    >>> from gpuclust import AgglomerativeClustering
    >>> model = AgglomerativeClustering(2, linkage="complete").fit([[0], [1], [3], [7], [15]])
    >>> model.labels_.tolist(), model.cut(3).tolist(), round(model.coefficient_, 2)
    ([0, 0, 0, 0, 1], [0, 0, 0, 2, 1], 0.64)
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str | Callable[..., Any] = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: str | bool = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        min_size: int = 1,
        compute_distances: bool = False,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.min_size = min_size
        self.compute_distances = compute_distances
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    @public_call
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Build the tree of the rows of X. The fitted arrays are on X's device.

        ``sample_weight`` is as in :func:`gpuclust.hierarchy.linkage`. ``y`` is ignored.
        """
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            source = self._read(arrays, X)
            build = builder_for("linkage", self.linkage, source)
            weights = source.fit_weights(sample_weight, whole=False)
            rows = WeightedRows.of(arrays, len(source), weights)
            _check_cut(self.n_clusters, self.distance_threshold, self.min_size, rows.n_kept)
            self.n_connected_components_ = 1
            if self.connectivity is not None:
                graph = self._graph(source, rows)
                self.n_connected_components_ = connected_components(graph, directed=False, return_labels=False)
                build = partial(merge_connected, method=self.linkage, graph=graph)
            # Under a graph, equal rows can have different neighbours, so they are not collapsed.
            merges = all_merges(self._measured(source), weights, build, collapse=self.connectivity is None)
            self._store(rows, weights, merges)
            self.children_ = arrays.xp.astype(self._tree[:, :2], arrays.xp.int64)
            self.distances_ = arrays.xp.asarray(self._tree[:, 2], copy=True)
            self.n_leaves_ = len(source)
            self._remember(X, source)
        return self

    def _measured(self, source: Source) -> Source:
        """Returns the source itself, or its matrix if the metric is a function of the whole table."""
        options = self.metric_params or {}
        if not _takes_a_table(self.metric, options):
            return source
        arrays = source.arrays
        matrix = Source(arrays, self.metric(arrays.for_callback(source.rows()), **options), "precomputed")
        if len(matrix) != len(source):
            raise ValueError(f"The metric callable gave the distances of {len(matrix)} rows, not {len(source)}.")
        return matrix

    def _metric_of_two_rows(self) -> Any:
        of_table = _takes_a_table(self._metric, self._metric_params)
        return partial(_of_two_rows, self._metric) if of_table else self._metric

    def _graph(self, source: Source, rows: WeightedRows) -> Any:
        """Returns the connectivity among the kept rows."""
        if self.linkage in CENTRE_METHODS and source.metric == "precomputed":
            raise ValueError(f"linkage={self.linkage!r} with connectivity needs rows, not metric='precomputed'.")
        given = self.connectivity
        if callable(given):
            table = source.space().distances() if source.metric == "precomputed" else source.rows()
            given = given(source.arrays.for_callback(table))
        graph = read_graph(given, len(source))
        if rows.kept is None:
            return graph
        kept = source.arrays.to_host(rows.kept)
        return graph[kept][:, kept]


def _takes_a_table(metric: Any, options: dict[str, Any]) -> bool:
    """Says whether the metric is a function that names one argument and needs no second."""
    try:
        first, *_ = inspect.signature(metric).bind("table", **options).arguments.values()
    except (TypeError, ValueError):
        return False
    return first == "table"  # A parameter *args would hold it in a tuple.


def _of_two_rows(function: Callable[..., Any], u: Any, v: Any, **options: Any) -> Any:
    return function(array_api_compat.array_namespace(u).stack([u, v]), **options)[0, 1]


class DivisiveClustering(_TreeClusterer):
    """DIANA: splits the widest cluster again and again, as R's ``cluster::diana`` does. Exact, in linear memory.

    Parameters
    ----------
    n_clusters : int or None
        None if ``distance_threshold`` is set.
    distance_threshold : float, optional
        Every cluster at least this wide is split.
    min_size : int
        After the cut, the rows of each cluster smaller than this get the label -1. A row counts as its weight.
    compute_full_tree : bool
        If False, stop at the clusters asked for. :meth:`cut` can then give fewer clusters, but not more.
    metric : str or callable
        Any metric of :func:`gpuclust.distance.pairwise_distances`.
    metric_params : dict, optional
        The metric's options.
    n_jobs : int, optional
        CPU threads; by default all.
    verbose : int
        If not 0, show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n,)
    n_clusters_ : int
    linkage_matrix_ : array of shape (n - 1, 4), or None without the full tree
        As from :func:`gpuclust.hierarchy.diana`.
    coefficient_ : float, or None without the full tree
        The mean over the rows of 1 - (the diameter of the last cluster it split from) / (the diameter of all rows).

    Examples
    --------
    >>> from gpuclust import DivisiveClustering
    >>> model = DivisiveClustering(3).fit([[0], [1], [3], [7], [15]])
    >>> model.labels_.tolist(), model.predict([[8]]).tolist(), round(model.coefficient_, 2)
    ([0, 0, 0, 2, 1], [2], 0.64)
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        distance_threshold: float | None = None,
        min_size: int = 1,
        compute_full_tree: bool = True,
        metric: str | Callable[..., Any] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.distance_threshold = distance_threshold
        self.min_size = min_size
        self.compute_full_tree = compute_full_tree
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    @public_call
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Split the rows of X. The fitted arrays are on X's device.

        ``sample_weight`` holds whole numbers, which stand for repeated rows. ``y`` is ignored.
        """
        full = check_flag("compute_full_tree", self.compute_full_tree)
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            source = self._read(arrays, X)
            weights = source.fit_weights(sample_weight, whole=True)
            rows = WeightedRows.of(arrays, len(source), weights)
            _check_cut(self.n_clusters, self.distance_threshold, self.min_size, rows.n_kept)
            stopping_early = partial(
                divide_all, n_clusters=self.n_clusters or math.inf, threshold=self.distance_threshold or 0
            )
            merges = all_merges(source, weights, divide_all if full else stopping_early)
            self._store(rows, weights, merges, full=full)
            self._remember(X, source)
        return self
