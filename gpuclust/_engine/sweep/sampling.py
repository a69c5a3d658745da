"""A repeatable sample of pair distances. It only steers exact passes; no result rests on it."""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.indexing import scramble
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.items import Items

CLUMP = 256
"""Items in two leaves of a tree over wide rows."""


def sample_distances(items: Items, weights: Array, count: int) -> Array:
    """Raw distances of at most ``count`` pairs of different items, each drawn in proportion to its whole weight."""
    xp = items.backend.np
    if items.is_callable:
        count = min(count, 2**12)
    ends = None if weights is None else xp.cumsum(weights.astype(np.int64))
    total = len(items) if ends is None else int(ends[-1])
    words = scramble(xp.arange(1, 2 * count + 1, dtype=np.uint64))
    draws = ((words >> np.uint64(16)).view(np.int64) * (total / 2**48)).astype(np.int64)
    if ends is not None:
        draws = xp.searchsorted(ends, draws, side="right")
    first, second = draws[:count], draws[count:]
    return items.paired(first, second)[first != second]


def is_clumped(items: Items) -> bool:
    """Whether a few hundred neighbours lie much closer together than items in general, so that boxes can part them.

    Among many features that is the exception, and a tree that skips nothing slows every sweep that walks it.
    """

    def probe() -> bool:
        sample = np.sort(items.backend.to_host(sample_distances(items, None, 512 + len(items) // 16)))
        near, far = (int(share * len(sample)) for share in (min(CLUMP / len(items), 0.08), 0.6))
        return len(sample) > 0 and bool(4 * sample[near] <= sample[far])

    return items.remember("is_clumped", probe)
