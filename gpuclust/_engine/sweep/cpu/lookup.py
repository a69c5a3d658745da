"""Reading a matrix. Memory sets the pace, so every loop runs along the matrix's lines and has no branch inside."""

from __future__ import annotations

from typing import Any

from gpuclust._engine.device.cpu.jit import inline
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    bits,
    lane_numbers,
    load,
    lowest,
    maximum,
    narrow,
    prefetch,
    select,
    store,
    widen,
)
from gpuclust._engine.sweep import metrics as m
from gpuclust._engine.sweep.cpu.metrics import fill, fill_paired

AHEAD = 8
"""While one line is read, the one this many lines ahead is fetched into the cache."""


@inline
def _line(metric: Any, i: int, stride: int) -> int:
    """Where entry (i, 0) is, or would be."""
    return i * stride - ((i + 1) * (i + 2) >> 1 if metric.layout == m.CONDENSED else 0) - metric.origin


@inline
def _entry(metric: Any, i: int, j: int) -> Any:
    if metric.layout != m.RECTANGLE and i == j:
        return 0.0
    if metric.layout >= m.SYMMETRIC:
        i, j = min(i, j), max(i, j)
    return metric.values[_line(metric, i, metric.row_stride) + j * metric.column_stride]


@inline
def _by_column(metric: Any, rows: Any, at: int, columns: Any, begin: int, end: int, stride: int, tile: Any) -> None:
    """Fills the tile where each of its columns is a line of the matrix."""
    first = int(rows[at])
    values = metric.values
    adjacent = not bits(load(rows, at) != lane_numbers() + first)
    for j in range(begin, end):
        place = (j - begin) * LANES
        line = _line(metric, int(columns[j]), stride)
        if adjacent:
            later = _line(metric, int(columns[min(j + AHEAD, end - 1)]), stride) + first
            for lane in range(0, LANES + 1, 8):
                prefetch(values, later + lane)
            store(tile, place, narrow(tile, widen(load(values, line + first))))
        else:
            for lane in range(LANES):
                tile[place + lane] = values[line + rows[at + lane]]


@inline
def _by_lane(metric: Any, rows: Any, at: int, columns: Any, begin: int, end: int, stride: int, tile: Any) -> None:
    """Fills the tile where each of its rows is a line of the matrix."""
    for lane in range(LANES):
        line = _line(metric, int(rows[at + lane]), stride)
        for step in range(0, end - begin, 8):  # the next tile's
            prefetch(metric.values, line + columns[end - 1] + 8 + step)
        for j in range(begin, end):
            tile[(j - begin) * LANES + lane] = metric.values[line + columns[j]]


@fill.of(m.Lookup)
def _fill_lookup(metric: Any, rows: Any, at: int, columns: Any, d: int, begin: int, end: int, tile: Any) -> None:
    own = load(rows, at)
    stride = max(metric.row_stride, metric.column_stride)
    by_lane = metric.column_stride == 1  # as stored; below the diagonal of a symmetric matrix, the other way round
    mixed = False
    if metric.layout >= m.SYMMETRIC:
        low = high = columns[begin]
        for j in range(begin, end):
            low, high = min(low, columns[j]), max(high, columns[j])
        below = lowest(own) > high
        by_lane = by_lane != below
        mixed = not below and bits(own >= low) != 0
    if mixed:
        for lane in range(LANES):
            for j in range(begin, end):
                tile[(j - begin) * LANES + lane] = _entry(metric, int(rows[at + lane]), int(columns[j]))
    elif by_lane:
        _by_lane(metric, rows, at, columns, begin, end, stride, tile)
    else:
        _by_column(metric, rows, at, columns, begin, end, stride, tile)
    for j in range(begin, end):
        place = (j - begin) * LANES
        diagonal = -1 if metric.layout == m.RECTANGLE else columns[j]
        store(tile, place, select(own == diagonal, 0, maximum(load(tile, place), 0) * metric.scale))


@fill_paired.of(m.Lookup)
def _fill_paired_lookup(metric: Any, rows: Any, columns: Any, d: int, out: Any, place: int) -> None:
    for lane in range(LANES):
        out[place + lane] = _entry(metric, int(rows[lane]), int(columns[lane]))
    store(out, place, maximum(load(out, place), 0) * metric.scale)
