"""The xi method: a cluster runs from a steep fall of the reachability plot to a steep rise of a matching height.

It follows Ankerst et al. (1999), section 4.3, with the conventions of scikit-learn, and the correction by predecessors
of Schubert and Gertz (2018). It departs from both in one point. They end a cluster with the first row that lies above
its left wall, however far above, which puts an outlier into it. Here every row lies below both walls.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel, marshal
from gpuclust._engine.device.structs import Doubles, Int64s


class _Plot(NamedTuple):
    heights: Doubles  # The reachabilities in the order of visits, and then inf.
    sources: Int64s  # The position of each entry's predecessor or -1, if the plot is corrected.
    totals: Int64s  # The running count of rows, from 0.
    length: int
    is_corrected: bool
    ratio: float  # A step is steep if its lower end is at most this share of its higher one.
    patience: int
    min_size: int


class _OpenFalls(NamedTuple):
    """A stack of the steep falls that a later rise may still close."""

    starts: Int64s
    ends: Int64s
    peaks: Doubles  # The highest entry since each fall.


def valleys(
    heights: np.ndarray, sources: np.ndarray | None, totals: np.ndarray, xi: float, patience: int, min_size: int
) -> np.ndarray:
    """Returns the first and last position of each cluster, by rising end, with inner clusters before outer ones.

    ``sources`` has the position of each entry's predecessor, or -1. ``totals`` is the int64 running count of rows from
    0. A steep area ends after more than ``patience`` rows in succession that are not steep.
    """
    n = len(heights)
    plot = _Plot(np.append(heights, np.inf), sources, totals, n, sources is not None, 1.0 - xi, patience, min_size)
    falls = _OpenFalls(np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n))
    structs = [marshal(struct, np.dtype(np.float64)) for struct in (plot, falls)]
    found = np.empty((n, 2), np.int64)
    count = _scan(*structs, found, n)
    if count > n:
        found = np.empty((count, 2), np.int64)
        _scan(*structs, found, count)
    return found[:count].copy()


@inline
def _is_steep(plot: _Plot, at: int, falling: bool) -> bool:
    ratio = plot.heights[at] / plot.heights[at + 1]
    return ratio >= 1 / plot.ratio if falling else ratio <= plot.ratio


@inline
def _end_of_area(plot: _Plot, start: int, falling: bool) -> int:
    end = start
    for at in range(start + 1, plot.length):
        ratio = plot.heights[at] / plot.heights[at + 1]
        turns_back = ratio < 1 if falling else ratio > 1
        if _is_steep(plot, at, falling):
            end = at
        elif turns_back or plot.totals[at + 1] - plot.totals[end + 1] > plot.patience:
            break
    return end


@inline
def _close_low_falls(plot: _Plot, falls: _OpenFalls, n_open: int, peak: float) -> int:
    """Keeps the falls that began well above the peak, and returns their number."""
    n_kept = 0
    if peak < np.inf:
        for fall in range(n_open):
            if peak <= plot.heights[falls.starts[fall]] * plot.ratio:
                falls.starts[n_kept] = falls.starts[fall]
                falls.ends[n_kept] = falls.ends[fall]
                falls.peaks[n_kept] = max(falls.peaks[fall], peak)
                n_kept += 1
    return n_kept


@inline
def _levelled(plot: _Plot, fall_start: int, fall_end: int, rise_start: int, rise_end: int) -> tuple[int, int]:
    """Returns the ends of a valley. Where one wall is much the higher, it is cut back to the level of the other."""
    start, end = fall_start, rise_end
    left, right = plot.heights[start], plot.heights[end + 1]
    if left * plot.ratio >= right:
        while start < fall_end and plot.heights[start + 1] > right:
            start += 1
    elif right * plot.ratio >= left:
        while end > rise_start and plot.heights[end] > left:
            end -= 1
    return start, end


@inline
def _corrected_end(plot: _Plot, start: int, end: int, rise_start: int) -> int:
    """Drops the last rows of a valley for as long as they were reached from outside it."""
    while end >= rise_start and plot.heights[start] <= plot.heights[end] and not start <= plot.sources[end] < end:
        end -= 1
    return end


@kernel
def _scan(plot: _Plot, falls: _OpenFalls, found: Int64s, room: int) -> int:
    """Writes up to ``room`` clusters into ``found``, and returns how many there are."""
    count = n_open = at = 0
    peak = 0.0
    while at < plot.length:
        peak = max(peak, plot.heights[at])
        falling = _is_steep(plot, at, True)
        if not (falling or _is_steep(plot, at, False)):
            at += 1
            continue
        n_open = _close_low_falls(plot, falls, n_open, peak)
        last = _end_of_area(plot, at, falling)
        if falling:
            falls.starts[n_open] = at
            falls.ends[n_open] = last
            falls.peaks[n_open] = 0.0
            n_open += 1
        else:
            for fall in range(n_open - 1, -1, -1):
                if plot.heights[last + 1] * plot.ratio < falls.peaks[fall]:
                    continue
                start, end = _levelled(plot, falls.starts[fall], falls.ends[fall], at, last)
                if plot.is_corrected:
                    end = _corrected_end(plot, start, end, at)
                if end >= at and plot.totals[end + 1] - plot.totals[start] >= plot.min_size:
                    if count < room:
                        found[2 * count], found[2 * count + 1] = start, end
                    count += 1
        at = last + 1
        peak = 0.0
    return count


def innermost_labels(clusters: np.ndarray, n: int) -> np.ndarray:
    """Returns each position's cluster, counting those of ``valleys`` that overlap no earlier choice; or -1."""
    labels = np.full(n, -1)
    _label_innermost(clusters, len(clusters), labels)
    return labels


@kernel
def _label_innermost(clusters: Int64s, count: int, labels: Int64s) -> None:
    label = first_free = 0
    for cluster in range(count):
        start, end = clusters[2 * cluster], clusters[2 * cluster + 1]
        if start >= first_free:
            for at in range(start, end + 1):
                labels[at] = label
            first_free = end + 1
            label += 1
