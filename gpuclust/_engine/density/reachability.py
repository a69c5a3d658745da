"""Core distances, and the sparse graphs that hold all that HDBSCAN and OPTICS need of the pairs."""

from __future__ import annotations

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.nearest import raw_k_nearest
from gpuclust._engine.reductions.spanning import Neighborhoods, spanning_tree
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import chosen, inverse, within

SPARE = 2
"""Neighbours listed beyond the core distance. They lift an item's floor above the edges that tie at its core."""
MAX_LISTED = 24
"""The spanning tree starts from no more than these: searching for the rest costs less than carrying them."""


def reachability_tree(items: Items, min_samples: int, weights: Array, alpha: float) -> tuple[Array, ...]:
    """Core distances, and the ends and lengths of the spanning tree. The weights must total ``min_samples`` or more."""
    xp, pairs = items.backend.np, within(items)
    if len(items) == 1:
        return xp.zeros(1, items.dtype), xp.empty(0, np.int64), xp.empty(0, np.int64), xp.empty(0, items.dtype)
    k = _list_length(items, min_samples)
    if k <= MAX_LISTED:
        near = _neighborhoods(items, k, min_samples, weights)
    else:
        near = _in_batches(items, k, min_samples, weights)
    cores = items.finish(pairs.restored(near.cores))
    if alpha == 1:
        return cores, *spanning_tree(items, near)
    lower, higher, lengths = spanning_tree(items, near._replace(cores=near.cores * alpha ** (1 + items.root)))
    return cores, lower, higher, lengths / alpha


def reachability_edges(items: Items, min_samples: int, weights: Array) -> tuple[Array, ...]:
    """An order, core distances, and the starts, ends and lengths of the edges to the neighbours and along the tree.

    Items are numbered by their place in that order, which keeps neighbours close in memory for the walk on the host.

    The shortest step out of any set of items is among these. If it is no longer than the core distance of one of its
    ends, that end lists the other. Otherwise it is also the lightest mutual reachability out of the set.
    """
    xp, n, pairs = items.backend.np, len(items), within(items)
    order = pairs.by_row(xp.arange(n, dtype=np.int32))
    if n == 1:
        return order, xp.zeros(1, items.dtype), order[:0], order[:0], xp.empty(0, items.dtype)
    k = _list_length(items, min_samples)
    size = n * k * (5 * items.dtype.itemsize + 32)
    items.backend.require(size, f"Listing {k:,} neighbours of {n:,} rows", "Lower min_samples.")
    near = _neighborhoods(items, k, min_samples, weights)
    lower, higher, lengths = spanning_tree(
        items, near._replace(raws=near.raws[:, :MAX_LISTED], keys=near.keys[:, :MAX_LISTED])
    )
    k = min(k, min_samples - 1)
    places = inverse(items, order)
    return (
        order,
        items.finish(near.cores),
        xp.concatenate([xp.repeat(xp.arange(n, dtype=np.int32), k), places.take(lower)]),
        xp.concatenate([places.take(near.keys[:, :k]).ravel(), places.take(higher)]),
        xp.concatenate([items.finish(near.raws[:, :k].ravel()), lengths]),
    )


def _list_length(items: Items, min_samples: int) -> int:
    return min(min_samples - 1 + SPARE, len(items) - 1)


def _neighborhoods(items: Items, k: int, min_samples: int, weights: Array) -> Neighborhoods:
    pairs = within(items)
    raws, keys = raw_k_nearest(pairs, k)
    own = None if weights is None else pairs.by_row(weights)
    return Neighborhoods(raws, keys, _cores(items, raws, keys, min_samples, own, weights))


def _in_batches(items: Items, k: int, min_samples: int, weights: Array) -> Neighborhoods:
    """Long lists are cut short as they come, so that memory does not grow with ``min_samples``."""
    xp, parts = items.backend.np, []
    order = within(items).by_row(xp.arange(len(items)))
    step = max(items.backend.budget() // (64 * k), 1)
    for begin in _progress.each(range(0, len(items), step), "core distances"):
        rows = order[begin : begin + step]
        pairs = chosen(items, rows)
        raws, keys = map(pairs.restored, raw_k_nearest(pairs, k))
        cores = _cores(items, raws, keys, min_samples, None if weights is None else weights.take(rows), weights)
        parts.append((raws[:, :MAX_LISTED].copy(), keys[:, :MAX_LISTED].copy(), cores))
    return Neighborhoods(*map(xp.concatenate, zip(*parts, strict=True)))


def _cores(items: Items, raws: Array, keys: Array, min_samples: int, own: Array, weights: Array) -> Array:
    xp = items.backend.np
    if weights is None:
        return raws[:, min_samples - 2].copy() if min_samples > 1 else xp.zeros(len(raws), items.dtype)
    short = (xp.cumsum(weights.take(keys), axis=1) < min_samples - own[:, None]).sum(axis=1)
    return xp.where(own < min_samples, raws[xp.arange(len(raws)), short], items.dtype.type(0))
