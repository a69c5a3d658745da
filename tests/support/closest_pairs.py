"""Proves that a linkage matrix is valid, whichever way it broke its ties."""

import numpy as np
from numpy.testing import assert_allclose


def updated(method, a, b, h, p, q, m):
    """The distances from the union of clusters of sizes p and q, h apart, to those of sizes m that were at a and b."""
    if method == "complete":
        return np.maximum(a, b)
    if method == "ward":
        return np.sqrt(((p + m) * a**2 + (q + m) * b**2 - m * h**2) / (p + q + m))
    p, q = (0.5, 0.5) if method in ("weighted", "median") else (p / (p + q), q / (p + q))
    return p * a + q * b if method in ("average", "weighted") else np.sqrt(p * a**2 + q * b**2 - p * q * h**2)


def assert_every_merge_is_closest(Z, D, method, weights=None, rtol=1e-10):
    """Replays the merges on the dense matrix: each must join a closest pair of the moment, at its distance."""
    n = len(D)
    assert Z.shape == (n - 1, 4)
    sizes, D = np.ones(n) if weights is None else np.array(weights, float), np.array(D, float)
    if method == "ward":
        D *= np.sqrt(2 / (1 / sizes[:, None] + 1 / sizes))
    np.fill_diagonal(D, np.inf)
    places, heights, closest = dict(enumerate(range(n))), [], []
    for row, (first, second) in enumerate(Z[:, :2].astype(int).tolist()):
        i, j = places.pop(first), places.pop(second)
        heights.append(D[i, j])
        closest.append(D.min())
        rest = list(places.values())
        D[i, rest] = D[rest, i] = updated(method, D[i, rest], D[j, rest], D[i, j], sizes[i], sizes[j], sizes[rest])
        D[j] = D[:, j] = np.inf
        places[n + row], sizes[i] = i, sizes[i] + sizes[j]
    assert_allclose(heights, closest, rtol=rtol, err_msg="a merge passed over a closer pair")
    assert_allclose(Z[:, 2], heights, rtol=rtol, err_msg="a height is not the distance of its pair")
    if method not in ("centroid", "median"):
        assert (np.diff(Z[:, 2]) >= 0).all()
