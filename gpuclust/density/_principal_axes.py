"""The rows' coordinates along the principal axes that stand out, from distances alone.

This is landmark scaling (de Silva and Tenenbaum, 2004), so it serves every metric and input. For Euclidean rows with
fewer features than there are landmarks, it is principal component analysis. It measures O(n) distances.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._space import Space

N_LANDMARKS = 256
N_SAMPLES = 4096
"""The axes are fitted to so many rows. Both counts are guesses, which keep that step under a tenth of a second."""
MAX_AXES = 32
STANDS_OUT = 1.5
"""Axes stand out if the last has this many times the variance of the next. At 1.3 the results hardly differ."""
NEGLIGIBLE = 1e-4
"""A direction with less than this share of the largest variance is dropped, as it may be the rounding of distances."""


class Projection(NamedTuple):
    coordinates: Any  # (n, axes). A lone axis comes with the next, because chance gaps split a line too readily.
    n_axes: int  # that stand out
    noise_variance: float  # along the first axis that does not
    sample: np.ndarray  # the first coordinate of the rows that the axes were fitted to
    shares: np.ndarray  # their weights, which sum to 1


def principal_coordinates(space: Space, weights: Any, rho: Any) -> Projection | None:
    """Returns None if no axes stand out. Rows are sampled by density, so that their order does not matter."""
    arrays, xp = space.arrays, space.xp
    by_density = xp.argsort(-rho, stable=True)
    sampled = arrays.take(by_density, arrays.asarray(_evenly(len(space), N_SAMPLES)))
    places = _evenly(sampled.shape[0], N_LANDMARKS)
    landmarks = space.take(arrays.take(sampled, arrays.asarray(places)))
    shares = np.ones(sampled.shape[0]) if weights is None else arrays.to_host(arrays.take(weights, sampled))
    shares = shares / shares.sum()

    distances = arrays.to_host(space.take(sampled).distances(landmarks)).astype(np.float64)
    unit = float(distances.max())
    squares = (distances / unit) ** 2
    to_plane = _from_squared_distances(squares[places])
    origin = shares @ squares
    points = (squares - origin) @ to_plane
    variances, axes = _falling_eigenpairs(points.T @ (points * shares[:, None]))

    # The far half of the spectrum falls steeply by chance alone when there are few rows.
    most_axes = min(MAX_AXES, len(variances) // 2)
    (steps,) = np.nonzero(variances[:most_axes] > STANDS_OUT * variances[1 : most_axes + 1])
    if len(steps) == 0:
        return None
    n_axes = int(steps[-1]) + 1
    to_axes = to_plane @ axes[:, : max(n_axes, 2)]
    coordinates = _mapped(space, landmarks, unit, origin, to_axes)
    return Projection(coordinates, n_axes, float(variances[n_axes]), points @ axes[:, 0], shares)


def _evenly(n: int, most: int) -> np.ndarray:
    count = min(n, most)
    return np.arange(count) * n // count


def _falling_eigenpairs(symmetric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(symmetric)
    return values[::-1], vectors[:, ::-1]


def _from_squared_distances(among_landmarks: np.ndarray) -> np.ndarray:
    """Returns the linear map from a row's squared distances to the landmarks to its place in their span."""
    centred = among_landmarks - among_landmarks.mean(axis=0)
    values, vectors = _falling_eigenpairs(-0.5 * (centred - centred.mean(axis=1, keepdims=True)))
    kept = values > NEGLIGIBLE * values[0]
    return -0.5 * vectors[:, kept] / np.sqrt(values[kept])


def _mapped(space: Space, landmarks: Space, unit: float, origin: np.ndarray, to_axes: np.ndarray) -> Any:
    """Rounding to float32 hides the last bits of the matrix product, which differ between devices."""
    arrays, xp, n = space.arrays, space.xp, len(space)
    origin, to_axes = arrays.asarray(origin), arrays.asarray(to_axes)
    blocks = []
    for begin in range(0, n, N_SAMPLES):
        distances = space.take(arrays.arange(begin, min(begin + N_SAMPLES, n))).distances(landmarks)
        scaled = xp.astype(distances, xp.float64) / unit
        blocks.append(xp.astype(xp.astype((scaled * scaled - origin) @ to_axes, xp.float32), distances.dtype))
    return xp.concat(blocks)
