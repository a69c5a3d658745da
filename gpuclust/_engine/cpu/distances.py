"""The ``Distances`` reducer."""

from __future__ import annotations

from typing import Any

from gpuclust._engine.contract import Distances
from gpuclust._engine.cpu.lanes import LANES, load, sqrt, store
from gpuclust._engine.cpu.reducer import Scratch, Task, absent, take


@absent.of(Distances)
def _(self: Distances) -> float:
    return 0.0


@take.of(Distances)
def _(self: Distances, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    for j in range(begin, end):
        raw = load(scratch.tile, (j - begin) * LANES)
        values = (sqrt(raw) if self.root else raw) * self.factor * self.second_factor
        if row + LANES <= task.end_row:
            store(self.out, j * plan.n_rows + row, values)
        else:
            store(scratch.bounds, 0, values)
            for lane in range(task.end_row - row):
                self.out[j * plan.n_rows + row + lane] = scratch.bounds[lane]
