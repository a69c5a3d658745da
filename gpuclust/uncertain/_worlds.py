"""Core distances and reachabilities over possible worlds, reconstructed after Kriegel and Pfeifle (2005).

Each object is reduced to m draws. In world (a, b), object o is at its draw a and every other object at its draw b, and
o has the usual core distance r and reachabilities ``max(r, |o - p|)``. FDBSCAN takes their medians over the m * m
worlds, and FOPTICS their means. Time is O(n^2 m^2 d), and memory O(n^2 + n m^2).
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust import _progress
from gpuclust._input import Arrays, Source
from gpuclust._space import Space
from gpuclust.uncertain._density import Reaches, of_directed
from gpuclust.uncertain._objects import UncertainObjects

MEAN = 0
"""It stands in place of a rank, and asks for the mean over the worlds."""


def median_rank(m: int) -> int:
    """The value of this rank is within eps exactly if more than half of the worlds are."""
    return m * m // 2 + 1


def random_shares(random: np.random.RandomState, n: int, m: int) -> np.ndarray:
    """Returns for each of n objects m evenly spaced points of [0, 1) with a random offset, shuffled."""
    return (random.random_sample((n, m)).argsort(axis=1) + random.random_sample((n, 1))) / m


def draw(arrays: Arrays, objects: UncertainObjects, shares: np.ndarray) -> Any:
    """Returns the (n, m, d) samples at these shares of each object's cumulative weight. One line may serve all."""
    xp = arrays.xp
    offsets = arrays.asarray(objects.offsets)
    # In whole numbers, a running sum is the same on every device, and whatever objects come before.
    units = xp.astype(xp.round(arrays.asarray(objects.weights) * 2.0**32), xp.int64)
    ends = xp.cumulative_sum(units, include_initial=True)
    bounds = arrays.take(ends, offsets)[:, None]
    totals = bounds[1:, :] - bounds[:-1, :]
    steps = xp.minimum(xp.astype(arrays.asarray(shares) * xp.astype(totals, xp.float64), xp.int64), totals - 1)
    drawn = xp.searchsorted(ends, bounds[:-1, :] + steps, side="right") - 1
    return arrays.take(arrays.asarray(objects.samples), drawn)


def reaches(
    arrays: Arrays, draws: Any, min_samples: int, rank: int, eps: float | None, weights: Any = None
) -> tuple[Reaches, Any]:
    """Returns the reaches, and the (n, m, m) core distances by world. Ranked reaches beyond eps may be too low."""
    n, m, _ = draws.shape
    space = Source(arrays, _as_rows(arrays, draws)).space()
    size = (2 * n * n + 4 * n * m * m) * space.items.dtype.itemsize
    arrays.backend.require(size, f"Comparing the possible worlds of {n:,} objects", "Cluster a sample, then predict.")
    world_cores = _core_distances(space, m, min_samples, arrays.full(n, 1) if weights is None else weights)
    cores = space.world_reaches(None, world_cores, rank)[:, 0]
    matrix = space.world_reaches(space, world_cores, rank, np.inf if eps is None else eps)
    return of_directed(arrays, matrix, cores, with_joins=eps is None), world_cores


def reaches_to(arrays: Arrays, draws: Any, world_cores: Any, new_draws: Any, rank: int, eps: float) -> Any:
    """Returns the reachabilities from fitted objects to new ones, which change no core distance."""
    new, fitted = Source(arrays, _as_rows(arrays, new_draws), Y=_as_rows(arrays, draws)).spaces()
    assert fitted is not None
    return fitted.world_reaches(new, world_cores, rank, eps)


def _as_rows(arrays: Arrays, draws: Any) -> Any:
    return arrays.xp.reshape(draws, (-1, draws.shape[2]))


def _core_distances(space: Space, m: int, min_samples: int, weights: Any) -> Any:
    """Returns the (n, m, m) core distances by world. An object's whole weight lies at its own draw."""
    arrays = space.arrays
    xp = space.xp
    n = len(space) // m
    if min_samples == 1:
        return xp.zeros((n, m, m), dtype=xp.float64, device=arrays.device)
    worlds = [space.take(arrays.arange(0, n) * m + b) for b in range(m)]
    k = min(min_samples, n)

    def batch(places: Any) -> Any:
        rows = space.take(places)
        owners = places[:, None] // m
        found = []
        lacking = min_samples - arrays.take(weights, owners)
        for world in _progress.each(worlds, "core distances"):
            # A world also holds a draw of the row's own object, which is passed over.
            distances, nearest = rows.k_nearest(k, world)
            gains = xp.where(nearest == owners, 0, arrays.take(weights, nearest))
            needed = xp.cumulative_sum(gains, axis=1) - gains < lacking
            found.append(xp.max(xp.where(needed, distances, 0.0), axis=1))
        return xp.stack(found, axis=1)

    step = max(arrays.backend.budget() // (64 * k), 1)
    batches = [batch(arrays.arange(at, min(at + step, n * m))) for at in range(0, n * m, step)]
    return xp.reshape(xp.concat(batches), (n, m, m))
