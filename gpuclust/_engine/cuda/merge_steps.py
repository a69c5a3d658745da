"""The steps of merging as kernel launches."""

from __future__ import annotations

from gpuclust._engine.cuda.launch import Runtime, launch
from gpuclust._engine.merging.clusters import Clusters, LinkTotals, Queue
from gpuclust._engine.structs import Array

TEAM = 512
"""Threads in the one block that merges in turn."""


class CudaMergeSteps:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    def merge_pairs(self, clusters: Clusters, slots: Array, partners: Array, costs: Array) -> None:
        args = clusters, slots, len(slots), partners, costs
        launch(self.runtime, ("merge.cu",), "merge_pairs", len(slots), *args, T=clusters.points.dtype)

    def merge_in_turn(self, clusters: Clusters, queue: Queue, last_age: int, n_steps: int) -> None:
        args = clusters, queue, last_age, n_steps
        launch(self.runtime, ("queue.cu",), "merge_in_turn", TEAM, *args, T=clusters.points.dtype, THREADS=TEAM)

    def total_links(self, totals: LinkTotals) -> None:
        launch(
            self.runtime, ("links.cu",), "total_links", totals.n_lines * totals.n_clusters, totals, T=totals.table.dtype
        )
