"""The steps of merging as kernel launches."""

from __future__ import annotations

from gpuclust._engine.device.cuda.launch import Runtime, launch
from gpuclust._engine.device.structs import Array
from gpuclust._engine.linkage.clusters import Clusters, LinkTotals, Queue

TEAM = 512
"""Threads in the one block that merges in turn."""


class CudaMergeSteps:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    def merge_pairs(self, clusters: Clusters, slots: Array, partners: Array, costs: Array) -> None:
        args = clusters, slots, len(slots), partners, costs
        launch(self.runtime, ("linkage/merge.cu",), "merge_pairs", len(slots), *args, T=clusters.points.dtype)

    def merge_in_turn(self, clusters: Clusters, queue: Queue, last_age: int, n_steps: int) -> None:
        args = clusters, queue, last_age, n_steps
        launch(self.runtime, ("linkage/queue.cu",), "merge_in_turn", TEAM, *args, T=clusters.points.dtype, THREADS=TEAM)

    def total_links(self, totals: LinkTotals) -> None:
        launch(
            self.runtime,
            ("linkage/links.cu",),
            "total_links",
            totals.n_lines * totals.n_clusters,
            totals,
            T=totals.table.dtype,
        )
