"""Reading the vectors that go with the rows: labels and weights. Both may be on the host when the rows are not."""

from __future__ import annotations

from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device import vectors
from gpuclust._engine.device.backend import device_backend
from gpuclust._engine.device.structs import Array
from gpuclust._input.arrays import Arrays
from gpuclust._input.chunked import gathered
from gpuclust._input.columns import has_masked_rows, is_missing
from gpuclust._input.tensors import imported

MOST_FRACTIONAL_LABELS = 20
"""A few fractions that repeat, such as doses, can be labels. More than this many are taken for measurements."""


class Labels(NamedTuple):
    codes: Any  # They are int64, count from 0, and leave no number out.
    n_clusters: int
    noise: int | None  # The code of the label -1, if there is one.


def read_labels(arrays: Arrays, labels: Any, name: str, length: int | None = None) -> Labels:
    """Labels are names: whole numbers, strings or other hashable values, but none missing."""
    if hasattr(labels, "fit"):
        raise ValueError(f"{name} is an estimator; fit it, and pass its labels_.")
    labels = gathered(labels, name)
    arrays.check_beside(labels)
    labels = imported(labels)
    if device_backend(labels) is None:
        labels = _as_numbers(labels, name, length)
    values = _as_vector(arrays.native(labels, name), name, length)
    distinct, codes = vectors.encode(arrays.backend, values)
    distinct = arrays.backend.to_host(distinct)
    if not np.isfinite(distinct).all():
        raise _missing_label(name)
    _refuse_measurements(distinct, len(values), name)
    noise = np.flatnonzero(distinct == -1)
    return Labels(arrays.backend.leave(codes), len(distinct), int(noise[0]) if len(noise) else None)


def _as_numbers(given: Any, name: str, length: int | None) -> np.ndarray:
    """Returns host labels as numbers. Text and objects are numbered as they appear, and noise stays -1."""
    if np.ma.is_masked(given) or (has_masked_rows(given) and any(map(np.ma.is_masked, given))):
        raise _missing_label(name)
    labels = np.asarray(given)
    if isinstance(given, list | tuple):
        # In a mixed list, NumPy turns NaN into text, and rounds 64-bit integers to floats.
        is_rounded = labels.dtype.kind == "f" and (np.isfinite(labels) & (abs(labels) >= 2**53)).any()
        if labels.dtype.kind in "US" or is_rounded:
            labels = np.asarray(given, dtype=object)
    labels = _as_vector(labels, name, length)
    if labels.dtype.kind in "biufc":
        return labels
    values = labels.tolist()
    numbers = {label: -1 if _is_noise(label) else number for number, label in enumerate(dict.fromkeys(values))}
    if any(map(is_missing, numbers)):
        raise _missing_label(name)
    _refuse_measurements(np.array([label for label in numbers if isinstance(label, float)]), len(values), name)
    return np.fromiter(map(numbers.__getitem__, values), np.int64, len(values))


def _is_noise(label: Any) -> bool:
    """Labels that went through a file, or were made text for a plot, have their -1 as text."""
    if isinstance(label, str | bytes):
        return label.strip() in ("-1", "-1.0") if isinstance(label, str) else label.strip() == b"-1"
    return isinstance(label, Number) and bool(label == -1)


def _refuse_measurements(distinct: np.ndarray, length: int, name: str) -> None:
    """Each value of a measurement would be a cluster of its own, and any two such vectors would agree perfectly."""
    if distinct.dtype.kind != "f":
        return
    fractions = distinct[np.isfinite(distinct) & (distinct != np.floor(distinct))]
    if len(fractions) and len(distinct) > min(MOST_FRACTIONAL_LABELS, length / 2):
        raise ValueError(
            f"{name} holds continuous values, such as {fractions[0]:g}, which are not labels: {len(distinct):,} differ "
            f"among {length:,}. Pass the clusters' numbers or names; if these are names, convert them to text."
        )


def _missing_label(name: str) -> ValueError:
    return ValueError(f"{name} has missing values (NaN, inf or None); drop those rows, or label them -1 for noise.")


def read_weights(arrays: Arrays, sample_weight: Any, length: int, *, whole: bool, signed: bool = False) -> Any:
    """Returns float64 weights, or None if there are none or all are 1. A method that counts needs ``whole`` ones."""
    if sample_weight is None:
        return None
    arrays.check_beside(sample_weight)
    weights = _as_vector(arrays.native(sample_weight, "sample_weight"), "sample_weight", length).astype(np.float64)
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


def _as_vector(values: Array, name: str, length: int | None) -> Array:
    """A table of one column also serves."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} must be 1-D, with one entry per row; got shape {values.shape}.")
    if len(values) == 0:
        raise ValueError(f"{name} is empty.")
    if length is not None and len(values) != length:
        raise ValueError(f"{name} has {len(values)} entries, but there are {length} rows.")
    return values
