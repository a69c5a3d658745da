"""The state of k-means that only the CPU keeps.

There, rows are packed ``[slot / LANES][feature][lane]``, so that one load fetches a feature of a vector of rows.
"""

from __future__ import annotations

from typing import NamedTuple

from gpuclust._engine.device.structs import Doubles, Int32s, Int64s, Real, Reals

GROUP = 64
"""The rows in a group, which are as many as the bits of a word."""


class Tasks(NamedTuple):
    """Threads share a step by taking ``run_length`` tasks at a time off one counter."""

    counter: Int64s
    run_length: int


class ThreadScratch(NamedTuple):
    """One thread's work space."""

    copy: int  # The copy of the totals that this thread adds to.
    labels: Int32s  # One vector.
    candidates: Int32s  # The centres to search. There is room for all of them and one vector more.
    doubts: Int32s  # The slots of the rows whose label may have changed.
    raw: Reals  # [4][stride]: the squared distances from four rows to every centre.
    row: Doubles  # A row that changes cluster and its weight, as the totals count them. Zeros fill the last vector.
    tile: Reals  # [centre][lane], for wide rows.
    contenders: Int32s  # The centres that dot products could not rule out.
    dots: Int32s  # One register tile of dot products.


class HamerlyBounds(NamedTuple):
    """Hamerly's bounds (2010) as one number per row, its *margin*: by how much its centre is nearer than any other.

    A round takes off the margin the move of that centre and the longest move of another centre. While some margin is
    left, the label cannot have changed.
    """

    data: Reals  # [row][feature]
    margins: Doubles  # [slot]
    losses: Doubles  # [centre]: what the latest round takes off the margins of its rows.
    n_candidates: Int32s  # [group]: how many centres its latest search measured.
    relative_error: float  # This is several times the relative error of a computed distance.
    absolute_error: float  # This covers squares that underflow.
    largest: Real  # A square that overflows stands for at least this.
    are_kept: int
