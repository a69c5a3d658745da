"""The compiled steps of k-means++, as in ``kernels/kmeans/seeding.cu``, on rows packed as in ``lloyd.py``."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    add_atomically,
    fma,
    lane_numbers,
    load,
    minimum,
    scalar_fma,
    select,
    splat,
    store,
    total,
    widen,
)
from gpuclust._engine.kmeans.cpu.assignment import measure
from gpuclust._engine.kmeans.cpu.lloyd import GROUP
from gpuclust._engine.kmeans.driver import Groups, Seeding


@kernel
def price_trials(groups: Groups, state: Seeding, step: int, sums: Any, counter: Any, run: int) -> None:
    """Takes in the latest seed as if it were trial -1. ``sums`` has a vector per trial, and four more."""
    d, last, line, latest = groups.n_features, state.n_trials - 1, step * state.n_trials, state.seeds[max(step - 1, 0)]
    while True:
        first = add_atomically(counter, 0, run)
        if first >= state.n_tasks:
            return
        for task in range(first, min(first + run, state.n_tasks)):
            for trial in range(state.n_trials + 4):
                store(sums, trial * LANES, 0.0)
            for row in range(task * state.span * GROUP, min((task + 1) * state.span * GROUP, groups.n_rows), LANES):
                closest = select(lane_numbers() < groups.n_rows - row, load(state.closest, row), 0.0)
                weights = _weights_from(state, row, groups.n_rows, sums)
                for t in range(-1, state.n_trials, 4):
                    p0, p1 = latest if t < 0 else state.trials[line + t], state.trials[line + min(t + 1, last)]
                    p2, p3 = state.trials[line + min(t + 2, last)], state.trials[line + min(t + 3, last)]
                    s0, s1, s2, s3 = measure(groups.values, row * d, LANES, d, state.data, p0, p1, p2, p3)
                    if t < 0:
                        closest = minimum(s0, closest)
                    else:
                        _add(sums, t + 1, weights, minimum(s0, closest))
                    _add(sums, t + 2, weights, minimum(s1, closest))
                    _add(sums, t + 3, weights, minimum(s2, closest))
                    _add(sums, t + 4, weights, minimum(s3, closest))
                store(state.closest, row, closest)
            for trial in range(state.n_trials):
                state.potentials[trial * state.n_tasks + task] = total(load(sums, (trial + 1) * LANES))


@inline
def _weights_from(state: Seeding, row: int, n_rows: int, spare: Any) -> Any:
    """A vector of weights; the last one goes through ``spare``, so as not to read past their end."""
    if not state.weighted:
        return splat(state.weights, 1)
    if row + LANES <= n_rows:
        return load(state.weights, row)
    for lane in range(LANES):
        spare[lane] = state.weights[min(row + lane, n_rows - 1)]
    return load(spare, 0)


@inline
def _add(sums: Any, vector: int, weights: Any, raw: Any) -> None:
    store(sums, vector * LANES, fma(weights, widen(raw), load(sums, vector * LANES)))


@kernel
def choose_seed(groups: Groups, state: Seeding, step: int) -> None:
    """A draw picks the last row with a mass whose predecessors weigh at most that share of the potential."""
    d, line, best, least = groups.n_features, step * state.n_trials, 0, np.inf
    for trial in range(state.n_trials):
        potential = 0.0
        for task in range(state.n_tasks):
            potential += state.potentials[trial * state.n_tasks + task]
        if potential < least:
            best, least = trial, potential
    seed = state.seeds[step] = state.trials[line + best]
    for trial in range(state.n_trials):
        target, passed, before, begin, drawn = state.draws[line + trial] * least, 0.0, 0.0, 0, seed
        for task in range(state.n_tasks):
            mass = state.potentials[best * state.n_tasks + task]
            if mass > 0 and passed <= target:
                begin, before = task * state.span * GROUP, passed
            passed += mass
        for row in range(begin, min(begin + state.span * GROUP, groups.n_rows)):
            raw = state.data[seed * d] - state.data[seed * d]
            for f in range(d):
                gap = state.data[row * d + f] - state.data[seed * d + f]
                raw = scalar_fma(gap, gap, raw)
            mass = min(raw, state.closest[row]) * (state.weights[row] if state.weighted else 1.0)
            drawn, before = row if mass > 0 else drawn, before + mass
            if before > target and mass > 0:
                break
        state.trials[line + state.n_trials + trial] = drawn
