"""The reducers of hierarchical clustering. ``sweep/contract.py`` says how their arrays are laid out."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from gpuclust._engine.device.structs import Doubles, Flag, Int32s, Int64s, Reals
from gpuclust._engine.linkage.clusters import Clusters
from gpuclust._engine.sweep.merge_rules import Continued, OwnRows
from gpuclust._engine.sweep.traits import CpuTile, CpuTiles, GpuTile, GpuTiles, compares_only, reducer

TIGHT_BOUNDS = 1 + 1 / 32
"""Any lower bound on a distance admits the right partner. One looser than this factor would admit many others."""


@reducer(
    header="linkage/partners.cuh",
    cpu_module="gpuclust._engine.linkage.cpu.partners",
    products=compares_only,
    cpu=CpuTiles(wide=CpuTile(n_tasks=32)),
    gpu=GpuTiles(
        dense_few=GpuTile(1, 8, 128, 1),
        dense_many=GpuTile(2, 8, 128, 1),
        pruned_few=GpuTile(1, 8, 32, 1),
        pruned_many=GpuTile(2, 8, 64, 1),
        n_tasks=2**12,
    ),
)
class Partners(NamedTuple):
    """The cheapest other cluster for each row's slot, ``[slice][stride]``. Ties go to the lower tag."""

    clusters: Clusters
    slots: Int64s
    inverse_ranges: Reals  # [node][2]
    best: Annotated[Doubles, Continued()]  # the cost, which is inf on entry
    found: Annotated[Int64s, Continued()]  # the *label*, tag << 32 | slot, which is NO_PAIR on entry


LINK_LARGEST, LINK_RAW, LINK_ROOT, LINK_SQUARE = range(4)
"""A link is the largest raw distance, or the mean of the raw distances, of their roots or of their squares."""

NO_MARK, END_OF_RUN = -1, -2
RUN_LENGTH = 64
"""A mean is summed in the working precision over runs of this many members, and in float64 over the runs."""


@reducer(header="linkage/links.cuh", cpu_module="gpuclust._engine.linkage.cpu.links")
class Links(NamedTuple):
    """``out[cluster][stride]``: the link from each row to each cluster of columns.

    The columns are sorted by cluster, and no slice cuts one. Runs are counted from a cluster's first member, and no dot
    product stands in for a distance, so a link has the same bits in whichever batch and tile it is computed.
    """

    shares: Reals
    marks: Int32s  # the cluster of which a column is the last member, or else END_OF_RUN or NO_MARK
    out: Annotated[Reals, OwnRows()]
    link: Flag


class LinkTotals(NamedTuple):
    """Folds the rows ``begin`` to ``end`` of a ``Links`` result, cluster by cluster, into ``table[line][cluster]``."""

    links: Reals  # [line][stride]
    shares: Reals  # [row]
    bounds: Int64s  # [cluster]: its first row
    table: Reals  # [line][width]
    begun: Doubles  # [line]: the total so far of a cluster whose first rows come before `begin`
    unfinished: Doubles  # [line]: receives the total of the last cluster, which may go on after `end`
    stride: int
    width: int
    begin: int
    end: int
    first_cluster: int
    n_clusters: int
    n_lines: int
    takes_largest: int


_SHORT_GROUPS = GpuTiles(dense_few=GpuTile(1, 8, 128, 3), dense_many=GpuTile(1, 8, 128, 3))
"""The reducers below have one slice, so only short groups of rows fill a card."""


@reducer(header="linkage/ordered_sums.cuh", cpu_module="gpuclust._engine.linkage.cpu.ordered", gpu=_SHORT_GROUPS)
class OrderedSums(NamedTuple):
    """Adds ``weight * distance`` to each row's float64 sum, one column after another, and finds its largest distance.

    If ``stops_early``, a row's score before column j is ``totals[row] * gains[j] - sum * loss``, and ``stops`` gets the
    first column at which that beats ``bars[j]``. At equal scores, a row below ``bar_rows[j]`` beats it.
    """

    weights: Doubles
    sums: Annotated[Doubles, Continued()]
    maxima: Annotated[Reals, OwnRows()]
    root: Flag
    stops_early: Flag = 0
    totals: Doubles = None
    gains: Doubles = None
    bars: Doubles = None
    bar_rows: Int32s = None
    stops: Annotated[Int32s, Continued()] = None
    loss: float = 0.0


@reducer(header="linkage/cophenetic_sums.cuh", cpu_module="gpuclust._engine.linkage.cpu.ordered", gpu=_SHORT_GROUPS)
class CopheneticSums(NamedTuple):
    """``sums[3][row]``: x, x * x and x * c over the later columns, with ``x = (distance - centre) * scale``.

    Items are in a tree's leaf order, and merge ``ranks[j]``, at ``heights[j]``, joins j - 1 and j. So c, the height at
    which two items join, is that of the highest rank between them.
    """

    ranks: Int32s
    heights: Doubles
    sums: Annotated[Doubles, OwnRows()]
    centre: float
    scale: float
    root: Flag
