"""OPTICS (Ankerst, Breunig, Kriegel and Sander, 1999): the order of rows, and the two ways to read clusters from it.

The device finds the few edges that can ever be followed, and a heap on the host walks them. Memory is
O(n min_samples). All vectors here are on the host.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpuclust._engine import sequential
from gpuclust._input.graph import Graph
from gpuclust._space import Space
from gpuclust.density._optics_input import on_device, stored_cores

if TYPE_CHECKING:
    from gpuclust._engine.density.host.optics_order import Visits


def optics_order(
    data: Space | Graph, min_samples: int, max_eps: float, weights: np.ndarray | None = None
) -> tuple[np.ndarray, Visits]:
    """The float64 core distances, which are inf beyond ``max_eps``, and the visits. Weights are positive int64."""
    edges: tuple[np.ndarray, ...]
    if isinstance(data, Graph):
        order, cores = np.arange(data.n_rows, dtype=np.int32), stored_cores(data, min_samples, weights)
        edges = data.indptr, data.indices, data.distances.astype(np.float64, copy=False)
    else:
        found = data.reachability_edges(min_samples, on_device(data.arrays, weights, np.float64))
        order, cores, starts, ends, lengths = map(data.arrays.to_host, found)
        edges = sequential.ordering.both_ways(cores, starts, ends, lengths)
    cores = cores.astype(np.float64)
    cores[cores > max_eps] = np.inf
    several = np.zeros(len(cores), bool) if weights is None else weights.take(order) > 1
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    visits = sequential.ordering.visit_all(edges[0], edges[1], edges[2], cores, max_eps, several, order, places)
    return cores.take(places), visits


def dbscan_labels(ordering: np.ndarray, reachability: np.ndarray, cores: np.ndarray, eps: float) -> np.ndarray:
    """A core row that cannot be reached within eps opens a cluster. An undefined distance is beyond even eps = inf."""
    eps = min(eps, float(np.finfo(np.float64).max))
    far, is_core = reachability.take(ordering) > eps, cores.take(ordering) <= eps
    labels = np.empty(len(ordering), np.int64)
    labels[ordering] = np.where(far & ~is_core, -1, np.cumsum(far & is_core) - 1)
    return labels


def xi_labels(
    visits: Visits, weights: np.ndarray | None, xi: float, min_samples: int, min_size: int, corrected: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The labels, and the first and last position of every cluster. A row goes with its first copy."""
    totals = np.arange(len(visits.rows) + 1)
    if weights is not None:
        visits, totals = _with_copies(visits, weights)
    firsts = np.flatnonzero(visits.first)
    positions = np.full(len(firsts) + 1, -1)
    positions[visits.rows.take(firsts)] = firsts
    sources = positions.take(visits.predecessors) if corrected else None
    clusters = sequential.steep.valleys(visits.reachability, sources, totals, xi, min_samples, min_size)
    labels = sequential.steep.innermost_labels(clusters, len(visits.rows)).take(positions[:-1])
    if weights is not None:
        clusters = np.searchsorted(firsts, clusters + np.array([0, 1])) - np.array([0, 1])
        clusters = clusters[clusters[:, 0] <= clusters[:, 1]]
        used = np.unique(np.append(labels, -1))  # a cluster may hold only later copies
        labels = np.searchsorted(used, labels) - 1
    return labels, clusters


def _with_copies(visits: Visits, weights: np.ndarray) -> tuple[Visits, np.ndarray]:
    """Entries for copies, and the running count. Only the ends of a flat stretch matter, so its middle is one entry."""
    counts = np.where(visits.first, 1, weights.take(visits.rows) - 1)
    drawn = np.minimum(counts, 7)
    each = np.ones(drawn.sum(), np.int64)
    each[np.cumsum(drawn) - 1 - drawn // 2] += counts - drawn
    return sequential.ordering.Visits(*(np.repeat(values, drawn) for values in visits)), np.append(0, np.cumsum(each))
