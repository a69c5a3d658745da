"""Uncertain objects: clouds of samples, and the KL divergence between them."""

from gpuclust.uncertain._divergence import kl_divergence
from gpuclust.uncertain._objects import UncertainObjects

__all__ = ["UncertainObjects", "kl_divergence"]
