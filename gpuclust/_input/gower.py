"""Gower's dissimilarity (Gower 1971), with ordinal columns as in Kaufman and Rousseeuw (1990)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import Gower
from gpuclust._input import coding as codings
from gpuclust._input import gaps
from gpuclust._input.arrays import Arrays, on_host
from gpuclust._input.checks import check_choice, check_number
from gpuclust._input.coding import Coding
from gpuclust._input.columns import Column, array_columns, as_cells, column_names, frame_columns, is_frame
from gpuclust._input.dense import Rows, check_table, check_widths, precision_of
from gpuclust._input.names import per_column
from gpuclust._input.transforms import Affine

TYPES = ("numeric", "ordinal", "nominal", "asymmetric")
FARTHEST = 2.0**40
"""How many of the fitted ranges a new value may lie away. Sums of such terms still fit into float32."""

# The compiled metric reads the columns in these runs, so that it chooses a formula once for each run.
_NUMERIC, _NOMINAL, _NUMERIC_WITH_GAPS, _NOMINAL_WITH_GAPS, _ASYMMETRIC = range(5)


def read(
    arrays: Arrays, given: dict[str, Any], options: dict[str, Any], fitted: Coding | None
) -> tuple[list[Rows], Coding, dict[str, Any]]:
    """Returns the named tables as numbers with NaN for the gaps, their coding, and the options in full.

    A column of weight 0 is not read, and becomes all gaps. With the coding of a fit, Y is in that coding already.
    """
    given = {name: _as_table(arrays, table, name) for name, table in given.items()}
    width = check_widths([table.shape[1] for table, _ in given.values()])
    names = next((names for _, names in given.values() if names), list(range(width)))
    types, weights = _read_options(options, names)
    skipped = [position for position, weight in enumerate(weights) if not weight]

    tables = {name: table for name, (table, _) in given.items()}
    if fitted is not None and (_is_mixed(tables["X"]) or not codings.is_identity(fitted)):
        (tables["X"],) = codings.encode([_columns(tables["X"], "X", names, skipped)], fitted, fitted=True)
    if any(map(_is_mixed, tables.values())):
        columns = [_columns(table, name, names, skipped) for name, table in tables.items()]
        coding = codings.learn(columns, types)
        tables = dict(zip(tables, codings.encode(columns, coding, fitted=False), strict=True))
    else:
        coding = codings.of_numbers(types)
    types = [kind for kind, _, _ in coding]
    rows = [_checked(arrays.backend, table, name, names, types, skipped) for name, table in tables.items()]
    return rows, coding, {"types": types, "weights": weights, "min_present": gaps.read_min_present(options)}


def _read_options(options: dict[str, Any], names: list[Any]) -> tuple[list[Any], list[float]]:
    """Returns a type, which may be None, and a weight for each column."""
    types = per_column("types", options.get("types"), names)
    for kind in types:
        check_choice("Each of types", kind, (*TYPES, None))
    given = per_column("weights", options.get("weights"), names)
    weights = [check_number("Each of weights", 1 if weight is None else weight, at_least=0) for weight in given]
    if not any(weights):
        raise ValueError("weights must have a positive entry.")
    return types, weights


def _as_table(arrays: Arrays, X: Any, name: str) -> tuple[Any, list[Any] | None]:
    """Returns a frame, a host array of mixed cells or a native array of numbers; and the names of its columns."""
    names = column_names(X)
    if isinstance(X, list | tuple):
        X = as_cells(X)
    if hasattr(X, "shape"):  # One column or row of a frame should be told that it is not a table.
        check_table(X, name)
    if not _is_mixed(X):
        X = arrays.native(X, name)
        check_table(X, name)
    return X, names


def _is_mixed(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return X.dtype.kind in "OUSMm" or np.ma.is_masked(X)
    return is_frame(X)


def _columns(X: Any, name: str, names: list[Any], skipped: list[int]) -> list[Column]:
    if is_frame(X):
        return frame_columns(X, name, skipped)
    return array_columns(np.asanyarray(on_host(X)), name, skipped, names)


def _checked(backend: Backend, matrix: Any, name: str, names: list[Any], types: list[str], skipped: list[int]) -> Rows:
    native = backend.np
    data = native.ascontiguousarray(native.asarray(matrix), precision_of(matrix))
    if skipped:  # A model keeps these rows, and must not keep what it does not need.
        data = data.copy()
        data[:, native.asarray(skipped)] = np.nan
    rows = gaps.read_with_gaps(backend, data, name, names)
    asymmetric = np.flatnonzero(np.array(types) == "asymmetric")
    if len(asymmetric):
        flags = data.take(native.asarray(asymmetric), axis=1)
        is_wrong = backend.to_host(((flags != 0) & (flags != 1) & ~native.isnan(flags)).any(axis=0))
        if is_wrong.any():
            column = names[asymmetric[is_wrong][0]]
            raise ValueError(f"Column {column!r} of {name} is 'asymmetric', so it must hold booleans or 0 and 1.")
    return rows


def build(
    backend: Backend, options: dict[str, Any], tables: Sequence[Array], weights: Array | None, ranges: Affine | None
) -> tuple[list[Items], Affine]:
    """Returns items in which a pair without a usable column is at 0, and the lows and highs that set the ranges."""
    native = backend.np
    dtype = np.result_type(*(table.dtype for table in tables))
    low, high, has_gap = gaps.observed_ranges(backend, tables)
    if ranges is None and weights is not None:
        ranges = (*gaps.observed_ranges(backend, [tables[0][weights > 0]])[:2], None)
    ranges = ranges or (low, high, None)

    types = np.array(options["types"])
    runs = np.where(types == "nominal", _NOMINAL, _NUMERIC) + has_gap * _NUMERIC_WITH_GAPS
    runs[types == "asymmetric"] = _ASYMMETRIC
    used = np.flatnonzero(options["weights"])
    order = used[np.argsort(runs[used], kind="stable")]
    run_starts = np.searchsorted(runs[order], range(_NOMINAL, _ASYMMETRIC + 1)).tolist()
    w = np.array(options["weights"])[order]
    w = np.ldexp(w, -math.frexp(w.max())[1]).astype(dtype)
    n_without_gaps = run_starts[1]
    total = float(np.cumsum(w)[n_without_gaps - 1]) if n_without_gaps else 0.0  # It is added up as the kernels do.

    # Ranges are halved, since a whole one can overflow. A power of two then brings each near 1 without rounding, so
    # that equal differences stay equal.
    is_numeric = np.isin(runs[order], (_NUMERIC, _NUMERIC_WITH_GAPS))
    half_ranges = ranges[1][order] / 2 - ranges[0][order] / 2
    varies = is_numeric & (half_ranges > 0)
    mantissas, exponents = np.frexp(np.where(varies, half_ranges, np.maximum(-low, high)[order] * is_numeric))
    scales = np.where(varies, w / np.where(varies, 2 * mantissas, 1), 0).astype(dtype)
    top = _largest_term((high / 2 - low / 2)[order][varies], half_ranges[varies], order[varies])

    metric = Gower(native.asarray(w), native.asarray(scales), total, top, 0.0, *run_starts)
    columns = (table.take(native.asarray(order), axis=1).astype(dtype, copy=False) for table in tables)
    data = [native.ascontiguousarray(native.ldexp(table, native.asarray(-exponents))) for table in columns]
    return [Items(backend, metric, table, dtype, ceiling=top) for table in data], ranges


def _largest_term(present: np.ndarray, fitted: np.ndarray, columns: np.ndarray) -> float:
    """Returns 1, or more if the present values span more than the ranges of a fit."""
    is_too_far = present / FARTHEST > fitted
    if is_too_far.any():
        raise ValueError(f"Column {columns[is_too_far][0]} of X has a value too far outside the range of the fit.")
    return float((present / fitted).max()) * (1 + 1e-5) if (present > fitted).any() else 1.0
