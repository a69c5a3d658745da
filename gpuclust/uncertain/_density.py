"""The rule that the density methods share, given core distances c and reachabilities R.

An object is core if ``c <= eps``. Two cores are linked if either reaches the other within eps, and clusters are the
components. Any other object p joins the core o of least ``R[o, p] <= eps``, the lowest on a tie, or is noise. Unlike in
DBSCAN, only those ties depend on the order of the objects.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._input import Arrays, Source
from gpuclust._space import Space
from gpuclust._space.density import Visits
from gpuclust.density._dbscan import core_labels
from gpuclust.density._optics import xi_labels
from gpuclust.uncertain._base import symmetrise

XI_TRIALS = np.linspace(0.95, 0.01, 20).tolist()
"""They fall, so that the steepest wins among those that give the same labels."""


class Steepness(NamedTuple):
    xi: float
    min_size: int


class Reaches(NamedTuple):
    cores: Any  # The float64 core distances.
    lengths: Any  # R[o, p] is max(cores[o], lengths[o, p]).
    links: Space  # Two cores are linked at any eps that is at least their distance in it.
    joins: Any  # The lengths of the spanning tree under max(cores[o], cores[p], links), if they were asked for.


class Valleys(NamedTuple):
    """The result of the xi method, on the host."""

    steepness: Steepness
    labels: np.ndarray
    hierarchy: np.ndarray


def of_symmetric(arrays: Arrays, matrix: Any, min_samples: int, weights: Any) -> Reaches:
    """A core distance is the least entry of a row within which the weights total ``min_samples``."""
    space = Source(arrays, matrix, "precomputed").space()
    cores, _, _, joins = space.reachability_tree(min_samples, weights)
    return Reaches(arrays.xp.astype(cores, arrays.xp.float64), matrix, space, joins)


def of_directed(arrays: Arrays, matrix: Any, cores: Any, *, with_joins: bool) -> Reaches:
    """Row o of the matrix is nowhere below ``cores[o]``. It takes a second matrix."""
    xp = arrays.xp
    links = xp.maximum(matrix, cores)
    symmetrise(arrays, links, xp.minimum)
    xp.reshape(links, (-1,))[:: links.shape[0] + 1] = 0
    space = Source(arrays, links, "precomputed").space()
    joins = space.reachability_tree(1, None)[3] if with_joins else None
    return Reaches(xp.astype(cores, xp.float64), matrix, space, joins)


def eps_for(reaches: Reaches, n_clusters: int) -> float:
    """Returns the middle of the last range of radii whose count of clusters is nearest the wanted one.

    The count rises by one at each core distance, and falls by one at each length of the spanning tree.
    """
    to_host = reaches.links.arrays.to_host
    cores, joins = (np.sort(to_host(values)).astype(np.float64) for values in (reaches.cores, reaches.joins))
    radii = np.union1d(cores, joins)
    counts = np.searchsorted(cores, radii, "right") - np.searchsorted(joins, radii, "right")
    misses = abs(counts - n_clusters)
    at = np.flatnonzero(misses == misses.min())[-1]
    low, high = radii[at], radii[min(at + 1, len(radii) - 1)]
    middle = low + (high - low) / 2
    return float(middle if middle < high else low)


def labels_at(reaches: Reaches, eps: float) -> tuple[Any, Any]:
    """Returns the labels, numbered by each cluster's lowest core object, and the indices of the core objects."""
    arrays = reaches.links.arrays
    xp = arrays.xp
    is_core = reaches.cores <= eps
    labels = core_labels(reaches.links, eps, is_core)
    (others,) = xp.nonzero(~is_core)

    def block(begin: int, end: int) -> Any:
        return reached(arrays, xp.take(reaches.lengths, others[begin:end], axis=1), reaches.cores, labels, eps)

    if joined := arrays.map_blocks(block, others.shape[0], 8 * labels.shape[0]):
        labels = arrays.put(labels, others, xp.concat(joined))
    return labels, xp.nonzero(is_core)[0]


def reached(arrays: Arrays, lengths: Any, cores: Any, labels: Any, eps: float) -> Any:
    """Returns for each column the label of the row that reaches it most cheaply within eps, or else -1."""
    xp = arrays.xp
    reach = xp.maximum(lengths, cores[:, None])
    return xp.where(xp.min(reach, axis=0) <= eps, arrays.take(labels, xp.argmin(reach, axis=0)), -1)


def within_valleys(arrays: Arrays, lengths: Any, cores: Any, labels: Any, limits: np.ndarray) -> Any:
    """Returns for each column the label of the nearest row, or -1 if it is reached only above that valley's limit."""
    xp = arrays.xp
    nearest_labels = arrays.take(labels, xp.argmin(lengths, axis=0))
    reach = xp.min(xp.maximum(lengths, cores[:, None]), axis=0)
    is_copy = xp.min(lengths, axis=0) == 0
    their_limits = arrays.take(arrays.asarray(np.append(limits, 0.0)), nearest_labels)  # Noise reads the spare entry.
    return xp.where(is_copy | (reach <= their_limits), nearest_labels, -1)


def valleys(
    visits: Visits, weights: np.ndarray | None, trials: list[Steepness], n_clusters: int, min_samples: int
) -> Valleys:
    """Returns the first trial with the least noise among those whose count of clusters is nearest the wanted one."""

    def tried(trial: Steepness) -> Valleys:
        return Valleys(trial, *xi_labels(visits, weights, trial.xi, min_samples, trial.min_size, True))

    def miss_and_noise(found: Valleys) -> tuple[int, float]:
        return abs(found.labels.max() + 1 - n_clusters), np.average(found.labels < 0, weights=weights)

    return min(map(tried, trials), key=miss_and_noise)
