"""Rows in planted clusters, for the tests of choosing and judging a model."""

import numpy as np


def around(centres, n, *, spread=1.0, seed=0):
    """Returns n normal rows that take the centres in turn, and their classes."""
    centres = np.asarray(centres, np.float64)
    classes = np.arange(n) % len(centres)
    return centres[classes] + spread * np.random.default_rng(seed).normal(size=(n, centres.shape[1])), classes


def in_a_row(n, k):
    """Returns k clusters far apart on a line, and their classes."""
    return around(12 * np.arange(k)[:, None] * [1, 1], n)


def with_two_touching():
    """Returns the four clusters on which the reference values were computed with R."""
    return around([[0, 0], [3.5, 0], [0, 8], [9, 9]], 200)[0]
