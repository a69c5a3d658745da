"""Merging along the edges of a connected graph, which is sequential by nature and runs on the host.

Every pair of adjacent clusters has one edge, and a tournament over the edges knows the cheapest. A merge costs the
number of edges of its two clusters, times a logarithm at most.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.costs import pair_work
from gpuclust._engine.device.cpu.jit import inline, kernel, marshal
from gpuclust._engine.device.structs import Doubles, Int64s
from gpuclust._engine.linkage.clusters import COMPLETE, MEDIAN, METHODS, WARD, WEIGHTED, Merges

WORK_PER_CALL = 2**24
"""The work between two chances for Ctrl-C. It is a guess at a fraction of a second."""


class _Graph(NamedTuple):
    """Edge e has the halves 2e and 2e + 1, one at each end. A cluster goes by the number of one of its items."""

    owners: Int64s  # [half]: its cluster
    next_halves: Int64s  # [half]: that cluster's next half, or -1
    first_halves: Int64s  # [cluster]: the start of its list
    costs: Doubles  # [edge]: inf once it is gone
    winners: Int64s  # [node]: the cheapest edge under it, where edge e is node n_edges + e
    met_by: Int64s  # [cluster]: the half of another cluster by which it was last met
    weights: Doubles  # [cluster]
    centres: Doubles  # [cluster][feature]
    n_features: int
    n_edges: int
    first_bridge: int  # The edges from here on lose to every other edge that is left.
    method: int


def merge_along_edges(method: str, ends: np.ndarray, n_bridges: int, weights: np.ndarray, values: np.ndarray) -> Merges:
    """Merges along the edges ``ends``, of which the last ``n_bridges`` are used last. Ties go to the earlier edge.

    ``values`` holds the length of each edge or, for a method that measures between centres, each item's coordinates.
    """
    n = len(weights)
    n_edges = len(ends)
    by_centres = METHODS.index(method) >= WARD
    values = values.astype(np.float64, order="C")
    centres = values - values[0] if by_centres else np.empty((n, 0))
    graph = _Graph(
        owners=ends.astype(np.int64).ravel(),
        next_halves=np.empty(2 * n_edges, np.int64),
        first_halves=np.full(n, -1),
        costs=np.empty(n_edges) if by_centres else values,
        winners=np.arange(-n_edges, n_edges),
        met_by=np.full(n, -1),
        weights=weights.astype(np.float64),
        centres=centres,
        n_features=centres.shape[1],
        n_edges=n_edges,
        first_bridge=n_edges - n_bridges,
        method=METHODS.index(method),
    )
    graph = marshal(graph, values.dtype)
    _start(graph)
    merges = Merges(np.empty(n - 1, np.int64), np.empty(n - 1, np.int64), np.empty(n - 1))
    done = 0
    while done < n - 1:
        done = _merge_some(graph, done, n - 1, WORK_PER_CALL // pair_work(centres.shape[1]) + 1, *merges)
    return merges._replace(heights=np.sqrt(merges.heights)) if by_centres else merges


@inline
def _sq_height(graph: _Graph, a: int, b: int) -> float:
    d = graph.n_features
    total = 0.0
    for k in range(d):
        gap = graph.centres[a * d + k] - graph.centres[b * d + k]
        total += gap * gap
    if graph.method != WARD:
        return total
    return total * (2 * graph.weights[a] * (graph.weights[b] / (graph.weights[a] + graph.weights[b])))


@inline
def _winner(graph: _Graph, node: int) -> int:
    earlier = min(graph.winners[2 * node], graph.winners[2 * node + 1])
    later = max(graph.winners[2 * node], graph.winners[2 * node + 1])
    if earlier < graph.first_bridge <= later:
        return earlier if graph.costs[earlier] < np.inf else later
    return earlier if graph.costs[earlier] <= graph.costs[later] else later


@inline
def _set_cost(graph: _Graph, edge: int, cost: float) -> None:
    graph.costs[edge] = cost
    node = (graph.n_edges + edge) >> 1
    while node:
        winner = _winner(graph, node)
        if winner == graph.winners[node] and winner != edge:
            return
        graph.winners[node] = winner
        node >>= 1


@inline
def _link(graph: _Graph, half: int, cluster: int) -> None:
    """Puts a half at the start of a cluster's list."""
    graph.owners[half] = cluster
    graph.next_halves[half] = graph.first_halves[cluster]
    graph.first_halves[cluster] = half


@kernel
def _start(graph: _Graph) -> None:
    for half in range(2 * graph.n_edges):
        _link(graph, half, graph.owners[half])
    if graph.method >= WARD:
        for edge in range(graph.n_edges):
            graph.costs[edge] = _sq_height(graph, graph.owners[2 * edge], graph.owners[2 * edge + 1])
    for node in range(graph.n_edges - 1, 0, -1):
        graph.winners[node] = _winner(graph, node)


@kernel
def _merge_some(graph: _Graph, done: int, total: int, most_edges: int, first: Any, second: Any, heights: Any) -> int:
    """Merges until about ``most_edges`` edges have been visited, and returns how many merges are done in all."""
    d = graph.n_features
    n_visited = 0
    while done < total and n_visited < most_edges:
        edge = graph.winners[1]
        kept, gone = graph.owners[2 * edge], graph.owners[2 * edge + 1]
        first[done] = kept
        second[done] = gone
        heights[done] = graph.costs[edge]
        done += 1
        _set_cost(graph, edge, np.inf)
        gone_share = graph.weights[gone] / (graph.weights[kept] + graph.weights[gone])
        if graph.method == WEIGHTED or graph.method == MEDIAN:
            gone_share = 0.5
        graph.weights[kept] += graph.weights[gone]
        for k in range(d):
            graph.centres[kept * d + k] += gone_share * (graph.centres[gone * d + k] - graph.centres[kept * d + k])
        lists = graph.first_halves[kept], graph.first_halves[gone]
        graph.first_halves[kept] = -1
        for half in lists:
            n_visited += _adopt(graph, kept, half, gone_share)
    return done


@inline
def _adopt(graph: _Graph, union: int, half: int, gone_share: float) -> int:
    """Moves a list of halves to the union, and returns its length. Two edges to the same neighbour become one."""
    length = 0
    while half >= 0:
        edge = half >> 1
        following = graph.next_halves[half]
        neighbour = graph.owners[half ^ 1]
        twin = graph.met_by[neighbour]
        if graph.costs[edge] == np.inf:
            pass
        elif twin >= 0 and twin != half and graph.owners[twin] == union and graph.costs[twin >> 1] < np.inf:
            if graph.method < WARD:
                old, new = graph.costs[twin >> 1], graph.costs[edge]
                _set_cost(
                    graph, twin >> 1, max(old, new) if graph.method == COMPLETE else old + gone_share * (new - old)
                )
            _set_cost(graph, edge, np.inf)
        else:
            _link(graph, half, union)
            graph.met_by[neighbour] = half
            if graph.method >= WARD:
                _set_cost(graph, edge, _sq_height(graph, union, neighbour))
        half = following
        length += 1
    return length
