"""Density peaks from neighbour lists, which is the default of ``DensityPeaks``.

``_prominence.py`` holds the rule. It takes rows for independent draws from a density in a few dimensions, so this
module first deals with the data that is not: copies, near-copies, a single line, and many features.

The cost is that of finding at most 64 neighbours of every row, and it is paid a second time in those cases, except for
exact copies. Memory is O(n log n).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclust._input import Source
from gpuclust._input.weighted_rows import DistinctRows
from gpuclust._space import Space
from gpuclust._space.peaks import NeighborGraph
from gpuclust.density import _prominence as prominence
from gpuclust.density._principal_axes import N_SAMPLES, principal_coordinates
from gpuclust.density._prominence import PeakTree
from gpuclust.density._two_gaussians import two_gaussians

MAX_NEIGHBORS = 64

FEW_ROWS = 32
MANY_COPIES = 5
"""Up to ``FEW_ROWS`` distinct rows are each a cluster, if each occurs this often and at least half as often as there
are distinct rows. Both numbers are a convention, and were not measured."""
ROUNDED_CLOUD = 8.0
"""Such rows are rounded values if they lie on a grid and their counts differ by over this factor, which is a guess."""

NEAR_COPY_JUMP = 0.15
"""The least jump in the mean log distance that is taken for the edge of a group of near-copies."""
NEAR_COPY_CAUTION = 40.0
"""Groups of r rows need a jump of this times (r / k) ** 3, since the larger they are, the likelier they are clusters.

It lies between 400 rows jittered 20 times, which jump by 1.6 at r / k = 0.31, and 100 clusters of 12 rows, which jump
by 1.1 at 0.34.
"""

MANY_DIMENSIONS = 5.0
MORE_LINKS = 1.5
"""Above ``MANY_DIMENSIONS`` a row has this many times more links, since two rows near the mode are then often not
among each other's nearest. It halved the false splits of single clouds in 4 to 200 features, and 2 did no better."""
LINE_CAUTION = 2.0
"""On a line no path leads around a chance gap, so neighbours, links and the squared noise level all grow this much.

Of 84 single clouds in one feature, 51 were split without it and none with it.
"""
PROJECTION_CAUTION = 1.5
"""The squared noise level grows this much in a projection, which is a second try. With 1 and 2 in its place, 5 and 1
of 84 long clouds were split in place of 2."""
BEYOND_DOUBT = 2.0
"""To save time, a large table is not projected if every centre is this many times as prominent as noise."""


class _Rule(NamedTuple):
    given_count: Callable[[int], int | None]  # the neighbours that the caller asks for among so many rows, if any
    most_neighbors: int  # by default
    is_projection: bool = False
    caution: float = 1.0  # the factor on the squared noise level

    def neighbor_count(self, n_rows: int, factor: float = 1.0) -> int:
        by_default = min(int(factor * default_neighbor_count(n_rows)), self.most_neighbors)
        return min(self.given_count(n_rows) or by_default, n_rows - 1)


def default_neighbor_count(n_rows: int) -> int:
    return min(max(math.floor(math.sqrt(n_rows) + 0.5), 3), MAX_NEIGHBORS)


def find_peaks(
    space: Space, weights: Any, given_count: Callable[[int], int | None], n_known: int | None = None
) -> PeakTree:
    """Returns the tree of rows whose weights are positive, or None. A typical row has ``n_known`` true distances."""
    most_neighbors = MAX_NEIGHBORS if n_known is None else min(max(n_known, 3), MAX_NEIGHBORS)
    return _tree_of_groups(DistinctRows.of(space, weights), _Rule(given_count, most_neighbors))


def _tree_of_groups(groups: DistinctRows, rule: _Rule, *, are_equal: bool = True) -> PeakTree:
    """Builds the tree of one row from each group of copies, and hangs the others on that row."""
    arrays = groups.space.arrays
    tree = _tree(groups.space, groups.weights, rule)
    if not groups.has_copies:
        return tree
    rho = groups.expand(tree.rho)
    if not are_equal:  # A near-copy may come before its parent, so it must be a hair less dense.
        rho = arrays.put(rho * (1 - 2**-48), groups.firsts, tree.rho)
    return tree._replace(
        rho=rho,
        parents=arrays.put(groups.expand(groups.firsts), groups.firsts, groups.original(tree.parents)),
        peaks=arrays.to_host(groups.original(arrays.asarray(tree.peaks))),
    )


def _grouped(space: Space, weights: Any, leaders: Any) -> DistinctRows:
    firsts, positions = space.arrays.encode(leaders)
    totals = space.arrays.group_sizes(positions, firsts.shape[0], weights)
    return DistinctRows(space.take(firsts), totals, firsts, positions)


def _tree(space: Space, weights: Any, rule: _Rule) -> PeakTree:
    n = len(space)
    if n == 1:
        row = space.arrays.arange(0, 1)
        return _each_row_a_peak(space, space.arrays.full(1, 1.0), row, row)
    if (tree := _tree_of_few_rows(space, weights)) is not None:
        return tree

    k = rule.neighbor_count(n, 2 if rule.is_projection else 1)
    n_links = min(k, n.bit_length() - 1)
    # Room for more links is kept before the dimension is known, unless it is sure to be low.
    most_links = n_links if space.has_few_features and k >= MAX_NEIGHBORS else min(k, int(MORE_LINKS * n_links))
    graph = space.neighbor_graph(weights, k, most_links)
    if graph.has_copies:  # Only distances reveal the copies in a matrix, or the multiples of a row under the cosine.
        copies = _grouped(space, weights, graph.first_copies())
        del graph
        return _tree_of_groups(copies, rule)

    dimension = prominence.dimension_of(graph)
    graph.set_dimension(dimension)
    if (near_copies := _near_copies(space, weights, graph)) is not None:
        del graph
        # Groups of unequal size add noise to the density, by Kish's factor.
        sizes = space.arrays.group_sizes(near_copies.positions, len(near_copies.space))
        caution = rule.caution * len(near_copies.space) * float(space.xp.sum(sizes * sizes)) / n**2
        return _tree_of_groups(near_copies, rule._replace(caution=caution), are_equal=False)
    if _is_line_with_random_gaps(space, graph):
        del graph
        return _tree_of_line(space, weights, rule, n_links)

    tree = prominence.peak_tree(space, graph, most_links if dimension > MANY_DIMENSIONS else n_links, rule.caution)
    del graph
    if dimension <= MANY_DIMENSIONS or rule.is_projection or (n > N_SAMPLES and _is_beyond_doubt(tree)):
        return tree
    projected = _tree_of_projection(space, weights, tree, rule)
    return projected if projected is not None and _is_clearer(projected, tree) else tree


def _tree_of_few_rows(space: Space, weights: Any) -> PeakTree | None:
    """Makes each of a few often repeated rows a cluster, unless they look like the rounded values of a cloud."""
    arrays, xp, n = space.arrays, space.xp, len(space)
    if n > FEW_ROWS or weights is None:
        return None
    counts = arrays.to_host(weights)
    if counts.min() < max(MANY_COPIES, n / 2) or (counts % 1).any():  # Fractions have no unit, so they count nothing.
        return None
    order = xp.argsort(-weights, stable=True)
    distances, parents = space.nearest_denser(order)
    steps = arrays.to_host(distances)
    n_adjacent = np.count_nonzero(steps <= steps.min() * (1 + 1e-4))
    is_on_a_grid = n_adjacent >= max(n / 2, 3)
    if steps.min() == 0 or (is_on_a_grid and counts.max() > ROUNDED_CLOUD * counts.min()):
        return None
    return _each_row_a_peak(space, weights, arrays.put(parents, order[:1], order[:1]), order)


def _each_row_a_peak(space: Space, rho: Any, parents: Any, order: Any) -> PeakTree:
    n = len(space)
    return PeakTree(
        rho=rho,
        parents=parents,
        peaks=space.arrays.to_host(order),
        prominences=np.full(n, np.inf),
        saddle_peaks=np.empty((0, 2), np.int64),
        saddle_rho=np.empty(0),
        noise_level=prominence.noise_level(n),
        n_clusters=n,
        clarity=math.sqrt(n),
    )


def _near_copies(space: Space, weights: Any, graph: NeighborGraph) -> DistinctRows | None:
    """Returns the groups of near-copies, if the rows have such groups.

    Among independent rows, the mean log distance to the t-th neighbour grows by one slope times 1 / t. Groups of r
    near-copies show as a jump before the r-th that exceeds twice the slope of the far half of the lists.
    """
    profile, k = graph.profile, graph.k
    half = k // 2
    if half < 3:
        return None
    slope = profile[half - 1] / math.log(k / half)
    excess = np.append(0, np.cumsum(-np.diff(profile[: half + 1]) - 2 * slope / np.arange(1, half + 1)))
    jumps = excess - np.minimum.accumulate(excess)
    size = int(jumps.argmax()) + 1
    if jumps.max() < max(NEAR_COPY_JUMP, NEAR_COPY_CAUTION * (size / k) ** 3):
        return None
    halfway_up_the_jump = float(profile[size - 1] + jumps.max() / 2)
    groups = _grouped(space, weights, graph.densest_near_copies(size - 1, halfway_up_the_jump))
    return groups if len(groups.space) < len(space) else None


def _is_line_with_random_gaps(space: Space, graph: NeighborGraph) -> bool:
    """Tells by the distances alone, so that a matrix or a constant feature changes nothing."""
    # The mean of ln(d_k / d_1) is ln k + 0.58 on such a line, ln k - 0.69 on an even one, and less in more dimensions.
    if graph.k == len(space) - 1 or graph.profile[0] < math.log(graph.k) - 0.2:
        return False
    xp = space.xp

    def from_the_farthest(distances: Any) -> Any:
        return space.distances(space.take(xp.reshape(xp.argmax(distances), (1,))))[:, 0]

    from_one_end = from_the_farthest(space.distances(space.take(space.arrays.arange(0, 1)))[:, 0])
    detours = from_one_end + from_the_farthest(from_one_end)
    return bool(xp.max(detours) <= xp.max(from_one_end) * (1 + 1e-5))


def _tree_of_line(space: Space, weights: Any, rule: _Rule, n_links: int) -> PeakTree:
    k = rule.neighbor_count(len(space), LINE_CAUTION)
    n_links = min(k, int(LINE_CAUTION * n_links))
    graph = space.neighbor_graph(weights, k, n_links)
    graph.set_dimension(prominence.dimension_of(graph))
    return prominence.peak_tree(space, graph, n_links, LINE_CAUTION * rule.caution)


def _is_beyond_doubt(tree: PeakTree) -> bool:
    weakest_centre = np.sort(tree.prominences)[-tree.n_clusters]
    return tree.n_clusters > 1 and weakest_centre > BEYOND_DOUBT * tree.noise_level


def _tree_of_projection(space: Space, weights: Any, tree: PeakTree, rule: _Rule) -> PeakTree | None:
    """Returns the tree of the rows along the few axes that stand out, if some do.

    In many features, noise makes up most of every distance, and hides valleys that show along those axes.
    """
    projection = principal_coordinates(space, weights, tree.rho)
    if projection is None:
        return None
    if projection.n_axes == 1 and (pair := two_gaussians(space.arrays, projection)) is not None:
        return pair
    rule = rule._replace(is_projection=True, caution=PROJECTION_CAUTION * rule.caution)
    return _tree(Source(space.arrays, projection.coordinates).space(), weights, rule)


def _is_clearer(projected: PeakTree, tree: PeakTree) -> bool:
    """A projection that loses most of the clusters has dropped the axes that they differ in, however clear it is."""
    if projected.n_clusters == 1:
        return False
    return tree.n_clusters == 1 or (projected.clarity > tree.clarity and 2 * projected.n_clusters >= tree.n_clusters)
