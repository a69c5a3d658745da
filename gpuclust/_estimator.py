"""What every estimator shares: reading X, and measuring new rows against the fitted ones."""

from __future__ import annotations

from typing import Any

from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust._input import Arrays, Source, arrays_for, public_call
from gpuclust._input.calls import native_state
from gpuclust._input.checks import read_metric_params
from gpuclust._input.coding import Coding
from gpuclust._input.columns import is_frame
from gpuclust._input.sparse_rows import takes_sparse
from gpuclust._space import Space
from gpuclust.storage import Stored


class Clusterer(ClusterMixin, Stored, BaseEstimator):
    """A subclass has ``metric``, ``metric_params`` and ``n_jobs``, and fitted state made of plain arrays."""

    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    verbose: int = 0  # also for stored models that lack it
    _coding: Coding | None = None
    _way_out_for_distances = "Pass metric='precomputed'."

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("gpuclust."):  # Until every estimator applies the decorator itself.
            names = {"fit", "fit_predict", "fit_transform", "predict", "score", "transform", "cut", "dbscan_clustering"}
            for name in vars(cls).keys() & names:
                if not hasattr(vars(cls)[name], "is_public_call"):
                    wrap = public_call(lazy=name == "predict", set_output=name.endswith("transform"))
                    setattr(cls, name, wrap(vars(cls)[name]))

    def _state_to_store(self) -> dict[str, Any]:
        return native_state(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "gower"
        tags.input_tags.sparse = takes_sparse(self.metric, self.metric_params, getattr(self, "p", 2))
        return tags

    def _read(self, arrays: Arrays, X: Any, *, directed: bool = False) -> Source:
        if is_frame(X):  # names that scikit-learn refuses should not cost a fit
            validate_data(BaseEstimator(), X, skip_check_array=True)
        source = Source(arrays, X, self.metric, self._metric_options(), directed=directed)
        source.warn_if_distances(self._way_out_for_distances)
        return source

    def _remember(self, X: Any, source: Source, subset: Any = None) -> None:
        """Keeps what new rows are measured against."""
        validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = source.n_features
        self._rows, self._affine, self._coding = source.rows(subset), source.affine, source.coding
        self._metric, self._metric_params = self.metric, self._metric_options() | source.settled_options

    def _metric_options(self) -> dict[str, Any]:
        """A copy of ``metric_params``. As in scikit-learn, a parameter ``p`` serves the Minkowski metric alone."""
        takes_p = isinstance(self.metric, str) and self.metric in ("minkowski", "p") and hasattr(self, "p")
        return ({"p": self.p} if takes_p else {}) | read_metric_params(self.metric_params)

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
        fitted = range(self.n_features_in_) if self._rows is None else self._rows
        metric, options = self._metric_of_two_rows(), self._metric_params
        return self._beside(arrays, X, fitted, metric=metric, options=options, affine=self._affine, coding=self._coding)

    def _beside(self, arrays: Arrays, X: Any, kept: Any, **settings: Any) -> tuple[Space, Space]:
        """The spaces of new rows, whose columns must be those of the fit, and of rows that the model has kept."""
        if len(getattr(X, "shape", ())) == 2 or isinstance(X, list | tuple):
            validate_data(self, X, reset=False, skip_check_array=True)
        rows, columns = Source(arrays, X, Y=kept, **settings).spaces()
        assert columns is not None
        return rows, columns

    def _metric_of_two_rows(self) -> Any:
        return self._metric

    def _check_fitted(self) -> None:
        check_is_fitted(self, "labels_")
