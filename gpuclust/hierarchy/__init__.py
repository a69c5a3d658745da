"""Hierarchical clustering, in memory that is linear in the number of rows."""

from gpuclust.hierarchy._linkage import linkage

__all__ = ["linkage"]
