"""Dense rows: their validation, and the scaling that keeps squared differences in range."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.backend import Backend, Extent
from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.vectors import distinct_rows
from gpuclust._engine.sweep.contract import MAX_FEATURES, MAX_ROWS
from gpuclust._input.arrays import Arrays
from gpuclust._input.columns import column_names

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)

# Binary exponents between which a difference can be squared, weighted and summed without leaving the normal range.
SAFE_EXPONENTS = {FLOAT32: (-62, 40), FLOAT64: (-510, 450)}
VANISHING = -77
"""The squared difference of two float32 values below this binary exponent rounds to zero."""
DEAD_SHARE = 2.0**-64
"""A feature this far below the largest is *dead*. Sentence embeddings have such features, near 1e-33."""
TELLING_FEATURES = 16
"""How many of the widest features are compared to tell rows apart. It is a guess; too few would only cost float64."""


class NotFiniteError(ValueError):
    """A table holds NaN or inf."""


class Rows(NamedTuple):
    data: Any  # A native, C-contiguous array of floats, or a ``SparseTable``.
    extent: Extent


def precision_of(array: Any) -> np.dtype:
    return FLOAT32 if array.dtype.kind == "f" and array.dtype.itemsize <= 4 else FLOAT64


def check_table(array: Any, name: str) -> None:
    if len(array.shape) != 2:
        raise ValueError(
            f"{name} must be 2-D, with a row per item; got shape {array.shape}. "
            "Reshape your data: .reshape(-1, 1) makes one feature, and .reshape(1, -1) one row. "
            "Of a data frame, take frame[['column']] or frame.iloc[[row]]."
        )
    for count, what in zip(array.shape, ("sample", "feature"), strict=True):
        if count == 0:
            raise ValueError(f"{name} is empty: 0 {what}(s) (shape={array.shape}) while a minimum of 1 is required.")
    if array.shape[0] > MAX_ROWS:
        raise ValueError(f"{name} has {array.shape[0]:,} rows, and the limit is {MAX_ROWS:,}.")


def check_widths(widths: Sequence[int]) -> int:
    """Returns the number of features of X, which Y must share."""
    if widths[0] != widths[-1]:
        raise ValueError(f"X has {widths[0]} features, but Y has {widths[-1]}.")
    return widths[0]


def finite_extent(backend: Backend, data: Array, name: str, given: Any = None) -> Extent:
    """Refuses NaN and inf. If the data were ``given`` as a frame, the error names the column."""
    extent = backend.extent(data)
    is_finite = np.isfinite(extent.low) & np.isfinite(extent.high)
    if is_finite.all():
        return extent
    column, names = int(is_finite.argmin()), column_names(given)
    kind = "NaN" if bool(backend.np.isnan(data[:, column]).any()) else "inf"
    place = "it" if names is None else f"column {names[column]!r}"
    hint = " Only metric='gower' and 'nan_euclidean' take gaps." if kind == "NaN" else ""
    raise NotFiniteError(f"{name} must be finite, but {place} contains {kind}. Drop those rows or fill them in.{hint}")


def dense_table(arrays: Arrays, X: Any, name: str) -> Array:
    """Returns X as a native, C-contiguous table of floats, whose values are not yet checked."""
    data = arrays.native(X, name)
    check_table(data, name)
    if data.shape[1] > MAX_FEATURES:
        raise ValueError(f"{name} has {data.shape[1]:,} features, and the limit is {MAX_FEATURES:,}.")
    return arrays.backend.converted(data, precision_of(data))


def read_rows(arrays: Arrays, X: Any, name: str) -> Rows:
    data = dense_table(arrays, X, name)
    return Rows(data, finite_extent(arrays.backend, data, name, X))


def merged(extents: Sequence[Extent]) -> Extent:
    if len(extents) == 1:
        return extents[0]
    low, high, tiny = zip(*extents, strict=True)
    return Extent(np.min(low, axis=0), np.max(high, axis=0), np.min(tiny, axis=0))


def choose_scale(extent: Extent, dtype: np.dtype) -> tuple[float, np.dtype]:
    """Returns a power of two to multiply by, and the precision to work in: float64 if float32 cannot span the data."""
    largest = max(-extent.low.min(), extent.high.max())
    if largest == 0:
        return 1.0, dtype
    # These are the binary exponents of the longest possible distance and of the smallest possible difference.
    top = math.frexp(largest)[1] + 1 + len(extent.low).bit_length() // 2
    bottom = math.frexp(extent.tiny.min())[1] - np.finfo(dtype).nmant - 1
    floor, ceiling = SAFE_EXPONENTS[dtype]
    if dtype == FLOAT32 and top - bottom > ceiling - floor:
        return choose_scale(extent, FLOAT64)
    return 2.0 ** min(max(floor - bottom, 0), ceiling - top), dtype


def scaled(table: Array, scale: float, dtype: np.dtype) -> Array:
    """Returns the table times a power of two, in this precision. It copies only if it must."""
    if scale != 1:
        table = table.astype(np.result_type(table, dtype)) * scale
    return table.astype(dtype, copy=False)


def euclidean_scale(
    backend: Backend, tables: Sequence[Array], extent: Extent, dtype: np.dtype
) -> tuple[float, np.dtype]:
    """As ``choose_scale``, but dead features need not force float64.

    Their squares may round to zero, on any device, if rows that differ in them also differ in another feature.
    """
    usual = choose_scale(extent, dtype)
    sizes = np.maximum(-extent.low, extent.high)
    is_dead = (sizes > 0) & (sizes < sizes.max() * DEAD_SHARE)
    if usual[1] == dtype or not is_dead.any():
        return usual
    live = extent._replace(tiny=np.where(is_dead, np.inf, extent.tiny))
    scale, precision = choose_scale(live, dtype)
    scale = min(scale, 2.0 ** (VANISHING - math.frexp(sizes[is_dead].max())[1]))
    smallest_difference = live.tiny.min() * scale * 2.0**-24
    if precision != dtype or smallest_difference < 2.0 ** SAFE_EXPONENTS[dtype][0]:
        return usual
    widest_first = np.argsort((extent.low - extent.high)[~is_dead], kind="stable")
    telling = np.flatnonzero(~is_dead)[widest_first[:TELLING_FEATURES]]
    return (scale, dtype) if _agreement_implies(backend, tables, telling, np.flatnonzero(is_dead)) else usual


def _agreement_implies(backend: Backend, tables: Sequence[Array], features: np.ndarray, others: np.ndarray) -> bool:
    """Tells whether rows that agree in these features also agree in the others."""
    native = backend.np

    def columns(chosen: np.ndarray) -> Array:
        return native.concatenate([table.take(native.asarray(chosen), axis=1) for table in tables])

    found = distinct_rows(backend, columns(features))
    if found is None:
        return True
    firsts, positions = found
    rest = columns(others)
    return bool((rest == rest[firsts[positions]]).all())
