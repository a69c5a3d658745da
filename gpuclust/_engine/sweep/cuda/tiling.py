"""The tile shape of each reducer."""

from __future__ import annotations

from gpuclust._engine.linkage.clusters import Partners
from gpuclust._engine.sweep.contract import (
    CappedSums,
    Components,
    CopheneticSums,
    Distances,
    Histogram,
    KNearest,
    MirroredSums,
    Nearest,
    OrderedSums,
    RowSums,
    Tiling,
)
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import Sparse

WARP = 32
FEW_FEATURES = 4

# (rows per thread, columns per tile, leaf, blocks) in float32, by (reducer, pruned, few features). Small groups prune
# better; large ones load less per pair and spread the cost of a mirrored sum's shuffles.
SHAPES: dict[tuple[type, bool, bool], tuple[int, int, int, int]] = {
    (Distances, False, True): (4, 8, 64, 3),
    (Distances, False, False): (4, 8, 64, 3),
    (Nearest, True, True): (1, 8, 32, 1),
    (Nearest, True, False): (2, 8, 64, 3),
    (KNearest, True, True): (1, 8, 32, 1),
    (KNearest, True, False): (2, 8, 64, 3),
    (KNearest, False, True): (1, 16, 256, 1),
    (KNearest, False, False): (2, 8, 256, 1),
    (Components, True, True): (1, 16, 32, 1),
    (Components, True, False): (2, 8, 64, 3),
    (Partners, True, True): (1, 8, 32, 1),
    (Partners, True, False): (2, 8, 64, 1),
    (Partners, False, True): (1, 8, 128, 1),
    (Partners, False, False): (2, 8, 128, 1),
    (RowSums, True, True): (1, 8, 32, 1),
    (MirroredSums, False, True): (8, 16, 256, 3),
    (MirroredSums, True, True): (8, 16, 256, 3),
    (MirroredSums, False, False): (4, 16, 256, 2),
    (MirroredSums, True, False): (4, 16, 128, 2),
    (Histogram, True, True): (2, 8, 64, 3),
    # These have one slice, so only short groups fill the card.
    **{(reducer, False, few): (1, 8, 128, 3) for reducer in (OrderedSums, CopheneticSums) for few in (True, False)},
}
OTHER_NORM_SHAPE = (4, 8, 128, 3)
OTHER_METRIC_SHAPE = (2, 4, 128, 1)

# A search repeats its warm-up in every slice, so it takes just enough tasks to fill the card.
# Every slice of capped sums ends in atomic adds.
N_TASKS = {KNearest: 2**11, Nearest: 2**13, Partners: 2**12, CappedSums: 2**14}


def held_neighbors(k: int) -> int:
    """The length of a neighbour list in registers, or 0 if it needs a heap in memory."""
    return next((length for length in (4, 8, 16, 32, 64) if k <= length), 0)


def tiling(reducer: type, items: Items, pruned: bool, k: int) -> Tiling:
    rows, step, leaf, blocks = OTHER_METRIC_SHAPE
    if items.is_norm:
        rows, step, leaf, blocks = SHAPES.get((reducer, pruned, items.n_features <= FEW_FEATURES), OTHER_NORM_SHAPE)
    elif pruned:
        leaf = 32
    if items.dtype.itemsize == 8:  # twice the registers per value
        rows, step = max(rows // 2, 1), min(step, 8)
    if k > 16:
        rows, blocks = 1, 1
    n_tasks = N_TASKS.get(reducer, 2**16)
    if isinstance(items.metric, Sparse):  # a launch holds only the tasks of one block
        n_tasks = min(16 * n_tasks, 2**17)
    return Tiling(WARP * rows, leaf, n_tasks, step, blocks)
