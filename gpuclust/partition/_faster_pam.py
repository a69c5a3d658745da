"""Searches that swap as soon as they find a swap: FasterPAM (Schubert and Rousseeuw 2021) and a randomized one.

Candidates are priced a block at a time, and again after each swap, so the result is that of visiting them one by one.
A sweep takes one pass over the pairs, and each swap O(n) more. Copies of a row are visited once.
"""

from __future__ import annotations

import numpy as np

from gpuclust import _progress
from gpuclust._space.kmedoids import swap_prices
from gpuclust.partition._pam import ROUNDING, Search

HOT_SWEEPS = 6
MAX_SWEEPS = 100
FIRST_TEMPERATURE = 0.05
"""The randomized search starts at this share of the mean cost of a cluster."""
BUSY = 1 / 16
"""Above this rate of swaps, pricing each candidate by itself costs less than updating a table after each swap."""


def faster_swap(search: Search, max_iter: float, rng: np.random.Generator) -> int:
    """Visits the rows in one random order, round and round, until none has helped for a whole round.

    Returns the number of sweeps begun.
    """
    order = rng.permutation(len(search.medoids))
    visitor = _Visitor(search)
    last_swap = len(order)
    n_iter = 0
    while n_iter < max_iter:
        n_iter += 1
        found = visitor.visit(order[:last_swap])
        if found is None:
            break
        later = visitor.visit(order[last_swap:])
        last_swap = found if later is None else last_swap + later
    return n_iter


def randomized_swap(search: Search, max_iter: float, rng: np.random.Generator) -> int:
    """Accepts a swap that adds E to the cost with probability exp(-E / T), halving T with each of the first sweeps.

    Then it returns to the best set seen and accepts only improvements. Returns the number of sweeps.
    """
    n = len(search.medoids)
    visitor = _Visitor(search)
    n_iter = 0
    while n_iter < min(HOT_SWEEPS, max_iter):
        temperature = FIRST_TEMPERATURE / search.k / 2**n_iter
        visitor.visit(rng.permutation(n), np.minimum(temperature * rng.standard_exponential(n), 1.0))
        n_iter += 1
    if search.rows != visitor.best_rows:
        search.reset(np.array(visitor.best_rows))
    while n_iter < min(MAX_SWEEPS, max_iter):
        n_iter += 1
        if visitor.visit(rng.permutation(n)) is None:
            break
    return n_iter


class _Visitor:
    """Offers items to a search in turn, and remembers the best set of medoids."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self.best_cost = search.medoids.cost
        self.best_rows = list(search.rows)
        self._length = search.medoids.table_length  # This many candidates are priced together.
        self._busy = False  # This tells whether the last block had swaps at more than the rate BUSY.

    def visit(self, items: np.ndarray, allowances: np.ndarray | None = None) -> int | None:
        """Swaps in each item that lowers the cost, or raises it by less than its allowance times the best cost.

        Returns the place of the last item that came in, or None.
        """
        medoids = self.search.medoids
        begin = 0
        last_swap = None
        allowances = np.full(len(items), -ROUNDING) if allowances is None else allowances
        with _progress.stage("candidates", lambda: begin, len(items)):
            while begin < len(items):
                block = slice(begin, begin + (medoids.batch_length if self._busy else self._length))
                swaps, n_visited = self._visit_block(items[block], allowances[block])
                last_swap = begin + swaps[-1] if swaps else last_swap
                # A long block spreads the cost of starting a table, but each swap has to update all of it.
                length = 2 * self._length if len(swaps) < 3 else self._length // 2
                self._length = min(max(length, medoids.table_length), len(medoids))
                self._busy = len(swaps) > BUSY * n_visited
                begin += n_visited
        return last_swap

    def _visit_block(self, items: np.ndarray, allowances: np.ndarray) -> tuple[list[int], int]:
        """Returns the places of the items that came in, and how many were visited. It stops if swaps get too many."""
        search = self.search
        medoids = search.medoids
        prices = swap_prices(medoids, items, table=not self._busy)
        if self._busy:
            medoids.fetch(items)
        swaps: list[int] = []
        while not search.is_perfect:
            limits = allowances * self.best_cost
            places = prices.below(limits)
            places = places[places > swaps[-1]] if swaps else places
            # The first candidate that a table lists is nearly always accepted.
            n_priced_first = 1 if prices.has_table else 1 + 2**13 // len(medoids)
            found = self._first_accepted(items, limits, places, n_priced_first)
            if found is None:
                break
            swaps.append(found)
            if medoids.cost < self.best_cost * (1 - ROUNDING):
                self.best_cost = medoids.cost
                self.best_rows = list(search.rows)
            if prices.has_table and len(swaps) > 3 + BUSY * found:
                return swaps, found + 1
        return swaps, len(items)

    def _first_accepted(self, items: np.ndarray, limits: np.ndarray, places: np.ndarray, count: int) -> int | None:
        """Makes the first swap that keeps to its limit, pricing ``count`` candidates at first and then ever more."""
        search = self.search
        while len(places):
            batch = places[:count]
            changes = search.medoids.changes(items[batch], swap=True)
            accepted = changes.min(axis=1) < limits[batch]
            if accepted.any():
                first = accepted.argmax()
                search.swap_in(items[batch[first]], search.ties(changes[first]))
                return int(batch[first])
            places = places[count:]
            count *= 2
        return None
