"""The two ways to sum a term over pairs, which ``density`` and ``group_sums`` share.

Mirrored sums compute each pair once and add in fixed point, so the order of tasks cannot matter. Row sums compute
each pair twice but keep float64's relative accuracy, so they also redo the sums that are too small for fixed point.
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
from gpuclust._engine.sweep.sweep import Sweep

MIRROR_FROM = 512
"""Below this many items the second half of the pairs costs less than the fixed-point bookkeeping."""


class Term(NamedTuple):
    kind: int
    parameter: float = 0.0


def tolerance(items: Items) -> float:
    """The share of a sum that one shortcut may lose: a fifth of the promised accuracy."""
    return 2e-6 if items.dtype == np.float32 else 2e-11


def can_mirror(items: Items) -> bool:
    return items.is_symmetric and not items.is_callable and len(items) >= MIRROR_FROM


def row_sums(
    pairs: Pairs, weights: Array, term: Term, bounds: np.ndarray | None = None, slack: float = math.inf
) -> Array:
    """``[run][row]``: float64 sums over each run of columns between host ``bounds``; all in the sweep's order."""
    # A pruned sum decides what it may drop from what it has so far, so its columns stay in one slice.
    sweep = Sweep(RowSums, pairs, max_slices=1 if pairs.tree else max(1, 2**22 // len(pairs.rows)))
    bounds = np.array([0, sweep.n_columns]) if bounds is None else bounds
    column_bounds, runs = cut_runs(bounds, sweep.slice_length)
    sweep.column_bounds = sweep.upload(column_bounds)
    padded = sweep.padded(weights, sweep.dtype)
    cumulative = sweep.np.cumsum(padded, dtype=np.float64) - padded if term.kind == TERM_COUNT else None
    sums = sweep.np.empty((sweep.n_slices, sweep.stride))
    sweep.run(RowSums(padded, cumulative, sums, min(slack, 1e300), term.parameter, term.kind))
    if len(runs) > len(bounds) - 1:
        sums = sweep.backend.group_totals(sums, sweep.np.asarray(runs), len(bounds) - 1)
    return sums[:, : sweep.n_rows]


def mirrored_sums(
    pairs: Pairs, weights: Array, term: Term, bounds: np.ndarray | None = None, reach: float = math.inf
) -> tuple[Array, np.ndarray]:
    """``[run][row]``: the same as int64, and per run a bound on the rounding error. No sum may reach 2^63."""
    sweep = Sweep(MirroredSums, pairs)
    bounds = np.array([0, sweep.n_columns]) if bounds is None else bounds
    row_bounds, group_labels = cut_runs(bounds, sweep.tiling.group_size)
    column_bounds, slice_labels = cut_runs(bounds, sweep.slice_length)
    sweep.row_bounds, sweep.column_bounds = sweep.upload(row_bounds), sweep.upload(column_bounds)
    sums = sweep.np.zeros((len(bounds) - 1, sweep.stride), np.int64)
    labels = sweep.upload(group_labels), sweep.upload(slice_labels)
    reach = min(reach, float(np.finfo(sweep.dtype).max))
    sweep.run(MirroredSums(sweep.padded(weights, sweep.dtype), *labels, sums, reach, term.parameter, term.kind))
    return sums[:, : sweep.n_rows], (np.bincount(group_labels) + np.bincount(slice_labels)) / 2
