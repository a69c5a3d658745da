"""What a back end folds: a ``Plan`` of tasks and a reducer.

Each class is mirrored field by field by a struct in ``kernels/`` and by methods in ``cpu/``. Arrays are C-contiguous
and on the back end's device; ``None`` is a null pointer. Arrays indexed by row or column are padded
(``Sweep.padded``), so that tiles need no guards. Per-row results are laid out ``[slice][stride]``, and a task with no
columns writes nothing. An output's annotation says how to merge it from Dask workers; see ``spread/outputs.py``.
"""

from __future__ import annotations

from typing import Annotated, NamedTuple

from gpuclust._engine.dask.merge_rules import Added, AddedAtOwnRows, Appended, Continued, OwnRows
from gpuclust._engine.device.structs import Array, Doubles, Flag, Int32s, Int64s, Real, Reals

NO_KEY = 2**31 - 1
MAX_ROWS = 2**29
"""Positions in the padded box tree must fit in 32 bits."""
MAX_FEATURES = 2**26
"""So must those in one tile of columns."""

TREE_LEAF = 32
"""Rows in the finest cell of the k-d order. A sweep may stop at a coarser level."""

WIDEST_VECTOR = 32
"""Rows in a vector of any processor. Padding allows for it, since a Dask worker's may not be the client's."""

OMIT_NOTHING, OMIT_DIAGONAL, OMIT_OWN, OMIT_LOWER = range(4)


class Tiling(NamedTuple):
    """A back end's preferred shape for one sweep."""

    group_size: int  # rows in a task
    leaf_size: int  # columns between two box tests, or two flushes
    n_tasks: int  # enough tasks to keep the device busy
    step: int = 1  # columns in a register tile
    blocks: int = 1  # on a GPU, the blocks that must fit a multiprocessor's registers at once


class Plan(NamedTuple):
    """Task (g, s) pairs rows ``row_bounds[g : g + 2]`` with columns ``column_bounds[s : s + 2]``."""

    rows: Array  # packed by the back end
    columns: Array
    row_bounds: Int32s
    column_bounds: Int32s
    windows: Int32s  # [group][2]: the only columns a group may see, if `windowed`
    own: Int32s  # the column that a row is itself, if `omit` is OMIT_OWN
    boxes: Reals  # [node][feature][2]
    axes: Int32s  # [node]: the feature that parts its children
    stride: int
    n_rows: int
    n_columns: int
    n_features: int
    first_group: int
    n_groups: int
    group_size: int
    leaf_size: int
    tree_size: int  # the columns, rounded up to a power of two
    pruned: Flag
    windowed: Flag
    omit: Flag  # OMIT_LOWER keeps only the pairs with row < column


class Distances(NamedTuple):
    """``out[column][row]``: the raw distance or its root, times both factors. An omitted pair is 0.

    If ``mirrored``, the sweep is ``OMIT_LOWER``, and each pair also goes to ``out[row][column]``.
    """

    out: Reals
    factor: Real
    second_factor: Real
    root: Flag
    mirrored: Flag = 0


ANY, LOWER_KEY, OTHER_TAG, MUTUAL = range(4)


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


class KNearest(NamedTuple):
    """The k nearest columns, ``[slice][stride][k]``, sorted; ties go to the lower key, and gaps get ``NO_KEY``."""

    keys: Int32s
    key_ranges: Int32s
    best: Annotated[Reals, OwnRows(axis=1)]
    best_keys: Annotated[Int32s, OwnRows(axis=1)]
    k: int


# With p the parameter: raw, sqrt(raw), raw <= p, 2 ** -(p raw), 2 ** -((p raw) ** 2).
TERM_RAW, TERM_ROOT, TERM_COUNT, TERM_DECAY, TERM_SQUARED_DECAY = range(5)


class RowSums(NamedTuple):
    """Float64 sums of weight times term. A box is skipped once ``slack`` times its largest term is within the sum."""

    weights: Reals
    cumulative: Doubles  # of the weights, from 0: a count takes whole boxes from it
    sums: Annotated[Doubles, OwnRows()]
    slack: float
    parameter: Real
    term: Flag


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


class CappedSums(NamedTuple):
    """Per row, in int64, how two weighted sums over the columns change as each column's caps go from old to new.

    ``table[0]`` sums ``min(distance - lower, 0)``. If ``grouped``, ``table[1 + group]`` sums ``clip(distance, lower,
    upper) - lower``; columns are then sorted by group, and no register tile spans two. Caps of 0 add nothing.
    """

    terms: Reals  # [5][column]: weight, old and new lower cap, old and new upper cap
    tags: Int32s  # [2][column]: item, group
    row_items: Int32s  # if `apart`, the distance from an item to itself is forced to 0
    table: Annotated[Int64s, AddedAtOwnRows()]
    unit: float
    root: Flag
    grouped: Flag
    apart: Flag


class Components(NamedTuple):
    """Unites the sets of a row and a column with ``raw <= radius``. Rows and columns are the same items.

    ``parents`` is a forest whose roots point at themselves and have the lowest key of their set; -1 marks an item in
    no set. ``root_ranges[node]`` holds, first and last of four, the lowest and highest root under it before the sweep.
    """

    parents: Int32s
    keys: Int32s
    root_ranges: Int32s
    radius: Real


class Farthest(NamedTuple):
    """The largest raw distance to a column with the row's own tag, or 0."""

    tags: Int32s
    maxima: Annotated[Reals, OwnRows()]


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
