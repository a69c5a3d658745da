"""Cuts a long job into launches of a fraction of a second, on a card of any speed.

A launch cannot be interrupted. One that lasts seconds keeps Ctrl-C waiting, and a card that drives a display kills it.
The size of the launches changes no result.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.costs import TimedBatch

# These figures are worked out from the specifications of cards, and have not been measured on one.
TRUSTED_WORK = 2**34
"""The most ``pair_work`` for each multiprocessor that a job starts with, however quick its kernel has been before.

Under a float32 norm that takes a T4 half a second, and an H100 a quarter of one. The cap is needed because a
kernel that skipped most of its pairs last time may skip none this time.
"""
FIRST_WORK = TRUSTED_WORK // 16
"""The same for a kernel that has not been timed yet."""
SLOW_ARITHMETIC = 64
"""How many times slower a job may be in float64, as it is on most consumer cards."""
FEWEST_WARPS = 4
"""The warps for each multiprocessor in the smallest launch. It has four schedulers, so fewer would end no sooner."""

_remembered_work: dict[Hashable, float] = {}
"""For each card and kernel, the work for each multiprocessor at which its last timed job arrived."""


def paced_launches(
    backend: Backend, kernel: Hashable, n_warps: int, work: float, *, slow: bool = False
) -> Iterator[tuple[int, int]]:
    """Yields the first and the end warp of each launch, and times what the caller launches for it.

    ``kernel`` is any key under which the rate is remembered. ``work`` is that of all warps together, in the unit of
    ``costs.pair_work``, and ``slow`` says that it is done in float64. The last launch is not waited for.
    """
    key = backend.device.id, kernel
    warps_per_work = backend.n_multiprocessors * n_warps / max(work * (SLOW_ARITHMETIC if slow else 1), 1)
    size = int(_remembered_work.get(key, FIRST_WORK) * warps_per_work)
    batch = TimedBatch(size, smallest=FEWEST_WARPS * backend.n_multiprocessors, quick=0.2)
    first = 0
    while first + batch.size < n_warps:
        end = first + batch.size
        with batch.timed():
            yield first, end
            backend.synchronize()
        _remembered_work[key] = min(batch.size / warps_per_work, TRUSTED_WORK)
        first = end
    if first < n_warps:
        yield first, n_warps
