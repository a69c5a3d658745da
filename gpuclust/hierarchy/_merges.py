"""What every way to build a tree shares: copies of a row, and rows without weight, are set aside and joined first."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclust._input import Source, check_choice
from gpuclust._space import Space
from gpuclust.hierarchy._merging import merge_all

CENTRE_METHODS = ("ward", "centroid", "median")
METHODS = ("single", "complete", "average", "weighted", *CENTRE_METHODS)

Builder = Callable[[Space, Any], tuple[np.ndarray, np.ndarray, np.ndarray]]
"""From a space of two items or more, and their positive weights or None, the fields of ``Merges``."""


class Merges(NamedTuple):
    """Host vectors in the order of the linkage matrix: any one row of either cluster, and the height."""

    first: np.ndarray
    second: np.ndarray
    heights: np.ndarray

    def among_all(self, rows: np.ndarray, leaders: np.ndarray, followers: np.ndarray) -> Merges:
        """These merges, which were among ``rows``, after each of the other rows has joined its leader at height 0."""
        return Merges(
            np.concatenate([leaders, rows.take(self.first)]),
            np.concatenate([followers, rows.take(self.second)]),
            np.concatenate([np.zeros(len(followers)), self.heights]),
        )


def builder_for(name: str, method: Any, source: Source) -> Builder:
    """Checks the parameter ``name``, whose value is ``method``."""
    check_choice(name, method, METHODS)
    if method in CENTRE_METHODS and source.metric not in ("euclidean", "precomputed"):
        raise ValueError(
            f"{name}={method!r} needs Euclidean distances; got metric={source.metric!r}. "
            f"Pass {name}='average' or 'complete', which take any metric."
        )
    return _single if method == "single" else lambda space, weights: merge_all(space, method, weights)


def _single(space: Space, weights: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lower, higher, lengths = map(space.arrays.to_host, space.unscaled().spanning_tree())
    return lower, higher, space.items.rescale(lengths.astype(np.float64))


def weighted_rows(source: Source, weights: Any) -> Any:
    """The rows of positive weight, or None if all are."""
    xp = source.arrays.xp
    return None if weights is None or bool(xp.all(weights > 0)) else xp.nonzero(weights)[0]


def all_merges(source: Source, weights: Any, build: Builder, *, collapse: bool = True) -> Merges:
    """A row of weight 0 joins the nearest weighted row at height 0, before anything else happens."""
    arrays, kept = source.arrays, weighted_rows(source, weights)
    kept_weights = weights if kept is None else arrays.take(weights, kept)
    space = source.space(kept, kept_weights)
    merges = _of_distinct(space, kept_weights, build) if collapse else _built(space, kept_weights, build)
    if kept is None:
        return merges
    whole, (dropped,) = source.space(), arrays.xp.nonzero(weights == 0)
    leaders = arrays.take(kept, whole.take(dropped).nearest(whole.take(kept))[1])
    return merges.among_all(*map(arrays.to_host, (kept, leaders, dropped)))


def _of_distinct(space: Space, weights: Any, build: Builder) -> Merges:
    if (found := space.distinct()) is None:
        return _built(space, weights, build)
    arrays, (firsts, places) = space.arrays, found
    merges = _built(space.take(firsts), arrays.group_sizes(places, firsts.shape[0], weights), build)
    leaders = arrays.take(firsts, places)
    (copies,) = space.xp.nonzero(leaders != arrays.arange(0, len(space)))
    return merges.among_all(*map(arrays.to_host, (firsts, arrays.take(leaders, copies), copies)))


def _built(space: Space, weights: Any, build: Builder) -> Merges:
    if len(space) == 1:
        return Merges(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    return Merges(*build(space, weights))


def coefficient(merges: Merges, weights: np.ndarray | None) -> float:
    """The mean over the rows of 1 - (the height at which the row first joins) / (the greatest height), or NaN."""
    n, top = len(merges.heights) + 1, float(merges.heights.max(initial=0))
    if top == 0:
        return math.nan
    start = 0 if weights is None else n - np.count_nonzero(weights)  # rows without weight join first, and do not count
    joins, steps = np.full(n, n - 2), np.arange(start, n - 1)
    for rows in merges[:2]:  # a merge cannot name a row that is still alone without joining it
        np.minimum.at(joins, rows[start:], steps)
    shares = merges.heights.take(joins).astype(np.float64) / top
    if weights is None:
        return 1 - float(shares.mean())
    alone = np.minimum(weights, np.maximum(2 - weights, 0))  # two copies join at 0, and fractions lie in between
    return 1 - float((shares * alone).sum() / weights.sum())
