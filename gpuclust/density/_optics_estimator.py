"""The ``OPTICS`` estimator."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np

from gpuclust._input import (
    Arrays,
    arrays_for,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_radius,
    on_host,
    public_call,
    warn,
)
from gpuclust._input.weighted_rows import WeightedRows
from gpuclust._space.density import Visits
from gpuclust.density._attachment import Attachment, Reach
from gpuclust.density._optics import dbscan_labels, valley_limits, xi_labels
from gpuclust.density._reachability_clusterer import ReachabilityClusterer, take_or


class OPTICS(ReachabilityClusterer):
    """Orders the rows so that dense clusters show as valleys of their reachability, at every radius at once.

    The result is exact, and memory grows with the rows times ``min_samples``. Parameters and attributes are those of
    :class:`sklearn.cluster.OPTICS`.

    Parameters
    ----------
    min_samples : int or float
        A row's core distance is the radius that holds this many rows, itself included. A count from 2, or a fraction.
    max_eps : float
        Distances beyond this are ignored.
    metric : str or callable
        Any metric of :func:`gpuclust.distance.pairwise_distances`. With ``"precomputed"``, X is a symmetric matrix,
        which may hold inf, or a sparse neighbour graph.
    p : float
        The power of ``"minkowski"``, unless ``metric_params`` has one.
    metric_params : dict, optional
        The metric's options.
    cluster_method : {"xi", "dbscan"}
        Take clusters from the steep sides of the valleys, or from a level cut at ``eps``.
    eps : float, optional
        For ``"dbscan"``; by default ``max_eps``.
    xi : float
        For ``"xi"``: the least relative change of reachability that counts as steep.
    predecessor_correction : bool
        For ``"xi"``: drop the rows at the end of a cluster that were reached from outside it.
    min_cluster_size : int or float, optional
        For ``"xi"``: a count from 2, or a fraction. By default ``min_samples``.
    algorithm, leaf_size, memory
        Accepted, and not needed.
    n_jobs : int, optional
        CPU threads; by default all.
    verbose : int
        If not 0, show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n,)
        -1 is noise.
    ordering_ : array of shape (n,)
        The rows in the order of their visits.
    reachability_, core_distances_ : float64 arrays of shape (n,)
        By row, and inf where undefined. The reachability plot is ``reachability_[ordering_]``.
    predecessor_ : array of shape (n,)
        The row from which each was reached, or -1.
    cluster_hierarchy_ : array of shape (n_clusters, 2)
        For ``"xi"``: the first and last position in ``ordering_`` of every cluster, inner ones first.

    Examples
    --------
    >>> from gpuclust import OPTICS
    >>> model = OPTICS(min_samples=3).fit([[0], [1], [2], [10], [11], [12]])
    >>> model.labels_.tolist(), model.reachability_.tolist()
    ([0, 0, 0, 1, 1, 1], [inf, 2.0, 1.0, 8.0, 2.0, 1.0])
    >>> model.cut(9).tolist()
    [0, 0, 0, 0, 0, 0]
    """

    def __init__(
        self,
        *,
        min_samples: float = 5,
        max_eps: float = math.inf,
        metric: str | Callable[..., Any] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        cluster_method: str = "xi",
        eps: float | None = None,
        xi: float = 0.05,
        predecessor_correction: bool = True,
        min_cluster_size: float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        memory: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.min_samples = min_samples
        self.max_eps = max_eps
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.cluster_method = cluster_method
        self.eps = eps
        self.xi = xi
        self.predecessor_correction = predecessor_correction
        self.min_cluster_size = min_cluster_size
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    @public_call
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Orders and clusters the rows of X. The fitted arrays are on X's device.

        ``sample_weight`` holds whole numbers, which stand for repeated rows; each row reports its first copy. Rows of
        weight 0 come last in the order, and have the label that ``predict`` would give them. ``y`` is ignored.
        """
        check_choice("cluster_method", self.cluster_method, ("xi", "dbscan"))
        by_xi = self.cluster_method == "xi"
        xi = check_number("xi", self.xi, at_least=0, at_most=1)
        corrected = check_flag("predecessor_correction", self.predecessor_correction)
        max_eps = self._max_eps = check_radius("max_eps", self.max_eps)
        eps = max_eps if self.eps is None else _check_eps(self.eps, math.inf if by_xi else max_eps)
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            source, weighted = self._read_weighted(arrays, X, sample_weight)
            total = int(weighted.total_weight())
            min_size = min_samples = _count("min_samples", self.min_samples, total)
            if by_xi and self.min_cluster_size is not None:
                min_size = _count("min_cluster_size", self.min_cluster_size, total)

            cores, visits = weighted.space(source).optics_visits(min_samples, max_eps, weighted.weights)
            if np.isinf(visits.reachability).all():
                warn("All reachability values are inf: no row reaches another. Raise max_eps or lower min_samples.")
            self._set_order(arrays, weighted, cores, visits)
            self._keep(X, source, weighted, Reach(cores, limit=max_eps))

            self.__dict__.pop("cluster_hierarchy_", None)
            self._eps = None if by_xi else eps
            if by_xi:
                counts = None if weighted.weights is None else on_host(weighted.weights).astype(np.int64)
                labels, clusters = xi_labels(visits, counts, xi, min_samples, min_size, corrected)
                self.cluster_hierarchy_ = arrays.asarray(clusters)
            else:
                labels = self._labels_at(eps)
            self.labels_ = arrays.asarray(self._with_dropped_rows(labels, self._eps))
        return self

    @public_call
    def cut(self, eps: float, inplace: bool = False) -> Any:
        """Returns the DBSCAN labels at a radius of at most ``max_eps``, without computing a distance again.

        Core rows are clustered exactly as by DBSCAN. A border row that was visited before its cluster is noise. With
        ``inplace=True`` the model becomes what a fit with ``cluster_method="dbscan"`` and this ``eps`` would give.
        """
        self._check_fitted()
        radius = _check_eps(eps, self._max_eps)
        with arrays_for(self.labels_) as arrays:
            labels = arrays.asarray(self._with_dropped_rows(self._labels_at(radius), radius))
        if inplace:
            self.set_params(cluster_method="dbscan", eps=eps)
            self.labels_ = labels
            self._eps = radius
            self.__dict__.pop("cluster_hierarchy_", None)
        return labels

    @public_call(lazy=True)
    def predict(self, X: Any) -> Any:
        """Returns the cluster in which each row of X would lie, or -1. A fitted row gets its own label.

        Under ``"dbscan"`` a row joins the core row that reaches it most cheaply, if that is within ``eps``. Under
        ``"xi"`` it has the label of the nearest fitted row, if its reachability is within the walls of that valley.
        With ``metric="precomputed"``, X holds the distances to the fitted rows.
        """
        self._check_fitted()
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            _, _, attachment = self._attach_new(self._source_beside_fitted(arrays, X))
            return arrays.asarray(self._attached_labels(attachment, self._of_kept(self.labels_), self._eps))

    def _set_order(self, arrays: Arrays, weighted: WeightedRows, cores: np.ndarray, visits: Visits) -> None:
        """Sets the attributes that describe the walk. Rows of weight 0 come last in it, unreached."""
        kept = np.arange(weighted.n_rows) if weighted.kept is None else on_host(weighted.kept)
        ordering = kept.take(visits.rows[visits.first])
        reachability, all_cores = np.full((2, weighted.n_rows), np.inf)
        reachability[ordering] = visits.reachability[visits.first]
        all_cores[kept] = cores
        predecessors = np.full(weighted.n_rows, -1)
        predecessors[ordering] = take_or(kept, visits.predecessors[visits.first], -1)
        if weighted.kept is not None:
            ordering = np.append(ordering, on_host(weighted.dropped()))
        self.ordering_ = arrays.asarray(ordering)
        self.reachability_ = arrays.asarray(reachability)
        self.core_distances_ = arrays.asarray(all_cores)
        self.predecessor_ = arrays.asarray(predecessors)

    def _reach(self) -> Reach:
        return Reach(self._of_kept(self.core_distances_), limit=self._max_eps if self._eps is None else self._eps)

    def _labels_at(self, eps: float) -> np.ndarray:
        """Returns the labels of the kept rows."""
        ordering, reachability, cores = map(on_host, (self.ordering_, self.reachability_, self.core_distances_))
        return self._of_kept(dbscan_labels(ordering, reachability, cores, eps))

    def _with_dropped_rows(self, labels: np.ndarray, eps: float | None) -> np.ndarray:
        return labels if self._kept is None else self._attached_labels(self._own_attachment(len(labels)), labels, eps)

    def _attached_labels(self, attachment: Attachment, labels: np.ndarray, eps: float | None) -> np.ndarray:
        """``labels`` are those of the kept rows, from a cut at ``eps`` or, if that is None, from the xi method."""
        if eps is not None:
            return np.where(attachment.reach <= eps, take_or(labels, attachment.anchors, -1), -1)
        ordering = on_host(self.ordering_)[: len(labels)]
        positions = ordering if self._kept is None else np.searchsorted(self._kept, ordering)
        limits = valley_limits(labels.take(positions), on_host(self.reachability_).take(ordering))
        found = take_or(labels, attachment.nearest, -1)
        return np.where((attachment.anchors >= 0) & (attachment.reach <= take_or(limits, found, 0)), found, -1)

    def _migrate(self, format: int) -> None:
        """Format 1 did not store the radius of its labels."""
        super()._migrate(format)
        self._eps = None
        if not hasattr(self, "cluster_hierarchy_"):
            self._eps = self._max_eps if self.eps is None else float(self.eps)


def _check_eps(eps: Any, max_eps: float) -> float:
    if check_radius("eps", eps) > max_eps:
        raise ValueError(f"eps must be at most max_eps={max_eps:g}; got {eps!r}.")
    return float(eps)


def _count(name: str, value: Any, total: int) -> int:
    if total == 1:
        raise ValueError("OPTICS needs at least 2 rows; got n_samples=1.")
    if isinstance(value, Integral):
        return check_integer(name, value, 2, total, f"n_samples={total}")
    return max(2, int(check_number(f"{name}, as a fraction,", value, at_least=0, at_most=1) * total))
