"""Exponential, logarithm and angle on lanes, good to a few ulp. The C library's would run one lane at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from gpuclust._engine.device.cpu.jit import inline
from gpuclust._engine.device.cpu.lanes import bits, fma, is_single, maximum, minimum, reinterpret, select, splat, sqrt

LN2 = math.log(2)
# The coefficients of 2 ** x on [-0.5, 0.5]: its Taylor series, and Chebyshev interpolants for float32 and float64.
_EXP = tuple(LN2**k / math.factorial(k) for k in range(12))
_SHORT, _LONG = (
    tuple(Chebyshev.interpolate(np.exp2, degree, (-0.5, 0.5)).convert(kind=Polynomial).coef.tolist())
    for degree in (5, 9)
)
# The series of the squared angle in the squared chord.
_ARC = tuple(2 / (k * k * math.comb(2 * k, k)) for k in range(1, 25))


@inline
def exp2(x: Any) -> Any:
    """2 ** x for x below the overflow limit. Results that would be subnormal are 0."""
    mantissa, lowest = (23, -125.0) if is_single(x) else (52, -1021.0)
    rounder = 1.5 * (1 << mantissa)  # adding it leaves the nearest integer in the low bits
    shifted = maximum(x, lowest) + rounder
    f = x - (shifted - rounder)
    p = splat(x, _EXP[6])
    if not is_single(x):
        p = fma(fma(fma(fma(fma(_EXP[11], f, _EXP[10]), f, _EXP[9]), f, _EXP[8]), f, _EXP[7]), f, p)
    p = fma(fma(fma(fma(fma(fma(p, f, _EXP[5]), f, _EXP[4]), f, _EXP[3]), f, _EXP[2]), f, _EXP[1]), f, 1.0)
    return select(x >= lowest, reinterpret(reinterpret(p) + (reinterpret(shifted) << mantissa)), 0.0)


@inline
def add_halving(total: Any, x: Any) -> Any:
    """total + 2 ** -x for x >= 0, in two thirds of the steps: good to 2e-7 or 3e-14, and never adding exactly 0."""
    mantissa, bias = (23, 127) if is_single(x) else (52, 1023)
    rounder = 1.5 * (1 << mantissa) + bias
    x = minimum(x, bias - 2)
    shifted = rounder - x
    f = (rounder - shifted) - x
    if is_single(x):
        p = fma(fma(fma(fma(fma(_SHORT[5], f, _SHORT[4]), f, _SHORT[3]), f, _SHORT[2]), f, _SHORT[1]), f, _SHORT[0])
    else:
        p = fma(fma(fma(fma(_LONG[9], f, _LONG[8]), f, _LONG[7]), f, _LONG[6]), f, _LONG[5])
        p = fma(fma(fma(fma(fma(p, f, _LONG[4]), f, _LONG[3]), f, _LONG[2]), f, _LONG[1]), f, _LONG[0])
    return fma(p, reinterpret(reinterpret(shifted) << mantissa), total)


@inline
def log2(x: Any) -> Any:
    """For normal positive x; 0 gives a finite value below every other."""
    mantissa = 23 if is_single(x) else 52
    exponent = (reinterpret(x) - reinterpret(splat(x, math.sqrt(0.5)))) >> mantissa
    m = reinterpret(reinterpret(x) - (exponent << mantissa))
    s = (m - 1.0) / (m + 1.0)  # ln m = 2 atanh s, with |s| < 0.172
    series = splat(x, 0.0)
    for k in range(4 if is_single(x) else 10, -1, -1):
        series = fma(series, s * s, 2 / LN2 / (2 * k + 1))
    rounder = splat(x, 1.5 * (1 << mantissa))
    return fma(s, series, reinterpret(reinterpret(rounder) + exponent) - rounder)


@inline
def _arc_series(x: Any, n_terms: int) -> Any:
    series = splat(x, _ARC[n_terms - 1])
    for k in range(n_terms - 2, -1, -1):
        series = fma(series, x, _ARC[k])
    return series * x


@inline
def squared_angle(apart: Any, opposed: Any) -> Any:
    """Returns the squared angle from the float64 ``|a - b| ** 2`` and ``|a + b| ** 2`` of two unit vectors.

    ``kernels/sweep/metrics.cuh`` derives the formulas.
    """
    short = _arc_series(apart, 6)
    if not bits(apart > 2.0**-7):
        return short
    lean = apart - 2.0
    series = _arc_series(select(apart <= 1, apart, select(apart <= 3, lean * lean, opposed)), 24)
    angle = sqrt(series)
    third = math.pi / 3
    middle = minimum(maximum(fma(select(lean < 0, splat(lean, -0.5), 0.5), angle, math.pi / 2), third), 2 * third)
    angle = select(apart <= 3, middle, maximum(math.pi - angle, 2 * third))
    return select(apart <= 2.0**-7, short, select(apart <= 1, minimum(series, third * third), angle * angle))
