"""The ``density`` reduction: a weighted count within a radius, over the *other* items."""

from __future__ import annotations

from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.reducers import TERM_COUNT
from gpuclust._engine.reductions.sums import Term, can_mirror, mirrored_sums, row_sums
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import within

DIGIT = 2**15
"""A tile sums up to 512 weights in the working precision, which in float32 is exact for weights below this."""


def count_within(items: Items, weights: Array | None, radius: float, *, inclusive: bool) -> Array:
    """The exact total of the whole weights within the radius, in float64."""
    term = Term(TERM_COUNT, items.raw_radius(radius, inclusive=inclusive))
    pairs = within(items)
    # In up to three features, taking whole boxes saves more than symmetry does.
    mirror = can_mirror(items) and (pairs.tree is None or items.n_features > 3)
    if mirror:
        pairs = within(items, upper=True)
    native = items.backend.np
    rest = native.ones(len(items)) if weights is None else pairs.by_column(weights)
    total = native.zeros(len(items))
    place_value = 1.0
    while bool(rest.any()):  # Large weights are summed one digit at a time, so that every sum is exact.
        rest, digit = native.divmod(rest, DIGIT)
        sums = mirrored_sums(pairs, digit, term, reach=term.parameter)[0] if mirror else row_sums(pairs, digit, term)
        total += place_value * sums[0]
        place_value *= DIGIT
    return pairs.restored(total)
