"""The steps of merging as Numba calls."""

from __future__ import annotations

from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.device.cpu.threads import in_ranges
from gpuclust._engine.device.structs import Array
from gpuclust._engine.linkage.clusters import Clusters, LinkTotals, Queue
from gpuclust._engine.linkage.cpu.clusters import merge_pairs
from gpuclust._engine.linkage.cpu.links import total_links
from gpuclust._engine.linkage.cpu.queue import merge_in_turn


class CpuMergeSteps:
    def merge_pairs(self, clusters: Clusters, slots: Array, partners: Array, costs: Array) -> None:
        merge_pairs(marshal(clusters, clusters.points.dtype), slots, len(slots), partners, costs)

    def merge_in_turn(self, clusters: Clusters, queue: Queue, last_age: int, n_steps: int) -> None:
        merge_in_turn(*(marshal(struct, clusters.points.dtype) for struct in (clusters, queue)), last_age, n_steps)

    def total_links(self, totals: LinkTotals) -> None:
        struct = marshal(totals, totals.table.dtype)
        in_ranges(lambda begin, end: total_links(struct, begin, end), totals.n_lines, totals.stride)
