"""What every way to build a tree shares: copies of a row, and rows without weight, are set aside and joined first."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._input import Source, check_choice
from gpuclust._input.weighted_rows import DistinctRows, WeightedRows
from gpuclust._space import Space
from gpuclust._space.linkage import Merges

CENTRE_METHODS = ("ward", "centroid", "median")
METHODS = ("single", "complete", "average", "weighted", *CENTRE_METHODS)

Builder = Callable[[Space, Any], Merges]
"""Builds the tree of a space of two items or more, given their positive weights or None."""


def builder_for(name: str, method: Any, source: Source) -> Builder:
    """Checks the parameter ``name``, whose value is ``method``."""
    check_choice(name, method, METHODS)
    if method in CENTRE_METHODS and source.metric not in ("euclidean", "precomputed"):
        raise ValueError(
            f"{name}={method!r} needs Euclidean distances; got metric={source.metric!r}. "
            f"Pass {name}='average' or 'complete', which take any metric."
        )
    if method == "single":
        return _single_linkage
    return lambda space, weights: space.agglomerate(method, weights)


def _single_linkage(space: Space, weights: Any) -> Merges:
    lower, higher, lengths = map(space.arrays.to_host, space.unscaled().spanning_tree())
    return Merges(lower, higher, space.rescale(lengths.astype(np.float64)))


def all_merges(source: Source, weights: Any, build: Builder, *, collapse: bool = True) -> Merges:
    """Builds the tree of all rows. A row of weight 0 joins the nearest kept row at height 0, before any other merge."""
    rows = WeightedRows.of(source.arrays, len(source), weights)
    space = rows.space(source)
    merges = _merges_of_distinct(space, rows.weights, build) if collapse else _built(space, rows.weights, build)
    if rows.kept is None:
        return merges
    leaders = rows.original(rows.nearest_kept(source)[1])
    return _after_followers(merges, *map(source.arrays.to_host, (rows.kept, leaders, rows.dropped())))


def _merges_of_distinct(space: Space, weights: Any, build: Builder) -> Merges:
    distinct = DistinctRows.of(space, weights)
    merges = _built(distinct.space, distinct.weights, build)
    if not distinct.has_copies:
        return merges
    copies, originals = distinct.later_copies()
    return _after_followers(merges, *map(space.arrays.to_host, (distinct.firsts, originals, copies)))


def _built(space: Space, weights: Any, build: Builder) -> Merges:
    if len(space) == 1:
        return Merges(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    return build(space, weights)


def _after_followers(merges: Merges, rows: np.ndarray, leaders: np.ndarray, followers: np.ndarray) -> Merges:
    """Joins each follower to its leader at height 0, and then makes these merges, which were among ``rows``."""
    return Merges(
        np.concatenate([leaders, rows.take(merges.first)]),
        np.concatenate([followers, rows.take(merges.second)]),
        np.concatenate([np.zeros(len(followers)), merges.heights]),
    )


def coefficient(merges: Merges, weights: np.ndarray | None) -> float:
    """Returns the mean over the rows of 1 - (the height at which the row first joins) / (the greatest height)."""
    n = len(merges.heights) + 1
    top = float(merges.heights.max(initial=0))
    if top == 0:
        return math.nan
    n_dropped = 0 if weights is None else n - np.count_nonzero(weights)  # Their merges come first, and do not count.
    first_joins = np.full(n, n - 2)
    for rows in merges.first, merges.second:  # A merge cannot name a row that is still alone without joining it.
        np.minimum.at(first_joins, rows[n_dropped:], np.arange(n_dropped, n - 1))
    shares = merges.heights.take(first_joins).astype(np.float64) / top
    if weights is None:
        return 1 - float(shares.mean())
    # A row of weight 2 or more joins its own copy at height 0. A weight between 1 and 2 counts as partly so.
    weights_alone = np.minimum(weights, np.maximum(2 - weights, 0))
    return 1 - float((shares * weights_alone).sum() / weights.sum())
