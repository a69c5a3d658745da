"""The ``density`` reduction: a weighted count within a radius, or a Gaussian sum, over the *other* items."""

from __future__ import annotations

import math

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.reducers import TERM_COUNT, TERM_DECAY, TERM_SQUARED_DECAY
from gpuclust._engine.reductions.sums import Term, can_mirror, mirrored_sums, row_sums, tolerance
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import chosen, within
from gpuclust._engine.sweep.sampling import sample_distances

DIGIT = 2**15
"""A tile sums up to 512 weights in the working precision, which in float32 is exact for weights below this."""


def count_within(items: Items, weights: Array, radius: float, *, inclusive: bool) -> Array:
    """The exact total of the whole weights within the radius, in float64."""
    xp = items.backend.np
    term = Term(TERM_COUNT, items.raw_radius(radius, inclusive=inclusive))
    pairs = within(items)
    # In few dimensions, taking whole boxes saves more than symmetry does.
    mirror = can_mirror(items) and (pairs.tree is None or items.n_features > 3)
    pairs = within(items, upper=True) if mirror else pairs
    rest = xp.ones(len(items)) if weights is None else pairs.by_column(weights)
    total, place = xp.zeros(len(items)), 1.0
    while bool(rest.any()):
        rest, digit = xp.divmod(rest, DIGIT)
        sums = mirrored_sums(pairs, digit, term, reach=term.parameter)[0] if mirror else row_sums(pairs, digit, term)
        total, place = total + place * sums[0], place * DIGIT
    return pairs.restored(total)


def gaussian_sums(items: Items, weights: Array, width: float) -> Array:
    """Float64 sums of ``weight * exp(-(distance / width) ** 2)``.

    The first pass drops the terms that together cannot matter to a sum above a floor. Sums below the floor get a
    second look in float64, which drops terms only against what the row has gathered so far.
    """
    xp = items.backend.np
    whole_weights, weights = weights, xp.ones(len(items)) if weights is None else weights
    total = float(weights.sum())
    slack = total / tolerance(items)
    term = _decay(items, width)
    sums, low = xp.zeros(len(items)), xp.arange(len(items))
    if can_mirror(items) and 1e-30 < term.parameter < 1e30:
        scaled = sample_distances(items, whole_weights, 2**12).astype(np.float64) * term.parameter
        typical = total * float(xp.exp2(-(scaled if items.root else scaled * scaled)).sum()) / max(len(scaled), 1)
        floor = max(typical / 100, 1e-3)  # on blobs, under one row in a thousand falls below it
        halvings = math.log2(slack / floor)
        reach = (halvings if items.root else math.sqrt(halvings)) / term.parameter
        unit = 2.0 ** (62 - math.ceil(math.log2(total)))
        pairs = within(items, upper=True)
        fixed, error = mirrored_sums(pairs, pairs.by_column(weights) * unit, term, reach=reach)
        sums = pairs.restored(fixed[0]) / unit
        low = xp.flatnonzero(sums < max(floor, error[0] / unit / tolerance(items)))
    if len(low):
        pairs = chosen(items.widened(), low)
        sums[low] = pairs.restored(row_sums(pairs, pairs.by_column(weights), term, slack=slack)[0])
    return sums


def _decay(items: Items, width: float) -> Term:
    rate = items.rescale(math.sqrt(math.log2(math.e)) / width)
    parameter = min(max(rate * rate if items.root else rate, 1e-307), 1e308)  # zero or inf would make NaN
    return Term(TERM_DECAY if items.root else TERM_SQUARED_DECAY, parameter)
