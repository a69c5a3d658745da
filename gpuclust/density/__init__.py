"""Clustering by density."""

from gpuclust.density._density_peaks import DensityPeaks
from gpuclust.density._hdbscan import HDBSCAN
from gpuclust.density._optics import OPTICS

__all__ = ["HDBSCAN", "OPTICS", "DensityPeaks"]
