"""Sums the planes that bound the change in cost within boxes of candidates. ``../boxes.py`` gives the method.

The *sums* of a box are the true change in cost at its centre, the plane's height there, and its slope along each
feature. Changes are relative to the items' caps, so an item that is out of a box's reach adds nothing.

A leaf of items is tested against a vector of boxes at once. For each box within reach, the lanes then hold the items.
"""

from __future__ import annotations

from typing import Any

from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    absolute,
    bits,
    fma,
    load,
    lowest_bit,
    maximum,
    minimum,
    select,
    splat,
    sqrt,
    store,
    total,
)
from gpuclust._engine.kmedoids.structs import BoxSums, SortedItems
from gpuclust._engine.sweep.contract import TREE_LEAF

TINY = 1e-150
"""This stands in for a length of 0 in a division. Every length whose square underflows is below it."""
JOINING, LEAVING = range(2)
"""The two sets of running sums that each box has."""


@kernel
def sum_planes(items: SortedItems, boxes: BoxSums) -> None:
    """Adds to line 0 of a box's sums those of joining, and to line 1 + slot what changes if that medoid also leaves."""
    for leaf in range(items.n_leaves):
        gaps = _distance_to_leaf(items, leaf, boxes.centres) - load(boxes.radii, 0)
        within_reach = bits(gaps < items.leaf_reaches[leaf]) & ((1 << boxes.n_boxes) - 1)
        while within_reach:
            box = lowest_bit(within_reach)
            for first in range(leaf * TREE_LEAF, (leaf + 1) * TREE_LEAF, LANES):
                _add_items(items, first, boxes, box)
            within_reach &= within_reach - 1
    for box in range(boxes.n_boxes):
        _deposit(items, boxes, box, JOINING, 0)
        _deposit(items, boxes, box, LEAVING, 1 + boxes.slots[box])


@inline
def _add_items(items: SortedItems, first: int, boxes: BoxSums, box: int) -> None:
    """Adds the vector of items from ``first`` on to the running sums of one box."""
    radius = boxes.radii[box]
    weights = load(items.weights, first)
    distance = splat(weights, 0.0)
    for f in range(items.n_features):
        distance = _add_gap(items, distance, _gap(items, first, boxes, box, f))
    scales = weights
    if items.is_euclidean:
        distance = sqrt(distance)
        scales = weights / maximum(distance, TINY)

    value, height, share = _chord(distance - load(items.nearest, first), radius)
    if bits(distance - radius < load(items.nearest, first)):
        _add_terms(items, first, boxes, box, JOINING, weights, value, height, share * scales)
    if not items.swap:
        return
    second_value, second_height, second_share = _chord(distance - load(items.second, first), radius)
    # This is what an item adds if its own medoid leaves, so that its cap becomes the second nearest.
    extra_value = second_value - value
    extra_height = second_height - height
    extra_scales = (second_share - share) * scales
    slots = load(items.slots, first)
    pending = (1 << LANES) - 1
    while pending:  # Neighbours mostly share their medoid, so one turn is the rule.
        slot = items.slots[first + lowest_bit(pending)]
        if slot != boxes.slots[box]:
            _deposit(items, boxes, box, LEAVING, 1 + boxes.slots[box])
            boxes.slots[box] = slot
        is_own = slots == slot
        own_weights, own_scales = select(is_own, weights, 0.0), select(is_own, extra_scales, 0.0)
        _add_terms(items, first, boxes, box, LEAVING, own_weights, extra_value, extra_height, own_scales)
        pending &= ~bits(is_own)


@inline
def _gap(items: SortedItems, first: int, boxes: BoxSums, box: int, f: int) -> Any:
    return boxes.centres[f * LANES + box] - load(items.rows, f * items.n_leaves * TREE_LEAF + first)


@inline
def _add_gap(items: SortedItems, length: Any, gap: Any) -> Any:
    return fma(gap, gap, length) if items.is_euclidean else length + absolute(gap)


@inline
def _distance_to_leaf(items: SortedItems, leaf: int, centres: Any) -> Any:
    length = splat(centres, 0.0)
    for f in range(items.n_features):
        centre = load(centres, f * LANES)
        side = 2 * (leaf * items.n_features + f)
        nearest_point = minimum(maximum(centre, items.leaf_boxes[side]), items.leaf_boxes[side + 1])
        length = _add_gap(items, length, nearest_point - centre)
    return sqrt(length) if items.is_euclidean else length


@inline
def _chord(excess: Any, radius: float) -> Any:
    """Returns ``min(distance - cap, 0)`` at the centre, and the height there and the slope of its chord across a box.

    ``excess`` is the distance from the centre less the cap.
    """
    least_excess = minimum(excess - radius, 0.0)
    slope = minimum(least_excess * (-1 / max(2 * radius, TINY)), 1.0)
    return minimum(excess, 0.0), fma(slope, radius, least_excess), slope


@inline
def _running_at(items: SortedItems, box: int, which: int) -> int:
    return (2 * box + which) * (2 + items.n_features) * LANES


@inline
def _add_terms(
    items: SortedItems,
    first: int,
    boxes: BoxSums,
    box: int,
    which: int,
    weights: Any,
    value: Any,
    height: Any,
    scales: Any,
) -> None:
    """``scales`` turn the gaps into the slopes, or under Manhattan the gaps' signs."""
    running = boxes.running
    at = _running_at(items, box, which)
    store(running, at, fma(weights, value, load(running, at)))
    store(running, at + LANES, fma(weights, height, load(running, at + LANES)))
    for f in range(items.n_features):
        direction = _gap(items, first, boxes, box, f)
        if not items.is_euclidean:
            direction = select(direction > 0, splat(direction, 1.0), -1.0)
        slope_at = at + (2 + f) * LANES
        store(running, slope_at, fma(scales, direction, load(running, slope_at)))


@inline
def _deposit(items: SortedItems, boxes: BoxSums, box: int, which: int, line: int) -> None:
    """Moves one set of a box's running sums into a line of its sums."""
    n_sums = 2 + items.n_features
    for number in range(n_sums):
        at = _running_at(items, box, which) + number * LANES
        boxes.sums[(box * boxes.n_lines + line) * n_sums + number] += total(load(boxes.running, at))
        store(boxes.running, at, 0.0)
