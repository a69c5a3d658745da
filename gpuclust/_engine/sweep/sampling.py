"""A repeatable sample of pair distances. It only steers exact passes; no result rests on it."""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.indexing import scramble
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.items import Items

CLUMP = 256
"""Boxes pay for wide rows if this many, two leaves of their tree, lie close together."""
MOST_CALLS = 2**12
"""A Python function is slow, so it is asked for no more pairs than this."""


def sample_distances(items: Items, weights: Array | None, count: int) -> Array:
    """Returns the raw distances of at most ``count`` pairs of different items, drawn by their whole weights."""
    native = items.backend.np
    if items.is_callable:
        count = min(count, MOST_CALLS)
    ends = None if weights is None else native.cumsum(weights.astype(np.int64))
    total = len(items) if ends is None else int(ends[-1])
    # Hashes of a counter stand in for random numbers, because they are the same on every device.
    random_48_bits = (scramble(native.arange(1, 2 * count + 1, dtype=np.uint64)) >> np.uint64(16)).view(np.int64)
    draws = (random_48_bits * (total / 2**48)).astype(np.int64)
    if ends is not None:
        draws = native.searchsorted(ends, draws, side="right")
    first, second = draws[:count], draws[count:]
    return items.paired(first, second)[first != second]


def is_clumped(items: Items) -> bool:
    """Whether a few hundred neighbours lie much closer together than items in general, so that boxes can part them.

    Among many features that is the exception, and a tree that skips nothing slows every sweep that walks it. The test
    is a rule of thumb: the squared distance within a clump is at most a quarter of a typical one.
    """

    def probe() -> bool:
        sample = np.sort(items.backend.to_host(sample_distances(items, None, 512 + len(items) // 16)))
        if len(sample) == 0:
            return False
        within_a_clump = sample[int(min(CLUMP / len(items), 0.08) * len(sample))]
        typical = sample[int(0.6 * len(sample))]
        return bool(4 * within_a_clump <= typical)

    return items.remember("is_clumped", probe)
