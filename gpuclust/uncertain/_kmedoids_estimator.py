"""``KMedoidsKL``: k-medoids on the divergences between uncertain objects."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpuclust import _progress
from gpuclust._input import (
    Arrays,
    Source,
    arrays_for,
    check_choice,
    check_integer,
    public_call,
    read_random_state,
    warn,
)
from gpuclust.partition._kmedoids import Settings, assign, find_medoids
from gpuclust.uncertain._base import ByDivergence, weighted_objects
from gpuclust.uncertain._objects import UncertainObjects

_STARTS = {"pam": "build", "randomized": "random"}


class _Trial(NamedTuple):
    medoids: Any
    n_iter: int
    score: float


class KMedoidsKL(ByDivergence):
    """K-Medoids-KL: choose k of the objects so that the total KL divergence from each to the nearest is low.

    It tells apart objects that share a mean and differ in shape. ``predict`` gives the label of the nearest medoid.

    Parameters
    ----------
    n_clusters : int, optional
        By default the count from 2 to ``max_clusters`` with the highest medoid silhouette, and the lower on a tie.
    method : {"pam", "randomized"}
        PAM, or RK-Medoids-KL: the randomized search of :class:`gpuclust.KMedoids`, from random objects.
    direction : {"mean", "max", "directed"}
        The mean or the larger of the two divergences of a pair; or KL(object || medoid).
    max_clusters : int
        The largest count to try if ``n_clusters`` is None. No more than n - 1 are tried.
    smoothing, leave_one_out, approximate
        As for :func:`kl_divergence`.
    random_state : int or RandomState, optional
        For ``"randomized"``.
    n_jobs : int, optional
        CPU threads; by default all.
    verbose : int
        If not 0, show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n,)
    medoid_indices_ : array of shape (n_clusters_,)
        The objects that are medoids, rising.
    n_clusters_ : int
    scores_ : dict
        Each count that was tried, and its medoid silhouette: the mean of ``1 - nearest / second nearest``. With one
        cluster that is 0.
    inertia_ : float
        The sum of the divergences from the objects to their medoids.
    n_iter_ : int
    approximation_error_ : float
        The estimate of the largest error of a divergence under ``approximate=True``, or 0.

    Examples
    --------
    >>> from gpuclust.datasets import make_uncertain
    >>> from gpuclust.uncertain import KMedoidsKL
    >>> samples, planted = make_uncertain(30, n_clusters=3, random_state=0)
    >>> model = KMedoidsKL().fit(samples)
    >>> model.n_clusters_, len(set(zip(planted.tolist(), model.labels_.tolist())))
    (3, 3)
    """

    _directions = ("mean", "max", "directed")

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        method: str = "pam",
        direction: str = "mean",
        max_clusters: int = 10,
        smoothing: float | None = None,
        leave_one_out: bool = True,
        approximate: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.direction = direction
        self.max_clusters = max_clusters
        self.smoothing = smoothing
        self.leave_one_out = leave_one_out
        self.approximate = approximate
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @public_call
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X: ``UncertainObjects``, an (n, s, d) array or a list of (s_i, d) arrays. ``y`` is ignored.

        ``sample_weight`` has an entry per object, which multiplies its cost. The fitted arrays are on X's device.
        """
        objects = self._read_objects(X)
        check_choice("method", self.method, _STARTS)
        settings = Settings(self.method, _STARTS[self.method])
        rng = np.random.default_rng(read_random_state(self.random_state).randint(2**31, size=4))
        with arrays_for(objects.samples, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            rows, fitted = weighted_objects(arrays, objects, sample_weight, whole=False)
            counts = self._counts(rows.n_kept)
            matrix = self._fit_divergences(arrays, fitted)
            space = Source(arrays, matrix, "precomputed", directed=True).space()
            host_weights = None if rows.weights is None else arrays.to_host(rows.weights)
            trials = {}
            for k in _progress.each(counts, "cluster counts"):
                found, n_iter = find_medoids(space, k, host_weights, settings, rng)
                medoids = arrays.asarray(found)
                trials[k] = _Trial(medoids, n_iter, _medoid_silhouette(arrays, matrix, medoids, rows.weights))

            self.scores_ = {k: trial.score for k, trial in trials.items()}
            self.n_clusters_ = max(self.scores_, key=self.scores_.__getitem__)
            best = trials[self.n_clusters_]
            assignment = assign(space, best.medoids, rows.weights)
            if assignment.repeats and assignment.cost == 0:
                message = (
                    f"The objects do not diverge enough for {self.n_clusters_} clusters, so some medoids coincide."
                )
                warn(message, ConvergenceWarning)
            self.medoid_indices_ = rows.original(best.medoids)
            self.inertia_ = assignment.cost
            self.n_iter_ = best.n_iter
            self._keep_objects(fitted, best.medoids)
            self.labels_ = self._with_dropped_objects(objects, rows, assignment.labels)
        return self

    def _counts(self, n: int) -> range:
        if self.n_clusters is not None:
            k = check_integer("n_clusters", self.n_clusters, 1, n, "the objects of positive weight")
            return range(k, k + 1)
        if n < 3:
            raise ValueError(f"Choosing the number of clusters takes at least 3 objects; got {n}. Give n_clusters.")
        return range(2, min(check_integer("max_clusters", self.max_clusters, 2), n - 1) + 1)

    def _label(self, arrays: Arrays, objects: UncertainObjects) -> Any:
        return arrays.xp.argmin(self._divergences_to_kept(arrays, objects), axis=1)


def _medoid_silhouette(arrays: Arrays, matrix: Any, medoids: Any, weights: Any) -> float:
    """An object that costs nothing at two medoids scores 0."""
    xp = arrays.xp
    if medoids.shape[0] == 1:
        return 0.0
    costs = xp.astype(xp.sort(xp.take(matrix, medoids, axis=1), axis=1)[:, :2], xp.float64)
    widths = (costs[:, 1] - costs[:, 0]) / xp.where(costs[:, 1] > 0, costs[:, 1], 1.0)
    return float(xp.mean(widths) if weights is None else xp.sum(widths * weights) / xp.sum(weights))
