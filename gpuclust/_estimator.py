"""What every estimator shares: reading X, and measuring new rows against the fitted ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust._input import Arrays, Source, arrays_for, canonical_name
from gpuclust._input.calls import native_state
from gpuclust._input.checks import read_metric_params
from gpuclust._input.coding import Coding
from gpuclust._input.columns import column_names, is_frame, is_records
from gpuclust._input.names import check_column_order, records_in_order
from gpuclust._input.sparse_rows import takes_sparse
from gpuclust._space import Space
from gpuclust.storage import Stored


class Clusterer(ClusterMixin, Stored, BaseEstimator):
    """A subclass has ``metric``, ``metric_params`` and ``n_jobs``, and fitted state made of plain arrays.

    It puts ``public_call`` on each public method that reads a table or changes the model.
    """

    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    verbose: int = 0  # Old stored models lack it.
    _coding: Coding | None = None
    _column_names: list[str] | None = None
    _source_options: ClassVar[dict[str, Any]] = {}
    """What the method accepts beyond the usual, as keywords of ``Source``."""
    _way_out_for_distances = "Pass metric='precomputed'."

    def _state_to_store(self) -> dict[str, Any]:
        return native_state(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = canonical_name(self.metric) == "precomputed"
        tags.input_tags.allow_nan = canonical_name(self.metric) in ("gower", "nan_euclidean")
        tags.input_tags.sparse = takes_sparse(self.metric, self.metric_params, getattr(self, "p", 2))
        return tags

    def _read(self, arrays: Arrays, X: Any, *, directed: bool = False) -> Source:
        if is_frame(X):  # Names that scikit-learn refuses should not cost a fit.
            validate_data(BaseEstimator(), X, skip_check_array=True)
        source = Source(arrays, X, self.metric, self._metric_options(), directed=directed, **self._source_options)
        source.warn_if_distances(self._way_out_for_distances)
        names = column_names(X)
        self._column_names = names and [str(name) for name in names]
        return source

    def _remember(self, X: Any, source: Source, subset: Any = None) -> None:
        """Keeps what new rows are measured against."""
        validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = source.n_features
        self._rows = source.rows(subset)
        self._affine = source.affine
        self._coding = source.coding and source.coding_for(self._rows)
        self._metric = self.metric
        self._metric_params = self._metric_options() | source.settled_options

    def _metric_options(self) -> dict[str, Any]:
        """Returns a copy of ``metric_params``. As in scikit-learn, a parameter ``p`` serves Minkowski alone."""
        takes_p = canonical_name(self.metric) == "minkowski" and hasattr(self, "p")
        return ({"p": self.p} if takes_p else {}) | read_metric_params(self.metric_params)

    def _nearest_fitted(self, X: Any, values: Any, among: Any = None) -> Any:
        """Returns ``values`` at the nearest fitted row of each row of X, or at the nearest of rows ``among``."""
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            rows, columns = self._beside_fitted(arrays, X)
            values = arrays.asarray(values)
            if among is not None:
                among = arrays.asarray(among)
                columns = columns.take(among)
                values = arrays.take(values, among)
            distances, nearest = rows.nearest(columns)
            found = arrays.take(values, nearest)
            may_hold_inf = self._rows is None and self._source_options.get("infinite")
            return arrays.xp.where(arrays.xp.isinf(distances), -1, found) if may_hold_inf else found

    def _beside_fitted(self, arrays: Arrays, X: Any) -> tuple[Space, Space]:
        """Returns the spaces of new rows and of the remembered ones."""
        return _both_spaces(self._source_beside_fitted(arrays, X))

    def _source_beside_fitted(self, arrays: Arrays, X: Any) -> Source:
        """Reads new rows as X and the remembered ones as Y. A precomputed X has a column for every fitted row."""
        return Source(
            arrays,
            self._with_fitted_columns(X),
            self._metric_of_two_rows(),
            self._metric_params,
            Y=range(self.n_features_in_) if self._rows is None else self._rows,
            affine=self._affine,
            coding=self._coding,
            **self._source_options,
        )

    def _beside(self, arrays: Arrays, X: Any, centres: Any) -> tuple[Space, Space]:
        """Returns the Euclidean spaces of new rows and of centres that the model has kept."""
        return _both_spaces(Source(arrays, self._with_fitted_columns(X), Y=centres))

    def _with_fitted_columns(self, X: Any) -> Any:
        """Checks that new rows have the columns of the fit. Dicts are put into their order."""
        fitted_names = self._column_names or list(getattr(self, "feature_names_in_", ()))
        if is_records(X) and fitted_names:
            return records_in_order(X, fitted_names)
        if is_records(X) and isinstance(X[0], Mapping):
            raise ValueError("X is a list of dicts, but the fit had no column names to match their keys with.")
        if len(getattr(X, "shape", ())) == 2 or isinstance(X, list | tuple):
            validate_data(self, X, reset=False, skip_check_array=True)
        names = column_names(X)  # scikit-learn checks only names that are text.
        check_column_order(names and [str(name) for name in names], fitted_names, "X and the fitted table")
        return X

    def _metric_of_two_rows(self) -> Any:
        return self._metric

    def _check_fitted(self) -> None:
        check_is_fitted(self, "labels_")


def _both_spaces(source: Source) -> tuple[Space, Space]:
    rows, columns = source.spaces()
    assert columns is not None
    return rows, columns
