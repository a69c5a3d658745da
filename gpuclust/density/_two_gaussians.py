"""Two round Gaussians that overlap so much that no count of neighbours shows the valley between them.

The valley can still be shown by fitting both to the one axis that stands out. The fit is believed only if it explains
that axis better than a single cloud does, whether bell-shaped, flat or skewed.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gpuclust._input import Arrays, Source
from gpuclust.density import _prominence as prominence
from gpuclust.density._principal_axes import Projection
from gpuclust.density._prominence import PeakTree

N_ROUNDS = 60
MAX_ELONGATION = 1.5
"""The most variance along the axis, over that across it. Round Gaussians gave 0.6 to 0.9, and a bar 1.6 and more."""


class _Mixture(NamedTuple):
    means: np.ndarray
    shares: np.ndarray
    variance: float

    def log_parts(self, x: np.ndarray) -> np.ndarray:
        """Returns, as (2, n), the logarithm of each Gaussian's part of the density."""
        scale = np.log(self.shares / math.sqrt(2 * math.pi * self.variance))
        return scale[:, None] - (x - self.means[:, None]) ** 2 / (2 * self.variance)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return np.logaddexp(*self.log_parts(x))


def two_gaussians(arrays: Arrays, projection: Projection) -> PeakTree | None:
    """Returns the tree of the fitted density along the first axis, or None if the fit is not believed.

    The second peak's prominence is the root of twice the gain in log likelihood over one Gaussian.
    """
    sample, shares = projection.sample, projection.shares
    n_independent = 1 / float(shares @ shares)
    variance = float(shares @ sample**2)
    mixture = _fit(sample, shares, variance)
    fit = float(shares @ mixture.log_density(sample))
    evidence = math.sqrt(2 * n_independent * max(fit + math.log(2 * math.pi * math.e * variance) / 2, 0))
    noise = prominence.noise_level(len(sample))
    valley = _valley(mixture)
    is_round = mixture.variance < MAX_ELONGATION * projection.noise_variance
    is_outlier = mixture.shares.min() < 1 / math.sqrt(n_independent)
    if evidence <= noise or valley is None or not is_round or is_outlier or fit <= _fit_of_beta(sample, shares):
        return None

    line = arrays.xp.astype(projection.coordinates[:, :1], arrays.xp.float64)
    x = arrays.to_host(line)[:, 0]
    rho = np.maximum(np.exp(mixture.log_density(x)), np.finfo(np.float64).tiny)
    order = np.argsort(-rho, kind="stable")
    sides = x[order] > valley
    peaks = order[[0, int(np.argmax(sides != sides[0]))]]
    parents = Source(arrays, projection.coordinates[:, :1]).space().nearest_denser(arrays.asarray(order))[1]
    parents = arrays.put(parents, arrays.asarray(peaks), arrays.asarray(peaks[[0, 0]]))
    prominences = np.array([np.inf, evidence])
    saddle_rho = np.exp(mixture.log_density(np.array([valley])))
    count, clarity = prominence.automatic_count(prominences, noise, 1.0)
    return PeakTree(
        arrays.asarray(rho), parents, peaks, prominences, np.array([[0, 1]]), saddle_rho, noise, count, clarity
    )


def _fit(x: np.ndarray, shares: np.ndarray, variance: float) -> _Mixture:
    """Expectation maximisation on centred values, from an even mixture with their variance."""
    mixture = _Mixture(np.array([-0.8, 0.8]) * math.sqrt(variance), np.full(2, 0.5), 0.36 * variance)
    for _ in range(N_ROUNDS):
        parts = mixture.log_parts(x)
        held = shares * np.exp(parts - np.logaddexp(*parts))
        totals = np.maximum(held.sum(axis=1), 1e-300)
        means = held @ x / totals
        within = float(np.sum(held * (x - means[:, None]) ** 2))
        mixture = _Mixture(means, totals, max(within, 1e-12 * variance))
    return mixture


def _valley(mixture: _Mixture) -> float | None:
    """Returns the lowest point between the two modes, or None if the density has only one."""
    x = np.linspace(mixture.means[0], mixture.means[1], 257)
    heights = mixture.log_density(x)
    (lows,) = np.nonzero((heights[1:-1] < heights[:-2]) & (heights[1:-1] <= heights[2:]))
    return float(x[lows[0] + 1]) if len(lows) else None


def _fit_of_beta(x: np.ndarray, shares: np.ndarray) -> float:
    """Returns the mean log density under the beta distribution with one mode that has the moments of the values."""
    margin = np.ptp(x) / (4 * math.sqrt(len(x)))  # The true range reaches a little beyond the outermost values.
    length = np.ptp(x) + 2 * margin
    unit = (x - x.min() + margin) / length
    mean = shares @ unit
    concentration = mean * (1 - mean) / (shares @ (unit - mean) ** 2) - 1
    a = max(concentration * mean, 1)
    b = max(concentration * (1 - mean), 1)
    log_scale = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) - math.log(length)
    return float(log_scale + shares @ ((a - 1) * np.log(unit) + (b - 1) * np.log1p(-unit)))
