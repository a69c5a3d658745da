"""Clustering by density."""

from gpuclust.density._density_peaks import DensityPeaks

__all__ = ["DensityPeaks"]
