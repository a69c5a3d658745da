"""The steps of greedy k-means++ on the CPU, as in ``kernels/kmeans/seeding.cu``."""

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
from gpuclust._engine.kmeans.cpu.search import measure_four
from gpuclust._engine.kmeans.cpu.structs import GROUP, Tasks
from gpuclust._engine.kmeans.structs import Groups, Seeding

SPARE_VECTORS = 4
"""Besides a vector for each trial, a thread's sums have one vector before the trials and three after them."""


@kernel
def price_trials(groups: Groups, state: Seeding, step: int, sums: Any, tasks: Tasks) -> None:
    """Takes the latest seed into ``closest``, and finds the potential that each trial would leave."""
    task_rows = state.span * GROUP
    while True:
        first = add_atomically(tasks.counter, 0, tasks.run_length)
        if first >= state.n_tasks:
            return
        for task in range(first, min(first + tasks.run_length, state.n_tasks)):
            for vector in range(state.n_trials + SPARE_VECTORS):
                store(sums, vector * LANES, 0.0)
            for row in range(task * task_rows, min((task + 1) * task_rows, groups.n_rows), LANES):
                _price_vector(groups, state, step, row, sums)
            for trial in range(state.n_trials):
                state.potentials[trial * state.n_tasks + task] = total(load(sums, (trial + 1) * LANES))


@inline
def _price_vector(groups: Groups, state: Seeding, step: int, row: int, sums: Any) -> None:
    """Adds a vector of rows to the sums. The latest seed is measured with the trials, as if it were trial -1."""
    d = groups.n_features
    closest = select(lane_numbers() < groups.n_rows - row, load(state.closest, row), 0.0)
    weights = _weights_from(state, row, groups.n_rows, sums)
    for trial in range(-1, state.n_trials, 4):
        points = (
            state.seeds[max(step - 1, 0)] if trial < 0 else _trial_row(state, step, trial),
            _trial_row(state, step, trial + 1),
            _trial_row(state, step, trial + 2),
            _trial_row(state, step, trial + 3),
        )
        raw = measure_four(groups.values, row * d, LANES, d, state.data, points)
        if trial < 0:
            closest = minimum(raw[0], closest)
        else:
            _add(sums, trial, weights, minimum(raw[0], closest))
        _add(sums, trial + 1, weights, minimum(raw[1], closest))
        _add(sums, trial + 2, weights, minimum(raw[2], closest))
        _add(sums, trial + 3, weights, minimum(raw[3], closest))
    store(state.closest, row, closest)


@inline
def _trial_row(state: Seeding, step: int, trial: int) -> int:
    return state.trials[step * state.n_trials + min(trial, state.n_trials - 1)]


@inline
def _weights_from(state: Seeding, row: int, n_rows: int, spare: Any) -> Any:
    """Returns a vector of weights. The last vector goes through ``spare``, so as not to read past their end."""
    if not state.weighted:
        return splat(state.weights, 1)
    if row + LANES <= n_rows:
        return load(state.weights, row)
    for lane in range(LANES):
        spare[lane] = state.weights[min(row + lane, n_rows - 1)]
    return load(spare, 0)


@inline
def _add(sums: Any, trial: int, weights: Any, raw: Any) -> None:
    at = (trial + 1) * LANES
    store(sums, at, fma(weights, widen(raw), load(sums, at)))


@kernel
def choose_seed(groups: Groups, state: Seeding, step: int) -> None:
    """Makes the trial of lowest potential the seed of this step, and draws the trials of the next step."""
    best = 0
    lowest_potential = np.inf
    for trial in range(state.n_trials):
        potential = 0.0
        for task in range(state.n_tasks):
            potential += state.potentials[trial * state.n_tasks + task]
        if potential < lowest_potential:
            best = trial
            lowest_potential = potential
    seed = _trial_row(state, step, best)
    state.seeds[step] = seed

    for trial in range(state.n_trials):
        target = state.draws[step * state.n_trials + trial] * lowest_potential
        state.trials[(step + 1) * state.n_trials + trial] = _draw(groups, state, best, seed, target)


@inline
def _draw(groups: Groups, state: Seeding, best: int, seed: int, target: float) -> int:
    """Returns the last row with a mass whose predecessors weigh at most ``target``, or the seed if no row has any.

    A row's *mass* is its part of the potential. The sums of the tasks lead to the right task, whose rows are measured.
    """
    d = groups.n_features
    task_rows = state.span * GROUP
    first_row = 0
    mass_before = 0.0
    mass_passed = 0.0
    for task in range(state.n_tasks):
        mass = state.potentials[best * state.n_tasks + task]
        if mass > 0 and mass_passed <= target:
            first_row = task * task_rows
            mass_before = mass_passed
        mass_passed += mass

    drawn = seed
    zero = state.data[seed * d] - state.data[seed * d]  # This has the precision of the rows.
    for row in range(first_row, min(first_row + task_rows, groups.n_rows)):
        raw = zero
        for f in range(d):
            gap = state.data[row * d + f] - state.data[seed * d + f]
            raw = scalar_fma(gap, gap, raw)
        mass = min(raw, state.closest[row]) * (state.weights[row] if state.weighted else 1.0)
        if mass > 0:
            drawn = row
            mass_before += mass
            if mass_before > target:
                break
    return drawn
