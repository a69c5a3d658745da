"""The grid of the approximate KL divergence: its nodes, and the share of each sample that each node gets.

The log of a Gaussian is a parabola, which lies above every chord, so the corners of a cell alone would overstate each
divergence. One more node for each feature measures that bend, and makes the error two to ten times smaller.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.uncertain.samples import Samples
from gpuclust._engine.uncertain.structs import LINE_GROUP, NODE_RUN, GridDensity, SparseRows

N_QUANTILES = 1024
WIDEST_GAP = 1.0
"""A gap between quantiles counts as this many units at most, so that a far value draws no nodes away from the rest."""
WIDEST_CELL = 1.5
"""In the widths of a kernel. A sample in a wider cell is not interpolated. On 600 overlapping Gaussian objects in 3
features, the worst error is 2% at 1 and 4% at 1.5, and the call takes a quarter less time."""
EVENNESSES = (0.5, 0.65, 0.8, 0.9)
"""The powers of the quantiles' gaps that are tried as steps. At 0 the cells would hold equally many samples, and at 1
they would be equally wide. Daily rain needs a third of the corrections at 0.5 that it needs at 0.8, whereas Gaussian
objects leave six times as many samples in wide cells."""
STRAY_RATIO = 3
"""The lowest power is taken that leaves at most this many times as many samples in wide cells as the best does."""
LEAST_RATIO = 0.25
"""A neighbouring cell narrower than this share of a sample's own would magnify the bend's error, and is not used."""


class Marginal(NamedTuple):
    """The samples of all objects along one feature, on the host."""

    quantiles: np.ndarray
    widths: np.ndarray  # The usual width of the kernels from one quantile to the next. Narrow ones weigh the most.


class Grid(NamedTuple):
    shares: SparseRows  # For each object, the weight that it gives to each slot.
    job: GridDensity
    n_slots: int  # The nodes that got weight.


class HalfCells(NamedTuple):
    """The halves of the cells along one feature. A sample is interpolated from the node that its half touches."""

    edges: Array  # The values between one half and the next. The other fields have an entry for each half.
    origins: Array  # The value at the nearest node.
    slopes: Array  # What turns the distance from that node into a share of the way to the far one.
    nearest: Array  # The nearest node, times the feature's stride among all nodes.
    steps: Array  # The same from the nearest node to the far one.
    far_bends: Array  # What the parabola through the node behind gives the far node, as a factor.
    behind_bends: Array  # What it gives the node behind, as a factor of that.


def marginals_of(backend: Backend, values: Array, widths: Array) -> list[Marginal]:
    """Describes each feature. ``widths`` has those of each sample's kernel, in the shape of ``values``."""
    native = backend.np
    n, d = values.shape
    ranks = np.unique(np.maximum(ceil_div(np.arange(N_QUANTILES + 1) * n, N_QUANTILES) - 1, 0))

    def marginal(feature: int) -> Marginal:
        column = native.ascontiguousarray(values[:, feature])
        order = column.argsort()
        places = native.asarray(ranks)
        sums = (widths[:, feature] ** -2).take(order).cumsum()
        quantiles, sums = backend.to_host(native.stack([column.take(order.take(places)), sums.take(places)]))
        usual = np.sqrt(np.diff(ranks) / np.maximum(np.diff(sums), 1e-12))  # A very wide kernel may add nothing.
        return Marginal(quantiles, usual)

    return backend.map(marginal, range(d))


def place_nodes(marginal: Marginal, count: int) -> np.ndarray:
    """Returns the nodes of one feature. They crowd where the samples do, unless that leaves too many in wide cells."""
    quantiles, widths = marginal
    gaps = np.diff(quantiles)
    middles = quantiles[:-1] + gaps / 2
    widest_cells = WIDEST_CELL * np.minimum(widths, np.median(widths))
    placements = []
    n_in_wide_cells = []
    for evenness in EVENNESSES:
        along = np.append(0, (np.minimum(gaps, WIDEST_GAP) ** evenness / widths).cumsum())
        nodes = np.interp(np.linspace(0, along[-1], count), along, quantiles)
        placements.append(nodes)
        n_in_wide_cells.append(np.sum(np.diff(nodes)[np.searchsorted(nodes[1:-1], middles)] > widest_cells))
    is_acceptable = np.array(n_in_wide_cells) <= STRAY_RATIO * min(n_in_wide_cells)
    return placements[np.argmax(is_acceptable)]


def half_cells(nodes: np.ndarray, stride: int) -> HalfCells:
    halves = np.arange(2 * len(nodes) - 2)
    is_upper = halves % 2
    nearest = (halves + 1) // 2
    directions = 1 - 2 * is_upper
    gaps = np.pad(np.diff(nodes), 1)  # The end nodes have an empty cell behind them.
    cells = halves // 2 + 1
    slopes = 1 / np.where(gaps[cells] > 1e-30, gaps[cells], np.inf)
    ratios = gaps[cells - directions] * slopes
    ratios[ratios < LEAST_RATIO] = np.inf
    return HalfCells(
        edges=(nodes[cells - 1] + gaps[cells] / 2 * is_upper)[1:],
        origins=nodes[nearest],
        slopes=slopes * directions,
        nearest=(nearest * stride).astype(np.int32),
        steps=(directions * stride).astype(np.int32),
        far_bends=(1 / (1 + ratios)).astype(np.float32),
        behind_bends=(1 / ratios).astype(np.float32),
    )


def shares_of(backend: Backend, axes: list[HalfCells], values: Array, weights: Array) -> tuple[Array, Array]:
    """Returns the (2^d + d, samples) nodes and shares: the cell's corners from the nearest on, then those behind it."""
    native = backend.np
    n_corners = 2 ** len(axes)
    nodes = native.zeros((n_corners + len(axes), len(weights)), np.int32)
    shares = native.zeros(nodes.shape, np.float32)
    shares[0] = weights
    bends = []
    for feature, axis in enumerate(axes):  # Each feature doubles the corners, with linear shares.
        n_done = 2**feature
        column = native.ascontiguousarray(values[:, feature])
        halves = native.searchsorted(axis.edges, column, side="right")
        far = ((column - axis.origins.take(halves)) * axis.slopes.take(halves)).astype(np.float32)
        steps = axis.steps.take(halves)
        nodes[:n_done] += axis.nearest.take(halves)
        native.add(nodes[:n_done], steps, out=nodes[n_done : 2 * n_done])
        native.multiply(shares[:n_done], far, out=shares[n_done : 2 * n_done])
        shares[:n_done] *= 1 - far
        bends.append((steps, weights * far * (far - 1) * axis.far_bends.take(halves), axis.behind_bends.take(halves)))
    for feature, (steps, bend, behind_bends) in enumerate(bends):  # These are Lagrange's shares, less the linear ones.
        behind = n_corners + feature
        nodes[behind] = nodes[0] - steps
        shares[behind] = bend * behind_bends
        shares[2**feature] += bend
        shares[0] -= bend + shares[behind]
    return nodes, shares


def bin_samples(backend: Backend, samples: Samples, nodes: np.ndarray) -> Grid:
    """Shares each sample's weight among the nodes around it. A weight may be 0 here, but not all may be."""
    native = backend.np
    d, count = nodes.shape
    n = len(samples.values)
    axes = [HalfCells(*map(native.asarray, half_cells(nodes[f], count ** (d - 1 - f)))) for f in range(d)]
    is_used = native.zeros(count**d, bool)
    step = backend.block_length(32 << d)

    def share(first: int) -> SparseRows:
        """Its bounds are those of the objects that start in this block."""
        block = slice(first, min(first + step, n))
        keys, shares = shares_of(backend, axes, samples.values[block], samples.weights[block].astype(np.float32))
        kept = native.flatnonzero((shares != 0).T)
        keys = keys.T.ravel().take(kept)
        is_used[keys] = True
        starts = samples.bounds[slice(*np.searchsorted(samples.bounds, [first, block.stop]))] - first
        bounds = native.searchsorted(kept, native.asarray(starts * len(shares)))
        return SparseRows(bounds, keys, shares.T.ravel().take(kept))

    blocks = backend.map(share, range(0, n, step))
    offsets = np.cumsum([0, *(len(block.keys) for block in blocks)]).tolist()
    starts = [block.bounds + offset for block, offset in zip(blocks, offsets, strict=False)]
    job, slots = _lay_out(backend, nodes, backend.to_host(is_used))
    shares = SparseRows(
        bounds=native.concatenate([*starts, native.asarray(offsets[-1:])]),
        keys=native.concatenate(backend.map(native.asarray(slots).take, [block.keys for block in blocks])),
        values=native.concatenate([block.values for block in blocks]),
    )
    return Grid(shares, job, int(slots.max()) + 1)


def _lay_out(backend: Backend, nodes: np.ndarray, is_used: np.ndarray) -> tuple[GridDensity, np.ndarray]:
    """Orders the lines so that neighbours need like ranges of nodes. It also returns the slot of every node."""
    d, count = nodes.shape
    is_used = is_used.reshape(-1, count)
    first_nodes = is_used.argmax(axis=1).astype(np.int32)
    end_nodes = (count - is_used[:, ::-1].argmax(axis=1)).astype(np.int32)
    lines = np.flatnonzero(is_used.any(axis=1))
    lines = lines[np.lexsort((end_nodes[lines], first_nodes[lines] * 16 // count))]
    slots = np.full(is_used.shape, -1, np.int32)
    slots[lines] = np.where(is_used[lines], is_used[lines].cumsum().reshape(-1, count) - 1, -1)
    lines = np.pad(lines, (0, -len(lines) % LINE_GROUP), mode="edge")  # Copies of the last line only repeat its work.
    leading = np.array([nodes[feature, lines // count ** (d - 2 - feature) % count] for feature in range(d - 1)])
    job = GridDensity(
        lines=backend.np.asarray(leading),
        n_lines=len(lines),
        axis=backend.np.asarray(np.pad(nodes[-1], (0, LINE_GROUP + NODE_RUN))),
        n_nodes=count,
        slots=backend.np.asarray(slots[lines]),
        first_nodes=backend.np.asarray(first_nodes[lines]),
        end_nodes=backend.np.asarray(end_nodes[lines]),
    )
    return job, slots.reshape(-1)
