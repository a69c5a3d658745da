"""The ``InversePowers`` reducer, as in ``kernels/density/inverse_powers.cuh``."""

from __future__ import annotations

from typing import Any

from gpuclust._engine.density.cpu.nearest_in_cluster import hide_other_clusters
from gpuclust._engine.density.reducers import InversePowers
from gpuclust._engine.device.cpu.jit import inline
from gpuclust._engine.device.cpu.lanes import LANES, fma, load, minimum, select, splat, sqrt, store, widen
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task, conclude, prepare, take


@inline
def _term(self: InversePowers, smallest: Any, raw: Any) -> Any:
    """Raises the ratio to the power by repeated squaring."""
    ratio = smallest / raw
    base = select((raw > 0) & (ratio > self.floor), ratio, 0)
    if self.root:
        base = sqrt(base)
    term = splat(base, 1)
    power = self.power
    while power > 1:
        if power & 1:
            term = term * base
        base = base * base
        power >>= 1
    return term * base


@prepare.of(InversePowers)
def prepare_inverse_powers(self: InversePowers, task: Task, scratch: Scratch) -> None:
    store(scratch.bounds, 0, load(self.smallest, task.slot))
    store(scratch.row_totals, 0, 0.0)


@take.of(InversePowers)
def take_inverse_powers(
    self: InversePowers, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int
) -> None:
    hide_other_clusters(scratch.tile, load(self.clusters, row), self.clusters, begin, end)
    smallest = before = load(scratch.bounds, 0)
    for j in range(begin, end):
        raw = load(scratch.tile, (j - begin) * LANES)
        smallest = minimum(smallest, select(raw > 0, raw, before))
    part = splat(scratch.tile, 0)
    for j in range(begin, end):
        part = fma(self.weights[j], _term(self, smallest, load(scratch.tile, (j - begin) * LANES)), part)
    rescaled = load(scratch.row_totals, 0) * widen(_term(self, smallest, before))
    store(scratch.row_totals, 0, rescaled + widen(part))
    store(scratch.bounds, 0, smallest)


@conclude.of(InversePowers)
def conclude_inverse_powers(self: InversePowers, plan: Any, task: Task, scratch: Scratch) -> None:
    store(self.smallest, task.slot, load(scratch.bounds, 0))
    store(self.sums, task.slot, load(scratch.row_totals, 0))
