"""The OAS-Mahalanobis density of Qin, Liu and Su: each row is judged in the shape of its own neighbourhood.

The covariance of a row's K neighbours is shrunk by the OAS weight of Chen, Wiesel, Eldar and Hero (2010). The two
formulas that turn Mahalanobis lengths into a density are this project's reconstruction, not the authors' own; they
are written out in docs/density-peaks.md. Beyond the neighbour search it takes O(n K d min(K, d)) time.
"""

from __future__ import annotations

from typing import Any

from gpuclust._space import Space


def oas_density(space: Space, n_neighbors: int, omega: float) -> Any:
    arrays, xp = space.arrays, space.xp
    neighbors = space.k_nearest(n_neighbors)[1]
    closeness, boundary = space.closeness_and_boundary(neighbors)

    def mean_around(begin: int, end: int) -> Any:
        return xp.mean(arrays.take(closeness, neighbors[begin:end, :]), axis=1)

    return closeness + xp.concat(arrays.map_blocks(mean_around, len(space), 8 * n_neighbors)) + omega * (1 - boundary)
