"""The rule that the density methods share, given core distances c and reachabilities R.

An object is core if ``c <= eps``. Two cores are linked if either reaches the other within eps, and clusters are the
components. Any other object p joins the core o of least ``R[o, p] <= eps``, the lowest on a tie, or is noise. Unlike in
DBSCAN, only those ties depend on the order of the objects.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuclust._input import Arrays, Source
from gpuclust._space import Space
from gpuclust.density._dbscan import core_labels
from gpuclust.density._optics_order import xi_labels
from gpuclust.uncertain._base import symmetrise

if TYPE_CHECKING:
    from gpuclust._engine.density.host.optics_order import Visits

XI_TRIALS = np.linspace(0.95, 0.01, 20).tolist()
"""Falling, so that the steepest wins among those that give the same labels."""


class Steepness(NamedTuple):
    xi: float
    min_size: int


class Reaches(NamedTuple):
    cores: Any  # float64
    lengths: Any  # R[o, p] = max(cores[o], lengths[o, p])
    links: Space  # two cores are linked at any eps that is at least their distance in it
    joins: Any  # the lengths of the spanning tree under max(cores[o], cores[p], links), if asked for


def of_symmetric(arrays: Arrays, matrix: Any, min_samples: int, weights: Any) -> Reaches:
    """A core distance is the least entry of a row within which the weights total ``min_samples``."""
    space = Source(arrays, matrix, "precomputed").space()
    cores, _, _, joins = space.reachability_tree(min_samples, weights)
    return Reaches(arrays.xp.astype(cores, arrays.xp.float64), matrix, space, joins)


def of_directed(arrays: Arrays, matrix: Any, cores: Any, *, with_joins: bool) -> Reaches:
    """Row o of the matrix is nowhere below ``cores[o]``. It takes a second matrix."""
    xp, links = arrays.xp, arrays.xp.maximum(matrix, cores)
    symmetrise(arrays, links, xp.minimum)
    xp.reshape(links, (-1,))[:: links.shape[0] + 1] = 0
    space = Source(arrays, links, "precomputed").space()
    joins = space.reachability_tree(1, None)[3] if with_joins else None
    return Reaches(xp.astype(cores, xp.float64), matrix, space, joins)


def eps_for(reaches: Reaches, n_clusters: int) -> float:
    """Halfway along the last range of radii whose count of clusters is nearest the wanted one.

    The count rises by one at each core distance, and falls by one at each length of the spanning tree.
    """
    to_host = reaches.links.arrays.to_host
    cores, joins = (np.sort(to_host(values)).astype(np.float64) for values in (reaches.cores, reaches.joins))
    radii = np.union1d(cores, joins)
    misses = abs(np.searchsorted(cores, radii, "right") - np.searchsorted(joins, radii, "right") - n_clusters)
    at = np.flatnonzero(misses == misses.min())[-1]
    low, high = radii[at], radii[min(at + 1, len(radii) - 1)]
    middle = low + (high - low) / 2
    return float(middle if middle < high else low)


def labels_at(reaches: Reaches, eps: float) -> tuple[Any, Any]:
    """The labels, numbered by each cluster's lowest core object, and the indices of the core objects."""
    arrays, xp, is_core = reaches.links.arrays, reaches.links.xp, reaches.cores <= eps
    labels, others = core_labels(reaches.links, eps, is_core), xp.nonzero(~is_core)[0]

    def block(begin: int, end: int) -> Any:
        return reached(arrays, xp.take(reaches.lengths, others[begin:end], axis=1), reaches.cores, labels, eps)

    if joined := arrays.map_blocks(block, others.shape[0], 8 * labels.shape[0]):
        labels = arrays.put(labels, others, xp.concat(joined))
    return labels, xp.nonzero(is_core)[0]


def reached(arrays: Arrays, lengths: Any, cores: Any, labels: Any, eps: float) -> Any:
    """Per column, the label of the row that reaches it most cheaply, if that is within eps; or else -1."""
    xp = arrays.xp
    reach = xp.maximum(lengths, cores[:, None])
    return xp.where(xp.min(reach, axis=0) <= eps, arrays.take(labels, xp.argmin(reach, axis=0)), -1)


def valleys(
    visits: Visits, weights: np.ndarray | None, trials: list[Steepness], n_clusters: int, min_samples: int
) -> tuple[Steepness, np.ndarray, np.ndarray]:
    """The first trial with the least noise of those whose count is nearest, and its host labels and hierarchy."""

    def faults(result: tuple[Any, ...]) -> tuple[int, float]:
        return abs(result[1].max() + 1 - n_clusters), np.average(result[1] < 0, weights=weights)

    results = ((trial, *xi_labels(visits, weights, trial.xi, min_samples, trial.min_size, True)) for trial in trials)
    return min(results, key=faults)
