"""Uncertain objects: sets of samples, and the KL divergence between them."""

from gpuclust.uncertain._density_estimators import DBSCANKL, FDBSCAN, FOPTICS, OPTICSKL
from gpuclust.uncertain._divergence import kl_divergence
from gpuclust.uncertain._kmedoids_estimator import KMedoidsKL
from gpuclust.uncertain._objects import UncertainObjects
from gpuclust.uncertain._ukmeans_estimator import UKMeans

__all__ = ["DBSCANKL", "FDBSCAN", "FOPTICS", "OPTICSKL", "KMedoidsKL", "UKMeans", "UncertainObjects", "kl_divergence"]
