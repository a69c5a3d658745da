"""The ``Links`` reducer and its totals, as in ``kernels/linkage/links.cuh`` and ``links.cu``."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import kernel
from gpuclust._engine.device.cpu.lanes import LANES, fma, load, maximum, narrow, splat, sqrt, store, widen
from gpuclust._engine.linkage import clusters as c
from gpuclust._engine.linkage.clusters import Links, LinkTotals
from gpuclust._engine.sweep.cpu import reducer as r
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task


@r.prepare.of(Links)
def _(self: Links, task: Task, scratch: Scratch) -> None:
    store(scratch.row_totals, 0, 0.0)


@r.take.of(Links)
def _(self: Links, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    """Means are summed over a leaf in the working precision, and over the leaves in float64."""
    carried = load(scratch.row_totals, 0)
    part, zero = narrow(scratch.tile, carried), splat(scratch.tile, 0)
    if self.link != c.LINK_LARGEST:
        part = zero
    for j in range(begin, end):
        raw = load(scratch.tile, (j - begin) * LANES)
        if self.link == c.LINK_LARGEST:
            part = maximum(part, raw)
        else:
            term = sqrt(raw) if self.link == c.LINK_ROOT else raw * raw if self.link == c.LINK_SQUARE else raw
            part = fma(self.shares[j], term, part)
        if self.closes[j] >= 0:
            value = part if self.link == c.LINK_LARGEST else part + narrow(part, carried)
            store(self.out, self.closes[j] * plan.stride + row, value)
            part, carried = zero, widen(zero)
    store(scratch.row_totals, 0, widen(part) if self.link == c.LINK_LARGEST else carried + widen(part))


@kernel
def total_links(self: LinkTotals, first_line: int, end_line: int) -> None:
    for line in range(first_line, end_line):
        row, at = self.begin, line * self.stride - self.begin
        for cluster in range(self.first_cluster, self.first_cluster + self.n_clusters):
            entry, end = line * self.width + cluster, min(self.bounds[cluster + 1], self.end)
            total = np.float64(self.table[entry]) if self.bounds[cluster] < self.begin else 0.0
            while row < end:
                link = np.float64(self.links[at + row])
                total = max(total, link) if self.largest else total + self.shares[row] * link
                row += 1
            self.table[entry] = total
