"""Hierarchical clustering, in memory that is linear in the number of rows."""

from gpuclust.hierarchy._estimators import AgglomerativeClustering, DivisiveClustering
from gpuclust.hierarchy._linkage import diana, linkage, minimum_spanning_tree
from gpuclust.hierarchy._tree import cophenetic_correlation, cut

__all__ = [
    "AgglomerativeClustering",
    "DivisiveClustering",
    "cophenetic_correlation",
    "cut",
    "diana",
    "linkage",
    "minimum_spanning_tree",
]
