"""The steps of k-means on dense rows, as Numba calls on threads.

The thresholds here only choose among ways with the same result. They are rough, and no measurement of them is kept.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from gpuclust._config import n_threads
from gpuclust._engine.device.costs import pair_work
from gpuclust._engine.device.cpu.jit import Pointer, marshal
from gpuclust._engine.device.cpu.lanes import LANES
from gpuclust._engine.device.cpu.memory import HOST, aligned
from gpuclust._engine.device.cpu.threads import BRIEF_WORK, INLINE_WORK, Team
from gpuclust._engine.device.structs import Array
from gpuclust._engine.kmeans.cpu import assignment, packing, seeding, totals
from gpuclust._engine.kmeans.cpu.structs import GROUP, HamerlyBounds, Tasks, ThreadScratch
from gpuclust._engine.kmeans.structs import SETTLED, Groups, Lloyd, Seeding, products_pay
from gpuclust._engine.sweep.contract import Tiling
from gpuclust._engine.sweep.cpu.dot_product_bounds import STEP
from gpuclust._engine.sweep.cpu.quantize import QUANTIZER, packed
from gpuclust._engine.sweep.dot_product_bounds import WIDE, QuantizedTable
from gpuclust._engine.sweep.metrics import Metric, SquaredEuclidean, WideEuclidean

ROW_OVERHEAD = 8
"""Loading a row and storing its result costs about as much as measuring it against this many points."""
RUN_WORK = 2**21
"""A thread claims tasks of about this much work at a time."""


def _threads_for(work: int) -> int:
    return max(1, min(n_threads(), 2 * work // INLINE_WORK))


def _run_length(n_tasks: int, work: int) -> int:
    return min(max(1, n_tasks * RUN_WORK // work), n_tasks)


@contextmanager
def _sharing(n_tasks: int, work: int, per_thread: list[tuple[Any, ...]]) -> Iterator[Callable[..., None]]:
    """Provides a function that runs a kernel on a team of threads, which share its tasks.

    The kernel gets the arguments of that function, then those of its thread, and then the ``Tasks``.
    """
    counter = aligned(1, np.int64)
    tasks = Tasks(Pointer(counter), _run_length(n_tasks, work))
    with Team(stop=lambda: counter.fill(n_tasks)) as team:

        def share(kernel: Callable[..., None], *common: Any) -> None:
            counter[0] = 0
            team.run([partial(kernel, *common, *own, tasks) for own in per_thread], join_in=work < BRIEF_WORK)

        yield share


class CpuSteps:
    """The ``Steps`` of the CPU."""

    group_size = GROUP
    seeding_tasks = 1024
    batch_length = 100

    def __init__(self, data: Array) -> None:
        self.data = data
        self.dtype = data.dtype
        self.n_features = data.shape[1]
        self.totals_width = (self.n_features // LANES + 1) * LANES
        self._quantized: QuantizedTable | None = None
        self._scratches: dict[tuple[int, int, int], ThreadScratch] = {}

    def empty(self, count: int) -> Array:
        return aligned(count, self.dtype, np.empty)

    def pruning_pays(self, n_rows: int, n_clusters: int) -> bool:
        fewest_clusters = 16 if self.n_features in WIDE else 32  # Wide rows are sorted only if they lie in clumps.
        return n_clusters >= fewest_clusters and n_rows >= 2**13

    def bounds_pay(self, n_clusters: int) -> bool:
        """Says whether a search costs enough to repay keeping Hamerly's bounds."""
        return n_clusters * self.n_features >= 100

    def n_copies(self, n_rows: int, n_clusters: int, n_words: int) -> int:
        copy_bytes = 8 * n_clusters * n_words * self.totals_width
        return max(1, min(_threads_for(self._work(n_rows, n_clusters)), HOST.budget() // max(copy_bytes, 1)))

    def pack(self, order: Array, bounds: Array, groups: Groups) -> None:
        work = self._work(groups.n_rows, ROW_OVERHEAD)
        with _sharing(groups.n_groups, work, [()] * _threads_for(work)) as share:
            share(packing.pack_groups, self.data, order, bounds, marshal(groups, self.dtype))

    def label(self, state: Lloyd, packed: Callable[[], Groups]) -> None:
        n, d = self.data.shape
        n_groups = len(state.labels) // GROUP
        work = self._work(n, state.n_clusters)
        per_thread = []
        for _ in range(_threads_for(work)):
            vector = Groups(self.empty(LANES * d), None, None, None, n, d, n_groups, ordered=0)
            per_thread.append((marshal(vector, self.dtype), self._scratch(state)))
        with _sharing(n_groups, work, per_thread) as share:
            share(assignment.label_rows, self._metric(vector, state), self.data, marshal(state, self.dtype))

    @contextmanager
    def batch(self, groups: Groups, state: Lloyd, count: int) -> Iterator[Callable[[int], bool]]:
        work = self._work(groups.n_rows, state.n_clusters)
        run_length = _run_length(groups.n_groups, work)
        per_thread = [(self._kept_scratch(state, copy, run_length),) for copy in range(state.n_copies)]
        bounds = self._bounds(groups, state, are_kept=count > 2 and self.bounds_pay(state.n_clusters))
        compiled_groups = marshal(groups, self.dtype)
        compiled_state = marshal(state, self.dtype)

        with _sharing(groups.n_groups, work, per_thread) as share:

            def attempt(metric: Metric, number: int, use_bounds: bool) -> bool:
                share(assignment.assign, metric, compiled_groups, compiled_state, bounds, use_bounds)
                return totals.average(compiled_state, bounds, self.n_features, number, use_bounds)

            def run_round(number: int) -> bool:
                metric = self._metric(groups, state)
                has_bounds = bounds.are_kept and number > 0
                if not (has_bounds and attempt(metric, number, True)):
                    attempt(metric, number, False)
                shift, n_empty = state.progress[number]
                return shift > SETTLED and n_empty == 0

            yield run_round

    def relabel(self, groups: Groups, state: Lloyd, slots: Array, labels: Array) -> None:
        compiled_state = marshal(state, self.dtype)
        totals.relabel(marshal(groups, self.dtype), compiled_state, slots, labels, len(slots), self._scratch(state))
        totals.average(compiled_state, self._bounds(groups, state, are_kept=False), self.n_features, 0, False)

    @contextmanager
    def seeding(self, groups: Groups, state: Seeding) -> Iterator[Callable[[int], None]]:
        work = self._work(groups.n_rows, state.n_trials)
        n_sums = (state.n_trials + seeding.SPARE_VECTORS) * LANES
        per_thread = [(Pointer(aligned(n_sums, np.float64)),) for _ in range(_threads_for(work))]
        structs = marshal(groups, self.dtype), marshal(state, self.dtype)

        with _sharing(state.n_tasks, work, per_thread) as share:

            def choose_seed(step: int) -> None:
                share(seeding.price_trials, *structs, step)
                seeding.choose_seed(*structs, step)

            yield choose_seed

    def _work(self, n_rows: int, n_points: int) -> int:
        return n_rows * (n_points + ROW_OVERHEAD) * pair_work(self.n_features)

    def _metric(self, groups: Groups, state: Lloyd) -> Metric:
        """Returns the quickest form of the Euclidean metric, for the centres as they are now."""
        if not products_pay(groups, state):
            return WideEuclidean() if self.n_features in WIDE and state.n_clusters > 16 else SquaredEuclidean()
        rows = self._quantized_rows()
        return marshal(rows.products(rows.codes, QUANTIZER.encode(state.centres, rows.quantization)), self.dtype)

    def _quantized_rows(self) -> QuantizedTable:
        """Quantizes the rows once, and packs them as their values are packed."""
        if self._quantized is None:
            self._quantized = QuantizedTable(QUANTIZER, self.data)
            bounds = np.arange(0, len(self.data) + GROUP, GROUP, dtype=np.int32)
            self._quantized.codes = packed(self._quantized.codes, bounds, Tiling(GROUP, 0, 0))
        return self._quantized

    def _kept_scratch(self, state: Lloyd, copy: int, run_length: int) -> ThreadScratch:
        """The batches of all runs share their scratch. On 3,000 rows, making it anew took a tenth of their time."""
        key = state.stride, copy, run_length
        if key not in self._scratches:
            self._scratches[key] = self._scratch(state, copy, run_length)
        return self._scratches[key]

    def _scratch(self, state: Lloyd, copy: int = 0, run_length: int = 0) -> ThreadScratch:
        is_wide = self.n_features in WIDE
        scratch = ThreadScratch(
            copy=copy,
            labels=aligned(LANES, np.int32),
            candidates=aligned(state.stride + LANES, np.int32),
            doubts=aligned(run_length * GROUP, np.int32),
            raw=aligned(4 * state.stride, self.dtype),
            row=aligned(self.totals_width, np.float64),
            tile=aligned(state.stride * LANES, self.dtype) if is_wide else None,
            contenders=aligned(state.stride, np.int32) if is_wide else None,
            dots=aligned(STEP * LANES, np.int32) if is_wide else None,
        )
        return marshal(scratch, self.dtype)

    def _bounds(self, groups: Groups, state: Lloyd, *, are_kept: bool) -> HamerlyBounds:
        limits = np.finfo(self.dtype)
        n_groups = groups.n_groups if are_kept else 0
        error_of_a_distance = (self.n_features + 4) * float(limits.eps)
        error_of_the_subtractions = self.batch_length * 2.0**-52  # Each round rounds the margin once.
        bounds = HamerlyBounds(
            data=self.data,
            margins=np.empty(n_groups * GROUP),
            losses=np.empty(state.n_clusters),
            n_candidates=np.empty(n_groups, np.int32),
            relative_error=error_of_a_distance + error_of_the_subtractions,
            absolute_error=4 * math.sqrt(self.n_features * float(limits.tiny)),
            largest=float(limits.max),
            are_kept=int(are_kept),
        )
        return marshal(bounds, self.dtype)
