"""Rows on which expansions and bounds fail most easily."""

import numpy as np

HARD_CASES = ["normal", "outliers", "nested", "line", "heavy tails", "offset", "duplicates", "unequal weights", "tiny"]


def hard_case(name, n, d, dtype):
    """Rows, labels and weights. One cluster is large, one is small and one is a single row."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    labels = np.minimum(np.arange(n) % 5 // 4, 1)
    labels[7] = 2
    weights = rng.integers(1, 4, n).astype(float)
    if name == "outliers":
        X[:3] *= np.array([[30], [1e4], [1e9]])
    elif name == "nested":
        X *= 1e-3 ** (np.arange(n) % 3 + 2 * labels)[:, None]
    elif name == "line":
        X = X[:, :1] * np.arange(1, d + 1)
    elif name == "heavy tails":
        X = rng.standard_cauchy((n, d))
    elif name == "offset":
        X += 0.01 / np.finfo(dtype).eps
    elif name == "duplicates":
        X = np.where(labels[:, None] == 1, 0.1, np.round(X))
    elif name == "unequal weights":
        weights = np.where(np.arange(n) % 11 == 0, 0, 10 ** rng.uniform(-8, 8, n))
    elif name == "tiny":
        X *= np.finfo(dtype).tiny ** 0.4
    return X.astype(dtype), labels, weights
