"""Gower's dissimilarity (Gower 1971), with ordinal columns as in Kaufman and Rousseeuw (1990)."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.vectors import distinct_rows
from gpuclust._engine.reductions.distances import distances
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import Gower
from gpuclust._input import coding as codings
from gpuclust._input.arrays import Arrays, on_host
from gpuclust._input.checks import check_choice, check_number, warn
from gpuclust._input.coding import Coding
from gpuclust._input.columns import Column, array_columns, column_names, frame_columns, is_frame
from gpuclust._input.dense import Rows, check_table, check_widths, precision_of
from gpuclust._input.transforms import Affine

TYPES = ("numeric", "ordinal", "nominal", "asymmetric")
FARTHEST = 2.0**40
"""How many of the fitted ranges a new value may lie away."""


def read(
    arrays: Arrays, given: dict[str, Any], options: dict[str, Any], fitted: Coding | None
) -> tuple[list[Rows], Coding, dict[str, Any]]:
    """The named tables as numbers with NaN for the gaps, their coding, and a type and a weight per column.

    With the coding of a fit, Y is in that coding already.
    """
    if fitted is not None:
        given = given | {"X": _encode(arrays, given["X"], fitted)}
    mixed = any(map(_is_mixed, given.values()))
    tables: list[Any] = [
        _columns(table, name) if mixed else _array(arrays, table, name) for name, table in given.items()
    ]
    d = check_widths([len(table) if mixed else table.shape[1] for table in tables])
    names = next(filter(None, map(column_names, given.values())), None) or list(range(d))
    types, weights = (_per_column(option, options.get(option), names) for option in ("types", "weights"))
    for kind in types:
        check_choice("Each of types", kind, (*TYPES, None))
    weights = [check_number("Each of weights", 1 if w is None else w, at_least=0) for w in weights]
    if not any(weights):
        raise ValueError("weights must have a positive entry.")
    types = [kind or (None if w else "nominal") for kind, w in zip(types, weights, strict=True)]  # which takes anything
    coding = codings.learn(tables, types) if mixed else codings.of_numbers(types)
    matrices = codings.encode(tables, coding, fitted=False) if mixed else tables
    types = [kind for kind, _, _ in coding]
    rows = [_checked(arrays, matrix, name, names, types) for name, matrix in zip(given, matrices, strict=True)]
    return rows, coding, {"types": types, "weights": weights}


def _encode(arrays: Arrays, X: Any, coding: Coding) -> Any:
    """New rows, in the coding of the fitted ones."""
    if not _is_mixed(X):
        X = _array(arrays, X, "X")
        if codings.is_identity(coding):
            return X
    columns = _columns(X, "X")
    check_widths([len(columns), len(coding)])
    return codings.encode([columns], coding, fitted=True)[0]


def _is_mixed(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return X.dtype.kind in "OUSMm" or np.ma.is_masked(X)
    return isinstance(X, list | tuple) or is_frame(X)


def _array(arrays: Arrays, X: Any, name: str) -> Any:
    if hasattr(X, "shape"):  # one column or row of a frame should be told that it is not a table
        check_table(X, name)
    check_table(array := arrays.native(X, name), name)
    return array


def _columns(X: Any, name: str) -> list[Column]:
    if is_frame(X):
        check_table(X, name)
        return frame_columns(X, name)
    array = np.array(X, object) if isinstance(X, list | tuple) else np.asanyarray(on_host(X))
    check_table(array, name)
    return array_columns(array, name)


def _per_column(option: str, value: Any, names: list[Any]) -> list[Any]:
    """From an entry per column, or a mapping from the names or positions of some; None for the others."""
    if value is None or hasattr(value, "keys"):
        entries: list[Any] = [None] * len(names)
        for key, entry in dict(value if value is not None else {}).items():
            places = [place for place, name in enumerate(names) if name == key]
            if not (places or (isinstance(key, Integral) and 0 <= int(key) < len(names))):
                raise ValueError(f"{option} names the column {key!r}, which X does not have.")
            for place in places or [key]:
                entries[place] = entry
        return entries
    array = np.asarray(on_host(value), object)
    if array.shape != (len(names),):
        raise ValueError(
            f"{option} must be a dict, or have an entry for each of the {len(names)} columns; got {value!r}."
        )
    return array.tolist()


def _checked(arrays: Arrays, matrix: Any, name: str, names: list[Any], types: list[str]) -> Rows:
    backend, xp = arrays.backend, arrays.backend.np
    data = xp.ascontiguousarray(xp.asarray(matrix), precision_of(matrix))
    if bool((infinite := xp.isinf(data)).any()):
        column = names[int(infinite.any(axis=0).argmax())]
        raise ValueError(f"Column {column!r} of {name} contains inf. Values must be finite, or NaN for a gap.")
    if len(places := np.flatnonzero(np.array(types) == "asymmetric")):
        flags = data.take(xp.asarray(places), axis=1)
        for place in places[backend.to_host(((flags != 0) & (flags != 1) & (flags == flags)).any(axis=0))]:
            raise ValueError(f"Column {names[place]!r} of {name} is 'asymmetric', so it must hold booleans or 0 and 1.")
    return Rows(data, backend.extent(data))


def build(
    backend: Backend, options: dict[str, Any], tables: Sequence[Any], weights: Any, ranges: Affine | None
) -> tuple[list[Items], Affine]:
    """Items in which a pair without a usable column is at 0, and the lows and highs that set the columns' ranges."""
    xp, dtype = backend.np, np.result_type(*(table.dtype for table in tables))
    low, high, gaps = _observed(backend, tables)
    if ranges is None:
        ranges = (*((low, high) if weights is None else _observed(backend, [tables[0][weights > 0]])[:2]), None)
    types, w = np.array(options["types"]), np.array(options["weights"])
    runs = np.where(types == "asymmetric", 4, (types == "nominal") + 2 * gaps)
    order = np.flatnonzero(w)[np.argsort(runs[w > 0], kind="stable")]
    starts, numeric = np.searchsorted(runs[order], range(1, 5)).tolist(), np.isin(runs[order], (0, 2))
    w = np.ldexp(w[order], -math.frexp(w.max())[1]).astype(dtype)

    # A power of two brings each range near 1 without rounding, so that equal differences stay equal.
    fitted, present = ranges[1][order] / 2 - ranges[0][order] / 2, high[order] / 2 - low[order] / 2  # half ranges
    spread, reach = numeric & (fitted > 0), 1.0
    mantissas, exponents = np.frexp(np.where(spread, fitted, np.maximum(-low, high)[order] * numeric))
    if (beyond := spread & (present > fitted)).any():
        if (too_far := beyond & (present / FARTHEST > fitted)).any():
            raise ValueError(f"Column {order[too_far][0]} of X has a value too far outside the range of the fit.")
        reach = float((present[beyond] / fitted[beyond]).max()) * (1 + 1e-5)
    scales = np.where(spread, w / np.where(spread, 2 * mantissas, 1), 0).astype(dtype)
    total = float(np.cumsum(w)[starts[1] - 1]) if starts[1] else 0.0  # added in the order that the kernels use
    metric = Gower(xp.asarray(w), xp.asarray(scales), total, reach, 0.0, *starts)
    order, exponents = xp.asarray(order), xp.asarray(-exponents)
    data = [xp.ldexp(table.take(order, axis=1).astype(dtype, copy=False), exponents) for table in tables]
    return [Items(backend, metric, xp.ascontiguousarray(table), dtype, ceiling=reach) for table in data], ranges


def _observed(backend: Backend, tables: Sequence[Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per column its lowest and highest value, or zeros if it has none, and whether it has a gap."""
    xp = backend.np
    data = tables[0] if len(tables) == 1 else xp.concatenate(tables)
    low, high, _ = backend.extent(data)
    if (gaps := ~(np.isfinite(low) & np.isfinite(high))).any():
        missing = xp.isnan(data)
        low = backend.to_host(xp.where(missing, np.inf, data).min(axis=0)).astype(np.float64)
        high = backend.to_host(xp.where(missing, -np.inf, data).max(axis=0)).astype(np.float64)
    return np.where(low <= high, low, 0), np.where(low <= high, high, 0), gaps


def settle_undefined(items: list[Items], subset: Any, *, allowed: bool) -> list[Items]:
    """Refuses a pair that has no usable column or, if such are ``allowed``, warns and puts it at NaN."""
    metric = items[0].metric
    assert isinstance(metric, Gower)
    marked = [dataclasses.replace(part, metric=metric._replace(undefined=math.nan)) for part in items]
    if metric.total or (pair := _undefined_pair(marked, metric.asymmetric)) is None:
        return items
    i, j = pair if subset is None else (int(subset[row]) for row in pair)
    rows = f"Row {i} of X and row {j} of Y, or of the fitted rows," if len(items) > 1 else f"Rows {i} and {j} of X"
    problem = f"{rows} have no column that Gower can compare: each is missing in one, or is asymmetric and 0 in both."
    if not allowed:
        raise ValueError(f"{problem} Drop such rows, or fill some of the gaps in.")
    warn(f"{problem} Their distance, and any other such, is NaN.", RuntimeWarning)
    return marked


def _undefined_pair(items: list[Items], n_symmetric: int) -> tuple[int, int] | None:
    """Measures only the rows in doubt, and of those with the same gaps and zeros only one.

    Two rows that each have most of the symmetric columns share one, and a 1 in an asymmetric column without gaps
    counts against every row.
    """
    backend, xp = items[0].backend, items[0].backend.np
    gaps = [xp.isnan(part.data) for part in items]
    whole = ~xp.concatenate([part[:, n_symmetric:] for part in gaps]).any(axis=0)
    doubts = [
        (2 * missing[:, :n_symmetric].sum(axis=1) >= n_symmetric)
        & ~((part.data[:, n_symmetric:] == 1) & whole).any(axis=1)
        for part, missing in zip(items, gaps, strict=True)
    ]
    if not any(bool(doubt.any()) for doubt in doubts):
        return None
    patterns = [_patterns(part, missing, n_symmetric) for part, missing in zip(items, gaps, strict=True)]
    for side, (firsts, twins) in enumerate(patterns):
        others, doubtful = patterns[side - 1][0], xp.flatnonzero(doubts[side].take(firsts))
        columns, step = items[side - 1].take(others), backend.block_length(16 * len(others))
        for begin in range(0, len(doubtful), step):
            places = doubtful[begin : begin + step]
            rows = (twins if len(items) == 1 else firsts).take(places)
            undefined = xp.isnan(distances(items[side].take(rows), columns))
            if len(items) == 1:
                undefined &= rows[:, None] != others
            if bool(undefined.any()):
                line, place = divmod(int(undefined.argmax()), len(others))
                i, j = int(rows[line]), int(others[place])
                return (j, i) if side or (len(items) == 1 and j < i) else (i, j)
    return None


def _patterns(items: Items, gaps: Any, n_symmetric: int) -> tuple[Any, Any]:
    """The first and the last row with each pattern of gaps and asymmetric values."""
    xp, rows = items.backend.np, items.backend.np.arange(len(items), dtype=np.int32)
    pattern = gaps.astype(np.int32)
    pattern[:, n_symmetric:] += 2 * (items.data[:, n_symmetric:] == 1)
    firsts, places = distinct_rows(items.backend, pattern) or (rows, rows)
    lasts = xp.zeros(len(firsts), np.int32)
    xp.maximum.at(lasts, places, rows)
    return firsts, lasts
