"""How the columns of a mixed table become numbers. A model keeps the coding, to treat new rows alike."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust._input import spelling
from gpuclust._input.columns import NUMBERS, Column, cells, looked_up, stacked

ColumnCoding = tuple[str, tuple[str, ...], list[Any] | None]
"""A column's Gower type, its units, and its levels unless it is measured. It is a plain tuple, as pickles hold it.

A level's code is its position. None stands in the place of a level that a model has no need to know.
"""
Coding = list[ColumnCoding]

COMMON_SHARE = 0.01
COMMON_COUNT = 3
"""A level with this share of the rows, and at least this many, is taken for a category and not for an identifier."""


def learn(tables: Sequence[list[Column]], types: Sequence[str | None]) -> Coding:
    """Finds the coding of one or two tables. A type of None is read from the column."""
    by_position = zip(*tables, strict=True)
    return [_learn_column(columns, declared) for columns, declared in zip(by_position, types, strict=True)]


def _learn_column(columns: Sequence[Column], declared: str | None) -> ColumnCoding:
    column = max(columns, key=lambda column: (column.kind == "ordinal", bool(column.units)))
    kind = declared or column.kind
    if kind is None:
        raise ValueError(
            f"{column.title} has no clear type: it is a mix, or holds objects or NumPy strings that may stand for "
            "numbers. Convert it, or name its type in types=."
        )
    if kind == "numeric" or (kind == "ordinal" and column.kind != "ordinal"):
        if not column.is_measurable:
            way_out = "Make it an ordered category." if kind == "ordinal" else "Convert it, or make it 'nominal'."
            raise ValueError(f"{column.title} holds {column.holds}, so it cannot be {kind!r}. {way_out}")
        return kind, column.units, None
    if column.levels is None:
        return kind, column.units, None
    if kind == "asymmetric":
        return kind, column.units, [False, True]
    spelling.warn_of_two_spellings(column.title, (level for each in columns for level in each.levels or ()))
    if declared is None:
        spelling.warn_of_measures_as_text(column)
    return kind, column.units, list(column.levels)


def encode(tables: Sequence[list[Column]], coding: Coding, *, fitted: bool) -> list[np.ndarray]:
    """Returns a matrix for each table. ``fitted`` says that the coding is a model's, and the tables are new rows.

    A new nominal level gets a code of its own. After a fit, a new ordinal level is a gap.
    """
    by_position = zip(*tables, strict=True)
    encoded = [_encode_column(columns, each, fitted) for columns, each in zip(by_position, coding, strict=True)]
    return [stacked(list(vectors), len(vectors[0])) for vectors in zip(*encoded, strict=True)]


def _encode_column(columns: Sequence[Column], coding: ColumnCoding, fitted: bool) -> list[np.ndarray]:
    """Encodes one column of each table. The tables share the codes of their new levels."""
    kind, units, levels = coding
    codes = {object() if level is None else level: float(code) for code, level in enumerate(levels or ())}
    vectors = []
    for column in columns:
        if not (units and column.units):
            vectors.append(np.full_like(column.values, np.nan))
            continue
        if not set(column.units) <= set(units) and (levels is None or len(units) == 1):
            other = "at the fit" if fitted else "in the other table"
            raise ValueError(f"{column.title} holds {column.holds}, but {' and '.join(units)} {other}.")
        vectors.append(column.measures() if levels is None else _coded(column.listed(), codes, kind, fitted))
    return vectors


def _coded(column: Column, codes: dict[Any, float], kind: str, fitted: bool) -> np.ndarray:
    assert column.levels is not None
    if fitted:
        spelling.refuse_respelt_levels(column, codes)
    if kind != "ordinal":
        return looked_up([codes.setdefault(level, len(codes)) for level in column.levels], column.values)
    unknown = [level for level in column.levels if level not in codes]
    if unknown and not fitted:
        raise ValueError(f"{column.title} has the level {unknown[0]!r}, which the other table's order of levels lacks.")
    return looked_up([codes.get(level, math.nan) for level in column.levels], column.values)


def of_numbers(types: Sequence[str | None]) -> Coding:
    """Returns the coding of a numeric array, which stays as it is."""
    return [(kind or "numeric", (NUMBERS,), None) for kind in types]


def is_identity(coding: Coding) -> bool:
    return all(levels is None and units in ((NUMBERS,), ()) for _, units, levels in coding)


def for_kept_rows(coding: Coding, rows: np.ndarray, kept: np.ndarray) -> Coding:
    """Forgets the rare nominal levels that no kept row has, such as the names of people who are not medoids.

    ``predict`` treats them like any unseen level. Common levels stay so that it can recognise their misspellings, and
    so do other spellings of a level that stays, which it would otherwise refuse.
    """
    result: Coding = []
    for position, (kind, units, levels) in enumerate(coding):
        if kind == "nominal" and levels is not None:
            is_common = _level_counts(rows[:, position], len(levels)) >= max(COMMON_SHARE * len(rows), COMMON_COUNT)
            is_kept = _level_counts(kept[:, position], len(levels)) > 0
            needed = {spelling.folded(levels[code]) for code in np.flatnonzero(is_common | is_kept)}
            levels = [level if spelling.folded(level) in needed else None for level in levels]
        result.append((kind, units, levels))
    return result


def _level_counts(codes: np.ndarray, n_levels: int) -> np.ndarray:
    return np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=n_levels)


def decode(rows: np.ndarray, coding: Coding) -> np.ndarray:
    """Returns rows of the table that the coding was learned from, as an array of objects with None for the gaps."""
    result = np.empty(rows.shape, object)
    for position, (_, units, levels) in enumerate(coding):
        if levels is None:
            result[:, position] = cells(rows[:, position], "".join(units))
        else:
            result[:, position] = looked_up(levels, rows[:, position], None, object)
    return result
