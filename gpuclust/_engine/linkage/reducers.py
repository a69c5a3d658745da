"""The reducers that meet the columns in order."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from gpuclust._engine.device.structs import Doubles, Flag, Int32s, Reals
from gpuclust._engine.sweep.merge_rules import Continued, OwnRows
from gpuclust._engine.sweep.traits import GpuTile, GpuTiles, reducer

_SHORT_GROUPS = GpuTiles(dense_few=GpuTile(1, 8, 128, 3), dense_many=GpuTile(1, 8, 128, 3))
"""These reducers have one slice, so only short groups fill the card."""


@reducer(
    header="linkage/ordered_sums.cuh",
    cpu_module="gpuclust._engine.linkage.cpu.ordered",
    gpu=_SHORT_GROUPS,
)
class OrderedSums(NamedTuple):
    """Adds ``weight * distance`` to each row's float64 sum, one column after another, and finds its largest distance.

    If ``racing``, a row's score before column j is ``totals[row] * gains[j] - sum * loss``, and ``stops`` gets the
    first column at which that beats ``bars[j]``; at equal scores, a row below ``bar_rows[j]`` does. One slice only.
    """

    weights: Doubles
    sums: Annotated[Doubles, Continued()]
    maxima: Annotated[Reals, OwnRows()]
    totals: Doubles
    gains: Doubles
    bars: Doubles
    bar_rows: Int32s
    stops: Annotated[Int32s, Continued()]
    loss: float
    root: Flag
    racing: Flag


@reducer(
    header="linkage/cophenetic_sums.cuh",
    cpu_module="gpuclust._engine.linkage.cpu.ordered",
    gpu=_SHORT_GROUPS,
)
class CopheneticSums(NamedTuple):
    """``sums[3][row]``: x, x * x and x * c over the later columns, with ``x = (distance - centre) * scale``.

    Items are in a tree's leaf order, and merge ``ranks[j]``, at ``heights[j]``, joins j - 1 and j. So c, the height at
    which two items join, is that of the highest rank between them. One slice only.
    """

    ranks: Int32s
    heights: Doubles
    sums: Annotated[Doubles, OwnRows()]
    centre: float
    scale: float
    root: Flag
