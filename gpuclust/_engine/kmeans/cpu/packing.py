"""Packs the rows into groups on the CPU, as ``pack_groups`` does in ``kernels/kmeans/groups.cuh``."""

from __future__ import annotations

from typing import Any

from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import LANES, add_atomically, load, lowest, maximum, minimum
from gpuclust._engine.kmeans.cpu.structs import GROUP, Tasks
from gpuclust._engine.kmeans.structs import Groups
from gpuclust._engine.sweep.cpu.packing import pack_vector


@kernel
def pack_groups(data: Any, order: Any, bounds: Any, groups: Groups, tasks: Tasks) -> None:
    d = groups.n_features
    while True:
        first = add_atomically(tasks.counter, 0, tasks.run_length)
        if first >= groups.n_groups:
            return
        for group in range(first, min(first + tasks.run_length, groups.n_groups)):
            first_slot = group * GROUP
            begin = bounds[group] if groups.ordered else first_slot
            end = bounds[group + 1] if groups.ordered else min(begin + GROUP, groups.n_rows)

            for place in range(GROUP):
                at = min(begin + place, end - 1)  # Padding repeats the last row.
                groups.rows[first_slot + place] = order[at] if groups.ordered else at
            for slot in range(first_slot, first_slot + GROUP, LANES):
                row_to_prefetch = 0 if groups.ordered else slot + LANES
                pack_vector(data, d, load(groups.rows, slot), row_to_prefetch, groups.values, slot * d)

            first_padding = first_slot + end - begin
            for slot in range(first_slot, first_padding):
                groups.slots[groups.rows[slot]] = slot
            for slot in range(first_padding, first_slot + GROUP):
                groups.rows[slot] = -1
            if groups.ordered:
                _find_box(groups, group)


@inline
def _find_box(groups: Groups, group: int) -> None:
    d = groups.n_features
    for f in range(d):
        low = load(groups.values, group * GROUP * d + f * LANES)
        high = low
        for slot in range(group * GROUP + LANES, (group + 1) * GROUP, LANES):
            values = load(groups.values, slot * d + f * LANES)
            low = minimum(low, values)
            high = maximum(high, values)
        side = 2 * (group * d + f)
        groups.boxes[side] = lowest(low)
        groups.boxes[side + 1] = -lowest(0 - high)
