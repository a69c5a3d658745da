"""Soft clustering: each row's share in each cluster of HDBSCAN, after the definition of the hdbscan package.

A row's shares total its chance to be in any cluster. They are divided in proportion to a product of two terms: one
over the distance to the cluster's nearest exemplar, and ``exp(exp(-peak / level))``. That level is where the row parts
from the cluster, and the peak is that of the last cluster that held the row.

The work is a pass over the rows and the exemplars, in batches, so the table is the only large array.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from gpuclust._input import Arrays
from gpuclust._space import Space
from gpuclust._space.density import batches, empty_table, parting_levels
from gpuclust.density._hdbscan import FlatClustering, Placement, share_of
from gpuclust.density._hdbscan_views import exemplars


def reserve_table(arrays: Arrays, n_rows: int, flat: FlatClustering) -> Any:
    """Returns the table to fill. Call this first, so that a table which cannot fit is refused before any work."""
    what = f"A table of the shares of {n_rows:,} rows in {len(flat.chosen):,} clusters"
    way_out = "Pass the rows to membership_vectors a block at a time, or raise min_cluster_size."
    return empty_table(arrays, (n_rows, len(flat.chosen)), what, way_out)


def fill_memberships(table: Any, flat: FlatClustering, rows: Space, fitted: Space, placement: Placement) -> Any:
    arrays, xp = rows.arrays, rows.xp
    n_clusters = len(flat.chosen)
    if n_clusters == 0:
        return table
    exemplar_rows, bounds = exemplars(flat)
    exemplar_space = fitted.take(arrays.asarray(exemplar_rows))
    owners = flat.tree.owners.take(placement.items)
    partings, homes, totals = _partings_and_totals(flat, owners, placement.levels)
    by_row = homes, totals, placement.levels, flat.tree.peaks.take(owners), flat.labels_of(placement)
    partings = arrays.asarray(partings)

    for batch in batches(arrays, len(rows), 64 * n_clusters, "memberships"):
        home, total, level, peak, label = (arrays.asarray(values[batch]) for values in by_row)
        distances = rows.take(arrays.arange(batch.start, batch.stop)).group_distances(exemplar_space, bounds)
        nearest = xp.min(distances, axis=1, keepdims=True)
        parting = xp.minimum(arrays.take(partings, home), level[:, None]) + sys.float_info.min
        with np.errstate(all="ignore"):
            closeness = xp.where(distances == nearest, 1.0, nearest / distances)  # This covers 0 / 0 and inf / inf.
            shares = closeness * xp.exp(xp.exp(-peak[:, None] / parting))
            shares *= (total / xp.sum(shares, axis=1))[:, None]
        table[batch, :] = _own_cluster_first(arrays, shares, label)
    return table


def _partings_and_totals(
    flat: FlatClustering, owners: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns a table of the levels of parting from each chosen cluster, each row's line in it, and each row's total.

    A total is the row's last level with any chosen cluster, over the highest peak among the clusters that it then
    leaves. For a clustered row that is its probability.
    """
    holders = flat.holders.take(owners)
    clusters, homes = np.unique(np.where(holders < 0, owners, flat.chosen.take(holders)), return_inverse=True)
    partings = parting_levels(flat.tree, clusters, flat.chosen)
    last = partings.max(axis=1, keepdims=True)
    peaks = np.where(partings == last, flat.tree.peaks.take(flat.chosen), 0).max(axis=1)
    return partings, homes, share_of(np.minimum(levels, last.take(homes)), peaks.take(homes))


def _own_cluster_first(arrays: Arrays, shares: Any, labels: Any) -> Any:
    """Swaps a clustered row's own share with its largest, which another cluster's nearer exemplar may have won."""
    xp = arrays.xp
    largest = xp.argmax(shares, axis=1)
    (rows,) = xp.nonzero((labels >= 0) & (largest != labels))
    if rows.shape[0] == 0:
        return shares
    entries = xp.reshape(shares, (-1,))
    own, other = (rows * shares.shape[1] + xp.take(columns, rows) for columns in (labels, largest))
    raised = xp.take(entries, other) * (1 + 2 * sys.float_info.epsilon)  # This lets it win a tie too.
    swapped = arrays.put(entries, xp.concat([own, other]), xp.concat([raised, xp.take(entries, own)]))
    return xp.reshape(swapped, shares.shape)
