"""The ``HDBSCAN`` estimator."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from gpuclust._input import (
    Arrays,
    Source,
    arrays_for,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_radius,
)
from gpuclust._space import Space
from gpuclust.density._hdbscan_tree import Hierarchy, Selection, clusters_below, hierarchy_of, stable_clusters
from gpuclust.density._optics_input import ReachabilityClusterer, spread

MAX_COUNT = 2**62
"""Above any total weight."""


class HDBSCAN(ReachabilityClusterer):
    """Density clustering without a radius: the clusters that last longest as the radius of DBSCAN shrinks.

    The result is exact, and memory is linear in the number of rows. Parameters and attributes are those of
    :class:`sklearn.cluster.HDBSCAN`.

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
        Any metric of :func:`gpuclust.distance.pairwise_distances`. With ``"precomputed"``, X is a symmetric matrix or
        a sparse neighbour graph.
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
        -1 is noise.
    probabilities_ : float64 array of shape (n,)
        How long each row stays in its cluster, from 0 for noise to 1 for those that stay to its end.
    centroids_, medoids_ : float64 arrays of shape (n_clusters, d)
        If ``store_centers`` asks for them. Medoids are under the metric.

    Examples
    --------
    >>> from gpuclust import HDBSCAN
    >>> model = HDBSCAN(min_cluster_size=3).fit([[0], [1], [2], [10], [11], [12], [40]])
    >>> model.labels_.tolist(), model.predict([[9]]).tolist()
    ([0, 0, 0, 1, 1, 1, -1], [1])
    """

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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. The fitted arrays are on X's device.

        ``sample_weight`` holds whole numbers, which stand for repeated rows. A row of weight 0 takes no part: it has
        the label of the nearest other row, and probability 0. ``y`` is ignored.
        """
        selection, alpha = self._selection(), check_number("alpha", self.alpha, at_least=1e-6, at_most=1e6)
        check_choice("store_centers", self.store_centers, (None, "centroid", "medoid", "both"))
        if self.store_centers and self.metric == "precomputed":
            raise ValueError("store_centers needs the rows, which metric='precomputed' does not give.")
        if self.store_centers in ("centroid", "both") and str(self.metric).lower() == "gower":
            raise ValueError("The rows of a mixed table have no mean; with metric='gower' use store_centers='medoid'.")
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            given = self._input(arrays, X, sample_weight)
            name = "min_samples" + ", by default min_cluster_size," * (self.min_samples is None)
            count = self.min_cluster_size if self.min_samples is None else self.min_samples
            min_samples = check_integer(name, count, 1, given.total, f"n_samples={given.total}")
            missing = check_radius("max_distance", (self.metric_params or {}).get("max_distance", 0)) or math.inf

            data = given.data()
            hierarchy = hierarchy_of(data, min_samples, given.weights, alpha, missing)
            labels, strengths = (spread(v, hierarchy.items, -1) for v in stable_clusters(hierarchy, selection))

            leaders, probabilities = given.leaders(), strengths
            if given.kept is not None:
                probabilities = np.zeros(given.n_rows)
                probabilities[given.kept] = strengths
            centers = {}
            if self.store_centers and isinstance(data, Space) and isinstance(source := given.source, Source):
                rows = given.rows()
                shares = strengths if given.weights is None else strengths * given.weights
                if self.store_centers != "medoid":
                    centroids = source.means(data, rows, lambda v: _centroids(data.arrays, v, labels, shares))
                    centers["centroids_"] = centroids
                if self.store_centers != "centroid":
                    medoids = data.arrays.take(rows, _medoids(data, labels, shares))
                    centers["medoids_"] = source.as_given(arrays.xp.astype(medoids, arrays.xp.float64))
            for stale in ("centroids_", "medoids_"):
                self.__dict__.pop(stale, None)
            self.__dict__.update(centers)
            self.labels_, self.probabilities_ = (
                arrays.asarray(spread(labels, leaders, -1)),
                arrays.asarray(probabilities),
            )
            self._hierarchy, self._leaders = hierarchy._asdict(), leaders
            self._keep(X, given)
        return self

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Any:
        """The labels of DBSCAN without border rows, at a radius just below ``cut_distance``, from the fitted tree.

        Groups below ``min_cluster_size`` are noise, and the others are numbered by their first row.
        """
        self._check_fitted()
        height, hierarchy = check_radius("cut_distance", cut_distance), Hierarchy(**self._hierarchy)
        labels = clusters_below(hierarchy, height, check_integer("min_cluster_size", min_cluster_size, 1))
        with arrays_for(self.labels_) as arrays:
            return arrays.asarray(spread(spread(labels, hierarchy.items, -1), self._leaders, -1))

    def _metric_options(self) -> dict[str, Any]:
        options = super()._metric_options()
        if self.metric == "precomputed":
            options.pop("max_distance", None)
        return options

    def _selection(self) -> Selection:
        check_choice("cluster_selection_method", self.cluster_selection_method, ("eom", "leaf"))
        largest = MAX_COUNT if self.max_cluster_size is None else self.max_cluster_size
        return Selection(
            min(check_integer("min_cluster_size", self.min_cluster_size, 2), MAX_COUNT),
            min(check_integer("max_cluster_size", largest, 1), MAX_COUNT),
            self.cluster_selection_method,
            check_number("cluster_selection_epsilon", self.cluster_selection_epsilon, at_least=0),
            check_flag("allow_single_cluster", self.allow_single_cluster),
        )


def _centroids(arrays: Arrays, rows: Any, labels: np.ndarray, shares: np.ndarray) -> Any:
    groups = labels + 1
    totals = np.bincount(groups, shares)
    totals[0] = 1  # noise
    return arrays.group_totals(rows, arrays.asarray(groups), len(totals), arrays.asarray(shares / totals[groups]))[
        1:, :
    ]


def _medoids(space: Space, labels: np.ndarray, shares: np.ndarray) -> Any:
    """Per cluster, the row with the least weighted sum of distances to its members."""
    arrays, order = space.arrays, np.argsort(labels, kind="stable")
    medoids = []
    for members in np.split(order, np.cumsum(np.bincount(labels + 1))[:-1])[1:]:
        cluster = space.take(arrays.asarray(members))
        ((_, sums),) = cluster.group_sums(arrays.full(len(members), 0), 1, arrays.asarray(shares[members]))
        medoids.append(members[int(arrays.xp.argmin(sums[0, :]))])
    return arrays.asarray(np.array(medoids, np.int64))
