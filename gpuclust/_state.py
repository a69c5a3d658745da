"""An estimator's fitted state: it changes all at once, shows in the caller's type, and is stored as NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from sklearn.base import BaseEstimator

from gpuclust._input import on_host
from gpuclust._input.chunked import gathering
from gpuclust._input.devices import is_tensor
from gpuclust._input.tensors import exported, tables_imported

_METHODS_OF_ROWS = ("fit", "fit_predict", "fit_transform", "predict", "score", "transform")
_METHODS_OF_THE_FIT = ("cut", "dbscan_clustering")


class Stateful(BaseEstimator):
    """The public methods of its subclasses run on a twin that holds no tensors, and whose changes count on success."""

    _originals: dict[str, tuple[Any, Any]] | None = None
    """Each fitted attribute that is a tensor, beside the array it was made from, which JAX may have narrowed."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("gpuclust."):  # a user's own method gets what it is given
            for name in vars(cls).keys() & {*_METHODS_OF_ROWS, *_METHODS_OF_THE_FIT}:
                setattr(cls, name, _on_a_twin(vars(cls)[name], name in _METHODS_OF_ROWS))
            for name in vars(cls).keys() & {*_METHODS_OF_ROWS} - {"predict"}:  # which is lazy
                setattr(cls, name, gathering(vars(cls)[name]))

    def __getstate__(self) -> dict[str, Any]:
        """Arrays are stored as NumPy's, so that a model fitted on a GPU or on tensors opens without either."""
        return _on_host(self._native_state())

    def _native_state(self) -> dict[str, Any]:
        state = vars(self).copy()
        originals = state.pop("_originals", {})
        return state | {name: array for name, (tensor, array) in originals.items() if state.get(name) is tensor}


def _on_a_twin(method: Callable[..., Any], takes_rows: bool) -> Callable[..., Any]:
    @wraps(method)
    def call(self: Stateful, *args: Any, **kwargs: Any) -> Any:
        like, args, kwargs = tables_imported(["X"] * takes_rows, args, kwargs)
        like = like if takes_rows else next((tensor for tensor, _ in (self._originals or {}).values()), None)
        twin, before = object.__new__(type(self)), self._native_state()
        twin.__dict__ = before.copy()
        result = method(twin, *args, **kwargs)
        after: dict[str, Any] = dict(vars(twin))
        if after.keys() != before.keys() or any(after[name] is not before[name] for name in after):
            fitted = {name: (exported(value, like), value) for name, value in after.items() if name.endswith("_")}
            originals = {name: pair for name, pair in fitted.items() if pair[0] is not pair[1] and is_tensor(pair[0])}
            after |= {name: tensor for name, (tensor, _) in originals.items()}
            self.__dict__ = after | {"_originals": originals} if originals else after
        return self if result is twin else exported(result, like)

    return call


def _on_host(value: Any) -> Any:
    if type(value) is dict:
        return {key: _on_host(entry) for key, entry in value.items()}
    return type(value)(map(_on_host, value)) if type(value) in (list, tuple) else on_host(value)


def name_publicly(namespace: dict[str, Any]) -> None:
    """Makes pickles name the classes that a package exports by that package, so that their modules may move."""
    for value in map(namespace.get, namespace["__all__"]):
        if isinstance(value, type):
            value.__module__ = namespace["__name__"]
