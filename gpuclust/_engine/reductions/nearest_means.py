"""Each item's mean distance to its own group and to the nearest other, without a sum for every item and group.

With many groups, that table of sums costs more than the pairs do. One sweep can keep just the two means instead.

Under a norm, most groups need not be visited at all. By convexity, the mean distance to a group is at least the
distance to its centroid. So an item visits the group of its nearest other centroid, and then only those whose centroids
lie nearer than the mean that it found. A few items try this first, to tell whether it pays.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.caching import cached
from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.grouping import Grouping, Route
from gpuclust._engine.reductions.groups import table_seconds
from gpuclust._engine.reductions.nearest import raw_k_nearest
from gpuclust._engine.reductions.reducers import TERM_RAW, TERM_ROOT, GroupMeans
from gpuclust._engine.sweep.contract import OMIT_OWN
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import SquaredEuclidean
from gpuclust._engine.sweep.pairs import Pairs, between, inverse
from gpuclust._engine.sweep.sweep import Sweep, affordable_slices, tiling_for

N_PROBES = 256
"""About this many items try the centroids first. The figure is a guess."""
LIST_LENGTHS = 2 ** np.arange(2, 10)
"""The lists of nearest centroids have one of these lengths. An item whose list is too short visits every group."""
LISTING_COST = 1500
VISIT_COST = 2000
"""The ``pair_work`` of one place in a list, and of one visit to a group apart from its pairs: 30 and 40 ns."""
N_SWEEPS = 4
"""The probe, the own groups and the two rounds of visits each wait for their longest task."""
FIXED_SECONDS = 5e-3
"""What the centroids, the probe and the array steps take, however few the items."""


def nearest_means(
    items: Items, groups: Array, n_groups: int, weights: Array | None, route: Route | None
) -> tuple[Array, Array] | None:
    """Returns both float64 means, or None if ``group_sums`` is quicker. Every group has a positive weight.

    In the mean over its own group, an item counts with its weight at a distance of 0.
    """
    n = len(items)
    by_table = table_seconds(items, n_groups, route) - FIXED_SECONDS  # So small inputs keep the table.
    # At best, an item visits two groups of the mean size.
    may_bound = items.is_norm and FIXED_SECONDS + items.seconds_for(2 * n * n // n_groups) < by_table
    if items.is_callable or n_groups < 2 or not (may_bound or items.seconds_for(n * n) < by_table):
        return None
    means = _Means(Grouping(items.in_full(), groups, n_groups, weights))
    by_all_pairs = means.seconds_for(n * n)
    length = means.list_length(min(by_table, by_all_pairs)) if may_bound else None
    if length is not None:
        own, other = means.by_centroids(length)
    elif by_all_pairs < by_table:
        own, other = means.to_all(items.backend.np.arange(n))
    else:
        return None
    places = inverse(items, means.grouping.order)
    return items.rescale(own.take(places)), items.rescale(other.take(places))


class _Means:
    """Holds the items sorted by group. A *row* is a place in that order, and distances are not yet rescaled."""

    def __init__(self, grouping: Grouping) -> None:
        self.grouping = grouping
        self.backend = grouping.items.backend
        self.items = grouping.items.take(grouping.order)
        self.groups = grouping.groups.take(grouping.order)
        self.shares = grouping.weights.take(grouping.order) / grouping.totals.take(self.groups)
        self.bounds = self.backend.np.asarray(grouping.bounds.astype(np.int32))
        self.sizes = np.diff(grouping.bounds)

    def seconds_for(self, n_pairs: float) -> float:
        """Estimates the time of so many pairs.

        No group is split between tasks, so on a GPU the largest can keep a few warps busy while the others idle.
        """
        rows_in_flight = self.backend.tasks_in_flight * tiling_for(GroupMeans, self.items).group_size
        return self.items.seconds_for(int(n_pairs) + N_SWEEPS * rows_in_flight * int(self.sizes.max()))

    def list_length(self, seconds_to_beat: float) -> int | None:
        """Returns the length of list with which the probes promise the least time, or None if that is too long."""
        n, n_groups = len(self.items), len(self.sizes)
        own_pairs = float((self.sizes.astype(np.float64) ** 2).sum())
        if FIXED_SECONDS + self.seconds_for(own_pairs + n * self.sizes.min()) > seconds_to_beat:
            return None
        lengths = np.unique(np.minimum(LIST_LENGTHS, n_groups))
        probes = self.backend.np.arange(0, n, max(n // N_PROBES, 1))
        candidates, is_visited, _ = self._first_visit(probes, int(lengths[-1]))
        candidates, is_visited = map(self.backend.to_host, (candidates, is_visited))

        # Each of these has an entry for each length, and counts what the average probe would do with such a list.
        visits = 1 + is_visited.cumsum(axis=1).mean(axis=0)[lengths - 1]
        pairs = (is_visited * self.sizes[candidates]).cumsum(axis=1).mean(axis=0)[lengths - 1]
        share_too_short = is_visited[:, lengths - 1].mean(axis=0) * (lengths < n_groups)
        pairs += n * share_too_short + n_groups  # Making the list takes one pair for each centroid.
        work = lengths * LISTING_COST + visits * VISIT_COST
        seconds = [self.seconds_for(own_pairs + n * each) for each in pairs] + n * work * self.backend.seconds_per_work
        return int(lengths[seconds.argmin()]) if FIXED_SECONDS + seconds.min() < seconds_to_beat else None

    def by_centroids(self, length: int) -> tuple[Array, Array]:
        """Returns what ``to_all`` would for every row, from the groups of its ``length`` nearest centroids."""
        native = self.backend.np
        n = len(self.items)
        own = self.to_one(native.arange(n), self.groups)
        other = native.empty(n)
        is_unsure = native.zeros(n, bool)
        step = 32 * self.backend.block_length(length * (64 + 2 * self.items.n_features * self.items.dtype.itemsize))
        for begin in _progress.each(range(0, n, step), "rows"):
            rows = native.arange(begin, min(begin + step, n))
            candidates, is_visited, means = self._first_visit(rows, length)
            if length < len(self.sizes):  # If the last group of a list needs a visit, so may one that is not listed.
                is_unsure[rows] = is_visited[:, -1]
            visitors, slots = native.nonzero(is_visited & (means == np.inf))
            if len(visitors):
                means[visitors, slots] = self.to_one(rows.take(visitors), candidates[visitors, slots])
            other[rows] = native.where(candidates == self.groups.take(rows)[:, None], np.inf, means).min(axis=1)
        unsure = native.flatnonzero(is_unsure)
        if len(unsure):
            other[unsure] = self.to_all(unsure)[1]
        return own, other

    def _first_visit(self, rows: Array, length: int) -> tuple[Array, Array, Array]:
        """Visits the group of each row's nearest other centroid, and returns three (rows, length) arrays.

        They hold the groups of the nearest centroids, whether each is near enough to need a visit, and the means. A
        mean is inf where no visit has been made, and 0 at the row's own group.
        """
        native = self.backend.np
        some = self.items.take(rows)
        pairs = between(some, self.centroids)
        raws, candidates = map(pairs.restored, raw_k_nearest(pairs, length))
        is_own = candidates == self.groups.take(rows)[:, None]
        nearest_other = is_own[:, 0].astype(np.int64)  # It is second in the list if the row's own centroid is first.
        first = native.arange(len(rows)), nearest_other
        means = native.where(is_own, 0.0, np.inf)
        means[first] = found = self.to_one(rows, candidates[first])
        # Rounding moves a centroid near the row by less than this, in any norm.
        slack = np.finfo(some.dtype).eps * abs(some.data).sum(axis=1, dtype=np.float64)
        is_squared = isinstance(some.metric, SquaredEuclidean)
        reach = (native.sqrt(found) if is_squared and not some.root else found) + slack
        return candidates, raws < (reach * reach if is_squared else reach)[:, None], means

    @cached
    def centroids(self) -> Items:
        """The mean of each group. It is summed about a member, so that a distant origin costs no accuracy."""
        data = self.items.data
        members = data.take(self.bounds[:-1], axis=0).astype(np.float64)
        offsets = self.backend.group_totals(data, self.groups, len(members), self.shares, members, self.grouping.bounds)
        return dataclasses.replace(self.items, data=(members + offsets).astype(data.dtype))

    def to_one(self, rows: Array, targets: Array) -> Array:
        """Returns the mean distance from each row to the group that is its target."""
        native = self.backend.np
        order = native.argsort(targets.astype(np.min_scalar_type(len(self.sizes))), kind="stable")
        rows, targets = rows.take(order), targets.take(order)
        sweep = self._sweep(rows)
        first_groups, last_groups = targets.take(sweep.row_bounds[:-1]), targets.take(sweep.last_rows())
        sweep.windows = native.stack([self.bounds.take(first_groups), self.bounds.take(last_groups + 1)], axis=1)
        means = native.empty(len(rows))
        means[order] = self._run(sweep, targets).to_target[:, : len(rows)].sum(axis=0)
        return means

    def to_all(self, rows: Array) -> tuple[Array, Array]:
        """Returns the mean distance from each row to its own group, and the least to any other."""
        found = self._run(self._sweep(rows), self.groups.take(rows))
        return found.to_target[:, : len(rows)].sum(axis=0), found.to_others[:, : len(rows)].min(axis=0)

    def _sweep(self, rows: Array) -> Sweep:
        """Returns a sweep whose slices are whole groups."""
        pairs = Pairs(self.items.take(rows), self.items, OMIT_OWN, rows)
        sweep = Sweep(GroupMeans, pairs, max_slices=affordable_slices(len(rows)))
        bounds = self.grouping.bounds
        cuts = bounds[np.searchsorted(bounds, np.arange(0, len(self.items), sweep.slice_length))]
        sweep.column_bounds = sweep.upload(np.union1d(cuts, bounds[-1:]))
        return sweep

    def _run(self, sweep: Sweep, targets: Array) -> GroupMeans:
        ends = self.bounds[1:]
        reducer = GroupMeans(
            shares=sweep.padded(self.shares, sweep.dtype),
            ends=sweep.padded(ends.take(self.groups), np.int32),
            target_ends=sweep.padded(ends.take(targets), np.int32),
            to_target=sweep.per_slice(0, np.float64),
            to_others=sweep.per_slice(np.inf, np.float64),
            term=TERM_ROOT if self.items.root else TERM_RAW,
        )
        sweep.run(reducer)
        return reducer
