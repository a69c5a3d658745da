"""The state of a Space, and how arrays cross between the caller and the engine."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np

from gpuclust._engine.sweep.items import Items


class BaseSpace:
    """Arrays go in and come out in the caller's namespace. Indices are int64, sums float64, distances ``dtype``.

    Weights are float64 or None. Groups are int64 codes from 0, none of them unused.
    """

    def __init__(self, arrays: Any, items: Items, dtype: np.dtype) -> None:
        """``arrays`` is the call's ``Arrays``. That class belongs to ``_input``, which lies above this layer."""
        self.arrays = arrays
        self.xp = arrays.xp
        self.items = items
        self.dtype = dtype

    def __len__(self) -> int:
        return len(self.items)

    def _in(self, array: Any) -> Any:
        """Turns an array of the caller's, or None, into a native one."""
        return None if array is None else self.arrays.backend.enter(array)

    def _out(self, array: Any) -> Any:
        """Turns a native array into one of the caller's."""
        return self.arrays.backend.leave(array)

    def _found(self, found: tuple[Any, Any]) -> tuple[Any, Any]:
        """Hands the distances and indices of a search to the caller."""
        return self._out(found[0].astype(self.dtype, copy=False)), self._out(found[1])

    def take(self, indices: Any) -> Self:
        return self._with_items(self.items.take(self._in(indices)), self.dtype)

    def _with_items(self, items: Items, dtype: np.dtype) -> Self:
        """Returns a space of the same kind. A subclass must keep what it derives from its items on the items."""
        space = copy.copy(self)
        space.items = items
        space.dtype = dtype
        return space

    @property
    def coordinates(self) -> Any:
        """(n, d) rows whose Euclidean distances order pairs as the metric does, if the source has coordinates."""
        return self._out(self.items.data)

    @property
    def compact_coordinates(self) -> Any:
        """The same, perhaps without the features that are zero in every row."""
        return self.coordinates

    @property
    def unit(self) -> float:
        """The Euclidean distance that one unit of the coordinates stands for."""
        return self.items.factors[0]

    def distinct(self) -> tuple[Any, Any] | None:
        """The first of each set of interchangeable items, and each item's position among those; None if none repeat."""
        found = self.items.distinct()
        return None if found is None else (self._out(found[0]), self._out(found[1]))
