"""Gaussian sums through a lattice, for up to three features, in linear time where rows are crowded.

In units of the width, a Gaussian is the convolution of two narrower ones:

    exp(-|x - y|^2) = (4 / pi)^(d / 2) * integral of exp(-2 |x - z|^2) exp(-2 |z - y|^2) dz.

The integral becomes a sum over the nodes z of a lattice. So one sweep gathers the items at each node, and a second
gathers the nodes at each item. An item meets a few hundred nodes, however many other items lie near it.

The bound. Every term is positive, so nothing cancels, and four things may each lose a share e of a sum S >= 16:

1. The integrand is exp(-|x - y|^2) exp(-4 |z - m|^2), with m the midpoint. By Poisson's summation formula, nodes h
   apart miss its integral by a share of at most about 2 d exp(-pi^2 / (4 h^2)), for any x and y.
2. Nodes exist only up to a distance R from x. Those beyond would add at most 2^(d / 2) exp(-2 R^2) for each unit of
   weight, since the second factor sums to 2^(d / 2) over the whole lattice.
3. The first sweep drops at most e max(1, value) from a node, and so e (S + 2^(d / 2)) from S.
4. The second drops at most e S.

S includes the item's own weight, which is then subtracted. That is safe if the rest is 16 times as large.
"""

from __future__ import annotations

import dataclasses
import math
from itertools import product
from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.sums import Term, row_sums, tolerance
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import SquaredEuclidean
from gpuclust._engine.sweep.pairs import between

LEAST_RATIO = 16
"""A sum is sure if it is this many times the item's own weight. Weights are whole, so the bound's S >= 16 holds."""
SPACING_BITS = 5
"""The spacing has so few bits that its multiples, the coordinates of the nodes, are exact."""
CELL_BITS = 20
"""A cell's code has this many bits for each feature."""
PAIRS_PER_NODE = 4
"""An item costs as much as this many pairs within a cell for each of a cell's nodes, as timed on blobs."""
SECOND_PASS_COST = 5
"""An item that the lattice leaves out costs about this many times more: in float64, and from both ends of each pair."""
CROWD_PER_NODE = 4
"""A cell is crowded if it holds this many items for each node. With fewer, the items are quicker to sum directly."""
FIXED_SECONDS = 3e-3
"""What the array steps take, however few the items. It is a guess."""


class _Lattice(NamedTuple):
    """The nodes lie at whole multiples of the spacing. They are made a *cell* at a time, whose side is at least R."""

    spacing: float
    nodes_per_side: int


def lattice_sums(items: Items, weights: Array, total: float, term: Term) -> tuple[Array, Array] | None:
    """Returns each item's sum over the others and a mask of the unsure, or None if a lattice does not pay."""
    d = items.n_features
    is_euclidean = isinstance(items.metric, SquaredEuclidean) and items.root
    most_near_pairs = len(items) ** 2 // 10  # Under the usual cut-off, at most about a tenth lie near each other.
    if not (is_euclidean and d <= 3 and _pays(items, most_near_pairs)):
        return None
    share = tolerance(items) / 2  # This is the e of the bound.
    width = 1 / math.sqrt(term.parameter * math.log(2))
    lattice = _lattice_for(d, width, share, total)
    cover = _cover_crowds(items, lattice)
    if cover is None:
        return None
    nodes, is_covered = cover

    def gather(rows: Items, columns: Items, values: Array, most: float) -> Array:
        """Sums the columns' values, which total at most ``most``, under the narrower Gaussian around each row."""
        pairs = between(rows, columns)
        narrower = term._replace(parameter=2 * term.parameter)
        return pairs.restored(row_sums(pairs, pairs.by_column(values), narrower, slack=most / share, least=1.0)[0])

    at_nodes = gather(nodes, items, weights, total) * (2 / math.sqrt(math.pi) * lattice.spacing / width) ** d
    sums = gather(items, nodes, at_nodes, 2 ** (d / 2) * total) - weights
    return sums, ~is_covered | (sums < LEAST_RATIO * weights)


def _pays(items: Items, n_pairs_saved: int) -> bool:
    return items.seconds_for(n_pairs_saved) > FIXED_SECONDS


def _lattice_for(d: int, width: float, share: float, total: float) -> _Lattice:
    """The first two parts of the bound decide the spacing and the cells."""
    mantissa, exponent = math.frexp(width * math.pi / 2 / math.sqrt(math.log(2 * d / share)))
    spacing = math.ldexp(math.floor(mantissa * 2**SPACING_BITS), exponent - SPACING_BITS)
    radius = width * math.sqrt(math.log(2 ** (d / 2) * total / (share * LEAST_RATIO)) / 2)
    return _Lattice(spacing, math.ceil(1.01 * radius / spacing))  # The extra allows for rounding in finding a cell.


def _cover_crowds(items: Items, lattice: _Lattice) -> tuple[Items, Array] | None:
    """Returns the nodes that the items in and beside the crowded cells need, and a mask of those items."""
    native = items.backend.np
    d = items.n_features
    nodes_per_cell = lattice.nodes_per_side**d
    codes, origin, span = _cell_codes(items, lattice)
    occupied, counts = native.unique(codes, return_counts=True)
    occupied, counts = map(items.backend.to_host, (occupied, counts))
    in_range = (np.abs(_decoded(occupied, d)) < span).all(axis=1)
    is_crowded = in_range & (counts >= CROWD_PER_NODE * nodes_per_cell)
    is_served = in_range & np.isin(occupied, _with_neighbors(occupied[is_crowded], d))
    # A served cell saves its pairs, whereas those of any other cell become dearer.
    pairs_saved = int((np.where(is_served, 1, 1 - SECOND_PASS_COST) * counts**2).sum())
    pairs_spent = int(counts[is_served].sum()) * nodes_per_cell * PAIRS_PER_NODE
    if not (is_crowded.any() and _pays(items, pairs_saved - pairs_spent)):
        return None

    covered = occupied[is_served]
    corners = (_decoded(_with_neighbors(covered, d), d) + origin) * lattice.nodes_per_side
    steps = np.array(list(product(range(lattice.nodes_per_side), repeat=d)))
    nodes = ((corners[:, None] + steps).reshape(-1, d) * lattice.spacing).astype(items.dtype)
    covered = native.asarray(covered)
    is_covered = covered.take(native.searchsorted(covered[:-1], codes)) == codes
    return dataclasses.replace(items, data=native.asarray(nodes)), is_covered


def _cell_codes(items: Items, lattice: _Lattice) -> tuple[Array, np.ndarray, float]:
    """Returns the code of each item's cell, the cell from which they count, and how far they count.

    Items beyond that span, where nodes would not be exact or codes would overflow, share the cells at its edge.
    """
    native = items.backend.np
    side = lattice.spacing * lattice.nodes_per_side
    some = items.backend.to_host(items.data[:: len(items) // 256 + 1]).astype(np.float64)
    origin = np.floor(np.median(some, axis=0) / side)
    exact_cells = 2 ** (np.finfo(items.dtype).nmant + 1 - SPACING_BITS) // lattice.nodes_per_side
    span = max(min(2 ** (CELL_BITS - 1), exact_cells - float(np.abs(origin).max())) - 2, 0)
    codes = native.zeros(len(items), np.int64)
    for feature in range(items.n_features):
        cells = native.floor(items.data[:, feature].astype(np.float64) / side) - origin[feature]
        codes += (cells.clip(-span, span).astype(np.int64) + 2 ** (CELL_BITS - 1)) << (feature * CELL_BITS)
    return codes, origin, span


def _decoded(codes: np.ndarray, d: int) -> np.ndarray:
    """Returns each cell's d whole coordinates, counted from the origin of ``_cell_codes``."""
    return (codes[:, None] >> (np.arange(d) * CELL_BITS)) % 2**CELL_BITS - 2 ** (CELL_BITS - 1)


def _with_neighbors(codes: np.ndarray, d: int) -> np.ndarray:
    """Returns the sorted codes of these cells and of all that touch them."""
    steps = np.array(list(product((-1, 0, 1), repeat=d))) @ 2 ** (np.arange(d) * CELL_BITS)
    return np.unique(codes[:, None] + steps)
