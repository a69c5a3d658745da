"""Sums of Euclidean distances per group, for up to three features, in about n log n steps for each group.

Each group gets a box tree. A row takes a box that is far enough through the box's expansion, and opens the others, as
in Barnes and Hut (1986). ``expansions.py`` says what is far enough, and proves the bound on the error.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.expansions import MAX_RATIO, Boxes, Points, Series, series_for
from gpuclust._engine.reductions.grouping import Grouping, Route
from gpuclust._engine.reductions.sums import tolerance
from gpuclust._engine.sweep import box_tree
from gpuclust._engine.sweep.contract import WIDEST_VECTOR
from gpuclust._engine.sweep.items import Items, tree_size_for
from gpuclust._engine.sweep.metrics import SquaredEuclidean
from gpuclust._engine.sweep.pairs import inverse


class Shape(NamedTuple):
    """It decides the speed alone. The reach of each box follows from the degree, so every shape is accurate."""

    degree: int
    leaf_size: int
    break_even: int  # the number of items at which a sweep over all pairs takes about as long


SHAPES = {
    (1, 4): Shape(degree=7, leaf_size=32, break_even=10_000),
    (1, 8): Shape(degree=15, leaf_size=32, break_even=10_000),
    (2, 4): Shape(degree=7, leaf_size=32, break_even=20_000),
    (2, 8): Shape(degree=15, leaf_size=64, break_even=20_000),
    (3, 4): Shape(degree=7, leaf_size=64, break_even=35_000),
    (3, 8): Shape(degree=13, leaf_size=128, break_even=100_000),
}
"""The shape for each number of features and size of a value.

For two and three features, each was the quickest of three or four tried on 160,000 rows in eight blobs, on one
AVX2 core. The points of breaking even are worked out from those times.
"""
GROUP_SECONDS = 1e-3
"""What the tree and the calls of one group take, however few the items. It is a guess."""
ROWS_PER_GROUP = 150
"""Every group adds a box or more to each row's sum, and so raises the point of breaking even by about this much."""
GPU_HANDICAP = 8
"""On a GPU that point is guessed to be this many times higher, as expansions need float64 and its sweep does not."""


def route(items: Items, n_groups: int) -> Route | None:
    shape = SHAPES.get((items.n_features, items.dtype.itemsize))
    if shape is None or not (isinstance(items.metric, SquaredEuclidean) and items.root):
        return None
    break_even = (shape.break_even + n_groups * ROWS_PER_GROUP) * (GPU_HANDICAP if items.backend.is_gpu else 1)
    return Route(n_groups * GROUP_SECONDS + items.seconds_for(len(items) * break_even // 2), _sums)


def _sums(grouping: Grouping) -> Iterator[Array]:
    items = grouping.items
    backend = items.backend
    kernels = _kernels(backend)
    shape = SHAPES[items.n_features, items.dtype.itemsize]
    on_host = series_for(items.n_features, shape.degree)
    series = Series(*(backend.np.asarray(field) if np.ndim(field) else field for field in on_host))
    order = backend.np.concatenate([_in_tree_order(items, grouping.members(g)) for g in range(grouping.n_groups)])
    points = _points(grouping, order)
    places = inverse(items, order)
    for group in _progress.each(range(grouping.n_groups), "clusters"):
        boxes = _empty_boxes(grouping, group, series, shape.leaf_size)
        kernels.expand(backend, points, series, boxes)
        yield kernels.evaluate(backend, points, series, boxes).take(places)[None]


def _kernels(backend: Backend) -> Any:
    if backend.is_gpu:
        from gpuclust._engine.reductions.cuda import multipole as on_gpu

        return on_gpu
    from gpuclust._engine.reductions.cpu import multipole as on_cpu

    return on_cpu


def _in_tree_order(items: Items, members: Array) -> Array:
    order, _ = box_tree.spatial_order(items.backend, items.take(members).data, tree_size_for(len(members)))
    return members.take(order)


def _points(grouping: Grouping, order: Array) -> Points:
    items = grouping.items
    n = len(items)
    stride = n + WIDEST_VECTOR
    coordinates = items.backend.np.zeros((3, stride), items.dtype)
    coordinates[: items.n_features, :n] = items.take(order).data.T
    coordinates[:, n:] = coordinates[:, n - 1 : n]  # So the spare lanes of the last vector open no further boxes.
    weights = items.backend.np.zeros(stride)
    weights[:n] = grouping.weights.take(order)
    return Points(coordinates, weights, stride, n)


def _empty_boxes(grouping: Grouping, group: int, series: Series, leaf_size: int) -> Boxes:
    native = grouping.items.backend.np
    begin, end = grouping.bounds[group : group + 2].tolist()
    tree_size = max(tree_size_for(end - begin), leaf_size)
    n_nodes = 2 * tree_size // leaf_size
    share_lost = 2 * tolerance(grouping.items)  # Nothing else is approximate here, so the series may take two shares.
    return Boxes(
        centres=native.empty((n_nodes, 3)),
        radii=native.empty(n_nodes),
        sq_reaches=native.empty(n_nodes),
        moments=native.empty((n_nodes, series.n_terms)),
        coefficients=native.empty((n_nodes, series.n_terms), grouping.items.dtype),
        begin=begin,
        end=end,
        tree_size=tree_size,
        leaf_size=leaf_size,
        allowance=share_lost * (series.degree + 1) * (1 - MAX_RATIO),
    )
