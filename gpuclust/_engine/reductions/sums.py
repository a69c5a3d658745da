"""The two ways to sum a term over pairs, which counts, Gaussian sums and ``group_sums`` share.

Mirrored sums measure each pair once and add in fixed point, so the order of tasks cannot matter. Row sums measure
each pair twice but keep float64's relative accuracy, so they also redo the sums that are too small for fixed point.

Both return ``[run][row]`` in the sweep's order: a sum for each run of columns between host ``bounds``, by default one.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.indexing import cut_runs
from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.reducers import TERM_COUNT, MirroredSums, RowSums
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import Pairs
from gpuclust._engine.sweep.sweep import Sweep, affordable_slices

MIRROR_FROM = 512
"""Below this many items the second half of the pairs costs less than the fixed-point bookkeeping."""


class Term(NamedTuple):
    """What is summed for each pair."""

    kind: int  # one of the TERM constants of `reducers`
    parameter: float = 0.0


def tolerance(items: Items) -> float:
    """The share of a sum that one shortcut may lose: a fifth of the promised accuracy."""
    return 2e-6 if items.dtype == np.float32 else 2e-11


def can_mirror(items: Items) -> bool:
    """Whether ``mirrored_sums`` can serve these items, and pays."""
    return items.is_symmetric and not items.is_callable and len(items) >= MIRROR_FROM


def row_sums(
    pairs: Pairs,
    weights: Array,
    term: Term,
    bounds: np.ndarray | None = None,
    slack: float = math.inf,
    least: float = 0.0,
) -> Array:
    """Returns float64 sums of weight times term. ``RowSums`` says what ``slack`` and ``least`` let them drop."""
    # A pruned sum decides what it may drop from what it has so far, so without `least` it has one slice.
    sweep = Sweep(RowSums, pairs, max_slices=1 if pairs.tree and not least else affordable_slices(len(pairs.rows)))
    bounds = np.array([0, sweep.n_columns]) if bounds is None else bounds
    column_bounds, runs = cut_runs(bounds, sweep.slice_length)
    sweep.column_bounds = sweep.upload(column_bounds)
    padded = sweep.padded(weights, sweep.dtype)
    cumulative = sweep.np.cumsum(padded, dtype=np.float64) - padded if term.kind == TERM_COUNT else None
    sums = sweep.np.empty((sweep.n_slices, sweep.stride))
    sweep.run(RowSums(padded, cumulative, sums, min(slack, 1e300), term.parameter, term.kind, least))
    if len(runs) > len(bounds) - 1:  # Some run was cut into several slices.
        first_slices = np.searchsorted(runs, np.arange(len(bounds)))
        sums = sweep.backend.group_totals(sums, sweep.np.asarray(runs), len(bounds) - 1, bounds=first_slices)
    return sums[:, : sweep.n_rows]


def mirrored_sums(
    pairs: Pairs, weights: Array, term: Term, bounds: np.ndarray | None = None, reach: float = math.inf
) -> tuple[Array, np.ndarray]:
    """Returns the sums as int64, and for each run a bound on their rounding. No sum may reach 2^63."""
    sweep = Sweep(MirroredSums, pairs)
    bounds = np.array([0, sweep.n_columns]) if bounds is None else bounds
    row_bounds, group_labels = cut_runs(bounds, sweep.tiling.group_size)
    # Slices are cut at round numbers, so that only the ends of a run fall inside a tile.
    column_bounds = np.union1d(bounds, np.arange(0, sweep.n_columns, sweep.slice_length))
    slice_labels = np.searchsorted(bounds, column_bounds[:-1], side="right") - 1
    sweep.row_bounds = sweep.upload(row_bounds)
    sweep.column_bounds = sweep.upload(column_bounds)
    sums = sweep.np.zeros((len(bounds) - 1, sweep.stride), np.int64)
    reach = min(reach, float(np.finfo(sweep.dtype).max))
    reducer = MirroredSums(
        weights=sweep.padded(weights, sweep.dtype),
        group_labels=sweep.upload(group_labels),
        slice_labels=sweep.upload(slice_labels),
        sums=sums,
        reach=reach,
        parameter=term.parameter,
        term=term.kind,
    )
    sweep.run(reducer)
    # Each row group and each slice of a run rounds to a whole number once.
    return sums[:, : sweep.n_rows], (np.bincount(group_labels) + np.bincount(slice_labels)) / 2
