"""The density rule and the possible worlds of uncertain objects, in float64 and too plain to be wrong."""

import numpy as np
from scipy.sparse.csgraph import connected_components


def by_divergence(S, min_samples):
    """The core distances c and the reachabilities R."""
    c = np.sort(S, axis=1)[:, min_samples - 1]
    return c, np.maximum(c[:, None], S)


def by_worlds(draws, min_samples, mean):
    """The same from (n, m, d) draws, with the mean over the worlds or their upper median."""
    n, m, _ = draws.shape
    worlds = []
    for a, b in np.ndindex(m, m):
        distances = np.linalg.norm(draws[:, None, a].astype(np.float64) - draws[None, :, b], axis=2)
        np.fill_diagonal(distances, 0)
        worlds.append(by_divergence(distances, min_samples)[1])
    R = np.mean(worlds, axis=0) if mean else np.sort(worlds, axis=0)[m * m // 2]
    return R[np.arange(n), np.arange(n)], R


def labels_at(c, R, eps):
    cores, labels = np.flatnonzero(c <= eps), np.full(len(c), -1)
    if len(cores):
        labels[cores] = connected_components(R[np.ix_(cores, cores)] <= eps, directed=False)[1]
        for p in np.flatnonzero(c > eps):
            o = cores[R[cores, p].argmin()]
            labels[p] = labels[o] if R[o, p] <= eps else -1
    return labels


def nearest_count(c, R, k):
    """The labels at the largest of all radii whose count of clusters is nearest k."""
    tried = [labels_at(c, R, eps) for eps in np.unique(R)[::-1]]
    return min(tried, key=lambda labels: abs(labels.max() + 1 - k))


def ordering(R):
    """The order, and by object the reachability and the predecessor."""
    reach, source, left, order = np.full(len(R), np.inf), np.full(len(R), -1), list(range(len(R))), []
    while left:
        order.append(o := left.pop(reach[left].argmin()))
        for p in left:
            if R[o, p] < reach[p]:
                reach[p], source[p] = R[o, p], o
    return order, reach, source
