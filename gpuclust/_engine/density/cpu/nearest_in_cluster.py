"""The ``NearestInCluster`` reducer, as in ``kernels/density/nearest_in_cluster.cuh``."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.density.reducers import NearestInCluster
from gpuclust._engine.device.cpu.jit import inline
from gpuclust._engine.device.cpu.lanes import LANES, bits, load, select, store
from gpuclust._engine.reductions.cpu import searches  # noqa: F401  (it registers the methods of Nearest)
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task, conclude, doubts, prepare, take, wants


@inline
def hide_other_clusters(tile: Any, own: Any, clusters: Any, begin: int, end: int) -> None:
    """Puts inf in the tile wherever a column is not of the lane's ``own`` cluster. The ``clusters`` of columns rise."""
    if bits((own != clusters[begin]) | (own != clusters[end - 1])):
        for j in range(begin, end):
            place = (j - begin) * LANES
            store(tile, place, select(own == clusters[j], load(tile, place), np.inf))


@prepare.of(NearestInCluster)
def prepare_in_cluster(self: NearestInCluster, task: Task, scratch: Scratch) -> None:
    prepare(self.nearest, task, scratch)


@wants.of(NearestInCluster)
def wants_in_cluster(self: NearestInCluster, scratch: Scratch, row: int, node: int, near: Any) -> Any:
    return wants(self.nearest, scratch, row, node, near)


@take.of(NearestInCluster)
def take_in_cluster(
    self: NearestInCluster, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int
) -> None:
    hide_other_clusters(scratch.tile, load(self.row_clusters, row), self.column_clusters, begin, end)
    take(self.nearest, plan, task, scratch, row, begin, end)


@conclude.of(NearestInCluster)
def conclude_in_cluster(self: NearestInCluster, plan: Any, task: Task, scratch: Scratch) -> None:
    conclude(self.nearest, plan, task, scratch)


@doubts.of(NearestInCluster)
def doubts_in_cluster(
    self: NearestInCluster, task: Task, scratch: Scratch, row: int, j: int, low: Any, high: Any
) -> Any:
    return doubts(self.nearest, task, scratch, row, j, low, high)
