"""What a fitted HDBSCAN tells beyond its labels, in linear time on the host.

The outlier score is GLOSH (Campello, Moulavi, Zimek and Sander, 2015). Persistence and exemplars are defined as in the
hdbscan package. Copies of a row last to an infinite level, so every scale here comes from the finite levels alone.
"""

from __future__ import annotations

import numpy as np

from gpuclust._space.density import Hierarchy, subtree_peaks
from gpuclust._space.linkage import linkage_matrix
from gpuclust.density._attachment import Attachment
from gpuclust.density._hdbscan import FlatClustering, Placement, items_of, share_of

CONDENSED_FIELDS = np.dtype([("parent", "i8"), ("child", "i8"), ("lambda_val", "f8"), ("child_size", "i8")])


def outlier_scores(flat: FlatClustering, placement: Placement) -> np.ndarray:
    """Returns 1 less each row's level over the highest level in the last cluster that held it, or below that."""
    peaks = subtree_peaks(flat.tree).take(flat.tree.owners.take(placement.items))
    return 1 - share_of(placement.levels, peaks)


def persistence(flat: FlatClustering) -> np.ndarray:
    """Returns for each label how long its rows stay in it on average, as a share of the highest level of the tree."""
    tree = flat.tree
    members = np.flatnonzero(flat.labels >= 0)
    labels = flat.labels.take(members)
    clusters = flat.chosen.take(labels)
    lives = np.minimum(tree.levels.take(members), tree.deaths.take(clusters)) - tree.births.take(clusters)
    weights = np.ones(len(members)) if flat.hierarchy.weights is None else flat.hierarchy.weights.take(members)
    shares = share_of(lives, tree.peaks.max(keepdims=True))
    return np.bincount(labels, weights * shares) / np.bincount(labels, weights)


def exemplars(flat: FlatClustering) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows that stay to the end of a leaf of the tree, sorted by label, and where each label's begin."""
    tree = flat.tree
    is_leaf = np.bincount(tree.parents[1:], minlength=len(tree.parents)) == 0
    is_exemplar = is_leaf.take(tree.owners) & (tree.levels == tree.deaths.take(tree.owners)) & (flat.labels >= 0)
    rows = np.flatnonzero(is_exemplar if flat.hierarchy.items is None else is_exemplar.take(flat.hierarchy.items))
    labels = flat.labels.take(items_of(flat.hierarchy, rows))
    order = np.argsort(labels, kind="stable")
    return rows.take(order), np.searchsorted(labels.take(order), np.arange(len(flat.chosen) + 1))


def condensed_table(flat: FlatClustering, rows: np.ndarray, n_rows: int) -> np.ndarray:
    """Returns a record for each of the fitted ``rows`` and for each cluster but the root, which is node ``n_rows``."""
    tree = flat.tree
    items = items_of(flat.hierarchy, np.arange(len(rows)))
    table = np.empty(len(rows) + len(tree.parents) - 1, CONDENSED_FIELDS)
    table["parent"] = n_rows + np.append(tree.owners.take(items), tree.parents[1:])
    table["child"] = np.append(rows, n_rows + np.arange(1, len(tree.parents)))
    table["lambda_val"] = np.append(tree.levels.take(items), tree.births[1:])
    table["child_size"] = np.append(np.ones(len(rows), np.int64), tree.sizes[1:])
    return table.take(np.lexsort((table["lambda_val"], table["parent"])))


def linkage_of_rows(hierarchy: Hierarchy, rows: np.ndarray, attachment: Attachment) -> np.ndarray:
    """Returns SciPy's matrix over all rows of the fit, of which ``rows`` were fitted.

    Each item stands at its first row. Every other row joins its anchor's item at its reach, or at that item's core
    distance if this is larger.
    """
    first_rows = rows if hierarchy.items is None else rows.take(np.unique(hierarchy.items, return_index=True)[1])
    others = np.delete(np.arange(len(attachment.anchors)), first_rows)
    items = items_of(hierarchy, attachment.anchors.take(others))
    first = np.append(others, first_rows.take(hierarchy.first))
    second = first_rows.take(np.append(items, hierarchy.second))
    heights = np.append(np.maximum(attachment.reach.take(others), hierarchy.cores.take(items)), hierarchy.heights)
    heights[np.isinf(heights)] = 2 * heights[np.isfinite(heights)].max(initial=0) or 1  # Readers of trees refuse inf.
    order = np.argsort(heights, kind="stable")
    return linkage_matrix(first.take(order), second.take(order), heights.take(order))
