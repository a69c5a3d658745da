"""What every estimator shares: reading X, the label of the nearest fitted row, tensors, and pickling."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust._space import Arrays, Source, Space, arrays_for, gower, on_host
from gpuclust._space.checks import read_metric_params
from gpuclust._space.coding import Coding
from gpuclust._space.columns import is_frame
from gpuclust._space.sparse_rows import takes_sparse
from gpuclust._space.tensors import exported, is_tensor, tables_imported

_METHODS_OF_ROWS = ("fit", "fit_predict", "fit_transform", "predict", "score", "transform")
_METHODS_OF_THE_FIT = ("cut", "dbscan_clustering")


def name_publicly(namespace: dict[str, Any]) -> None:
    """Makes pickles name the classes that a package exports by that package, so that their modules may move."""
    for value in map(namespace.get, namespace["__all__"]):
        if isinstance(value, type):
            value.__module__ = namespace["__name__"]


def _in_callers_type(method: Callable[..., Any], takes_rows: bool) -> Callable[..., Any]:
    """Where there are tensors, the method runs on a twin of the model that holds NumPy or CuPy arrays."""

    @wraps(method)
    def call(self: Clusterer, *args: Any, **kwargs: Any) -> Any:
        like, args, kwargs = tables_imported(["X"] * takes_rows, args, kwargs)
        if like is None and self._originals is None:
            return method(self, *args, **kwargs)
        like = like if takes_rows else next((tensor for tensor, _ in (self._originals or {}).values()), None)
        twin, before = object.__new__(type(self)), self._native_state()
        after = twin.__dict__ = before.copy()
        result = method(twin, *args, **kwargs)
        if after.keys() != before.keys() or any(after[name] is not before[name] for name in after):
            fitted = {name: (exported(value, like), value) for name, value in after.items() if name.endswith("_")}
            originals = {name: pair for name, pair in fitted.items() if is_tensor(pair[0])}
            after |= {name: tensor for name, (tensor, _) in originals.items()}
            self.__dict__ = after | {"_originals": originals} if originals else after
        return self if result is twin else exported(result, like)

    return call


def _on_host(value: Any) -> Any:
    if type(value) is dict:
        return {key: _on_host(entry) for key, entry in value.items()}
    return type(value)(map(_on_host, value)) if type(value) in (list, tuple) else on_host(value)


class Clusterer(ClusterMixin, BaseEstimator):
    """A subclass has ``metric``, ``metric_params`` and ``n_jobs``, and fitted state made of plain arrays."""

    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    verbose: int = 0  # also for stored models that lack it
    _coding: Coding | None = None
    _originals: dict[str, tuple[Any, Any]] | None = None
    """Each fitted attribute that is a tensor, beside the array it was made from, which JAX may have narrowed."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("gpuclust."):  # a user's own method gets what it is given
            for name in vars(cls).keys() & {*_METHODS_OF_ROWS, *_METHODS_OF_THE_FIT}:
                setattr(cls, name, _in_callers_type(vars(cls)[name], name in _METHODS_OF_ROWS))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "gower"
        tags.input_tags.sparse = takes_sparse(self.metric, self.metric_params, getattr(self, "p", 2))
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Arrays are stored as NumPy's, so that a model fitted on a GPU or on tensors opens without either."""
        return _on_host(self._native_state())

    def _native_state(self) -> dict[str, Any]:
        state = vars(self).copy()
        originals = state.pop("_originals", {})
        return state | {name: array for name, (tensor, array) in originals.items() if state.get(name) is tensor}

    def _read(self, arrays: Arrays, X: Any, *, directed: bool = False) -> Source:
        if is_frame(X):  # names that scikit-learn refuses should not cost a fit
            validate_data(BaseEstimator(), X, skip_check_array=True)
        source = Source(arrays, X, self.metric, self._metric_options(), directed=directed)
        source.warn_if_distances()
        return source

    def _remember(self, X: Any, source: Source, subset: Any = None) -> None:
        """Keeps what new rows are measured against. Call it last, so that a failed fit changes nothing."""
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
        if len(getattr(X, "shape", ())) == 2 or isinstance(X, list | tuple):
            validate_data(self, X, reset=False, skip_check_array=True)
        fitted = range(self.n_features_in_) if self._rows is None else self._rows
        X = X if self._coding is None or self._rows is None else gower.encode(X, self._coding)
        source = Source(arrays, X, self._metric_of_two_rows(), self._metric_params, Y=fitted)
        source.affine = self._affine
        rows, columns = source.spaces()
        assert columns is not None
        return rows, columns

    def _metric_of_two_rows(self) -> Any:
        return self._metric

    def _check_fitted(self) -> None:
        check_is_fitted(self, "labels_")
