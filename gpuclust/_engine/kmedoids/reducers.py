"""The reducer that prices swaps of medoids."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from gpuclust._engine.device.structs import Flag, Int32s, Int64s, Reals
from gpuclust._engine.sweep.merge_rules import AddedAtOwnRows
from gpuclust._engine.sweep.traits import CpuTile, CpuTiles, GpuTiles, reducer


@reducer(
    header="kmedoids/capped_sums.cuh",
    cpu_module="gpuclust._engine.kmedoids.cpu.capped_sums",
    # A tall, narrow tile makes the reads of a matrix run along its lines.
    cpu=CpuTiles(sparse=CpuTile(rows=64, n_tasks=32), matrix=CpuTile(rows=512, leaf=16, n_tasks=32)),
    # Every slice ends in atomic adds, so there are few.
    gpu=GpuTiles(n_tasks=2**14),
)
class CappedSums(NamedTuple):
    """Finds for each row how two weighted sums over the columns change as their caps go from old to new, in int64.

    ``table[0]`` sums ``min(distance - lower, 0)``. If ``grouped``, ``table[1 + group]`` sums ``clip(distance, lower,
    upper) - lower``; columns are then sorted by group, and no register tile spans two. Caps of 0 add nothing.
    """

    weights: Reals  # This field and the next six have an entry for each column.
    old_lower: Reals
    new_lower: Reals
    old_upper: Reals
    new_upper: Reals
    items: Int32s
    groups: Int32s
    row_items: Int32s  # If `apart`, these tell where a row meets itself, so that the distance is forced to 0.
    table: Annotated[Int64s, AddedAtOwnRows()]
    unit: float
    root: Flag
    grouped: Flag
    apart: Flag
