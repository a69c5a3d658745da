"""The one cost model. It chooses among ways that give the same result, so a poor estimate only costs time.

Work is counted in *features measured*: ``pair_work`` gives it for one pair of rows, and ``Backend.seconds_per_work``
turns it into time.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

PAIR_OVERHEAD = 4
"""Reducing a pair costs about as much as measuring this many more features. The figure is a rule of thumb."""
OTHER_METRIC_COST = 8
"""How many times more than a float32 norm the slower metrics cost per feature. This too is a rule of thumb."""


def pair_work(n_features: int) -> int:
    """The work of measuring and reducing one pair of rows under a norm."""
    return n_features + PAIR_OVERHEAD


class TimedBatch:
    """The size of a batch of work that cannot be interrupted, adjusted by the clock so that Ctrl-C is soon heard.

    The size doubles after a batch quicker than ``quick`` seconds, and halves after one slower than ``slow``.
    """

    def __init__(self, size: int, *, smallest: int = 1, largest: int = 2**30, quick: float = 0.1, slow: float = 1.0):
        self.smallest, self.largest = smallest, largest
        self.quick, self.slow = quick, slow
        self.size = min(max(size, smallest), largest)

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Goes around one batch, including the wait for the device."""
        started = time.monotonic()
        yield
        elapsed = time.monotonic() - started
        if elapsed < self.quick:
            self.size = min(2 * self.size, self.largest)
        elif elapsed > self.slow:
            self.size = max(self.size // 2, self.smallest)
