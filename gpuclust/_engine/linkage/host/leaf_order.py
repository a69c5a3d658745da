"""The optimal leaf order of Bar-Joseph, Gifford and Jaakkola (2001), by dynamic programming on the host.

Leaves are numbered in the tree's given order, so every cluster is a run of them. For two leaves u and w,
``lengths[u, w]`` is the shortest path that begins at u, ends at w, and visits the smallest cluster with both in an
order that the tree allows. That path crosses once between the cluster's children, from a leaf m to a leaf k:

    lengths[u, w] = the least, over m and k, of lengths[u, m] + distances[m, k] + lengths[k, w].

Taking the least over m first and over k afterwards makes the time O(n^3). Each vector lane works for a different u.
"""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.cpu.jit import inline, kernel, marshal
from gpuclust._engine.device.cpu.lanes import LANES, load, minimum, splat, store
from gpuclust._engine.device.cpu.threads import Team, mapped
from gpuclust._engine.device.structs import Doubles, Int64s, Reals
from gpuclust._engine.linkage.host.dendrogram import leaf_layout

TASK_WORK = 2**23
"""The additions in one task. They take a millisecond or two, which repays a thread and lets Ctrl-C be heard."""
STORE_WORK = 32
"""Storing a length in both halves of the matrix takes about as long as this many additions."""


class _Tree(NamedTuple):
    distances: Reals  # [leaf][leaf]
    lengths: Doubles  # [leaf][leaf]
    # By cluster id: its leaves begin here, pass to the second child here, and end here. A leaf has no second child.
    begins: Int64s
    middles: Int64s
    ends: Int64s
    n: int


def optimal_children(children: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Returns the children of each merge in the best order. The matrix must be in the leaf order of ``children``."""
    n = len(distances)
    begins, sizes = leaf_layout(children)
    middles = np.concatenate([begins[:n] + 1, begins[children[:, 1]]])
    lengths = np.zeros(n * n + LANES)[: n * n].reshape(n, n)  # A vector may be loaded from the last entry.
    tree = marshal(_Tree(np.ascontiguousarray(distances), lengths, begins, middles, begins + sizes, n), distances.dtype)
    _fill_all_lengths(tree, children, begins, sizes)
    swapped = np.zeros(n - 1, np.int64)
    if n > 1:
        middle = middles[-1]
        first, last = np.unravel_index(lengths[:middle, middle:].argmin(), (middle, n - middle))
        outer_leaves = np.empty((2 * n - 1, 2), np.int64)
        outer_leaves[-1] = first, middle + last
        _trace_back(tree, np.ascontiguousarray(children), outer_leaves, swapped)
    return np.where(swapped[:, None], children[:, ::-1], children)


def _fill_all_lengths(tree: _Tree, children: np.ndarray, begins: np.ndarray, sizes: np.ndarray) -> None:
    """Takes small merges many to a call, and shares the leaves of each large one among the threads."""
    n = tree.n
    # The lanes are full only if they run over the larger child, so that comes first.
    parts = np.where((sizes[children[:, 0]] < sizes[children[:, 1]])[:, None], children[:, ::-1], children).copy()
    # A path that begins at a leaf can end at this many others, on average over the leaves of the cluster.
    n_ends = np.concatenate([np.ones(n), 2 * sizes[children].prod(axis=1) / sizes[n:]])
    work_per_leaf = sizes[parts[:, 1]] * (n_ends[parts].sum(axis=1) + STORE_WORK)
    work = work_per_leaf * sizes[parts[:, 0]]
    is_large = work > TASK_WORK
    # A large merge crosses a multiple of TASK_WORK, and so always begins a run.
    starts_run = (np.diff(np.cumsum(work) // TASK_WORK, prepend=-1) > 0) | np.roll(is_large, 1)

    def fill(first_row: int, end_row: int, first_leaf: int, end_leaf: int) -> None:
        paths, crossed = np.empty((2, n * LANES))
        _fill_merges(tree, parts[first_row:end_row], end_row - first_row, first_leaf, end_leaf, paths, crossed)

    def share_out(row: int, team: Team) -> None:
        begin = int(begins[parts[row, 0]])
        step = max(TASK_WORK // int(work_per_leaf[row] * LANES), 1) * LANES
        first_leaves = range(begin, begin + sizes[parts[row, 0]], step)
        mapped(lambda leaf: fill(row, row + 1, leaf, leaf + step), first_leaves, team)

    runs = list(itertools.pairwise([*np.flatnonzero(starts_run).tolist(), n - 1]))
    with Team() as team:
        for first_row, end_row in _progress.each(runs, "leaf order"):
            if is_large[first_row]:
                share_out(first_row, team)
            else:
                fill(first_row, end_row, 0, n)


@inline
def _far_side(tree: _Tree, cluster: int, leaf: int) -> tuple[int, int]:
    """Returns the run of leaves at which a path through the cluster can end, if it begins at this one."""
    if cluster < tree.n:
        return leaf, leaf + 1
    if leaf < tree.middles[cluster]:
        return tree.middles[cluster], tree.ends[cluster]
    return tree.begins[cluster], tree.middles[cluster]


@inline
def _least_sums(
    vectors: Any, matrix: Any, n: int, sources: tuple[int, int], targets: tuple[int, int], out: Any
) -> None:
    """For each target t, sets ``out[t]`` to the least ``vectors[s] + matrix[t, s]`` over the sources s.

    Four targets share each load, and their minima do not wait for each other. Past the end, the last one repeats.
    """
    last = targets[1] - 1
    for t0 in range(targets[0], targets[1], 4):
        t1, t2, t3 = min(t0 + 1, last), min(t0 + 2, last), min(t0 + 3, last)
        least0 = least1 = least2 = least3 = splat(vectors, np.inf)
        for source in range(sources[0], sources[1]):
            values = load(vectors, source * LANES)
            least0 = minimum(least0, values + np.float64(matrix[t0 * n + source]))
            least1 = minimum(least1, values + np.float64(matrix[t1 * n + source]))
            least2 = minimum(least2, values + np.float64(matrix[t2 * n + source]))
            least3 = minimum(least3, values + np.float64(matrix[t3 * n + source]))
        store(out, t0 * LANES, least0)
        store(out, t1 * LANES, least1)
        store(out, t2 * LANES, least2)
        store(out, t3 * LANES, least3)


@kernel
def _fill_merges(tree: _Tree, parts: Any, count: int, first_leaf: int, end_leaf: int, paths: Any, crossed: Any) -> None:
    """Fills in the lengths of some merges, from those leaves of their first parts that lie in the given run."""
    for merge in range(count):
        near = parts[2 * merge]
        begin = max(tree.begins[near], first_leaf)
        end = min(tree.ends[near], end_leaf)
        _fill_lengths(tree, near, parts[2 * merge + 1], begin, end, paths, crossed)


@inline
def _fill_lengths(tree: _Tree, near: int, far: int, begin: int, end: int, paths: Any, crossed: Any) -> None:
    """Fills in the lengths from the leaves ``begin`` to ``end`` of the cluster ``near`` to all of its sibling ``far``.

    ``paths`` and ``crossed`` are work space, with a vector for each leaf.
    """
    n = tree.n
    far_leaves = tree.begins[far], tree.ends[far]
    while begin < end:
        # All lanes must lie in one child of `near`, so that their paths end among the same leaves.
        n_lanes = min(LANES, end - begin)
        if begin < tree.middles[near]:
            n_lanes = min(n_lanes, tree.middles[near] - begin)
        exits = _far_side(tree, near, begin)
        for m in range(exits[0], exits[1]):  # The lengths are symmetric. What the spare lanes read is never used.
            store(paths, m * LANES, load(tree.lengths, m * n + begin))
        _least_sums(paths, tree.distances, n, exits, far_leaves, crossed)
        for half in (tree.begins[far], tree.middles[far]), (tree.middles[far], tree.ends[far]):
            _least_sums(crossed, tree.lengths, n, _far_side(tree, far, half[0]), half, paths)
        for w in range(far_leaves[0], far_leaves[1]):
            if n_lanes == LANES:
                store(tree.lengths, w * n + begin, load(paths, w * LANES))
            else:
                for lane in range(n_lanes):
                    tree.lengths[w * n + begin + lane] = paths[w * LANES + lane]
        for lane in range(n_lanes):
            for w in range(far_leaves[0], far_leaves[1]):
                tree.lengths[(begin + lane) * n + w] = paths[w * LANES + lane]
        begin += n_lanes


@kernel
def _trace_back(tree: _Tree, children: Any, outer_leaves: Any, swapped: Any) -> None:
    """From the root down, finds where the best path crosses between the children of each cluster.

    ``outer_leaves[cluster]`` holds the first and the last leaf of its path, and is given for the root.
    """
    n = tree.n
    for row in range(n - 2, -1, -1):
        u = outer_leaves[2 * (n + row)]
        w = outer_leaves[2 * (n + row) + 1]
        swapped[row] = u >= tree.middles[n + row]
        first = children[2 * row + swapped[row]]
        second = children[2 * row + 1 - swapped[row]]
        exits = _far_side(tree, first, u)
        entries = _far_side(tree, second, w)
        least, best_m, best_k = np.inf, exits[0], entries[0]
        for m in range(exits[0], exits[1]):
            for k in range(entries[0], entries[1]):
                length = tree.lengths[u * n + m] + tree.distances[m * n + k] + tree.lengths[w * n + k]
                if length < least:
                    least, best_m, best_k = length, m, k
        outer_leaves[2 * first] = u
        outer_leaves[2 * first + 1] = best_m
        outer_leaves[2 * second] = best_k
        outer_leaves[2 * second + 1] = w
