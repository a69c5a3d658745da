"""``public_call``, the one wrapper between a caller and a public function or method."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable
from functools import partial, wraps
from itertools import product
from typing import Any, NamedTuple, TypeVar, overload

import sklearn
from sklearn.base import BaseEstimator

from gpuclust._input import chunked
from gpuclust._input.arrays import holds_samples, on_host
from gpuclust._input.devices import backend_of, configured_backend, has_device, is_tensor
from gpuclust._input.names import check_row_order
from gpuclust._input.tensors import exported, imported

Function = TypeVar("Function", bound=Callable[..., Any])

_ROW_VECTORS = ("labels", "labels_pred", "sample_weight")
"""The arguments that have an entry for each row of the table."""
_ORIGINALS = "_originals"
"""The attribute under which a model keeps, for each fitted tensor, the array that it was made from.

Later calls work on those arrays, because JAX may have narrowed the tensors to 32 bits.
"""


@overload
def public_call(function: Function, /) -> Function: ...
@overload
def public_call(*, lazy: bool = False, set_output: bool = False) -> Callable[[Function], Function]: ...
def public_call(function: Any = None, /, *, lazy: bool = False, set_output: bool = False) -> Any:
    """Lets a public function or an estimator's method take any kind of table, and answer in that kind.

    The tables are the arguments ``X`` and ``Y``. A function without an ``X`` has its first argument as its table, and
    a method without one, such as ``cut``, answers as the fit did. The wrapper does these things:

    1. It gathers Dask input, and turns tensors and other CUDA arrays into NumPy or CuPy views.
    2. It brings results and fitted arrays back to the host, if the ``device`` setting sent the work to a card.
    3. It turns results and fitted arrays into tensors, if the table was one.
    4. It refuses labels or weights whose pandas index shows that they are in another order than the rows.
    5. It runs a method on a copy of the model, so that a call that fails or is interrupted changes nothing.

    ``lazy`` marks a ``predict`` method, which maps over Dask input if it is given nothing else. ``set_output`` marks
    a method whose result scikit-learn may put into a data frame, for which it must be on the host.
    """
    if function is None:
        return partial(public_call, lazy=lazy, set_output=set_output)
    parameters = list(inspect.signature(function).parameters)
    is_method = parameters[0] == "self"
    tables = _table_positions(parameters, is_method)
    vectors = {name: parameters.index(name) for name in _ROW_VECTORS if name in parameters}

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = _pick(tables, args, kwargs)
        if lazy and len(args) + len(kwargs) == 2 and chunked.is_chunked(given.get("X")):
            return chunked.predict_lazily(args[0], given["X"])
        given = {name: chunked.gathered(table, name) for name, table in given.items()}
        for (name, vector), (table_name, table) in product(_pick(vectors, args, kwargs).items(), given.items()):
            check_row_order(vector, name, table, table_name)
        caller = _Caller.of(given) if given or not is_method else _Caller.of({"labels_": _fitted_labels(args[0])})
        args, kwargs = _replace(tables, args, kwargs, {name: imported(table) for name, table in given.items()})
        if not is_method:
            return caller.returned(function(*args, **kwargs))

        model, *rest = args
        twin = object.__new__(type(model))
        before = native_state(model)
        vars(twin).update(before)
        result = function(twin, *rest, **kwargs)
        if result is twin:
            result = model
        else:
            result = on_host(result) if set_output and _wants_a_frame(model) else caller.returned(result)
        _commit(model, before, vars(twin), caller)
        return result

    return call


def native_state(model: Any) -> dict[str, Any]:
    """Returns a copy of a model's attributes, in which each fitted tensor is the NumPy or CuPy array behind it."""
    state = vars(model).copy()
    for name, (tensor, array) in state.pop(_ORIGINALS, {}).items():
        if state.get(name) is tensor:  # Otherwise the user has replaced it.
            state[name] = array
    return state


class _Caller(NamedTuple):
    """How the caller holds the tables of one call."""

    tensor: Any  # A table that is a tensor, or None.
    was_moved: bool  # Whether the tables are on the host while a card computes.

    @classmethod
    def of(cls, tables: dict[str, Any]) -> _Caller:
        arrays = [_array_within(table) for table in tables.values()]
        places = [backend_of(array) for array in arrays if has_device(array)]
        if len(set(places)) > 1:
            first, second = ("the CPU" if backend is None else backend.device for backend in places)
            raise ValueError(f"{' and '.join(tables)} are on two devices, {first} and {second}; move them to one.")
        tensor = next(filter(is_tensor, tables.values()), None)
        return cls(tensor, was_moved=not any(places) and configured_backend() is not None)

    def returned(self, result: Any) -> Any:
        if self.was_moved:
            result = _map_arrays(_moved_to_host, result)
        return result if self.tensor is None else _map_arrays(partial(exported, like=self.tensor), result)


def _commit(model: Any, before: dict[str, Any], after: dict[str, Any], caller: _Caller) -> None:
    """Gives the model its twin's attributes in one assignment, so that another thread never sees half of a fit."""
    changed = {name: value for name, value in after.items() if name not in before or value is not before[name]}
    if not changed and after.keys() == before.keys():
        return
    state = after | (_map_arrays(_moved_to_host, changed) if caller.was_moved else {})
    fitted = {name: (exported(array, caller.tensor), array) for name, array in state.items() if name.endswith("_")}
    originals = {name: (tensor, array) for name, (tensor, array) in fitted.items() if tensor is not array}
    if originals:
        state |= {name: tensor for name, (tensor, _) in originals.items()}
        state[_ORIGINALS] = originals
    model.__dict__ = state


def _table_positions(parameters: list[str], is_method: bool) -> dict[str, int]:
    if "X" in parameters:
        return {name: parameters.index(name) for name in ("X", "Y") if name in parameters}
    return {} if is_method else {parameters[0]: 0}


def _pick(positions: dict[str, int], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Returns those of the named arguments that were passed, by position or by name."""
    by_position = {name: args[position] for name, position in positions.items() if position < len(args)}
    by_name = {name: kwargs[name] for name in positions if name in kwargs}
    return {name: table for name, table in (by_position | by_name).items() if table is not None}


def _replace(
    tables: dict[str, int], args: tuple[Any, ...], kwargs: dict[str, Any], values: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    by_position = {tables[name]: value for name, value in values.items() if name not in kwargs}
    by_name = {name: value for name, value in values.items() if name in kwargs}
    return tuple(by_position.get(position, arg) for position, arg in enumerate(args)), kwargs | by_name


def _fitted_labels(model: Any) -> Any:
    """Returns the labels as the fit gave them, even if the user has since replaced a tensor of them."""
    originals = vars(model).get(_ORIGINALS, {})
    return originals["labels_"][0] if "labels_" in originals else vars(model).get("labels_")


def _array_within(table: Any) -> Any:
    """Returns the array that shows where a table is. Uncertain objects hold their samples, or are a list of arrays."""
    if holds_samples(table):
        return table.samples
    if isinstance(table, list | tuple) and table and backend_of(table[0]) is not None:
        return table[0]
    return table


def _moved_to_host(value: Any) -> Any:
    """Also moves the arrays inside uncertain objects, and inside a model that another model holds."""
    if not (holds_samples(value) or isinstance(value, BaseEstimator)):
        return on_host(value)
    moved = object.__new__(type(value))
    vars(moved).update(_map_arrays(_moved_to_host, vars(value)))
    return moved


def _map_arrays(convert: Callable[[Any], Any], value: Any) -> Any:
    """Converts every value within nested tuples, lists, dicts and dataclasses."""
    within = partial(_map_arrays, convert)
    if type(value) is dict:
        return {key: within(entry) for key, entry in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(within, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(within, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: within(getattr(value, field.name)) for field in dataclasses.fields(value) if field.init}
        return dataclasses.replace(value, **fields)
    return convert(value)


def _wants_a_frame(model: Any) -> bool:
    """Tells whether ``set_output``, or scikit-learn's global setting, asks for a data frame."""
    own_setting = getattr(model, "_sklearn_output_config", {})
    return own_setting.get("transform", sklearn.get_config()["transform_output"]) != "default"
