"""Whether a round is worth sending, to how many workers, and in which pieces.

A round consists of numbered *units*. Times are estimates for one thread, or one GPU. They may come from a clock, since
where a unit runs changes no result.
"""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Iterator
from itertools import pairwise

import numpy as np

from gpuclust._config import n_threads
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import Blocks, Lookup

LATENCY = 0.015
"""Seconds to send a worker a letter and get a result, however small."""
BANDWIDTH = 3e8
"""Bytes a second, through the scheduler."""
PIECE_SECONDS = 1.0
MAX_PIECES = 8
"""For each worker. More would even out unequal workers further, but a piece of sums returns a line of n."""
PROBE_SECONDS = 0.004
MANY_UNITS = 64
"""From here on, a probe is a small share of the work."""
MISJUDGED = 16
"""How many times too high ``seconds_for`` can be without pruning."""
SECTIONS = (15, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 0)
"""The sixteenths of the units at which probes start, so that any first few are spread evenly."""


def seconds_for(items: Items, n_pairs: int) -> float:
    """Without pruning, and 0 for a matrix: reading that takes less time than sending it."""
    if isinstance(items.metric, Lookup):
        return 0.0
    weight = 1 if items.is_norm else 5000 if isinstance(items.metric, Blocks) else 8
    return n_pairs * (items.n_features + 4) * weight * items.backend.seconds_per_work


def overhead(n_bytes: int) -> float:
    """The seconds that one more worker adds to a round."""
    return LATENCY + n_bytes / BANDWIDTH


def pays(backend: Backend, seconds: float, n_bytes: int = 0) -> bool:
    """Would two workers, each as fast as this process, finish sooner?"""
    return seconds / (n_threads() if backend.tasks_in_flight == 1 else 1) > 4 * overhead(n_bytes)


def worker_limit(seconds: float, n_bytes: int, threads_each: float) -> int:
    """The count of workers at which ``seconds / (count * threads_each) + count * overhead`` is lowest."""
    return max(round(math.sqrt(seconds / threads_each / overhead(n_bytes))), 1)


def piece_count(seconds: float, n_bytes: int, threads: Collection[int]) -> int:
    """Whole turns of all the workers, which have these numbers of threads."""
    turns = int(seconds / sum(threads) / max(PIECE_SECONDS, 20 * overhead(n_bytes)))
    return len(threads) * min(max(turns, 1), MAX_PIECES)


def deal(units: np.ndarray, n_pieces: int, strips_each: int) -> list[np.ndarray]:
    """Cuts rising units into strips, and deals those forth and back. No piece is empty.

    With an even number of strips each, pieces cost the same if the cost of a unit changes linearly, as over a triangle.
    Many strips also even out a cost that varies slowly, as under pruning.
    """
    places, length = np.arange(len(units)), max(len(units) // (n_pieces * strips_each), 1)
    strips = np.where(places < n_pieces * strips_each * length, places // length, places)  # the rest go one by one
    turns, seats = np.divmod(strips, n_pieces)
    owners = np.where(turns % 2, n_pieces - 1 - seats, seats)
    return np.split(units[np.argsort(owners, kind="stable")], np.cumsum(np.bincount(owners))[:-1])


def spans_of(units: np.ndarray) -> list[range]:
    """Rising units as runs of consecutive ones."""
    cuts = [0, *(np.flatnonzero(np.diff(units) > 1) + 1).tolist(), len(units)]
    return [range(int(units[begin]), int(units[end - 1]) + 1) for begin, end in pairwise(cuts)]


class Probe:
    """Spans that double in length until one is slow enough to time. They cover a tenth of many units at most.

    Of fewer units, which must be three at least, they cover two.
    """

    def __init__(self, backend: Backend, n_units: int) -> None:
        self.backend, self.left = backend, np.ones(n_units, bool)
        self._timed: list[tuple[float, int]] = []

    def __iter__(self) -> Iterator[range]:
        n_units, length = len(self.left), 1
        for section in SECTIONS:
            span, started = range(begin := section * n_units // 16, begin + length), time.perf_counter()
            yield span
            self.backend.synchronize()
            self.left[span.start : span.stop] = False
            self._timed.append((elapsed := time.perf_counter() - started, length))
            if n_units < MANY_UNITS:
                if len(self._timed) == 2:
                    return
                continue
            length *= 2 if elapsed < PROBE_SECONDS else 1
            if len(self._timed) >= 3 and (elapsed >= PROBE_SECONDS or 32 * length > n_units):
                return

    def seconds(self) -> float:
        """For the units that are left. Compiling, or another process, can only have made a span look slower."""
        return min(elapsed / length for elapsed, length in self._timed[1:]) * int(np.count_nonzero(self.left))
