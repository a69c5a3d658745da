"""The centres of k-means on sparse rows, and the steps that each device provides for them."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from gpuclust._engine.device.structs import Array, Doubles
from gpuclust._engine.sparse.table import Postings, Sparse

ADD, REPLACE, REPLACE_IN_FLOAT32 = range(3)
"""What ``add_means`` does with a group's mean and the value that its centre had."""


class Centres(NamedTuple):
    """Dense points. Every array ends in ``CENTRE_PADDING`` spare entries, which among the sizes are inf."""

    values: Doubles  # [feature][stride]
    rests: Doubles  # If the centres are `refined`, this holds what rounding has taken from the values.
    sizes: Doubles  # The sum of each centre's squares.
    errors: Doubles  # What rounding has taken from each size.
    n_features: int
    n_centres: int
    stride: int
    refined: int


class SparseCentreSteps(Protocol):
    """What a device computes. ``cpu/sparse_steps.py`` and ``cuda/sparse_steps.py`` implement it."""

    def keeping_threads(self) -> AbstractContextManager[None]:
        """Goes around many steps, each of which may be shorter than starting a thread."""

    def zeros(self, count: int) -> Array:
        """Returns float64 zeros that start on a cache line."""

    def add_means(
        self, postings: Postings, groups: Array, weights: Array, totals: Array, centres: Centres, mode: int
    ) -> None:
        """Puts each group's mean in its centre, as ``mode`` says. The weights have these ``totals`` per group.

        Entries are summed relative to the group's first, so that the mean of equal values is that value.
        """

    def measure(self, centres: Centres, before: Array, shifts: Array) -> None:
        """Sets the centres' sizes and errors, and writes to ``shifts`` their squared distances from ``before``."""

    def assign(self, table: Sparse, rows: Array, centres: Centres, labels: Array, raw: Array, given: int) -> None:
        """Writes each row's squared distance to its centre. Unless the labels are ``given``, that is the nearest."""
