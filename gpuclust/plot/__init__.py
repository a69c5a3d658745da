"""Pictures of clusterings. Each function takes ``ax=`` and returns the Axes; matplotlib loads on first use."""

from gpuclust.plot._clusters import clusters
from gpuclust.plot._decision_graph import decision_graph, ranked_gamma
from gpuclust.plot._dendrogram import dendrogram
from gpuclust.plot._reachability import reachability
from gpuclust.plot._selection import selection
from gpuclust.plot._silhouette import silhouette

__all__ = ["clusters", "decision_graph", "dendrogram", "ranked_gamma", "reachability", "selection", "silhouette"]
