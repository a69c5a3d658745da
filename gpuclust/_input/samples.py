"""Reading the samples of uncertain objects: a block, a ragged list or a long table becomes ``Samples``."""

from __future__ import annotations

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from gpuclust._engine.device import vectors
from gpuclust._engine.device.backend import device_backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.uncertain.samples import Samples, bounds_of, maxima, owners_of, take, totals
from gpuclust._input.arrays import Arrays
from gpuclust._input.categories import Categories, check_exact, without_objects
from gpuclust._input.chunked import gathered
from gpuclust._input.columns import NotNumericError, is_missing
from gpuclust._input.dense import precision_of
from gpuclust._input.names import check_row_order, matched_to_columns

LEAST_WEIGHT = 1e-290
"""A smaller share of its object's greatest weight could vanish when it is scaled, and counts as 0."""


class SampleTable(NamedTuple):
    """Native arrays with a row per sample, gaps included."""

    values: Array
    weights: Array | None
    owners: Array  # The position in `ids` of each row's object.
    ids: np.ndarray
    feature_names: np.ndarray | None


def is_ragged(samples: Any) -> bool:
    """Whether this is a sequence of separate arrays: a list, or an array or a series that holds them."""
    holds_arrays = getattr(getattr(samples, "dtype", None), "kind", "") == "O" and samples.ndim == 1
    return isinstance(samples, list | tuple) or holds_arrays


def read_block(arrays: Arrays, samples: Any, weights: Any, categories: Categories | None) -> SampleTable:
    values, _ = _numbers(arrays, samples, "samples", categories)
    if values.ndim != 3:
        raise ValueError(
            f"Uncertain objects are an (objects, samples, features) array or a list of (samples, features) arrays; got "
            f"shape {values.shape}. For one feature pass samples[:, :, None]; for a row per sample, use "
            "UncertainObjects.from_table."
        )
    n, s, d = values.shape
    if weights is not None:
        weights = _weights(arrays, weights, "weights", (n, s)).reshape(-1)
    return SampleTable(values.reshape(n * s, d), weights, arrays.backend.np.arange(n).repeat(s), np.arange(n), None)


def read_ragged(arrays: Arrays, samples: list[Any], weights: Any, categories: Categories | None) -> SampleTable:
    native = arrays.backend.np
    n = len(samples)
    if n == 0:
        raise ValueError("There are no objects; at least one is needed.")
    parts: list[Any] = []
    names = None
    for i, given in enumerate(samples):
        part, own_names = _rows(arrays, given, f"Object {i}", categories)
        if len(part) == 0:
            raise _empty_object(i)
        if parts and part.shape[1] != parts[0].shape[1]:
            raise ValueError(f"Object {i} has {part.shape[1]} features, but object 0 has {parts[0].shape[1]}.")
        check_same_names(own_names, names, f"Object {i}", "earlier objects")
        names = names if own_names is None else own_names
        parts.append(part)
    if weights is not None:
        if is_ragged(weights):
            each = list(weights)
        else:
            each = list(map(arrays.backend.leave, native.atleast_2d(_numbers(arrays, weights, "weights")[0])))
        if len(each) != n:
            raise ValueError(f"weights must hold one vector for each of the {n} objects; got {len(each)}.")
        weights = native.concatenate(
            [_weights(arrays, each[i], f"The weights of object {i}", (len(parts[i]),)) for i in range(n)]
        )
    owners = owners_of(arrays.backend, bounds_of(np.array([len(part) for part in parts])))
    return SampleTable(native.concatenate(parts), weights, owners, np.arange(n), names)


def read_long(arrays: Arrays, values: Any, object_ids: Any, weights: Any, categories: Categories | None) -> SampleTable:
    check_row_order(object_ids, "object_ids", values, "values")
    check_row_order(weights, "weights", values, "values")
    values, names = _rows(arrays, gathered(values, "values"), "values", categories)
    ids, owners = _read_ids(arrays, gathered(object_ids, "object_ids"), len(values))
    weights = None if weights is None else _weights(arrays, weights, "weights", (len(values),))
    return SampleTable(values, weights, owners, ids, names)


def check_same_names(names: np.ndarray | None, expected: np.ndarray | None, name: str, other: str) -> None:
    if names is not None and expected is not None and names.tolist() != expected.tolist():
        raise ValueError(
            f"{name} has the columns {names.tolist()}, but {other} have {expected.tolist()}; select the same ones, "
            "in the same order."
        )


def in_feature_order(value: Any, names: np.ndarray | None, name: str) -> Any:
    """Puts the columns of a data frame into the order of the objects' features. Anything else stays as it is."""
    frame = nw.from_native(value, eager_only=True, pass_through=True)
    if names is None or not isinstance(frame, nw.DataFrame):
        return value
    header = nw.from_dict({column: [0.0] for column in names}, backend=nw.get_native_namespace(frame))
    return matched_to_columns(value, header.to_native(), name)


def gather(arrays: Arrays, table: SampleTable, discrete: bool, min_samples: int | None) -> tuple[Samples, np.ndarray]:
    """Checks the table, drops its gaps, and copies the rest object by object. It also returns which objects it kept.

    Objects with fewer than ``min_samples`` are left out. If that is None, an empty object is an error.
    """
    backend = arrays.backend
    native = backend.np
    n = len(table.ids)
    values, weights, is_usable = _usable_rows(arrays, table, discrete)
    owners = table.owners
    if bool(is_usable.all() & (owners[1:] >= owners[:-1]).all()):
        values = values.copy()
        bounds = backend.to_host(native.searchsorted(owners, native.arange(n + 1)))
    else:
        rows = native.flatnonzero(is_usable)
        order, bounds = vectors.sort_by_group(backend, owners[rows], n)
        rows = rows[order]
        values = values.take(rows, axis=0)
        owners = owners[rows]
        weights = None if weights is None else weights[rows]

    counts = np.diff(bounds)
    is_kept = counts >= (min_samples or 1)
    if min_samples is None and not is_kept.all():
        raise _empty_object(table.ids.tolist()[is_kept.argmin()])
    if not is_kept.any():
        raise ValueError(
            f"No object has {min_samples} or more samples without a gap and with a positive weight; "
            f"the most is {counts.max()}."
        )
    if weights is None:
        weights = native.asarray(1 / np.maximum(counts, 1)).take(owners)
    else:
        weights /= totals(backend, weights, owners, n)[owners]
    samples = Samples(native.ascontiguousarray(values), weights, bounds.astype(np.int64))
    return samples if is_kept.all() else take(backend, samples, np.flatnonzero(is_kept)), is_kept


def _usable_rows(arrays: Arrays, table: SampleTable, discrete: bool) -> tuple[Array, Array | None, Array]:
    """Returns the values as floats, the weights over their object's greatest, and which rows are samples."""
    native = arrays.backend.np
    values, weights, owners, ids, _ = table
    if len(ids) == 0 or values.shape[1] == 0:
        raise ValueError(f"There are {len(ids)} objects of {values.shape[1]} features; at least one of each is needed.")

    def refuse(is_bad: Array, fault: str) -> None:
        if bool(is_bad.any()):
            row = int(is_bad.argmax()) // (is_bad.size // len(is_bad))
            raise ValueError(f"Object {ids.tolist()[int(owners[row])]!r} has {fault}.")

    if discrete and values.dtype.kind in "iu" and values.itemsize == 8:
        refuse((values > 2**53) | (values.astype(np.float64) < -(2**53)), "a value beyond 2**53; use smaller codes")
    values = values.astype(precision_of(values), copy=False)
    is_complete = native.ones(len(values), bool)
    if not bool(native.isfinite(values).all()):
        refuse(native.isinf(values), "an infinite value; replace it with NaN to drop that sample")
        is_complete = ~native.isnan(values).any(axis=1)
    if weights is None:
        return values, None, is_complete
    is_bad = (weights < 0) | native.isinf(weights) | (native.isnan(weights) & is_complete)
    refuse(is_bad, "a negative, infinite or NaN weight")
    scaled = native.where(is_complete, weights, 0.0)
    scaled /= native.where(scaled > 0, maxima(arrays.backend, scaled, owners, len(ids))[owners], 1.0)
    return values, scaled, scaled > LEAST_WEIGHT


def _empty_object(name: Any) -> ValueError:
    return ValueError(f"Object {name!r} is empty: it has no sample without a gap and with a positive weight. Drop it.")


def _numbers(
    arrays: Arrays, value: Any, name: str, categories: Categories | None = None
) -> tuple[Any, np.ndarray | None]:
    """Returns a native array with NaN for every kind of gap, and the names of a data frame's columns."""
    names = None
    if np.ma.isMaskedArray(value) and not np.ma.is_masked(value):
        value = value.data
    elif np.ma.isMaskedArray(value):
        numeric = value.dtype.kind in "biuf"
        value = np.ma.filled(value.astype(precision_of(value)), np.nan) if numeric else value.tolist()
    if hasattr(value, "to_numpy"):
        value, names = _from_frame(value, name, categories)
    return arrays.native(without_objects(value, name, categories), name), names


def _from_frame(value: Any, name: str, categories: Categories | None) -> tuple[Any, np.ndarray | None]:
    data = nw.from_native(value, eager_only=True, allow_series=True, pass_through=True)
    if not isinstance(data, nw.DataFrame | nw.Series):
        return np.asarray(value), None
    columns = [data] if isinstance(data, nw.Series) else list(data.iter_columns())
    parts = []
    for feature, column in enumerate(columns):
        if categories is not None and column.dtype in (nw.String, nw.Categorical, nw.Enum, nw.Object):
            parts.append(categories.encode_column(column.to_list(), feature, name))
        elif column.dtype == nw.Object:
            parts.append(column.to_numpy())
        elif column.dtype.is_numeric() or column.dtype in (nw.Boolean, nw.Unknown):
            if categories is not None and column.dtype.is_integer():  # Beside gaps or floats they would be rounded.
                check_exact([column.min(), column.max()], name)
            exact = column.dtype.is_integer() and not column.null_count()
            parts.append((column if exact or column.dtype == nw.Float32 else column.cast(nw.Float64)).to_numpy())
        else:
            raise NotNumericError(
                f"{name} must hold numbers, but column {column.name!r} has type {column.dtype}. Leave it out; only "
                "the samples of discrete objects may be text."
            )
    if isinstance(data, nw.Series):
        return parts[0], None
    named = all(isinstance(column, str) for column in data.columns)
    values = np.stack(parts, axis=1) if parts else np.empty(data.shape)
    return values, np.array(data.columns, object) if named else None


def _rows(arrays: Arrays, value: Any, name: str, categories: Categories | None) -> tuple[Any, np.ndarray | None]:
    values, names = _numbers(arrays, value, name, categories)
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (samples, features), or (samples,); got {values.shape}.")
    return values[:, None] if values.ndim == 1 else values, names


def _weights(arrays: Arrays, value: Any, name: str, shape: tuple[int, ...]) -> Any:
    weights, _ = _numbers(arrays, value, name)
    if weights.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, with one entry per sample; got {weights.shape}.")
    return weights.astype(np.float64, copy=False)


def _read_ids(arrays: Arrays, object_ids: Any, length: int) -> tuple[np.ndarray, Any]:
    """Returns the distinct ids, sorted and on the host, and each row's position among them."""
    given = object_ids if device_backend(object_ids) is not None else np.asarray(object_ids)
    if tuple(given.shape) != (length,) or length == 0:
        raise ValueError(f"object_ids must have one entry for each of the {length} rows, and some; got {given.shape}.")
    if isinstance(object_ids, list | tuple) and given.dtype.kind in "USf":  # NumPy would turn NaN into text.
        given = np.asarray(object_ids, dtype=object)
    missing = ValueError("object_ids has missing values (NaN, NaT or None); drop those rows.")
    if np.ma.is_masked(object_ids):
        raise missing
    if not isinstance(given, np.ndarray) or given.dtype.kind in "biuf":
        ids, owners = vectors.encode(arrays.backend, arrays.native(given, "object_ids"))
        ids = arrays.backend.to_host(ids)
    elif given.dtype != object:
        ids, owners = np.unique(given, return_inverse=True)
    else:
        entries = given.tolist()
        distinct = list(dict.fromkeys(entries))
        if any(map(is_missing, distinct)):
            raise missing
        try:
            ids = np.fromiter(sorted(distinct), object, len(distinct))
        except TypeError as error:
            raise ValueError(f"object_ids must be all numbers or all text, so that they sort: {error}") from error
        positions = {entry: position for position, entry in enumerate(ids)}
        owners = np.fromiter(map(positions.__getitem__, entries), np.int64, length)
    if (ids != ids).any():
        raise missing
    return ids, arrays.backend.np.asarray(owners)
