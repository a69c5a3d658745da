"""The compiled metrics. ``cpu/metrics.py`` and ``kernels/sweep/metrics.cuh`` implement each under the same name.

A metric gives the *raw* distance, which orders pairs as the true one does; ``Items`` holds the last step.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from gpuclust._engine.device.structs import Array, Flag, Int32s, Real, Reals


class SquaredEuclidean(NamedTuple):
    """The sum of the squared gaps between two rows."""


class Manhattan(NamedTuple):
    """The sum of the absolute gaps between two rows."""


class Chebyshev(NamedTuple):
    """The largest absolute gap between two rows."""


NORMS = (SquaredEuclidean, Manhattan, Chebyshev)


class QuantizedRows(NamedTuple):
    """Rows rounded to 16 bits, with the terms of their bounds; see ``dot_product_bounds``."""

    words: Int32s  # two codes each, in the back end's layout
    scales: Reals
    norms: Reals
    margins: Reals


class WideEuclidean(NamedTuple):
    """``SquaredEuclidean`` in a tile that is shaped for many features."""


class Products(NamedTuple):
    """``SquaredEuclidean``, with the codes of a sweep's rows and columns."""

    rows: QuantizedRows
    columns: QuantizedRows
    below: Real
    above: Real
    split: Flag


class Arc(NamedTuple):
    """The squared angle between unit vectors in three dimensions."""


class Periodic(NamedTuple):
    """The squared Euclidean distance, each difference taken the short way round. No feature spans over its period."""

    periods: Array  # inf for an ordinary feature


BOXED = (*NORMS, Arc, Periodic)
"""The metrics for which a box bounds the distance, so that sweeps can prune."""


class Minkowski(NamedTuple):
    p: Real


class Canberra(NamedTuple):
    weights: Array


class BrayCurtis(NamedTuple):
    weights: Array


class Hamming(NamedTuple):
    weights: Array
    total: Real


class JensenShannon(NamedTuple):
    """The divergence, of rows that sum to one."""


class NanEuclidean(NamedTuple):
    """The mean squared difference over the features that both rows have, times their full number. NaN is a gap."""

    n_features: Real
    undefined: Real  # the distance of a pair that has no feature in common


class Gower(NamedTuple):
    """The weighted mean of the terms of the features that a pair can use; NaN is a gap.

    Features come in five runs: numeric and nominal ones without gaps, which weigh ``total``, both with gaps, and
    asymmetric ones. The integers say where each run after the first begins.
    """

    weights: Array
    scales: Array  # of a numeric feature: its weight over its range
    total: Real
    top: Real  # no distance exceeds it, not even by rounding
    undefined: Real  # the distance of a pair that can use no feature
    nominal: int
    numeric_with_gaps: int
    nominal_with_gaps: int
    asymmetric: int


DICE, JACCARD, KULSINSKI, MATCHING, ROGERS_TANIMOTO, RUSSELL_RAO, SOKAL_SNEATH, YULE = range(8)
APART_FROM_COPIES = (KULSINSKI, RUSSELL_RAO)
"""Under these formulas a row is not at distance 0 from a copy of itself."""


class Boolean(NamedTuple):
    """A formula of the weighted counts of true features, in int32 words of features that share a weight."""

    weights: Array
    total: Real
    formula: int


RECTANGLE, DIRECTED, SYMMETRIC, CONDENSED = range(4)


class Lookup(NamedTuple):
    """Reads a flat matrix; an item's only coordinate is its position in it.

    Negative entries read as zero, and so does the diagonal of every layout but ``RECTANGLE``. ``SYMMETRIC`` reads
    the upper triangle alone, so that rounding between the two halves cannot make passes disagree.
    """

    values: Array
    origin: int
    row_stride: int
    column_stride: int
    scale: Real
    layout: int


Metric = tuple[Any, ...]
"""Any of the structs above."""
