"""The steps of merging that are not sweeps. On a card, each is a launch or two of ``cuda.py``."""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.device.cpu.threads import in_ranges
from gpuclust._engine.device.structs import Array
from gpuclust._engine.linkage.clusters import NO_PAIR, Clusters
from gpuclust._engine.linkage.cpu.clusters import unite_pairs
from gpuclust._engine.linkage.cpu.links import total_lines
from gpuclust._engine.linkage.reducers import LinkTotals
from gpuclust._engine.sweep.contract import NO_KEY


def merge_mutual(backend: Backend, clusters: Clusters, partners: Array, costs: Array) -> tuple[Array, int, int]:
    """Merges all clusters that are each other's partners.

    It returns the new partners, the number of pairs, and the number of clusters that are stale afterwards.
    """
    slots = np.arange(len(partners))
    is_mutual = (partners[partners] == slots) & (partners != slots)
    firsts = np.flatnonzero(is_mutual & (slots < partners))
    unite_pairs(marshal(clusters, clusters.points.dtype), firsts, len(firsts), partners, costs)
    partners = np.where(is_mutual[partners], slots, partners)
    is_stale = (partners == slots) & (clusters.inverses[: len(slots)] > -np.inf)
    return partners, len(firsts), int(np.count_nonzero(is_stale))


def list_slots(backend: Backend, inverses: Array, partners: Array | None, count: int) -> Array:
    """Returns the occupied slots in rising order, or given ``partners`` only the stale ones.

    There must be ``count`` of them. Knowing that spares a card the wait for the length of the result.
    """
    is_listed = inverses > -np.inf
    if partners is not None:
        is_listed &= partners == np.arange(len(partners))
    return np.flatnonzero(is_listed).reshape(count)


def take_partners(best: Array, found: Array, slots: Array, costs: Array, partners: Array) -> None:
    """Enters the cheapest offer for each slot, of those that ``Partners`` has left in ``[slice][stride]``."""
    lowest, labels = best[0], found[0]
    if len(best) > 1:
        lowest = best.min(axis=0)
        labels = np.where(best == lowest, found, NO_PAIR).min(axis=0)
    costs[slots] = lowest[: len(slots)]
    partners[slots] = labels[: len(slots)] & NO_KEY


def sort_members(backend: Backend, clusters: Clusters, starts: Array) -> tuple[Array, Array]:
    """Returns the items cluster by cluster, and their shares. ``starts`` says, by name, where each cluster begins."""
    order = np.empty(len(starts), np.int64)
    order[starts[clusters.owners] + clusters.places] = np.arange(len(starts))
    shares = clusters.shares * clusters.scales[clusters.owners]
    return order, shares[order].astype(clusters.points.dtype)


def total_links(totals: LinkTotals) -> None:
    struct = marshal(totals, totals.table.dtype)
    in_ranges(lambda begin, end: total_lines(struct, begin, end), totals.n_lines, totals.stride)


def lowest_links(table: Array, own: Array, costs: Array, nearest: Array) -> None:
    """Finds the lowest entry of each line but its ``own``, which it may overwrite. Ties go to the lower cluster."""
    lines = np.arange(len(table))
    table[lines, own] = np.inf
    nearest[:] = table.argmin(axis=1)
    costs[:] = table[lines, nearest]
