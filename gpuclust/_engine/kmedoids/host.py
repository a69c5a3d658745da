"""The linear steps of k-medoids, which run on the host for every device."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.kmedoids.reducers import CappedSums
from gpuclust._engine.kmedoids.structs import Assignment, Summed


@kernel
def price(block: Any, lines: Any, count: int, state: Assignment, k: int, changes: Any) -> None:
    """Adds to ``changes[candidate][slot]`` the change in cost if the candidate takes that one of k slots.

    A candidate's distances are one of the ``lines`` of the block. With k = 0 its one entry is the change if it joins.
    """
    n_entries = max(k, 1)
    for candidate in range(count):
        first_distance = lines[candidate] * state.n_items
        first_entry = candidate * n_entries
        change_on_joining = 0.0
        for i in range(state.n_items):
            distance = np.float64(block[first_distance + i])
            nearest = np.float64(state.nearest[i])
            if_medoid_stays = min(distance, nearest)
            change_on_joining += state.weights[i] * (if_medoid_stays - nearest)
            if k:
                if_medoid_leaves = min(distance, np.float64(state.second[i]))
                changes[first_entry + state.nearest_slot[i]] += state.weights[i] * (if_medoid_leaves - if_medoid_stays)
        for slot in range(n_entries):
            changes[first_entry + slot] += change_on_joining


@kernel
def reassign(to_medoids: Any, k: int, slot: int, state: Assignment) -> float:
    """Updates each item's two nearest medoids after ``to_medoids[slot]`` was written, and returns the cost."""
    n = state.n_items
    cost = 0.0
    for i in range(n):
        if (state.nearest_slot[i] == slot) | (state.second_slot[i] == slot):
            state.nearest[i] = np.inf
            state.second[i] = np.inf
            for other in range(k):
                _offer(state, i, np.int32(other), to_medoids[other * n + i])
        else:
            _offer(state, i, np.int32(slot), to_medoids[slot * n + i])
        cost += state.weights[i] * state.nearest[i]
    return cost


@inline
def _offer(state: Assignment, i: int, slot: Any, distance: float) -> None:
    """Offers item i one more medoid. There is no branch here, since none could be predicted."""
    nearest = state.nearest[i]
    second = state.second[i]
    nearest_slot = state.nearest_slot[i]
    second_slot = slot if distance < second else state.second_slot[i]
    state.nearest[i] = min(distance, nearest)
    state.second[i] = min(max(distance, nearest), second)
    state.nearest_slot[i] = slot if distance < nearest else nearest_slot
    state.second_slot[i] = nearest_slot if distance < nearest else second_slot


@kernel
def bound(
    losses: Any, joinings: Any, unit: float, share: float, drifts: Any, floor: float, out: Any, count: int
) -> None:
    """Writes ``out[low, high][candidate]``: its loss plus its negative change on joining, less and plus the error."""
    for c in range(count):
        loss = losses[c] * (1 / unit)
        joining = joinings[c] * (1 / unit)
        error = share * (loss - joining + drifts[c]) + floor
        out[c] = loss + joining - error
        out[count + c] = loss + joining + error


@kernel
def find_changes(state: Assignment, summed: Summed, k: int, changed: Any, group_sizes: Any) -> int:
    """Lists the items whose state is not the summed one, returns their number, and counts each group's columns.

    An item that changed its medoid takes two columns, since it leaves one group and enters another.
    With k = 0 there is one group, and only the nearest distance counts.
    """
    count = 0
    for i in range(state.n_items):
        differs = (summed.slot[i] < 0) | (summed.nearest[i] != state.nearest[i])
        if k:
            differs |= summed.slot[i] != state.nearest_slot[i]
            differs |= summed.second[i] != min(state.second[i], summed.limits[i])
        changed[count] = i
        count += differs
    for place in range(count):
        old_slot = summed.slot[changed[place]]
        slot = state.nearest_slot[changed[place]] if k else 0
        group_sizes[slot] += 1
        if old_slot >= 0 and old_slot != slot:
            group_sizes[old_slot] += 1
    return count


@kernel
def write_changes(
    state: Assignment, summed: Summed, k: int, changed: Any, count: int, cursors: Any, columns: CappedSums
) -> float:
    """Writes the columns that lead from the summed state to the present one, which then replaces it.

    ``cursors`` holds each group's first column. The columns are zero on entry. The result bounds the terms' total size.
    """
    size = 0.0
    for place in range(count):
        i = changed[place]
        old_slot = summed.slot[i]
        slot = state.nearest_slot[i] if k else np.int32(0)
        second = min(state.second[i], summed.limits[i]) if k else summed.second[i]
        has_moved = old_slot >= 0 and old_slot != slot
        for is_leaving in range(1 + has_moved):
            group = old_slot if is_leaving else slot
            at = cursors[group]
            cursors[group] += 1
            columns.items[at] = i
            columns.weights[at] = state.weights[i]
            if is_leaving or not has_moved:
                columns.old_lower[at] = summed.nearest[i]
                columns.old_upper[at] = summed.second[i]
            if not is_leaving:
                columns.new_lower[at] = state.nearest[i]
                columns.new_upper[at] = second
            size += 2 * state.weights[i] * abs(columns.new_lower[at] - columns.old_lower[at])
            size += state.weights[i] * abs(columns.new_upper[at] - columns.old_upper[at])
        summed.slot[i] = slot
        summed.nearest[i] = state.nearest[i]
        summed.second[i] = second
    return size
