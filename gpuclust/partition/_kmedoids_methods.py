"""k-medoids on a Space: a start, one of the searches, and the labels.

CLARA (Kaufman and Rousseeuw 1990) runs PAM on samples and judges each result on all the rows, in O(n k) time.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._space import Space
from gpuclust.partition import _pam, _pam_eager

METHODS = ("pam", "fasterpam", "randomized", "clara")
INITS = ("build", "random", "k-medoids++")


class Settings(NamedTuple):
    """Checked parameters of ``KMedoids``. ``init`` is a name or a host vector of distinct item indices."""

    method: str = "pam"
    init: str | np.ndarray = "build"
    max_iter: float = math.inf
    sample_size: int | None = None
    n_draws: int = 5


class Assignment(NamedTuple):
    labels: Any
    cost: float
    repeats: bool  # whether two medoids coincide


def find_medoids(
    space: Space, k: int, weights: np.ndarray | None, settings: Settings, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """The medoids, rising, and the number of iterations. Weights are positive; they and the result are on the host."""
    if k == len(space):
        return np.arange(k), int(settings.max_iter > 0)
    sample_size = settings.sample_size or 2000 + 10 * k
    if settings.method == "clara" and sample_size < len(space):
        return _clara(space, k, weights, settings._replace(method="pam", sample_size=sample_size), rng)

    search = _pam.Search(space, k, weights)
    if not isinstance(settings.init, str):
        search.reset(settings.init)
    elif settings.init == "random":
        search.reset(_random_rows(len(space), k, weights, rng))
    elif settings.init == "build":
        _pam.build(search)
    else:
        _pam.seed(search, rng)
    search.fill()

    if settings.method == "fasterpam":
        n_iter = _pam_eager.faster_swap(search, settings.max_iter, rng)
    elif settings.method == "randomized":
        n_iter = _pam_eager.randomized_swap(search, settings.max_iter, rng)
    else:
        n_iter = _pam.swap(search, settings.max_iter)
    return np.sort(search.rows), n_iter


def assign(space: Space, medoids: Any, weights: Any) -> Assignment:
    """Each item joins its nearest medoid, the first on a tie, and a medoid its own. Arrays are on the device."""
    arrays, xp = space.arrays, space.xp
    own = arrays.arange(0, medoids.shape[0])
    distances, labels = space.nearest(space.take(medoids))
    repeats = bool(xp.any((arrays.take(labels, medoids) != own) & (arrays.take(distances, medoids) == 0)))
    costs = arrays.put(xp.astype(distances, xp.float64), medoids, arrays.full(medoids.shape[0], 0.0))
    cost = float(xp.sum(costs if weights is None else costs * weights))
    return Assignment(arrays.put(labels, medoids, own), cost, repeats)


def _random_rows(n: int, k: int, weights: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Without replacement, in proportion to the weights: the k highest of the logarithms plus Gumbel noise."""
    if weights is None:
        return rng.choice(n, k, replace=False)
    return np.argpartition(rng.gumbel(size=n) + np.log(weights), n - k)[n - k :]


def _clara(
    space: Space, k: int, weights: np.ndarray | None, settings: Settings, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Every sample also holds the best medoids so far. A weighted row is drawn as often as its copies would be."""
    arrays, n, size = space.arrays, len(space), settings.sample_size
    given = None if isinstance(settings.init, str) else settings.init
    best = np.sort(_random_rows(n, k, weights, rng) if given is None else given)
    weights = None if weights is None else weights / weights.max()  # so that costs neither overflow nor vanish
    device_weights, ends = (None, None) if weights is None else (arrays.asarray(weights), np.cumsum(weights))

    def cost_of(medoids: np.ndarray) -> float:
        return assign(space, arrays.asarray(medoids), device_weights).cost

    best_cost, n_iter = math.inf if given is None else cost_of(best), 0
    for _ in _progress.each(range(settings.n_draws), "samples"):
        if ends is None:
            rows, counts = np.union1d(best, rng.choice(n, size, replace=False)), None
        else:
            draws = np.searchsorted(ends, rng.random(size) * ends[-1])
            rows, counts = np.unique(np.concatenate([best, draws]), return_counts=True)
        start = settings if given is None else settings._replace(init=np.searchsorted(rows, best))
        found, iterations = find_medoids(space.take(arrays.asarray(rows)), k, counts, start, rng)
        cost, n_iter = cost_of(rows[found]), n_iter + iterations
        if cost < best_cost * (1 - _pam.ROUNDING):
            best, best_cost = rows[found], cost
    return best, n_iter
