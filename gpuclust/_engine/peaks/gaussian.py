"""The Gaussian density: for each item, a sum over the *other* items that keeps its relative accuracy however small."""

from __future__ import annotations

import math

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.peaks.lattice import lattice_sums
from gpuclust._engine.reductions.reducers import TERM_DECAY, TERM_SQUARED_DECAY
from gpuclust._engine.reductions.sums import Term, can_mirror, mirrored_sums, row_sums, tolerance
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import chosen, within
from gpuclust._engine.sweep.sampling import sample_distances

FLOOR_SHARE = 0.01
"""The first pass is accurate for sums above this share of a typical one. On blobs, under one row in 1,000 is below."""
LOWEST_FLOOR = 1e-3
N_SAMPLED_PAIRS = 2**12
"""These pairs estimate the typical sum. A poor estimate costs time, and no accuracy."""


def gaussian_sums(items: Items, weights: Array | None, width: float) -> Array:
    """Returns float64 sums of ``weight * exp(-(distance / width) ** 2)``.

    The first pass is sure only of the larger sums. The others get a second pass in float64, which drops terms only
    against what the row has gathered so far.
    """
    native = items.backend.np
    total = float(len(items) if weights is None else weights.sum())
    column_weights = native.ones(len(items)) if weights is None else weights
    term = _decay(items, width)
    limit = 1e30 if items.dtype == np.float32 else 1e280
    if can_mirror(items) and 1 / limit < term.parameter < limit:  # Otherwise the rate is out of range.
        by_lattice = lattice_sums(items, column_weights, total, term)
        sums, is_unsure = by_lattice or _sums_of_pairs(items, weights, total, term)
        unsure = native.flatnonzero(is_unsure)
    else:
        sums = native.zeros(len(items))
        unsure = native.arange(len(items))
    if len(unsure):
        pairs = chosen(items.widened(), unsure)
        slack = total / tolerance(items)
        sums[unsure] = pairs.restored(row_sums(pairs, pairs.by_column(column_weights), term, slack=slack)[0])
    return sums


def _sums_of_pairs(items: Items, weights: Array | None, total: float, term: Term) -> tuple[Array, Array]:
    """Returns the sums and a mask of the unsure. It drops the terms that cannot matter to a sum above a floor."""
    floor = max(FLOOR_SHARE * total * _typical_term(items, weights, term), LOWEST_FLOOR)
    halvings = math.log2(total / tolerance(items) / floor)
    reach = (halvings if items.root else math.sqrt(halvings)) / term.parameter
    unit = 2.0 ** (62 - math.ceil(math.log2(total)))
    pairs = within(items, upper=True)
    in_units = items.backend.np.full(len(items), unit) if weights is None else pairs.by_column(weights) * unit
    fixed_point, error = mirrored_sums(pairs, in_units, term, reach=reach)
    sums = pairs.restored(fixed_point[0]) / unit
    return sums, sums < max(floor, error[0] / unit / tolerance(items))


def _typical_term(items: Items, weights: Array | None, term: Term) -> float:
    sample = items.backend.to_host(sample_distances(items, weights, N_SAMPLED_PAIRS))
    with np.errstate(over="ignore", under="ignore"):
        scaled = sample.astype(np.float64) * term.parameter
        return float(np.exp2(-(scaled if items.root else scaled * scaled)).sum()) / max(len(scaled), 1)


def _decay(items: Items, width: float) -> Term:
    """Returns the term in powers of two of the raw distance, which is already squared if the items have a root."""
    rate = items.rescale(math.sqrt(math.log2(math.e)) / width)
    parameter = min(max(rate * rate if items.root else rate, 1e-307), 1e308)  # Zero or inf would make NaN.
    return Term(TERM_DECAY if items.root else TERM_SQUARED_DECAY, parameter)
