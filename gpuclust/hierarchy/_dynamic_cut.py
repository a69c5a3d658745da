"""The hybrid dynamic tree cut of Langfelder, Zhang and Horvath (Bioinformatics 24, 2008), without a distance matrix.

The first stage climbs the tree. A *branch* lists its rows in the order in which they joined, and the first few are its
*core*. Where two branches meet, one that is small, loose or close to the other is absorbed. If neither is, both become
clusters, and from there on the tree is a *fork* that holds them. Rows that join a fork later are *strays*. The second
stage gives each stray to the cluster of its fork that is nearest on average.

The constants are the defaults of the authors' R package, dynamicTreeCut, whose labels this one reproduces. The first
stage measures only cores, and the second is one pass over the pairs. Memory is O(n).
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpuclust._input import arrays_for, check_flag, check_integer, check_radius, public_call
from gpuclust._space import Space
from gpuclust._space.linkage import leaf_layout, subtree_heights
from gpuclust.hierarchy._reading import read_source, read_tree

SCATTER_SHARES = (0.64, 0.73, 0.82, 0.91, 0.95)
"""For ``deep_split`` from 0 to 4, the largest scatter of a core, as a share of the range of heights."""
GAP_SHARE = 0.75
"""The least gap above a core is this share of the range that the largest scatter leaves."""
FLOOR_QUANTILE = 0.05
"""The range of heights begins at this quantile of the merges."""
CEILING_SHARE = 0.99
"""By default, the range ends this share of the way from there to the highest merge."""
PAIRS_AT_ONCE = 2**18
"""Cores are measured in batches of about this many pairs, which take a few megabytes."""


@public_call
def dynamic_cut(
    Z: Any,
    X: Any,
    metric: str | Callable[..., Any] = "euclidean",
    *,
    min_size: int = 20,
    deep_split: int = 1,
    height: float | None = None,
    assign_strays: bool = True,
    n_jobs: int | None = None,
    **options: Any,
) -> Any:
    """Flat clusters that follow the shape of each branch, where no single height would suit them all.

    This is the hybrid method of Langfelder, Zhang and Horvath (2008). Its labels are those of ``cutreeDynamic`` in R's
    dynamicTreeCut, less one.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        A linkage matrix. Its heights are compared with mean distances, which suits average linkage best.
    X, metric, n_jobs, **options
        As in :func:`linkage`. Pass what the tree was built from.
    min_size : int
        The fewest rows in a cluster.
    deep_split : int from 0 to 4
        Higher values give more and smaller clusters. As in R, False stands for 0 and True for 3.
    height : float, optional
        No merge above this height is made. By default it is just below the top of the tree.
    assign_strays : bool
        Give each row that joins above the clusters to the nearest cluster beneath it. R calls this ``pamStage``.

    Returns
    -------
    int64 array of shape (n,)
        Labels from 0, by falling size, and -1 for a row in no cluster. They are on X's device.

    Examples
    --------
    >>> from gpuclust.hierarchy import dynamic_cut, linkage
    >>> X = [[0], [1], [2], [3], [30], [31], [32], [100]]
    >>> dynamic_cut(linkage(X, "average"), X, min_size=3).tolist()
    [0, 0, 0, 0, 1, 1, 1, -1]
    """
    check_integer("min_size", min_size, 1)
    check_flag("assign_strays", assign_strays)
    if isinstance(deep_split, bool | np.bool_):
        deep_split = 3 if deep_split else 0
    check_integer("deep_split", deep_split, 0, len(SCATTER_SHARES) - 1, "as in R")
    if height is not None:
        check_radius("height", height)
    with arrays_for(X, Z, n_jobs=n_jobs) as arrays:
        source = read_source(arrays, X, metric, options)
        children, heights = read_tree(arrays, Z, len(source))
        labels = np.full(len(source), -1)
        if len(heights):
            heights = subtree_heights(children, heights)  # This lifts the merges that lie lower than one below them.
            limits = _limits(heights, min_size, deep_split, height)
            if np.count_nonzero(heights <= limits.ceiling) >= min_size:
                labels = _labels(source.space(), children, heights, limits, assign_strays)
        return arrays.asarray(labels)


class _Limits(NamedTuple):
    """What a branch must satisfy to become a cluster."""

    min_size: int
    floor: float  # Branches that meet below this height always merge.
    ceiling: float  # No merge above this height is made.
    max_scatter: float  # The scatter of a core is the mean distance within it.
    min_gap: float  # The gap is how far above its core's scatter a branch meets another.

    def is_distinct(self, scatter: Any, height: Any) -> Any:
        return (scatter <= self.max_scatter) & (height - scatter >= self.min_gap)


def _limits(heights: np.ndarray, min_size: int, deep_split: int, height: float | None) -> _Limits:
    rising = np.sort(heights)
    floor = float(rising[max(round(len(rising) * FLOOR_QUANTILE), 1) - 1])
    top = float(rising[-1])
    ceiling = floor + CEILING_SHARE * (top - floor) if height is None else min(height, top)
    share = SCATTER_SHARES[deep_split]
    span = ceiling - floor
    return _Limits(min_size, floor, ceiling, max_scatter=floor + share * span, min_gap=(1 - share) * GAP_SHARE * span)


@dataclass
class _Branch:
    origin: int  # This is the merge that began it, which orders branches where they tie.
    rows: list[int]
    top: float  # This is the height at which it met another branch, or the ceiling until then.

    def core(self, min_size: int) -> list[int]:
        least = min_size / 2 + 1
        return self.rows[: int(least + math.sqrt(max(len(self.rows) - least, 0)))]


@dataclass
class _Findings:
    """What the climb has found."""

    fork_of_row: np.ndarray  # For a stray, this is the id in the tree of the fork that it joined. It is -1 otherwise.
    unabsorbed: list[_Branch] = field(default_factory=list)
    absorbed_unmeasured: list[_Branch] = field(default_factory=list)  # These were too small, or met too low.


def _labels(
    space: Space, children: np.ndarray, heights: np.ndarray, limits: _Limits, assign_strays: bool
) -> np.ndarray:
    starts, sizes = leaf_layout(children)
    found = _climb(space, children, heights, sizes.tolist(), limits)
    candidates = [branch for branch in found.unabsorbed if len(branch.rows) >= limits.min_size]
    candidates.sort(key=lambda branch: branch.origin)
    clusters = [
        branch
        for branch, scatter in zip(candidates, _scatters(space, candidates, limits.min_size), strict=True)
        if scatter < limits.max_scatter and branch.top - scatter > limits.min_gap
    ]
    labels = np.full(len(space), -1)
    for label, cluster in enumerate(clusters):
        labels[cluster.rows] = label
    (strays,) = np.nonzero(found.fork_of_row >= 0)
    if assign_strays and clusters and len(strays):
        forks = found.fork_of_row[strays]
        # In leaf order the rows of a fork are adjacent, so one row of a cluster tells whether the fork holds it.
        places = starts[[cluster.rows[0] for cluster in clusters]]
        spans = _Strays(strays, _parties(space, found, limits)[strays], starts[forks], starts[forks] + sizes[forks])
        labels[strays] = _nearest_clusters(space, labels, places, spans, limits.ceiling)
    by_size = np.argsort(-np.bincount(labels[labels >= 0]), kind="stable")
    return np.append(np.argsort(by_size), -1)[labels]


def _climb(space: Space, children: np.ndarray, heights: np.ndarray, sizes: list[int], limits: _Limits) -> _Findings:
    """Makes the merges up to the ceiling. A node that is neither a row nor in ``branches`` is a fork."""
    n = len(space)
    found = _Findings(fork_of_row=np.full(n, -1))
    branches: dict[int, _Branch] = {}

    def is_absorbed(node: int, height: float) -> bool:
        branch = branches.get(node)
        if branch is None:
            return False
        if len(branch.rows) < limits.min_size or height < limits.floor:
            found.absorbed_unmeasured.append(branch)
        elif limits.is_distinct(_scatters(space, [branch], limits.min_size)[0], height):
            return False
        branch.top = height
        return True

    def join(rows: list[int], host: int, node: int) -> None:
        if host in branches:
            branches[node] = branches.pop(host)
            branches[node].rows += rows
        else:
            found.fork_of_row[rows] = host

    for node, ((older, newer), height) in enumerate(zip(np.sort(children).tolist(), heights.tolist(), strict=True), n):
        if height > limits.ceiling:
            continue
        smaller, larger = (older, newer) if sizes[older] <= sizes[newer] else (newer, older)
        if newer < n:
            branches[node] = _Branch(node, [older, newer], limits.ceiling)
        elif older < n:
            join([older], newer, node)
        elif is_absorbed(smaller, height):
            join(branches.pop(smaller).rows, larger, node)
        elif is_absorbed(larger, height):
            join(branches.pop(larger).rows, smaller, node)
        else:
            for part in branches.keys() & {smaller, larger}:
                branches[part].top = height
                found.unabsorbed.append(branches.pop(part))
    found.unabsorbed += branches.values()
    return found


def _scatters(space: Space, branches: list[_Branch], min_size: int) -> np.ndarray:
    """Returns the mean distance within the core of each branch."""
    arrays = space.arrays
    cores = [branch.core(min_size) for branch in branches]
    of_size = defaultdict(list)
    for number, core in enumerate(cores):
        of_size[len(core)].append(number)
    scatters = np.empty(len(branches))
    for size, numbers in of_size.items():
        ends = np.nonzero(np.arange(size)[:, None] < np.arange(size))
        step = max(PAIRS_AT_ONCE // size**2, 1)
        for begin in range(0, len(numbers), step):
            batch = numbers[begin : begin + step]
            rows = np.array([cores[number] for number in batch])
            distances = arrays.to_host(space.paired(*(arrays.asarray(rows[:, end].ravel()) for end in ends)))
            scatters[batch] = distances.reshape(len(batch), -1).mean(axis=1, dtype=np.float64)
    return scatters


class _Strays(NamedTuple):
    rows: np.ndarray
    parties: np.ndarray  # Strays with the same number go to one cluster together.
    begins: np.ndarray  # The leaves of each stray's fork begin here,
    ends: np.ndarray  # and end here.


def _parties(space: Space, found: _Findings, limits: _Limits) -> np.ndarray:
    """Numbers each row. The strays of a branch that was distinct, though too small or too low, share one number."""
    parties = np.arange(len(space))
    branches = [branch for branch in found.absorbed_unmeasured if found.fork_of_row[branch.rows[0]] >= 0]
    branches.sort(key=lambda branch: branch.origin)  # Where one lies within another, the one that began later counts.
    for branch, scatter in zip(branches, _scatters(space, branches, limits.min_size), strict=True):
        if limits.is_distinct(scatter, branch.top):
            parties[branch.rows] = branch.origin
    return parties


def _nearest_clusters(
    space: Space, labels: np.ndarray, places: np.ndarray, strays: _Strays, ceiling: float
) -> np.ndarray:
    """Returns, for each stray, the cluster of its fork with the least mean distance to its party, or -1.

    That distance must be below the ceiling, or below the mean distance from the cluster's outermost row to the others.
    """
    arrays = space.arrays
    n_clusters = len(places)
    sizes = np.bincount(labels[labels >= 0])
    _, parties, party_sizes = np.unique(strays.parties, return_inverse=True, return_counts=True)
    nearest = np.full(len(strays.rows), -1)
    least = np.full(len(strays.rows), np.inf)
    groups = arrays.asarray(np.where(labels < 0, n_clusters, labels))
    for first, batch in space.group_sums(groups, n_clusters + 1, None):
        for cluster, sums in enumerate(arrays.to_host(batch)[: n_clusters - first], first):
            means = (np.bincount(parties, sums[strays.rows]) / party_sizes / sizes[cluster])[parties]
            is_nearer = (strays.begins <= places[cluster]) & (places[cluster] < strays.ends) & (means < least)
            reach = max(ceiling, sums[labels == cluster].max() / (sizes[cluster] - 1))
            least[is_nearer] = means[is_nearer]
            nearest[is_nearer] = np.where(means[is_nearer] < reach, cluster, -1)
    return nearest
