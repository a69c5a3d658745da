"""The prominence of density peaks over their saddles, and the number of clusters that follows from it.

Joining peaks over saddles follows ToMATo (Chazal et al., 2013) and d'Errico et al. (2021). The formulas and constants
are this project's own, and ``docs/density-peaks.md`` writes them out. Only the loop over the saddles is sequential.

"The sets" in the notes on constants are those of ``python -m benchmarks.peaks_quality``, and generated ones like them.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust._space import Space
from gpuclust._space.peaks import Basins, NeighborGraph

MAX_DIMENSION = 10.0
"""The cap on the estimated dimension. Without it, 23 of 98 single clouds were split in place of 7."""
THIN_DIMENSION = 1.5
"""A group of a lower dimension is a curve, and is judged in its own dimension. The sets score alike up to 1.7."""
NOISE = 3.5
"""Chance gives squared prominences of up to about this times ln n. From 2.5 to 4.5 the mean ARI moves by under 0.01."""
SEPARATION = 1.2
"""The least clarity of the cut into disconnected pieces, times the share of rows outside the largest piece.

It keeps long, lumpy clusters whole where no count stands out among their lumps. The sets score alike from 0.7 to 1.2,
and 0.01 lower at 2.
"""


class PeakTree(NamedTuple):
    """Every row's density and denser parent, on the rows' device, and the peaks among them, on the host."""

    rho: Any
    parents: Any  # The densest row points at itself.
    peaks: np.ndarray  # their rows, from the densest
    prominences: np.ndarray
    saddle_peaks: np.ndarray  # (saddles, 2): positions in ``peaks``, for the saddles at which two groups joined
    saddle_rho: np.ndarray
    noise_level: float  # the prominence that chance explains
    n_clusters: int  # the automatic count
    clarity: float  # how clearly that count stands out


class _Joins(NamedTuple):
    """For each basin, what was so when its peak lost to a denser one, or else at the end."""

    above: np.ndarray  # the basin of the peak's parent, or -1 if it never lost
    saddles: np.ndarray  # the position of the saddle at which it lost, or -1
    sizes: np.ndarray  # of the group that it led
    spreads: np.ndarray  # likewise


def dimension_of(graph: NeighborGraph) -> float:
    """Returns the maximum-likelihood estimate of the dimension in which the rows lie, within its limits."""
    spread = float(graph.profile[:-1].mean()) if graph.k > 1 else 1.0
    return 1 / min(max(spread, 1 / MAX_DIMENSION), 1)


def noise_level(n_rows: int, caution: float = 1.0) -> float:
    return math.sqrt(caution * NOISE * math.log(n_rows))


def peak_tree(space: Space, graph: NeighborGraph, n_links: int, caution: float) -> PeakTree:
    """Returns the tree in which rows are linked to their nearest ``n_links``. ``caution`` multiplies ``NOISE``."""
    arrays, xp = space.arrays, space.xp
    parents, basins = graph.basins(n_links)
    rho = xp.exp(graph.heights())
    joins = _join(basins)
    has_lost = joins.above >= 0
    saddles = joins.saddles[has_lost]

    dimension = dimension_of(graph)
    own_dimensions = joins.sizes / np.maximum(joins.spreads, 1e-9)
    dimensions = np.where(own_dimensions < THIN_DIMENSION, np.clip(own_dimensions, 1, dimension), dimension)
    depths = np.full(len(basins.peaks), np.inf)
    depths[has_lost] = basins.heights[has_lost] - basins.saddle_heights[saddles]
    prominences = dimensions * math.sqrt(graph.k) * depths

    peak_parents = basins.peaks[np.maximum(joins.above, 0)]
    unbeaten = np.flatnonzero(~has_lost)[1:]
    if len(unbeaten):  # The peak of a piece that no link leaves takes the nearest denser row as its parent.
        nearest = space.nearest_denser_of(arrays.asarray(basins.peaks[unbeaten]), xp.argsort(-rho, stable=True))
        peak_parents[unbeaten] = arrays.to_host(nearest)
    parents = arrays.put(parents, arrays.asarray(basins.peaks), arrays.asarray(peak_parents))

    noise = noise_level(len(space), caution)
    count, clarity = automatic_count(prominences, noise, joins.sizes[~has_lost].max() / len(space))
    saddle_rho = np.exp(basins.saddle_heights[saddles])
    return PeakTree(
        rho, parents, basins.peaks, prominences, basins.saddle_basins[saddles], saddle_rho, noise, count, clarity
    )


def _join(basins: Basins) -> _Joins:
    """Takes the saddles from the highest down. Where one joins two groups, the less dense of their peaks loses."""
    n_basins = len(basins.peaks)
    leaders = list(range(n_basins))  # Basins are numbered from the densest, so a group's leader is its lowest.
    above = [-1] * n_basins
    saddles = [-1] * n_basins
    sizes = basins.sizes.tolist()
    spreads = basins.spreads.tolist()

    def leader_of(basin: int) -> int:
        while leaders[basin] != basin:
            leaders[basin] = leaders[leaders[basin]]
            basin = leaders[basin]
        return basin

    for saddle, (first, second) in enumerate(zip(*basins.saddle_basins.T.tolist(), strict=True)):
        if leader_of(first) == leader_of(second):
            continue
        across, own = (first, second) if leader_of(first) < leader_of(second) else (second, first)
        winner, loser = leader_of(across), leader_of(own)
        while across > loser:  # A parent must be denser.
            across = above[across]
        leaders[loser] = winner
        above[loser] = across
        saddles[loser] = saddle
        sizes[winner] += sizes[loser]
        spreads[winner] += spreads[loser]
    return _Joins(*map(np.array, (above, saddles, sizes, spreads)))


def automatic_count(prominences: np.ndarray, noise: float, largest_share: float) -> tuple[int, float]:
    """Returns the count with the widest gap in prominence, and the width of that gap, which is its clarity.

    Gaps are measured on a scale that flattens far below and far above the noise. ``largest_share`` is the share of
    the rows in the largest disconnected piece.
    """
    falling = np.sort(prominences[prominences > 0])[::-1]
    certainties = np.append(1 - noise**2 / (falling**2 + noise**2), 0)
    clarities = np.sqrt(np.arange(1, len(certainties))) * -np.diff(certainties)
    last_piece = np.count_nonzero(np.isinf(falling)) - 1
    clarities[last_piece] = max(clarities[last_piece], SEPARATION * (1 - largest_share))
    return int(clarities.argmax()) + 1, float(clarities.max())
