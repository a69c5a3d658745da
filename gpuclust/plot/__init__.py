"""Pictures of clusterings. Each function returns the Axes that it drew on; matplotlib loads on first use."""

from gpuclust.plot._clusters import clusters
from gpuclust.plot._condensed_tree import condensed_tree
from gpuclust.plot._decision_graph import decision_graph, ranked_gamma
from gpuclust.plot._dendrogram import dendrogram
from gpuclust.plot._heat_map import heat_map
from gpuclust.plot._profile import profile
from gpuclust.plot._reachability import reachability
from gpuclust.plot._selection import selection
from gpuclust.plot._silhouette import silhouette

__all__ = [
    "clusters",
    "condensed_tree",
    "decision_graph",
    "dendrogram",
    "heat_map",
    "profile",
    "ranked_gamma",
    "reachability",
    "selection",
    "silhouette",
]
