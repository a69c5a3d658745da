"""The OAS-Mahalanobis density of Qin, Liu and Su: each row is judged in the shape of its own neighbourhood.

The covariance of a row's K neighbours is shrunk by the OAS weight of Chen, Wiesel, Eldar and Hero (2010). The two
formulas that turn Mahalanobis lengths into a density are this project's reconstruction, not the authors' own; they
are written out in docs/density-peaks.md. Beyond the neighbour search it takes O(n K d min(K, d)) time.
"""

from __future__ import annotations

from typing import Any

from gpuclust._space import Space


def oas_density(space: Space, n_neighbors: int, omega: float) -> Any:
    arrays, xp, points = space.arrays, space.xp, space.coordinates
    n, d = points.shape
    neighbors = space.k_nearest(n_neighbors)[1]

    def block(begin: int, end: int) -> tuple[Any, Any]:
        around = xp.astype(arrays.take(points, neighbors[begin:end, :]), xp.float64, copy=False)
        return _closeness_and_boundary(xp, around - points[begin:end, None, :])

    parts = arrays.map_blocks(block, n, 8 * n_neighbors * (d + 2))
    closeness, boundary = (xp.concat(part) for part in zip(*parts, strict=True))
    return closeness + xp.mean(arrays.take(closeness, neighbors), axis=1) + omega * (1 - boundary)


def _closeness_and_boundary(xp: Any, v: Any) -> tuple[Any, Any]:
    """s and b of rows whose neighbours lie at the offsets v, of shape (rows, K, d)."""
    _, K, d = v.shape
    mean = xp.mean(v, axis=1, keepdims=True)
    Z = v - mean
    sq_lengths, t1 = _sq_mahalanobis_lengths(xp, xp.concat([v, mean], axis=1), Z)
    sq_mean = xp.sum(mean * mean, axis=(1, 2))
    lengths = xp.sqrt(sq_lengths)
    closeness = xp.sum(xp.exp(-2 / d * sq_lengths[:, :K]), axis=1)
    typical = xp.mean(lengths[:, :K], axis=1)
    boundary = xp.clip(lengths[:, K] / xp.where(typical > 0, typical, 1.0), max=1.0)
    # Neighbours that coincide have no shape: the row is either one of them, or wholly outside.
    flat, apart = t1 <= 1e-12 * (t1 + sq_mean), xp.astype(sq_mean > 0, xp.float64)
    return xp.where(flat, K * (1 - apart), closeness), xp.where(flat, apart, boundary)


def _sq_mahalanobis_lengths(xp: Any, v: Any, Z: Any) -> tuple[Any, Any]:
    """v' Sigma^-1 v for each offset, with Sigma the shrunk covariance of the centred rows Z, and the trace of that."""
    _, K, d = Z.shape
    small = (Z.mT @ Z if d <= K else Z @ Z.mT) / K  # both have the covariance's non-zero eigenvalues
    identity = xp.eye(min(K, d), dtype=xp.float64, device=Z.device)
    t1 = xp.sum(small * identity, axis=(1, 2))
    size = xp.where(t1 > 0, t1, 1.0)[:, None, None]
    small = small / size  # from here on the trace is 1, so that no square leaves the range
    t2 = xp.sum(small * small, axis=(1, 2), keepdims=True)
    above, below = (1 - 2 / d) * t2 + 1, (K + 1 - 2 / d) * (t2 - 1 / d)
    shrinks = (below > above) & (d > 1)
    shrinkage = xp.where(shrinks, above / xp.where(shrinks, below, 1.0), 1.0)
    alpha = shrinkage / d
    inverse = xp.linalg.inv((1 - shrinkage) * small + alpha * identity)  # well conditioned, as alpha >= 2 / (K + 1) / d
    if d <= K:
        return xp.clip(xp.vecdot(v @ inverse, v) / size[:, 0, :], min=0.0), t1
    u = v @ Z.mT / size  # Woodbury's identity leaves a K x K system
    beta = (1 - shrinkage[:, 0, :]) / K
    return xp.clip((xp.vecdot(v, v) / size[:, 0, :] - beta * xp.vecdot(u @ inverse, u)) / alpha[:, 0, :], min=0.0), t1
