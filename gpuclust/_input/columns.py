"""Data frames and other tables of mixed cells, read column by column on the host."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

# The units of cells, as messages name them.
NUMBERS = "numbers"
TEXT = "text"
DATES = "dates"
INSTANTS = "dates with a time zone"
DURATIONS = "durations"
_ORIGINS: dict[str, Any] = {
    DATES: dt.datetime(1970, 1, 1),
    INSTANTS: dt.datetime(1970, 1, 1, tzinfo=dt.UTC),
    DURATIONS: dt.timedelta(0),
}
_TICK = dt.timedelta(microseconds=1)


class NotNumericError(ValueError, TypeError):
    """Input that should be numbers is not. scikit-learn expects a TypeError for some such input."""


class Column(NamedTuple):
    """One column of a table, whichever library held it."""

    title: str  # How messages name it.
    kind: str | None  # What Gower takes it for unless told, or None if the cells do not say.
    units: tuple[str, ...]  # What the cells are. It is empty if all are gaps.
    values: np.ndarray  # Numbers, microseconds or positions among the levels, as floats with NaN for a gap.
    levels: list[Any] | None = None  # The distinct cells, in types of the standard library.
    is_category: bool = False  # Whether the table itself declares the cells to be categories.

    @property
    def holds(self) -> str:
        return " and ".join(self.units)

    @property
    def is_measurable(self) -> bool:
        return len(self.units) <= 1 and TEXT not in self.units

    def measures(self) -> np.ndarray:
        """Returns the values of a measurable column as numbers or microseconds."""
        if self.levels is None or not self.units:
            return self.values
        origin = _ORIGINS.get(self.holds)
        return looked_up([float(v) if origin is None else (v - origin) / _TICK for v in self.levels], self.values)

    def listed(self) -> Column:
        """Returns the same column, with levels."""
        return self if self.levels is not None else _from_cells(self.title, cells(self.values, self.holds).tolist())


def looked_up(table: list[Any], positions: np.ndarray, gap: Any = math.nan, dtype: type = float) -> np.ndarray:
    """Returns the table's entry at each position, and ``gap`` where the position is NaN."""
    return np.array([*table, gap], dtype).take(np.where(np.isnan(positions), -1, positions).astype(np.intp))


def cells(measures: np.ndarray, unit: str) -> np.ndarray:
    """Returns the objects that some measures stand for, and None for a gap."""
    values = measures.tolist()
    origin = _ORIGINS.get(unit)
    if origin is not None:
        values = [value if math.isnan(value) else origin + round(value) * _TICK for value in values]
    return np.where(np.isnan(measures), np.array(None), np.array(values, object))


def is_missing(cell: Any) -> bool:
    """Recognises None, NaN and NaT, which differ from themselves, and pandas' NA, which refuses to say."""
    equals_itself = cell == cell
    return cell is None or not isinstance(equals_itself, bool | np.bool_) or not equals_itself


def is_frame(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return False
    if nw.dependencies.is_polars_lazyframe(X):
        raise NotNumericError("A lazy frame holds no rows yet; pass the result of its collect().")
    return nw.dependencies.is_into_dataframe(X)


def is_records(X: Any) -> bool:
    """Tells whether X is a list of rows that name their cells: dicts, or rows taken from a pandas frame."""
    return isinstance(X, list | tuple) and len(X) > 0 and all(map(_is_record, X))


def _is_record(row: Any) -> bool:
    if nw.dependencies.is_pandas_series(row):
        return row.index.inferred_type == "string" and row.index.is_unique
    return isinstance(row, Mapping)


def column_names(X: Any) -> list[Any] | None:
    if X is None or isinstance(X, np.ndarray):
        return None
    if nw.dependencies.is_pandas_like_dataframe(X):  # Narwhals refuses repeated names.
        return list(X.columns)
    if is_records(X):
        return list(dict.fromkeys(key for record in X for key, _ in record.items()))
    return nw.from_native(X, eager_only=True).columns if is_frame(X) else None


def has_masked_rows(X: Any) -> bool:
    """NumPy drops the masks when it joins a list of rows into an array."""
    return isinstance(X, list | tuple) and any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, X)))


def as_cells(rows: Sequence[Any]) -> np.ndarray:
    """Returns a list of rows as an array of objects. A masked entry, or a key that a dict lacks, becomes None."""
    if is_records(rows):
        names = column_names(rows) or []
        rows = [[record.get(name) for name in names] for record in rows]
    elif has_masked_rows(rows):
        rows = [row.tolist() if isinstance(row, np.ma.MaskedArray) else row for row in rows]
    return np.array(rows, object)


def sparse_columns_joined(X: Any) -> Any:
    """Returns a pandas frame of sparse numbers around zeros as a sparse matrix. Anything else stays as it is."""
    if not nw.dependencies.is_pandas_dataframe(X) or X.empty:
        return X
    sparse = nw.dependencies.get_pandas().SparseDtype
    fits = (
        isinstance(dtype, sparse) and dtype.kind in "biuf" and not is_missing(dtype.fill_value) and not dtype.fill_value
        for dtype in X.dtypes
    )
    return X.sparse.to_coo() if all(fits) else X


def precision_of_columns(dtypes: Iterable[Any]) -> type:
    return np.float32 if all(dtype in (np.float32, np.float16) for dtype in dtypes) else np.float64


def frame_as_numbers(X: Any, name: str) -> np.ndarray:
    """Returns a matrix with NaN for the gaps."""
    if nw.dependencies.is_pandas_dataframe(X):
        sparse = nw.dependencies.get_pandas().SparseDtype
        dtypes = {dtype.subtype if isinstance(dtype, sparse) else dtype for dtype in X.dtypes}
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):  # This often needs no copy.
            return X.to_numpy(precision_of_columns(dtypes))
    columns = frame_columns(X, name)
    for column in columns:
        if column.holds not in (NUMBERS, ""):
            raise NotNumericError(
                f"{column.title} holds {column.holds}, but {name} must hold numbers. Drop or encode the column, or "
                "use metric='gower' with a method that takes a metric, such as KMedoids."
            )
    return stacked([column.measures() for column in columns], len(X))


def stacked(vectors: list[np.ndarray], length: int) -> np.ndarray:
    return np.array(vectors, precision_of_columns(v.dtype for v in vectors)).reshape(len(vectors), length).T


def frame_columns(X: Any, name: str, skipped: Collection[int] = ()) -> list[Column]:
    """Reads the columns of a frame. Those at the ``skipped`` positions are not looked at, and come out as gaps."""
    labels = column_names(X) or []
    if nw.dependencies.is_pandas_like_dataframe(X):
        X = X.set_axis(range(len(labels)), axis=1)
    columns = []
    for position, series in enumerate(nw.from_native(X, eager_only=True).iter_columns()):
        title = f"Column {labels[position]!r} of {name}"
        columns.append(_of_gaps(title, len(series)) if position in skipped else _from_series(title, series))
    return columns


def array_columns(
    array: np.ndarray, name: str, skipped: Collection[int] = (), labels: Sequence[Any] | None = None
) -> list[Column]:
    """As ``frame_columns``, for a 2-D array of any type, which may be masked."""
    columns = []
    for position, vector in enumerate(array.T):
        title = f"Column {position if labels is None else labels[position]!r} of {name}"
        columns.append(_of_gaps(title, len(vector)) if position in skipped else _from_vector(title, vector))
    return columns


def _of_gaps(title: str, length: int) -> Column:
    return _from_numbers(title, np.full(length, np.nan, np.float32))  # The narrow type leaves the table's as it is.


def _from_vector(title: str, vector: np.ndarray) -> Column:
    if vector.dtype.kind in "Mm":
        return _from_times(title, np.ma.filled(vector, vector.dtype.type("NaT", "s")), zoned=False)
    if vector.dtype.kind == "f":
        return _from_numbers(title, np.ma.filled(vector, np.nan))
    column = _from_cells(title, [None if cell is np.ma.masked else cell for cell in vector.tolist()])
    # In an array of strings, NumPy may have turned numbers into text.
    return column._replace(kind=None) if vector.dtype.kind in "US" else column


def _from_series(title: str, series: Any) -> Column:
    dtype = series.dtype
    if dtype.is_float():
        return _from_numbers(title, series.to_numpy())
    if dtype.is_numeric() or dtype == nw.Boolean:
        column = _from_numbers(title, series.cast(nw.Float64).to_numpy())
        if dtype == nw.Boolean:
            return column._replace(kind="nominal", levels=[False, True])
        if not (abs(column.values) >= 2**53).any():  # Beyond that, floats would confuse identifiers.
            return column
    if dtype.is_temporal() and (times := series.to_numpy()).dtype.kind in "Mm":
        return _from_times(title, times, zoned=getattr(dtype, "time_zone", None) is not None)
    if dtype not in (nw.Categorical, nw.Enum):
        return _from_cells(title, series.to_list())
    order = _order(series)
    column = _from_cells(title, series.to_list(), order or ())
    return column._replace(kind="ordinal" if order else "nominal", is_category=True)


def _order(series: Any) -> list[Any] | None:
    """Returns the levels of an ordered category, or None."""
    if series.dtype == nw.Enum:
        return list(series.dtype.categories)
    if series.implementation.is_pandas_like() and hasattr(series.to_native().dtype, "pyarrow_dtype"):
        series = nw.from_native(series.alias("only").to_frame().to_arrow(), eager_only=True)["only"]
    ordered = series.implementation.is_pyarrow() and nw.is_ordered_categorical(series)
    return series.cat.get_categories().to_list() if ordered else None


def _from_numbers(title: str, values: np.ndarray, unit: str = NUMBERS) -> Column:
    return Column(title, "numeric", () if np.isnan(values).all() else (unit,), values)


def _from_times(title: str, times: np.ndarray, *, zoned: bool) -> Column:
    unit = DURATIONS
    if times.dtype.kind == "M":
        unit = INSTANTS if zoned else DATES
        times = times - np.datetime64(0, "s")
    return _from_numbers(title, times / np.timedelta64(1, "us"), unit)


def _from_cells(title: str, found: list[Any], order: Iterable[Any] = ()) -> Column:
    """Reads Python objects, each distinct one only once. The levels in ``order`` come first."""
    try:
        positions = dict.fromkeys([*order, *found], math.nan)
    except TypeError as error:
        raise NotNumericError(f"{title} must hold single values, but has an {error}.") from error
    levels: dict[Any, int] = {}
    units = set()
    kinds = set()
    for cell in positions:
        if not is_missing(cell):
            level, unit, kind = _level(cell)
            positions[cell] = levels.setdefault(level, len(levels))
            units.add(unit)
            kinds.add(kind)
    kind = None
    if len(units) <= 1 and None not in kinds:
        kind = "nominal" if kinds == {"nominal"} else "numeric"
    values = np.fromiter(map(positions.__getitem__, found), float, len(found))
    return Column(title, kind, tuple(sorted(units)), values, list(levels))


def _level(cell: Any) -> tuple[Any, str, str | None]:
    """Returns the cell in a type of the standard library, its unit, and what Gower takes it for."""
    if isinstance(cell, str):
        return str(cell), TEXT, "nominal"
    if isinstance(cell, np.generic):
        cell = (cell.astype(f"{cell.dtype.kind}8[us]") if cell.dtype.kind in "Mm" else cell).item()
    if isinstance(cell, Real | Decimal):
        return cell, NUMBERS, "nominal" if isinstance(cell, bool) else "numeric"
    if hasattr(cell, "start_time"):  # A period of pandas counts as the moment at which it starts.
        cell = cell.start_time
    if isinstance(cell, dt.time):
        cell = dt.datetime.combine(_ORIGINS[DATES], cell, None) - _ORIGINS[DATES]
    elif type(cell) is dt.date:
        cell = dt.datetime.combine(cell, dt.time())
    if isinstance(cell, dt.datetime | dt.timedelta):
        unit = DURATIONS if isinstance(cell, dt.timedelta) else DATES if cell.tzinfo is None else INSTANTS
        return _ORIGINS[unit] + (cell - _ORIGINS[unit]) // _TICK * _TICK, unit, "numeric"
    if isinstance(cell, complex):
        raise ValueError(f"Complex data not supported: a table holds {cell}.")
    return str(cell), TEXT, None
