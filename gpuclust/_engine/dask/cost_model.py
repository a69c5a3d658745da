"""Decides whether a job is worth sending, to how many workers, and in which pieces.

Times are estimates for one thread, or for one GPU. They may come from a clock, since where a unit runs changes no
result.
"""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Iterator
from itertools import pairwise

import numpy as np

from gpuclust._config import n_threads
from gpuclust._engine.device.backend import Backend

LATENCY = 0.015
"""The seconds that it takes to send a worker the smallest job and get its result, as fitted on the loopback address."""
BANDWIDTH = 3e8
"""The bytes a second that pass through the scheduler, from the same fit."""
PIECE_SECONDS = 1.0
"""The least time of a piece if a worker gets several. It is a guess that keeps the latency at a few percent."""
MAX_PIECES = 8
"""The most pieces for each worker. More would even out unequal workers further, but each may return n sums."""
PROBE_SECONDS = 0.004
"""A span that takes this long is timed well enough. It is a guess."""
MANY_UNITS = 64
"""From this many units on, a probe is a small share of the work."""
PROBE_STARTS = (15, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 0)
"""The sixteenths of the units at which probes start, in an order of which any first few lie far apart."""


def overhead(n_bytes: int) -> float:
    """Returns the seconds that one more worker adds to a job."""
    return LATENCY + n_bytes / BANDWIDTH


def pays(backend: Backend, seconds: float, n_bytes: int = 0) -> bool:
    """Returns whether two workers, each as fast as this process, would finish sooner."""
    seconds_here = seconds / n_threads() if backend.tasks_in_flight == 1 else seconds
    return seconds_here / 2 + 2 * overhead(n_bytes) < seconds_here


def worker_limit(seconds: float, n_bytes: int, threads_each: float) -> int:
    """Returns the count of workers at which ``seconds / (count * threads_each) + count * overhead`` is lowest."""
    return max(round(math.sqrt(seconds / threads_each / overhead(n_bytes))), 1)


def piece_count(seconds: float, n_bytes: int, threads: Collection[int]) -> int:
    """Returns a multiple of the count of workers, which have these numbers of threads."""
    shortest = max(PIECE_SECONDS, 20 * overhead(n_bytes))
    pieces_each = int(seconds / sum(threads) / shortest)
    return len(threads) * min(max(pieces_each, 1), MAX_PIECES)


def deal(units: np.ndarray, n_pieces: int, strips_each: int) -> list[np.ndarray]:
    """Cuts rising units into strips, and deals those to the pieces forth and back. No piece is empty.

    With an even number of strips each, pieces cost the same if the cost of a unit changes linearly, as over a triangle.
    Many strips also even out a cost that varies slowly, as under pruning.
    """
    places = np.arange(len(units))
    strip_length = max(len(units) // (n_pieces * strips_each), 1)
    is_left_over = places >= n_pieces * strips_each * strip_length
    strips = np.where(is_left_over, places, places // strip_length)
    turns, seats = np.divmod(strips, n_pieces)
    owners = np.where(turns % 2, n_pieces - 1 - seats, seats)
    return np.split(units[np.argsort(owners, kind="stable")], np.cumsum(np.bincount(owners))[:-1])


def spans_of(units: np.ndarray) -> list[range]:
    """Returns rising units as runs of consecutive ones."""
    cuts = [0, *(np.flatnonzero(np.diff(units) > 1) + 1).tolist(), len(units)]
    return [range(int(units[begin]), int(units[end - 1]) + 1) for begin, end in pairwise(cuts)]


class Probe:
    """Yields a few spans of units, and times the caller's work on them. Pruning makes any other estimate useless.

    Among many units the spans double in length until one is slow enough to time, and cover a tenth at most. Among
    fewer, of which there must be three at least, they cover two units.
    """

    def __init__(self, backend: Backend, n_units: int) -> None:
        self.backend = backend
        self.is_left = np.ones(n_units, bool)
        self._seconds_per_unit: list[float] = []

    def __iter__(self) -> Iterator[range]:
        n_units = len(self.is_left)
        length = 1
        for n_spans, sixteenth in enumerate(PROBE_STARTS, 1):
            begin = sixteenth * n_units // 16
            started = time.perf_counter()
            yield range(begin, begin + length)
            self.backend.synchronize()
            elapsed = time.perf_counter() - started
            self.is_left[begin : begin + length] = False
            self._seconds_per_unit.append(elapsed / length)
            if n_units < MANY_UNITS:
                if n_spans == 2:
                    return
                continue
            if elapsed < PROBE_SECONDS:
                length *= 2
            if n_spans >= 3 and (elapsed >= PROBE_SECONDS or 32 * length > n_units):
                return

    def seconds(self) -> float:
        """Estimates the units that are left. Compiling, or another process, can only have made a span look slower."""
        return min(self._seconds_per_unit[1:]) * int(np.count_nonzero(self.is_left))
