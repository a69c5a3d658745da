"""Hierarchical clustering, in memory that is linear in the number of rows."""

from gpuclust.hierarchy._dynamic_cut import dynamic_cut
from gpuclust.hierarchy._estimators import AgglomerativeClustering, DivisiveClustering
from gpuclust.hierarchy._leaf_order import optimal_leaf_ordering
from gpuclust.hierarchy._linkage import diana, linkage, minimum_spanning_tree
from gpuclust.hierarchy._tree import cophenetic_correlation, cut

__all__ = [
    "AgglomerativeClustering",
    "DivisiveClustering",
    "cophenetic_correlation",
    "cut",
    "diana",
    "dynamic_cut",
    "linkage",
    "minimum_spanning_tree",
    "optimal_leaf_ordering",
]
