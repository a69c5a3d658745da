"""The KL divergence between kernel density estimates, approximately, through a grid.

Each sample shares its weight among the nodes around it, which makes a sparse matrix B. Each estimate is evaluated at
the nodes that got weight, which makes a table L, a block of objects at a time. Then C is about B L'. A Gaussian is a
product over the features, so a node costs one multiplication for each sample, and no exponential.

Interpolation fails in a cell that is much wider than the kernels. A sample in such a cell is a *stray*, and is compared
exactly. So is an object that is *unresolved*, because most of its own samples lie in cells too wide for it.
``error_control`` then corrects the entries that may still be wrong.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.uncertain.compiled import compiled_for
from gpuclust._engine.uncertain.error_control import correct_entries
from gpuclust._engine.uncertain.grid import WIDEST_CELL, Grid, bin_samples, marginals_of, place_nodes
from gpuclust._engine.uncertain.kde import LN2, Densities, Pieces, own_log_densities, some_samples
from gpuclust._engine.uncertain.samples import Samples, owners_of, totals
from gpuclust._engine.uncertain.structs import LINE_GROUP, SparseProduct, SparseRows

NODES = {1: (256, 1024), 2: (128, 256, 512), 3: (32, 40, 56, 80), 4: (18, 24, 32, 40)}
"""By the number of features: the grids to choose from, as their nodes for each feature."""
WIDEST_OWN_CELL = 1.1
"""In the widths of an object's kernels. At 1.2 weather stations get a grid that needs three times the corrections."""
NODES_PER_PAIR = 8
"""A sample at this many nodes takes as long as an exact pair of samples: 0.014 and 0.11 ns on one AVX-512 core."""
NODES_PER_LINE = 16
"""A line costs this many nodes besides its own, for its exponential and for the nodes that only its neighbours need."""
GREATEST_COST = 0.6
"""A grid that costs more than this share of the exact time is not used, since its corrections are still to come."""
_NO_LISTS = SparseRows(None, None, None)


class Objects(NamedTuple):
    """One set of objects, in units."""

    samples: Samples
    densities: Densities


class GridPlan(NamedTuple):
    nodes: np.ndarray  # (d, count)
    is_stray: Array  # For each sample of the rows.
    is_unresolved: np.ndarray  # For each column object, on the host.
    grid_pairs: float  # The time of its nodes, as a count of exact pairs of samples.
    exact_pairs: float  # The same for its strays and unresolved objects.

    @property
    def n_pairs(self) -> float:
        return self.grid_pairs + self.exact_pairs


class _Cells(NamedTuple):
    """Where the samples of one set lie in a grid."""

    numbers: Array  # The cell of each sample.
    is_stray: Array
    is_unresolved: np.ndarray


def plan_grid(backend: Backend, rows: Objects, columns: Objects, exact_pairs: float) -> GridPlan | None:
    """Returns the quickest of the grids, or None if the exact route, which takes ``exact_pairs``, is about as quick."""
    sets = [rows] if columns is rows else [rows, columns]
    values = backend.np.concatenate([objects.samples.values for objects in sets])
    widths = backend.np.concatenate([_sample_widths(backend, objects) for objects in sets])
    marginals = marginals_of(backend, values, widths)

    def plan_with(count: int) -> GridPlan:
        return _plan(backend, rows, columns, np.array([place_nodes(marginal, count) for marginal in marginals]))

    counts = NODES[len(marginals)]
    best = plan_with(counts[0])
    for count in counts[1:]:
        # The cost grows at least in step with the count, even if the samples lie along one curve.
        least_pairs = best.grid_pairs * count / best.nodes.shape[1]
        if least_pairs > min(best.n_pairs, GREATEST_COST * exact_pairs):
            break
        plan = plan_with(count)
        if plan.n_pairs > best.n_pairs:
            break
        best = plan
    return best if best.n_pairs <= GREATEST_COST * exact_pairs else None


def _sample_widths(backend: Backend, objects: Objects) -> Array:
    return objects.densities.estimates.widths.take(owners_of(backend, objects.samples.bounds), axis=0)


def _plan(backend: Backend, rows: Objects, columns: Objects, nodes: np.ndarray) -> GridPlan:
    d, count = nodes.shape
    usual_widths = np.median(backend.to_host(columns.densities.estimates.widths), axis=0)
    row_cells = _locate(backend, rows, nodes, usual_widths)
    column_cells = row_cells if columns is rows else _locate(backend, columns, nodes, usual_widths)
    is_occupied = backend.np.zeros(count**d, bool)
    is_occupied[row_cells.numbers[~row_cells.is_stray]] = True
    n_nodes = _evaluated_nodes(backend.to_host(is_occupied).reshape((count,) * d))
    n_samples = len(row_cells.is_stray)
    n_points = columns.densities.n_points
    grid_pairs = n_nodes * n_points / NODES_PER_PAIR
    n_exact_samples = int(row_cells.is_stray.sum()) + n_samples * column_cells.is_unresolved.mean()
    exact_pairs = n_exact_samples * n_points if n_nodes else np.inf
    return GridPlan(nodes, row_cells.is_stray, column_cells.is_unresolved, grid_pairs, exact_pairs)


def _evaluated_nodes(is_occupied: np.ndarray) -> int:
    """Returns the cost, in nodes, of a grid with these cells. A line is evaluated from its first node to its last."""
    is_corner = is_occupied
    for axis in range(is_occupied.ndim):
        is_corner = is_corner | np.roll(is_corner, 1, axis)  # No cell starts at a last node, so nothing wraps round.
    lines = is_corner[is_corner.any(axis=-1)]
    if not len(lines):
        return 0
    lengths = lines.shape[1] - lines[:, ::-1].argmax(axis=1) - lines.argmax(axis=1)
    return int(max(len(lines), LINE_GROUP) * (lengths.mean() + NODES_PER_LINE))


def _locate(backend: Backend, objects: Objects, nodes: np.ndarray, usual_widths: np.ndarray) -> _Cells:
    native = backend.np
    values, weights, bounds = objects.samples
    owners = owners_of(backend, bounds)
    numbers = native.zeros(len(values), np.int64)
    is_stray = native.zeros(len(values), bool)
    is_wide_for_own = native.zeros(len(values), bool)
    for feature, axis in enumerate(native.asarray(nodes)):
        cells = native.searchsorted(axis[1:-1], native.ascontiguousarray(values[:, feature]))
        numbers = numbers * len(axis) + cells
        cell_widths = native.diff(axis).take(cells)
        own_widths = objects.densities.estimates.widths[:, feature].take(owners)
        is_stray |= cell_widths > WIDEST_CELL * native.minimum(own_widths, usual_widths[feature])
        is_wide_for_own |= cell_widths > WIDEST_OWN_CELL * own_widths
    unresolved_shares = totals(backend, weights * is_wide_for_own, owners, len(bounds) - 1, bounds)
    return _Cells(numbers, is_stray, backend.to_host(unresolved_shares) > 0.5)


def fill_divergences(
    backend: Backend, plan: GridPlan, rows: Objects, columns: Objects, leave_one_out: bool, out: Array
) -> float:
    """Fills ``out`` with KL(row || column), and returns the estimate of its largest error."""
    native = backend.np
    _fill_cross_terms(backend, plan, rows, columns, out)
    own = own_log_densities(backend, rows.densities, leave_one_out)
    native.subtract(own.astype(out.dtype)[:, None], out, out=out)
    out *= LN2

    def exact_entries(objects: np.ndarray, partners: np.ndarray) -> Array:
        cross = Pieces(backend, rows.densities, objects, partners).at_partners(columns.densities)
        cross += columns.densities.estimates.log_norms.take(native.asarray(partners))
        return (own.take(native.asarray(objects)) - cross) * LN2

    error = correct_entries(backend, out, exact_entries, plan.is_unresolved, has_diagonal=columns is rows)
    native.maximum(out, 0, out=out)
    return error


def _fill_cross_terms(backend: Backend, plan: GridPlan, rows: Objects, columns: Objects, out: Array) -> None:
    """Fills ``out`` with C."""
    n_rows = rows.densities.n_objects
    weights = rows.samples.weights
    grid = bin_samples(backend, rows.samples._replace(weights=weights * ~plan.is_stray), plan.nodes)

    def fill_columns(block: range) -> None:
        out[:, block.start : block.stop] = _interpolate(backend, grid, columns.densities, block, n_rows)

    _progress.mapped(backend.map, fill_columns, _blocks(backend, grid, columns.densities, n_rows), "divergences")

    strays = some_samples(backend, rows.densities, plan.is_stray)
    stray_weights = totals(backend, weights * plan.is_stray, owners_of(backend, rows.samples.bounds), n_rows)
    pieces = Pieces(backend, strays)
    step = backend.block_length(8 * len(pieces))
    for first in _progress.each(range(0, out.shape[1], step), "strays"):
        end = min(first + step, out.shape[1])
        log_norms = columns.densities.estimates.log_norms[first:end]
        out[:, first:end] += pieces.at_columns(columns.densities, first, end) + stray_weights[:, None] * log_norms


def _interpolate(backend: Backend, grid: Grid, densities: Densities, columns: range, n_rows: int) -> Array:
    """Returns B L' for these columns."""
    compiled = compiled_for(backend)
    table = compiled.blank_table(backend, grid.n_slots * len(columns), np.float32)
    job = grid.job._replace(first_column=columns.start, n_columns=len(columns), table=table)
    compiled.grid_density(backend, densities.estimates, job)
    cross = backend.np.empty((n_rows, len(columns)), np.float32)
    product = SparseProduct(0, n_rows, table, grid.n_slots, len(columns), len(columns), cross)
    compiled.sparse_product(backend, grid.shares, _NO_LISTS, product)
    return cross


def _blocks(backend: Backend, grid: Grid, densities: Densities, n_rows: int) -> list[range]:
    """Cuts the objects into whole groups of lanes, unless the budget or the time to answer Ctrl-C forbids it."""
    bytes_each = 4 * (grid.n_slots + n_rows)
    work_each = grid.job.n_lines * grid.job.n_nodes * int(np.diff(densities.bounds).max())
    in_whole_groups = max(backend.block_length(bytes_each) // LINE_GROUP, 1) * LINE_GROUP
    step = max(1, min(in_whole_groups, backend.budget() // 16 // bytes_each, (backend.block_bytes << 13) // work_each))
    every = range(densities.n_objects)
    return [every[first : first + step] for first in every[::step]]
