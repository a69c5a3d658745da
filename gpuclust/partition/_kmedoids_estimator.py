"""The ``KMedoids`` estimator."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from gpuclust._estimator import Clusterer
from gpuclust._input import (
    Arrays,
    arrays_for,
    check_choice,
    check_integer,
    on_host,
    public_call,
    read_random_state,
    read_weights,
    warn,
)
from gpuclust._input.weighted_rows import WeightedRows
from gpuclust._space import Space
from gpuclust.partition._kmedoids import INITS, METHODS, Settings, assign, find_medoids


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

    @public_call
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. The fitted arrays are on X's device.

        ``sample_weight`` stands for repeated rows, and may be fractional. A row of weight 0 gets a label, but is
        never a medoid. ``y`` is ignored.
        """
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            source = self._read(arrays, X, directed=True)
            weights = source.fit_weights(sample_weight, whole=False)
            rows = WeightedRows.of(arrays, len(source), weights)
            limit = f"n_samples={len(source)}" if rows.kept is None else "the rows of positive weight and few gaps"
            k = check_integer("n_clusters", self.n_clusters, 1, rows.n_kept, limit)
            settings = self._settings(k, rows)
            rng = np.random.default_rng(read_random_state(self.random_state).randint(2**31, size=4))

            kept_weights = None if rows.weights is None else arrays.to_host(rows.weights)
            space = source.space(rows.kept, _as_counts(arrays, kept_weights))
            found, n_iter = find_medoids(space, k, kept_weights, settings, rng)
            medoids = rows.original(arrays.asarray(found))
            assignment = assign(space if rows.kept is None else source.space(), medoids, weights)
            if assignment.repeats and assignment.cost == 0:
                problem = f"Under this metric X has fewer distinct rows than n_clusters={k}"
                warn(f"{problem}, so some medoids coincide.", ConvergenceWarning)

            self.medoid_indices_ = medoids
            self.cluster_centers_ = source.as_given(source.rows(medoids))
            self.labels_ = assignment.labels
            self.inertia_ = assignment.cost
            self.n_iter_ = n_iter
            self._n_features_out = k
            self._remember(X, source, medoids)
        return self

    @public_call(set_output=True)
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Cluster the rows of X, and return their distances to the medoids. A precomputed X may be condensed."""
        self.fit(X, sample_weight=sample_weight)
        if self._rows is not None:
            return self.transform(X)
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            space = self._read(arrays, X, directed=True).space()
            return space.distances(space.take(arrays.asarray(self.medoid_indices_)))

    @public_call(lazy=True)
    def predict(self, X: Any) -> Any:
        """Return the label of the nearest medoid. A precomputed X holds the distances to all fitted rows."""
        self._check_fitted()
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            rows, medoids = self._beside_medoids(arrays, X)
            return rows.nearest(medoids)[1]

    @public_call(set_output=True)
    def transform(self, X: Any) -> Any:
        """Return the (n, n_clusters) distances from the rows to the medoids. X is as for :meth:`predict`."""
        self._check_fitted()
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            rows, medoids = self._beside_medoids(arrays, X)
            return rows.distances(medoids)

    @public_call
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the weighted sum of the distances from the rows to their nearest medoids."""
        self._check_fitted()
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            xp = arrays.xp
            rows, medoids = self._beside_medoids(arrays, X)
            weights = read_weights(arrays, sample_weight, len(rows), whole=False)
            costs = xp.astype(rows.nearest(medoids)[0], xp.float64)
            return -float(xp.sum(costs if weights is None else costs * weights))

    def _beside_medoids(self, arrays: Arrays, X: Any) -> tuple[Space, Space]:
        rows, fitted = self._beside_fitted(arrays, X)
        return rows, fitted.take(arrays.asarray(self.medoid_indices_)) if self._rows is None else fitted

    def _settings(self, k: int, rows: WeightedRows) -> Settings:
        check_choice("method", self.method, METHODS)
        return Settings(
            self.method,
            _read_init(self.init, k, rows),
            math.inf if self.max_iter is None else check_integer("max_iter", self.max_iter, 0),
            None if self.sample_size is None else check_integer("sample_size", self.sample_size, k),
            check_integer("n_draws", self.n_draws, 1),
        )


def _read_init(init: Any, k: int, rows: WeightedRows) -> str | np.ndarray:
    """Returns the name of a start, or the positions of the given rows among those of positive weight."""
    if isinstance(init, str) and init in INITS:
        return init
    try:
        given = np.asarray(on_host(init))
    except ValueError:  # The list is ragged.
        given = np.asarray(init, dtype=object)
    if given.dtype.kind not in "iu" or given.shape != (k,):
        got = repr(init) if given.ndim == 0 else f"{given.dtype} values of shape {given.shape}"
        raise ValueError(f"init must be one of {', '.join(map(repr, INITS))}, or {k} integer row indices; got {got}.")
    outside = given[(given < 0) | (given >= rows.n_rows)]
    if len(outside):
        raise ValueError(f"init must hold row indices from 0 to {rows.n_rows - 1}; got {outside[0]}.")
    if len(np.unique(given)) < k:
        raise ValueError("init must name different rows, but it repeats one.")
    positions = rows.arrays.to_host(rows.positions())[given]
    dropped = given[positions < 0]
    if len(dropped):
        raise ValueError(
            f"init names row {dropped.min()}, whose sample_weight is 0 or which is mostly gaps. It cannot be a medoid."
        )
    return positions


def _as_counts(arrays: Arrays, weights: np.ndarray | None) -> Any:
    """Returns the weights for the variances that a metric estimates. Fractions have no scale, so they get mean 1."""
    if weights is None:
        return None
    has_fractions = (weights % 1).any()
    return arrays.asarray(weights / weights.mean() if has_fractions else weights)
