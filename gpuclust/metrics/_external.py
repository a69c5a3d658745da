"""The external indices, which compare clusters with known classes. The label -1 is an ordinary one here."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._input import check_choice, public_call
from gpuclust._space.validity import heaviest_matching
from gpuclust.metrics._contingency import read_contingency

_AVERAGES: dict[str, Callable[[float, float], float]] = {
    "arithmetic": lambda a, b: (a + b) / 2,
    "geometric": lambda a, b: math.sqrt(a * b),
    "min": min,
    "max": max,
}


@public_call
def adjusted_rand_score(labels_true: Any, labels_pred: Any) -> float:
    """The agreement on pairs of rows, corrected for chance: 1 for equal partitions, and about 0 for random ones.

    Examples
    --------
    >>> from gpuclust.metrics import adjusted_rand_score
    >>> adjusted_rand_score([0, 0, 1, 1], ["b", "b", "a", "a"])
    1.0
    """
    table = read_contingency(labels_true, labels_pred)
    both, predicted, true = table.pairs_together()
    if both == predicted == true:
        return 1.0
    every = math.comb(table.n_rows, 2)
    return 2 * (both * every - predicted * true) / ((predicted + true) * every - 2 * predicted * true)


@public_call
def normalized_mutual_info_score(labels_true: Any, labels_pred: Any, *, average_method: str = "arithmetic") -> float:
    """The mutual information over a mean of the two entropies: 1 for equal partitions, and 0 for independent ones.

    ``average_method`` is ``"arithmetic"``, ``"geometric"``, ``"min"`` or ``"max"``.

    Examples
    --------
    >>> from gpuclust.metrics import normalized_mutual_info_score
    >>> normalized_mutual_info_score([0, 0, 1, 1], [0, 1, 0, 1])
    0.0
    """
    check_choice("average_method", average_method, _AVERAGES)
    table = read_contingency(labels_true, labels_pred)
    if len(table.counts) == len(table.class_sizes) == len(table.cluster_sizes):  # The partitions are equal.
        return 1.0
    n = table.n_rows
    size_products = table.class_sizes[table.classes] * table.cluster_sizes[table.clusters]
    information = float((table.counts * np.log(table.counts * n / size_products)).sum()) / n
    if information <= 0:
        return 0.0
    entropy = _AVERAGES[average_method](_entropy(table.class_sizes), _entropy(table.cluster_sizes))
    return min(information / entropy, 1.0)


def _entropy(sizes: np.ndarray) -> float:
    n = int(sizes.sum())
    return float((sizes * np.log(n / sizes)).sum()) / n


@public_call
def clustering_accuracy(labels_true: Any, labels_pred: Any) -> float:
    """The share of rows that the best one-to-one matching of clusters to classes gets right.

    Unlike purity, it counts the rows of unmatched clusters as wrong.

    Examples
    --------
    >>> from gpuclust.metrics import clustering_accuracy
    >>> clustering_accuracy([0, 0, 1, 1], [5, 5, 6, 7])
    0.75
    """
    table = read_contingency(labels_true, labels_pred)
    return heaviest_matching(table.classes, table.clusters, table.counts) / table.n_rows


@public_call
def pair_precision_recall_f1(labels_true: Any, labels_pred: Any) -> tuple[float, float, float]:
    """Precision, recall and their harmonic mean, over the pairs of rows that share a cluster; 0 / 0 counts as 1.

    Examples
    --------
    >>> from gpuclust.metrics import pair_precision_recall_f1
    >>> pair_precision_recall_f1([0, 0, 1, 1], [0, 0, 1, 2])[:2]
    (1.0, 0.5)
    """
    both, predicted, true = read_contingency(labels_true, labels_pred).pairs_together()
    precision = both / predicted if predicted else 1.0
    recall = both / true if true else 1.0
    f1 = 2 * both / (predicted + true) if predicted + true else 1.0
    return precision, recall, f1
