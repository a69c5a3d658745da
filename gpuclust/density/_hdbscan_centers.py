"""The centres of HDBSCAN's clusters, in which a row counts with its weight times its probability."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._input import Arrays, Source, canonical_name, check_choice
from gpuclust._space import Space

ATTRIBUTES = ("centroids_", "medoids_")


def check_kind(kind: Any, metric: Any) -> None:
    check_choice("store_centers", kind, (None, "centroid", "medoid", "both"))
    if kind and canonical_name(metric) == "precomputed":
        raise ValueError("store_centers needs the rows, which metric='precomputed' does not give.")
    if kind in ("centroid", "both") and canonical_name(metric) == "gower":
        raise ValueError("The rows of a mixed table have no mean; with metric='gower' use store_centers='medoid'.")


def centers(kind: str, source: Source, labels: np.ndarray, shares: np.ndarray) -> dict[str, Any]:
    """Returns the attributes that ``store_centers=kind`` asks for. The source holds the fitted rows."""
    space = source.space()
    arrays = space.arrays  # Unlike the source's, these can take and add up sparse rows.
    rows = source.rows()
    found = {}
    if kind != "medoid":
        found["centroids_"] = source.means(space, rows, lambda values: _centroids(arrays, values, labels, shares))
    if kind != "centroid":
        medoids = arrays.take(rows, _medoids(space, labels, shares))
        found["medoids_"] = source.as_given(arrays.xp.astype(medoids, arrays.xp.float64))
    return found


def _centroids(arrays: Arrays, rows: Any, labels: np.ndarray, shares: np.ndarray) -> Any:
    groups = labels + 1
    totals = np.bincount(groups, shares)
    totals[0] = 1  # Group 0 is the noise, whose shares are 0.
    means = arrays.group_totals(rows, arrays.asarray(groups), len(totals), arrays.asarray(shares / totals[groups]))
    return means[1:, :]


def _medoids(space: Space, labels: np.ndarray, shares: np.ndarray) -> Any:
    """Returns for each cluster the row with the least weighted sum of distances to its members."""
    arrays = space.arrays
    _noise, *clusters = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels + 1))[:-1])
    medoids = []
    for members in clusters:
        cluster = space.take(arrays.asarray(members))
        ((_, sums),) = cluster.group_sums(arrays.full(len(members), 0), 1, arrays.asarray(shares[members]))
        medoids.append(members[int(arrays.xp.argmin(sums[0, :]))])
    return arrays.asarray(np.array(medoids, np.int64))
