"""The reducer behind the cut-off distance."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from gpuclust._engine.device.structs import Flag, Int64s, Real, Reals
from gpuclust._engine.sweep.merge_rules import Added, Appended
from gpuclust._engine.sweep.traits import GpuTile, GpuTiles, compares_only, reducer


@reducer(
    header="peaks/histogram.cuh",
    cpu_module="gpuclust._engine.peaks.cpu.histogram",
    subject="cut-off",
    products=compares_only,
    gpu=GpuTiles(pruned_few=GpuTile(2, 8, 64, 3)),
)
class Histogram(NamedTuple):
    """Weighted counts of pairs: below ``low`` in ``tallies[0]``, and within ``[low, high]`` by bit pattern in ``bins``.

    The pairs in the bracket are also listed, in any order; ``tallies[1]`` above ``room`` means that some were lost.
    """

    weights: Int64s
    cumulative: Int64s
    bins: Annotated[Int64s, Added()]
    tallies: Annotated[Int64s, Added()]
    listed: Annotated[Reals, Appended("tallies", 1)]
    listed_weights: Annotated[Int64s, Appended("tallies", 1)]
    room: int
    low: Real
    high: Real
    shift: int
    weighted: Flag
