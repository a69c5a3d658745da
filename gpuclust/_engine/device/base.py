"""What every device provides: memory, copies, and a few passes over whole arrays. It knows no feature."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.memory import Memory
from gpuclust._engine.device.structs import Array


class Extent(NamedTuple):
    """Host float64 vectors with an entry per column. A NaN in a column shows in ``low`` or ``high``."""

    low: np.ndarray
    high: np.ndarray
    tiny: np.ndarray  # the smallest non-zero magnitude, or inf


class Backend(Memory):
    """One device. The engine works on its *native* arrays through ``np``, which is NumPy or CuPy.

    Algorithms work on the caller's arrays through the array API namespace ``xp``; ``enter`` and ``leave`` cross over.
    """

    np: Any
    xp: Any
    device: Any
    is_gpu: bool
    """Whether a feature's driver should pick its ``cuda`` module and not its ``cpu`` one."""
    has_tensor_cores = False
    n_multiprocessors = 0
    """These two describe a GPU."""
    seconds_per_work: float
    """Roughly what one unit of ``costs.pair_work`` takes on one CPU thread, or on the whole GPU."""
    tasks_in_flight = 1
    """How many tasks of a sweep one thread of the host keeps running at once."""

    def enter(self, array: Any) -> Array:
        """Turns an array of the caller's into a native one."""
        return array

    def leave(self, array: Array) -> Any:
        """Turns a native array into one of the caller's."""
        return array

    def activated(self) -> AbstractContextManager[Any]:
        """Makes this the current device."""
        return nullcontext()

    def synchronize(self) -> None:
        """Waits for the work that was started."""

    def converted(self, array: Array, dtype: np.dtype) -> Array:
        """Returns the array in C order and this type, copied only if need be."""
        if array.dtype != dtype or not array.flags.c_contiguous:
            self.require_copy(array.size * dtype.itemsize)
        return self.np.ascontiguousarray(array, dtype=dtype)

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray:
        """Copies a native array to the host. Every such copy goes through here."""

    @abstractmethod
    def map(self, function: Callable[[Any], Any], pieces: Iterable[Any]) -> list[Any]:
        """Applies a function of whole-array steps to independent pieces, on threads where that helps."""

    @abstractmethod
    def ordering_pays(self, n_rows: int, n_columns: int, n_features: int) -> bool:
        """Whether visiting all pairs of these rows and columns costs more than sorting them into boxes first."""

    @abstractmethod
    def extent(self, data: Array) -> Extent:
        """Returns the range of each column of a table."""

    @abstractmethod
    def is_symmetric(self, matrix: Array, slack: float, share: float) -> bool:
        """Whether each entry above the diagonal is within ``slack`` plus this share of itself of its mirror image."""

    @abstractmethod
    def group_counts(self, groups: Array, n_groups: int) -> Array:
        """How often each group occurs, in float64."""

    @abstractmethod
    def group_totals(
        self,
        values: Array,
        groups: Array,
        n_groups: int,
        weights: Array | None = None,
        origins: Array | None = None,
        bounds: Array | None = None,
    ) -> Array:
        """``[group][column]``: float64 totals of ``weight * (value - origins[group])``, with repeatable bits.

        If the rows are sorted by group, host ``bounds`` spare a sort, and no group's bits depend on the others.
        """

    @abstractmethod
    def sq_residuals(self, values: Array, groups: Array, origins: Array, shifts: Array) -> Array:
        """Per row, in float64, the squared length of ``value - origins[group] - shifts[group]``."""
