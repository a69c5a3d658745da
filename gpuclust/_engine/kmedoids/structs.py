"""The state of a search for medoids, in host arrays."""

from __future__ import annotations

from typing import NamedTuple

from gpuclust._engine.device.structs import Doubles, Int32s, Reals


class Assignment(NamedTuple):
    """Each item's nearest and second nearest medoid. A medoid is known by its *slot*, from 0 to k - 1."""

    weights: Doubles
    nearest_slot: Int32s
    second_slot: Int32s
    nearest: Reals  # The distance to the nearest medoid, which is what the item costs.
    second: Reals  # The distance to the second nearest, or inf.
    n_items: int


class Summed(NamedTuple):
    """The assignment that a table's sums stand for. A slot of -1 marks an item that is not in the sums yet."""

    slot: Int32s
    nearest: Reals
    second: Reals  # This is at most the item's limit.
    limits: Reals  # The distance at which an item alone would cost the table's ceiling.


class SortedItems(NamedTuple):
    """The items in k-d order and in float64, with their assignment. Weightless copies fill the last leaf."""

    rows: Doubles  # [feature][item]
    weights: Doubles
    slots: Int32s
    nearest: Doubles
    second: Doubles  # This is finite. Without `swap` it repeats `nearest`.
    leaf_boxes: Doubles  # [leaf][feature][low, high]
    leaf_reaches: Doubles  # A candidate that is this far from a leaf changes the cost of none of its items.
    n_leaves: int
    n_features: int
    is_euclidean: int  # Otherwise the metric is Manhattan.
    swap: int


class BoxSums(NamedTuple):
    """At most one vector of boxes of candidates, with the sums that ``cpu/planes.py`` finds. Those start as zeros."""

    centres: Doubles  # [feature][lane]
    radii: Doubles  # [lane]
    sums: Doubles  # [box][line][sum]
    running: Doubles  # [box][joining, leaving][sum][lane]: what is not yet in `sums`.
    slots: Int32s  # [box]: the slot that its running sums of leaving belong to.
    n_boxes: int
    n_lines: int
