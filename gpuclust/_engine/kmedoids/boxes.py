"""Rules out whole boxes of candidates, for Euclidean rows of few features. It is a branch and bound on the k-d tree.

The price of a point c is a sum of ``weight * min(distance to c, cap)`` over the items, less the present cost. Write c
as a weighted mean of the corners of a box whose half diagonal is r. The same mean of the squared distances from an item
to the corners exceeds its squared distance to c by at most r^2. So if the item is g away from the box, the mean of its
distances to the corners exceeds that to c by at most ``sqrt(g^2 + r^2) - g``, and by nothing that counts once g reaches
the cap. No point of the box is therefore cheaper than its cheapest corner, less the weighted total of those excesses.
That total shrinks with r^2, so only a few boxes of each size are left.
"""

from __future__ import annotations

import dataclasses
from itertools import product

import numpy as np

from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.kmedoids import host
from gpuclust._engine.kmedoids.medoids import Medoids
from gpuclust._engine.kmedoids.structs import Cells
from gpuclust._engine.kmedoids.table import PriceTable
from gpuclust._engine.sweep.contract import TREE_LEAF
from gpuclust._engine.sweep.metrics import SquaredEuclidean

MOST_FEATURES = 3
"""A box has two to the power of this many corners."""
ITEMS_PER_MEDOID = 1500
"""With fewer items for each medoid, keeping one table of all candidates up to date is quicker."""
GPU_FACTOR = 32
"""A GPU needs this many times more items, since each level of boxes waits for it. This has not been measured."""
FIRST_BOXES = 32
BRANCHES = 4
MOST_CELLS = 2048
"""The excess is bounded for at most this many cells of items."""


def boxes_pay(medoids: Medoids) -> bool:
    items = medoids.items
    is_euclidean = isinstance(items.metric, SquaredEuclidean) and items.root
    fewest = ITEMS_PER_MEDOID * max(medoids.capacity, 8) * (GPU_FACTOR if items.backend.is_gpu else 1)
    return is_euclidean and items.n_features <= MOST_FEATURES and len(items) >= fewest


class CandidateBoxes:
    """The k-d tree of the items on the host. Node 1 is its root, and node i has the children 2 i and 2 i + 1."""

    def __init__(self, medoids: Medoids) -> None:
        self.medoids = medoids
        tree = medoids.items.tree
        to_host = medoids.items.backend.to_host
        self._order = to_host(tree.order)
        self._sorted_rows = to_host(tree.items.data)
        self._boxes = to_host(tree.boxes)
        self._tree_size = tree.size
        self._n_leaves = tree.size // TREE_LEAF
        self._sides_of_corners = np.array(list(product((0, 1), repeat=medoids.items.n_features)))

    def survivors(self, *, swap: bool, most_points: float) -> np.ndarray | None:
        """Returns the rising items that may lower the cost the most, or None if that takes pricing ``most_points``."""
        cells = self._cells(swap)
        n_on_level = min(FIRST_BOXES, self._n_leaves)
        nodes = np.arange(n_on_level, 2 * n_on_level)
        best_change = 0.0
        while True:
            node_size = self._tree_size // n_on_level
            nodes = nodes[(nodes - n_on_level) * node_size < len(self.medoids)]  # The others are padding.
            starts = (nodes - n_on_level) * node_size
            most_points -= len(nodes) * (len(self._sides_of_corners) + 1)
            if most_points < 0:
                return None
            lowest_changes, sure_change = self._bounds(nodes, starts, node_size, cells, swap)
            best_change = min(best_change, sure_change)
            may_be_best = lowest_changes <= best_change
            if n_on_level == self._n_leaves or not may_be_best.any():
                places = (starts[may_be_best, None] + np.arange(node_size)).ravel()
                if len(places) > most_points:
                    return None
                return np.sort(self._order[places[places < len(self.medoids)]]).astype(np.int64)
            branches = min(BRANCHES, self._n_leaves // n_on_level)
            nodes = (nodes[may_be_best, None] * branches + np.arange(branches)).ravel()
            n_on_level *= branches

    def _bounds(
        self, nodes: np.ndarray, starts: np.ndarray, node_size: int, cells: Cells, swap: bool
    ) -> tuple[np.ndarray, float]:
        """Returns a lower bound on the change in cost within each box, and a change that some candidate reaches."""
        items = self.medoids.items
        boxes = self._boxes[nodes]
        corners = boxes[:, np.arange(items.n_features), self._sides_of_corners].reshape(-1, items.n_features)
        members = self._sorted_rows[np.minimum(starts + node_size // 2, len(items) - 1)]
        points = dataclasses.replace(items, data=items.backend.np.asarray(np.concatenate([corners, members])))
        low, high = PriceTable(self.medoids, points, None, swap=swap).bounds()

        excess = np.empty(len(nodes))
        host.bound_excess(boxes.astype(np.float64), len(nodes), cells, excess)
        cheapest_corner = low[: len(corners)].reshape(len(nodes), -1).min(axis=1)
        return cheapest_corner - excess - self._rounding_of_distances(), float(high[len(corners) :].min())

    def _rounding_of_distances(self) -> float:
        """The proof holds for true distances. Computed ones differ by a few units in their last place.

        Only distances that add up to about the cost matter for a step that is worth taking.
        """
        return 16 * float(np.finfo(self.medoids.items.dtype).eps) * self.medoids.cost

    def _cells(self, swap: bool) -> Cells:
        n_nodes = min(MOST_CELLS, self._n_leaves)
        starts = np.arange(0, len(self.medoids), self._tree_size // n_nodes)
        state = self.medoids.assignment
        caps = state.second if swap else state.nearest
        cells = Cells(
            boxes=self._boxes[n_nodes : n_nodes + len(starts)].astype(np.float64),
            weights=np.add.reduceat(state.weights[self._order], starts),
            caps=np.maximum.reduceat(caps[self._order], starts).astype(np.float64),
            n_cells=len(starts),
            n_features=self.medoids.items.n_features,
        )
        return marshal(cells, np.dtype(np.float64))
