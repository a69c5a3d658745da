"""The gap statistic (Tibshirani, Walther and Hastie 2001). It costs one fit for each count and reference table.

The gap of a count is how much tighter the clusters of the data are than those of reference tables without any
structure, on a logarithmic scale. Tightness is the inertia under the Euclidean metric, as in the paper, and the same
sum of unsquared distances under any other.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from gpuclust import _models, _progress
from gpuclust._input import Source, arrays_for, arrays_holding, on_host
from gpuclust.metrics._centroids import Centroids
from gpuclust.metrics._mean_distances import within_dispersion
from gpuclust.metrics._partition import read_partition
from gpuclust.selection._fits import Trial

DECISIVE = 3.0
"""A gap that is higher by this many standard errors is no accident."""

_ANY_DIRECTION = (
    *("euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski"),
    *("seuclidean", "mahalanobis", "cosine", "correlation"),
)
"""These metrics take any real vector, so their reference box may be turned to fit the data."""
_OF_CATEGORIES = (
    *("dice", "hamming", "jaccard", "kulsinski", "matching", "rogerstanimoto"),
    *("russellrao", "sokalmichener", "sokalsneath", "yule"),
)

Sampler = Callable[[np.random.Generator], np.ndarray]


def dispersion(trial: Trial, measured: _models.Measured, labels: Any) -> float:
    """Returns the paper's W. Noise counts as one cluster, so that calling rows noise gains nothing."""
    with arrays_for(measured.X, n_jobs=trial.n_jobs) as arrays:
        source = Source(arrays, *measured, directed=True)
        partition = read_partition(source, labels, trial.weights, "cluster", whole_weights=False, any_count=True)
        return Centroids(partition).inertia() if source.metric == "euclidean" else within_dispersion(partition)


def check_has_features(trial: Trial) -> None:
    if _models.reads_objects(trial.clusterer) or _models.metric_of(trial.clusterer)[0] == "precomputed":
        raise ValueError(
            "score='gap' draws reference tables from the range of each feature, so it takes neither a precomputed "
            "matrix nor uncertain objects. Use 'silhouette' or 'stability'."
        )
    with arrays_holding(trial.X) as arrays:
        if Source(arrays, *_models.measured_by(trial.clusterer, trial.X)).is_sparse:
            raise ValueError(
                "score='gap' draws dense reference tables, so it does not take sparse rows. Put TruncatedSVD before "
                "the clusterer in a Pipeline, or use 'silhouette' or 'stability'."
            )


def gaps(
    trial: Trial, clusterings: list[Any], n_references: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the gap of each of the trial's counts, and its standard error."""
    observed = _log_dispersions(trial, clusterings)
    with arrays_holding(trial.X) as arrays:
        source = Source(arrays, *_models.measured_by(trial.clusterer, trial.X))
        sampler = _sampler(source, trial.weights)
    clusterer = trial.clusterer
    if source.settled_options:  # A reference table is an array, whose columns have neither names nor types.
        options = _models.metric_of(clusterer)[1] | source.settled_options
        clusterer = clone(clusterer).set_params(metric_params=options)
    expected = []
    for _ in _progress.each(range(n_references), "reference tables"):
        with arrays_holding(trial.X) as arrays:
            table = arrays.asarray(sampler(random).astype(source.dtype, copy=False))
        reference = dataclasses.replace(trial, clusterer=clusterer, X=table).reseeded(random)
        expected.append(_log_dispersions(reference, [fit.labels for fit in reference.fits()]))
    with np.errstate(invalid="ignore"):  # Clusters without spread have no finite gap, and are passed over.
        return np.mean(expected, axis=0) - observed, np.std(expected, axis=0) * math.sqrt(1 + 1 / n_references)


def first_peak(gaps: np.ndarray, errors: np.ndarray) -> int:
    """Returns the position of the first gap that the next does not exceed by a standard error.

    That is the paper's rule. It would answer 1 for four clusters on the corners of a square, since two clusters fit
    those no better than one. So, unlike in the paper, a gap that any later one exceeds decisively is passed over too.
    """
    for position, gap in enumerate(gaps[:-1]):
        later = slice(position + 1, None)
        excess = gaps[later] - gap
        if excess[0] <= errors[position + 1] and (excess <= DECISIVE * errors[later]).all():
            return position
    return len(gaps) - 1


def _log_dispersions(trial: Trial, clusterings: list[Any]) -> np.ndarray:
    measured = _models.measured_by(trial.clusterer, trial.X)
    with np.errstate(divide="ignore"):
        return np.log([dispersion(trial, measured, labels) for labels in clusterings])


def _sampler(source: Source, weights: np.ndarray | None) -> Sampler:
    """Reference tables are drawn on the host, so that a seed gives the same ones on every device."""
    rows = on_host(source.rows()).astype(np.float64)
    weights = np.ones(len(rows)) if weights is None else weights
    if source.metric in _ANY_DIRECTION:
        return _in_principal_box(rows, weights)
    if source.metric == "periodic":
        return _on_circles(rows, weights, source.settled_options["period"])
    if source.metric == "haversine":
        return _on_circles(rows, weights, np.array([np.inf, 360 if source.settled_options["degrees"] else 2 * np.pi]))
    if source.metric == "gower":
        is_category = [kind != "numeric" for kind in source.settled_options["types"]]
    else:
        is_category = [source.metric in _OF_CATEGORIES] * rows.shape[1]
    return _by_columns(rows, weights, is_category)


def _in_principal_box(rows: np.ndarray, weights: np.ndarray) -> Sampler:
    """Draws uniformly from the smallest box around the rows that lies along their principal components."""
    centre = np.average(rows, axis=0, weights=weights)
    offsets = (rows - centre)[weights > 0]
    directions = np.linalg.svd(offsets * np.sqrt(weights[weights > 0])[:, None], full_matrices=False).Vh
    components = offsets @ directions.T
    low = components.min(axis=0)
    high = components.max(axis=0)
    return lambda random: (low + random.random((len(rows), len(low))) * (high - low)) @ directions + centre


def _on_circles(rows: np.ndarray, weights: np.ndarray, periods: np.ndarray) -> Sampler:
    """Draws each periodic column from the shortest arc that holds its values, so that the origin does not matter."""
    circular = np.flatnonzero(np.isfinite(periods))
    turns = periods[circular]
    angles = np.sort(rows[weights > 0][:, circular] % turns, axis=0)
    after_widest_gap = np.diff(angles, axis=0, prepend=angles[-1:] - turns).argmax(axis=0)
    starts = angles[after_widest_gap, np.arange(len(circular))]
    unrolled = rows.copy()
    unrolled[:, circular] = (rows[:, circular] % turns - starts) % turns
    along_arcs = _by_columns(unrolled, weights, [False] * rows.shape[1])

    def sample(random: np.random.Generator) -> np.ndarray:
        table = along_arcs(random)
        table[:, circular] = (table[:, circular] + starts) % turns
        return table

    return sample


def _by_columns(rows: np.ndarray, weights: np.ndarray, is_category: list[bool]) -> Sampler:
    """Draws each column alone: a number uniformly from its range, and a category by its frequency. Gaps stay."""

    def sample(random: np.random.Generator) -> np.ndarray:
        table = rows.copy()
        for column, of_categories in zip(table.T, is_category, strict=True):
            known = np.flatnonzero(~np.isnan(column) & (weights > 0))
            values = column[known]
            if of_categories and len(known):
                column[known] = random.choice(values, len(known), p=weights[known] / weights[known].sum())
            elif len(known):
                column[known] = random.uniform(values.min(), values.max(), len(known))
        return table

    return sample
