"""The OAS-Mahalanobis density of Qin, Liu and Su: each row is judged in the shape of its own neighbourhood.

The covariance of a row's K neighbours is shrunk by the OAS weight of Chen, Wiesel, Eldar and Hero (2010). The two
formulas that turn Mahalanobis lengths into a density are this project's reconstruction, not the authors' own; they
are written out in docs/density-peaks.md. Beyond the neighbour search it takes O(n K d min(K, d)) time.
"""

from __future__ import annotations

from typing import Any

from gpuclust._space import Space


def oas_density(space: Space, weights: Any, n_neighbors: int, omega: float) -> Any:
    """Returns rho. Neighbour lists see every copy of a row, and so every unit of its whole weight."""
    arrays, xp = space.arrays, space.xp
    if n_neighbors == 0:
        return arrays.full(1, 0.0)
    if weights is None:
        return _unweighted_density(space, n_neighbors, omega)
    copies = xp.astype(xp.minimum(weights, n_neighbors + 1.0), xp.int64)  # No list can hold more.
    ends = xp.cumulative_sum(copies)
    repeated = space.take(xp.searchsorted(ends, arrays.arange(0, int(ends[-1])), side="right"))
    return arrays.take(_unweighted_density(repeated, n_neighbors, omega), ends - copies)


def _unweighted_density(space: Space, n_neighbors: int, omega: float) -> Any:
    arrays, xp = space.arrays, space.xp
    _, neighbors = space.k_nearest(n_neighbors)
    closeness, boundary = space.closeness_and_boundary(neighbors)

    def mean_around(begin: int, end: int) -> Any:
        return xp.mean(arrays.take(closeness, neighbors[begin:end, :]), axis=1)

    return closeness + xp.concat(arrays.map_blocks(mean_around, len(space), 8 * n_neighbors)) + omega * (1 - boundary)
