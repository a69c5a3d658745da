"""Clustering around k centres."""

from gpuclust.partition._kmeans import KMeans

__all__ = ["KMeans"]
