"""The cost and the union of two clusters, as in ``kernels/linkage/clusters.cuh``."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel, subroutine
from gpuclust._engine.device.cpu.lanes import is_single, scalar_fma
from gpuclust._engine.linkage import clusters as c
from gpuclust._engine.linkage.clusters import Clusters
from gpuclust._engine.reductions.cpu.searches import precedes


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
