"""The steps of merging that are not sweeps, as kernel launches."""

from __future__ import annotations

from gpuclust._engine.device.cuda.launch import launch
from gpuclust._engine.device.structs import Array
from gpuclust._engine.linkage.clusters import Clusters
from gpuclust._engine.linkage.reducers import LinkTotals


def merge_pairs(clusters: Clusters, slots: Array, partners: Array, costs: Array) -> None:
    count = len(slots)
    launch("linkage/merge.cu", "merge_pairs", count, clusters, slots, count, partners, costs, T=clusters.points.dtype)


def total_links(totals: LinkTotals) -> None:
    launch("linkage/links.cu", "total_links", totals.n_lines * totals.n_clusters, totals, T=totals.table.dtype)
