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

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

# Binary exponents between which a difference can be squared, weighted and summed without leaving the normal range.
SAFE_EXPONENTS = {FLOAT32: (-62, 40), FLOAT64: (-510, 450)}
VANISHING = -77
"""The squared difference of two float32 values below this binary exponent rounds to zero."""


class NotFiniteError(ValueError):
    """A table holds NaN or inf."""


class Rows(NamedTuple):
    data: Any  # native, C-contiguous, finite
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
    """The number of features of X, which Y must share."""
    if widths[0] != widths[-1]:
        raise ValueError(f"X has {widths[0]} features, but Y has {widths[-1]}.")
    return widths[0]


def finite_extent(backend: Backend, data: Any, name: str, given: Any = None) -> Extent:
    """If the data were ``given`` as a frame, an error names the column."""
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
    """A power of two to multiply by, and the precision to work in: float64 if float32 cannot span the data."""
    largest = max(-extent.low.min(), extent.high.max())
    if largest == 0:
        return 1.0, dtype
    top = math.frexp(largest)[1] + 1 + len(extent.low).bit_length() // 2
    bottom = math.frexp(extent.tiny.min())[1] - np.finfo(dtype).nmant - 1  # of the smallest possible difference
    floor, ceiling = SAFE_EXPONENTS[dtype]
    if dtype == FLOAT32 and top - bottom > ceiling - floor:
        return choose_scale(extent, FLOAT64)
    return 2.0 ** min(max(floor - bottom, 0), ceiling - top), dtype


def euclidean_scale(backend: Backend, tables: Sequence[Any], extent: Extent, dtype: np.dtype) -> tuple[float, np.dtype]:
    """As ``choose_scale``, but *dead* features, such as those near 1e-33 in embeddings, need not force float64.

    Their squares may round to zero, on any device, if rows that differ in them also differ in another feature.
    """
    usual, sizes = choose_scale(extent, dtype), np.maximum(-extent.low, extent.high)
    dead = (sizes > 0) & (sizes < sizes.max() * 2.0**-64)
    if usual[1] == dtype or not dead.any():
        return usual
    live = extent._replace(tiny=np.where(dead, np.inf, extent.tiny))
    scale, precision = choose_scale(live, dtype)
    scale = min(scale, 2.0 ** (VANISHING - math.frexp(sizes[dead].max())[1]))
    in_range = precision == dtype and live.tiny.min() * scale * 2.0**-24 >= 2.0 ** SAFE_EXPONENTS[dtype][0]
    widest = np.flatnonzero(~dead)[np.argsort((extent.low - extent.high)[~dead], kind="stable")[:16]]
    return (scale, dtype) if in_range and _determine(backend, tables, widest, np.flatnonzero(dead)) else usual


def _determine(backend: Backend, tables: Sequence[Any], features: np.ndarray, others: np.ndarray) -> bool:
    """Whether rows that agree in these features also agree in the others."""
    native = backend.np
    keys, rest = (
        native.concatenate([t.take(native.asarray(some), axis=1) for t in tables]) for some in (features, others)
    )
    found = distinct_rows(backend, keys)
    return found is None or bool((rest == rest[found[0][found[1]]]).all())
