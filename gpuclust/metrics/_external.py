"""The external indices, from the non-zero cells of the table of classes by clusters. -1 is an ordinary label."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from gpuclust._input import arrays_for, check_choice, read_labels


class _Table(NamedTuple):
    """Host int64 vectors."""

    classes: np.ndarray  # per cell
    clusters: np.ndarray
    counts: np.ndarray
    class_sizes: np.ndarray
    cluster_sizes: np.ndarray

    @property
    def n(self) -> int:
        return int(self.counts.sum())

    def pairs(self) -> tuple[int, int, int]:
        """Pairs of rows together in both labelings, in the predicted one, and in the true one."""
        both, predicted, true = (
            int((m * (m - 1) // 2).sum()) for m in (self.counts, self.cluster_sizes, self.class_sizes)
        )
        return both, predicted, true


def _table(labels_true: Any, labels_pred: Any) -> _Table:
    with arrays_for(labels_true, labels_pred) as arrays:
        true, predicted = (
            read_labels(arrays, labels_true, "labels_true"),
            read_labels(arrays, labels_pred, "labels_pred"),
        )
        if (n := true.codes.shape[0]) != (m := predicted.codes.shape[0]):
            raise ValueError(f"labels_true has {n} entries, but labels_pred has {m}.")
        cells, codes = arrays.encode(true.codes * predicted.n_clusters + predicted.codes)
        counts = arrays.to_host(arrays.group_sizes(codes, cells.shape[0]))
        classes, clusters = np.divmod(arrays.to_host(cells), predicted.n_clusters)
    sizes = (np.bincount(side, counts).astype(np.int64) for side in (classes, clusters))
    return _Table(classes, clusters, counts.astype(np.int64), *sizes)


def adjusted_rand_score(labels_true: Any, labels_pred: Any) -> float:
    """The agreement on pairs of rows, corrected for chance: 1 for equal partitions, and about 0 for random ones.

    Examples
    --------
    >>> from gpuclust.metrics import adjusted_rand_score
    >>> adjusted_rand_score([0, 0, 1, 1], ["b", "b", "a", "a"])
    1.0
    """
    table = _table(labels_true, labels_pred)
    (both, predicted, true), every = table.pairs(), math.comb(table.n, 2)
    if both == predicted == true:
        return 1.0
    return 2 * (both * every - predicted * true) / ((predicted + true) * every - 2 * predicted * true)


def normalized_mutual_info_score(labels_true: Any, labels_pred: Any, *, average_method: str = "arithmetic") -> float:
    """The mutual information over a mean of the two entropies: 1 for equal partitions, and 0 for independent ones.

    ``average_method`` is ``"arithmetic"``, ``"geometric"``, ``"min"`` or ``"max"``.

    Examples
    --------
    >>> from gpuclust.metrics import normalized_mutual_info_score
    >>> normalized_mutual_info_score([0, 0, 1, 1], [0, 1, 0, 1])
    0.0
    """
    means: dict[str, Any] = {
        "arithmetic": lambda a, b: (a + b) / 2,
        "geometric": lambda a, b: math.sqrt(a * b),
        "min": min,
        "max": max,
    }
    check_choice("average_method", average_method, means)
    table = _table(labels_true, labels_pred)
    if len(table.counts) == len(table.class_sizes) == len(table.cluster_sizes):
        return 1.0
    n, expected = table.n, table.class_sizes[table.classes] * table.cluster_sizes[table.clusters]
    information = float((table.counts * np.log(table.counts * n / expected)).sum()) / n
    entropies = (float((sizes * np.log(n / sizes)).sum()) / n for sizes in (table.class_sizes, table.cluster_sizes))
    return min(information / means[average_method](*entropies), 1.0) if information > 0 else 0.0


def clustering_accuracy(labels_true: Any, labels_pred: Any) -> float:
    """The share of rows that the best one-to-one matching of clusters to classes gets right.

    Unlike purity, it counts the rows of unmatched clusters as wrong.

    Examples
    --------
    >>> from gpuclust.metrics import clustering_accuracy
    >>> clustering_accuracy([0, 0, 1, 1], [5, 5, 6, 7])
    0.75
    """
    table = _table(labels_true, labels_pred)
    rows, columns = sorted((table.classes, table.clusters), key=np.max)
    n_rows, n_columns = int(rows.max()) + 1, int(columns.max()) + 1
    # The solver needs a full matching and positive weights: add one to all, and give each row a spare column.
    spare = np.arange(n_rows)
    cells = np.append(rows, spare).astype(np.int32), np.append(columns, n_columns + spare).astype(np.int32)
    graph = scipy.sparse.csr_array((np.append(table.counts + 1.0, np.ones(n_rows)), cells))
    return (float(graph[min_weight_full_bipartite_matching(graph, maximize=True)].sum()) - n_rows) / table.n


def pair_precision_recall_f1(labels_true: Any, labels_pred: Any) -> tuple[float, float, float]:
    """Precision, recall and their harmonic mean, over the pairs of rows that share a cluster; 0 / 0 counts as 1.

    Examples
    --------
    >>> from gpuclust.metrics import pair_precision_recall_f1
    >>> pair_precision_recall_f1([0, 0, 1, 1], [0, 0, 1, 2])[:2]
    (1.0, 0.5)
    """
    both, predicted, true = _table(labels_true, labels_pred).pairs()
    precision, recall, f1 = (both / pairs if pairs else 1.0 for pairs in (predicted, true, (predicted + true) / 2))
    return precision, recall, f1
