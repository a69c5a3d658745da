"""The structs and constants that the CPU code of density peaks shares with ``kernels/peaks/``.

A *list* holds the nearest neighbours of one item. Lists are stored in the order in which the search visits the items,
so that consecutive lists name the same neighbours. Logarithms of distances are in the engine's own unit.
"""

from __future__ import annotations

from typing import NamedTuple

from gpuclust._engine.device.structs import Array, Doubles, Int32s, Int64s, Reals

SHARPEN = 0.5
"""How far a log density is pushed away from the mean of its neighbours'. It raised the mean ARI by 0.01."""
STRETCH = 3.0
"""A link that is longer than its target's reach loses this multiple of the logarithm of the excess.

Without the penalty the mean ARI was 0.04 lower.
"""
STRETCH_SLACK = 1e-6
"""A smaller logarithm of the excess is the rounding of ``log_ratios``, and costs nothing."""

LEVEL_UNIT = 2.0**36
"""A *level* is a log density times this, rounded to an integer.

Rounding makes densities equal that differ only by the order of a sum, so that every device breaks their tie alike.
"""
LEVEL_FLOOR = -(2**60)
"""No level is this low. The table of saddles holds levels less this, so that zero can mean that a slot is empty."""
TALLY_UNIT = 2.0**24
"""Logarithms are summed over lists as integers in this unit, which gives the same total in any order."""
MAX_LOG_RATIO = 100.0
"""The cap on one such logarithm, under which the total of the most rows allowed fits in 63 bits."""
MAX_PROBES = 128
"""The table of saddles counts as full when so many slots in a row are taken."""
HASH_FACTOR = 0x2545F4914F6CDD1D
"""An odd number with well-mixed bits, which scatters the pairs of basins over that table."""

LINES = 4
"""The OAS density handles so many vectors together, which quarters the traffic to its matrices."""
FLAT_SHARE = 1e-12
"""For the OAS density, neighbours coincide if their variance is at most this share of their mean squared offset."""


class FullLists(NamedTuple):
    """A block of lists as the search gives them, sorted by distance."""

    items: Int32s  # [list]: whose list it is
    raws: Reals  # [list][k]
    neighbors: Int32s  # [list][k]
    k: int
    root: int  # whether a distance is the root of the raw value


class ShortLists(NamedTuple):
    """What is kept of every list. Its *radius* is the distance to the last of its k neighbours."""

    items: Int32s  # [list]
    neighbors: Int32s  # [list][width]
    log_ratios: Array  # [list][width], in float32: ln(radius / distance), or inf where the distance is zero
    spreads: Array  # [list], in float32: the mean of that logarithm over all neighbours but the last
    log_radii: Doubles  # [item]
    width: int


class Terms(NamedTuple):
    """The parts of the log density, which cannot be added up before the dimension is known.

    The first is minus the logarithm of the mean distance. With weights, the second is that of the mean weight.
    """

    weights: Doubles  # [item]
    plain: Doubles  # [item][term]
    sharpened: Doubles  # [item][term]
    n_terms: int


class Ascent(NamedTuple):
    """Each item's step to the first denser one among its nearest ``n_links``. A *peak* has none, and stays."""

    levels: Int64s  # [item]
    parents: Int64s  # [item]
    log_reaches: Doubles  # [item]: of the distance to the last of those neighbours
    basins: Int32s  # [item]: set only for a peak, which numbers its basin in no particular order
    n_peaks: Int64s  # [1]
    n_links: int
    min_log_ratio: float  # only a neighbour with at least this log ratio is stepped to


class BasinTables(NamedTuple):
    """Integer results for the basins, which start as zeros. The saddles are a hash table with linear probing."""

    peaks: Int64s  # [basin]
    levels: Int64s  # [basin]: of the peak
    sizes: Int64s  # [basin]
    spreads: Int64s  # [basin]: the total, in ``TALLY_UNIT``
    pairs: Int64s  # [slot]: the lower basin times ``n_basins`` plus the higher, which is never 0
    saddles: Int64s  # [slot]: the highest level of a link between them, less ``LEVEL_FLOOR``
    overflow: Int64s  # [1]: not 0 if a pair found no slot
    n_basins: int
    n_slots: int  # a power of two
