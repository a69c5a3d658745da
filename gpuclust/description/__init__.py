"""What sets each cluster apart, in the table's own words."""

from gpuclust.description._describe import describe_clusters
from gpuclust.description._description import Description

__all__ = ["Description", "describe_clusters"]
