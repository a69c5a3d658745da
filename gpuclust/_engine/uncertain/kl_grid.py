"""KL divergence between kernel density estimates, approximately, through a grid.

Each sample shares its weight among the nodes around it, which makes a sparse matrix B. Each estimate is evaluated at
the nodes that got weight, which makes a table L, a block of objects at a time. Then C is about B L'. A Gaussian is a
product over the features, so a node costs one multiplication per sample, and no exponential.

The log of a Gaussian is a parabola, which lies above every chord, so the corners of a cell alone would overstate each
divergence. One more node per feature measures that bend, and makes the error two to ten times smaller.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.uncertain.kde import LINE_GROUP, NODE_RUN, TABLE_SLACK, Entries, GridDensity, SparseProduct
from gpuclust._engine.uncertain.kl_exact import LN2, Densities, own_log_densities
from gpuclust._engine.uncertain.samples import Clouds
from gpuclust._engine.uncertain.steps import cloud_steps

NODES = {1: (256, 1024), 2: (256, 512), 3: (40, 56, 80), 4: (18, 24, 32, 40)}
"""Per feature, by the number of features: the grids to try in turn."""
LEAST_RATIO = 0.25
"""A neighbouring cell narrower than this share of a sample's own would magnify the bend's error, and is not used."""
QUANTILES = 1024
NO_LISTS = Entries(None, None, None)


class Grid(NamedTuple):
    shares: Entries  # B
    job: GridDensity
    n_slots: int


def quantiles_of(backend: Backend, samples: Array) -> np.ndarray:
    """(d, QUANTILES + 1) on the host."""
    xp, (n, d) = backend.np, samples.shape
    ranks = xp.asarray(np.maximum(ceil_div(np.arange(QUANTILES + 1) * n, QUANTILES) - 1, 0))
    return backend.to_host(xp.stack(backend.map(lambda feature: xp.sort(samples[:, feature]).take(ranks), range(d))))


def place_nodes(quantiles: np.ndarray, count: int) -> np.ndarray:
    """(d, count). Steps equal in the root of the gaps between quantiles resolve both peaks and tails."""
    nodes = np.empty((len(quantiles), count))
    for feature, values in enumerate(map(np.unique, quantiles)):
        along = np.append(0, np.sqrt(np.diff(values)).cumsum())
        nodes[feature] = np.interp(np.linspace(0, along[-1], count), along, values)
    return nodes


def _halves(nodes: np.ndarray, stride: int) -> tuple[np.ndarray, ...]:
    """The edges between one feature's half cells; and per half cell, what ``_shares`` needs of its nearest node."""
    halves, gaps = np.arange(2 * len(nodes) - 2), np.pad(np.diff(nodes), 1)
    nearest, cells, toward = (halves + 1) // 2, halves // 2 + 1, 1 - 2 * (halves % 2)
    slopes = 1 / np.where(gaps[cells] > 1e-30, gaps[cells], np.inf)
    ratios = gaps[cells - toward] * slopes
    ratios[ratios < LEAST_RATIO] = np.inf
    edges = (nodes[cells - 1] + gaps[cells] / 2 * (halves % 2))[1:]
    steps, bends = (np.array([nearest, toward]) * stride).astype(np.int32), 1 / np.array([1 + ratios, ratios])
    return edges, nodes[nearest], slopes * toward, *steps, *bends.astype(np.float32)


def _shares(xp: Any, axes: list[list[Array]], samples: Array, weights: Array) -> tuple[Array, Array]:
    """(2^d + d, samples): nodes and shares. First come the cell's corners, from the nearest; then those behind it."""
    d = len(axes)
    nodes, shares = (xp.zeros((2**d + d, len(weights)), kind) for kind in (np.int32, np.float32))
    shares[0], bent = weights, []
    for feature, (edges, *columns) in enumerate(axes):
        values, size = xp.ascontiguousarray(samples[:, feature]), 1 << feature
        halves = xp.searchsorted(edges, values, side="right")
        origin, slope, nearest, step, to_far, to_behind = (column.take(halves) for column in columns)
        far = ((values - origin) * slope).astype(np.float32)
        nodes[:size] += nearest
        xp.add(nodes[:size], step, out=nodes[size : 2 * size])
        xp.multiply(shares[:size], far, out=shares[size : 2 * size])
        shares[:size] *= 1 - far
        bent.append((step, weights * far * (far - 1) * to_far, to_behind))
    for feature, (step, bend, to_behind) in enumerate(bent):  # Lagrange's weights, less the linear ones
        nodes[2**d + feature], shares[2**d + feature] = nodes[0] - step, bend * to_behind
        shares[1 << feature] += bend
        shares[0] -= bend + shares[2**d + feature]
    return nodes, shares


def bin_samples(backend: Backend, clouds: Clouds, nodes: np.ndarray) -> Grid:
    xp, (d, g), n = backend.np, nodes.shape, len(clouds.samples)
    axes = [list(map(xp.asarray, _halves(nodes[feature], g ** (d - 1 - feature)))) for feature in range(d)]
    step, used = backend.block_length(32 << d), xp.zeros(g**d, bool)

    def share(first: int) -> tuple[Array, Array, Array]:
        part = slice(first, min(first + step, n))
        corners, shares = _shares(xp, axes, clouds.samples[part], clouds.weights[part].astype(np.float32))
        kept = xp.flatnonzero((shares != 0).T)
        corners = corners.T.ravel().take(kept)
        used[corners] = True
        starts = clouds.bounds[slice(*np.searchsorted(clouds.bounds, [first, part.stop]))] - first
        return xp.searchsorted(kept, xp.asarray(starts * len(shares))), corners, shares.T.ravel().take(kept)

    starts, corners, shares = zip(*backend.map(share, range(0, n, step)), strict=True)
    before = np.cumsum([0, *map(len, corners)]).tolist()
    bounds = xp.concatenate([*(part + before[i] for i, part in enumerate(starts)), xp.asarray(before[-1:])])
    job, slots = _lay_out(backend, nodes, backend.to_host(used))
    keys = xp.concatenate(backend.map(xp.asarray(slots).take, corners))
    return Grid(Entries(bounds, keys, xp.concatenate(shares)), job, int(slots.max()) + 1)


def _lay_out(backend: Backend, nodes: np.ndarray, used: np.ndarray) -> tuple[GridDensity, np.ndarray]:
    """Orders the lines so that neighbours need like ranges of nodes. Also returns the slot of every node."""
    d, g = nodes.shape
    used = used.reshape(-1, g)
    lines = np.flatnonzero(used.any(axis=1))
    spans = np.stack([used[lines].argmax(axis=1), g - used[lines, ::-1].argmax(axis=1)], axis=1)
    order = np.lexsort((spans[:, 1], spans[:, 0] * 16 // g))
    lines, spans = lines[order], spans[order]
    slots = np.full(used.shape, -1, np.int32)
    slots[lines] = np.where(used[lines], used[lines].cumsum().reshape(-1, g) - 1, -1)
    padded = np.minimum(np.arange(ceil_div(len(lines), LINE_GROUP) * LINE_GROUP), len(lines) - 1)
    lines, spans = lines[padded], spans[padded].astype(np.int32)  # the copies of the last line only repeat its work
    leading = np.array([nodes[feature, lines // g ** (d - 2 - feature) % g] for feature in range(d - 1)])
    axis = np.append(nodes[-1], np.zeros(LINE_GROUP + NODE_RUN))
    leading, axis, line_slots, spans = map(backend.np.asarray, (leading, axis, slots[lines], spans))
    return GridDensity(leading, len(lines), axis, g, line_slots, spans, 0, 0, None), slots.reshape(-1)


def fill_divergences(
    backend: Backend, grid: Grid, rows: Densities, columns: Densities, leave_one_out: bool, out: Array
) -> None:
    """For H it takes the grid's C[i, i] plus the exact H - C[i, i], so that errors of binning partly cancel."""
    xp, n = backend.np, rows.size
    own = xp.empty(n)

    def block(densities: Densities, first: int, end: int) -> None:
        table = xp.empty(grid.n_slots * (end - first) + TABLE_SLACK, np.float32)
        table[-TABLE_SLACK:] = 0
        job = grid.job._replace(first_column=first, n_columns=end - first, table=table)
        cloud_steps(backend).grid_density(densities.estimates, job)
        top, bottom = (0, n) if densities is columns else (first, end)
        cross = xp.empty((bottom - top, end - first), np.float32)
        cloud_steps(backend).sparse_product(
            grid.shares, NO_LISTS, SparseProduct(top, len(cross), table, grid.n_slots, end - first, cross)
        )
        if densities is rows:
            own[first:end] = cross[first - top : end - top].diagonal()
        if densities is columns:
            out[:, first:end] = cross

    for densities in [rows] if rows is columns else [rows, columns]:
        step = _block_length(backend, grid, densities, n)
        blocks = [(densities, first, min(first + step, densities.size)) for first in range(0, densities.size, step)]
        _progress.mapped(backend.map, lambda arguments: block(*arguments), blocks, "divergences")
    if leave_one_out:
        own += own_log_densities(backend, rows, True) - own_log_densities(backend, rows, False)
    xp.subtract(own.astype(out.dtype)[:, None], out, out=out)
    out *= LN2
    xp.maximum(out, 0, out=out)


def _block_length(backend: Backend, grid: Grid, densities: Densities, n_rows: int) -> int:
    """Whole groups of lanes, unless the budget or the time to answer Ctrl-C forbids it."""
    bytes_each = 4 * (grid.n_slots + n_rows)
    work_each = grid.job.n_lines * grid.job.n_nodes * int(np.diff(densities.bounds).max())
    best = max(backend.block_length(bytes_each) // LINE_GROUP, 1) * LINE_GROUP
    return max(1, min(best, backend.budget() // 16 // bytes_each, (backend.block_bytes << 13) // work_each))
