"""HDBSCAN (Campello, Moulavi and Sander, 2013): single linkage under mutual reachability, and its stablest clusters.

The device finds the spanning tree, in linear memory. All vectors here are on the host.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._input import on_host
from gpuclust._input.weighted_rows import DistinctRows
from gpuclust._space import Space
from gpuclust._space.density import (
    CondensedTree,
    Hierarchy,
    by_excess_of_mass,
    condense,
    flagged_ancestors,
)
from gpuclust._space.linkage import flat_labels, linkage_matrix
from gpuclust.density._attachment import Attachment
from gpuclust.density._reachability_clusterer import take_or


class Selection(NamedTuple):
    """The parameters that choose clusters from a hierarchy. Their names are those of the estimator."""

    min_cluster_size: int
    max_cluster_size: int
    cluster_selection_method: str
    cluster_selection_epsilon: float
    allow_single_cluster: bool


class Placement(NamedTuple):
    """Where some rows hang in a condensed tree."""

    items: np.ndarray  # The item of each row's anchor. An unreached row has any item, and a level of 0.
    levels: np.ndarray  # The level at which the row leaves, which is no higher than its anchor's.
    follows: np.ndarray  # Whether it stays long enough to share its anchor's label.


class FlatClustering(NamedTuple):
    """A condensed tree, and the clusters that are chosen in it."""

    hierarchy: Hierarchy
    tree: CondensedTree
    chosen: np.ndarray  # The cluster of the tree behind each label.
    entries: np.ndarray  # For each label, the lowest level at which a row belongs to it.
    holders: np.ndarray  # For each cluster of the tree, the label of the chosen one that holds it, or -1.
    labels: np.ndarray  # The label of each item.

    def place(self, attachment: Attachment) -> Placement:
        items = items_of(self.hierarchy, attachment.anchors)
        anchor_levels = self.tree.levels.take(items)
        with np.errstate(divide="ignore", over="ignore"):
            levels = np.minimum(anchor_levels, 1 / attachment.reach)
        in_time = (levels == anchor_levels) | (levels >= take_or(self.entries, self.labels.take(items), np.inf))
        return Placement(items, levels, in_time & (attachment.anchors >= 0))

    def labels_of(self, placement: Placement) -> np.ndarray:
        return np.where(placement.follows, self.labels.take(placement.items), -1)

    def strengths(self, placement: Placement) -> np.ndarray:
        """Returns each row's level over the peak of its cluster, which is at most 1, and 0 for noise."""
        labels = self.labels_of(placement)
        return share_of(placement.levels, take_or(self.tree.peaks.take(self.chosen), labels, 0)) * (labels >= 0)


def items_of(hierarchy: Hierarchy, rows: np.ndarray) -> np.ndarray:
    return rows if hierarchy.items is None else hierarchy.items.take(rows)


def share_of(levels: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Returns ``levels / peaks``, but at most 1, and 0 for a level of 0."""
    return np.divide(levels, peaks, out=(levels > 0).astype(np.float64), where=levels < peaks)


def hierarchy_of(space: Space, min_samples: int, weights: Any, alpha: float) -> Hierarchy:
    """The weights are whole, positive and on the device, or None."""
    distinct = DistinctRows.of(space, weights)
    cores, first, second, heights = map(on_host, distinct.space.reachability_tree(min_samples, distinct.weights, alpha))
    return Hierarchy(
        children=linkage_matrix(first, second, heights)[:, :2].astype(np.int64),
        first=first,
        second=second,
        heights=heights.astype(np.float64),
        cores=cores.astype(np.float64),
        weights=None if distinct.weights is None else on_host(distinct.weights).astype(np.int64),
        items=on_host(distinct.positions),
    )


def select_clusters(hierarchy: Hierarchy, selection: Selection) -> FlatClustering:
    tree = condense(hierarchy, selection.min_cluster_size)
    tops = _selected_ancestors(tree, selection)
    chosen = np.flatnonzero(tops == np.arange(len(tops)))
    entries = np.nextafter(tree.births.take(chosen), np.inf)
    holders = np.where(tops < 0, -1, np.searchsorted(chosen, tops))
    labels = holders.take(tree.owners)
    if tops[0] == 0:  # The root has no birth, so every row would belong to it.
        epsilon = selection.cluster_selection_epsilon
        entries = np.maximum(entries, 1 / epsilon if epsilon else tree.deaths[0])
        labels[tree.levels < entries[0]] = -1
        if labels.max() < 0:
            return FlatClustering(hierarchy, tree, chosen[:0], entries[:0], np.full_like(holders, -1), labels)
    return FlatClustering(hierarchy, tree, chosen, entries, holders, labels)


def _selected_ancestors(tree: CondensedTree, selection: Selection) -> np.ndarray:
    """Returns for each cluster the selected one that holds it, or -1."""
    clusters = np.arange(len(tree.parents))
    with_root = selection.allow_single_cluster and bool(tree.sizes[0] >= selection.min_cluster_size)
    if selection.cluster_selection_method == "eom":
        flags = by_excess_of_mass(tree, selection.max_cluster_size, with_root)
    else:
        flags = np.bincount(tree.parents, minlength=len(clusters)) == 0
    tops = flagged_ancestors(tree, flags, highest=True)
    epsilon = selection.cluster_selection_epsilon
    if not epsilon:
        return tops

    # A cluster that is born below epsilon gives way to its first ancestor that is born above.
    with np.errstate(divide="ignore"):
        birth_heights = 1 / tree.births
    can_inherit = (birth_heights > epsilon) | ((tree.parents == 0) & (not with_root))
    heirs = np.where(birth_heights < epsilon, flagged_ancestors(tree, can_inherit, highest=False), clusters)
    flags = np.zeros(len(clusters), bool)
    flags[heirs[tops == clusters]] = True
    return flagged_ancestors(tree, flags, highest=True)


def clusters_below(hierarchy: Hierarchy, height: float, min_size: int) -> np.ndarray:
    """Returns each item's label once the merges below the height are made. Smaller groups are noise."""
    groups = flat_labels(hierarchy.children, hierarchy.heights < height)
    sizes = np.bincount(groups)
    if hierarchy.weights is not None:  # Copies meet at their core distance.
        copies_apart = (sizes.take(groups) == 1) & (hierarchy.cores >= height)
        sizes = np.bincount(groups, np.where(copies_apart, 1, hierarchy.weights))
    is_large = sizes >= min_size
    return np.where(is_large, np.cumsum(is_large) - 1, -1).take(groups)
