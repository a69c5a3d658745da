"""How the columns of a mixed table become numbers. A model keeps the coding, to treat new rows alike."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust._input.columns import NUMBERS, Column, cells, looked_up, stacked

Coding = list[tuple[str, tuple[str, ...], list[Any] | None]]
"""Per column: its Gower type, its units, and its levels unless it is measured."""


def learn(tables: Sequence[list[Column]], types: Sequence[str | None]) -> Coding:
    """A type of None is read from the column."""
    coding: Coding = []
    for columns, declared in zip(zip(*tables, strict=True), types, strict=True):
        column = max(columns, key=lambda column: (column.kind == "ordinal", bool(column.units)))
        if (kind := declared or column.kind) is None:
            raise ValueError(
                f"{column.title} has no clear type: it is a mix, or holds objects or NumPy strings that may stand for "
                "numbers. Convert it, or name its type in types=."
            )
        levels = column.levels
        if levels is not None and kind == "asymmetric":
            levels = [False, True]
        elif kind == "numeric" or (kind == "ordinal" and column.kind != "ordinal"):
            if not column.is_measurable:
                way_out = "Make it an ordered category." if kind == "ordinal" else "Convert it, or make it 'nominal'."
                raise ValueError(f"{column.title} holds {column.holds}, so it cannot be {kind!r}. {way_out}")
            levels = None
        coding.append((kind, column.units, None if levels is None else list(levels)))
    return coding


def encode(tables: Sequence[list[Column]], coding: Coding, *, fitted: bool) -> list[np.ndarray]:
    """A matrix for each table. A new nominal level gets a code of its own; after a fit, a new ordinal one is a gap."""
    vectors: list[list[np.ndarray]] = [[] for _ in tables]
    for columns, (kind, units, levels) in zip(zip(*tables, strict=True), coding, strict=True):
        codes = {level: float(code) for code, level in enumerate(levels or ())}
        for column, found in zip(columns, vectors, strict=True):
            if not (units and column.units):
                found.append(np.full_like(column.values, np.nan))
                continue
            if not set(column.units) <= set(units) and (levels is None or len(units) == 1):
                other = "at the fit" if fitted else "in the other table"
                raise ValueError(f"{column.title} holds {column.holds}, but {' and '.join(units)} {other}.")
            found.append(column.measures() if levels is None else _coded(column.listed(), codes, kind, fitted))
    return [stacked(found, len(found[0])) for found in vectors]


def _coded(column: Column, codes: dict[Any, float], kind: str, fitted: bool) -> np.ndarray:
    assert column.levels is not None
    if kind != "ordinal":
        return looked_up([codes.setdefault(level, len(codes)) for level in column.levels], column.values)
    for level in () if fitted else (level for level in column.levels if level not in codes):
        raise ValueError(f"{column.title} has the level {level!r}, which the other table's order of levels lacks.")
    return looked_up([codes.get(level, math.nan) for level in column.levels], column.values)


def of_numbers(types: Sequence[str | None]) -> Coding:
    """That of a numeric array, which stays as it is."""
    return [(kind or "numeric", (NUMBERS,), None) for kind in types]


def is_identity(coding: Coding) -> bool:
    return all(levels is None and units == (NUMBERS,) for _, units, levels in coding)


def decode(rows: np.ndarray, coding: Coding) -> np.ndarray:
    """Rows of the table that the coding was learned from, as an array of objects with None for the gaps."""
    result = np.empty(rows.shape, object)
    for position, (_, units, levels) in enumerate(coding):
        values = rows[:, position]
        result[:, position] = (
            cells(values, "".join(units)) if levels is None else looked_up(levels, values, None, object)
        )
    return result
