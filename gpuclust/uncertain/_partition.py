"""``UKMeans`` and ``KMedoidsKL``: k-means on the objects' means, and k-medoids on their divergences."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpuclust import _progress
from gpuclust._engine.uncertain import samples as clouds
from gpuclust._input import (
    Arrays,
    Source,
    arrays_for,
    check_choice,
    check_integer,
    read_random_state,
    read_weights,
    warn,
)
from gpuclust.density._optics_input import on_device
from gpuclust.partition import KMeans
from gpuclust.partition._kmedoids import Settings, assign, find_medoids
from gpuclust.uncertain._base import ByDivergence, UncertainClusterer, weigh
from gpuclust.uncertain._objects import UncertainObjects

_STARTS = {"pam": "build", "randomized": "random"}


class UKMeans(UncertainClusterer):
    """UK-means: centres that locally minimise the expected squared Euclidean distance from the objects.

    That distance is the squared one from an object's mean, plus its variances. So this is k-means on the means, and is
    blind to the objects' shapes. Features are not rescaled.

    Parameters
    ----------
    n_clusters : int
    init, n_init, max_iter, tol, random_state, n_jobs, verbose
        As for :class:`gpuclust.KMeans`.

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (n_clusters, d)
    labels_ : int32 array of shape (n,)
    inertia_ : float
        The sum of the expected squared distances from the objects to their centres.
    n_iter_ : int

    Examples
    --------
    >>> from gpuclust.uncertain import UKMeans
    >>> model = UKMeans(1).fit([[0, 2], [3, 7]])
    >>> model.cluster_centers_.tolist(), model.inertia_
    ([[3.0]], 13.0)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X: ``UncertainObjects``, an (n, s, d) array or a list of (s_i, d) arrays. ``y`` is ignored.

        ``sample_weight`` has an entry per object, which multiplies its cost. The fitted arrays are on X's device.
        """
        objects = self._read_objects(X)
        check_integer("n_clusters", self.n_clusters, 1, len(objects), "the number of objects")
        with arrays_for(objects.samples, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            xp, weights = arrays.xp, read_weights(arrays, sample_weight, len(objects), whole=False)
            means, spreads = _means_and_spreads(arrays, objects)
            kmeans = KMeans(**self.get_params(deep=False)).fit(means, sample_weight=weights)
            self.inertia_ = kmeans.inertia_ + float(xp.sum(spreads if weights is None else spreads * weights))
        self.cluster_centers_, self.labels_, self.n_iter_ = kmeans.cluster_centers_, kmeans.labels_, kmeans.n_iter_
        # It only predicts now, under this estimator's threads and progress.
        self._kmeans = kmeans.set_params(init="k-means++", random_state=None, n_jobs=None, verbose=0)
        self._keep(objects, None, 1)
        return self

    def _label(self, arrays: Arrays, objects: UncertainObjects) -> Any:
        return self._kmeans.predict(_means_and_spreads(arrays, objects)[0])


def _means_and_spreads(arrays: Arrays, objects: UncertainObjects) -> tuple[Any, Any]:
    """A spread is the sum of an object's variances, which unlike those takes no copy of the samples."""
    backend, n = arrays.backend, len(objects)
    (samples, weights, bounds), owners = objects._clouds(arrays), clouds.owners_of(backend, objects.offsets)
    firsts = samples.take(backend.np.asarray(bounds[:-1]), axis=0).astype(np.float64)
    shifts = backend.group_totals(samples, owners, n, weights, firsts, bounds)
    squares = backend.sq_residuals(samples, owners, firsts, shifts)
    spreads = backend.group_totals(squares[:, None], owners, n, weights, None, bounds)
    return backend.leave(firsts + shifts), backend.leave(spreads[:, 0])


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
        The measured median error of ``approximate=True``, or 0.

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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X: ``UncertainObjects``, an (n, s, d) array or a list of (s_i, d) arrays. ``y`` is ignored.

        ``sample_weight`` has an entry per object, which multiplies its cost. The fitted arrays are on X's device.
        """
        objects = self._read_objects(X)
        check_choice("method", self.method, _STARTS)
        settings = Settings(self.method, _STARTS[self.method])
        rng = np.random.default_rng(read_random_state(self.random_state).randint(2**31, size=4))
        with arrays_for(objects.samples, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            weighed = weigh(arrays, objects, sample_weight, whole=False)
            counts, weights = self._counts(len(weighed.rows)), on_device(arrays, weighed.weights, np.float64)
            matrix, learned = self._divergences(arrays, weighed.objects)
            space, results, scores = Source(arrays, matrix, "precomputed", directed=True).space(), {}, {}
            for k in _progress.each(counts, "cluster counts"):
                found, n_iter = find_medoids(space, k, weighed.weights, settings, rng)
                medoids = arrays.asarray(found)
                results[k] = weighed.rows[found], n_iter, assign(space, medoids, weights)
                scores[k] = _medoid_silhouette(arrays, matrix, medoids, weights)
            k = max(scores, key=scores.__getitem__)
            medoids, n_iter, (labels, cost, repeats) = results[k]
            if repeats and cost == 0:
                warn(
                    f"The objects do not diverge enough for {k} clusters, so some medoids coincide.", ConvergenceWarning
                )
            self.medoid_indices_, self.n_clusters_ = arrays.asarray(medoids), k
            self.inertia_, self.n_iter_, self.scores_ = cost, n_iter, scores
            self.__dict__.update(learned)
            self._keep(objects, medoids, k)
            self.labels_ = self._with_absent(arrays, objects, weighed, labels)
        return self

    def _counts(self, n: int) -> range:
        if self.n_clusters is not None:
            k = check_integer("n_clusters", self.n_clusters, 1, n, "the objects of positive weight")
            return range(k, k + 1)
        if n < 3:
            raise ValueError(f"Choosing the number of clusters takes at least 3 objects; got {n}. Give n_clusters.")
        return range(2, min(check_integer("max_clusters", self.max_clusters, 2), n - 1) + 1)

    def _label(self, arrays: Arrays, objects: UncertainObjects) -> Any:
        return arrays.xp.argmin(self._to_fitted(arrays, objects), axis=1)


def _medoid_silhouette(arrays: Arrays, matrix: Any, medoids: Any, weights: Any) -> float:
    """An object that costs nothing at two medoids scores 0."""
    xp = arrays.xp
    if medoids.shape[0] == 1:
        return 0.0
    costs = xp.astype(xp.sort(xp.take(matrix, medoids, axis=1), axis=1)[:, :2], xp.float64)
    widths = (costs[:, 1] - costs[:, 0]) / xp.where(costs[:, 1] > 0, costs[:, 1], 1.0)
    return float(xp.mean(widths) if weights is None else xp.sum(widths * weights) / xp.sum(weights))
