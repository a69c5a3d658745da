"""The structs of the KL divergence that cross into compiled code. Logarithms in them are to base 2."""

from __future__ import annotations

from typing import NamedTuple

from gpuclust._engine.device.structs import Doubles, Int32s, Int64s, Reals

QUAD = 4
"""Samples handled together. Every object is padded to a multiple, with weightless copies of its last sample."""
NORM, TAIL, STRETCH, RADIUS, MASS, N_TERMS = range(6)
"""The columns of ``Estimates.terms``."""
LINE_GROUP, NODE_RUN = 32, 8
"""A grid has a multiple of the first in lines, and its last axis is handled in runs of the second."""


class Estimates(NamedTuple):
    """A kernel density estimate with a Cauchy tail for each object.

    With z = (x - mean) * scale, it is 2^NORM (sum_b 2^(log weight_b - |z - point_b|^2) + 2^TAIL / prod_f (1 + STRETCH
    z_f^2)). No point is farther than RADIUS from 0, and the weights in that sum add up to 2^MASS.
    """

    points: Reals  # [sample][d + 1]: z, then the log of its weight over the object's greatest
    weights: Doubles  # adding up to 1 in each object
    bounds: Int64s
    means: Doubles  # [object][d]
    scales: Doubles
    widths: Doubles  # 1 / scales
    terms: Doubles  # [object][N_TERMS]
    d: int


class LogDensity(NamedTuple):
    """``out[piece][column]`` = the sum over a piece's samples of weight * (log estimate of the column - its NORM).

    A piece is a run of one row object's samples. Its total depends on no other piece or column.
    """

    starts: Int64s  # of the pieces, and the end of the last
    owners: Int64s
    order: Int64s  # the pieces by length
    n_pieces: int
    first_column: int = 0
    n_columns: int = 1
    own: int = 0  # whether a piece's one column is its own object
    omit: int = 0  # whether, moreover, a sample is left out of its own estimate, unless it is alone
    boosts: Doubles = None  # then, per sample, the log of the factor that restores the other weights' total
    plain: int = 0  # whether a plain sum is worth trying before a running log-sum-exp
    out: Doubles = None  # zeros


class GridDensity(NamedTuple):
    """``table[slot][column]`` = the log estimate of the column at a node, in float32.

    A line is the nodes that differ only in the last feature.
    """

    lines: Doubles  # [d - 1][line]: their other features
    n_lines: int
    axis: Doubles  # the last feature's nodes
    n_nodes: int
    slots: Int32s  # [line][node], or -1 where no value is wanted
    spans: Int32s  # [line][2]: the range of the nodes that have slots
    first_column: int
    n_columns: int
    table: Reals


class Entries(NamedTuple):
    """A sparse matrix, line by line."""

    bounds: Int64s
    keys: Int32s
    values: Reals


class SparseProduct(NamedTuple):
    """``out`` = some rows of a sparse matrix, times a matrix whose lines are either in ``table`` or in ``lists``.

    Keys below ``n_slots`` are lines of the table. They are added first, then the others, each in the row's order.
    """

    first_row: int
    n_rows: int
    table: Reals  # [slot][n_columns], and TABLE_SLACK more
    n_slots: int
    n_columns: int
    out: Reals  # [row][n_columns]


TABLE_SLACK = 64
"""Values that may be read, and ignored, past the end of a product's table."""
