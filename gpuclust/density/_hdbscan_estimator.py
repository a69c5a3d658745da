"""The ``HDBSCAN`` estimator: its parameters, its fit, and other cuts of the fitted hierarchy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from gpuclust._input import (
    Arrays,
    Source,
    arrays_for,
    canonical_name,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_radius,
    on_host,
    public_call,
)
from gpuclust._input.weighted_rows import WeightedRows
from gpuclust.density import _hdbscan_centers
from gpuclust.density._hdbscan import (
    FlatClustering,
    Selection,
    clusters_below,
    hierarchy_of,
    items_of,
    select_clusters,
)
from gpuclust.density._hdbscan_reader import HierarchyReader, mark_bad_rows

MAX_COUNT = 2**62
"""This is above any total weight, and fits an int64."""


class HDBSCAN(HierarchyReader):
    """Density clustering without a radius: the clusters that last longest as the radius of DBSCAN shrinks.

    The result is exact, the order of the rows changes no cluster, and memory is linear in the number of rows. The
    parameters are those of :class:`sklearn.cluster.HDBSCAN`.

    Parameters
    ----------
    min_cluster_size : int
        Smaller groups are rows that leave a cluster, and not clusters of their own.
    min_samples : int, optional
        A row's core distance is the radius that holds this many rows, itself included. By default ``min_cluster_size``.
    cluster_selection_epsilon : float
        Clusters that split below this distance stay together.
    max_cluster_size : int, optional
        ``"eom"`` selects no larger cluster, though ``cluster_selection_epsilon`` may then join some.
    metric : str or callable
        Any metric of :func:`gpuclust.distance.pairwise_distances`. With ``"precomputed"``, X is a symmetric matrix,
        which may hold inf, or a sparse neighbour graph.
    metric_params : dict, optional
        The metric's options. With a sparse graph, ``max_distance`` is the length of the edges of a row that has too
        few neighbours for a core distance.
    alpha : float
        The mutual reachability of two rows is the largest of their core distances and their distance over ``alpha``.
    algorithm, leaf_size, copy
        Accepted, and not needed. X is never changed.
    n_jobs : int, optional
        CPU threads; by default all.
    cluster_selection_method : {"eom", "leaf"}
        Select by excess of mass, which favours lasting clusters, or take the finest ones.
    allow_single_cluster : bool
        Let all of the data be selected as one cluster.
    store_centers : {"centroid", "medoid", "both"}, optional
        Also compute these centres, with the rows weighted by ``probabilities_``.
    verbose : int
        If not 0, show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n,)
        Noise is -1. A row that holds NaN is -3, and another that holds inf is -2.
    probabilities_ : float64 array of shape (n,)
        How long each row stays in its cluster, from 0 for noise to 1 for those that stay to its end. A row that
        holds NaN has NaN.
    centroids_, medoids_ : float64 arrays of shape (n_clusters, d)
        If ``store_centers`` asks for them. Medoids are under the metric.

    Examples
    --------
    >>> from gpuclust import HDBSCAN
    >>> model = HDBSCAN(min_cluster_size=3).fit([[0], [1], [2], [10], [11], [12], [40]])
    >>> model.labels_.tolist(), model.predict([[9], [99]]).tolist()
    ([0, 0, 0, 1, 1, 1, -1], [1, -1])
    >>> model.membership_vectors().argmax(axis=1).tolist()
    [0, 0, 0, 1, 1, 1, 1]
    """

    _source_options: ClassVar[dict[str, Any]] = {"infinite": True, "bad_rows": True}

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: str | Callable[..., Any] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
        verbose: int = 0,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.verbose = verbose

    @public_call
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Clusters the rows of X. The fitted arrays are on X's device.

        ``sample_weight`` holds whole numbers, which stand for repeated rows. A row of weight 0 takes no part: it has
        the label that ``predict`` would give it, and probability 0. ``y`` is ignored.
        """
        selection = _read_selection(self.get_params())
        self._alpha = check_number("alpha", self.alpha, at_least=1e-6, at_most=1e6)
        _hdbscan_centers.check_kind(self.store_centers, self.metric)
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            source, weighted = self._read_weighted(arrays, X, sample_weight)
            self._min_samples = self._read_min_samples(int(weighted.total_weight()))
            _learn_metric_in_sorted_order(source, weighted)
            hierarchy = hierarchy_of(weighted.space(source), self._min_samples, weighted.weights, self._alpha)
            self._hierarchy = hierarchy._asdict()
            self._weights = None if weighted.weights is None else on_host(weighted.weights).astype(np.int64)
            self._bad_rows = source.bad_rows
            self._keep(X, source, weighted, self._reach())
            self._adopt(arrays, selection, select_clusters(hierarchy, selection))
        return self

    @public_call
    def cut(
        self,
        min_cluster_size: int | None = None,
        *,
        cluster_selection_method: str | None = None,
        cluster_selection_epsilon: float | None = None,
        max_cluster_size: int | None = None,
        allow_single_cluster: bool | None = None,
        inplace: bool = False,
    ) -> Any:
        """Returns the labels under other settings, from the fitted hierarchy and so without a new search.

        A setting that is left out stays as it is. So does ``min_samples``, even if it came from ``min_cluster_size``.
        With ``inplace=True`` the model becomes what a fit with these settings would give.

        Examples
        --------
        >>> from gpuclust import HDBSCAN
        >>> model = HDBSCAN(3, 2).fit([[0], [1], [2], [10], [11], [12], [40], [41], [42], [43]])
        >>> model.cut(4).tolist()
        [0, 0, 0, 0, 0, 0, 1, 1, 1, 1]
        """
        self._check_fitted()
        check_flag("inplace", inplace)
        given = {
            "min_cluster_size": min_cluster_size,
            "cluster_selection_method": cluster_selection_method,
            "cluster_selection_epsilon": cluster_selection_epsilon,
            "max_cluster_size": max_cluster_size,
            "allow_single_cluster": allow_single_cluster,
        }
        changes = {name: value for name, value in given.items() if value is not None}
        selection = _read_selection(self._selection | changes)
        flat = select_clusters(self._fitted_hierarchy(), selection)
        with arrays_for(self.labels_, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            if not inplace:
                return arrays.asarray(mark_bad_rows(flat.labels_of(self._own_placement(flat)), self._bad_rows))
            self.set_params(**changes)
            if self.min_samples is not None or selection.min_cluster_size != self._min_samples:
                self.min_samples = self._min_samples
            self._adopt(arrays, selection, flat)
        return self.labels_

    @public_call
    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Any:
        """Returns the labels of DBSCAN without border rows, at a radius just below ``cut_distance``.

        They come from the fitted hierarchy. Groups below ``min_cluster_size`` are noise, and the others are numbered
        by their first row.
        """
        self._check_fitted()
        height = check_radius("cut_distance", cut_distance)
        hierarchy = self._fitted_hierarchy()
        of_items = clusters_below(hierarchy, height, check_integer("min_cluster_size", min_cluster_size, 1))
        _, anchors, reach = self._own_attachment(self._n_kept())
        labels = np.where((reach < height) | (reach == 0), of_items.take(items_of(hierarchy, anchors)), -1)
        with arrays_for(self.labels_) as arrays:
            return arrays.asarray(mark_bad_rows(labels, self._bad_rows))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = canonical_name(self.metric) != "precomputed"
        return tags

    def _metric_options(self) -> dict[str, Any]:
        options = super()._metric_options()
        if canonical_name(self.metric) == "precomputed":
            check_radius("max_distance", options.pop("max_distance", 0))
        return options

    def _read_min_samples(self, total: int) -> int:
        if self.min_samples is None:
            name, count = "min_samples, by default min_cluster_size,", self.min_cluster_size
        else:
            name, count = "min_samples", self.min_samples
        return check_integer(name, count, 1, total, f"n_samples={total}")

    def _adopt(self, arrays: Arrays, selection: Selection, flat: FlatClustering) -> None:
        """Sets every attribute that depends on the choice of clusters."""
        self._selection = selection._asdict()
        self._cache = {"flat": flat}
        placement = self._own_placement(flat)
        labels = flat.labels_of(placement)
        strengths = self._of_kept(flat.strengths(placement))
        probabilities = np.zeros(len(labels))
        probabilities[self._kept_rows()] = strengths
        self.labels_ = arrays.asarray(mark_bad_rows(labels, self._bad_rows))
        self.probabilities_ = arrays.asarray(mark_bad_rows(probabilities, self._bad_rows))
        for name in _hdbscan_centers.ATTRIBUTES:
            self.__dict__.pop(name, None)
        if self.store_centers:
            shares = strengths if self._weights is None else strengths * self._weights
            source = self._kept_source(arrays)
            self.__dict__.update(_hdbscan_centers.centers(self.store_centers, source, self._of_kept(labels), shares))

    def _migrate(self, format: int) -> None:
        """Format 1 did not store the settings of its fit, nor the weights of rows that are copies of each other."""
        super()._migrate(format)
        self._min_samples = self.min_samples or self.min_cluster_size
        self._alpha = self.alpha
        self._selection = _read_selection(self.get_params())._asdict()
        self._bad_rows = None
        self._cache = {}
        hierarchy = self._fitted_hierarchy()
        self._weights = hierarchy.weights
        if hierarchy.items is not None:  # The first copy takes the weight of all.
            self._weights = np.zeros(len(hierarchy.items), np.int64)
            self._weights[np.unique(hierarchy.items, return_index=True)[1]] = hierarchy.weights


def _learn_metric_in_sorted_order(source: Source, weighted: WeightedRows) -> None:
    """The last digits of a variance depend on the order of the rows, and would decide which distances tie.

    A source keeps what its metric learned from the first space that it built.
    """
    if source.metric in ("mahalanobis", "seuclidean"):
        arrays = source.arrays
        columns = on_host(source.rows(weighted.kept)).T
        order = arrays.asarray(
            np.lexsort(columns if weighted.weights is None else [on_host(weighted.weights), *columns])
        )
        source.space(
            weighted.original(order), None if weighted.weights is None else arrays.take(weighted.weights, order)
        )


def _read_selection(settings: dict[str, Any]) -> Selection:
    method = settings["cluster_selection_method"]
    check_choice("cluster_selection_method", method, ("eom", "leaf"))
    largest = MAX_COUNT if settings["max_cluster_size"] is None else settings["max_cluster_size"]
    return Selection(
        min(check_integer("min_cluster_size", settings["min_cluster_size"], 2), MAX_COUNT),
        min(check_integer("max_cluster_size", largest, 1), MAX_COUNT),
        method,
        check_number("cluster_selection_epsilon", settings["cluster_selection_epsilon"], at_least=0),
        check_flag("allow_single_cluster", settings["allow_single_cluster"]),
    )
