"""Generated data with known clusters."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._input import check_choice, check_flag, check_integer, read_random_state

__all__ = ["make_uncertain"]

_WIDEST = 0.2
"""The deviation of the widest Gaussian."""
_LEVELS = 4
"""The number of values of a discrete feature."""


def make_uncertain(
    n_objects: int = 200,
    n_samples: int = 100,
    n_features: int = 3,
    n_clusters: int = 5,
    *,
    discrete: bool = False,
    inverse: str = "folded",
    random_state: Any = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Uncertain objects in the unit cube, whose clusters differ in shape and hardly in their means.

    Object i is in cluster ``c = i % n_clusters``, and all its coordinates are independent. Cluster 0 is uniform. Odd
    clusters are Gaussian around 0.5 and even ones "inverse Gaussian", with the deviation
    ``0.2 * ceil(c / 2) / floor(n_clusters / 2)``. Values outside [0, 1] are drawn again. This follows the outline of
    the study by Cai, Deng, Liu, Tang and Huang; the constants are this library's.

    Parameters
    ----------
    n_objects, n_samples, n_features, n_clusters : int
        ``n_samples`` is the count in each object.
    discrete : bool
        Round each value to the middle of its quarter of [0, 1]. To cluster the result by the discrete divergence, pass
        it on as ``UncertainObjects(samples, discrete=True)``.
    inverse : {"folded", "wald"}
        What "inverse Gaussian" means: the Gaussian moved by half a turn, ``(x + 0.5) % 1``, so that its mass lies at
        both ends; or the Wald distribution with the Gaussian's mean and deviation, which is harder to tell from it.
    random_state : int or numpy.random.RandomState, optional

    Returns
    -------
    samples : float64 array of shape (n_objects, n_samples, n_features)
    labels : int64 array of shape (n_objects,)

    Examples
    --------
    >>> from gpuclust.datasets import make_uncertain
    >>> samples, labels = make_uncertain(6, n_clusters=3, random_state=0)
    >>> samples.shape, labels.tolist()
    ((6, 100, 3), [0, 1, 2, 0, 1, 2])
    """
    n = check_integer("n_objects", n_objects, 1)
    k = check_integer("n_clusters", n_clusters, 1, n, "n_objects")
    shape = n, check_integer("n_samples", n_samples, 1), check_integer("n_features", n_features, 1)
    check_flag("discrete", discrete)
    check_choice("inverse", inverse, ("folded", "wald"))
    random = read_random_state(random_state)
    samples = np.empty(shape)
    samples[::k] = random.random_sample(samples[::k].shape)
    for cluster in range(1, k):
        members = samples[cluster::k]
        deviation = _WIDEST * ((cluster + 1) // 2) / (k // 2)
        kind = "gaussian" if cluster % 2 else inverse
        members[...] = _in_unit_interval(random, kind, deviation, members.size).reshape(members.shape)
    if discrete:
        samples = (np.minimum(np.floor(_LEVELS * samples), _LEVELS - 1) + 0.5) / _LEVELS
    return samples, np.arange(n) % k


def _in_unit_interval(random: np.random.RandomState, kind: str, deviation: float, count: int) -> np.ndarray:
    values = np.empty(0)
    while missing := count - len(values):
        drawn = (
            random.wald(0.5, 0.125 / deviation**2, missing)
            if kind == "wald"
            else random.normal(0.5, deviation, missing)
        )
        values = np.append(values, drawn[(drawn >= 0) & (drawn <= 1)])
    return (values + 0.5) % 1 if kind == "folded" else values
