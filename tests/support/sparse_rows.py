"""Rows that are mostly zeros, and their compressed form on a device."""

import numpy as np
import scipy.sparse as sp


def rows(n=150, d=90, seed=0, *, special=True):
    """Three topics over Zipf features, of both signs; with an unused feature, and empty rows and copies."""
    rng = np.random.default_rng(seed)
    odds = np.array([rng.permutation(0.9 / np.arange(1, d + 1) ** 0.6) for _ in range(3)])[np.arange(n) % 3]
    X = (rng.random((n, d)) < odds) * rng.normal(1, 0.7, (n, d))
    X[:, 0], X[:, 2] = rng.random(n), 0  # no two rows are tied by having nothing in common
    if special:
        X[[4, 9]], X[[20, 30]] = 0, X[10]
    return X


def compressed(device, X):
    if device.name != "cupy":
        return sp.csr_array(X)
    from cupyx.scipy.sparse import csr_matrix

    return csr_matrix(sp.csr_matrix(X))
