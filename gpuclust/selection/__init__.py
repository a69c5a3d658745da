"""Choosing a model, and testing whether its clusters hold."""

from gpuclust.selection._results import ParameterSelection, Selection
from gpuclust.selection._search import select_n_clusters, select_parameters
from gpuclust.selection._stability import Stability, stability

__all__ = ["ParameterSelection", "Selection", "Stability", "select_n_clusters", "select_parameters", "stability"]
