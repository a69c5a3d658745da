"""Oracles: the definitions written out over a full float64 distance matrix, too plain to be wrong."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

# The promised relative agreement with float64, by the precision of the input.
TOLERANCE = {np.float32: 1e-5, np.float64: 1e-10}

# (numerator, denominator) from the counts of features that are true in both rows, in one only, and in neither.
BOOLEAN_METRICS = {
    "dice": lambda tt, tf, ft, ff: (tf + ft, 2 * tt + tf + ft),
    "jaccard": lambda tt, tf, ft, ff: (tf + ft, tt + tf + ft),
    "kulsinski": lambda tt, tf, ft, ff: (2 * (tf + ft) + ff, 2 * (tf + ft) + tt + ff),
    "matching": lambda tt, tf, ft, ff: (tf + ft, tt + tf + ft + ff),
    "rogerstanimoto": lambda tt, tf, ft, ff: (2 * (tf + ft), tt + ff + 2 * (tf + ft)),
    "russellrao": lambda tt, tf, ft, ff: (tf + ft + ff, tt + tf + ft + ff),
    "sokalmichener": lambda tt, tf, ft, ff: (2 * (tf + ft), tt + ff + 2 * (tf + ft)),
    "sokalsneath": lambda tt, tf, ft, ff: (2 * (tf + ft), tt + 2 * (tf + ft)),
    "yule": lambda tt, tf, ft, ff: (2 * tf * ft, tt * ff + tf * ft),
}


def _ratio(top, bottom):
    """x / 0 is infinite and 0 / 0 is NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(top, bottom)


def _round(x):
    return math.floor(x + 0.5)


def _without_diagonal(D):
    return np.where(np.eye(len(D), dtype=bool), np.inf, D)


# Distances


def distances(X, Y=None, metric="euclidean", **options):
    A = np.asarray(X, dtype=np.float64)
    B = A if Y is None else np.asarray(Y, dtype=np.float64)
    if metric in BOOLEAN_METRICS:
        a, b = (A != 0) * 1.0, (B != 0) * 1.0
        top, bottom = BOOLEAN_METRICS[metric](a @ b.T, a @ (1 - b).T, (1 - a) @ b.T, (1 - a) @ (1 - b).T)
        D = np.where(top == 0, 0.0, _ratio(top, bottom))
    else:
        rows = A if Y is None else np.vstack([A, B])
        if metric == "seuclidean" and "V" not in options:
            options["V"] = rows.var(axis=0, ddof=1)
        if metric == "mahalanobis" and "VI" not in options:
            options["VI"] = np.linalg.inv(np.cov(rows.T))
        D = cdist(A, B, "cityblock" if metric == "manhattan" else metric, **options)
    if Y is None:
        np.fill_diagonal(D, 0)
    return D


def neighbors(D, k, *, skip_self):
    """(distances, indices) of each row's k smallest entries; ties go to the lower column."""
    indices = np.argsort(_without_diagonal(D) if skip_self else D, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(D, indices, axis=1), indices


# Density peaks (Rodriguez and Laio, 2014)


class Peaks(NamedTuple):
    rho: np.ndarray
    delta: np.ndarray
    gamma: np.ndarray
    parent: np.ndarray
    centers: np.ndarray
    labels: np.ndarray


def cutoff_distance(D, percent=2.0):
    pairs = np.sort(D[np.triu_indices(len(D), 1)])
    m = min(max(_round(len(pairs) * percent / 100), 1), len(pairs))
    return pairs[m - 1] if pairs[m - 1] > 0 else pairs[pairs > 0][0]


def gaussian_density(D, cutoff):
    # Sorted, so that duplicate rows add the same terms in the same order.
    return np.sort(np.exp(-((_without_diagonal(D) / cutoff) ** 2)), axis=1).sum(axis=1)


def cutoff_density(D, cutoff):
    return (_without_diagonal(D) < cutoff).sum(axis=1).astype(np.float64)


def oas_density(X, k=None, omega=3.0):
    """The OAS-Mahalanobis density, always through the d x d covariance."""
    X = np.asarray(X, dtype=np.float64)
    n, d = X.shape
    k = min(max(_round(math.sqrt(n)), 3), 64, n - 1) if k is None else k
    _, nearest = neighbors(distances(X), k, skip_self=True)
    s, b = np.empty(n), np.empty(n)
    for i in range(n):
        v = X[nearest[i]] - X[i]
        Z = v - v.mean(axis=0)
        S = Z.T @ Z / k
        t1, t2 = np.trace(S), np.sum(S * S)
        if t1 <= 1e-12 * np.mean(np.sum(v * v, axis=1)):
            s[i], b[i] = (0, 1) if v.any() else (k, 0)
            continue
        divisor = (k + 1 - 2 / d) * (t2 - t1**2 / d)
        shrinkage = 1 if d == 1 or divisor <= 0 else min(1, ((1 - 2 / d) * t2 + t1**2) / divisor)
        sigma = (1 - shrinkage) * S + shrinkage * t1 / d * np.eye(d)
        vectors = np.vstack([v, v.mean(axis=0)])
        m = np.sqrt(np.sum(vectors * np.linalg.solve(sigma, vectors.T).T, axis=1))
        s[i] = np.sum(np.exp(-2 / d * m[:k] ** 2))
        b[i] = min(1, m[k] / m[:k].mean())
    return s + s[nearest].mean(axis=1) + omega * (1 - b)


def automatic_count(g):
    """The number of centres, from gamma in descending order."""
    n = len(g)
    candidates = [c for c in range(2, min(n - 1, math.ceil(2 * math.sqrt(n))) + 1) if g[c - 1] > 0]

    def score(c):
        return math.inf if g[c] == 0 else math.sqrt(c) * (math.log(g[c - 1]) - math.log(g[c]))

    return max(candidates, key=score, default=1)


def peaks(D, rho, n_clusters=None, *, min_rho=None, min_delta=None):
    """Everything that follows from the densities."""
    n = len(D)
    order = np.argsort(-rho, kind="stable")
    parent, delta = np.full(n, -1), np.empty(n)
    delta[order[0]] = D[order[0]].max()
    for rank in range(1, n):
        i, denser = order[rank], order[:rank]
        parent[i] = denser[np.argmin(D[i, denser])]
        delta[i] = D[i, parent[i]]
    gamma = rho * delta
    ranked = order[np.argsort(-gamma[order], kind="stable")]
    if min_rho is None and min_delta is None:
        centers = ranked[: n_clusters or automatic_count(gamma[ranked])]
    else:
        chosen = (rho > (-1 if min_rho is None else min_rho)) & (delta > (-1 if min_delta is None else min_delta))
        centers = ranked[chosen[ranked]]
    labels = np.full(n, -1)
    labels[centers] = np.arange(len(centers))
    for i in order:
        if labels[i] < 0:
            labels[i] = labels[parent[i]]
    return Peaks(rho, delta, gamma, parent, centers, labels)


def halo(D, rho, labels, cutoff):
    across = (labels[:, None] != labels) & (cutoff >= D)
    border_of_row = np.where(across, (rho[:, None] + rho) / 2, 0).max(axis=1)
    return rho < np.array([border_of_row[labels == label].max() for label in labels])


# Internal indices


def _clusters(labels):
    labels = np.asarray(labels)
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def _parts(X, labels):
    X = np.asarray(X, dtype=np.float64)
    return [X[rows] for rows in _clusters(labels)]


def silhouette_samples(D, labels):
    clusters = _clusters(labels)
    s = np.zeros(len(D))
    for own in clusters:
        for i in own if len(own) > 1 else []:
            a = D[i, own[own != i]].mean()
            b = min(D[i, other].mean() for other in clusters if other is not own)
            s[i] = 0 if a == b else (b - a) / max(a, b)
    return s


def inertia(X, labels):
    return sum(np.sum((part - part.mean(axis=0)) ** 2) for part in _parts(X, labels))


def calinski_harabasz(X, labels):
    parts = _parts(X, labels)
    middle = np.vstack(parts).mean(axis=0)
    between = sum(len(part) * np.sum((part.mean(axis=0) - middle) ** 2) for part in parts)
    return _ratio(between / (len(parts) - 1), inertia(X, labels) / (len(X) - len(parts)))


def davies_bouldin(X, labels):
    parts = _parts(X, labels)
    spread = np.array([np.linalg.norm(part - part.mean(axis=0), axis=1).mean() for part in parts])
    apart = _without_diagonal(distances([part.mean(axis=0) for part in parts]))
    return _ratio(spread[:, None] + spread, apart).max(axis=1).mean()


def _largest_diameter(D, labels):
    return max(D[np.ix_(rows, rows)].max() for rows in _clusters(labels))


def dunn(D, labels):
    closest = min(D[np.ix_(a, b)].min() for a, b in combinations(_clusters(labels), 2))
    return _ratio(closest, _largest_diameter(D, labels))


def dunn_average(D, labels):
    clusters = _clusters(labels)
    closest = min(D[np.ix_(a, b)].mean() for a, b in combinations(clusters, 2))
    return _ratio(closest, max(D[np.ix_(a, a)].sum() / (len(a) * (len(a) - 1)) for a in clusters if len(a) > 1))


def dunn_centroid(X, labels):
    closest = _without_diagonal(distances([part.mean(axis=0) for part in _parts(X, labels)])).min()
    return _ratio(closest, _largest_diameter(distances(X), labels))


def distance_indices(D, labels):
    """The indices that need only distances, under the keys of ``evaluate``."""
    return {
        "silhouette": silhouette_samples(D, labels).mean(),
        "dunn": dunn(D, labels),
        "dunn_average": dunn_average(D, labels),
    }


def indices(X, labels):
    """Every index under the Euclidean metric, under the keys of ``evaluate``."""
    return distance_indices(distances(X), labels) | {
        "dunn_centroid": dunn_centroid(X, labels),
        "calinski_harabasz": calinski_harabasz(X, labels),
        "davies_bouldin": davies_bouldin(X, labels),
        "inertia": inertia(X, labels),
    }
