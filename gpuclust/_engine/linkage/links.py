"""The ``links`` reduction: the largest or the mean distance between the members of clusters, under any metric.

A link from one cluster to another is summed over the first one's members, and then over the second one's. Its bits can
depend on that direction, but on nothing else: not on the batch, the budget, the processor or the device.
"""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.linkage.reducers import (
    END_OF_RUN,
    LINK_LARGEST,
    LINK_ROOT,
    LINK_SQUARE,
    NO_MARK,
    RUN_LENGTH,
    Links,
    LinkTotals,
)
from gpuclust._engine.linkage.steps import steps_for
from gpuclust._engine.reductions.reducers import Distances
from gpuclust._engine.sweep.contract import OMIT_LOWER, WIDEST_VECTOR
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs
from gpuclust._engine.sweep.remote import even_bounds, fill_lines
from gpuclust._engine.sweep.sweep import Sweep, tiling_for

N_BANDS, LEAST_BAND = 8, 256
"""A triangle is filled in bands of lines, so that little beyond its diagonal is computed. The figures are guesses."""
LEAST_WORK_BYTES = 2**21
"""Sweeps get this much work space whatever the budget. With 8 kB, 5,000 rows spent 40 s on starting tiny sweeps."""


class Members(NamedTuple):
    """Items sorted by cluster."""

    items: Items
    shares: Array  # These are in the working precision, and total one in each cluster.
    bounds: np.ndarray  # This says, on the host, where each cluster starts.

    @property
    def n_clusters(self) -> int:
        return len(self.bounds) - 1

    def of(self, clusters: np.ndarray) -> Members:
        """Returns a copy of some clusters, which are given on the host."""
        sizes = np.diff(self.bounds)[clusters]
        bounds = np.append(0, np.cumsum(sizes))
        places = np.repeat(self.bounds[clusters] - bounds[:-1], sizes) + np.arange(bounds[-1])
        places = self.items.backend.np.asarray(places)
        return Members(self.items.take(places), self.shares[places], bounds)

    def between(self, first: int, end: int) -> Members:
        """Returns a view of a run of clusters."""
        rows = slice(self.bounds[first], self.bounds[end])
        items = dataclasses.replace(self.items, data=self.items.data[rows])
        return Members(items, self.shares[rows], self.bounds[first : end + 1] - self.bounds[first])


def lower_triangle(members: Members, link: int, width: int) -> Array:
    """Returns ``[cluster][width]``, with the links from each cluster to those before it."""
    items = members.items
    table = items.backend.np.zeros((members.n_clusters, width), items.dtype)
    if members.n_clusters == len(items) and not items.is_callable:
        _fill_from_items(table, items, link)
        return table

    def fill(begin: int, end: int, lines: Array) -> None:
        _fill(lines, members.between(begin, end), members.between(0, end), link)

    step = min(_batch_length(items), max(LEAST_BAND, members.n_clusters // N_BANDS))
    seconds = items.seconds_for(len(items) ** 2 // 2)
    fill_lines(items.backend, fill, even_bounds(len(table), step), table, seconds=seconds, what="links")
    return table


def whole_lines(members: Members, clusters: np.ndarray, link: int, width: int) -> Array:
    """Returns the links between some clusters and all others, with the bits that ``lower_triangle`` gives them."""
    items = members.items
    native = items.backend.np
    n_clusters = members.n_clusters
    order = np.argsort(clusters)
    rising = clusters[order]

    def fill(begin: int, end: int, lines: Array) -> None:
        band = members.of(rising[begin:end])
        lowest, highest = int(rising[begin]), int(rising[end - 1])
        _fill(lines, band, members.between(0, highest + 1), link)
        from_later = native.empty((n_clusters - lowest, end - begin), items.dtype)
        _fill(from_later, members.between(lowest, n_clusters), band, link)
        is_later = native.arange(lowest, n_clusters) > native.asarray(rising[begin:end, None])
        native.copyto(lines[:, lowest:n_clusters], from_later.T, where=is_later)

    table = native.zeros((len(clusters), width), items.dtype)
    step = min(_batch_length(items), max(WIDEST_VECTOR, len(clusters) // N_BANDS))
    seconds = items.seconds_for(int(np.diff(members.bounds)[clusters].sum()) * len(items))
    fill_lines(items.backend, fill, even_bounds(len(table), step), table, seconds=seconds, what="links")
    return table.take(native.asarray(np.argsort(order)), axis=0)


def nearest_by_links(members: Members, clusters: np.ndarray, link: int) -> tuple[Array, Array]:
    """Returns, for some clusters, the lowest link to another one, and which that is. Ties go to the lower number."""
    items = members.items
    native = items.backend.np

    def fill(begin: int, end: int, costs: Array, nearest: Array) -> None:
        batch = clusters[begin:end]
        block = native.empty((len(batch), members.n_clusters), items.dtype)
        _fill(block, members.of(batch), members, link)
        steps_for(items.backend).lowest_links(block, native.asarray(batch), costs, nearest)

    affordable_lines = max(items.backend.budget() // 4, LEAST_WORK_BYTES) // (members.n_clusters * items.dtype.itemsize)
    step = min(_batch_length(items), max(affordable_lines, 1))
    costs = native.empty(len(clusters))
    nearest = native.empty(len(clusters), np.int64)
    seconds = items.seconds_for(int(np.diff(members.bounds)[clusters].sum()) * len(items))
    fill_lines(items.backend, fill, even_bounds(len(clusters), step), costs, nearest, seconds=seconds, what="links")
    return costs, nearest


def _work_entries(items: Items) -> int:
    """Returns how many links from single rows to clusters may be held at once."""
    room = min(2 * items.backend.block_bytes, items.backend.budget() // 8)
    return max(room, LEAST_WORK_BYTES) // items.dtype.itemsize


def _batch_length(items: Items) -> int:
    """Returns a number of clusters that repays packing the rows for them, and leaves room for many rows at once."""
    return math.isqrt(_work_entries(items)) // 4


def _fill_from_items(table: Array, items: Items, link: int) -> None:
    """Between single items a link is a distance, which a sweep writes in place."""
    backend = items.backend
    n, width = table.shape
    padded = items.take(backend.np.minimum(backend.np.arange(width), n - 1))
    Sweep(Distances, Pairs(padded, items, OMIT_LOWER)).run(Distances(table, 1.0, 1.0, root=int(link == LINK_ROOT)))
    if link == LINK_SQUARE:
        step = backend.block_length(table[0].nbytes)
        blocks = [table[first : first + step, : first + step] for first in range(0, n, step)]
        backend.map(lambda block: backend.np.square(block, out=block), blocks)


def _marks(bounds: np.ndarray, link: int, padding: int) -> np.ndarray:
    marks = np.full(bounds[-1] + padding, NO_MARK, np.int32)
    sizes = np.diff(bounds)
    if link != LINK_LARGEST:
        for cluster in np.flatnonzero(sizes > RUN_LENGTH):
            marks[bounds[cluster] + RUN_LENGTH - 1 : bounds[cluster + 1] : RUN_LENGTH] = END_OF_RUN
    marks[bounds[1:] - 1] = np.arange(len(sizes))
    return marks


def _fill(out: Array, sources: Members, targets: Members, link: int) -> None:
    """Sets ``out[g, h]`` to the link from cluster g of the sources to cluster h of the targets.

    A sweep finds the links from the sources to single rows of the targets, and a second step folds those by cluster.
    """
    items = targets.items
    native = items.backend.np
    n_lines = sources.n_clusters
    padding = 2 * tiling_for(Links, items).group_size
    marks = native.asarray(_marks(sources.bounds, link, padding))
    shares = native.zeros(len(marks), items.dtype)
    shares[:-padding] = sources.shares
    target_bounds = native.asarray(targets.bounds)
    begun, unfinished = native.empty((2, n_lines))
    step = max(_work_entries(items) // n_lines // WIDEST_VECTOR, 1) * WIDEST_VECTOR
    for begin in range(0, len(items), step):
        end = min(begin + step, len(items))
        sweep = Sweep(Links, Pairs(dataclasses.replace(items, data=items.data[begin:end]), sources.items))
        first_in_slices = np.searchsorted(sources.bounds, np.arange(0, sweep.n_columns, sweep.slice_length))
        sweep.column_bounds = sweep.upload(np.append(sources.bounds[first_in_slices], sweep.n_columns))
        links = native.empty((n_lines, sweep.stride), items.dtype)
        sweep.run(Links(shares, marks, links, link))
        first_cluster, last_cluster = (np.searchsorted(targets.bounds, [begin, end - 1], side="right") - 1).tolist()
        totals = LinkTotals(
            links=links,
            shares=targets.shares,
            bounds=target_bounds,
            table=out,
            begun=begun,
            unfinished=unfinished,
            stride=sweep.stride,
            width=out.shape[1],
            begin=begin,
            end=end,
            first_cluster=first_cluster,
            n_clusters=last_cluster + 1 - first_cluster,
            n_lines=n_lines,
            takes_largest=int(link == LINK_LARGEST),
        )
        steps_for(items.backend).total_links(totals)
        begun, unfinished = unfinished, begun
