"""The two ways to read clusters from the order of OPTICS (Ankerst, Breunig, Kriegel and Sander, 1999).

``Space.optics_visits`` finds that order: the device lists the few edges that can ever be followed, and a heap on the
host walks them, in O(n min_samples) memory. All vectors here are on the host.
"""

from __future__ import annotations

import sys

import numpy as np

from gpuclust._space.density import Visits, innermost_labels, valleys

DRAWN_COPIES = 7
"""Only the ends of a flat stretch of the plot matter, so the copies of a row get at most so many entries."""


def dbscan_labels(ordering: np.ndarray, reachability: np.ndarray, cores: np.ndarray, eps: float) -> np.ndarray:
    """A core row that cannot be reached within eps opens a cluster. An undefined distance is beyond even eps = inf."""
    eps = min(eps, sys.float_info.max)
    is_far = reachability.take(ordering) > eps
    is_core = cores.take(ordering) <= eps
    labels = np.empty(len(ordering), np.int64)
    labels[ordering] = np.where(is_far & ~is_core, -1, np.cumsum(is_far & is_core) - 1)
    return labels


def xi_labels(
    visits: Visits, weights: np.ndarray | None, xi: float, min_samples: int, min_size: int, corrected: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the labels, and the first and last position of every cluster. A row goes with its first copy."""
    totals = np.arange(len(visits.rows) + 1)
    if weights is not None:
        visits, totals = _with_copies(visits, weights)
    firsts = np.flatnonzero(visits.first)
    positions = np.full(len(firsts) + 1, -1)  # A predecessor of -1 reads the spare entry at the end.
    positions[visits.rows.take(firsts)] = firsts
    sources = positions.take(visits.predecessors) if corrected else None
    clusters = valleys(visits.reachability, sources, totals, xi, min_samples, min_size)
    if len(clusters) and (clusters[:, 0] <= clusters[0, 1]).all():  # The first is the only innermost one.
        clusters = _with_main_body(clusters, visits.reachability, totals, min_size)
    labels = innermost_labels(clusters, len(visits.rows)).take(positions[:-1])
    if weights is not None:
        clusters = np.searchsorted(firsts, clusters + np.array([0, 1])) - np.array([0, 1])
        clusters = clusters[clusters[:, 0] <= clusters[:, 1]]
        used = np.unique(np.append(labels, -1))  # A cluster may hold only later copies.
        labels = np.searchsorted(used, labels) - 1
    return labels, clusters


def valley_limits(labels: np.ndarray, reachability: np.ndarray) -> np.ndarray:
    """Returns for each label of the xi method the largest reachability at which a new row lies in its valley.

    Both arguments are in the order of visits. The limit is the lower wall, and for a lone cluster also its length.
    """
    n_clusters = labels.max() + 1
    continues = np.append(False, labels[1:] == labels[:-1])
    starts = np.flatnonzero((labels >= 0) & ~continues)
    ends = np.flatnonzero((labels >= 0) & ~np.append(continues[1:], False))
    walls = np.minimum(reachability.take(starts), np.append(reachability, np.inf).take(ends + 1))
    inside = continues & (labels >= 0)
    if n_clusters == 1:
        walls = np.minimum(walls, reachability[inside].sum())
    np.maximum.at(walls, labels[inside], reachability[inside])  # A wall may lie among copies, which are not listed.
    return walls


def _with_main_body(clusters: np.ndarray, heights: np.ndarray, totals: np.ndarray, min_size: int) -> np.ndarray:
    """Parts a lone cluster from its outliers, by listing the rest of it as a cluster within.

    Only a second cluster puts a wall between a first one and an outlier. Without one, a step counts as a wall if it is
    longer than all the shorter steps together, and those are the majority.
    """
    start, end = clusters[0]
    steps = heights[start + 1 : end + 1]
    order = np.argsort(steps)
    counts = np.diff(totals[start + 1 : end + 2]).take(order)
    rising = steps.take(order)
    n_shorter = np.cumsum(counts)[:-1]
    is_wall = (rising[1:] > np.cumsum(rising * counts)[:-1]) & (2 * n_shorter > counts.sum())
    is_wall &= n_shorter + 1 >= min_size
    if not is_wall.any():
        return clusters
    bounds = np.r_[start, start + 1 + np.flatnonzero(steps >= rising[1:][is_wall][0]), end + 1]
    sizes = np.diff(totals.take(bounds))
    body = sizes.argmax()
    return np.vstack([[bounds[body], bounds[body + 1] - 1], clusters]) if sizes[body] >= min_size else clusters


def _with_copies(visits: Visits, weights: np.ndarray) -> tuple[Visits, np.ndarray]:
    """Returns the visits with entries for copies, and the running count of rows. A middle entry stands for many."""
    counts = np.where(visits.first, 1, weights.take(visits.rows) - 1)
    drawn = np.minimum(counts, DRAWN_COPIES)
    each = np.ones(drawn.sum(), np.int64)
    each[np.cumsum(drawn) - 1 - drawn // 2] += counts - drawn
    return Visits(*(np.repeat(values, drawn) for values in visits)), np.append(0, np.cumsum(each))
