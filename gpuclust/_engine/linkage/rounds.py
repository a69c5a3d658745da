"""The steps of a round: the stale clusters search for their partners, and then all mutual partners merge at once."""

from __future__ import annotations

import dataclasses

import numpy as np

from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.linkage.clusters import NO_PAIR
from gpuclust._engine.linkage.forest import Forest
from gpuclust._engine.linkage.links import nearest_by_links
from gpuclust._engine.linkage.reducers import Partners
from gpuclust._engine.reductions.nearest import k_nearest
from gpuclust._engine.sweep.contract import NO_KEY
from gpuclust._engine.sweep.dot_product_bounds import is_wide
from gpuclust._engine.sweep.items import Tree
from gpuclust._engine.sweep.pairs import Pairs, can_prune
from gpuclust._engine.sweep.sweep import Sweep
from gpuclust._engine.sweep.traits import FEW_FEATURES

SHORTEST_SLICE = 1024
"""Each slice of a search starts without a bound, and so works out costs that a longer one rules out. It is a guess."""
FILL_WITH_FEW_FEATURES, FILL_WITH_MANY_FEATURES = 0.5, 0.8
"""Empty slots are dropped once less than this share is occupied. Boxes can skip them. These are guesses."""


def order_for_centres(forest: Forest) -> None:
    """Drops the empty slots once that repays its cost, and builds a new box tree if sweeps will use it."""
    least_fill = FILL_WITH_FEW_FEATURES if forest.clusters.n_features <= FEW_FEATURES else FILL_WITH_MANY_FEATURES
    is_sparse = forest.count < least_fill * len(forest.slots)
    if (is_sparse or forest.axes is None) and can_prune(forest.count // 2, forest.centres()):
        forest.arrange_in_tree()
    elif is_sparse:
        forest.arrange(forest.occupied())


def order_for_links(forest: Forest) -> None:
    """Sorts the slots by tag, so that ties go to the lower slot. A union keeps its slot's tag, and so this order."""
    if forest.is_in_tag_order:
        return
    occupied = forest.occupied()
    tags = forest.clusters.tags[forest.clusters.names[occupied]]
    forest.arrange(occupied[tags.argsort()])
    forest.is_in_tag_order = True


def most_urgent(forest: Forest) -> Array:
    """Returns the stale slots that should search now: among wide rows, the half with the lowest bounds.

    There, many clusters have the same few partners, and would lose them again before their turn to merge has come.
    On 20,000 x 384 under cosine, this saves a fifth of the time on blobs, and an eighth on one Gaussian.
    """
    stale = forest.stale()
    if not is_wide(forest.items) or len(stale) <= forest.cost_model.few_clusters // 4:
        return stale
    bounds = forest.costs[stale]
    return stale[bounds <= forest.np.sort(bounds)[len(stale) // 2]]


def search_centres(forest: Forest, slots: Array) -> None:
    """Finds the partners of these slots by a sweep over the centres."""
    centres = forest.centres()
    tree = None
    if forest.axes is not None and can_prune(4 * len(slots), centres):  # The order is paid for, so fewer rows will do.
        tree = Tree(centres, None, forest.axes)
    max_slices = 1 if tree else ceil_div(len(centres), SHORTEST_SLICE)
    sweep = Sweep(Partners, Pairs(centres.take(slots), centres, tree=tree), max_slices=max_slices)
    best = sweep.per_slice(np.inf, np.float64)
    found = sweep.per_slice(NO_PAIR, np.int64)
    sweep.run(Partners(forest.clusters, slots, forest.inverse_ranges() if tree else None, best, found))
    forest.steps.take_partners(best, found, slots, forest.costs, forest.partners)


def search_links(forest: Forest) -> int:
    """Finds the partners of all stale slots by a sweep over the members, and returns how many members searched.

    It needs ``order_for_links``.
    """
    if forest.n_stale == len(forest.items):  # Between single items, a link is a distance.
        items = dataclasses.replace(forest.items, root=bool(forest.clusters.root), factors=(1.0, 1.0))
        distances, nearest = k_nearest(items.take(forest.clusters.names), None, 1)
        forest.costs[:] = distances[:, 0]
        forest.partners[:] = nearest[:, 0]
        return len(items)
    census = forest.census()
    searching = np.flatnonzero(census.is_stale)
    costs, nearest = nearest_by_links(forest.members(census), searching, forest.link)
    partners = forest.np.asarray(census.slots)[nearest]
    slots = forest.np.asarray(census.slots[searching])
    forest.steps.take_partners(costs[None], partners[None], slots, forest.costs, forest.partners)
    return int(census.sizes[searching].sum())


def break_rings(forest: Forest) -> None:
    """Makes a pair mutual when nothing is stale, which happens if rounding makes a cost differ between its two sides.

    A cluster then takes as its partner one that has found it at no more than its own cost.
    """
    native = forest.np
    partners, costs = forest.partners, forest.costs
    is_cheaper = (costs < costs[partners]) | ((costs == costs[partners]) & (forest.slots < partners))
    suitors = native.flatnonzero(is_cheaper)
    first_suitor = native.full(len(partners), NO_KEY, np.int32)
    native.minimum.at(first_suitor, partners[suitors], suitors.astype(np.int32))
    courted = native.flatnonzero(first_suitor != NO_KEY)
    partners[courted] = first_suitor[courted]
    costs[courted] = costs[first_suitor[courted]]


def merge_mutual(forest: Forest) -> int:
    """Merges all clusters that are each other's partners, and returns the number of pairs."""
    merged = forest.steps.merge_mutual(forest.backend, forest.clusters, forest.partners, forest.costs)
    forest.partners, n_pairs, forest.n_stale = merged
    forest.count -= n_pairs
    return n_pairs
