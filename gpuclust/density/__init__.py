"""Clustering by density."""

from gpuclust.density._dbscan_estimator import DBSCAN
from gpuclust.density._density_peaks import DensityPeaks

__all__ = ["DBSCAN", "DensityPeaks"]
