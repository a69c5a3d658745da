"""Sums per group under metrics that add one term per feature: Manhattan, Hamming, and Gower without gaps.

Along one sorted feature, a step of length h to the right moves h away from all the weight already passed. So one walk
up and one walk down give every item's sum to every group. All terms are positive and the sums are compensated, so the
error is a few roundings per feature. A GPU keeps its sweep, because a walk is sequential.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.cpu.jit import inline, kernel, marshal
from gpuclust._engine.device.cpu.lanes import prefetch
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.cpu.threads import Team, mapped
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array, Doubles, Int64s, Reals
from gpuclust._engine.reductions.grouping import Grouping, Route
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import Gower, Hamming, Manhattan

WIDTH = 8
"""One walk serves this many groups, whose sums for an item fill one cache line."""
AHEAD = 16
"""A walk jumps about in memory, so it fetches the item that is this many steps ahead."""
SORT_SECONDS = 3e-8
WALK_SECONDS = 5e-8
"""One value takes this long to sort, and to walk past both ways, as measured on 200,000 x 16 on one AVX2 core."""
CALL_SECONDS = 1e-4
"""What the two walks along a feature take, however few the items. This guess keeps small inputs on the sweep."""


class Terms(NamedTuple):
    """Each of the first ``n_numeric`` features adds ``scale * |gap|``, and any other adds ``scale`` if it differs."""

    scales: np.ndarray
    n_numeric: int


class Walk(NamedTuple):
    """One direction of the walks for one batch of groups."""

    data: Reals
    groups: Int64s
    weights: Doubles
    sums: Doubles  # [item][WIDTH]
    state: Doubles  # work space for four lines of WIDTH
    n_items: int
    n_features: int
    first_group: int
    descending: int


def route(items: Items, n_groups: int) -> Route | None:
    terms = _terms_of(items)
    if terms is None:
        return None
    walks = ceil_div(n_groups, WIDTH) * (CALL_SECONDS + len(items) * WALK_SECONDS)
    return Route(items.n_features * (len(items) * SORT_SECONDS + walks), partial(_sums, terms))


def _terms_of(items: Items) -> Terms | None:
    metric = items.metric
    if isinstance(metric, Manhattan):
        return Terms(np.ones(items.n_features), items.n_features)
    if isinstance(metric, Hamming):
        return Terms(metric.weights.astype(np.float64) / metric.total, 0)
    if isinstance(metric, Gower) and metric.numeric_with_gaps == items.n_features:
        scales = np.concatenate([metric.scales[: metric.nominal], metric.weights[metric.nominal :]])
        return Terms(scales.astype(np.float64) / metric.total, metric.nominal)
    return None


def _sums(terms: Terms, grouping: Grouping) -> Iterator[Array]:
    items = grouping.items
    orders = mapped(lambda feature: items.data[:, feature].copy().argsort().astype(np.int32), range(items.n_features))
    for first_group in _progress.each(range(0, grouping.n_groups, WIDTH), "clusters"):
        upward, downward = aligned(2 * len(items) * WIDTH, np.float64).reshape(2, -1, WIDTH)
        walks = [_walk_for(grouping, first_group, upward, 0), _walk_for(grouping, first_group, downward, 1)]
        with Team() as team:
            for feature, order in enumerate(orders):
                scale = float(terms.scales[feature])
                mapped(partial(_add_feature, feature, order, scale, feature < terms.n_numeric), walks, team)
        upward += downward
        yield np.ascontiguousarray(upward.T[: grouping.n_groups - first_group])


def _walk_for(grouping: Grouping, first_group: int, sums: Array, descending: int) -> Walk:
    items = grouping.items
    walk = Walk(
        data=items.data,
        groups=np.ascontiguousarray(grouping.groups, np.int64),
        weights=grouping.weights,
        sums=sums,
        state=aligned(4 * WIDTH, np.float64),
        n_items=len(items),
        n_features=items.n_features,
        first_group=first_group,
        descending=descending,
    )
    return marshal(walk, items.dtype)


@inline
def _add_compensated(state: Any, at: int, amount: float) -> None:
    """Kahan's summation. ``state[at]`` is the sum, and the entry two lines on is what rounding has added to it."""
    amount -= state[at + 2 * WIDTH]
    total = state[at] + amount
    state[at + 2 * WIDTH] = (total - state[at]) - amount
    state[at] = total


@inline
def _item_at(walk: Walk, order: Any, step: int) -> int:
    return order[walk.n_items - 1 - step if walk.descending else step]


@kernel
def _add_feature(feature: int, order: Any, scale: float, is_numeric: bool, walk: Walk) -> None:
    """The first line of the state is each group's weight so far, and the second the sum from here to that weight."""
    state = walk.state
    for at in range(4 * WIDTH):
        state[at] = 0.0
    previous = 0.0
    for step in range(walk.n_items):
        item = _item_at(walk, order, step)
        later = _item_at(walk, order, min(step + AHEAD, walk.n_items - 1))
        prefetch(walk.data, later * walk.n_features + feature)
        prefetch(walk.sums, later * WIDTH)
        prefetch(walk.groups, later)
        prefetch(walk.weights, later)
        value = np.float64(walk.data[item * walk.n_features + feature])
        if value != previous:
            for group in range(WIDTH):
                if is_numeric:
                    _add_compensated(state, WIDTH + group, state[group] * abs(value - previous))
                else:
                    state[WIDTH + group] = state[group]
            previous = value
        for group in range(WIDTH):
            walk.sums[item * WIDTH + group] += scale * state[WIDTH + group]
        own = walk.groups[item] - walk.first_group
        if 0 <= own < WIDTH:
            _add_compensated(state, own, walk.weights[item])
