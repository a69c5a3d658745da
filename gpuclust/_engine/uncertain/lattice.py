"""Recognises samples whose features take few distinct values, as readings rounded to a tenth of a degree do.

A Gaussian kernel is a product over the features. On such a lattice a table can hold the factor of every value and
point, and a pair of samples then costs one multiplication in place of an exponential. Nothing is rounded for it.
Only the CPU takes this route, since a GPU computes an exponential about as quickly as it loads a factor.
"""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.base import Backend
from gpuclust._engine.uncertain.kde import Densities
from gpuclust._engine.uncertain.samples import Samples
from gpuclust._engine.uncertain.structs import Lattice

MAX_VALUES = 2**13
"""The most distinct values of all features together, which keeps the table of a thread within a few megabytes."""
MAX_FEATURES = 4
"""The positions of this many values fit one int64 key."""
LEAST_PAIRS = 2**27
"""Fewer pairs of samples take under a tenth of a second anyway, which is not worth compiling another kernel."""
LEAST_COLUMNS = 4
"""Sorting the samples takes about as long as comparing them with one or two objects."""
MOST_PAIRS_IN_A_COLUMN = 2**33
"""A column cannot be interrupted, and this many multiplications take about half a second."""
LEAST_LOG_TAIL = {4: -80, 8: -900}
"""By item size: the table leaves out tiny factors, which cannot matter beside a tail of at least this size."""
PRODUCTS_PER_PAIR = 6
"""How many multiplications from the table take as long as one pair with an exponential. It is a guess."""
POINTS_PER_SAMPLE = 100
"""The logarithm and the loop of one distinct sample cost about as much as this many multiplications, by a guess."""


def lattice_for(backend: Backend, rows: Samples, columns: Densities) -> tuple[Lattice, float] | None:
    """Returns the lattice of the rows and its time as a count of plain pairs, or None unless it halves the time."""
    n_samples, d = rows.values.shape
    n_pairs = n_samples * columns.n_points
    if backend.is_gpu or d > MAX_FEATURES or n_pairs < LEAST_PAIRS or columns.n_objects < LEAST_COLUMNS:
        return None
    found = [np.unique(values, return_counts=True) for values in rows.values.T]
    distinct = [values for values, _ in found]
    if sum(map(len, distinct)) > MAX_VALUES or not _tails_are_high(columns, distinct):
        return None
    # The feature whose values repeat most goes first, which makes the lines few and long.
    order = np.argsort([-np.sum(counts.astype(np.float64) ** 2) for _, counts in found], kind="stable")
    lattice = _build(rows, distinct, order)
    n_products = lattice.n_distinct + 2 * (d - 1) * lattice.n_lines
    cost = lattice.n_values * columns.n_points
    cost += n_products * (columns.n_points + POINTS_PER_SAMPLE * columns.n_objects) / PRODUCTS_PER_PAIR
    is_brief = n_products * int(np.diff(columns.bounds).max()) <= MOST_PAIRS_IN_A_COLUMN
    return (lattice, cost) if is_brief and 2 * cost < n_pairs else None


def _tails_are_high(columns: Densities, distinct: list[np.ndarray]) -> bool:
    """Checks every column's tail at the corner of the rows' box that is farthest from it."""
    estimates = columns.estimates
    lows, highs = np.array([(values[0], values[-1]) for values in distinct]).T
    farthest = np.maximum(highs - estimates.means, estimates.means - lows) * estimates.scales
    lowest = estimates.log_tails - np.log2(1 + estimates.stretches[:, None] * farthest**2).sum(axis=1)
    return bool(lowest.min() >= LEAST_LOG_TAIL[estimates.points.itemsize])


def _build(rows: Samples, distinct: list[np.ndarray], order: np.ndarray) -> Lattice:
    sizes = [len(distinct[feature]) for feature in order]
    offsets = np.cumsum([0, *sizes[:-1]])
    codes = [np.searchsorted(distinct[feature], rows.values[:, feature]) for feature in order]
    keys, places = np.unique(np.ravel_multi_index(codes, sizes), return_inverse=True)
    positions = (np.stack(np.unravel_index(keys, sizes), axis=1) + offsets).astype(np.int32)
    line_starts = np.flatnonzero(np.diff(keys // sizes[-1], prepend=-1))
    return Lattice(
        values=np.concatenate([distinct[feature] for feature in order]),
        features=order.repeat(sizes).astype(np.int32),
        n_values=sum(sizes),
        first_last_value=int(offsets[-1]),
        line_values=np.ascontiguousarray(positions[line_starts, :-1]),
        line_bounds=np.append(line_starts, len(keys)),
        n_lines=len(line_starts),
        last_values=np.ascontiguousarray(positions[:, -1]),
        n_distinct=len(keys),
        places=places.astype(np.int32),
        weights=rows.weights,
        bounds=rows.bounds,
        n_objects=rows.n_objects,
    )
