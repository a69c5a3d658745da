"""Uncertain objects for the tests of the divergence."""

import numpy as np

from gpuclust.uncertain import UncertainObjects


def gaussian_objects(n, s, d, seed=0):
    """Overlapping float32 objects that differ in place and spread."""
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(n, s, d)) * rng.uniform(0.6, 1.5, (n, 1, d)) + rng.normal(size=(n, 1, d))).astype("f4")


def on_device(backend, objects, weights=None, discrete=False):
    weights = None if weights is None else [backend.asarray(w) for w in weights]
    return UncertainObjects([backend.asarray(x) for x in objects], weights=weights, discrete=discrete)
