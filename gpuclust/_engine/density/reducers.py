"""The reducer that finds connected components."""

from __future__ import annotations

from typing import NamedTuple

from gpuclust._engine.device.structs import Int32s, Real
from gpuclust._engine.sweep.traits import GpuTile, GpuTiles, compares_only, reducer


@reducer(
    header="density/components.cuh",
    cpu_module="gpuclust._engine.density.cpu.components",
    subject="linking",
    products=compares_only,
    gpu=GpuTiles(pruned_few=GpuTile(1, 16, 32, 1), pruned_many=GpuTile(2, 8, 64, 3)),
)
class Components(NamedTuple):
    """Unites the sets of a row and a column with ``raw <= radius``. Rows and columns are the same items.

    ``parents`` is a forest whose roots point at themselves and have the lowest key of their set; -1 marks an item in
    no set. ``root_ranges[node]`` holds, first and last of four, the lowest and highest root under it before the sweep.
    """

    parents: Int32s
    keys: Int32s
    root_ranges: Int32s
    radius: Real
