"""Core distances, and the sparse graphs that hold all that HDBSCAN and OPTICS need of the pairs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.nearest import raw_k_nearest
from gpuclust._engine.reductions.spanning import Neighborhoods, spanning_tree
from gpuclust._engine.sweep.contract import NO_KEY
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs, chosen, inverse, within

# No measurement of these two constants is on record.
SPARE = 2
"""So many neighbours are listed beyond the core distance, to lift an item's floor above the edges that tie there."""
MAX_LISTED = 24
"""The spanning tree starts from no more neighbours than this: searching for the rest costs less than carrying them."""


class OpticsEdges(NamedTuple):
    """Items go by their place in ``order``, which keeps neighbours close in memory for the walk on the host."""

    order: Array
    cores: Array
    starts: Array
    ends: Array
    lengths: Array


def reachability_tree(items: Items, min_samples: int, weights: Array | None, alpha: float) -> tuple[Array, ...]:
    """Returns core distances, and the ends and lengths of the spanning tree. The weights total ``min_samples`` or more.

    The cores are scaled by ``alpha`` and back just as the lengths are, so that the two tie exactly where they should.
    """
    native = items.backend.np
    if len(items) == 1:
        no_ends = native.empty(0, np.int64)
        return native.zeros(1, items.dtype), no_ends, no_ends, native.empty(0, items.dtype)
    k = _list_length(items, min_samples)
    pairs = within(items)
    if k <= MAX_LISTED:
        own_weights = None if weights is None else pairs.by_row(weights)
        raws, keys, raw_cores = _lists_and_cores(pairs, k, min_samples, own_weights, weights)
    else:
        raws, keys, raw_cores = _in_batches(items, k, min_samples, weights)
    raw_cores = raw_cores * (alpha * alpha if items.root else alpha)
    lower, higher, lengths = spanning_tree(items, Neighborhoods(raws, keys, raw_cores))
    return items.finish(pairs.restored(raw_cores)) / alpha, lower, higher, lengths / alpha


def reachability_edges(items: Items, min_samples: int, weights: Array | None) -> OpticsEdges:
    """Returns the edges to each item's neighbours within its core distance, and those of the spanning tree.

    The shortest step out of any set of items is among these. If it is no longer than the core distance of one of its
    ends, that end lists the other. Otherwise it is also the lightest mutual reachability out of the set.
    """
    native = items.backend.np
    n = len(items)
    pairs = within(items)
    order = pairs.by_row(native.arange(n, dtype=np.int32))
    if n == 1:
        return OpticsEdges(order, native.zeros(1, items.dtype), order[:0], order[:0], native.empty(0, items.dtype))
    k = _list_length(items, min_samples)
    size = n * k * (5 * items.dtype.itemsize + 32)
    items.backend.require(size, f"Listing {k:,} neighbours of {n:,} rows", "Lower min_samples.")
    own_weights = None if weights is None else pairs.by_row(weights)
    raws, keys, raw_cores = _lists_and_cores(pairs, k, min_samples, own_weights, weights)
    lower, higher, lengths = spanning_tree(items, Neighborhoods(raws[:, :MAX_LISTED], keys[:, :MAX_LISTED], raw_cores))
    k = min(k, min_samples - 1)
    places = inverse(items, order)
    return OpticsEdges(
        order,
        cores=items.finish(raw_cores),
        starts=native.concatenate([native.repeat(native.arange(n, dtype=np.int32), k), places.take(lower)]),
        ends=native.concatenate([places.take(keys[:, :k]).ravel(), places.take(higher)]),
        lengths=native.concatenate([items.finish(raws[:, :k].ravel()), lengths]),
    )


def _list_length(items: Items, min_samples: int) -> int:
    return min(min_samples - 1 + SPARE, len(items) - 1)


def _in_batches(items: Items, k: int, min_samples: int, weights: Array | None) -> tuple[Array, ...]:
    """Long lists are cut short as they come, so that memory does not grow with ``min_samples``."""
    native = items.backend.np
    order = within(items).by_row(native.arange(len(items)))
    step = max(items.backend.budget() // (64 * k), 1)
    parts = []
    for begin in _progress.each(range(0, len(items), step), "core distances"):
        rows = order[begin : begin + step]
        pairs = chosen(items, rows)
        own_weights = None if weights is None else pairs.by_row(weights.take(rows))
        raws, keys, cores = _lists_and_cores(pairs, k, min_samples, own_weights, weights)
        parts.append([pairs.restored(values).copy() for values in (raws[:, :MAX_LISTED], keys[:, :MAX_LISTED], cores)])
    return tuple(map(native.concatenate, zip(*parts, strict=True)))


def _lists_and_cores(
    pairs: Pairs, k: int, min_samples: int, own_weights: Array | None, weights: Array | None
) -> tuple[Array, Array, Array]:
    """Returns the raw distances and keys of the k nearest items, and the raw cores, in the sweep's order.

    A matrix with inf can leave a list short. Its gaps become infinite edges to item 0, which nothing ever follows.
    """
    native = pairs.rows.backend.np
    raws, keys = raw_k_nearest(pairs, k)
    if int(keys[:, -1].max()) == NO_KEY:
        raws = native.where(keys == NO_KEY, np.inf, raws)
        keys = native.where(keys == NO_KEY, 0, keys)
    if weights is None or own_weights is None:
        return raws, keys, raws[:, min_samples - 2].copy() if min_samples > 1 else native.zeros(len(raws), raws.dtype)
    n_too_few = (native.cumsum(weights.take(keys), axis=1) < min_samples - own_weights[:, None]).sum(axis=1)
    cores = raws[native.arange(len(raws)), native.minimum(n_too_few, k - 1)]
    return raws, keys, native.where(own_weights < min_samples, cores, raws.dtype.type(0))
