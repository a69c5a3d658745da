"""The steps of k-means as Numba calls on threads."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from gpuclust import _progress
from gpuclust._config import n_threads
from gpuclust._engine.device.cpu.jit import Pointer, marshal
from gpuclust._engine.device.cpu.lanes import LANES
from gpuclust._engine.device.cpu.memory import HOST, aligned
from gpuclust._engine.device.cpu.threads import BRIEF_WORK, INLINE_WORK, Pool
from gpuclust._engine.device.structs import Array
from gpuclust._engine.kmeans.cpu import lloyd, seeding
from gpuclust._engine.kmeans.cpu.assignment import Own
from gpuclust._engine.kmeans.driver import SETTLED, Groups, Lloyd, Seeding, products_pay
from gpuclust._engine.sweep.contract import Tiling
from gpuclust._engine.sweep.cpu.dot_product_bounds import STEP
from gpuclust._engine.sweep.cpu.quantize import CODER, packed
from gpuclust._engine.sweep.dot_product_bounds import WIDE, Coded
from gpuclust._engine.sweep.metrics import Metric, SquaredEuclidean, WideEuclidean


def _threads_for(work: int) -> int:
    return max(1, min(n_threads(), 2 * work // INLINE_WORK))


def _run_length(n_tasks: int, work: int) -> int:
    """How many tasks a thread claims at a time."""
    return min(max(1, n_tasks * 2**21 // work), n_tasks)


@contextmanager
def _crew(n_tasks: int, work: int, own: list[tuple[Any, ...]]) -> Iterator[Callable[..., None]]:
    """A function that shares a kernel's tasks among threads, each with its ``own`` arguments after the common ones.

    The threads stay for the block, because a step can be shorter than starting them.
    """
    counter = aligned(1, np.int64)
    tail = Pointer(counter), _run_length(n_tasks, work)
    mine, theirs = (own[:1], own[1:]) if work < BRIEF_WORK else ([], own)
    pool = Pool(len(own))  # it starts a thread only when given work

    def share(kernel: Callable[..., None], *common: Any) -> None:
        counter[0] = 0
        futures = [pool.submit(kernel, *common, *arguments, *tail) for arguments in theirs]
        for arguments in mine:
            kernel(*common, *arguments, *tail)
        for future in futures:
            future.result()

    try:
        yield share
    finally:
        counter[0] = n_tasks
        pool.shutdown(cancel_futures=True)


class CpuSteps:
    group_size = lloyd.GROUP
    seeding_tasks = 1024
    reached = 0
    batch = 100

    def __init__(self, data: np.ndarray) -> None:
        self.data, self.dtype, self.n_features = data, data.dtype, data.shape[1]

    def _work(self, n_rows: int, n_points: int) -> int:
        return n_rows * (n_points + 8) * (self.n_features + 4)

    def empty(self, count: int) -> Array:
        return aligned(count, self.dtype, np.empty)

    def pruning_pays(self, n_rows: int, n_clusters: int) -> bool:
        return n_clusters >= 32 and n_rows >= 2**13

    def margins_pay(self, n_clusters: int) -> bool:
        return n_clusters * self.n_features >= 100

    def n_copies(self, n_rows: int, n_clusters: int, n_words: int) -> int:
        size = 8 * n_clusters * n_words * (self.n_features + 1)
        return max(1, min(_threads_for(self._work(n_rows, n_clusters)), HOST.budget() // max(size, 1)))

    def pack(self, order: Array, bounds: Array, groups: Groups) -> None:
        work = self._work(groups.n_rows, 8)
        with _crew(groups.n_groups, work, [()] * _threads_for(work)) as share:
            share(lloyd.pack, self.data, order, bounds, marshal(groups, self.dtype))

    def _own(self, state: Lloyd, copy: int, n_groups: int) -> Own:
        own = Own(
            copy=copy,
            labels=aligned(LANES, np.int32),
            candidates=aligned(state.stride + LANES, np.int32),
            doubts=aligned(n_groups * lloyd.GROUP, np.int32),
            raw=aligned(4 * state.stride, self.dtype),
            rests=aligned(self.n_features + 1, np.float64),
            tile=aligned(state.stride * LANES, self.dtype) if self.n_features in WIDE else None,
            contenders=aligned(state.stride, np.int32) if self.n_features in WIDE else None,
            dots=aligned(STEP * LANES, np.int32) if self.n_features in WIDE else None,
        )
        return marshal(own, self.dtype)

    @cached_property
    def _coded(self) -> Coded:
        """With the codes of the rows packed as their values are."""
        coded, n = Coded(CODER, self.data), len(self.data)
        bounds = np.arange(0, n + lloyd.GROUP, lloyd.GROUP, dtype=np.int32)
        coded.codes = packed(coded.codes, bounds, Tiling(lloyd.GROUP, 0, 0))
        return coded

    def _form(self, groups: Groups, state: Lloyd) -> Metric:
        """The metric for the present centres."""
        if not products_pay(groups, state):
            return WideEuclidean() if self.n_features in WIDE and state.n_clusters > 16 else SquaredEuclidean()
        coded = self._coded
        return marshal(coded.products(coded.codes, CODER.encode(state.centres, coded.coding)), self.dtype)

    def _margins(self, groups: Groups, state: Lloyd, kept: bool) -> lloyd.HamerlyBounds:
        limits, d, n_groups = np.finfo(self.dtype), self.n_features, groups.n_groups * kept
        margins = lloyd.HamerlyBounds(
            data=self.data,
            left=np.empty(n_groups * lloyd.GROUP),
            losses=np.empty(state.n_clusters),
            n_candidates=np.empty(n_groups, np.int32),
            error=(d + 4) * float(limits.eps) + self.batch * 2.0**-52,  # each round's subtraction is rounded too
            floor=4 * math.sqrt(d * float(limits.tiny)),
            largest=float(limits.max),
            kept=int(kept),
        )
        return marshal(margins, self.dtype)

    def label(self, state: Lloyd, grouped: Callable[[], Groups]) -> None:
        (n, d), n_groups = self.data.shape, len(state.labels) // lloyd.GROUP
        work = self._work(n, state.n_clusters)
        vectors = [
            Groups(self.empty(LANES * d), None, None, None, n, d, n_groups, 0) for _ in range(_threads_for(work))
        ]
        own = [(marshal(vector, self.dtype), self._own(state, 0, 0)) for vector in vectors]
        with _crew(n_groups, work, own) as share:
            share(lloyd.label_rows, self._form(vectors[0], state), self.data, marshal(state, self.dtype))

    def rounds(self, groups: Groups, state: Lloyd, count: int) -> None:
        work, d, progress = self._work(groups.n_rows, state.n_clusters), self.n_features, state.progress
        own = [(self._own(state, copy, _run_length(groups.n_groups, work)),) for copy in range(state.n_copies)]
        kept = count > 2 and self.margins_pay(state.n_clusters)
        margins = self._margins(groups, state, kept)
        structs = marshal(groups, self.dtype), marshal(state, self.dtype)
        with _crew(groups.n_groups, work, own) as share:
            for number in range(count):
                self.reached, metric = number, self._form(groups, state)
                for trusted in (True, False) if kept and number else (False,):
                    share(lloyd.assign, metric, *structs, margins, trusted)
                    if lloyd.average(structs[1], margins, d, number, trusted):
                        break
                if progress[number, 0] <= SETTLED or progress[number, 1]:
                    break
        self.reached = 0

    def relabel(self, groups: Groups, state: Lloyd, slots: Array, labels: Array) -> None:
        state = marshal(state, self.dtype)
        lloyd.relabel(marshal(groups, self.dtype), state, slots, labels, len(slots), self._own(state, 0, 0))
        lloyd.average(state, self._margins(groups, state, False), self.n_features, 0, False)

    def seed(self, groups: Groups, state: Seeding, n_seeds: int) -> None:
        work = self._work(groups.n_rows, state.n_trials)
        own = [(Pointer(aligned((state.n_trials + 4) * LANES, np.float64)),) for _ in range(_threads_for(work))]
        groups, state = marshal(groups, self.dtype), marshal(state, self.dtype)
        with _crew(state.n_tasks, work, own) as share:
            for step in _progress.each(range(n_seeds), "seeds"):
                share(seeding.price_trials, groups, state, step)
                seeding.choose_seed(groups, state, step)
