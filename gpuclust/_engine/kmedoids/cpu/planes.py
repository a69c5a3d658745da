"""Sums the planes that bound the change in cost within boxes of candidates. ``../boxes.py`` gives the method.

The lanes hold boxes. A plane is its height at the centre of the box, followed by its slope along each feature.
"""

from __future__ import annotations

from typing import Any

from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import LANES, bits, fma, load, maximum, minimum, select, splat, sqrt, store
from gpuclust._engine.kmedoids.structs import SortedItems
from gpuclust._engine.sweep.contract import TREE_LEAF

TINY = 1e-150
"""This stands in for a length of 0 in a division. Every length whose square underflows is below it."""


@kernel
def sum_planes(items: SortedItems, centres: Any, radii: Any, sums: Any) -> None:
    """Adds to ``sums[0]`` the plane of joining, and to ``sums[1 + slot]`` what changes if that medoid also leaves.

    Heights are relative to the items' caps, so an item that is out of every box's reach adds nothing.
    """
    d = items.n_features
    radius = load(radii, 0)
    per_diameter = splat(radius, 1.0) / maximum(2 * radius, TINY)
    for leaf in range((items.n_items + TREE_LEAF - 1) // TREE_LEAF):
        if not bits(_distance_to_leaf(items, leaf, centres) - radius < items.leaf_reaches[leaf]):
            continue
        for i in range(leaf * TREE_LEAF, min((leaf + 1) * TREE_LEAF, items.n_items)):
            distance = splat(radius, 0.0)
            for f in range(d):
                distance = _add_gap(items, distance, load(centres, f * LANES) - items.rows[i * d + f])
            distance = sqrt(distance) if items.is_euclidean else distance
            height, share = _chord(distance - radius - items.nearest[i], radius, per_diameter)
            _add_plane(items, i, centres, distance, height, share, sums, 0)
            if items.swap:
                second_height, second_share = _chord(distance - radius - items.second[i], radius, per_diameter)
                at = (1 + items.slots[i]) * (1 + d) * LANES
                _add_plane(items, i, centres, distance, second_height - height, second_share - share, sums, at)


@inline
def _add_gap(items: SortedItems, total: Any, gap: Any) -> Any:
    return fma(gap, gap, total) if items.is_euclidean else total + maximum(gap, 0 - gap)


@inline
def _distance_to_leaf(items: SortedItems, leaf: int, centres: Any) -> Any:
    total = splat(centres, 0.0)
    for f in range(items.n_features):
        centre = load(centres, f * LANES)
        side = 2 * (leaf * items.n_features + f)
        total = _add_gap(
            items, total, minimum(maximum(centre, items.leaf_boxes[side]), items.leaf_boxes[side + 1]) - centre
        )
    return sqrt(total) if items.is_euclidean else total


@inline
def _chord(least_excess: Any, radius: Any, per_diameter: Any) -> Any:
    """Returns the height at the centre, and the slope, of the chord of ``min(distance - cap, 0)`` across a box.

    ``least_excess`` is the lowest that the distance less the cap can be within the box.
    """
    slope = minimum(maximum((0 - least_excess) * per_diameter, 0.0), 1.0)
    return fma(slope, radius, minimum(least_excess, 0.0)), slope


@inline
def _add_plane(
    items: SortedItems, i: int, centres: Any, distance: Any, height: Any, share: Any, sums: Any, at: int
) -> None:
    """Adds item i's plane, whose slope is this share of the slope of its distance."""
    d = items.n_features
    store(sums, at, fma(height, items.weights[i], load(sums, at)))
    scale = share * items.weights[i]
    if items.is_euclidean:
        scale = scale / maximum(distance, TINY)
    for f in range(d):
        direction = load(centres, f * LANES) - items.rows[i * d + f]
        if not items.is_euclidean:
            direction = select(direction > 0, splat(direction, 1.0), -1.0)
        slope_at = at + (1 + f) * LANES
        store(sums, slope_at, fma(scale, direction, load(sums, slope_at)))
