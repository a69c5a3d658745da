"""The ``NearestInCluster`` reducer, as in ``kernels/density/nearest_in_cluster.cuh``."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.density.reducers import NearestInCluster
from gpuclust._engine.device.cpu.jit import inline
from gpuclust._engine.device.cpu.lanes import LANES, bits, load, select, store
from gpuclust._engine.reductions.cpu import searches  # noqa: F401  (it registers the methods of Nearest)
from gpuclust._engine.sweep.cpu import reducer as r
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task


@inline
def hide_other_clusters(tile: Any, own: Any, clusters: Any, begin: int, end: int) -> None:
    """Puts inf in the tile wherever a column is not of the lane's ``own`` cluster. The ``clusters`` of columns rise."""
    if bits((own != clusters[begin]) | (own != clusters[end - 1])):
        for j in range(begin, end):
            place = (j - begin) * LANES
            store(tile, place, select(own == clusters[j], load(tile, place), np.inf))


@r.prepare.of(NearestInCluster)
def _prepare(self: NearestInCluster, task: Task, scratch: Scratch) -> None:
    r.prepare(self.nearest, task, scratch)


@r.wants.of(NearestInCluster)
def _wants(self: NearestInCluster, scratch: Scratch, row: int, node: int, near: Any) -> Any:
    return r.wants(self.nearest, scratch, row, node, near)


@r.take.of(NearestInCluster)
def _take(self: NearestInCluster, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    hide_other_clusters(scratch.tile, load(self.row_clusters, row), self.column_clusters, begin, end)
    r.take(self.nearest, plan, task, scratch, row, begin, end)


@r.conclude.of(NearestInCluster)
def _conclude(self: NearestInCluster, plan: Any, task: Task, scratch: Scratch) -> None:
    r.conclude(self.nearest, plan, task, scratch)


@r.doubts.of(NearestInCluster)
def _doubts(self: NearestInCluster, task: Task, scratch: Scratch, row: int, j: int, low: Any, high: Any) -> Any:
    return r.doubts(self.nearest, task, scratch, row, j, low, high)
