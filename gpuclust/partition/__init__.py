"""Clustering around k centres."""

from gpuclust.partition._kmeans_estimator import KMeans
from gpuclust.partition._kmedoids_estimator import KMedoids

__all__ = ["KMeans", "KMedoids"]
