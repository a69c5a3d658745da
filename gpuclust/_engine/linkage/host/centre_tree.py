"""The queue's store that finds partners through a box tree over the centres."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.cpu.jit import inline
from gpuclust._engine.device.cpu.lanes import LANES, absolute, bits, fma, load, lowest_bit, maximum, splat
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Reals
from gpuclust._engine.linkage.clusters import MAGNITUDES, SQUARES, Clusters
from gpuclust._engine.linkage.cpu.clusters import cost_of, margin_of
from gpuclust._engine.linkage.host.queue import Best, Queue, after_union, improved, no_partner, search
from gpuclust._engine.sweep.contract import TREE_LEAF
from gpuclust._engine.sweep.traits import FEW_FEATURES

WIDE_LEAF = 8 * TREE_LEAF
"""With many features, small boxes rule out too little to repay their test. The figure is a guess."""


class CentreTree(NamedTuple):
    columns: Reals  # [vector of slots][feature][lane]: the rounded centres
    boxes: Reals  # [node][feature][2]
    inverse_ranges: Reals  # [node][2]
    size: int
    max_pairs: int  # a search gives up on meeting two clusters with more pairs of members than this


def as_columns(centres: np.ndarray) -> np.ndarray:
    """Lays the centres out so that a search reads them in one stream."""
    n, d = centres.shape
    padded = np.zeros((ceil_div(n, LANES), LANES, d), centres.dtype)
    padded.reshape(-1, d)[:n] = centres
    return np.ascontiguousarray(padded.transpose(0, 2, 1))


@after_union.of(CentreTree)
def move_centre(tree: CentreTree, clusters: Clusters, slot: int) -> None:
    """Copies a new centre to the columns, and widens the boxes above it."""
    node = (tree.size + slot) // TREE_LEAF
    while node and tree.inverse_ranges[2 * node + 1] < clusters.inverses[slot]:  # A variance can fall.
        tree.inverse_ranges[2 * node + 1] = clusters.inverses[slot]
        node >>= 1
    d = clusters.n_features
    for k in range(d):
        value = clusters.centres[slot * d + k]
        tree.columns[(slot - slot % LANES) * d + k * LANES + slot % LANES] = value
        node = (tree.size + slot) // TREE_LEAF
        while node:
            low = 2 * (node * d + k)
            high = low + 1
            if tree.boxes[low] <= value <= tree.boxes[high]:
                break
            tree.boxes[low] = min(tree.boxes[low], value)
            tree.boxes[high] = max(tree.boxes[high], value)
            node >>= 1


@inline
def _raw_to_box(tree: CentreTree, clusters: Clusters, slot: int, node: int) -> float:
    d = clusters.n_features
    total = 0.0
    for k in range(d):
        value = clusters.centres[slot * d + k]
        low = 2 * (node * d + k)
        gap = max(np.float64(max(tree.boxes[low] - value, value - tree.boxes[low + 1])), 0.0)
        if clusters.norm == SQUARES:
            total += gap * gap
        elif clusters.norm == MAGNITUDES:
            total += gap
        else:
            total = max(total, gap)
    return total


@inline
def _raw_to_centres(tree: CentreTree, clusters: Clusters, slot: int, first: int) -> Any:
    """Returns the raw distances from a slot to a vector of slots, which begins at ``first``."""
    d = clusters.n_features
    state = splat(tree.columns, 0)
    for k in range(d):
        gap = load(tree.columns, first * d + k * LANES) - clusters.centres[slot * d + k]
        if clusters.norm == SQUARES:
            state = fma(gap, gap, state)
        elif clusters.norm == MAGNITUDES:
            state = state + absolute(gap)
        else:
            state = maximum(state, absolute(gap))
    return state


@inline
def _search_leaf(
    tree: CentreTree, clusters: Clusters, queue: Queue, slot: int, leaf: tuple[int, int], best: Best, margin: float
) -> tuple[Best, int]:
    all_pairs = 0
    for first in range(leaf[0], leaf[1], LANES):
        lanes = bits(load(queue.ages, first) < queue.ages[slot])
        if not lanes:
            continue
        raws = _raw_to_centres(tree, clusters, slot, first)
        inverses = load(clusters.inverses, first)
        while True:
            # The limit is applied afresh to each candidate, so that who is met does not depend on the vector's width.
            lanes &= bits(raws <= fma(inverses, best.slope, best.base))
            if not lanes:
                break
            other = first + lowest_bit(lanes)
            lanes &= lanes - 1
            if clusters.lists_members and not clusters.adds_variances:
                n_pairs = np.int64(clusters.sizes[clusters.names[slot]]) * clusters.sizes[clusters.names[other]]
                if n_pairs > tree.max_pairs:
                    return best, -1
                all_pairs += n_pairs
            best = improved(best, clusters, slot, other, cost_of(clusters, slot, other, best.cost), margin)
    return best, all_pairs


@search.of(CentreTree)
def search_centre_tree(tree: CentreTree, clusters: Clusters, queue: Queue, slot: int) -> tuple[Best, int]:
    """The walk starts at the slot's own leaf. Bit b of ``pending`` says that the sibling b levels up is to come."""
    end_of_older = min(queue.ages[slot], queue.n_slots)
    leaf_size = TREE_LEAF if clusters.n_features <= FEW_FEATURES else WIDE_LEAF
    margin = margin_of(clusters, slot)
    best = no_partner()
    all_pairs = 0
    node = 1
    size = tree.size
    pending = 0
    while True:
        begin = node * size - tree.size
        is_open = begin < end_of_older
        if is_open and not begin <= slot < begin + size:
            limit = best.slope * tree.inverse_ranges[2 * node + 1] + best.base
            is_open = _raw_to_box(tree, clusters, slot, node) <= limit
        if is_open and size > leaf_size:
            size >>= 1
            node = 2 * node + (slot & size != 0)
            pending = 2 * pending + 1
            continue
        if is_open:
            leaf = begin, min(begin + size, end_of_older)
            best, n_pairs = _search_leaf(tree, clusters, queue, slot, leaf, best, margin)
            if n_pairs < 0:
                return best, -1
            all_pairs += n_pairs
        if pending == 0:
            return best, all_pairs
        while pending & 1 == 0:
            node >>= 1
            size *= 2
            pending >>= 1
        node ^= 1
        pending ^= 1
