"""The host's linear steps of k-medoids, for both devices."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.cpu.jit import kernel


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
        begin, end = slot, slot + 1
        if slots[i] == slot or slots[n + i] == slot:
            begin, end, reaches[i], reaches[n + i] = 0, k, np.inf, np.inf
        for m in range(begin, end):
            d = table[m * n + i]
            if d < reaches[i]:
                slots[n + i], reaches[n + i] = slots[i], reaches[i]
                slots[i], reaches[i] = m, d
            elif d < reaches[n + i]:
                slots[n + i], reaches[n + i] = m, d
        cost += weights[i] * reaches[i]
    return cost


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
    terms: Any,
    tags: Any,
) -> tuple[int, float]:
    """Writes the columns of ``CappedSums`` that lead from the summed state to the present one, which replaces it.

    An item that changed its medoid leaves one group and enters another. With k = 0 only the nearest distance counts.
    ``cursors`` has k + 1 zeros. Returns the number of columns and a bound on the total size of their terms.
    """
    length, size = 0, 0.0
    for writing in range(2):  # the first round counts each group's columns
        for i in range(n):
            old_slot, slot = summed_slots[i], slots[i] if k else np.int32(0)
            old_near, old_second = summed[i], summed[n + i]
            near, second = reaches[i], min(reaches[n + i], limits[i]) if k else old_second
            if old_slot == slot and old_near == near and old_second == second:
                continue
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
