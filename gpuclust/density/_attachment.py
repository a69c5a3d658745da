"""Where a row that took no part in a fit would hang in it: the fitted row that reaches it most cheaply."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust._space import Space
from gpuclust._space.density import batches

FIRST_LIST = 64
"""With weights, a few rows may hold all of ``min_samples``, so the first search lists no more than this. A guess."""


class Attachment(NamedTuple):
    """Host vectors with an entry for each row. A copy of a fitted row is anchored at that row, with a reach of 0."""

    nearest: np.ndarray  # The nearest fitted row, or -1 if all are infinitely far.
    anchors: np.ndarray  # The fitted row with the least reach, and of those the nearest; or -1 if none reaches it.
    reach: np.ndarray  # That reach, or inf.

    @classmethod
    def unreached(cls, n: int) -> Attachment:
        return cls(np.full(n, -1), np.full(n, -1), np.full(n, np.inf))

    @classmethod
    def of_fitted(cls, n: int) -> Attachment:
        return cls(np.arange(n), np.arange(n), np.zeros(n))

    def put(self, rows: np.ndarray, other: Attachment) -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine[rows] = theirs


class Reach(NamedTuple):
    """A fitted row reaches a new one at the largest of their two core distances and their distance over ``alpha``.

    The new row's core distance is the radius that holds ``min_samples`` fitted rows. So a fitted row gets its own.
    """

    cores: np.ndarray  # Of the fitted rows.
    weights: np.ndarray | None = None
    min_samples: int = 1
    alpha: float = 1.0
    limit: float = math.inf  # A longer reach is none.


def attach(rows: Space, fitted: Space, rule: Reach) -> Attachment:
    """Finds the exact least reach. A row lists ever more neighbours, until no unlisted one could do better."""
    arrays = rows.arrays
    found = Attachment.unreached(len(rows))
    open_rows = np.arange(len(rows))
    k = max(2 * rule.min_samples, 4) if rule.weights is None else min(2 * rule.min_samples + 2, FIRST_LIST)
    while len(open_rows):
        k = min(k, len(fitted))
        still_open = []
        for batch in batches(arrays, len(open_rows), 64 * k, "new rows"):
            some = open_rows[batch]
            lists = rows.take(arrays.asarray(some)).neighbor_lists(fitted, k)
            best, is_final = _best_listed(fitted, *lists, rule)
            found.put(some, best)
            still_open.append(some[~is_final])
        open_rows = np.concatenate(still_open)
        k *= 4
    return found


def _best_listed(fitted: Space, distances: Any, neighbors: Any, rule: Reach) -> tuple[Attachment, np.ndarray]:
    """Returns the best anchor in each sorted list, and whether it is the best of all."""
    arrays, xp = fitted.arrays, fitted.xp
    n, k = distances.shape
    is_complete = xp.isinf(distances[:, -1]) | (k == len(fitted))
    own_cores = _core_distances(fitted, distances, neighbors, is_complete, rule)
    scaled = distances / rule.alpha
    reaches = xp.maximum(xp.maximum(scaled, arrays.take(arrays.asarray(rule.cores), neighbors)), own_cores[:, None])
    slots = arrays.arange(0, n) * k + xp.argmin(reaches, axis=1)
    anchors, reach = (xp.take(xp.reshape(table, (-1,)), slots) for table in (neighbors, reaches))

    is_copy = distances[:, 0] == 0
    unlisted = xp.maximum(scaled[:, -1], own_cores)  # No other row reaches it for less, once its core is known.
    is_final = is_complete | is_copy | (scaled[:, -1] > rule.limit) | (xp.isfinite(reach) & (reach <= unlisted))
    is_reached = xp.isfinite(reach) & (reach <= rule.limit)
    anchors = xp.where(is_copy, neighbors[:, 0], xp.where(is_reached, anchors, -1))
    reach = xp.where(is_copy, 0.0, xp.where(is_reached, reach, math.inf))
    return Attachment(*map(arrays.to_host, (neighbors[:, 0], anchors, reach))), arrays.to_host(is_final)


def _core_distances(fitted: Space, distances: Any, neighbors: Any, is_complete: Any, rule: Reach) -> Any:
    """Returns inf where a list is too short.

    A graph may store just ``min_samples - 1`` neighbours of a row. That is enough in a fit, and so also here.
    """
    arrays, xp = fitted.arrays, fitted.xp
    gains = xp.astype(neighbors >= 0, xp.int64)
    if rule.weights is not None:
        gains = gains * arrays.take(arrays.asarray(rule.weights), neighbors)
    totals = xp.cumulative_sum(gains, axis=1)
    is_one_short = is_complete & (totals[:, -1] == rule.min_samples - 1)
    needed = rule.min_samples - xp.astype(is_one_short, xp.int64)
    return xp.min(xp.where(totals >= needed[:, None], distances, math.inf), axis=1)
