"""Rules out whole boxes of candidates, for rows of few features. It is a branch and bound on the k-d tree.

The cost with a candidate c is a sum of ``weight * min(distance to c, cap)`` over the items. An item's cap is the
distance to the nearest medoid that stays. Within a box of candidates, each term lies above a linear function of c:

- A distance is convex in c, so it lies above its tangent plane at the centre of the box.
- The minimum with a cap is concave, so it lies above its chord over the distances that the box can have.

The sum of these planes bounds the cost of every candidate in the box. A box is dropped if that is above the cost of a
known step, which is sought in the box with the cheapest centre. The bound's error shrinks with the square of the box's
size, so only a few boxes of each size are left. The work is linear in the items, and is done on the host.
"""

from __future__ import annotations

import numpy as np

from gpuclust._config import n_threads
from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.device.cpu.lanes import LANES
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.cpu.threads import mapped
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.kmedoids.cpu.planes import sum_planes
from gpuclust._engine.kmedoids.medoids import Medoids
from gpuclust._engine.kmedoids.structs import BoxSums, SortedItems
from gpuclust._engine.sweep.contract import TREE_LEAF
from gpuclust._engine.sweep.metrics import Manhattan, SquaredEuclidean

FLOAT64 = np.dtype(np.float64)
MOST_FEATURES = 3
FEWEST_ITEMS = 2**13
ITEMS_PER_MEDOID = 700
THIRD_FEATURE_FACTOR = 3
"""With more features or fewer items than these allow, keeping one table of all candidates is quicker.

On one Gaussian with 10 medoids, the two ways are about level at 8,000 x 2 and 25,000 x 3. At 75,000 x 4 the
table still wins.
"""
GPU_FACTOR = 64
"""Beside a GPU the host's work needs this many times more items to pay. This has not been measured."""
FIRST_BOXES = 64
"""The search starts at the level of the tree that has this many boxes."""


def boxes_pay(medoids: Medoids) -> bool:
    items = medoids.items
    has_tangents = isinstance(items.metric, Manhattan) or (isinstance(items.metric, SquaredEuclidean) and items.root)
    fewest = max(FEWEST_ITEMS, ITEMS_PER_MEDOID * medoids.capacity) * (GPU_FACTOR if items.backend.is_gpu else 1)
    fewest *= THIRD_FEATURE_FACTOR if items.n_features == 3 else 1
    return has_tangents and items.n_features <= MOST_FEATURES and len(items) >= fewest


class CandidateBoxes:
    """The k-d tree of the items, on the host. Node 1 is its root, and node i has the children 2 i and 2 i + 1."""

    def __init__(self, medoids: Medoids, *, swap: bool) -> None:
        tree = medoids.items.tree
        to_host = medoids.items.backend.to_host
        self.medoids = medoids
        self.swap = swap
        n = len(medoids)
        places = np.minimum(np.arange(n + -n % TREE_LEAF), n - 1)  # Weightless copies fill the last leaf.
        self._order = to_host(tree.order).astype(np.int64)[places]
        self._rows = to_host(tree.items.data).astype(np.float64)[places]
        self._by_feature = self._rows.T.copy()
        self._boxes = to_host(tree.boxes).astype(np.float64)
        self._weights = medoids.weights[self._order]
        self._weights[n:] = 0
        self._tree_size = tree.size
        self._n_leaves = tree.size // TREE_LEAF

    def survivors(self, most_boxes: float) -> np.ndarray | None:
        """Returns the rising items that may lower the cost the most, or None if that takes more than ``most_boxes``."""
        n = len(self.medoids)
        items, losses = self._sorted_items()
        slack = self._slack(losses)
        sure_change = 0.0
        n_on_level = min(FIRST_BOXES, self._n_leaves)
        nodes = np.arange(n_on_level, 2 * n_on_level)
        while True:
            node_size = self._tree_size // n_on_level
            nodes = nodes[(nodes - n_on_level) * node_size < n]  # The other nodes are padding.
            starts = (nodes - n_on_level) * node_size
            most_boxes -= len(nodes)
            if most_boxes < 0:
                return None

            centres = self._boxes[nodes].mean(axis=2)
            half_sides = abs(self._boxes[nodes] - centres[..., None]).max(axis=2)
            at_centres, heights, slopes = self._planes(items, losses, centres, half_sides)
            cheapest = at_centres.min(axis=1).argmin()
            sure_change = min(sure_change, self._change_near(centres[cheapest], starts[cheapest], node_size))
            lowest_change = (heights - np.einsum("bsf,bf->bs", abs(slopes), half_sides)).min(axis=1)
            (left,) = np.nonzero(lowest_change - slack <= sure_change)
            if len(left) == 0 or n_on_level == self._n_leaves:
                break
            nodes = (2 * nodes[left, None] + np.arange(2)).ravel()
            n_on_level *= 2

        # The planes of the last boxes also bound each of their items.
        places = np.minimum(starts[left, None] + np.arange(node_size), n - 1)
        offsets = self._rows[places] - centres[left, None]
        lowest_change = (heights[left, None] + np.einsum("bsf,bif->bis", slopes[left], offsets)).min(axis=2)
        return np.unique(self._order[places[lowest_change - slack <= sure_change]])

    def _sorted_items(self) -> tuple[SortedItems, np.ndarray]:
        """Returns the items as they are now assigned, and what each slot's items lose if no candidate is near them."""
        state = self.medoids.assignment
        nearest = state.nearest[self._order].astype(np.float64)
        slots = state.nearest_slot[self._order]
        second = nearest
        losses: np.ndarray = np.zeros(1)
        if self.swap:
            longest_distance = np.ptp(self._boxes[1], axis=1).sum()
            second = np.maximum(np.minimum(state.second[self._order], longest_distance, dtype=np.float64), nearest)
            losses = np.bincount(slots, self._weights * (second - nearest), len(self.medoids.chosen))
        items = SortedItems(
            rows=self._by_feature,
            weights=self._weights,
            slots=slots,
            nearest=nearest,
            second=second,
            leaf_boxes=self._boxes[self._n_leaves :],
            leaf_reaches=np.maximum.reduceat(second, np.arange(0, len(second), TREE_LEAF)),
            n_leaves=len(second) // TREE_LEAF,
            n_features=self._rows.shape[1],
            is_euclidean=int(self.medoids.items.root),
            swap=int(self.swap),
        )
        return marshal(items, FLOAT64), losses

    def _slack(self, losses: np.ndarray) -> float:
        """Covers ties, the rounding of the distances that exact prices use, and that of the float64 sums here."""
        medoids = self.medoids
        of_distances = 16 * float(np.finfo(medoids.items.dtype).eps) * medoids.cost
        of_sums = 4 * len(medoids) * float(np.finfo(np.float64).eps) * (medoids.cost + losses.sum())
        return medoids.rounding * medoids.cost + of_distances + of_sums

    def _planes(
        self, items: SortedItems, losses: np.ndarray, centres: np.ndarray, half_sides: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the change in cost at the centres, and the heights and slopes of the planes under it.

        All are indexed ``[box][slot]``, and the slopes then by feature.
        """
        n_boxes, d = centres.shape
        radii = np.linalg.norm(half_sides, ord=2 if self.medoids.items.root else 1, axis=1)

        # ``cpu/planes.py`` describes the lines, and the 2 + d sums in each.
        sums = np.zeros((n_boxes, 1 + len(losses), 2 + d))
        step = min(LANES, ceil_div(n_boxes, n_threads()))

        def of_vector(first: int) -> None:
            lanes = np.minimum(np.arange(first, first + LANES), n_boxes - 1)
            boxes = BoxSums(
                centres=centres[lanes].T.copy(),
                radii=radii[lanes],
                sums=sums[first:],
                running=aligned(step * 2 * (2 + d) * LANES, FLOAT64),
                slots=np.zeros(step, np.int32),
                n_boxes=min(step, n_boxes - first),
                n_lines=1 + len(losses),
            )
            sum_planes(items, marshal(boxes, FLOAT64))

        mapped(of_vector, range(0, n_boxes, step))
        of_joining, of_leaving = sums[:, :1], sums[:, 1:]
        planes = of_joining + of_leaving
        return planes[..., 0] + losses, planes[..., 1] + losses, planes[..., 2:]

    def _change_near(self, point: np.ndarray, start: int, count: int) -> float:
        """Returns the exact change in cost by the best step of the item of a box that is nearest to a point."""
        place = start + np.square(self._rows[start : start + count] - point).sum(axis=1).argmin()
        return float(self.medoids.changes(self._order[[place]], swap=self.swap).min())
