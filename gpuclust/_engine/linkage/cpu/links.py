"""The ``Links`` reducer and its totals, as in ``kernels/linkage/links.cuh`` and ``links.cu``.

Between two tiles, the sum of the current run waits in ``scratch.bounds``, and that of the earlier runs in
``scratch.row_totals``.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel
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


@inline
def _folded(self: LinkTotals, total: float, line: int, row: int) -> float:
    link = np.float64(self.links[line * self.stride + row - self.begin])
    return max(total, link) if self.takes_largest else total + self.shares[row] * link


@kernel
def total_lines(self: LinkTotals, first_line: int, end_line: int) -> None:
    """Totals four lines at a time. Past the end, the last line repeats.

    The processor mispredicts the end of the loop over each cluster's rows, and so the four share that cost.
    """
    last = end_line - 1
    for line0 in range(first_line, end_line, 4):
        line1, line2, line3 = min(line0 + 1, last), min(line0 + 2, last), min(line0 + 3, last)
        total0 = total1 = total2 = total3 = 0.0
        for cluster in range(self.first_cluster, self.first_cluster + self.n_clusters):
            total0 = total1 = total2 = total3 = 0.0
            if self.bounds[cluster] < self.begin:
                total0, total1 = self.begun[line0], self.begun[line1]
                total2, total3 = self.begun[line2], self.begun[line3]
            for row in range(max(self.bounds[cluster], self.begin), min(self.bounds[cluster + 1], self.end)):
                total0, total1 = _folded(self, total0, line0, row), _folded(self, total1, line1, row)
                total2, total3 = _folded(self, total2, line2, row), _folded(self, total3, line3, row)
            self.table[line0 * self.width + cluster], self.table[line1 * self.width + cluster] = total0, total1
            self.table[line2 * self.width + cluster], self.table[line3 * self.width + cluster] = total2, total3
        self.unfinished[line0], self.unfinished[line1] = total0, total1
        self.unfinished[line2], self.unfinished[line3] = total2, total3
