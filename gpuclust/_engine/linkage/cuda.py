"""The steps of merging that are not sweeps, as kernel launches. ``cpu/steps.py`` says what each one does."""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.cuda.launch import WARP, launch
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.linkage.clusters import Clusters
from gpuclust._engine.linkage.reducers import LinkTotals

ROUNDS, LINKS = "linkage/rounds.cu", "linkage/links.cu"
SLOTS_PER_WARP = 1024
"""A warp lists this many slots, after adding up the counts of the warps before it. At a million, both take 32 steps."""


def merge_mutual(backend: Backend, clusters: Clusters, partners: Array, costs: Array) -> tuple[Array, int, int]:
    n_slots = len(partners)
    new_partners = backend.np.empty_like(partners)
    counts = backend.np.zeros(2, np.int64)
    args = clusters, partners, costs, n_slots, new_partners, counts
    launch(ROUNDS, "merge_mutual", n_slots, *args, T=clusters.points.dtype)
    n_pairs, n_stale = counts.tolist()
    return new_partners, n_pairs, n_stale


def list_slots(backend: Backend, inverses: Array, partners: Array | None, count: int) -> Array:
    n_runs = ceil_div(len(inverses), SLOTS_PER_WARP)
    slots = backend.np.empty(count, np.int64)
    args = inverses, partners, len(inverses), backend.np.empty(n_runs, np.int32)
    launch(ROUNDS, "count_slots", n_runs * WARP, *args, T=inverses.dtype)
    launch(ROUNDS, "list_slots", n_runs * WARP, *args, slots, T=inverses.dtype)
    return slots


def take_partners(best: Array, found: Array, slots: Array, costs: Array, partners: Array) -> None:
    launch(ROUNDS, "take_partners", len(slots), best, found, *best.shape, slots, len(slots), costs, partners)


def sort_members(backend: Backend, clusters: Clusters, starts: Array) -> tuple[Array, Array]:
    n_items = len(starts)
    order = backend.np.empty(n_items, np.int64)
    shares = backend.np.empty(n_items, clusters.points.dtype)
    launch(ROUNDS, "sort_members", n_items, clusters, starts, n_items, order, shares, T=shares.dtype)
    return order, shares


def total_links(totals: LinkTotals) -> None:
    launch(LINKS, "total_links", totals.n_lines * totals.n_clusters, totals, T=totals.table.dtype)


def lowest_links(table: Array, own: Array, costs: Array, nearest: Array) -> None:
    launch(LINKS, "lowest_links", len(table) * WARP, table, *table.shape, own, costs, nearest, T=table.dtype)
