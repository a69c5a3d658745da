"""The host's linear steps of k-medoids, for both devices."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel


@kernel
def price(
    block: Any, lines: Any, count: int, n: int, weights: Any, slots: Any, reaches: Any, k: int, changes: Any
) -> None:
    """``changes[candidate][slot]``, zero on entry: the change in cost if the candidate takes one of k slots.

    Its distances are one of the ``lines`` of the block. With k = 0 its one entry is the change if it joins.
    """
    for candidate in range(count):
        shared, line, first = 0.0, candidate * max(k, 1), lines[candidate] * n
        for i in range(n):
            d, near = np.float64(block[first + i]), np.float64(reaches[i])
            kept = min(d, near)
            shared += weights[i] * (kept - near)
            if k:
                changes[line + slots[i]] += weights[i] * (min(d, np.float64(reaches[n + i])) - kept)
        for slot in range(max(k, 1)):
            changes[line + slot] += shared


@kernel
def reassign(table: Any, k: int, n: int, slot: int, weights: Any, slots: Any, reaches: Any) -> float:
    """Updates each item's two nearest medoids after ``table[slot]`` was written, and returns the cost."""
    cost = 0.0
    for i in range(n):
        if (slots[i] == slot) | (slots[n + i] == slot):
            reaches[i] = reaches[n + i] = np.inf
            for m in range(k):
                _offer(slots, reaches, n, i, np.int32(m), table[m * n + i])
        else:
            _offer(slots, reaches, n, i, np.int32(slot), table[slot * n + i])
        cost += weights[i] * reaches[i]
    return cost


@inline
def _offer(slots: Any, reaches: Any, n: int, i: int, slot: Any, d: float) -> None:
    """Without branches, which could not be predicted."""
    near, second, near_slot, second_slot = reaches[i], reaches[n + i], slots[i], slots[n + i]
    reaches[i], reaches[n + i] = min(d, near), min(max(d, near), second)
    second_slot = slot if d < second else second_slot
    slots[i], slots[n + i] = slot if d < near else near_slot, near_slot if d < near else second_slot


@kernel
def bound(sums: Any, stride: int, count: int, unit: float, share: float, drifts: Any, floor: float, out: Any) -> None:
    """``out[2][candidate]``: the total of its loss and its (negative) change on joining, less and plus the error."""
    for c in range(count):
        loss, joining = sums[c] * (1 / unit), sums[stride + c] * (1 / unit)
        error = share * (loss - joining + drifts[c]) + floor
        out[c], out[count + c] = loss + joining - error, loss + joining + error


@kernel
def list_changes(
    n: int,
    weights: Any,
    slots: Any,
    reaches: Any,
    limits: Any,
    summed_slots: Any,
    summed: Any,
    k: int,
    step: int,
    cursors: Any,
    changed: Any,
    terms: Any,
    tags: Any,
) -> tuple[int, float]:
    """Writes the columns of ``CappedSums`` that lead from the summed state to the present one, which replaces it.

    An item that changed its medoid leaves one group and enters another. With k = 0 only the nearest distance counts.
    ``cursors`` has k + 1 zeros, and ``changed`` room for n items.
    Returns the number of columns and a bound on the total size of their terms.
    """
    n_changed, length, size = 0, 0, 0.0
    for i in range(n):
        differs = (summed_slots[i] < 0) | (summed[i] != reaches[i])
        if k:
            differs |= (summed_slots[i] != slots[i]) | (summed[n + i] != min(reaches[n + i], limits[i]))
        changed[n_changed] = i
        n_changed += differs
    for writing in range(2):  # the first round counts each group's columns
        for place in range(n_changed):
            i = changed[place]
            old_slot, slot = summed_slots[i], slots[i] if k else np.int32(0)
            old_near, old_second = summed[i], summed[n + i]
            near, second = reaches[i], min(reaches[n + i], limits[i]) if k else old_second
            moved = old_slot >= 0 and old_slot != slot
            for leaving in range(1 + moved):
                group = old_slot if leaving else slot
                at = cursors[group]
                cursors[group] += 1
                if writing:
                    before, after = np.float32(leaving or not moved), np.float32(not leaving)
                    tags[at], tags[length + at], terms[at] = i, group, weights[i]
                    terms[length + at], terms[2 * length + at] = old_near * before, near * after
                    terms[3 * length + at], terms[4 * length + at] = old_second * before, second * after
                    size += 2 * weights[i] * abs(near * after - old_near * before)
                    size += weights[i] * abs(second * after - old_second * before)
            if writing:
                summed_slots[i], summed[i], summed[n + i] = slot, near, second
        for group in range(max(k, 1)):
            if writing:
                for at in range(cursors[group], (cursors[group] + step - 1) // step * step):
                    tags[at], tags[length + at] = 0, group
                    for line in range(5):
                        terms[line * length + at] = 0
            else:
                cursors[group], length = length, length + (cursors[group] + step - 1) // step * step
    return length, size
