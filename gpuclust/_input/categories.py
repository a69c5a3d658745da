"""Samples that are Python objects: gaps of every kind, and the text of discrete objects, which is held as numbers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._input.columns import TEXT, Column, NotNumericError, is_missing
from gpuclust._input.spelling import refuse_respelt_levels, warn_of_two_spellings


def without_objects(value: Any, name: str, categories: Categories | None) -> Any:
    """Returns a list or host array with NaN for its gaps, and its text numbered if there are ``categories``."""
    if not isinstance(value, list | tuple | np.ndarray):
        return value
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):  # It is not rectangular, which the caller reports.
        return value
    if categories is not None and array.dtype.kind in "OSTU":
        return categories.encode(np.asarray(value, object), name)
    if array.dtype != object:
        return array
    gaps = np.fromiter((is_missing(cell) and not np.ndim(cell) for cell in array.flat), bool)
    return np.where(gaps.reshape(array.shape), np.nan, array)


def check_exact(entries: Iterable[Any], name: str) -> None:
    if any(isinstance(entry, Integral) and abs(int(entry)) > 2**53 for entry in entries):
        raise ValueError(f"{name} has a value beyond 2**53; use smaller codes, or text.")


class Categories:
    """Numbers each feature's distinct texts in the order in which they first appear, over any number of calls."""

    def __init__(self) -> None:
        self.codes: defaultdict[int, dict[Any, int]] = defaultdict(dict)
        self.counts: defaultdict[int, int] = defaultdict(int)  # How many entries of each feature were text.

    def encode(self, entries: np.ndarray, name: str) -> np.ndarray:
        """Returns float64 of the same shape. The last axis holds the features, unless it is the only one."""
        table = entries.reshape(-1, entries.shape[-1] if entries.ndim > 1 and entries.size else 1)
        columns = [self.encode_column(column.tolist(), feature, name) for feature, column in enumerate(table.T)]
        return np.stack(columns, axis=1).reshape(entries.shape)

    def encode_column(self, entries: list[Any], feature: int, name: str) -> np.ndarray:
        """Numbers stay as they are, and gaps become NaN."""
        codes = self.codes[feature]
        try:
            numbers = dict.fromkeys(entries, np.nan)
        except TypeError as error:
            raise NotNumericError(f"{name} must be a rectangular array of numbers or text: {error}") from error
        check_exact(numbers, name)
        for entry in numbers:
            if isinstance(entry, str | bytes):
                numbers[entry] = codes.setdefault(entry, len(codes))
            elif isinstance(entry, Real | Decimal | np.bool_):
                numbers[entry] = float(entry)
            elif not is_missing(entry):
                raise NotNumericError(f"{name} must hold numbers or text, but has {entry!r}.")
        self.counts[feature] += sum(isinstance(entry, str | bytes) for entry in entries)
        return np.fromiter(map(numbers.__getitem__, entries), np.float64, len(entries))

    def finish(self, values: Array, names: np.ndarray | None) -> dict[int, np.ndarray]:
        """Returns the texts of each feature that has any. ``values`` are all the rows that were read."""
        texts = {feature: np.array(list(codes), object) for feature, codes in self.codes.items() if codes}
        for feature, levels in texts.items():
            title = f"Feature {feature}" if names is None else f"Column {names[feature]!r}"
            n_present = int((values[:, feature] == values[:, feature]).sum())
            if n_present != self.counts[feature]:
                raise ValueError(f"{title} holds both text and numbers; make it all one or the other.")
            warn_of_two_spellings(title, levels)
        return texts


def positions_in(texts: np.ndarray, known: np.ndarray, feature: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the known texts followed by the new ones, and the position of each of ``texts`` among those."""
    refuse_respelt_levels(Column(f"Feature {feature}", None, (TEXT,), np.empty(0), list(texts)), known)
    codes = {text: code for code, text in enumerate(known)}
    positions = np.array([codes.setdefault(text, len(codes)) for text in texts], np.int64)
    return np.array(list(codes), object), positions
