"""Fits the tile that a reducer declares to the metric, the precision and the length of a neighbour list.

The shapes come from counts of registers and instructions, and have not been tuned on a card.
"""

from __future__ import annotations

from gpuclust._engine.device.cuda.launch import WARP
from gpuclust._engine.sweep.contract import TREE_LEAF, Tiling
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.traits import FEW_FEATURES, GpuTile, GpuTiles, traits_of

OTHER_METRIC_TILE = GpuTile(rows=2, step=4, leaf=128, blocks=1)
"""A metric that is no norm keeps up to three values for each pair, and has longer code."""
SHORT_LIST = 16
"""The most neighbours for which a thread's registers hold the lists of several rows."""


def held_neighbors(k: int) -> int:
    """The length of a neighbour list in registers, or 0 if it needs a heap in memory."""
    return next((length for length in (4, 8, 16, 32, 64) if k <= length), 0)


def direct_tiling(reducer: type, items: Items, pruned: bool, k: int) -> Tiling:
    """The shape of a sweep that measures every pair from its differences."""
    tiles = traits_of(reducer).gpu
    tile = _float32_tile(tiles, items, pruned)
    if items.dtype.itemsize == 8:  # each value takes two registers
        tile = tile._replace(rows=max(tile.rows // 2, 1), step=min(tile.step, 8))
    if k > SHORT_LIST:
        tile = tile._replace(rows=1, blocks=1)
    n_tasks = tiles.n_tasks
    if items.is_sparse:  # a launch holds only the tasks of one block of rows
        n_tasks = min(16 * n_tasks, 2**17)
    return Tiling(WARP * tile.rows, tile.leaf, n_tasks, tile.step, tile.blocks)


def _float32_tile(tiles: GpuTiles, items: Items, pruned: bool) -> GpuTile:
    if not items.is_norm:
        return OTHER_METRIC_TILE._replace(leaf=TREE_LEAF) if pruned else OTHER_METRIC_TILE
    if items.n_features <= FEW_FEATURES:
        return tiles.pruned_few if pruned else tiles.dense_few
    return tiles.pruned_many if pruned else tiles.dense_many
