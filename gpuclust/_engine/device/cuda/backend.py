"""One card, under CuPy."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import array_api_compat.cupy
import cupy
import numpy as np

from gpuclust import _config
from gpuclust._engine.device.base import Backend, Extent
from gpuclust._engine.device.costs import pair_work
from gpuclust._engine.device.cuda import memory
from gpuclust._engine.device.cuda.launch import launch
from gpuclust._engine.device.indexing import cut_runs
from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.vectors import sort_by_group

RUN_LENGTH = 64
"""The rows that one thread adds up in ``group_totals``."""
SMALLEST_BUDGET = 2**20
"""The bytes below which the default budget is not cut, since a card with less room can do no work at all."""

_budgets_of_call: ContextVar[dict[int, int] | None] = ContextVar("budgets_of_call", default=None)
"""The default budget on each card, once the running call has asked for it."""


class CudaBackend(Backend):
    name = "GPU"
    is_gpu = True
    np = cupy
    xp = array_api_compat.cupy
    # These three are guesses from the specification of an H100.
    seconds_per_work = 1e-13
    block_bytes = 2**29
    tasks_in_flight = 2**11

    def __init__(self, number: int) -> None:
        card = cupy.cuda.runtime.getDeviceProperties(number)
        self.device = cupy.cuda.Device(number)
        self.n_multiprocessors = card["multiProcessorCount"]
        self.has_tensor_cores = _has_tensor_cores(card)
        self._card_bytes = card["totalGlobalMem"]

    def __reduce__(self) -> tuple[Any, ...]:
        """A Dask worker uses its own card, whichever the client's is."""
        return current_backend, ()

    @contextmanager
    def activated(self) -> Iterator[None]:
        outer = _budgets_of_call.get()
        token = _budgets_of_call.set({} if outer is None else outer)
        try:
            with cupy.cuda.Device(self.device.id):  # a Device object must not be entered by two threads at once
                yield
        finally:
            _budgets_of_call.reset(token)

    def synchronize(self) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def to_host(self, array: Array) -> Array:
        return cupy.asnumpy(array)

    def total_memory(self) -> int:
        return min(self._card_bytes, memory.pool_limit() or self._card_bytes)

    def has_room(self, n_bytes: int) -> bool:
        return memory.has_room(n_bytes)

    def budget(self) -> int:
        """Bytes of work space. The default is settled once for a call, so that all of its choices agree."""
        if chosen := _config.current().memory:
            return chosen
        budgets = _budgets_of_call.get()
        if budgets is None:
            return self._default_budget()
        if self.device.id not in budgets:
            budgets[self.device.id] = self._default_budget()
        return budgets[self.device.id]

    def _default_budget(self) -> int:
        """An eighth of the card, halved until four times as much is free, which leaves room for copies and results.

        So the budget, and with it every bit of a result, stays the same while half of the card is free.
        """
        budget = self.total_memory() // 8
        while budget > SMALLEST_BUDGET and not self.has_room(4 * budget):
            budget //= 2
        return budget

    def map(self, function: Callable[[Any], Any], pieces: Iterable[Any]) -> list[Any]:
        return [function(piece) for piece in pieces]

    def ordering_pays(self, n_rows: int, n_columns: int, n_features: int) -> bool:
        # On the simulated card a small tree takes 0.25 ms, and saves a search of all its rows more than that. Fewer
        # rows come in rounds that each pay the tree's launches again, so they need about 3 ms of dense work.
        has_much_work = n_rows * n_columns * pair_work(n_features) >= 3e10
        return min(n_rows, n_columns) >= 4096 and (n_rows >= n_columns or has_much_work)

    def extent(self, data: Array) -> Extent:
        n_rows, n_features = data.shape
        threads_per_column = max(1, min(n_rows // 16, 2**16 // n_features))
        patterns = cupy.zeros((3, n_features), np.uint64)
        args = data, n_rows, n_features, threads_per_column, patterns
        launch("common/extent.cu", "extent", threads_per_column * n_features, *args, T=data.dtype, THREADS=128)
        inverted_low, high, inverted_tiny = self.to_host(patterns)
        return Extent(_from_sortable(~inverted_low), _from_sortable(high), _from_sortable(~inverted_tiny))

    def is_symmetric(self, matrix: Array, slack: float, share: float) -> bool:
        side = math.isqrt(self.block_length(4 * matrix.itemsize))
        spans = [slice(start, start + side) for start in range(0, len(matrix), side)]
        for rows, columns in combinations_with_replacement(spans, 2):
            block = matrix[rows, columns]
            mirrored = matrix[columns, rows].T
            if not (abs(block - mirrored) <= slack + share * abs(block)).all():
                return False
        return True

    def group_counts(self, groups: Array, n_groups: int) -> Array:
        # Without weights CuPy keeps a histogram per thread block, which takes gigabytes for many groups.
        weights = None if n_groups <= 2**12 else cupy.ones(len(groups))
        return cupy.bincount(groups, weights, minlength=n_groups).astype(np.float64)

    def group_totals(
        self,
        values: Array,
        groups: Array,
        n_groups: int,
        weights: Array | None = None,
        origins: Array | None = None,
        bounds: Any = None,
    ) -> Array:
        order = None
        if bounds is None:
            order, bounds = sort_by_group(self, groups, n_groups)

        def totals_between(run_bounds: Array) -> Array:
            width = values.shape[1]
            totals = cupy.empty((len(run_bounds) - 1, width))
            args = values, width, order, cupy.asarray(run_bounds), weights, origins, groups, totals.size, totals
            launch("common/groups.cu", "run_totals", totals.size, *args, T=values.dtype)
            return totals

        if np.diff(bounds).max() <= RUN_LENGTH:
            return totals_between(bounds)
        # Long groups are cut into runs, whose totals are then added up in the same way.
        run_bounds, group_of_run = cut_runs(bounds, RUN_LENGTH)
        first_runs = np.searchsorted(group_of_run, np.arange(n_groups + 1))
        return self.group_totals(totals_between(run_bounds), groups, n_groups, bounds=first_runs)

    def sq_residuals(self, values: Array, groups: Array, origins: Array, shifts: Array) -> Array:
        n_rows, width = values.shape
        out = cupy.empty(n_rows)
        args = values, n_rows, width, groups, origins, shifts, out
        launch("common/groups.cu", "sq_residuals", n_rows, *args, T=values.dtype)
        return out


def _has_tensor_cores(card: dict[str, Any]) -> bool:
    """Of the cards of capability 7.5, only the T4 and those named RTX have them. No attribute says so."""
    capability = card["major"], card["minor"]
    return capability >= (8, 0) or (capability == (7, 5) and bool(re.search(rb"RTX|T4G?\b", card["name"])))


def _from_sortable(patterns: np.ndarray) -> np.ndarray:
    """Undoes ``sortable`` of ``kernels/common/base.cuh``."""
    sign = np.uint64(2**63)
    return np.where(patterns & sign, patterns ^ sign, ~patterns).view(np.float64)


@cache
def cupy_backend(number: int) -> CudaBackend:
    return CudaBackend(number)


def current_backend() -> CudaBackend:
    return cupy_backend(cupy.cuda.Device().id)
