"""What gaps do to the metrics that skip them: rows that are near everything, and pairs with nothing to compare.

Such a metric averages over the columns that both rows have. A row with few values therefore agrees with rows of every
cluster, and would become the best medoid, the densest point, or a bridge between clusters. These *rows of gaps* take
no part in a fit, and are labelled after it.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.vectors import distinct_rows
from gpuclust._engine.reductions.distances import distances
from gpuclust._engine.sweep.items import Items
from gpuclust._input.checks import check_number, warn
from gpuclust._input.dense import Rows

METRICS = ("gower", "nan_euclidean")
MIN_PRESENT = 0.8
"""The default share of a typical row's values that a row needs in order to take part in a fit.

On the credit data, rows with up to 11 of the 14 values became medoids at k = 8, and none with 12 or 13 did. On Wine,
one more row with up to 9 of the 13 values could bring the medoids' ARI down to 0.71 or less, and one with 1 to 0.14.
"""


def read_min_present(options: dict[str, Any]) -> float:
    return check_number("min_present", options.get("min_present", MIN_PRESENT), at_least=0, at_most=1)


def has_gaps(table: Rows) -> bool:
    return not np.isfinite([table.extent.low, table.extent.high]).all()


def find_rows_of_gaps(
    backend: Backend, tables: Sequence[Rows], options: dict[str, Any], weights: Array | None = None
) -> list[Array] | None:
    """Returns a mask for each table, or None if there is no such row.

    The typical row is the median one of the last table, by the total weight of the columns that it has.
    """
    if not any(map(has_gaps, tables)):
        return None
    column_weights = options.get("weights") or [1.0] * tables[0].data.shape[1]
    presences = [_presence(backend, table, column_weights) for table in tables]
    typical = _upper_median(backend.to_host(presences[-1]), None if weights is None else backend.to_host(weights))
    least = options["min_present"] * typical * (1 - 1e-9)  # Rounding must not decide for a row right at the limit.
    masks = [presence < least for presence in presences]
    return masks if any(bool(mask.any()) for mask in masks) else None


def _presence(backend: Backend, table: Rows, column_weights: Sequence[float]) -> Array:
    return (~backend.np.isnan(table.data) * backend.np.asarray(column_weights, np.float64)).sum(axis=1)


def _upper_median(values: np.ndarray, weights: np.ndarray | None) -> float:
    order = np.argsort(-values)
    totals = np.cumsum(np.ones(len(values)) if weights is None else np.abs(weights[order]))
    return float(values[order[np.searchsorted(totals, totals[-1] / 2)]])


def settle_undefined_pairs(
    items: list[Items], rows_of_gaps: list[Array] | None, row_numbers: Array | None, *, as_nan: bool
) -> list[Items]:
    """Decides what becomes of pairs that have no column to compare. ``row_numbers`` name the items in messages.

    With ``as_nan`` they are NaN, with a warning. Otherwise they are an error, unless one of the two is a row of gaps:
    such a pair counts as farthest apart, so that the row follows one that it can be compared with.
    """
    if getattr(items[0].metric, "total", 0):  # Gower's columns without gaps can always be compared.
        return items
    marked = _with_undefined_at(items, math.nan)
    numbers = [part.backend.np.arange(len(part)) for part in items]
    checked = marked
    if rows_of_gaps is not None and not as_nan:
        _refuse_rows_without_a_partner(items, rows_of_gaps, row_numbers)
        numbers = [part[~mask] for part, mask in zip(numbers, rows_of_gaps, strict=True)]
        checked = [part.take(rows) for part, rows in zip(marked, numbers, strict=True)]
        items = _with_undefined_at(items, items[0].ceiling)
    pair = _undefined_pair(checked) if all(map(len, checked)) else None
    if pair is None:
        return items
    i, j = int(numbers[0][pair[0]]), int(numbers[-1][pair[1]])
    if row_numbers is not None:
        i, j = int(row_numbers[i]), int(row_numbers[j])
    rows = f"Row {i} of X and row {j} of Y, or of the fitted rows," if len(items) > 1 else f"Rows {i} and {j} of X"
    problem = f"{rows} have no column to compare: each is missing in one, or is asymmetric and 0 in both."
    if not as_nan:
        raise ValueError(f"{problem} Drop such rows, or fill some of the gaps in.")
    warn(f"{problem} Their distance, and any other such, is NaN.", RuntimeWarning)
    return marked


def _with_undefined_at(items: list[Items], value: float) -> list[Items]:
    metric = items[0].metric._replace(undefined=value)  # type: ignore[attr-defined]
    return [dataclasses.replace(part, metric=metric) for part in items]


def _refuse_rows_without_a_partner(items: list[Items], rows_of_gaps: list[Array], row_numbers: Array | None) -> None:
    """A row that shares no column with any row of the fit could only be given an arbitrary label."""
    native = items[0].backend.np
    is_shared = (~native.isnan(items[-1].data[~rows_of_gaps[-1]])).any(axis=0)
    alone = native.flatnonzero(rows_of_gaps[0] & (native.isnan(items[0].data) | ~is_shared).all(axis=1))
    if len(alone):
        row = int(alone[0] if row_numbers is None else row_numbers[alone[0]])
        raise ValueError(
            f"Row {row} of X has no column to compare with the other rows, as it holds no value that they have. "
            "Drop such rows, or fill some of the gaps in."
        )


def _undefined_pair(items: list[Items]) -> tuple[int, int] | None:
    """Returns a pair whose distance is NaN. It measures only the rows in doubt, and one row of each pattern."""
    backend = items[0].backend
    native = backend.np
    n_symmetric = getattr(items[0].metric, "asymmetric", items[0].n_features)
    doubts = _rows_in_doubt(items, n_symmetric)
    if not any(bool(doubt.any()) for doubt in doubts):
        return None
    is_one_table = len(items) == 1
    patterns = [_patterns(part, n_symmetric) for part in items]
    for side, (firsts, lasts) in enumerate(patterns):
        others = patterns[side - 1][0]
        columns = items[side - 1].take(others)
        doubtful = native.flatnonzero(doubts[side].take(firsts))
        step = backend.block_length(16 * len(others))
        for begin in range(0, len(doubtful), step):
            # Within one table, a pattern's last row also tells whether the pattern can be compared with itself.
            rows = (lasts if is_one_table else firsts).take(doubtful[begin : begin + step])
            undefined = native.isnan(distances(items[side].take(rows), columns))
            if is_one_table:
                undefined &= rows[:, None] != others
            if bool(undefined.any()):
                line, place = divmod(int(undefined.argmax()), len(others))
                i, j = int(rows[line]), int(others[place])
                return (j, i) if side or (is_one_table and j < i) else (i, j)
    return None


def _rows_in_doubt(items: list[Items], n_symmetric: int) -> list[Array]:
    """Two rows that each have most of the symmetric columns share one.

    A 1 in an asymmetric column without gaps can likewise be compared with every row.
    """
    native = items[0].backend.np
    gaps = [native.isnan(part.data) for part in items]
    has_no_gap = ~native.concatenate([missing[:, n_symmetric:] for missing in gaps]).any(axis=0)
    return [
        (2 * missing[:, :n_symmetric].sum(axis=1) >= n_symmetric)
        & ~((part.data[:, n_symmetric:] == 1) & has_no_gap).any(axis=1)
        for part, missing in zip(items, gaps, strict=True)
    ]


def _patterns(items: Items, n_symmetric: int) -> tuple[Array, Array]:
    """Returns the first and the last row with each pattern of gaps and asymmetric values."""
    native = items.backend.np
    rows = native.arange(len(items), dtype=np.int32)
    pattern = native.isnan(items.data).astype(np.int32)
    pattern[:, n_symmetric:] += 2 * (items.data[:, n_symmetric:] == 1)
    firsts, places = distinct_rows(items.backend, pattern) or (rows, rows)
    lasts = native.zeros(len(firsts), np.int32)
    native.maximum.at(lasts, places, rows)
    return firsts, lasts


def observed_ranges(backend: Backend, tables: Sequence[Array]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each column's lowest and highest value, or zeros if it has none, and whether it has a gap."""
    native = backend.np
    data = tables[0] if len(tables) == 1 else native.concatenate(tables)
    low, high, _ = backend.extent(data)
    has_gap = ~(np.isfinite(low) & np.isfinite(high))
    if has_gap.any():
        missing = native.isnan(data)
        low = backend.to_host(native.where(missing, np.inf, data).min(axis=0)).astype(np.float64)
        high = backend.to_host(native.where(missing, -np.inf, data).max(axis=0)).astype(np.float64)
    return np.where(low <= high, low, 0), np.where(low <= high, high, 0), has_gap


def read_with_gaps(backend: Backend, data: Array, name: str, names: Sequence[Any]) -> Rows:
    """Accepts NaN as a gap, and refuses inf."""
    is_infinite = backend.np.isinf(data)
    if bool(is_infinite.any()):
        column = names[int(is_infinite.any(axis=0).argmax())]
        raise ValueError(f"Column {column!r} of {name} contains inf. Values must be finite, or NaN for a gap.")
    return Rows(data, backend.extent(data))
