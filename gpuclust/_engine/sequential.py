"""Loads the host loops on first use, so that importing the library does not import Numba."""

from importlib import import_module
from typing import Any

_MODULES = {
    "adjacent": "linkage.host.connectivity",
    "condensed": "density.host.hdbscan_tree",
    "dendrogram": "linkage.host.dendrogram",
    "expansion": "density.host.dbscan_graph",
    "medoids": "kmedoids.host",
    "ordering": "density.host.optics_order",
    "splinter": "linkage.host.diana",
    "steep": "density.host.optics_xi",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return import_module(f"gpuclust._engine.{_MODULES[name]}")
