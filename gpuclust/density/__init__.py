"""Clustering by density."""

from gpuclust.density._dbscan_estimator import DBSCAN
from gpuclust.density._density_peaks_estimator import DensityPeaks
from gpuclust.density._hdbscan_estimator import HDBSCAN
from gpuclust.density._optics_estimator import OPTICS

__all__ = ["DBSCAN", "HDBSCAN", "OPTICS", "DensityPeaks"]
