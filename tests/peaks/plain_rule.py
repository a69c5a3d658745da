"""The default rule of density peaks as the manual states it, in loops too plain to be wrong.

It covers distinct rows in up to five dimensions that have no near-copies and do not lie on a line.
"""

import math
from types import SimpleNamespace

import numpy as np


def plain_tree(D, weights=None):
    """Returns rho, parent and prominence for a distance matrix, and each saddle as (row, row, rho)."""
    n = len(D)
    weights = np.ones(n) if weights is None else np.asarray(weights, float)
    k = min(max(math.floor(math.sqrt(n) + 0.5), 3), 64, n - 1)
    n_links = min(k, math.floor(math.log2(n)))
    lists = np.argsort(D + np.diag(np.full(n, np.inf)), axis=1, kind="stable")[:, :k]
    near = np.take_along_axis(D, lists, axis=1)

    spreads = np.log(near[:, -1:] / near[:, :-1]).mean(axis=1)
    dimension = np.clip(1 / spreads.mean(), 1, 10)
    nearness = 1 - near / near[:, -1:]
    mean_weights = (weights + (nearness * weights[lists]).sum(axis=1)) / (1 + nearness.sum(axis=1))
    plain = np.log(mean_weights) / dimension - np.log(near.mean(axis=1))
    heights = plain + 0.5 * (plain - (plain + plain[lists].sum(axis=1)) / (k + 1))
    order = np.argsort(-heights.round(9), kind="stable")
    ranks = np.argsort(order)

    parent = np.array([next((j for j in lists[i, :n_links] if ranks[j] < ranks[i]), -1) for i in range(n)])
    peak_of = np.arange(n)
    for i in order:
        peak_of[i] = i if parent[i] < 0 else peak_of[parent[i]]

    links = []
    for i in range(n):
        for j in lists[i, :n_links]:
            height = min(heights[i], heights[j]) - 3 * max(0, math.log(D[i, j] / near[j, n_links - 1]))
            links.append((-round(height, 9), *sorted((ranks[peak_of[i]], ranks[peak_of[j]]))))

    prominence = np.where(parent < 0, np.inf, 0.0)
    leader = peak_of.copy()
    saddles = []
    for depth, *ends in sorted(links):
        across, own = sorted(order[ends], key=lambda peak: ranks[leader[peak]])
        winner, loser = leader[across], leader[own]
        saddles.append((across, own, math.exp(-depth)))
        if winner == loser:
            continue
        while ranks[across] > ranks[loser]:
            across = parent[across]
        parent[loser] = across
        own_dimension = 1 / spreads[leader == loser].mean()
        scale = np.clip(own_dimension, 1, dimension) if own_dimension < 1.5 else dimension
        prominence[loser] = scale * math.sqrt(k) * (heights[loser] + depth)
        leader[leader == loser] = winner

    for peak in np.flatnonzero(np.isinf(prominence)):
        if ranks[peak] > 0:
            parent[peak] = order[np.argmin(D[peak, order[: ranks[peak]]])]
    return SimpleNamespace(rho=np.exp(heights), parent=parent, prominence=prominence, saddles=saddles)
