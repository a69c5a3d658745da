"""What a back end provides, and which one holds an array."""

from __future__ import annotations

import importlib
from abc import abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import array_api_compat
import numpy as np

from gpuclust._engine.device.memory import Memory
from gpuclust._engine.device.structs import Array
from gpuclust._engine.linkage.clusters import MergeSteps, Pace
from gpuclust._engine.sweep.contract import Plan, Tiling
from gpuclust._engine.sweep.metrics import Metric

if TYPE_CHECKING:
    from gpuclust._engine.kmeans.driver import Steps
    from gpuclust._engine.sparse.table import SparseSteps
    from gpuclust._engine.sweep.items import Items
    from gpuclust._engine.sweep.sweep import Sweep
    from gpuclust._engine.uncertain.steps import CloudSteps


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
    pace: Pace
    tasks_in_flight = 1
    """How many tasks of a sweep one thread of the host keeps running at once."""

    def enter(self, array: Any) -> Array:
        return array

    def leave(self, array: Array) -> Any:
        return array

    def activated(self) -> AbstractContextManager[Any]:
        """Makes this the current device."""
        return nullcontext()

    def synchronize(self) -> None:
        """Waits for the work that was started."""

    def converted(self, array: Array, dtype: np.dtype) -> Array:
        """The array in C order and this type, copied only if need be."""
        if array.dtype != dtype or not array.flags.c_contiguous:
            self.require_copy(array.size * dtype.itemsize)
        return self.np.ascontiguousarray(array, dtype=dtype)

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray:
        """The one way from native arrays to the host."""

    @abstractmethod
    def map(self, function: Callable[[Any], Any], pieces: Iterable[Any]) -> list[Any]:
        """Applies a function of whole-array steps to independent pieces, on threads where that helps."""

    @abstractmethod
    def ordering_pays(self, n_rows: int, n_columns: int, n_features: int) -> bool:
        """Whether a dense sweep of this size costs more than building a box tree."""

    @abstractmethod
    def tiling(self, reducer: type, items: Items, pruned: bool, k: int) -> Tiling:
        """The shape for a sweep; ``k`` is the length of a neighbour list."""

    @abstractmethod
    def pack(self, rows: Array, row_bounds: Array, columns: Array, tiling: Tiling) -> tuple[Array, Array]:
        """Rows and columns as ``fold`` reads them."""

    @abstractmethod
    def fastest_form(self, sweep: Sweep, reducer: Any) -> Metric:
        """The metric of the sweep's items, or for wide rows one of its forms in ``products``."""

    @abstractmethod
    def fold(self, metric: Metric, plan: Plan, reducer: Any, tiling: Tiling, dtype: np.dtype) -> None:
        """Runs every task of the plan. Ctrl-C ends it promptly."""

    @abstractmethod
    def centre_steps(self, items: Items) -> Steps:
        """The steps of k-means, for rows like these."""

    @abstractmethod
    def sparse_steps(self) -> SparseSteps: ...

    @abstractmethod
    def merge_steps(self) -> MergeSteps: ...

    @abstractmethod
    def cloud_steps(self) -> CloudSteps: ...

    @abstractmethod
    def paired(self, metric: Metric, data: Array, first: Array, second: Array, dtype: np.dtype) -> Array:
        """The raw distances from rows ``first`` to rows ``second``, which are int64 vectors."""

    @abstractmethod
    def spatial_order(self, data: Array, tree_size: int) -> tuple[Array, Array]:
        """An int32 row order in which every aligned run of 2^i leaves is a k-d cell, and each node's axis."""

    @abstractmethod
    def ranges(self, values: Array, tree_size: int) -> Array:
        """``[node][column][2]``: the lowest and highest value under each node of the implicit tree."""

    @abstractmethod
    def find_roots(self, parents: Array, n: int) -> Array:
        """(n, 2): each item's root in a ``Components`` forest, twice, or ``NO_KEY`` and -1. It shortens the paths."""

    @abstractmethod
    def closeness_and_boundary(self, data: Array, neighbors: Array, work_size: int) -> tuple[Array, Array]:
        """s and b of the OAS density, from int64 neighbour lists and ``work_size`` float64 values per row in flight.

        This is a small factorisation per row, which batched array steps do at several times the search's cost.
        """

    @abstractmethod
    def extent(self, data: Array) -> Extent: ...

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
        weights: Array = None,
        origins: Array = None,
        bounds: Any = None,
    ) -> Array:
        """``[group][column]``: float64 totals of ``weight * (value - origins[group])``, with repeatable bits.

        If the rows are sorted by group, host ``bounds`` spare a sort, and no group's bits depend on the others.
        """

    @abstractmethod
    def sq_residuals(self, values: Array, groups: Array, origins: Array, shifts: Array) -> Array:
        """Per row, in float64, the squared length of ``value - origins[group] - shifts[group]``."""


def _find_cuda(array: Any) -> Backend | None:
    return card_backend(array.device.id) if array_api_compat.is_cupy_array(array) else None


def sparse_matrix(values: Array, rows: Array, columns: Array, shape: tuple[int, ...]) -> Any:
    """A matrix of SciPy or of CuPy, as its entries are NumPy or CuPy arrays."""
    module = "cupyx.scipy.sparse" if array_api_compat.is_cupy_array(values) else "scipy.sparse"
    return importlib.import_module(module).coo_matrix((values, (rows, columns)), shape=shape)


def card_backend(number: int) -> Backend:
    from gpuclust._engine.device.cuda.backend import cupy_backend

    return cupy_backend(number)


FINDERS: list[Callable[[Any], Backend | None]] = [_find_cuda]
"""Each recognises one kind of device array."""


def device_backend(array: Any) -> Backend | None:
    """The back end of a device array; None for anything on the host."""
    return next((backend for find in FINDERS if (backend := find(array)) is not None), None)


def host_backend() -> Backend:
    from gpuclust._engine.device.cpu.backend import CPU

    return CPU
