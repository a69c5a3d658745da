"""Fits the tile that a reducer declares to the metric, the precision and the length of a neighbour list.

The shapes come from counts of registers and instructions, and have not been tuned on a card. No tile may spill
registers to memory, which ``tests/support/audit_kernels.py`` checks. A thread has 168 registers if three blocks must
fit on a multiprocessor, and otherwise 255. The largest tiles need a few more than 168, or they spill 8 to 150 bytes.

Sweeps by dot products do not always keep that rule, and the check sees only those that the tests launch. They use every
register, so their spills depend on the compiler's version. With NVRTC 13.5, none spilled on sm_75 or sm_90. A few
spilled 4 bytes on sm_86 and sm_120, and on sm_100 up to 8 bytes in float32 and 152 in float64.
"""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.cuda.launch import WARP
from gpuclust._engine.sweep.contract import TREE_LEAF, Tiling
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.traits import FEW_FEATURES, GpuTile, GpuTiles, traits_of

OTHER_METRIC_TILE = GpuTile(rows=2, step=4, leaf=128, blocks=1)
"""A metric that is no norm keeps up to three values for each pair, and has longer code."""
TALL_TILE_FEATURES = 2
"""The most features with over four rows to a thread. With 3 or 4, eight rows spill 700 to 1,300 bytes on sm_90."""
SHORT_LIST = 16
"""The most neighbours for which a thread's registers hold the lists of several rows."""
FEW_LISTS = 2**15
"""Up to here, one list to a thread makes at most two warps for each scheduler of an H100, and halves their length."""


def held_neighbors(k: int, dtype: np.dtype, step: int) -> int:
    """The length of a neighbour list in registers, or 0 if it needs a heap in memory.

    The list may take 128 registers, or half as many beside the wide tile of the tensor cores.
    """
    registers = 64 if step == WARP else 128
    longest = registers // (1 + dtype.itemsize // 4)  # an entry is a key and a distance
    return next((length for length in (4, 8, 16, 32, 64) if k <= length <= longest), 0)


def direct_tiling(reducer: type, items: Items, pruned: bool, k: int) -> Tiling:
    """The shape of a sweep that measures every pair from its differences."""
    tiles = traits_of(reducer).gpu
    tile = _float32_tile(tiles, items, pruned)
    if items.n_features > TALL_TILE_FEATURES:
        tile = tile._replace(rows=min(tile.rows, 4))
    if tile.rows > 4:  # 8 x 16 Gaussian terms spill 8 bytes on sm_120, even with all the registers
        tile = tile._replace(step=min(tile.step, 8), blocks=min(tile.blocks, 2))
    if items.dtype.itemsize == 8:  # each value takes two registers, and roots and exponentials take many more
        tile = tile._replace(rows=max(tile.rows // 2, 1), step=min(tile.step, 8), blocks=min(tile.blocks, 2))
    if tile.rows >= 4 and (tile.step > 8 or items.n_features > FEW_FEATURES):  # see the module's docstring
        tile = tile._replace(blocks=min(tile.blocks, 2))
    if k > SHORT_LIST:
        tile = tile._replace(rows=1, blocks=1)
    elif k and len(items) <= FEW_LISTS:
        tile = tile._replace(rows=1)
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
