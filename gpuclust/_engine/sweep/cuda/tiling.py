"""The tile shape of each reducer."""

from __future__ import annotations

from gpuclust._engine.sweep.contract import Tiling
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import Sparse
from gpuclust._engine.sweep.traits import FEW_FEATURES, GpuTile, traits_of

WARP = 32
OTHER_METRIC_TILE = GpuTile(rows=2, step=4, leaf=128, blocks=1)


def held_neighbors(k: int) -> int:
    """The length of a neighbour list in registers, or 0 if it needs a heap in memory."""
    return next((length for length in (4, 8, 16, 32, 64) if k <= length), 0)


def tiling(reducer: type, items: Items, pruned: bool, k: int) -> Tiling:
    tiles = traits_of(reducer).gpu
    rows, step, leaf, blocks = OTHER_METRIC_TILE
    if items.is_norm:
        few, many = (tiles.pruned_few, tiles.pruned_many) if pruned else (tiles.dense_few, tiles.dense_many)
        rows, step, leaf, blocks = few if items.n_features <= FEW_FEATURES else many
    elif pruned:
        leaf = 32
    if items.dtype.itemsize == 8:  # twice the registers per value
        rows, step = max(rows // 2, 1), min(step, 8)
    if k > 16:
        rows, blocks = 1, 1
    n_tasks = tiles.n_tasks
    if isinstance(items.metric, Sparse):  # a launch holds only the tasks of one block
        n_tasks = min(16 * n_tasks, 2**17)
    return Tiling(WARP * rows, leaf, n_tasks, step, blocks)
