"""Merging along the edges of a connected graph, which is sequential by nature and runs on the host.

Every pair of adjacent clusters has one edge, and a tournament over the edges knows the cheapest. A merge costs the
number of edges of its two clusters, times a logarithm at most.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel, marshal
from gpuclust._engine.device.structs import Doubles, Int64s
from gpuclust._engine.linkage.clusters import COMPLETE, MEDIAN, METHODS, WARD, WEIGHTED

WORK_PER_CALL = 2**24
"""Edges times features between two chances for Ctrl-C."""


class _Graph(NamedTuple):
    """Edge e has the halves 2e and 2e + 1. A cluster goes by the number of one of its items."""

    owners: Int64s  # [half]: its cluster
    links: Int64s  # [half]: that cluster's next half, or -1
    heads: Int64s  # [cluster]: its first half
    costs: Doubles  # [edge]: inf once it is gone
    winners: Int64s  # [node]: the cheapest edge under it; edge e is node n_edges + e
    seen: Int64s  # [cluster]: the half by which it was last met
    weights: Doubles
    centres: Doubles  # [cluster][feature]
    n_features: int
    n_edges: int
    method: int


def merge_adjacent(
    method: str, ends: np.ndarray, weights: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An item of either cluster, and the height, of each merge. Ties go to the edge listed first in ``ends``.

    ``values`` holds the length of each edge or, for the last three methods, the coordinates of each item.
    """
    n, n_edges, code = len(weights), len(ends), METHODS.index(method)
    values = values.astype(np.float64, order="C")
    costs, centres = (values, np.empty((n, 0))) if code < WARD else (np.empty(n_edges), values - values[0])
    lists = ends.astype(np.int64).ravel(), np.empty(2 * n_edges, np.int64), np.full(n, -1)
    arrays = *lists, costs, np.arange(-n_edges, n_edges), np.full(n, -1), weights.astype(np.float64), centres
    graph = marshal(_Graph(*arrays, centres.shape[1], n_edges, code), costs.dtype)
    _start(graph)
    first, second, heights, done = np.empty(n - 1, np.int64), np.empty(n - 1, np.int64), np.empty(n - 1), 0
    while done < n - 1:
        done = _merge_some(graph, done, n - 1, first, second, heights)
    return first, second, heights if code < WARD else np.sqrt(heights)


@inline
def _sq_height(g: _Graph, a: int, b: int) -> float:
    total = 0.0
    for k in range(g.n_features):
        gap = g.centres[a * g.n_features + k] - g.centres[b * g.n_features + k]
        total += gap * gap
    return total * (2 * g.weights[a] * (g.weights[b] / (g.weights[a] + g.weights[b]))) if g.method == WARD else total


@inline
def _play(g: _Graph, node: int) -> int:
    a, b = g.winners[2 * node], g.winners[2 * node + 1]
    return a if g.costs[a] < g.costs[b] or (g.costs[a] == g.costs[b] and a < b) else b


@inline
def _set_cost(g: _Graph, edge: int, cost: float) -> None:
    g.costs[edge], node = cost, (g.n_edges + edge) >> 1
    while node:
        winner = _play(g, node)
        if winner == g.winners[node] and winner != edge:
            return
        g.winners[node], node = winner, node >> 1


@kernel
def _start(g: _Graph) -> None:
    for half in range(2 * g.n_edges):
        g.links[half], g.heads[g.owners[half]] = g.heads[g.owners[half]], half
        if g.method >= WARD and half & 1:
            g.costs[half >> 1] = _sq_height(g, g.owners[half - 1], g.owners[half])
    for node in range(g.n_edges - 1, 0, -1):
        g.winners[node] = _play(g, node)


@kernel
def _merge_some(g: _Graph, done: int, total: int, first: Any, second: Any, heights: Any) -> int:
    work = 0
    while done < total and work < WORK_PER_CALL:
        edge = g.winners[1]
        a, b = g.owners[2 * edge], g.owners[2 * edge + 1]
        first[done], second[done], heights[done], done = a, b, g.costs[edge], done + 1
        _set_cost(g, edge, np.inf)
        share = 0.5 if g.method == WEIGHTED or g.method == MEDIAN else g.weights[b] / (g.weights[a] + g.weights[b])
        g.weights[a] += g.weights[b]
        for k in range(g.n_features):
            g.centres[a * g.n_features + k] += share * (
                g.centres[b * g.n_features + k] - g.centres[a * g.n_features + k]
            )
        halves, g.heads[a] = (g.heads[a], g.heads[b]), -1
        for half in halves:
            work += _adopt(g, a, half, share) * (g.n_features + 4)
    return done


@inline
def _adopt(g: _Graph, a: int, half: int, share: float) -> int:
    """Moves a list of halves to cluster a. Where a is already adjacent, the two edges become one."""
    count = 0
    while half >= 0:
        edge, other, following = half >> 1, g.owners[half ^ 1], g.links[half]
        twin = g.seen[other]
        if g.costs[edge] == np.inf:
            pass
        elif twin >= 0 and twin != half and g.owners[twin] == a and g.costs[twin >> 1] < np.inf:
            if g.method < WARD:
                old, new = g.costs[twin >> 1], g.costs[edge]
                _set_cost(g, twin >> 1, max(old, new) if g.method == COMPLETE else old + share * (new - old))
            _set_cost(g, edge, np.inf)
        else:
            g.owners[half], g.links[half], g.heads[a], g.seen[other] = a, g.heads[a], half, half
            if g.method >= WARD:
                _set_cost(g, edge, _sq_height(g, a, other))
        half, count = following, count + 1
    return count
