"""Tables with text, dates or gaps as points in a picture: the principal coordinates of Gower's distance."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._input import Source, arrays_for, arrays_holding, canonical_name, on_host
from gpuclust._input.arrays import holds_samples
from gpuclust._input.bad_rows import UNCLUSTERED
from gpuclust._input.columns import (
    NUMBERS,
    Column,
    array_columns,
    as_cells,
    frame_columns,
    is_frame,
    is_records,
    sparse_columns_joined,
)
from gpuclust._input.dense import Rows, dense_table
from gpuclust._input.devices import backend_of, is_sparse
from gpuclust._input.gaps import has_gaps
from gpuclust._input.tensors import imported
from gpuclust._models import read_named_labels

LANDMARKS = 256
"""This many rows choose the directions. Every row is placed by its distances to them."""


def gower_options(X: Any, model: Any, labels: Any) -> dict[str, Any] | None:
    """Returns the options of the distance by which to draw X, or None if it is drawn by its features."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    is_gower = canonical_name(getattr(model, "metric", None)) == "gower"
    is_fitted_table = is_gower and tuple(shape[1:]) == (model.n_features_in_,)
    options = (model.metric_params or {}) if is_fitted_table else {}
    if is_fitted_table and shape[1] > 2:
        return options
    columns = _columns(X)
    if any(column.holds not in (NUMBERS, "") for column in columns):
        return options
    if len(columns) <= 2:  # Two features make the axes themselves, and a row with a gap is left out.
        return None
    has_gap = np.any([np.isnan(column.values) for column in columns], axis=0)
    return options if has_gap.any() and _is_any_clustered(labels, has_gap) else None


def _columns(X: Any) -> list[Column]:
    """Returns the columns of a frame, or of another table that has text or gaps."""
    X = imported(X)
    if is_frame(X):
        return frame_columns(X, "X") if is_frame(sparse_columns_joined(X)) else []
    if is_sparse(X) or holds_samples(X):
        return []
    if isinstance(X, list | tuple):
        is_table = is_records(X) or (len(X) > 0 and np.ndim(on_host(X[0])) == 1 and backend_of(X[0]) is None)
        X = as_cells(X) if is_table else None
    if getattr(X, "ndim", 0) != 2:
        return []
    if not (isinstance(X, np.ndarray) and (X.dtype == object or np.ma.is_masked(X))):
        with arrays_holding(X) as arrays:
            data = dense_table(arrays, X, "X")
            if not has_gaps(Rows(data, arrays.backend.extent(data))):
                return []
    return array_columns(np.asanyarray(on_host(X)), "X")


def _is_any_clustered(labels: Any, rows: np.ndarray) -> bool:
    """Gaps only in rows that the method set aside, as HDBSCAN does, are no reason to draw the others differently."""
    codes, names, _ = read_named_labels(labels, len(rows))
    return any(name not in UNCLUSTERED for name in names[np.unique(codes[rows])])


def principal_coordinates(X: Any, options: dict[str, Any]) -> tuple[np.ndarray, list[str]]:
    """Returns two coordinates for each row, and their titles. This is landmark MDS (de Silva and Tenenbaum 2004).

    The distances are not squared first, because without gaps Gower's distance is itself a squared Euclidean one.
    """
    with arrays_for(X) as arrays:
        space = Source(arrays, X, "gower", options).space()
        n = len(space)
        chosen = np.random.default_rng(0).choice(n, min(n, LANDMARKS), replace=False)
        landmarks = space.take(arrays.asarray(chosen))
        among_landmarks = arrays.to_host(landmarks.distances()).astype(np.float64)
        means = among_landmarks.mean(axis=0)
        projection, shares = _leading_directions((means + means[:, None] - among_landmarks - means.mean()) / 2)
        points = np.empty((n, 2))
        step = arrays.backend.block_length(8 * len(landmarks))
        for begin in range(0, n, step):
            block = space.take(arrays.arange(begin, min(begin + step, n))).distances(landmarks)
            points[begin : begin + step] = (means - arrays.to_host(block)) @ projection / 2
    titles = [f"Gower coordinate {number} ({share:.0%} of the variance)" for number, share in enumerate(shares, 1)]
    return points, titles


def _leading_directions(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From centred dot products, returns the map to two coordinates and their shares of the variance.

    A direction without variance maps to 0.
    """
    variances, directions = np.linalg.eigh(products)
    variances = np.where(variances > 1e-6 * variances.max(), variances, 0)[::-1]
    used = np.flatnonzero(variances[:2])
    projection = np.zeros((len(products), 2))
    projection[:, used] = directions[:, ::-1][:, used] / np.sqrt(variances[used])
    return projection, np.append(variances, 0)[:2] / (variances.sum() or 1)
