"""A precomputed matrix with inf for its unknown pairs, as density peaks reads it.

Densities, deltas and their products must be finite. So an unknown pair counts as farther apart than any known one, by
a fixed factor, in a copy of the matrix.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust._input import Arrays, Source, warn

AMONG_NEIGHBORS = 2.0
"""The factor for the densities that look at a row's nearest neighbours. A much larger one would swamp their mean."""
BEYOND_THE_CUTOFF = 32.0
"""The factor for the densities with a cut-off. At so many cut-offs, the Gaussian is exactly 0 in float64."""


class KnownPairs(NamedTuple):
    longest: float
    typical_count: int  # How many distances to other rows the median row has.


def with_finite_distances(source: Source, cutoff: float | None, *, has_cutoff: bool) -> tuple[Any, KnownPairs]:
    """Returns the matrix without inf, and what was known of it. ``cutoff`` is the one that the user gave, if any."""
    arrays, xp = source.arrays, source.arrays.xp
    matrix = source.space().distances()
    is_known = xp.isfinite(matrix)
    longest = float(xp.max(xp.where(is_known, matrix, 0.0))) or 1.0
    counts = arrays.to_host(xp.count_nonzero(is_known, axis=1)) - 1
    unknown = BEYOND_THE_CUTOFF * max(longest, cutoff or 0) if has_cutoff else AMONG_NEIGHBORS * longest
    unknown = min(unknown, float(np.finfo(source.dtype).max))
    return xp.where(is_known, matrix, unknown), KnownPairs(longest, math.ceil(np.median(counts)))


def warn_of_unknown_parents(arrays: Arrays, delta: Any, centers: Any, known: KnownPairs) -> None:
    """The published densities need each local peak's distance to a denser row, which is often not among the known."""
    n_adrift = np.count_nonzero(np.delete(arrays.to_host(delta), arrays.to_host(centers)) > known.longest)
    if n_adrift:
        warn(
            f"{n_adrift:,} rows that are not centres have no known distance to a denser row, so they follow an "
            "arbitrary one. Give more of the distances, ask for more clusters, or use the default density."
        )
