"""The ``DBSCAN`` estimator."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from gpuclust._input import Source, arrays_for, check_integer, check_number, public_call
from gpuclust._input.graph import GraphSource
from gpuclust._space import Space
from gpuclust.density._dbscan import Clustering, dbscan, nearest_core_labels
from gpuclust.density._neighbor_clusterer import NeighborClusterer


class DBSCAN(NeighborClusterer):
    """DBSCAN: clusters are the connected regions of dense rows, and the rest is noise.

    The labels are scikit-learn's, numbering included. No neighbour list is stored or capped, so memory is linear in
    the number of rows whatever ``eps`` is.

    Parameters
    ----------
    eps : float
        Rows at a distance of at most ``eps`` are neighbours.
    min_samples : int
        A core row has at least this many neighbours, or this much weight among them. It counts itself.
    metric : str or callable
        Any metric of :func:`gpuclust.distance.pairwise_distances`. With ``"precomputed"``, X is a symmetric matrix or a
        condensed one, which may hold inf, or a sparse neighbour graph whose absent entries are infinitely far.
    metric_params : dict, optional
        The metric's options.
    algorithm, leaf_size
        Accepted as in scikit-learn. They have no effect.
    p : float, optional
        The power of ``metric="minkowski"``, unless ``metric_params`` gives one; by default 2.
    n_jobs : int, optional
        CPU threads; by default all.
    verbose : int
        If not 0, show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n,)
        Clusters are numbered by their first core row, and noise is -1. A row within reach of several clusters joins
        the lowest.
    core_sample_indices_ : array of shape (n_core,)
    components_ : array of shape (n_core, n_features_in_)
        A copy of the core rows of X. Those of sparse X are a CSR matrix.
    n_clusters_ : int

    Examples
    --------
    >>> from gpuclust import DBSCAN
    >>> model = DBSCAN(eps=1, min_samples=3).fit([[0], [1], [2], [10]])
    >>> model.labels_.tolist(), model.core_sample_indices_.tolist()
    ([0, 0, 0, -1], [1])
    >>> model.predict([[0.5], [2.5]]).tolist()
    [0, -1]
    """

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.verbose = verbose

    @public_call
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Clusters the rows of X.

        A row counts towards ``min_samples`` with its ``sample_weight``, which may be fractional or negative. A row of
        weight 0 adds nothing, but can still be a core row. ``y`` is ignored.
        """
        eps = self._eps = check_number("eps", self.eps, above=0)
        min_samples = check_integer("min_samples", self.min_samples, 1)
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            xp = arrays.xp
            source = self._read(arrays, X)
            weights = source.fit_weights(sample_weight, whole=False, signed=True)
            stand_for_repeats = weights is not None and float(xp.min(weights)) >= 0 and float(xp.sum(weights)) > 1
            space = source.space(None, weights if stand_for_repeats else None)
            if source.rows_of_gaps is None:
                found = dbscan(space, eps, min_samples, weights)
            else:
                found = _without_rows_of_gaps(space, source.rows_of_gaps, eps, min_samples, weights)
            self.labels_, self.core_sample_indices_ = found
            self.n_clusters_ = int(xp.max(found.labels)) + 1

            n_core = found.core.shape[0]
            self._remember(X, source, found.core if n_core else arrays.arange(0, 1))  # New rows are checked against it.
            if self._rows is None:
                self.components_ = _precomputed_rows(X, source, space, found.core)
            else:
                self.components_ = source.as_given(self._rows[:n_core, :])
        return self

    @public_call
    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Clusters the rows of X as ``fit`` does, and returns ``labels_``."""
        return self.fit(X, sample_weight=sample_weight).labels_

    @public_call(lazy=True)
    def predict(self, X: Any) -> Any:
        """Returns the label of the nearest core row if that is within ``eps``, and -1 otherwise.

        With ``metric="precomputed"``, X holds the distances to all fitted rows, dense or as a sparse graph.
        """
        self._check_fitted()
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            rows, fitted = self._beside_fitted(arrays, X)
            core = arrays.asarray(self.core_sample_indices_)
            cores = fitted.take(core) if self._rows is None or core.shape[0] == 0 else fitted
            return nearest_core_labels(rows, cores, arrays.take(arrays.asarray(self.labels_), core), self._eps)


def _without_rows_of_gaps(space: Space, is_gappy: Any, eps: float, min_samples: int, weights: Any) -> Clustering:
    """A row of gaps is near everything, so it may not be a core row. It is labelled afterwards, as a new row is."""
    arrays, xp = space.arrays, space.xp
    (gappy,) = xp.nonzero(is_gappy)
    (others,) = xp.nonzero(~is_gappy)
    found = dbscan(space.take(others), eps, min_samples, arrays.take(weights, others))
    core = arrays.take(others, found.core)
    late = nearest_core_labels(space.take(gappy), space.take(core), arrays.take(found.labels, found.core), eps)
    labels = arrays.put(arrays.full(len(space), -1), xp.concat([others, gappy]), xp.concat([found.labels, late]))
    return Clustering(labels, core)


def _precomputed_rows(X: Any, source: Source | GraphSource, space: Space, core: Any) -> Any:
    """Returns the core rows of a graph, of a square matrix, or of the one that a condensed matrix stands for."""
    arrays = source.arrays
    if isinstance(source, GraphSource):
        return source.stored_rows(core)
    matrix = arrays.asarray(X)
    if matrix.ndim == 2:
        return arrays.take(matrix, core)
    if core.shape[0] == 0:
        return arrays.asarray(np.empty((0, len(space)), space.dtype))
    return space.take(core).distances(space)
