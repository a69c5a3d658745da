"""Loops that are sequential by nature: Numba code on host arrays, written once for every device.

Each module loads when it is first used as an attribute, so that importing the library does not import Numba.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpuclust._engine.sequential import (
        adjacent,
        condensed,
        dendrogram,
        expansion,
        medoids,
        ordering,
        splinter,
        steep,
    )

__all__ = ["adjacent", "condensed", "dendrogram", "expansion", "medoids", "ordering", "splinter", "steep"]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
