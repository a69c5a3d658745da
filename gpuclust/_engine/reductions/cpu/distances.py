"""The ``Distances`` reducer."""

from __future__ import annotations

from typing import Any

from gpuclust._engine.device.cpu.lanes import LANES, load, sqrt, store
from gpuclust._engine.reductions.reducers import Distances
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task, absent, take


@absent.of(Distances)
def _absent_distances(self: Distances) -> float:
    return 0.0


@take.of(Distances)
def _take_distances(self: Distances, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    for j in range(begin, end):
        raw = load(scratch.tile, (j - begin) * LANES)
        values = (sqrt(raw) if self.root else raw) * self.factor * self.second_factor
        stop = min(task.end_row, j + 1) if self.mirrored else task.end_row
        if row + LANES <= stop:
            store(self.out, j * plan.n_rows + row, values)
        else:
            store(scratch.bounds, 0, values)
            for lane in range(stop - row):
                self.out[j * plan.n_rows + row + lane] = scratch.bounds[lane]
        store(scratch.tile, (j - begin) * LANES, values)
    if self.mirrored:
        for i in range(row, min(row + LANES, task.end_row)):
            for j in range(max(begin, i + 1), end):
                self.out[i * plan.n_rows + j] = scratch.tile[(j - begin) * LANES + i - row]
