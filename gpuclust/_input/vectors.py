"""Reading the vectors that go with the rows: labels and weights. Both may be on the host when the rows are not."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device import vectors
from gpuclust._engine.device.backend import device_backend
from gpuclust._input.arrays import Arrays
from gpuclust._input.chunked import gathered
from gpuclust._input.columns import is_missing
from gpuclust._input.tensors import imported


class Labels(NamedTuple):
    codes: Any  # int64, from 0, without gaps
    n_clusters: int
    noise: int | None  # the code of label -1


def read_labels(arrays: Arrays, labels: Any, name: str, length: int | None = None) -> Labels:
    """Labels are names: any numbers, strings or other hashable values, but none missing."""
    if hasattr(labels, "fit"):
        raise ValueError(f"{name} is an estimator; fit it, and pass its labels_.")
    labels = gathered(labels, name)
    arrays.check_beside(labels)
    if device_backend(labels := imported(labels)) is None:
        if np.ma.is_masked(labels):
            raise _missing_label(name)
        given, labels = labels, np.asarray(labels)
        # In a mixed list, NumPy turns NaN and -1 into text, and rounds 64-bit integers to floats.
        kind = labels.dtype.kind if isinstance(given, list | tuple) else "O"
        if kind in "US" or (kind == "f" and (np.isfinite(labels) & (abs(labels) >= 2**53)).any()):
            labels = np.asarray(given, dtype=object)
        _check_vector(labels, name, length)
        labels = labels if labels.dtype.kind in "biufc" else _numbered(labels, name)
    values = arrays.native(labels, name)
    _check_vector(values, name, length)
    distinct, codes = vectors.encode(arrays.backend, values)
    distinct = arrays.backend.to_host(distinct)
    if not np.isfinite(distinct).all():
        raise _missing_label(name)
    noise = np.flatnonzero(distinct == -1)
    return Labels(arrays.backend.leave(codes), len(distinct), int(noise[0]) if len(noise) else None)


def _numbered(labels: np.ndarray, name: str) -> np.ndarray:
    """Numbers in order of appearance, with -1 kept."""
    values = labels.tolist()
    numbers = {label: number for number, label in enumerate(dict.fromkeys(values))}
    if any(map(is_missing, numbers)):
        raise _missing_label(name)
    if -1 in numbers:
        numbers[-1] = -1
    return np.fromiter(map(numbers.__getitem__, values), np.int64, len(values))


def _missing_label(name: str) -> ValueError:
    return ValueError(f"{name} has missing values (NaN, inf or None); drop those rows, or label them -1 for noise.")


def read_weights(arrays: Arrays, sample_weight: Any, length: int, *, whole: bool, signed: bool = False) -> Any:
    """Float64 weights, or None if there are none or all are 1. A method that counts rows needs ``whole`` ones."""
    if sample_weight is None:
        return None
    arrays.check_beside(sample_weight)
    weights = arrays.native(sample_weight, "sample_weight")
    _check_vector(weights, "sample_weight", length)
    weights = weights.astype(np.float64)
    low, high = float(weights.min()), float(weights.max())
    if not np.isfinite([low, high]).all():
        raise ValueError("sample_weight must be finite, but it contains NaN or inf.")
    if low < 0 and not signed:
        raise ValueError(f"sample_weight must not be negative; its lowest value is {low:g}.")
    if low == high == 0:
        raise ValueError("sample_weight is all zero; at least one weight must be positive.")
    if whole and (bool((weights % 1).any()) or float(weights.sum()) > 2**53):
        raise ValueError(
            "sample_weight stands for repeated rows, which this method counts, so it must hold whole numbers "
            "with a total of at most 2**53. Scale and round the weights."
        )
    return None if low == high == 1 else arrays.backend.leave(weights)


def _check_vector(values: Any, name: str, length: int | None) -> None:
    if values.ndim != 1:
        raise ValueError(f"{name} must be 1-D, with one entry per row; got shape {values.shape}.")
    if len(values) == 0:
        raise ValueError(f"{name} is empty.")
    if length is not None and len(values) != length:
        raise ValueError(f"{name} has {len(values)} entries, but there are {length} rows.")
