"""A clustering that is ready to be scored. The rows of weight 0 are gone, and so is the noise if that was asked for."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from gpuclust._input import Arrays, Source, check_choice, check_integer, read_labels, read_weights, warn
from gpuclust._input.weighted_rows import WeightedRows
from gpuclust._space import Space


class Partition(NamedTuple):
    space: Space
    labels: Any  # They count from 0, and none is unused.
    n_clusters: int
    weights: Any  # They are positive, or None if all are 1.
    sizes: Any  # The total weight of each cluster.
    total: float  # The total weight of all clusters.
    rows: Any  # Which rows of X these are, or None if all.

    def weighted_sum(self, values: Any) -> float:
        return float(self.space.xp.sum(values if self.weights is None else values * self.weights))

    def cluster_means(self, values: Any, origins: Any = None) -> Any:
        """Returns the weighted mean of each column of ``values`` in each cluster, minus that cluster's origin."""
        totals = self.space.arrays.group_totals(values, self.labels, self.n_clusters, self.weights, origins)
        return totals / self.sizes[:, None]

    def own_sizes(self) -> Any:
        """Returns the size of each row's cluster."""
        return self.space.arrays.take(self.sizes, self.labels)

    def of_clusters(self, clusters: np.ndarray) -> Partition:
        """Returns the partition of some clusters alone, which are given on the host and numbered in that order."""
        arrays, xp = self.space.arrays, self.space.xp
        numbers = np.full(self.n_clusters, -1)
        numbers[clusters] = np.arange(len(clusters))
        labels = arrays.take(arrays.asarray(numbers), self.labels)
        (kept,) = xp.nonzero(labels >= 0)
        weights = None if self.weights is None else arrays.take(self.weights, kept)
        sizes = arrays.take(self.sizes, arrays.asarray(clusters))
        rows = kept if self.rows is None else arrays.take(self.rows, kept)
        space, labels = self.space.take(kept), arrays.take(labels, kept)
        return Partition(space, labels, len(clusters), weights, sizes, float(xp.sum(sizes)), rows)


def read_partition(
    source: Source,
    labels: Any,
    sample_weight: Any,
    noise: str | None,
    *,
    whole_weights: bool = True,
    any_count: bool = False,
    without_gaps: bool = False,
    sample_size: int | None = None,
    random_state: Any = None,
) -> Partition:
    """Validates the arguments of an index. Unless ``any_count``, there must be from 2 to n - 1 clusters.

    ``without_gaps`` leaves out Gower's rows of gaps. They are near every row, so they would decide a Dunn index.
    """
    arrays = source.arrays
    check_choice("noise", noise, (None, "drop", "cluster"))
    given = read_labels(arrays, labels, "labels", len(source))
    sample_weight = source.without_bad_rows(labels, sample_weight)
    if without_gaps:
        weights = source.fit_weights(sample_weight, whole=whole_weights)
    else:
        weights = read_weights(arrays, sample_weight, len(source), whole=whole_weights)
    source.warn_if_distances()

    rows = WeightedRows.of(arrays, len(source), weights).kept
    if given.noise is not None and noise == "drop":
        rows = _without_noise(arrays, given.codes != given.noise, weights)
    elif given.noise is not None and noise is None:
        warn("labels contains -1, which is scored as one cluster. Say noise='drop' or noise='cluster' to choose.")
    if sample_size is not None:
        rows = _sample(arrays, rows, len(source), check_integer("sample_size", sample_size, 1), random_state)

    codes = given.codes
    n_clusters = given.n_clusters
    if rows is not None:
        distinct, codes = arrays.encode(arrays.take(codes, rows))
        n_clusters = distinct.shape[0]
        weights = None if weights is None else arrays.take(weights, rows)
    n_rows = codes.shape[0]
    total = float(n_rows if weights is None else arrays.xp.sum(weights))
    if not any_count and not 2 <= n_clusters < max(n_rows, total):
        raise ValueError(
            f"labels gives {n_clusters} cluster(s) for {n_rows} scored row(s), but an index needs at least 2 "
            "clusters, and one of them with more than one row."
        )
    sizes = arrays.group_sizes(codes, n_clusters, weights)
    return Partition(source.space(rows, weights), codes, n_clusters, weights, sizes, total, rows)


def _without_noise(arrays: Arrays, is_clustered: Any, weights: Any) -> Any:
    (rows,) = arrays.xp.nonzero(is_clustered if weights is None else is_clustered & (weights > 0))
    if rows.shape[0] == 0:
        raise ValueError("labels marks every row with weight as noise, so no cluster is left to score.")
    return rows


def _sample(arrays: Arrays, rows: Any, n_rows: int, size: int, random_state: Any) -> Any:
    """Draws from ``rows``, or from all rows if that is None, as scikit-learn does."""
    count = n_rows if rows is None else rows.shape[0]
    drawn = arrays.asarray(check_random_state(random_state).permutation(count)[:size])
    return drawn if rows is None else arrays.take(rows, drawn)


def undefined(index: str) -> float:
    warn(f"The {index} is undefined, because clusters without any spread coincide; returning NaN.", RuntimeWarning)
    return math.nan


def ratio(numerator: float, denominator: float, index: str) -> float:
    """Divides, and gives inf for a zero denominator. If both are zero, it warns that ``index`` is undefined."""
    if denominator:
        return numerator / denominator
    return math.inf if numerator else undefined(index)
