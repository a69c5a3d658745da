"""The loop of Lloyd's algorithm, for dense and sparse rows on every device.

A *round* gives each row to its nearest centre, and then moves each centre to the mean of its rows. ``dense.py`` and
``sparse.py`` provide the rounds. This module decides when to stop, and what becomes of an empty cluster.
"""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.items import Items

SPARE_ROWS = 16
"""This many far rows are considered for each empty cluster, since copies of a row count only once."""


class Means(NamedTuple):
    """The end of one run. The labels and squared distances are per row, and belong to these centres."""

    centres: Array
    labels: Array
    sq_distances: Array
    n_rounds: int
    n_empty: int


class Outcome(NamedTuple):
    """What the latest of some rounds left behind."""

    is_settled: bool  # Whether the centres moved by no more than the tolerance.
    n_empty: int


class Run(Protocol):
    """The state of one run, from one start."""

    items: Items
    weights: Array
    n_clusters: int
    n_rounds: int  # The rounds so far. A progress bar reads it while they run.

    def advance(self, most_rounds: int) -> Outcome:
        """Runs at least one round. It stops early if the centres settle or a cluster is left empty."""

    def assignment(self) -> tuple[Array, Array]:
        """Returns each row's label and squared distance, after a round that left a cluster empty."""

    def move(self, rows: Array, labels: Array) -> None:
        """Gives these rows other labels, and takes the means again."""

    def finish(self) -> Means:
        """Assigns the rows to the final centres."""


def iterate(run: Run, max_rounds: int) -> Means:
    """Runs rounds until the centres settle, or ``max_rounds`` are over."""
    is_settled = False
    with _progress.stage("iterations", lambda: run.n_rounds):
        while run.n_rounds < max_rounds and not is_settled:
            is_settled, n_empty = run.advance(max_rounds - run.n_rounds)
            if n_empty and _refill_empty_clusters(run):
                is_settled = False
    return run.finish()


def _refill_empty_clusters(run: Run) -> bool:
    """Moves the distinct rows that lie farthest from their centres into the empty clusters. Says whether any moved."""
    backend = run.items.backend
    native = backend.np
    labels, sq_distances = run.assignment()
    if run.weights is not None:
        labels = labels[run.weights > 0]
        sq_distances = native.where(run.weights > 0, sq_distances, 0)
    empty = native.flatnonzero(backend.group_counts(labels, run.n_clusters) == 0)

    rank = max(len(sq_distances) - SPARE_ROWS * len(empty) - 1, 0)
    threshold = native.partition(sq_distances, rank)[rank]
    far = native.flatnonzero((sq_distances >= threshold) & (sq_distances > 0))
    if len(far) == 0 or len(empty) == 0:
        return False
    far = far[native.argsort(-sq_distances[far], kind="stable")]
    distinct = run.items.take(far).distinct()
    if distinct is not None:
        far = far[distinct[0]]

    count = min(len(far), len(empty))
    run.move(far[:count], empty[:count].astype(np.int32))
    return True


def normalised(weights: Array) -> Array:
    """Returns the weights times a power of two that brings them below 1, which changes no mean."""
    if weights is None:
        return None
    _, exponent = math.frexp(float(weights.max()))
    return weights * 2.0 ** min(-exponent, 1023)
