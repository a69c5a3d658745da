"""Multipole expansions of a sum of Euclidean distances, for up to three features.

Take a box of points y with weights w, measured from their mean, within a radius R. A row x at distance r from that
mean is, with u = x / r^2, at

    |x - y| = r sqrt(1 - 2 u.y + |u|^2 |y|^2)

from each of them. The Taylor series of the root, cut after degree p and summed over the box, is one polynomial in u.
Its coefficients are a fixed linear map of the box's moments, the sums of w y^a.

The bound. The terms of degree n add up to (|y| / r)^n C_n(t), where t is the cosine of the angle and C_n is
Gegenbauer's polynomial of index -1/2. For n >= 2, C_n(t) = (1 - t^2) P'(t) / (n (n - 1)) with Legendre's P of degree
n - 1, so Bernstein's inequality gives |C_n| <= 1 / n. If R / r <= q, the terms that are cut off total at most

    r sum w (|y| / r)^(p + 1) / ((p + 1) (1 - q)),

while the box's true sum is at least r sum w, by convexity. Each box therefore has a *reach*, beyond which the ratio of
the two is within the tolerance. All boxes add positive amounts, so the same relative bound holds for the whole sum.

The structs are mirrored in ``kernels/reductions/multipole.cu``.
"""

from __future__ import annotations

import math
from collections import defaultdict
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.structs import Doubles, Int32s, Reals

MAX_RATIO = 0.4
"""The q of the bound. Below sqrt(2) - 1 the series converges term by term, so the polynomial hardly cancels."""

Exponents = tuple[int, ...]


class Points(NamedTuple):
    """All items, sorted by group and within each group in its own k-d order. Both arrays are padded."""

    coordinates: Reals  # [3][stride]; a feature that the items lack is zero
    weights: Doubles
    stride: int
    n_points: int


class Series(NamedTuple):
    """The terms of the polynomial, and the map from moments to coefficients as compressed rows.

    Terms rise by the exponent of the third feature, then of the second, then of the first.
    """

    exponents: Int32s  # [term][3]
    bounds: Int32s  # a coefficient adds `factors` times the moments `sources`, from bounds[term] to bounds[term + 1]
    sources: Int32s
    factors: Doubles
    n_terms: int
    degree: int  # p, which is odd so that |y|^(p + 1) needs no root
    second_degree: int  # the highest exponent of the second feature: p, or 0 if the items lack it
    third_degree: int


class Boxes(NamedTuple):
    """The box tree over one group, with an expansion for each node. Offsets are in units of the node's radius."""

    centres: Doubles  # [node][3]
    radii: Doubles
    sq_reaches: Doubles
    moments: Doubles  # [node][term]
    coefficients: Reals  # [node][term]; the polynomial hardly cancels, so it loses only a few roundings
    begin: int  # the group's first point
    end: int
    tree_size: int
    leaf_size: int  # a leaf within reach is summed point by point
    allowance: float  # the tolerance times (p + 1) (1 - q)


@cache
def series_for(n_features: int, degree: int) -> Series:
    """Returns the series with its arrays on the host.

    The root is the sum over a and b of binom(1/2, a + b) binom(a + b, a) (-2 u.y)^a |u|^2b |y|^2b, and each of those
    three powers is expanded by the multinomial theorem.
    """
    tops = [degree if feature < n_features else 0 for feature in range(3)]
    rising = product(*(range(top + 1) for top in reversed(tops)))
    terms = [exponents[::-1] for exponents in rising if sum(exponents) <= degree]
    numbers = {exponents: number for number, exponents in enumerate(terms)}
    squares = [[each for each in terms if sum(each) == b] for b in range(degree // 2 + 1)]
    rows: list[dict[int, float]] = [defaultdict(float) for _ in terms]
    for mixed in terms:
        a = sum(mixed)
        for b in range((degree - a) // 2 + 1):
            scale = _half_choose(a + b) * math.comb(a + b, a) * (-2) ** a * _multinomial(mixed)
            parts = [(numbers[_plus_twice(mixed, square)], _multinomial(square)) for square in squares[b]]
            for (term, in_u), (source, in_y) in product(parts, parts):
                rows[term][source] += scale * in_u * in_y
    return Series(
        exponents=np.array(terms, np.int32),
        bounds=np.cumsum([0, *map(len, rows)], dtype=np.int32),
        sources=np.array([source for row in rows for source in row], np.int32),
        factors=np.array([factor for row in rows for factor in row.values()]),
        n_terms=len(terms),
        degree=degree,
        second_degree=tops[1],
        third_degree=tops[2],
    )


def _half_choose(count: int) -> float:
    return math.prod((0.5 - k) / (k + 1) for k in range(count))


def _multinomial(exponents: Exponents) -> int:
    return math.factorial(sum(exponents)) // math.prod(map(math.factorial, exponents))


def _plus_twice(first: Exponents, second: Exponents) -> Exponents:
    return tuple(a + 2 * b for a, b in zip(first, second, strict=True))
