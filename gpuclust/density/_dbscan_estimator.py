"""The ``DBSCAN`` estimator."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import scipy.sparse

from gpuclust._input import Source, arrays_for, check_integer, check_number, read_weights
from gpuclust._input.chunked import over_chunks
from gpuclust._input.graph import Graph, is_graph
from gpuclust.density._dbscan import Clustering, dbscan, dbscan_on_graph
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
        Any metric of :func:`gpuclust.distance.pairwise_distances`. With ``"precomputed"``, X is a symmetric matrix, a
        condensed one, or a sparse neighbour graph whose absent entries are infinitely far.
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Clusters the rows of X.

        A row counts towards ``min_samples`` with its ``sample_weight``, which may be fractional or negative. A row of
        weight 0 adds nothing, but can still be a core row. ``y`` is ignored.
        """
        eps, min_samples = check_number("eps", self.eps, above=0), check_integer("min_samples", self.min_samples, 1)
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            source = self._read_rows_or_graph(arrays, X)
            n_rows = source.n_rows if isinstance(source, Graph) else len(source)
            weights = read_weights(arrays, sample_weight, n_rows, whole=False, signed=True)
            if isinstance(source, Graph):
                found = dbscan_on_graph(arrays, source, eps, min_samples, weights)
                kind = scipy.sparse.csr_array if isinstance(X, scipy.sparse.sparray) else scipy.sparse.csr_matrix
                rows = kind((source.distances, source.indices, source.indptr), shape=X.shape)
                self._remember(rows, source)
                self.components_ = rows[arrays.to_host(found.core)]
            else:
                found = self._fit_dense(X, source, eps, min_samples, weights)
            self.labels_, self.core_sample_indices_ = found
            self.n_clusters_, self._eps = int(arrays.xp.max(self.labels_)) + 1, eps
        return self

    def _fit_dense(self, X: Any, source: Source, eps: float, min_samples: int, weights: Any) -> Clustering:
        arrays, xp = source.arrays, source.arrays.xp
        repeats = weights is not None and float(xp.min(weights)) >= 0 and float(xp.sum(weights)) > 1
        space = source.space(None, weights if repeats else None)
        found = dbscan(space, eps, min_samples, weights)
        n_core = found.core.shape[0]
        if source.metric != "precomputed":
            self._remember(X, source, found.core if n_core else arrays.arange(0, 1))  # new rows are checked against it
            self.components_ = source.as_given(self._rows[:n_core, :])
            return found
        if (matrix := arrays.asarray(X)).ndim == 2:
            self.components_ = arrays.take(matrix, found.core)
        elif n_core:
            self.components_ = space.take(found.core).distances(space)
        else:
            self.components_ = arrays.asarray(np.empty((0, len(space)), space.dtype))
        self._remember(X, source)
        return found

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Clusters the rows of X as ``fit`` does, and returns ``labels_``."""
        return self.fit(X, sample_weight=sample_weight).labels_

    @over_chunks
    def predict(self, X: Any) -> Any:
        """The label of the nearest core row if that is within ``eps``, and -1 otherwise.

        With ``metric="precomputed"``, X holds the distances to all fitted rows, dense or as a sparse graph.
        """
        self._check_fitted()
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            if is_graph(X, self._metric):
                return self._nearest_in_graph(arrays, X, self.core_sample_indices_, self._eps)
            rows, columns = self._beside_fitted(arrays, X)
            core = arrays.asarray(self.core_sample_indices_)
            if core.shape[0] == 0:
                return arrays.full(len(rows), -1)
            nearest = rows.nearest_within(columns.take(core) if self._rows is None else columns, self._eps)
            labels = arrays.take(arrays.asarray(self.labels_), core)
            return arrays.xp.where(nearest < 0, -1, arrays.take(labels, nearest))
