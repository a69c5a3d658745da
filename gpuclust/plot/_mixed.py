"""Tables with text, dates or gaps as points in a picture: the principal coordinates of Gower's distance."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._input import Source, arrays_for
from gpuclust._input.columns import NUMBERS, frame_columns, is_frame, sparse_columns_joined

LANDMARKS = 256
"""This many rows choose the directions. Every row is placed by its distances to them."""


def gower_options(X: Any, model: Any) -> dict[str, Any] | None:
    """The options of the distance by which to draw X; None if it is drawn by its features."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    as_fitted = getattr(model, "metric", None) == "gower" and tuple(shape[1:]) == (model.n_features_in_,)
    if as_fitted and shape[1] > 2:
        return model.metric_params or {}
    columns = frame_columns(X, "X") if is_frame(sparse_columns_joined(X)) else []
    has_gaps = len(columns) > 2 and any(np.isnan(column.values).any() for column in columns)
    if has_gaps or any(column.holds not in (NUMBERS, "") for column in columns):
        return (as_fitted and model.metric_params) or {}
    return None


def principal_coordinates(X: Any, options: dict[str, Any]) -> tuple[np.ndarray, list[str]]:
    """Two for each row, and their titles. Gower's distance is a squared Euclidean one, if there are no gaps."""
    with arrays_for(X) as arrays:
        space = Source(arrays, X, "gower", options).space()
        n = len(space)
        marks = space.take(arrays.asarray(np.random.default_rng(0).choice(n, min(n, LANDMARKS), replace=False)))
        among = arrays.to_host(marks.distances()).astype(np.float64)
        means = among.mean(axis=0)
        variances, directions = np.linalg.eigh((means + means[:, None] - among - means.mean()) / 2)
        variances = np.where(variances > 1e-6 * variances.max(), variances, 0)[::-1]
        top = np.flatnonzero(variances[:2])
        axes, points = directions[:, ::-1][:, top] / np.sqrt(variances[top]), np.zeros((n, 2))
        step = arrays.backend.block_length(8 * len(marks))
        for begin in range(0, n, step):
            block = space.take(arrays.arange(begin, min(begin + step, n))).distances(marks)
            points[begin : begin + step, top] = (means - arrays.to_host(block)) @ axes / 2
    shares = np.append(variances, 0)[:2] / (variances.sum() or 1)
    return points, [
        f"Gower coordinate {number} ({share:.0%} of the variance)" for number, share in enumerate(shares, 1)
    ]
