"""The reducers that several features share. ``sweep/contract.py`` says how their arrays are laid out."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from gpuclust._engine.device.structs import Doubles, Flag, Int32s, Int64s, Real, Reals
from gpuclust._engine.sweep.merge_rules import Added, Continued, OwnRows
from gpuclust._engine.sweep.traits import CpuTile, CpuTiles, GpuTile, GpuTiles, ProductUse, compares_only, reducer


@reducer(
    header="reductions/distances.cuh",
    cpu_module="gpuclust._engine.reductions.cpu.distances",
    subject="distances",
    # Tiles are wide and short, so that writes run along the rows of the result.
    cpu=CpuTiles(narrow=CpuTile(rows=256, leaf=16, n_tasks=2**20), wide=CpuTile(rows=128, n_tasks=512)),
    gpu=GpuTiles(dense_few=GpuTile(4, 8, 64, 3), dense_many=GpuTile(4, 16, 64, 2)),
)
class Distances(NamedTuple):
    """``out[column][row]``: the raw distance or its root, times both factors. An omitted pair is 0.

    If ``mirrored``, the sweep is ``OMIT_LOWER``, and each pair also goes to ``out[row][column]``.
    """

    out: Reals
    factor: Real
    second_factor: Real
    root: Flag
    mirrored: Flag = 0
    has_factors: Flag = 0  # whether either factor is not 1


ANY, LOWER_KEY, OTHER_TAG, MUTUAL = range(4)
"""The rules of ``Nearest``."""


@reducer(
    header="reductions/nearest.cuh",
    cpu_module="gpuclust._engine.reductions.cpu.searches",
    subject="nearest rows",
    products=compares_only,
    # A search repeats its warm-up in every slice, so it takes just enough tasks to fill the device.
    cpu=CpuTiles(narrow=CpuTile(n_tasks=32), wide=CpuTile(n_tasks=32)),
    gpu=GpuTiles(pruned_few=GpuTile(1, 8, 32, 1), pruned_many=GpuTile(2, 8, 64, 3), n_tasks=2**13),
)
class Nearest(NamedTuple):
    """The nearest allowed column with ``raw <= radius``; ties go to the lower key, and none gives ``NO_KEY``.

    ``LOWER_KEY`` allows the columns whose key is below the row's tag, and ``OTHER_TAG`` those with another tag.
    ``MUTUAL`` is ``OTHER_TAG`` with every raw distance raised to the cores of its row and its column.
    With ``flat``, all columns within the radius tie. What ``best`` holds at the start is a second radius, per row.
    """

    keys: Int32s
    row_tags: Int32s
    column_tags: Int32s
    key_ranges: Int32s  # [node][2]
    tag_ranges: Int32s
    best: Annotated[Reals, Continued()]
    best_keys: Annotated[Int32s, Continued()]
    radius: Real
    rule: Flag
    flat: Flag
    row_cores: Reals = None
    column_cores: Reals = None
    core_ranges: Reals = None


_lists_neighbors = reducer(
    header="reductions/k_nearest.cuh",
    cpu_module="gpuclust._engine.reductions.cpu.k_nearest",
    subject="neighbours",
    products=compares_only,
    cpu=CpuTiles(narrow=CpuTile(n_tasks=32), wide=CpuTile(n_tasks=32)),
    gpu=GpuTiles(
        dense_few=GpuTile(1, 16, 256, 1),
        dense_many=GpuTile(2, 8, 256, 1),
        pruned_few=GpuTile(1, 8, 32, 1),
        pruned_many=GpuTile(2, 8, 64, 3),
        n_tasks=2**11,
    ),
)
"""The declaration that the two reducers for lists of neighbours share."""


@_lists_neighbors
class KNearest(NamedTuple):
    """The k nearest columns, ``[slice][stride][k]``, sorted; ties go to the lower key, and gaps get ``NO_KEY``."""

    keys: Int32s
    key_ranges: Int32s
    best: Annotated[Reals, OwnRows(axis=1)]
    best_keys: Annotated[Int32s, OwnRows(axis=1)]
    k: int


@_lists_neighbors
class ManyNearest(KNearest):
    """The same for lists that are too long to keep sorted. As a type of its own, it is compiled only when needed."""


TERM_RAW, TERM_ROOT, TERM_COUNT, TERM_DECAY, TERM_SQUARED_DECAY = range(5)
"""The terms of a sum. With p the parameter they are raw, sqrt(raw), raw <= p, 2^-(p raw) and 2^-((p raw)^2)."""


def _use_of_term(sums: RowSums | MirroredSums | GroupMeans) -> ProductUse:
    return {TERM_COUNT: ProductUse.COMPARES, TERM_ROOT: ProductUse.SUMS_ROOTS}.get(sums.term, ProductUse.NONE)


@reducer(
    header="reductions/sums.cuh",
    cpu_module="gpuclust._engine.reductions.cpu.sums",
    subject="sums",
    products=_use_of_term,
    gpu=GpuTiles(pruned_few=GpuTile(1, 8, 32, 1)),
)
class RowSums(NamedTuple):
    """Float64 sums of weight times term. A box is skipped once ``slack`` times its largest term is within the sum."""

    weights: Reals
    cumulative: Doubles  # of the weights, from 0: a count takes whole boxes from it
    sums: Annotated[Doubles, OwnRows()]
    slack: float
    parameter: Real
    term: Flag
    least: float = 0.0  # in deciding what to skip, a smaller sum counts as this


@reducer(
    header="reductions/sums.cuh",
    cpu_module="gpuclust._engine.reductions.cpu.sums",
    subject="sums",
    products=_use_of_term,
    # A tall group spreads the cost of the atomic add to each column.
    cpu=CpuTiles(
        narrow=CpuTile(rows=256, leaf=64, n_tasks=512),
        wide=CpuTile(rows=128, n_tasks=512),
        sparse=CpuTile(rows=64, n_tasks=32),
    ),
    gpu=GpuTiles(
        dense_few=GpuTile(8, 16, 256, 3),
        dense_many=GpuTile(4, 16, 256, 2),
        pruned_few=GpuTile(8, 16, 256, 3),
        pruned_many=GpuTile(4, 16, 128, 2),
    ),
)
class MirroredSums(NamedTuple):
    """The same sums from the upper triangle, added in int64 to ``sums[label][row]``; the weights carry the unit.

    Every row group and every slice lies within one label. Boxes beyond ``reach`` are skipped.
    """

    weights: Reals
    group_labels: Int32s
    slice_labels: Int32s
    sums: Annotated[Int64s, Added()]
    reach: Real
    parameter: Real
    term: Flag


@reducer(
    header="reductions/group_means.cuh",
    cpu_module="gpuclust._engine.reductions.cpu.group_means",
    subject="sums",
    products=_use_of_term,
)
class GroupMeans(NamedTuple):
    """Each row's float64 mean term over one group of columns, its target, and the least mean over any other group.

    A group is a run of columns, known by where it ends, and its ``shares`` total 1. No slice or window may part a
    group, and the sweep is not pruned. The term is raw or its root.
    """

    shares: Reals
    ends: Int32s  # of each column's group
    target_ends: Int32s
    to_target: Annotated[Doubles, OwnRows()]  # 0 in the other slices
    to_others: Annotated[Doubles, Continued()]
    term: Flag


@reducer(
    header="reductions/farthest.cuh",
    cpu_module="gpuclust._engine.reductions.cpu.searches",
    products=compares_only,
)
class Farthest(NamedTuple):
    """The largest raw distance to a column with the row's own tag, or 0."""

    tags: Int32s
    maxima: Annotated[Reals, OwnRows()]
