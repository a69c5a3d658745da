"""The contingency table, which counts the rows of each class in each cluster. Only its occupied cells are stored."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._input import arrays_for, read_labels


class Contingency(NamedTuple):
    """All fields are int64 vectors on the host. The first three describe the cells, which are sorted by class."""

    classes: np.ndarray
    clusters: np.ndarray
    counts: np.ndarray
    class_sizes: np.ndarray
    cluster_sizes: np.ndarray

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    def pairs_together(self) -> tuple[int, int, int]:
        """Counts the pairs of rows that share both a cluster and a class, that share a cluster, and a class."""
        return _pairs_within(self.counts), _pairs_within(self.cluster_sizes), _pairs_within(self.class_sizes)


def read_contingency(labels_true: Any, labels_pred: Any) -> Contingency:
    with arrays_for(labels_true, labels_pred) as arrays:
        true = read_labels(arrays, labels_true, "labels_true")
        predicted = read_labels(arrays, labels_pred, "labels_pred")
        if true.codes.shape != predicted.codes.shape:
            raise ValueError(
                f"labels_true has {true.codes.shape[0]} entries, but labels_pred has {predicted.codes.shape[0]}."
            )
        cells, cell_of_row = arrays.encode(true.codes * predicted.n_clusters + predicted.codes)
        counts = arrays.to_host(arrays.group_sizes(cell_of_row, cells.shape[0]))
        classes, clusters = np.divmod(arrays.to_host(cells), predicted.n_clusters)
    class_sizes = np.bincount(classes, counts).astype(np.int64)
    cluster_sizes = np.bincount(clusters, counts).astype(np.int64)
    return Contingency(classes, clusters, counts.astype(np.int64), class_sizes, cluster_sizes)


def _pairs_within(sizes: np.ndarray) -> int:
    return int((sizes * (sizes - 1) // 2).sum())
