"""Compiles the methods before a user waits for them, by running each on a little generated data."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone

from gpuclust import _progress, metrics
from gpuclust.density import DBSCAN, HDBSCAN, OPTICS, DensityPeaks
from gpuclust.hierarchy import AgglomerativeClustering, DivisiveClustering
from gpuclust.partition import KMeans, KMedoids

N_BLOBS = 8
SMALL, MEDIUM, LARGE = 150, 3_000, 33_000
"""The engine takes different routes for these numbers of rows. At LARGE it does so only for few features."""
FEW_FEATURES = 3


def compile_ahead(
    estimators: Iterable[Any] | None = None,
    *,
    n_features: Iterable[int] = (2, 10),
    dtypes: Iterable[Any] = ("float64",),
) -> None:
    """Compile now what later calls would wait for, and keep it in the cache on disk.

    Call it while building a container or starting a server. It compiles ``fit``, ``predict`` and the silhouette. The
    ``device`` setting chooses between the CPU and a GPU, as in any call.

    Parameters
    ----------
    estimators : list of estimators, optional
        The estimators that will be used, with their metrics and methods. They are not changed. The default is each
        estimator for rows of numbers, with its default parameters.
    n_features : list of int
        The numbers of features to expect. The CPU shares one compilation among similar numbers.
    dtypes : list of data types
        The precisions to expect. Input that is not float32 is computed in float64.

    Examples
    --------
    >>> import gpuclust
    >>> gpuclust.compile_ahead([gpuclust.KMeans()], n_features=[2], dtypes=["float32"])
    """
    estimators = _default_estimators() if estimators is None else list(estimators)
    tables = [
        _blobs(n_rows, d, dtype)
        for d, dtype, n_rows in product(n_features, dtypes, (SMALL, MEDIUM, LARGE))
        if n_rows < LARGE or d <= FEW_FEATURES
    ]
    with _progress.showing():
        for estimator, (X, labels) in _progress.each(list(product(estimators, tables)), "methods"):
            if isinstance(estimator, DivisiveClustering) and len(X) == LARGE:
                continue  # It would take long, and compile nothing new.
            clone(estimator).fit(X).predict(X[:SMALL])
            options = getattr(estimator, "metric_params", None) or {}
            metrics.silhouette_score(X, labels, metric=getattr(estimator, "metric", "euclidean"), **options)


def _default_estimators() -> list[Any]:
    classes = AgglomerativeClustering, DBSCAN, DensityPeaks, DivisiveClustering, HDBSCAN, KMeans, KMedoids, OPTICS
    return [cls() for cls in classes]


def _blobs(n_rows: int, n_features: int, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns clusters within the unit cube around 0, which are valid rows for every metric of numbers."""
    rng = np.random.default_rng(0)
    labels = np.arange(n_rows) % N_BLOBS
    X = rng.uniform(-0.7, 0.7, (N_BLOBS, n_features))[labels] + rng.normal(0, 0.04, (n_rows, n_features))
    return X.astype(dtype), labels
