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
    """Returns the raw distances of at most ``count`` pairs, drawn by their whole weights.

    Without weights, one pair in n is of an item with itself. With them that could be most, so those are left out.
    """
    if items.is_callable:
        count = min(count, MOST_CALLS)
    draws = draw_items(items, weights, 2 * count)
    first, second = draws[:count], draws[count:]
    raws = items.paired(first, second)
    return raws if weights is None else raws[first != second]


def draw_items(items: Items, weights: Array | None, count: int, *, evenly: bool = False) -> Array:
    """Returns int64 indices, drawn by whole weights. ``evenly`` draws one from each of ``count`` equal runs.

    Hashes of a counter stand in for random numbers, because they are the same on every device.
    """
    native = items.backend.np
    ends = None if weights is None else native.cumsum(weights, dtype=np.int64)
    total = len(items) if ends is None else int(ends[-1])
    step = (total - 1) / count if evenly else 0.0
    scale = (step if evenly else total) / 2**48
    if items.backend.is_gpu:
        from gpuclust._engine.device.cuda.launch import launch

        draws = native.empty(count, np.int64)
        launch("sweep/draws.cu", "draw", count, count, step, scale, draws)
    else:
        places = (scramble(np.arange(1, count + 1, dtype=np.uint64)) >> np.uint64(16)).view(np.int64) * scale
        draws = (places + np.arange(count) * step if evenly else places).astype(np.int64)
    return draws if ends is None else native.searchsorted(ends, draws, side="right")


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
