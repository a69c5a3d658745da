"""The steps of merging that are not sweeps, as Numba calls."""

from __future__ import annotations

from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.device.cpu.threads import in_ranges
from gpuclust._engine.device.structs import Array
from gpuclust._engine.linkage.clusters import Clusters
from gpuclust._engine.linkage.cpu.clusters import unite_pairs
from gpuclust._engine.linkage.cpu.links import total_lines
from gpuclust._engine.linkage.reducers import LinkTotals


def merge_pairs(clusters: Clusters, slots: Array, partners: Array, costs: Array) -> None:
    """Merges each of the slots with its partner. No cluster may be in two pairs."""
    unite_pairs(marshal(clusters, clusters.points.dtype), slots, len(slots), partners, costs)


def total_links(totals: LinkTotals) -> None:
    struct = marshal(totals, totals.table.dtype)
    in_ranges(lambda begin, end: total_lines(struct, begin, end), totals.n_lines, totals.stride)
