"""Gower's dissimilarity, straight from its definition."""

import numpy as np


def plain_gower(X, types, weights=None, Y=None, fitted=None):
    """The definition. The ranges are those of ``fitted``, by default X and Y."""
    among_themselves, Y = Y is None, X if Y is None else Y
    fitted = np.vstack([X, Y]) if fitted is None else fitted
    above, below = np.zeros((2, len(X), len(Y)))
    for k, (kind, w) in enumerate(zip(types, np.ones(len(types)) if weights is None else weights, strict=True)):
        a, b, seen = X[:, k, None].astype(float), Y[:, k].astype(float), fitted[:, k][~np.isnan(fitted[:, k])]
        usable = ~np.isnan(a + b) & ((a + b > 0) | (kind != "asymmetric"))
        span = np.ptp(seen.astype(float)) if len(seen) else 0
        term = a != b if kind in ("nominal", "asymmetric") else abs(a - b) / (span or np.inf)
        above, below = above + w * np.where(usable, term, 0), below + w * usable
    D = above / np.where(below > 0, below, np.nan)
    return np.where(np.eye(len(X), dtype=bool), 0, D) if among_themselves else D
