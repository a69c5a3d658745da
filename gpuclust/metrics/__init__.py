"""Indices that judge a clustering: internal ones from the data, external ones against known classes."""

from gpuclust.metrics._dbcv import dbcv_score
from gpuclust.metrics._external import (
    adjusted_rand_score,
    clustering_accuracy,
    normalized_mutual_info_score,
    pair_precision_recall_f1,
)
from gpuclust.metrics._internal import (
    calinski_harabasz_score,
    davies_bouldin_score,
    dunn_score,
    evaluate,
    inertia,
    silhouette_samples,
    silhouette_score,
)

__all__ = [
    "adjusted_rand_score",
    "calinski_harabasz_score",
    "clustering_accuracy",
    "davies_bouldin_score",
    "dbcv_score",
    "dunn_score",
    "evaluate",
    "inertia",
    "normalized_mutual_info_score",
    "pair_precision_recall_f1",
    "silhouette_samples",
    "silhouette_score",
]
