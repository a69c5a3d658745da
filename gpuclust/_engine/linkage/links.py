"""The ``links`` reduction: the largest or the mean distance between the members of clusters, under any metric."""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.linkage.clusters import LINK_LARGEST, LINK_ROOT, LINK_SQUARE, Links, LinkTotals
from gpuclust._engine.linkage.steps import merge_steps
from gpuclust._engine.reductions.reducers import Distances
from gpuclust._engine.sweep.contract import OMIT_LOWER
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs
from gpuclust._engine.sweep.remote import even_bounds, fill_lines
from gpuclust._engine.sweep.sweep import Sweep, tiling_for


class Members(NamedTuple):
    """Items sorted by cluster."""

    items: Items
    shares: Array  # in the working precision; they total one in each cluster
    bounds: np.ndarray  # on the host: where each cluster starts

    def of(self, clusters: np.ndarray) -> Members:
        """Those of some clusters, given on the host."""
        sizes = np.diff(self.bounds)[clusters]
        bounds = np.append(0, np.cumsum(sizes))
        places = np.repeat(self.bounds[clusters] - bounds[:-1], sizes) + np.arange(bounds[-1])
        places = self.items.backend.np.asarray(places)
        return Members(self.items.take(places), self.shares[places], bounds)


def link_table(members: Members, link: int, first_line: int, width: int) -> Array:
    """``[cluster - first_line][width]``: the links from each cluster to those before it."""
    n_clusters, backend = len(members.bounds) - 1, members.items.backend
    table = backend.np.zeros((n_clusters - first_line, width), members.items.dtype)
    if first_line == 0 and n_clusters == len(members.items) and not members.items.is_callable:
        _fill_from_items(table, members.items, link)
        return table
    bounds = backend.np.asarray(members.bounds)
    step = min(_batch_length(members.items), max(256, n_clusters // 8))  # so that little above the diagonal is computed

    def fill(begin: int, end: int, lines: Array) -> None:
        _fill(lines, members.of(first_line + np.arange(begin, end)), members, bounds, first_line + end, link)

    seconds = members.items.seconds_for((len(members.items) ** 2 - int(members.bounds[first_line]) ** 2) // 2)
    fill_lines(backend, fill, even_bounds(len(table), step), table, seconds=seconds, what="links")
    return table


def nearest_by_links(members: Members, clusters: np.ndarray, link: int) -> tuple[Array, Array]:
    """For some clusters: the lowest link to another one, and which; ties go to the lower number."""
    n_clusters, items, xp = len(members.bounds) - 1, members.items, members.items.backend.np
    bounds = xp.asarray(members.bounds)
    step = min(_batch_length(items), max(1, items.backend.budget() // (4 * n_clusters * items.dtype.itemsize)))

    def fill(begin: int, end: int, costs: Array, found: Array) -> None:
        batch = clusters[begin:end]
        block, lines = xp.empty((len(batch), n_clusters), items.dtype), xp.arange(len(batch))
        _fill(block, members.of(batch), members, bounds, n_clusters, link)
        block[lines, xp.asarray(batch)] = np.inf
        found[:] = block.argmin(axis=1)
        costs[:] = block[lines, found]

    results = xp.empty(len(clusters), items.dtype), xp.empty(len(clusters), np.int64)
    seconds = items.seconds_for(int(np.diff(members.bounds)[clusters].sum()) * len(items))
    fill_lines(items.backend, fill, even_bounds(len(clusters), step), *results, seconds=seconds, what="links")
    return results


def _work_entries(items: Items) -> int:
    return min(2 * items.backend.block_bytes, items.backend.budget() // 8) // items.dtype.itemsize


def _batch_length(items: Items) -> int:
    """Enough clusters to repay packing the rows for them."""
    return math.isqrt(_work_entries(items)) // 4


def _fill_from_items(table: Array, items: Items, link: int) -> None:
    """Between single items a link is a distance, which a sweep writes in place."""
    backend, (n, width) = items.backend, table.shape
    padded = items.take(backend.np.minimum(backend.np.arange(width), n - 1))
    Sweep(Distances, Pairs(padded, items, OMIT_LOWER)).run(Distances(table, 1.0, 1.0, root=int(link == LINK_ROOT)))
    if link == LINK_SQUARE:
        step = backend.block_length(table[0].nbytes)
        blocks = [table[first : first + step, : first + step] for first in range(0, n, step)]
        backend.map(lambda block: backend.np.square(block, out=block), blocks)


def _fill(out: Array, batch: Members, members: Members, bounds: Array, n_clusters: int, link: int) -> None:
    """``out[g, h]``: the link from cluster g of the batch to h of the first ``n_clusters`` of the members."""
    items, backend, n_lines = members.items, members.items.backend, len(batch.bounds) - 1
    padding = 2 * tiling_for(Links, items).group_size
    closes = np.full(len(batch.items) + padding, -1, np.int32)
    closes[batch.bounds[1:] - 1] = np.arange(n_lines)
    closes, shares = backend.np.asarray(closes), backend.np.append(batch.shares, backend.np.zeros(padding, items.dtype))
    n_rows, step = int(members.bounds[n_clusters]), _work_entries(items) // n_lines
    for begin in range(0, n_rows, step):
        end = min(begin + step, n_rows)
        sweep = Sweep(Links, Pairs(dataclasses.replace(items, data=items.data[begin:end]), batch.items))
        cuts = np.searchsorted(batch.bounds, np.arange(0, sweep.n_columns, sweep.slice_length))
        sweep.column_bounds = sweep.upload(np.append(batch.bounds[cuts], sweep.n_columns))
        links = backend.np.empty((n_lines, sweep.stride), items.dtype)
        sweep.run(Links(shares, closes, links, link))
        first, last = (np.searchsorted(members.bounds, [begin, end - 1], side="right") - 1).tolist()
        sizes = sweep.stride, out.shape[1], begin, end, first, last + 1 - first, n_lines
        merge_steps(backend).total_links(
            LinkTotals(links, members.shares, bounds, out, *sizes, int(link == LINK_LARGEST))
        )
