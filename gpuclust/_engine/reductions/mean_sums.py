"""Sums of squared Euclidean distances per group, from the groups' means. Cosine and correlation are such distances.

For a group of total weight W, mean m and scatter V = sum w |y - m|^2,

    sum w |x - y|^2 = W |x - m|^2 + V.

Both terms are positive, so nothing cancels. If m is off by e, the sum is off by a share of at most about e / s, where
s^2 = V / W. So e must be small against the group's own spread, wherever the group lies. The mean is therefore kept in
two parts: a float64 estimate, and the mean of the offsets from that estimate.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Protocol

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.grouping import Grouping, Route
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import SquaredEuclidean

VALUE_COST = 16
"""One feature against a mean costs this much ``pair_work``: 0.3 ns, as measured on 50,000 x 384 on one AVX2 core."""
GROUP_SECONDS = 2e-4
"""What the array steps of one group take, however few the items. It is a guess that keeps small inputs on the sweep."""


class Points(Protocol):
    """Rows that can be averaged. ``origins`` and ``shifts`` are float64, with a line for each group."""

    def mean_offsets(self, groups: Array, weights: Array, origins: Array) -> tuple[Array, Array]:
        """Returns each group's mean less its origin, and the group's total weight."""

    def sq_residuals(self, groups: Array, origins: Array, shifts: Array) -> Array:
        """Returns each row's squared distance from the origin plus the shift of its group."""


class _DensePoints:
    def __init__(self, grouping: Grouping) -> None:
        self.backend = grouping.items.backend
        self.data = grouping.items.data
        self.totals = grouping.totals

    def mean_offsets(self, groups: Array, weights: Array, origins: Array) -> tuple[Array, Array]:
        offsets = self.backend.group_totals(self.data, groups, len(origins), weights, origins)
        return offsets / self.backend.np.where(self.totals > 0, self.totals, 1)[:, None], self.totals

    def sq_residuals(self, groups: Array, origins: Array, shifts: Array) -> Array:
        return self.backend.sq_residuals(self.data, groups, origins, shifts)


def route(items: Items, n_groups: int) -> Route | None:
    if not isinstance(items.metric, SquaredEuclidean) or items.root:
        return None
    return Route(seconds_for(items, n_groups, len(items) * (items.n_features + 16)), _dense_sums)


def route_through(points: Points, n_features: int, seconds: float) -> Route:
    """The same for rows that are not dense. Their ``mean_offsets`` must be accurate about an origin of zero."""
    return Route(seconds, partial(_sums_about_zero, points, n_features))


def seconds_for(items: Items, n_groups: int, n_values: int) -> float:
    """Estimates the route, if one pass over the items reads this many values. The means take about four passes."""
    return (n_groups + 4) * (GROUP_SECONDS + n_values * VALUE_COST * items.backend.seconds_per_work)


def _dense_sums(grouping: Grouping) -> Iterator[Array]:
    """Offsets are first taken from a member, so that the mean of equal rows is exactly that row."""
    items = grouping.items
    members = grouping.order.take(items.backend.np.asarray(grouping.bounds[:-1]))
    return _sums(grouping, _DensePoints(grouping), items.data.take(members, axis=0).astype(np.float64))


def _sums_about_zero(points: Points, n_features: int, grouping: Grouping) -> Iterator[Array]:
    return _sums(grouping, points, grouping.items.backend.np.zeros((grouping.n_groups, n_features)))


def _sums(grouping: Grouping, points: Points, starts: Array) -> Iterator[Array]:
    backend = grouping.items.backend
    groups = grouping.groups
    origins = starts + points.mean_offsets(groups, grouping.weights, starts)[0]
    shifts = points.mean_offsets(groups, grouping.weights, origins)[0]
    residuals = points.sq_residuals(groups, origins, shifts)
    scatters = backend.group_totals(residuals[:, None], groups, grouping.n_groups, grouping.weights)
    all_in_one = backend.np.zeros_like(groups)
    for group in _progress.each(range(grouping.n_groups), "clusters"):
        line = slice(group, group + 1)
        to_mean = points.sq_residuals(all_in_one, origins[line], shifts[line])
        yield grouping.totals[line, None] * to_mean + scatters[line]
