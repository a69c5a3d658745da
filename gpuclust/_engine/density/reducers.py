"""The reducers of DBSCAN and DBCV."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from gpuclust._engine.device.structs import Doubles, Flag, Int32s, Real, Reals
from gpuclust._engine.reductions.reducers import Nearest
from gpuclust._engine.sweep.merge_rules import Continued, OwnRows
from gpuclust._engine.sweep.traits import GpuTile, GpuTiles, compares_only, reducer, traits_of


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


@reducer(
    header="density/inverse_powers.cuh",
    cpu_module="gpuclust._engine.density.cpu.inverse_powers",
    subject="core distances",
)
class InversePowers(NamedTuple):
    """For each row, the smallest raw distance above 0, and the sum of ``weight * (smallest / raw) ** power``.

    No term is above its weight, so no power overflows. With ``root``, the root of the ratio is raised to the power. A
    raw distance of 0, or a ratio of at most ``floor``, adds nothing. A row without any term keeps the largest number.
    Rows and columns are the same items, whose ``clusters`` rise, and only pairs within a cluster count.
    """

    clusters: Int32s
    weights: Reals
    smallest: Annotated[Reals, Continued()]
    sums: Annotated[Doubles, OwnRows()]
    floor: Real
    power: int
    root: Flag


@reducer(
    header="density/nearest_in_cluster.cuh",
    cpu_module="gpuclust._engine.density.cpu.nearest_in_cluster",
    subject="nearest rows",
    products=compares_only,
    cpu=traits_of(Nearest).cpu,
    gpu=traits_of(Nearest).gpu,
)
class NearestInCluster(NamedTuple):
    """``Nearest`` among the columns of the row's own cluster. The clusters of the columns rise."""

    nearest: Nearest
    row_clusters: Int32s
    column_clusters: Int32s
