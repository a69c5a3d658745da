"""How much rounding a table of precomputed distances may show before it is taken for something else.

The usual source of such rounding is the formula ``|x|^2 + |y|^2 - 2 x.y``. Its error in a squared distance is a few
units of precision of ``|x|^2``, so the root of that appears where a distance should be zero.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._input.arrays import on_host

UNIT_ROUNDING = 1e-5
"""Ten times the error of ``1 - U @ U.T`` on float32 unit rows, which does not shrink with the distances."""
ERROR_UNITS = 1024
"""The error allowed in a squared distance, in units of precision of the squared scale.

The formula errs by about four units of ``|x|^2``, so this allows rows that lie 16 times as far from the origin as
from each other.
"""
SAMPLED_ENTRIES = 4096


class Rounding(NamedTuple):
    entry: float  # How far below zero an entry may lie, and by how much mirrored entries may differ in any case.
    root: float  # How far above zero the diagonal may lie. Mirrored squares may differ by its square.


def least_rounding(largest: float) -> float:
    """Returns what is forgiven at any precision. It shrinks only for a matrix whose entries are all tiny."""
    return min(UNIT_ROUNDING, 1e-3 * max(largest, 0.0))


def rounding_in(distances: Array) -> Rounding:
    """Judges the scale and the precision of a contiguous native or host array of distances from a sample."""
    flat = distances.reshape(-1)
    positions = np.random.default_rng(0).integers(max(flat.size, 1), size=SAMPLED_ENTRIES)
    sample = on_host(flat if flat.size <= SAMPLED_ENTRIES else flat.take(positions))
    values = np.unique(sample[np.isfinite(sample) & (sample > 0)])
    if not len(values):
        return Rounding(0.0, 0.0)
    scale = float(values[int(0.9 * (len(values) - 1))])  # A huge value that stands for "no route" counts only once.
    with np.errstate(over="ignore"):
        was_single = bool((values.astype(np.float32) == values).all())  # It may have been widened since.
    share = ERROR_UNITS * float(np.finfo(np.float32 if was_single else np.float64).eps)
    floor = least_rounding(float(values[-1]))
    return Rounding(max(floor, share * scale), max(floor, math.sqrt(share) * scale))
