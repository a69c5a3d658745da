"""HDBSCAN's condensed tree and the choice of clusters in it (Campello, Moulavi and Sander, 2013), on host arrays.

A *level* is one over a height. As it rises, a cluster sheds the parts that are too small, until it splits in two large
ones or is gone.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.linkage.host.dendrogram import leaf_layout

PARENT, SIZE, DEPTH, OFFSET, ENTRY, STEPS, WIDTH = range(7)
BIRTH, DEATH, STABILITY = range(3)


class Condensed(NamedTuple):
    """Cluster 0 is the root, and parents come before their children, which are 2i + 1 and 2i + 2 for some i."""

    parents: np.ndarray
    sizes: np.ndarray  # at birth
    births: np.ndarray
    deaths: np.ndarray
    stabilities: np.ndarray
    breadth_first: np.ndarray  # the clusters as scikit-learn numbers them: by depth, then the side of row 0 first
    owners: np.ndarray  # per item: the last cluster that held it
    levels: np.ndarray  # and where it left


def condense(
    children: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    heights: np.ndarray,
    cores: np.ndarray,
    weights: np.ndarray | None,
    min_size: int,
) -> Condensed:
    """Merge r of ``children`` is along the edge ``first[r]``, ``second[r]``. An item's copies part at its core."""
    n = len(cores)
    starts, masses = leaf_layout(children)
    if weights is not None:
        masses[:n] = weights
        _add_up(children, n, masses)
    room = 2 * min(n, int(masses[-1]) // min_size) + 1
    links, spans = np.zeros((room, WIDTH), np.int64), np.zeros((room, 3))
    owners, levels = np.zeros(2 * n - 1, np.int32), np.full(2 * n - 1, -1.0)
    links[0, SIZE] = masses[-1]
    count = _condense(
        children, first, second, heights, cores, n, starts, masses, min_size, links, spans, owners, levels
    )
    links, spans = links[:count].T.copy(), spans[:count].T.copy()
    order = np.lexsort((links[OFFSET], links[DEPTH]))
    return Condensed(
        links[PARENT], links[SIZE], spans[BIRTH], spans[DEATH], spans[STABILITY], order, owners[:n], levels[:n]
    )


@kernel
def _add_up(children: Any, n: int, masses: Any) -> None:
    for row in range(n - 1):
        masses[n + row] = masses[children[2 * row]] + masses[children[2 * row + 1]]


@inline
def _leave(spans: Any, cluster: int, level: float, mass: int) -> None:
    spans[3 * cluster + DEATH] = level
    if level > spans[3 * cluster + BIRTH]:
        spans[3 * cluster + STABILITY] += (level - spans[3 * cluster + BIRTH]) * mass


@kernel
def _condense(
    children: Any,
    first: Any,
    second: Any,
    heights: Any,
    cores: Any,
    n: int,
    starts: Any,
    masses: Any,
    min_size: int,
    links: Any,
    spans: Any,
    owners: Any,
    levels: Any,
) -> int:
    """From the top down. A node that is still in its cluster has level -1.

    A cluster's ``ENTRY`` is the item at which the tree's path from item 0 comes in, and ``STEPS`` its present depth.
    """
    count = 1
    for row in range(n - 2, -1, -1):
        near, far, cluster, level = children[2 * row], children[2 * row + 1], owners[n + row], levels[n + row]
        owners[near] = owners[far] = cluster
        if level >= 0:
            levels[near] = levels[far] = level
            continue
        own, level, border = WIDTH * cluster, 1 / abs(heights[row]), starts[far]
        inside = starts[links[own + ENTRY]] < border
        if not inside:
            near, far = far, near
        entry = second[row] if (starts[first[row]] < border) == inside else first[row]
        near_lasts = masses[near] >= min_size and (near >= n or cores[near] < heights[row])
        far_lasts = masses[far] >= min_size and (far >= n or cores[far] < heights[row])
        links[own + STEPS] += 1
        if near_lasts and far_lasts:
            _leave(spans, cluster, level, masses[n + row])
            for side in range(2):
                node, new = far if side else near, WIDTH * count
                links[new + PARENT], links[new + SIZE] = cluster, masses[node]
                links[new + DEPTH] = links[new + STEPS] = links[own + STEPS]
                links[new + OFFSET] = links[own + OFFSET] + side * masses[near]
                links[new + ENTRY] = entry if side else links[own + ENTRY]
                owners[node], spans[3 * count + BIRTH], count = count, level, count + 1
            continue
        if not near_lasts:
            levels[near], links[own + ENTRY] = level, entry
            _leave(spans, cluster, level, masses[near])
        if not far_lasts:
            levels[far] = level
            _leave(spans, cluster, level, masses[far])
    for item in range(n):
        if levels[item] < 0:
            levels[item] = 1 / abs(cores[item])
            _leave(spans, owners[item], levels[item], masses[item])
    return count


def by_excess_of_mass(tree: Condensed, max_size: int, with_root: bool) -> np.ndarray:
    """Flags the clusters that are at least as stable as the best choice below them."""
    sizes, chosen = tree.sizes.copy(), np.zeros(len(tree.sizes), np.int32)
    sizes[0] = sizes[1:3].sum()  # only the rows that stay to its end are labelled with the root
    below = np.zeros(len(sizes))
    _compare(tree.parents, sizes, tree.stabilities, len(sizes), max_size, below, chosen)
    chosen[0] &= with_root
    return chosen > 0


@kernel
def _compare(parents: Any, sizes: Any, stabilities: Any, count: int, max_size: int, below: Any, chosen: Any) -> None:
    for cluster in range(count - 1, -1, -1):
        chosen[cluster] = stabilities[cluster] >= below[cluster] and sizes[cluster] <= max_size
        below[parents[cluster]] += stabilities[cluster] if chosen[cluster] else below[cluster]


def topmost(parents: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """Per cluster, the highest flagged one among itself and its ancestors, or -1."""
    found = np.where(flags, np.arange(len(flags)), -1)
    _inherit(parents, len(parents), found, True)
    return found


def lowest_above(parents: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """The same with the lowest."""
    found = np.where(flags, np.arange(len(flags)), -1)
    _inherit(parents, len(parents), found, False)
    return found


@kernel
def _inherit(parents: Any, count: int, found: Any, overrule: bool) -> None:
    for cluster in range(1, count):
        if found[parents[cluster]] >= 0 and (overrule or found[cluster] < 0):
            found[cluster] = found[parents[cluster]]
