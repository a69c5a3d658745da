"""The public ``linkage``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._engine.dendrogram import linkage_matrix
from gpuclust._space import Source, arrays_for, check_choice, read_weights
from gpuclust.hierarchy._merging import merge_all

METHODS = ("single", "complete", "average", "weighted", "ward", "centroid", "median")


def linkage(
    X: Any,
    method: str = "single",
    metric: str | Callable[..., Any] = "euclidean",
    *,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Any:
    """The SciPy linkage matrix of the rows of X."""
    check_choice("method", method, METHODS)
    with arrays_for(X, n_jobs=n_jobs) as arrays:
        if arrays.native(X, "X").ndim == 1:
            metric, options = "precomputed", {}
        source = Source(arrays, X, metric, options)
        if method in ("ward", "centroid", "median") and source.metric not in ("euclidean", "precomputed"):
            raise ValueError(f"method={method!r} needs Euclidean distances; got metric={metric!r}.")
        weights = read_weights(arrays, sample_weight, len(source), whole=False)
        space = source.space(None, weights)
        first = second = np.empty(0, np.int64)
        heights, firsts = np.empty(0), np.arange(len(space))
        if (found := space.distinct()) is not None:
            space, weights = space.take(found[0]), arrays.group_sizes(found[1], found[0].shape[0], weights)
            firsts, places = map(arrays.to_host, found)
            second = np.flatnonzero(firsts[places] != np.arange(len(places)))
            first, heights = firsts[places[second]], np.zeros(len(second))
        if len(space) > 1:
            a, b, h = merge_all(space, method, weights)
            first, second, heights = np.append(first, firsts[a]), np.append(second, firsts[b]), np.append(heights, h)
        return arrays.asarray(linkage_matrix(first, second, heights))
