"""Matching by name: columns between tables, options and starting centres to columns, and series to rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from gpuclust._input.arrays import on_host
from gpuclust._input.columns import column_names, is_frame, is_records


def check_column_order(first: Sequence[Any] | None, second: Sequence[Any] | None, tables: str = "X and Y") -> None:
    """Columns are matched by position, which cannot be meant if a name has another position in each table."""
    if first is None or second is None or len(first) != len(second):
        return
    in_second = set(second)
    for name, other in zip(first, second, strict=True):
        if name != other and name in in_second:
            raise ValueError(
                f"{tables} have their columns in different orders, such as {name!r}; put them in one order."
            )


def records_in_order(records: Sequence[Mapping[Any, Any]], names: Sequence[str]) -> list[dict[str, Any]]:
    """Returns dicts with exactly the columns of a fit, in its order. A key that a dict lacks is a gap."""
    for key in column_names(records) or ():
        if str(key) not in names:
            raise ValueError(f"X has the key {key!r}, but the columns of the fit are {list(names)}.")
    by_text = ({str(key): cell for key, cell in record.items()} for record in records)
    return [{name: record.get(name) for name in names} for record in by_text]


def per_column(option: str, value: Any, names: Sequence[Any]) -> list[Any]:
    """Reads an entry for each column, or a mapping from the names or positions of some. The others get None."""
    if value is None:
        return [None] * len(names)
    if not hasattr(value, "keys"):
        array = np.asarray(on_host(value), object)
        if array.shape != (len(names),):
            raise ValueError(
                f"{option} must be a dict, or have an entry for each of the {len(names)} columns; got {value!r}."
            )
        return array.tolist()
    entries: list[Any] = [None] * len(names)
    for key, entry in dict(value).items():
        places = [place for place, name in enumerate(names) if name == key]
        if not (places or (isinstance(key, Integral) and 0 <= int(key) < len(names))):
            raise ValueError(f"{option} names the column {key!r}, which X does not have.")
        for place in places or [key]:
            entries[place] = entry
    return entries


def matched_to_columns(value: Any, X: Any, name: str, *, square: bool = False) -> Any:
    """Puts a dict, a series or a frame whose labels are the names of X's columns into the order of those.

    The index of a ``square`` frame is matched too. If either side has no names, the value stays as it is.
    """
    names = column_names(X)
    if isinstance(value, Mapping):
        entries = list(value.values())
        order = _order(list(value), names or list(range(len(value))), name)
        return entries if order is None else [entries[place] for place in order]
    if names is None:
        return value
    if nw.dependencies.is_pandas_like_series(value):
        order = _order(list(value.index), names, name)
        return value if order is None else value.iloc[order]
    if is_records(value):
        return records_in_order(value, [str(column) for column in names])
    if not is_frame(value):
        return value
    order = _order(column_names(value) or [], names, name)
    if not nw.dependencies.is_pandas_like_dataframe(value):
        return value if order is None else nw.from_native(value, eager_only=True)[:, order].to_native()
    rows = _order(list(value.index), names, name) if square else []
    # A square frame without an index has its rows in the order of its columns.
    rows = order if rows is None and _is_unnamed(list(value.index)) else rows
    return value.iloc[rows or slice(None), order or slice(None)]


def check_row_order(vector: Any, name: str, table: Any, table_name: str) -> None:
    """Rows are matched by position, which cannot be meant if a series has the table's index in another order."""
    pandas = nw.dependencies.get_pandas()
    if pandas is None or not (
        isinstance(vector, pandas.Series) and isinstance(table, pandas.DataFrame | pandas.Series)
    ):
        return
    own = vector.index
    of_rows = table.index
    if len(own) != len(of_rows) or own.equals(of_rows) or own.equals(pandas.RangeIndex(len(own))):
        return
    if own.isin(of_rows).all():
        raise ValueError(
            f"{name} has the index of {table_name} in another order. Pass {name}.loc[{table_name}.index] to match them "
            f"by index, or {name}.to_numpy() to match them by position."
        )


def _is_unnamed(labels: list[Any]) -> bool:
    return labels == list(range(len(labels)))


def _order(labels: list[Any], names: list[Any], what: str) -> list[int] | None:
    """Returns the position of each name among the labels, or None if they are already matched by position."""
    if labels == names:
        return None
    positions = {label: position for position, label in enumerate(labels)}
    if len(positions) == len(labels) == len(names) and positions.keys() == set(names):
        return [positions[name] for name in names]
    if _is_unnamed(labels) or _is_unnamed(names):
        return None
    raise ValueError(
        f"{what} is labelled {labels}, but the columns of X are {names}. Give it those names, or pass an array to "
        "match by position."
    )
