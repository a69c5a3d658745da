"""DBSCAN's three steps on a stored graph. An edge counts if its length is at most the radius, and only as directed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust._engine.density.graph import Graph
from gpuclust._engine.device.cpu.jit import kernel, marshal
from gpuclust._engine.device.structs import Doubles, Int32s, Int64s, Reals


class _ShortEdges(NamedTuple):
    indptr: Int64s
    indices: Int32s
    distances: Reals
    n_rows: int
    radius: float


def _short_edges(graph: Graph, radius: float) -> _ShortEdges:
    edges = _ShortEdges(graph.indptr, graph.indices, graph.distances, graph.n_rows, radius)
    return marshal(edges, graph.distances.dtype)


def weight_within(graph: Graph, radius: float, weights: np.ndarray) -> np.ndarray:
    """Returns the total weight of each row's neighbours. A row counts itself, whatever the diagonal holds."""
    weights = np.ascontiguousarray(weights)
    totals = weights.copy()
    _add_neighbors(_short_edges(graph, radius), weights, totals)
    return totals


@kernel
def _add_neighbors(edges: _ShortEdges, weights: Doubles, totals: Doubles) -> None:
    for row in range(edges.n_rows):
        for edge in range(edges.indptr[row], edges.indptr[row + 1]):
            if edges.distances[edge] <= edges.radius and edges.indices[edge] != row:
                totals[row] += weights[edges.indices[edge]]


def lowest_seeds(graph: Graph, radius: float, members: np.ndarray) -> np.ndarray:
    """Returns for each of the ``members``, a mask, the lowest one from which a path among them leads to it; else -1."""
    seeds = np.where(members, graph.n_rows, -1)
    _search_from_each_seed(_short_edges(graph, radius), seeds, np.empty(graph.n_rows, np.int32))
    return seeds


@kernel
def _search_from_each_seed(edges: _ShortEdges, seeds: Int64s, stack: Int32s) -> None:
    unseen = edges.n_rows
    for seed in range(edges.n_rows):
        if seeds[seed] != unseen:
            continue
        seeds[seed] = stack[0] = seed
        height = 1
        while height:
            height -= 1
            row = stack[height]
            for edge in range(edges.indptr[row], edges.indptr[row + 1]):
                other = edges.indices[edge]
                if edges.distances[edge] <= edges.radius and seeds[other] == unseen:
                    seeds[other] = seed
                    stack[height] = other
                    height += 1


def label_borders(graph: Graph, radius: float, labels: np.ndarray) -> np.ndarray:
    """Replaces each label of -1 by the lowest other one of a row that has an edge to it, if there is any."""
    found = labels.copy()
    _offer_labels(_short_edges(graph, radius), labels, found)
    return found


@kernel
def _offer_labels(edges: _ShortEdges, labels: Int64s, found: Int64s) -> None:
    for row in range(edges.n_rows):
        if labels[row] < 0:
            continue
        for edge in range(edges.indptr[row], edges.indptr[row + 1]):
            other = edges.indices[edge]
            if edges.distances[edge] <= edges.radius and labels[other] < 0 and not 0 <= found[other] < labels[row]:
                found[other] = labels[row]
