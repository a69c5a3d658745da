"""The ``KMedoids`` estimator."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from gpuclust._base import Clusterer
from gpuclust._input import (
    Arrays,
    arrays_for,
    check_choice,
    check_integer,
    on_host,
    read_random_state,
    read_weights,
    warn,
)
from gpuclust._input.chunked import over_chunks
from gpuclust._space import Space
from gpuclust.partition._kmedoids_methods import INITS, METHODS, Settings, assign, find_medoids


class KMedoids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """k-medoids: choose k of the rows so that the total distance from each row to the nearest of them is low.

    The default gives the medoids of R's ``cluster::pam``, at any number of rows and without a distance matrix.

    Parameters
    ----------
    n_clusters : int
    method : {"pam", "fasterpam", "randomized", "clara"}
        ``"pam"`` makes the best swap of a medoid for another row until none helps. ``"fasterpam"`` visits the rows in
        random order and makes every swap that helps. ``"randomized"`` at first also accepts some that do not.
        ``"clara"`` runs PAM on samples, in time linear in the rows.
    init : {"build", "random", "k-medoids++"} or array of shape (n_clusters,)
        PAM's greedy start; random rows; rows drawn in proportion to their distance from those chosen; or row indices.
    max_iter : int, optional
        The most swaps for ``"pam"`` and for each sample of ``"clara"``, or sweeps over the rows for the others.
        0 returns the start. By default the search runs until it has converged.
    random_state : int or RandomState, optional
        For every method and start but ``"pam"`` from ``"build"`` or from given rows.
    sample_size : int, optional
        For ``"clara"``: the rows in a sample, by default ``2000 + 10 * n_clusters``.
    n_draws : int
        For ``"clara"``: the number of samples.
    metric : str or callable
        Any metric of :func:`gpuclust.distance.pairwise_distances`. A precomputed matrix need not be symmetric:
        entry (i, j) is what row i costs at medoid j.
    metric_params : dict, optional
        The metric's options.
    n_jobs : int, optional
        CPU threads; by default all.
    verbose : int
        If not 0, show a progress bar.

    Attributes
    ----------
    medoid_indices_ : array of shape (n_clusters,)
        The rows that are medoids, rising.
    labels_ : array of shape (n,)
        The position in ``medoid_indices_`` of the nearest medoid, the lower on a tie. A medoid is in its own cluster.
    cluster_centers_ : array of shape (n_clusters, d), or None with ``metric="precomputed"``
    inertia_ : float
        The weighted sum of the distances, not squared, from the rows to their medoids.
    n_iter_ : int
        Searches for a swap, or sweeps, including the last one that finds nothing.

    Examples
    --------
    >>> from gpuclust import KMedoids
    >>> model = KMedoids(2).fit([[0], [1], [2], [10], [11], [13]])
    >>> model.medoid_indices_.tolist(), model.inertia_, model.predict([[9]]).tolist()
    ([1, 4], 5.0, [1])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        method: str = "pam",
        init: Any = "build",
        max_iter: int | None = None,
        random_state: Any = None,
        sample_size: int | None = None,
        n_draws: int = 5,
        metric: str | Callable[..., Any] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.init = init
        self.max_iter = max_iter
        self.random_state = random_state
        self.sample_size = sample_size
        self.n_draws = n_draws
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. The fitted arrays are on X's device.

        ``sample_weight`` stands for repeated rows, and may be fractional. A row of weight 0 gets a label, but is
        never a medoid. ``y`` is ignored.
        """
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            source = self._read(arrays, X, directed=True)
            n = len(source)
            weights = read_weights(arrays, sample_weight, n, whole=False)
            positive = None if weights is None else arrays.to_host(weights)
            kept = None if positive is None or positive.all() else np.flatnonzero(positive)
            limit = f"n_samples={n}" if kept is None else "the rows of positive weight"
            k = check_integer("n_clusters", self.n_clusters, 1, n if kept is None else len(kept), limit)
            settings = self._settings(k, n, kept)
            rng = np.random.default_rng(read_random_state(self.random_state).randint(2**31, size=4))

            if positive is not None and kept is not None:
                positive = positive[kept]
            space = source.space(None if kept is None else arrays.asarray(kept), _as_counts(arrays, positive))
            found, n_iter = find_medoids(space, k, positive, settings, rng)
            medoids = arrays.asarray(found if kept is None else kept[found])
            labels, cost, repeats = assign(space if kept is None else source.space(), medoids, weights)
            if repeats and cost == 0:
                problem = f"Under this metric X has fewer distinct rows than n_clusters={k}"
                warn(f"{problem}, so some medoids coincide.", ConvergenceWarning)

            self.medoid_indices_, self.labels_, self.inertia_, self.n_iter_ = medoids, labels, cost, n_iter
            self.cluster_centers_, self._n_features_out = source.as_given(source.rows(medoids)), k
            self._remember(X, source, medoids)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """``fit``, then the distance from each row to each medoid. A precomputed X may be condensed."""
        self.fit(X, sample_weight=sample_weight)
        if self._rows is not None:
            return self.transform(X)
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            space = self._read(arrays, X, directed=True).space()
            return space.distances(space.take(self.medoid_indices_))

    @over_chunks
    def predict(self, X: Any) -> Any:
        """The label of the nearest medoid. With ``metric="precomputed"``, X holds the distances to all fitted rows."""
        self._check_fitted()
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            rows, medoids = self._beside_medoids(arrays, X)
            return rows.nearest(medoids)[1]

    def transform(self, X: Any) -> Any:
        """The distance from each row to each medoid, of shape (n, n_clusters). X is as for :meth:`predict`."""
        self._check_fitted()
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            rows, medoids = self._beside_medoids(arrays, X)
            return rows.distances(medoids)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of the distances from the rows to their nearest medoids."""
        self._check_fitted()
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            xp, (rows, medoids) = arrays.xp, self._beside_medoids(arrays, X)
            weights = read_weights(arrays, sample_weight, len(rows), whole=False)
            costs = xp.astype(rows.nearest(medoids)[0], xp.float64)
            return -float(xp.sum(costs if weights is None else costs * weights))

    def _beside_medoids(self, arrays: Arrays, X: Any) -> tuple[Space, Space]:
        rows, fitted = self._beside_fitted(arrays, X)
        return rows, fitted.take(arrays.asarray(self.medoid_indices_)) if self._rows is None else fitted

    def _settings(self, k: int, n: int, kept: np.ndarray | None) -> Settings:
        check_choice("method", self.method, METHODS)
        return Settings(
            self.method,
            _read_init(self.init, k, n, kept),
            math.inf if self.max_iter is None else check_integer("max_iter", self.max_iter, 0),
            None if self.sample_size is None else check_integer("sample_size", self.sample_size, k),
            check_integer("n_draws", self.n_draws, 1),
        )


def _read_init(init: Any, k: int, n: int, kept: np.ndarray | None) -> str | np.ndarray:
    """A name, or the positions of the given rows among those kept."""
    if isinstance(init, str) and init in INITS:
        return init
    try:
        rows = np.asarray(on_host(init))
    except ValueError:  # a ragged list
        rows = np.asarray(init, dtype=object)
    if rows.dtype.kind not in "iu" or rows.shape != (k,):
        got = repr(init) if rows.ndim == 0 else f"{rows.dtype} values of shape {rows.shape}"
        raise ValueError(f"init must be one of {', '.join(map(repr, INITS))}, or {k} integer row indices; got {got}.")
    for row in rows[(rows < 0) | (rows >= n)]:
        raise ValueError(f"init must hold row indices from 0 to {n - 1}; got {row}.")
    if len(np.unique(rows)) < k:
        raise ValueError("init must name different rows, but it repeats one.")
    if kept is None:
        return rows.astype(np.int64)
    for row in np.setdiff1d(rows, kept):
        raise ValueError(f"init names row {row}, whose sample_weight is 0, so it cannot be a medoid.")
    return np.searchsorted(kept, rows)


def _as_counts(arrays: Arrays, weights: np.ndarray | None) -> Any:
    """The weights for the variances that a metric estimates. Fractions have no scale, so they get a mean of one."""
    if weights is None:
        return None
    return arrays.asarray(weights / weights.mean() if (weights % 1).any() else weights)
