"""The cost and the union of two clusters, as in ``kernels/clusters.cuh``, and the reducers over clusters."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine import clusters as c
from gpuclust._engine.clusters import Clusters, Links, LinkTotals, Partners
from gpuclust._engine.cpu import reducer as r
from gpuclust._engine.cpu.jit import inline, kernel, subroutine
from gpuclust._engine.cpu.lanes import (
    LANES,
    bits,
    fma,
    is_single,
    load,
    lowest_bit,
    maximum,
    narrow,
    scalar_fma,
    splat,
    sqrt,
    store,
    widen,
)
from gpuclust._engine.cpu.reducer import Scratch, Task


@inline
def precedes(cost: float, key: int, other_cost: float, other_key: int) -> bool:
    return (cost < other_cost) | ((cost == other_cost) & (key < other_key))


@inline
def label_of(self: Clusters, slot: int) -> Any:
    """Among the partners of one cluster, labels sort as keys do."""
    return np.int64(self.tags[self.names[slot]]) << 32 | slot


@inline
def key_of(self: Clusters, a: int, b: int) -> Any:
    first, second = np.int64(self.tags[self.names[a]]), np.int64(self.tags[self.names[b]])
    return max(first, second) << 32 | min(first, second)


@inline
def _gap(self: Clusters, i: int, j: int) -> float:
    """One feature of the difference between two centres."""
    return (np.float64(self.points[i]) - self.points[j]) + (self.offsets[i] - self.offsets[j])


@inline
def _raw(self: Clusters, i: int, j: int) -> float:
    """With the bits of the sweeps."""
    state = self.points[i] - self.points[i]
    for k in range(self.n_features):
        gap = abs(self.points[i + k] - self.points[j + k])
        if self.norm == c.SQUARES:
            state = scalar_fma(gap, gap, state)
        else:
            state = state + gap if self.norm == c.MAGNITUDES else max(state, gap)
    return np.float64(state)


@inline
def cost_from(self: Clusters, raw: float, a: int, b: int) -> float:
    if self.method != c.WARD:
        return np.float64(raw)
    first, second = self.weights[self.names[a]], self.weights[self.names[b]]
    return raw * (2 * (first * second) / (first + second))


@subroutine
def cost_of(self: Clusters, a: int, b: int, bound: float) -> float:
    """The same bits from either side; but a cost above the bound may be cut short, to a lower one above it."""
    d, total = self.n_features, 0.0
    i, start = np.int64(min(self.names[a], self.names[b])), np.int64(max(self.names[a], self.names[b]))
    if not self.listed:
        for k in range(d):
            gap = _gap(self, i * d + k, start * d + k)
            total += gap * gap
        return cost_from(self, total, a, b)
    scale = self.scales[i]
    while i >= 0 and total <= bound:
        j, part = start, 0.0
        while j >= 0 and total <= bound:
            raw = _raw(self, i * d, j * d)
            if self.method == c.COMPLETE:
                total = max(total, raw)
            else:
                part += self.shares[j] * (np.sqrt(raw) if self.root else raw)
            j = self.successors[j]
        total += (self.shares[i] * scale) * (part * self.scales[start])
        i = self.successors[i]
    return total


@inline
def margin_of(self: Clusters, slot: int) -> float:
    """What the rounding of centres can add to a raw distance from this one, beyond the 1/128 of ``limits``."""
    step, total = 2.0**-22 if is_single(self.centres) else 2.0**-51, 0.0
    for k in range(self.n_features):
        error = abs(self.centres[slot * self.n_features + k]) * step
        total += 257 * error * error if self.norm == c.SQUARES else error
    return total + (2.0**-120 if is_single(self.centres) else 2.0**-1020)


@inline
def limits(self: Clusters, slot: int, cost: float, margin: float) -> tuple[float, float]:
    """A partner can match this cost only if ``raw <= slope * its inverse + base``."""
    slope = (cost * cost if self.root else cost) * (1 + 1 / 128)
    return slope, slope * self.inverses[slot] + margin


@inline
def parts_of(self: Clusters, a: int, b: int) -> tuple[float, float]:
    """The shares of two clusters in their union."""
    if self.method == c.WEIGHTED or self.method == c.MEDIAN:
        return 0.5, 0.5
    first, second = self.weights[self.names[a]], self.weights[self.names[b]]
    return first / (first + second), second / (first + second)


@inline
def by_tag(self: Clusters, a: int, b: int) -> tuple[int, int]:
    """The slot that a union keeps, and the one that it empties."""
    return (a, b) if self.tags[self.names[a]] > self.tags[self.names[b]] else (b, a)


@inline
def _rescale(self: Clusters, item: int, factor: float, owner: int) -> int:
    """Scales the shares along a list, gives its items to an owner, and returns the last."""
    while True:
        self.shares[item] *= factor
        self.owners[item] = owner
        if self.successors[item] < 0:
            return item
        item = self.successors[item]


@inline
def unite(self: Clusters, kept: int, gone: int, cost: float, rank: int) -> None:
    name, other, d = self.names[kept], self.names[gone], self.n_features
    kept_part, gone_part = parts_of(self, kept, gone)
    if self.method < c.CENTROID:  # rounding must not put a merge before one below it
        for below in (name, other):
            if not precedes(self.heights[below], self.ranks[below], cost, rank):
                cost, rank = self.heights[below], self.ranks[below] + 1
    self.heights[name] = self.heights[other] = cost
    self.ranks[name] = self.ranks[other] = rank
    self.parents[other] = name
    self.sizes[name] += self.sizes[other]
    self.weights[name] += self.weights[other]
    self.inverses[gone] = -np.inf
    if self.method == c.WARD:
        self.inverses[kept] = 0.5 / self.weights[name]
    for k in range(d):
        at = name * d + k
        self.offsets[at] += gone_part * _gap(self, other * d + k, at)
        self.centres[kept * d + k] = (self.points[at] - self.origin[k]) + self.offsets[at]
    if self.listed:
        scale = self.scales[name] * kept_part
        if scale < 2.0**-64:
            _rescale(self, name, scale, name)
            scale = 1.0
        last = _rescale(self, other, self.scales[other] * gone_part / scale, name)
        self.successors[last], self.successors[name], self.scales[name] = self.successors[name], other, scale


@kernel
def merge_pairs(self: Clusters, slots: Any, count: int, partners: Any, costs: Any) -> None:
    for pair in range(count):
        a = slots[pair]
        kept, gone = by_tag(self, a, partners[a])
        unite(self, kept, gone, costs[a], key_of(self, kept, gone))


# Partners keeps each lane's slope in scratch.bounds, its base in column_parts and its margin in row_totals.
@r.prepare.of(Partners)
def _(self: Partners, task: Task, scratch: Scratch) -> None:
    store(scratch.bounds, 0, 0)
    store(scratch.column_parts, 0, -1)
    for lane in range(task.end_row - task.first_row):
        scratch.bounds[lane] = scratch.column_parts[lane] = np.inf
        scratch.row_totals[lane] = margin_of(self.clusters, self.slots[task.first_row + lane])


@r.wants.of(Partners)
def _(self: Partners, scratch: Scratch, row: int, node: int, near: Any) -> Any:
    return near <= fma(load(scratch.bounds, 0), self.inverse_ranges[2 * node + 1], load(scratch.column_parts, 0))


@r.take.of(Partners)
def _(self: Partners, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    clusters = self.clusters
    slopes, bases = load(scratch.bounds, 0), load(scratch.column_parts, 0)
    for j in range(begin, end):
        lanes = bits(load(scratch.tile, (j - begin) * LANES) <= fma(slopes, clusters.inverses[j], bases))
        if not lanes:
            continue
        while lanes:
            lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
            slot, at = self.slots[row + lane], task.slot + lane
            if slot != j:
                cost, label = cost_of(clusters, slot, j, self.best[at]), label_of(clusters, j)
                if precedes(cost, label, self.best[at], self.found[at]):
                    self.best[at], self.found[at] = cost, label
                    margin = scratch.row_totals[lane]
                    scratch.bounds[lane], scratch.column_parts[lane] = limits(clusters, slot, cost, margin)
        slopes, bases = load(scratch.bounds, 0), load(scratch.column_parts, 0)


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
