"""Partitioning Around Medoids (Kaufman and Rousseeuw 1990), with the tie rules of R's ``cluster::pam``.

BUILD and SWAP together take a handful of passes over the pairs, whatever k is, and O(n k) memory. Changes in cost
that differ by less than ``ROUNDING`` times the cost count as ties.
"""

from __future__ import annotations

import math
from contextlib import AbstractContextManager

import numpy as np

from gpuclust import _progress
from gpuclust._input.weighted_rows import DistinctRows
from gpuclust._space import Space
from gpuclust._space.kmedoids import best_steps

ROUNDING = 1e-12


class Search:
    """Medoids among the distinct items of a space, each of which carries the weight of all its copies.

    ``rows`` names the copy that each slot stands for, since the tie rules speak of rows. Everything is on the host.
    """

    def __init__(self, space: Space, k: int, weights: np.ndarray | None) -> None:
        distinct = DistinctRows.of(space, None)
        rows = np.arange(len(space))
        self.item_of = self.first_copy = self.last_copy = rows
        if distinct.has_copies:
            self.item_of = space.arrays.to_host(distinct.positions)
            self.first_copy = space.arrays.to_host(distinct.firsts)
            self.last_copy = np.zeros_like(self.first_copy)
            np.maximum.at(self.last_copy, self.item_of, rows)
        self.k = k
        self.rows: list[int] = []
        item_weights = np.bincount(self.item_of, weights).astype(np.float64)  # The host adds them in row order.
        self.medoids = distinct.space.medoids(k, item_weights, ROUNDING)

    @property
    def is_perfect(self) -> bool:
        return bool(self.rows) and self.medoids.cost == 0

    def choosing(self) -> AbstractContextManager[None]:
        return _progress.stage("medoids", lambda: len(self.rows), self.k)

    def put(self, slot: int, row: int) -> None:
        self.medoids.put(slot, int(self.item_of[row]))
        self.rows[slot : slot + 1] = [int(row)]

    def reset(self, rows: np.ndarray) -> None:
        self.medoids.reset(self.item_of[rows])
        self.rows = rows.tolist()

    def fill(self) -> None:
        """Once the cost is 0 all rows tie, and the highest take the free slots."""
        spare = np.setdiff1d(np.arange(len(self.item_of) - self.k, len(self.item_of)), self.rows)[::-1]
        self.rows += spare[: self.k - len(self.rows)].tolist()

    def ties(self, changes: np.ndarray) -> np.ndarray:
        """Marks which of these changes are the lowest, to within rounding."""
        lowest = changes.min()
        return changes <= lowest + ROUNDING * max(self.medoids.cost, lowest)

    def swap_in(self, item: int, tied_slots: np.ndarray) -> None:
        """The lowest of the tied medoids makes way for the item."""
        self.put(min(np.flatnonzero(tied_slots).tolist(), key=self.rows.__getitem__), self.first_copy[item])


def build(search: Search) -> None:
    """Adds, k times, the row that leaves the lowest cost; ties take the highest row."""
    medoids = search.medoids
    additions = best_steps(medoids, swap=False)
    with search.choosing():
        while len(search.rows) < search.k and not search.is_perfect:
            candidates = additions.shortlist()
            tied = candidates[search.ties(medoids.changes(candidates, swap=False)[:, 0])]
            search.put(len(search.rows), search.last_copy[tied].max())


def seed(search: Search, rng: np.random.Generator) -> None:
    """k-medoids++, after Arthur and Vassilvitskii (2007): draws a few rows by what they cost, and adds the best."""
    medoids = search.medoids
    n_trials = 2 + int(math.log(search.k))
    with search.choosing():
        while len(search.rows) < search.k and not search.is_perfect:
            ends = np.cumsum(medoids.weights * medoids.assignment.nearest if search.rows else medoids.weights)
            candidates = np.searchsorted(ends, (1 - rng.random(n_trials if search.rows else 1)) * ends[-1])
            best = candidates[medoids.changes(candidates, swap=False).argmin()]
            search.put(len(search.rows), search.first_copy[best])


def swap(search: Search, max_iter: float) -> int:
    """Makes the best exchange until none helps; ties take the lowest incoming row, then the lowest outgoing one.

    Returns the number of searches for an exchange.
    """
    medoids = search.medoids
    swaps = best_steps(medoids, swap=True)
    n_iter = 0
    with _progress.stage("swaps", lambda: n_iter):
        while n_iter < max_iter:
            n_iter += 1
            if search.is_perfect:
                break
            candidates = swaps.shortlist()
            changes = medoids.changes(candidates, swap=True)
            helpful = changes < -ROUNDING * medoids.cost
            if not helpful.any():
                break
            tied = search.ties(changes) & helpful
            best = tied.any(axis=1).argmax()
            search.swap_in(candidates[best], tied[best])
    return n_iter
