"""HDBSCAN's condensed tree and the choice of clusters in it (Campello, Moulavi and Sander, 2013), on host arrays.

As the level rises, a cluster sheds the parts that are too small, until it splits into large ones or is gone. All edges
of one length are removed together. The binary tree lists such a removal as several merges of equal height, in an order
that depends on the rows' numbers, so the loops look through those *tied* merges to the parts below them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust._engine.density.results import CondensedTree, Hierarchy
from gpuclust._engine.device.cpu.jit import inline, kernel, marshal
from gpuclust._engine.device.structs import Doubles, Int32s, Int64s
from gpuclust._engine.linkage.host.dendrogram import leaf_layout

FLOAT64 = np.dtype(np.float64)
IN_CLUSTER = -1.0
"""This stands for the level of a node that has not left its cluster."""
EQUALLY_STABLE = 1 - 1e-12
"""Stabilities are sums, whose last digits depend on the order of the rows. Those this close count as equal."""


class _Merges(NamedTuple):
    """The binary tree. Nodes below ``n_items`` are items, and merge r is node ``n_items + r``."""

    children: Int64s  # [merge][2]
    heights: Doubles
    cores: Doubles
    masses: Int64s  # The total weight under each node.
    n_items: int
    min_size: int


class _Clusters(NamedTuple):
    """The clusters in the order of their discovery. The fields are those of ``CondensedTree``."""

    nodes: Int64s  # The node at which each cluster is born.
    parents: Int64s
    births: Doubles
    deaths: Doubles
    peaks: Doubles
    stabilities: Doubles


def condense(hierarchy: Hierarchy, min_size: int) -> CondensedTree:
    """Finds the clusters of at least ``min_size`` weight. The copies of an item part at its core distance."""
    n = len(hierarchy.cores)
    starts, masses = leaf_layout(hierarchy.children)
    if hierarchy.weights is not None:
        masses[:n] = hierarchy.weights
    merges = marshal(_Merges(hierarchy.children, hierarchy.heights, hierarchy.cores, masses, n, min_size), FLOAT64)
    n_lasting = np.zeros(n, np.int32)
    _count_lasting_parts(merges, n_lasting)

    room = 2 * min(n, int(masses[-1]) // min_size) + 1
    clusters = _Clusters(*np.zeros((2, room), np.int64), *np.zeros((4, room)))
    clusters.nodes[0] = 2 * n - 2
    owners = np.zeros(2 * n - 1, np.int32)
    levels = np.full(2 * n - 1, IN_CLUSTER)
    count = _descend(merges, n_lasting, marshal(clusters, FLOAT64), owners, levels)

    order = _breadth_first(hierarchy, merges, starts, clusters.nodes[:count])
    numbers = np.argsort(order)
    return CondensedTree(
        parents=numbers.take(clusters.parents.take(order)),
        sizes=masses.take(clusters.nodes.take(order)),
        births=clusters.births.take(order),
        deaths=clusters.deaths.take(order),
        peaks=clusters.peaks.take(order),
        stabilities=clusters.stabilities.take(order),
        owners=numbers.take(owners[:n]),
        levels=levels[:n].copy(),
    )


@inline
def _is_tied(merges: _Merges, node: int, height: float) -> bool:
    return node >= merges.n_items and merges.heights[node - merges.n_items] == height


@inline
def _lasts(merges: _Merges, node: int, height: float) -> bool:
    """Whether a part is large enough to be a cluster, and holds together below the height."""
    return merges.masses[node] >= merges.min_size and (node >= merges.n_items or merges.cores[node] < height)


@kernel
def _count_lasting_parts(merges: _Merges, n_lasting: Int32s) -> None:
    """Adds up the masses, and counts the parts that outlast each merge and the tied merges below it."""
    n = merges.n_items
    for merge in range(n - 1):
        merges.masses[n + merge] = 0
        for side in range(2):
            child = merges.children[2 * merge + side]
            merges.masses[n + merge] += merges.masses[child]
            if _is_tied(merges, child, merges.heights[merge]):
                n_lasting[merge] += n_lasting[child - n]
            elif _lasts(merges, child, merges.heights[merge]):
                n_lasting[merge] += 1


@inline
def _leave(clusters: _Clusters, cluster: int, level: float, mass: int) -> None:
    clusters.deaths[cluster] = level
    if level < np.inf:
        clusters.peaks[cluster] = level
    if level > clusters.births[cluster]:
        clusters.stabilities[cluster] += (level - clusters.births[cluster]) * mass


@kernel
def _descend(merges: _Merges, n_lasting: Int32s, clusters: _Clusters, owners: Int32s, levels: Doubles) -> int:
    """Undoes the merges from the top down, giving each node its owner and level. Returns the number of clusters."""
    n = merges.n_items
    count = 1
    for merge in range(n - 2, -1, -1):
        cluster = owners[n + merge]
        height = merges.heights[merge]
        for side in range(2):
            child = merges.children[2 * merge + side]
            owners[child] = cluster
            if levels[n + merge] != IN_CLUSTER:
                levels[child] = levels[n + merge]
            elif _is_tied(merges, child, height):
                n_lasting[child - n] = n_lasting[merge]
            elif not _lasts(merges, child, height):
                levels[child] = 1 / abs(height)
                _leave(clusters, cluster, levels[child], merges.masses[child])
            elif n_lasting[merge] > 1:
                level = 1 / abs(height)
                _leave(clusters, cluster, level, merges.masses[child])
                clusters.nodes[count] = child
                clusters.parents[count] = cluster
                clusters.births[count] = clusters.peaks[count] = level
                owners[child] = count
                count += 1
    for item in range(n):
        if levels[item] == IN_CLUSTER:
            levels[item] = 1 / abs(merges.cores[item])
            _leave(clusters, owners[item], levels[item], merges.masses[item])
    return count


def _breadth_first(hierarchy: Hierarchy, merges: _Merges, starts: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Orders the nodes as scikit-learn numbers its clusters: by depth, and then with the side nearer item 0 first."""
    depths, entries = np.zeros((2, len(starts)), np.int32)
    offsets = np.zeros(len(starts), np.int64)
    _place_nodes(merges, hierarchy.first, hierarchy.second, starts, depths, offsets, entries)
    return np.lexsort((offsets.take(nodes), depths.take(nodes)))


@kernel
def _place_nodes(
    merges: _Merges, first: Int64s, second: Int64s, starts: Int64s, depths: Int32s, offsets: Int64s, entries: Int32s
) -> None:
    """Gives each large node its depth, and as its offset the weight of all that comes before it.

    A node's *entry* is the item at which the spanning tree's path from item 0 comes in. ``starts`` has the position of
    each node's first leaf in the binary tree, which tells under which child an item lies.
    """
    n = merges.n_items
    for merge in range(n - 2, -1, -1):
        node = n + merge
        if merges.masses[node] < merges.min_size:
            continue
        left, right = merges.children[2 * merge], merges.children[2 * merge + 1]
        enters_left = starts[entries[node]] < starts[right]
        near, far = (left, right) if enters_left else (right, left)
        first_is_near = (starts[first[merge]] < starts[right]) == enters_left
        entries[near] = entries[node]
        entries[far] = second[merge] if first_is_near else first[merge]
        depths[near] = depths[far] = depths[node] + 1
        offsets[near] = offsets[node]
        offsets[far] = offsets[node] + merges.masses[near]


def by_excess_of_mass(tree: CondensedTree, max_size: int, with_root: bool) -> np.ndarray:
    """Flags the clusters that are at least as stable as the best choice below them."""
    sizes = tree.sizes.copy()
    sizes[0] = sizes[1:][tree.parents[1:] == 0].sum()  # Only the rows that stay to its end are labelled with the root.
    chosen = np.zeros(len(sizes), np.int32)
    _compare_stabilities(tree.parents, sizes, tree.stabilities, len(sizes), max_size, np.zeros(len(sizes)), chosen)
    chosen[0] &= with_root
    return chosen > 0


@kernel
def _compare_stabilities(
    parents: Int64s, sizes: Int64s, stabilities: Doubles, count: int, max_size: int, below: Doubles, chosen: Int32s
) -> None:
    for cluster in range(count - 1, -1, -1):
        chosen[cluster] = stabilities[cluster] >= below[cluster] * EQUALLY_STABLE and sizes[cluster] <= max_size
        below[parents[cluster]] += stabilities[cluster] if chosen[cluster] else below[cluster]


def flagged_ancestors(parents: np.ndarray, flags: np.ndarray, highest: bool) -> np.ndarray:
    """Returns for each cluster the highest, or else the lowest, flagged one among itself and its ancestors; or -1."""
    found = np.where(flags, np.arange(len(flags)), -1)
    _inherit(parents, len(parents), found, highest)
    return found


@kernel
def _inherit(parents: Int64s, count: int, found: Int64s, highest: bool) -> None:
    for cluster in range(1, count):
        if found[parents[cluster]] >= 0 and (highest or found[cluster] < 0):
            found[cluster] = found[parents[cluster]]


def subtree_peaks(tree: CondensedTree) -> np.ndarray:
    """Returns the highest peak among each cluster and its descendants."""
    peaks = tree.peaks.copy()
    _raise_to_children(tree.parents, len(peaks), peaks)
    return peaks


@kernel
def _raise_to_children(parents: Int64s, count: int, peaks: Doubles) -> None:
    for cluster in range(count - 1, 0, -1):
        peaks[parents[cluster]] = max(peaks[parents[cluster]], peaks[cluster])


def parting_levels(tree: CondensedTree, clusters: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns the level at which each of the clusters splits from each of the others, or inf if one holds the other."""
    table = np.empty((len(clusters), len(others)))
    levels = np.empty(len(tree.parents))
    for line, cluster in zip(table, clusters.tolist(), strict=True):
        _part_from(tree.parents, tree.births, len(levels), cluster, levels)
        levels.take(others, out=line)
    return table


@kernel
def _part_from(parents: Int64s, births: Doubles, count: int, cluster: int, levels: Doubles) -> None:
    for other in range(1, count):
        levels[other] = 0.0
    levels[0] = np.inf
    ancestor = cluster
    while ancestor > 0:
        levels[ancestor] = np.inf
        ancestor = parents[ancestor]
    # Parents come first. A side branch parts where it is born, and its descendants inherit that level.
    for other in range(1, count):
        parent = parents[other]
        if levels[other] != np.inf:
            is_side_branch = parent < cluster and levels[parent] == np.inf
            levels[other] = births[other] if is_side_branch else levels[parent]
