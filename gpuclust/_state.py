"""An estimator's fitted state: it changes all at once, shows in the caller's type, and is stored as NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from sklearn.base import BaseEstimator

from gpuclust._input.chunked import gathering
from gpuclust._input.devices import is_tensor
from gpuclust._input.tensors import exported, tables_imported
from gpuclust.storage import Stored

_METHODS_OF_ROWS = ("fit", "fit_predict", "fit_transform", "predict", "score", "transform")
_METHODS_OF_THE_FIT = ("cut", "dbscan_clustering")


class Stateful(Stored, BaseEstimator):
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

    def _state_to_store(self) -> dict[str, Any]:
        return self._native_state()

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
