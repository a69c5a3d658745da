"""The structs that cross into the compiled code of uncertain objects. Logarithms in them are to base 2."""

from __future__ import annotations

from typing import NamedTuple

from gpuclust._engine.device.structs import Array, Doubles, Int32s, Int64s, Real, Reals

POINT_GROUP = 4
"""The samples that are handled together. Every object is padded to a multiple of it with weightless samples."""
SUM_RUN = 256
"""The terms of a plain sum that are added up before they join its total, which bounds the rounding."""
LINE_GROUP = 32
"""The lines of a grid are padded to a multiple of this, which is whole vectors on any processor."""
NODE_RUN = 8
"""The nodes of a grid line whose sums are held in registers together."""
TABLE_SLACK = 64
"""The values that may be read, and ignored, past the end of a product's table."""


class Estimates(NamedTuple):
    """A Gaussian kernel density estimate with a Cauchy tail for each object.

    With z = (x - mean) * scale, the density at x is::

        2^log_norm * (sum_b 2^(log_weight_b - |z - point_b|^2) + 2^log_tail / prod_f (1 + stretch * z_f^2))
    """

    points: Reals  # [sample][d + 1]: its z, and then the log of its weight over the object's greatest.
    weights: Doubles  # [sample]: they add up to 1 in each object.
    bounds: Int64s  # [object + 1]: where its samples start.
    means: Doubles  # [object][d]
    scales: Doubles  # [object][d]
    widths: Doubles  # [object][d]: 1 / scales.
    log_norms: Doubles  # [object], as are the next four.
    log_tails: Doubles
    stretches: Doubles
    radii: Doubles  # No point is farther than this from 0.
    log_masses: Doubles  # The log of the total of the weights in the sum above.
    d: int


class LogDensity(NamedTuple):
    """``out[piece][column]`` is the sum over a piece's samples of weight * (the column's log density - its log_norm).

    A piece is a run of the samples of one row object. Its total depends on no other piece or column. Unless the job is
    ``paired``, each piece starts where the last one ends.
    """

    starts: Int64s  # [piece], as are the next four.
    ends: Int64s
    owners: Int64s
    partners: Int64s  # If `paired`, the piece's one column.
    by_length: Int64s  # The pieces, from the longest on.
    n_pieces: int
    paired: int
    first_column: int
    n_columns: int
    omit: int  # Whether a piece's partner is its own object, and a sample is left out of it unless it is alone.
    boosts: Doubles  # [sample]: if `omit`, the log of the factor that restores the total of the other weights.
    plain: int  # Whether a plain sum is worth trying before a running log-sum-exp.
    out: Doubles  # It starts as zeros.


class Lattice(NamedTuple):
    """The samples of the row objects, where each feature takes few distinct values.

    The distinct samples are sorted. A *line* is a run of them that differ only in the last feature of that order.
    """

    values: Doubles  # [value]: the distinct values of one feature after another.
    features: Int32s  # [value]: the feature that it belongs to.
    n_values: int
    first_last_value: int  # Where the values of the last feature begin.
    line_values: Int32s  # [line][d - 1]: the positions in `values` of its other features.
    line_bounds: Int64s  # [line + 1]: where its distinct samples start.
    n_lines: int
    last_values: Int32s  # [distinct sample]: the position in `values` of its last feature.
    n_distinct: int
    places: Int32s  # [sample]: its position among the distinct ones.
    weights: Doubles  # [sample]
    bounds: Int64s  # [object + 1]
    n_objects: int


class GridDensity(NamedTuple):
    """``table[slot][column]`` is the log density of the column at a node of a grid, in float32.

    A *line* is the nodes that differ only in the last feature.
    """

    lines: Doubles  # [d - 1][line]: its other features.
    n_lines: int
    axis: Doubles  # [node]: the last feature.
    n_nodes: int
    slots: Int32s  # [line][node]: -1 where no value is wanted.
    first_nodes: Int32s  # [line]: the first node that has a slot.
    end_nodes: Int32s  # [line]: the node after the last that has one.
    first_column: int = 0
    n_columns: int = 0
    table: Reals = None


class SparseRows(NamedTuple):
    """A sparse matrix in compressed rows."""

    bounds: Int64s
    keys: Int32s
    values: Reals


class SparseProduct(NamedTuple):
    """``out`` is some rows of a sparse matrix, times a matrix whose rows are either in ``table`` or in sparse lists.

    Keys below ``n_slots`` are rows of the table. They are added first and then the others, each in the row's order.
    """

    first_row: int
    n_rows: int
    table: Reals  # [slot][stride], and TABLE_SLACK more.
    n_slots: int
    stride: int
    n_columns: int
    out: Reals  # [row][n_columns]


class Worlds(NamedTuple):
    """The draws of two sets of objects, which are reduced to a (rows, columns) matrix of unscaled reachabilities."""

    rows: Array  # [object][draw][feature]
    columns: Array  # [object][draw][feature]
    sq_cores: Array  # [row object][a][b]: its squared core distance in each world.
    rank: int  # The rank of the wanted reachability, from 1; or 0 for the mean.
    sq_limit: float  # For a ranked reachability beyond this, any lower bound that is also beyond it will do.


class WorldReach(NamedTuple):
    """``Worlds`` as compiled code reads it. Each device lays out ``columns`` in its own way."""

    rows: Reals
    sq_cores: Reals
    columns: Reals
    n_columns: int
    n_draws: int
    d: int
    rank: int
    sq_limit: Real
    out: Reals  # [row][column]
