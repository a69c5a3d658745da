"""What every estimator shares: reading X, the label of the nearest fitted row, and pickling."""

from __future__ import annotations

from typing import Any

from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust._space import Arrays, Source, Space, arrays_for, on_host
from gpuclust._space.sparse_rows import takes_sparse


class Clusterer(ClusterMixin, BaseEstimator):
    """A subclass has ``metric``, ``metric_params`` and ``n_jobs``, and fitted state made of plain arrays."""

    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    verbose: int = 0  # also for stored models that lack it

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.sparse = takes_sparse(self.metric, self.metric_params, getattr(self, "p", 2))
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Arrays are stored as NumPy's, so that a model fitted on a GPU opens without one."""
        return {name: on_host(value) for name, value in super().__getstate__().items()}

    def _read(self, arrays: Arrays, X: Any, *, directed: bool = False) -> Source:
        source = Source(arrays, X, self.metric, self._metric_options(), directed=directed)
        source.warn_if_distances()
        return source

    def _remember(self, X: Any, source: Source, subset: Any = None) -> None:
        """Keeps what new rows are measured against. Call it last, so that a failed fit changes nothing."""
        validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = source.n_features
        self._rows, self._affine = source.rows(subset), source.affine
        self._metric, self._metric_params = self.metric, self._metric_options()

    def _metric_options(self) -> dict[str, Any]:
        """A copy of ``metric_params``. As in scikit-learn, a parameter ``p`` serves the Minkowski metric alone."""
        if not isinstance(self.metric_params, dict | None):
            raise ValueError(f"metric_params must be a dict or None; got {self.metric_params!r}.")
        takes_p = isinstance(self.metric, str) and self.metric in ("minkowski", "p") and hasattr(self, "p")
        return ({"p": self.p} if takes_p else {}) | (self.metric_params or {})

    def _nearest_fitted(self, X: Any, values: Any, among: Any = None) -> Any:
        """``values`` at the nearest fitted row of each row of X, or the nearest of rows ``among``; on X's device."""
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            rows, columns = self._beside_fitted(arrays, X)
            values = arrays.asarray(values)
            if among is not None:
                among = arrays.asarray(among)
                columns, values = columns.take(among), arrays.take(values, among)
            return arrays.take(values, rows.nearest(columns)[1])

    def _beside_fitted(self, arrays: Arrays, X: Any) -> tuple[Space, Space]:
        """The spaces of new rows and of the remembered ones. A precomputed X has a column for every fitted row."""
        if len(getattr(X, "shape", ())) == 2 or isinstance(X, list | tuple):
            validate_data(self, X, reset=False, skip_check_array=True)
        fitted = range(self.n_features_in_) if self._rows is None else self._rows
        source = Source(arrays, X, self._metric, self._metric_params, Y=fitted)
        source.affine = self._affine
        rows, columns = source.spaces()
        assert columns is not None
        return rows, columns

    def _check_fitted(self) -> None:
        check_is_fitted(self, "labels_")
