"""Clustering around k centres."""

from gpuclust.partition._kmeans import KMeans
from gpuclust.partition._kmedoids import KMedoids

__all__ = ["KMeans", "KMedoids"]
