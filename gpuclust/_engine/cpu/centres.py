"""The steps of k-means as Numba calls on threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuclust._config import n_threads
from gpuclust._engine.centres import Groups, Lloyd, Seeding
from gpuclust._engine.cpu import lloyd
from gpuclust._engine.cpu.backend import CPU, INLINE_WORK, _aligned
from gpuclust._engine.cpu.jit import Pointer, marshal
from gpuclust._engine.cpu.lanes import LANES
from gpuclust._engine.structs import Array


def _threads_for(work: int) -> int:
    return max(1, min(n_threads(), 2 * work // INLINE_WORK))


@contextmanager
def _crew(n_tasks: int, work: int, own: list[tuple[Any, ...]]) -> Iterator[Callable[..., None]]:
    """A function that shares a kernel's tasks among threads, each with its ``own`` arguments after the common ones.

    The threads stay for the block, because a step can be shorter than starting them.
    """
    counter, run = _aligned(1, np.int64), max(1, n_tasks * 2**20 // work)
    tail = Pointer(counter), run
    pool = ThreadPoolExecutor(len(own)) if work >= INLINE_WORK else None

    def share(kernel: Callable[..., None], *common: Any) -> None:
        counter[0] = 0
        if pool is None:
            kernel(*common, *own[0], *tail)
            return
        for future in [pool.submit(kernel, *common, *arguments, *tail) for arguments in own]:
            future.result()

    try:
        yield share
    finally:
        counter[0] = n_tasks
        if pool is not None:
            pool.shutdown(cancel_futures=True)


class CpuSteps:
    group_size = lloyd.GROUP
    seeding_tasks = 1024

    def __init__(self, dtype: np.dtype, n_features: int) -> None:
        self.dtype, self.n_features = dtype, n_features

    def _work(self, n_rows: int, n_points: int) -> int:
        return n_rows * (n_points + 8) * (self.n_features + 4)

    def empty(self, count: int) -> Array:
        return _aligned(count, self.dtype)

    def pruning_pays(self, n_rows: int, n_clusters: int) -> bool:
        return n_clusters >= 32 and n_rows >= 2**13

    def n_copies(self, n_rows: int, n_clusters: int, n_words: int) -> int:
        size = 8 * n_clusters * n_words * (self.n_features + 1)
        return max(1, min(_threads_for(self._work(n_rows, n_clusters)), CPU.budget() // max(size, 1)))

    def pack(self, data: Array, order: Array, bounds: Array, groups: Groups) -> None:
        work = self._work(groups.n_rows, 8)
        with _crew(groups.n_groups, work, [()] * _threads_for(work)) as share:
            share(lloyd.pack, data, order, bounds, marshal(groups, self.dtype))

    def _rests(self) -> Pointer:
        return Pointer(_aligned(self.n_features + 1, np.float64))

    def rounds(self, groups: Groups, state: Lloyd, count: int) -> None:
        room = state.stride + LANES + 4
        own = [(copy, Pointer(_aligned(room, np.int32)), self._rests()) for copy in range(state.n_copies)]
        groups, state = marshal(groups, self.dtype), marshal(state, self.dtype)
        with _crew(groups.n_groups, self._work(groups.n_rows, state.n_clusters), own) as share:
            for number in range(count):
                share(lloyd.assign, groups, state)
                if not (state.n_words and lloyd.average(state, self.n_features, number)):
                    break

    def relabel(self, groups: Groups, state: Lloyd, slots: Array, labels: Array) -> None:
        state = marshal(state, self.dtype)
        lloyd.relabel(marshal(groups, self.dtype), state, slots, labels, len(slots), self._rests())
        lloyd.average(state, self.n_features, 0)

    def seed(self, groups: Groups, state: Seeding, n_seeds: int) -> None:
        work = self._work(groups.n_rows, state.n_trials)
        own = [(Pointer(_aligned((state.n_trials + 4) * LANES, np.float64)),) for _ in range(_threads_for(work))]
        groups, state = marshal(groups, self.dtype), marshal(state, self.dtype)
        with _crew(state.n_tasks, work, own) as share:
            for step in range(n_seeds):
                share(lloyd.price_trials, groups, state, step)
                lloyd.choose_seed(groups, state, step)
