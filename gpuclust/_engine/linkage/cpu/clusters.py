"""The cost and the union of two clusters, as in ``kernels/linkage/clusters.cuh``. Arguments a and b are slots."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel, subroutine
from gpuclust._engine.device.cpu.lanes import is_single, scalar_fma
from gpuclust._engine.linkage.clusters import (
    CENTROID,
    COMPLETE,
    LIMIT_SLACK,
    MAGNITUDES,
    MEDIAN,
    SMALLEST_SCALE,
    SQUARES,
    VARIANCE_SLACK,
    WARD,
    WEIGHTED,
    Clusters,
)
from gpuclust._engine.reductions.cpu.searches import precedes


@inline
def tag_of(clusters: Clusters, slot: int) -> Any:
    return np.int64(clusters.tags[clusters.names[slot]])


@inline
def label_of(clusters: Clusters, slot: int) -> Any:
    """Among the partners of one cluster, labels sort as keys do."""
    return tag_of(clusters, slot) << 32 | slot


@inline
def key_of(clusters: Clusters, a: int, b: int) -> Any:
    first, second = tag_of(clusters, a), tag_of(clusters, b)
    return max(first, second) << 32 | min(first, second)


@inline
def kept_and_gone(clusters: Clusters, a: int, b: int) -> tuple[int, int]:
    """Returns the slot that a union keeps, and the one that it empties."""
    return (a, b) if tag_of(clusters, a) > tag_of(clusters, b) else (b, a)


@inline
def shares_in_union(clusters: Clusters, a: int, b: int) -> tuple[float, float]:
    if clusters.method == WEIGHTED or clusters.method == MEDIAN:
        return 0.5, 0.5
    first, second = clusters.weights[clusters.names[a]], clusters.weights[clusters.names[b]]
    return first / (first + second), second / (first + second)


@inline
def _gap(clusters: Clusters, name: int, other: int, feature: int) -> float:
    """Returns one feature of the difference between two centres."""
    i = np.int64(name) * clusters.n_features + feature
    j = np.int64(other) * clusters.n_features + feature
    return (np.float64(clusters.points[i]) - clusters.points[j]) + (clusters.offsets[i] - clusters.offsets[j])


@inline
def _raw_distance(clusters: Clusters, item: int, other: int) -> float:
    """This has the bits that a sweep gives."""
    i, j = item * clusters.n_features, other * clusters.n_features
    state = clusters.points[i] - clusters.points[i]  # This is zero in the working precision.
    for k in range(clusters.n_features):
        gap = abs(clusters.points[i + k] - clusters.points[j + k])
        if clusters.norm == SQUARES:
            state = scalar_fma(gap, gap, state)
        elif clusters.norm == MAGNITUDES:
            state = state + gap
        else:
            state = max(state, gap)
    return np.float64(state)


@inline
def cost_from_raw(clusters: Clusters, raw: float, a: int, b: int) -> float:
    if clusters.adds_variances:
        return raw + (clusters.variances[clusters.names[a]] + clusters.variances[clusters.names[b]])
    if clusters.method != WARD:
        return np.float64(raw)
    first, second = clusters.weights[clusters.names[a]], clusters.weights[clusters.names[b]]
    return raw * (2 * (first * second) / (first + second))


@subroutine
def cost_of(clusters: Clusters, a: int, b: int, bound: float) -> float:
    """This has the same bits from either side. A cost above the bound may be cut short, to a lower one above it."""
    first = np.int64(min(clusters.names[a], clusters.names[b]))
    second = np.int64(max(clusters.names[a], clusters.names[b]))
    total = 0.0
    if clusters.adds_variances or not clusters.lists_members:
        for k in range(clusters.n_features):
            gap = _gap(clusters, first, second, k)
            total += gap * gap
        return cost_from_raw(clusters, total, a, b)
    i = first
    while i >= 0 and total <= bound:
        j = second
        part = 0.0
        while j >= 0 and total <= bound:
            raw = _raw_distance(clusters, i, j)
            if clusters.method == COMPLETE:
                total = max(total, raw)
            else:
                part += clusters.shares[j] * (np.sqrt(raw) if clusters.root else raw)
            j = clusters.next_members[j]
        total += (clusters.shares[i] * clusters.scales[first]) * (part * clusters.scales[second])
        i = clusters.next_members[i]
    return total


@inline
def margin_of(clusters: Clusters, slot: int) -> float:
    """Returns what the rounding of centres can add to a raw distance from this one, beyond ``LIMIT_SLACK``.

    For squares it uses (x + e)^2 <= (1 + 1/256) x^2 + 257 e^2. The last term covers underflow.
    """
    relative_error = 2.0**-22 if is_single(clusters.centres) else 2.0**-51
    total = 0.0
    for k in range(clusters.n_features):
        error = abs(clusters.centres[slot * clusters.n_features + k]) * relative_error
        total += 257 * error * error if clusters.norm == SQUARES else error
    return total + (2.0**-120 if is_single(clusters.centres) else 2.0**-1020)


@inline
def limit_for(clusters: Clusters, slot: int, cost: float, margin: float) -> tuple[float, float]:
    """Returns a slope and a base. A partner can match this cost only if ``raw <= slope * its inverse + base``."""
    if clusters.adds_variances:
        return LIMIT_SLACK, (cost * VARIANCE_SLACK + clusters.inverses[slot]) * LIMIT_SLACK + margin
    slope = (cost * cost if clusters.root else cost) * LIMIT_SLACK
    return slope, slope * clusters.inverses[slot] + margin


@inline
def _rescale_members(clusters: Clusters, item: int, factor: float, owner: int, shift: int) -> int:
    """Scales the shares along a list, gives its items to an owner after ``shift`` others, and returns the last."""
    while True:
        clusters.shares[item] *= factor
        clusters.owners[item] = owner
        clusters.places[item] += shift
        if clusters.next_members[item] < 0:
            return item
        item = clusters.next_members[item]


@inline
def _join_members(clusters: Clusters, name: int, other: int, kept_share: float, gone_share: float) -> None:
    scale = clusters.scales[name] * kept_share
    if scale < SMALLEST_SCALE:
        _rescale_members(clusters, name, scale, name, 0)
        scale = 1.0
    last = _rescale_members(clusters, other, clusters.scales[other] * gone_share / scale, name, clusters.sizes[name])
    clusters.next_members[last] = clusters.next_members[name]
    clusters.next_members[name] = other
    clusters.scales[name] = scale


@inline
def unite(clusters: Clusters, kept: int, gone: int, cost: float, rank: int) -> None:
    name, other = clusters.names[kept], clusters.names[gone]
    kept_share, gone_share = shares_in_union(clusters, kept, gone)
    if clusters.method < CENTROID:  # Rounding must not put a merge before one below it.
        for below in (name, other):
            if not precedes(clusters.heights[below], clusters.ranks[below], cost, rank):
                cost = clusters.heights[below]
                rank = clusters.ranks[below] + 1
    clusters.heights[name] = clusters.heights[other] = cost
    clusters.ranks[name] = clusters.ranks[other] = rank
    clusters.parents[other] = name
    clusters.weights[name] += clusters.weights[other]
    clusters.inverses[gone] = -np.inf
    if clusters.method == WARD:
        clusters.inverses[kept] = 0.5 / clusters.weights[name]
    d = clusters.n_features
    sq_distance = 0.0
    for k in range(d):
        at = name * d + k
        gap = _gap(clusters, other, name, k)
        sq_distance += gap * gap
        clusters.offsets[at] += gone_share * gap
        clusters.centres[kept * d + k] = (clusters.points[at] - clusters.origin[k]) + clusters.offsets[at]
    if clusters.adds_variances:
        within = kept_share * clusters.variances[name] + gone_share * clusters.variances[other]
        clusters.variances[name] = within + kept_share * gone_share * sq_distance
        clusters.inverses[kept] = -clusters.variances[name]
    if clusters.lists_members:
        _join_members(clusters, name, other, kept_share, gone_share)
    clusters.sizes[name] += clusters.sizes[other]


@kernel
def unite_pairs(clusters: Clusters, slots: Any, count: int, partners: Any, costs: Any) -> None:
    for pair in range(count):
        slot = slots[pair]
        kept, gone = kept_and_gone(clusters, slot, partners[slot])
        unite(clusters, kept, gone, costs[slot], key_of(clusters, kept, gone))
