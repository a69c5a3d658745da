"""k-medoids on a Space: a start, one of the searches, and the labels.

CLARA (Kaufman and Rousseeuw 1990) runs PAM on samples and judges each result on all the rows, in O(n k) time.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._space import Space
from gpuclust.partition import _faster_pam, _pam

METHODS = ("pam", "fasterpam", "randomized", "clara")
INITS = ("build", "random", "k-medoids++")


class Settings(NamedTuple):
    """The checked parameters of ``KMedoids``. ``init`` is a name or a host vector of distinct item indices."""

    method: str = "pam"
    init: str | np.ndarray = "build"
    max_iter: float = math.inf
    sample_size: int | None = None
    n_draws: int = 5


class Assignment(NamedTuple):
    labels: Any
    cost: float
    repeats: bool  # Whether two medoids coincide.


def find_medoids(
    space: Space, k: int, weights: np.ndarray | None, settings: Settings, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Returns the rising medoids and the number of iterations. Weights are positive, and arrays are on the host."""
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
        n_iter = _faster_pam.faster_swap(search, settings.max_iter, rng)
    elif settings.method == "randomized":
        n_iter = _faster_pam.randomized_swap(search, settings.max_iter, rng)
    else:
        n_iter = _pam.swap(search, settings.max_iter)
    return np.sort(search.rows), n_iter


def assign(space: Space, medoids: Any, weights: Any) -> Assignment:
    """Each item joins its nearest medoid, the first on a tie, and a medoid its own. Arrays are on the device."""
    arrays = space.arrays
    xp = space.xp
    own = arrays.arange(0, medoids.shape[0])
    distances, labels = space.nearest(space.take(medoids))
    repeats = bool(xp.any((arrays.take(labels, medoids) != own) & (arrays.take(distances, medoids) == 0)))
    costs = arrays.put(xp.astype(distances, xp.float64), medoids, arrays.full(medoids.shape[0], 0.0))
    cost = float(xp.sum(costs if weights is None else costs * weights))
    return Assignment(arrays.put(labels, medoids, own), cost, repeats)


def _random_rows(n: int, k: int, weights: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Draws k different rows by weight. Taking the highest logarithms plus Gumbel noise does exactly that."""
    if weights is None:
        return rng.choice(n, k, replace=False)
    return np.argpartition(rng.gumbel(size=n) + np.log(weights), n - k)[n - k :]


def _clara(
    space: Space, k: int, weights: np.ndarray | None, settings: Settings, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Every sample also holds the best medoids so far. A weighted row is drawn as often as its copies would be."""
    arrays = space.arrays
    assert settings.sample_size is not None
    has_given_start = not isinstance(settings.init, str)
    best = np.sort(settings.init if has_given_start else _random_rows(len(space), k, weights, rng))
    weights = None if weights is None else weights / weights.max()  # Costs then neither overflow nor vanish.
    device_weights = None if weights is None else arrays.asarray(weights)

    def cost_of(medoids: np.ndarray) -> float:
        return assign(space, arrays.asarray(medoids), device_weights).cost

    best_cost = cost_of(best) if has_given_start else math.inf
    n_iter = 0
    for _ in _progress.each(range(settings.n_draws), "samples"):
        rows, counts = _sample(len(space), settings.sample_size, weights, best, rng)
        start = settings._replace(init=np.searchsorted(rows, best)) if has_given_start else settings
        found, n_iter_of_sample = find_medoids(space.take(arrays.asarray(rows)), k, counts, start, rng)
        n_iter += n_iter_of_sample
        cost = cost_of(rows[found])
        if cost < best_cost * (1 - _pam.ROUNDING):
            best = rows[found]
            best_cost = cost
    return best, n_iter


def _sample(
    n: int, size: int, weights: np.ndarray | None, included: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the rising rows of one sample and, if there are weights, how often each was drawn."""
    if weights is None:
        return np.union1d(included, rng.choice(n, size, replace=False)), None
    ends = np.cumsum(weights)
    draws = np.searchsorted(ends, rng.random(size) * ends[-1])
    return np.unique(np.concatenate([included, draws]), return_counts=True)
