"""The xi method: a cluster runs from a steep fall of the reachability plot to a steep rise of a matching height.

It follows Ankerst et al. (1999), section 4.3, with the conventions of scikit-learn, and the correction by predecessors
of Schubert and Gertz (2018).
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.cpu.jit import inline, kernel


def valleys(
    plot: np.ndarray, sources: np.ndarray | None, totals: np.ndarray, xi: float, patience: int, min_size: int
) -> np.ndarray:
    """The first and last position of each cluster, by rising end, with inner clusters before outer ones.

    ``sources`` has the position of each entry's predecessor, or -1. ``totals`` is the int64 running count of rows from
    0. A steep area ends after more than ``patience`` rows in succession that are not steep.
    """
    n, plot = len(plot), np.append(plot, np.inf)
    falls, peaks, found = np.empty((n, 2), np.int64), np.empty(n), np.empty((n, 2), np.int64)
    correction = (np.empty(0, np.int64), False) if sources is None else (sources, True)
    settings = plot, n, *correction, totals, 1.0 - xi, patience, min_size, falls, peaks
    count = _scan(*settings, found, n)
    if count > n:
        found = np.empty((count, 2), np.int64)
        _scan(*settings, found, count)
    return found[:count].copy()


@inline
def _is_steep(plot: Any, at: int, kept: float, falling: bool) -> bool:
    ratio = plot[at] / plot[at + 1]
    return ratio >= 1 / kept if falling else ratio <= kept


@inline
def _end_of_area(plot: Any, totals: Any, n: int, start: int, kept: float, patience: int, falling: bool) -> int:
    end = start
    for at in range(start + 1, n):
        ratio = plot[at] / plot[at + 1]
        if _is_steep(plot, at, kept, falling):
            end = at
        elif totals[at + 1] - totals[end + 1] > patience or (ratio < 1 if falling else ratio > 1):
            break
    return end


@inline
def _levelled(plot: Any, start: int, last_start: int, first_end: int, end: int, kept: float) -> tuple[int, int]:
    """Where one side is much the higher, it is cut back to the level of the other."""
    left, right = plot[start], plot[end + 1]
    if left * kept >= right:
        while start < last_start and plot[start + 1] > right:
            start += 1
    elif right * kept >= left:
        while end > first_end and plot[end - 1] > left:
            end -= 1
    return start, end


@kernel
def _scan(
    plot: Any,
    n: int,
    sources: Any,
    corrected: bool,
    totals: Any,
    kept: float,
    patience: int,
    min_size: int,
    falls: Any,
    peaks: Any,
    found: Any,
    room: int,
) -> int:
    """``falls`` stacks the steep falls that are still open, and ``peaks`` has the highest entry since each."""
    count = n_open = at = 0
    peak = 0.0
    while at < n:
        peak, falling = max(peak, plot[at]), _is_steep(plot, at, kept, True)
        if not (falling or _is_steep(plot, at, kept, False)):
            at += 1
            continue
        was_open, n_open = n_open, 0
        for fall in range(was_open if peak < np.inf else 0):
            if peak <= plot[falls[2 * fall]] * kept:
                falls[2 * n_open], falls[2 * n_open + 1] = falls[2 * fall], falls[2 * fall + 1]
                peaks[n_open], n_open = max(peaks[fall], peak), n_open + 1
        last = _end_of_area(plot, totals, n, at, kept, patience, falling)
        if falling:
            falls[2 * n_open], falls[2 * n_open + 1], peaks[n_open] = at, last, 0.0
            n_open += 1
        for fall in range(-1 if falling else n_open - 1, -1, -1):
            if plot[last + 1] * kept < peaks[fall]:
                continue
            start, end = _levelled(plot, falls[2 * fall], falls[2 * fall + 1], at, last, kept)
            while corrected and end >= at and plot[start] <= plot[end] and not start <= sources[end] < end:
                end -= 1
            if end >= at and totals[end + 1] - totals[start] >= min_size:
                if count < room:
                    found[2 * count], found[2 * count + 1] = start, end
                count += 1
        at, peak = last + 1, 0.0
    return count


def innermost_labels(clusters: np.ndarray, n: int) -> np.ndarray:
    """Per position, the number of its cluster among those of ``valleys`` that overlap no earlier choice, or -1."""
    labels = np.full(n, -1)
    _label(clusters, len(clusters), labels)
    return labels


@kernel
def _label(clusters: Any, count: int, labels: Any) -> None:
    label = free = 0
    for cluster in range(count):
        if clusters[2 * cluster] >= free:
            free = clusters[2 * cluster + 1] + 1
            for at in range(clusters[2 * cluster], free):
                labels[at] = label
            label += 1
