"""Exact clustering and cluster validation on NumPy and CuPy arrays, without a distance matrix."""

from gpuclust import datasets, description, distance, hierarchy, metrics, plot, selection, topics, uncertain
from gpuclust._about import show_versions
from gpuclust._compile_ahead import compile_ahead
from gpuclust._config import config_context, set_config
from gpuclust._version import __version__
from gpuclust.density import DBSCAN, HDBSCAN, OPTICS, DensityPeaks
from gpuclust.description import describe_clusters
from gpuclust.hierarchy import AgglomerativeClustering, DivisiveClustering
from gpuclust.partition import KMeans, KMedoids
from gpuclust.selection import select_n_clusters, select_parameters

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "OPTICS",
    "AgglomerativeClustering",
    "DensityPeaks",
    "DivisiveClustering",
    "KMeans",
    "KMedoids",
    "__version__",
    "compile_ahead",
    "config_context",
    "datasets",
    "describe_clusters",
    "description",
    "distance",
    "hierarchy",
    "metrics",
    "plot",
    "select_n_clusters",
    "select_parameters",
    "selection",
    "set_config",
    "show_versions",
    "topics",
    "uncertain",
]
