"""The ``Links`` reducer and its totals, as in ``kernels/linkage/links.cuh`` and ``links.cu``.

Between two tiles, the sum of the current run waits in ``scratch.bounds``, and that of the earlier runs in
``scratch.row_totals``.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import kernel
from gpuclust._engine.device.cpu.lanes import LANES, fma, load, maximum, narrow, splat, sqrt, store, widen
from gpuclust._engine.linkage.reducers import (
    END_OF_RUN,
    LINK_LARGEST,
    LINK_ROOT,
    LINK_SQUARE,
    NO_MARK,
    Links,
    LinkTotals,
)
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task, prepare, take


@prepare.of(Links)
def prepare_links(self: Links, task: Task, scratch: Scratch) -> None:
    store(scratch.bounds, 0, 0.0)
    store(scratch.row_totals, 0, 0.0)


@take.of(Links)
def take_links(self: Links, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    zero = splat(scratch.tile, 0)
    run = load(scratch.bounds, 0)
    earlier_runs = load(scratch.row_totals, 0)
    for j in range(begin, end):
        raw = load(scratch.tile, (j - begin) * LANES)
        if self.link == LINK_LARGEST:
            run = maximum(run, raw)
        else:
            term = sqrt(raw) if self.link == LINK_ROOT else raw * raw if self.link == LINK_SQUARE else raw
            run = fma(self.shares[j], term, run)
        mark = self.marks[j]
        if mark == NO_MARK:
            continue
        if mark == END_OF_RUN:
            earlier_runs = earlier_runs + widen(run)
        else:
            store(self.out, mark * plan.stride + row, run + narrow(run, earlier_runs))
            earlier_runs = widen(zero)
        run = zero
    store(scratch.bounds, 0, run)
    store(scratch.row_totals, 0, earlier_runs)


@kernel
def total_lines(self: LinkTotals, first_line: int, end_line: int) -> None:
    for line in range(first_line, end_line):
        first_link = line * self.stride - self.begin
        row = self.begin
        total = 0.0
        for cluster in range(self.first_cluster, self.first_cluster + self.n_clusters):
            total = self.begun[line] if self.bounds[cluster] < self.begin else 0.0
            end = min(self.bounds[cluster + 1], self.end)
            while row < end:
                link = np.float64(self.links[first_link + row])
                total = max(total, link) if self.takes_largest else total + self.shares[row] * link
                row += 1
            self.table[line * self.width + cluster] = total
        self.unfinished[line] = total
