"""The ``Plan`` of a sweep, and the layout that every reducer's arrays follow.

The plan and each reducer are mirrored field by field by a struct in ``kernels/``. Arrays are C-contiguous and on the
back end's device, and ``None`` is a null pointer. Arrays indexed by row or column are padded (``Sweep.padded``), so
that tiles need no guards. Results per row are laid out ``[slice][stride]``, and a task with no columns writes nothing.

``traits.py`` says how a reducer declares itself, and ``merge_rules.py`` how its outputs come back from Dask workers.
"""

from __future__ import annotations

from typing import NamedTuple

from gpuclust._engine.device.structs import Array, Flag, Int32s, Reals

NO_KEY = 2**31 - 1
"""A search that finds nothing gives this key, which is above every other."""
MAX_ROWS = 2**29
"""Positions in the padded box tree must fit in 32 bits."""
MAX_FEATURES = 2**26
"""Positions in one tile of columns must fit in 32 bits too."""

TREE_LEAF = 32
"""The finest cell of the k-d order has this many rows. A sweep may stop at a coarser level."""

WIDEST_VECTOR = 32
"""No processor's vector holds more rows. Padding allows for it, as a Dask worker's may not be the client's."""

OMIT_NOTHING, OMIT_DIAGONAL, OMIT_OWN, OMIT_LOWER = range(4)
"""The pairs that a sweep leaves out: none, row i with column i, a row with its ``own`` column, or column <= row."""


class Tiling(NamedTuple):
    """A back end's preferred shape for one sweep."""

    group_size: int  # rows in a task
    leaf_size: int  # columns between two box tests, or two flushes
    n_tasks: int  # enough tasks to keep the device busy
    step: int = 1  # columns in a register tile
    blocks: int = 1  # on a GPU, the blocks that must fit a multiprocessor's registers at once


class Plan(NamedTuple):
    """Task (g, s) pairs rows ``row_bounds[g : g + 2]`` with columns ``column_bounds[s : s + 2]``."""

    rows: Array  # packed by the back end
    columns: Array
    row_bounds: Int32s
    column_bounds: Int32s
    windows: Int32s  # [group][2]: the only columns a group may see, if `windowed`
    own: Int32s  # the column that a row is itself, if `omit` is OMIT_OWN
    boxes: Reals  # [node][feature][2]
    axes: Int32s  # [node]: the feature that parts its children
    stride: int  # the padded number of rows
    n_rows: int
    n_columns: int
    n_features: int
    first_group: int  # the plan runs `n_groups` row groups from this one on
    n_groups: int
    group_size: int
    leaf_size: int
    tree_size: int  # the columns, rounded up to a power of two
    pruned: Flag
    windowed: Flag
    omit: Flag
