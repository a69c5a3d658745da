"""The ``OPTICS`` estimator."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np

from gpuclust._input import (
    arrays_for,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_radius,
    on_host,
    warn,
)
from gpuclust.density._optics_input import ReachabilityClusterer, spread
from gpuclust.density._optics_order import dbscan_labels, optics_order, xi_labels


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
        Any metric of :func:`gpuclust.distance.pairwise_distances`. With ``"precomputed"``, X is a symmetric matrix or
        a sparse neighbour graph.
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Order and cluster the rows of X. The fitted arrays are on X's device.

        ``sample_weight`` holds whole numbers, which stand for repeated rows; each row reports its first copy. Rows of
        weight 0 come last in the order, and take the label of the nearest other row. ``y`` is ignored.
        """
        check_choice("cluster_method", self.cluster_method, ("xi", "dbscan"))
        xi, max_eps = check_number("xi", self.xi, at_least=0, at_most=1), check_radius("max_eps", self.max_eps)
        corrected, by_xi = (
            check_flag("predecessor_correction", self.predecessor_correction),
            self.cluster_method == "xi",
        )
        eps = max_eps if self.eps is None else _check_eps(self.eps, math.inf if by_xi else max_eps)
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            given = self._input(arrays, X, sample_weight)
            min_size = min_samples = _count("min_samples", self.min_samples, given.total)
            if by_xi and self.min_cluster_size is not None:
                min_size = _count("min_cluster_size", self.min_cluster_size, given.total)

            cores, visits = optics_order(given.data(), min_samples, max_eps, given.weights)
            if np.isinf(visits.reachability).all():
                warn("All reachability values are inf: no row reaches another. Raise max_eps or lower min_samples.")
            ordering, reachability, predecessors = (
                visits.rows[visits.first],
                np.empty(len(cores)),
                np.empty(len(cores), np.int64),
            )
            reachability[ordering], predecessors[ordering] = (v[visits.first] for v in visits[1:3])
            if by_xi:
                labels, clusters = xi_labels(visits, given.weights, xi, min_samples, min_size, corrected)
            else:
                labels = dbscan_labels(ordering, reachability, cores, eps)

            leaders = given.leaders()
            if given.kept is not None:
                places = np.full(given.n_rows, -1)
                places[given.kept] = np.arange(len(cores))
                ordering = np.append(given.kept.take(ordering), np.flatnonzero(places < 0))
                predecessors = spread(spread(given.kept, predecessors, -1), places, -1)
                reachability, cores = spread(reachability, places, np.inf), spread(cores, places, np.inf)
            self.ordering_, self.predecessor_ = arrays.asarray(ordering), arrays.asarray(predecessors)
            self.reachability_, self.core_distances_ = arrays.asarray(reachability), arrays.asarray(cores)
            self.labels_ = arrays.asarray(spread(labels, leaders, -1))
            self.__dict__.pop("cluster_hierarchy_", None)
            if by_xi:
                self.cluster_hierarchy_ = arrays.asarray(clusters)
            self._leaders, self._max_eps = leaders, max_eps
            self._keep(X, given)
        return self

    def cut(self, eps: float, inplace: bool = False) -> Any:
        """The DBSCAN labels at a radius of at most ``max_eps``, without computing a distance again.

        Core rows are clustered exactly as by DBSCAN. A border row that was visited before its cluster is noise. With
        ``inplace=True`` the model becomes what a fit with ``cluster_method="dbscan"`` and this ``eps`` would give.
        """
        self._check_fitted()
        radius = _check_eps(eps, self._max_eps)
        with arrays_for(self.labels_) as arrays:
            ordering, reachability, cores = map(on_host, (self.ordering_, self.reachability_, self.core_distances_))
            found = dbscan_labels(ordering, reachability, cores, radius)
            labels = arrays.asarray(found if self._kept is None else spread(found[self._kept], self._leaders, -1))
        if inplace:
            self.labels_, self.cluster_method, self.eps = labels, "dbscan", eps
            self.__dict__.pop("cluster_hierarchy_", None)
        return labels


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
