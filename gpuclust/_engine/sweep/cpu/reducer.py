"""What the CPU sweep asks of a reducer. A reducer's module gives its own body for a method with ``@take.of(Struct)``.

Rows come one vector of ``LANES`` at a time, starting at ``row``. For each task the sweep calls ``prepare``; then, leaf
by leaf, ``take`` for each vector of rows and ``flush``; and last ``conclude``. A pruned sweep asks ``wants`` before it
opens a box. Only ``take`` has no default.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.cpu.jit import method
from gpuclust._engine.device.cpu.lanes import splat
from gpuclust._engine.device.structs import Doubles, Int32s, Int64s, Reals


class Scratch(NamedTuple):
    """One thread's work space. The sweep fills ``tile`` and uses the last three fields; the rest is the reducer's."""

    tile: Reals  # [column][lane]: raw distances
    column_parts: Reals  # [column][lane]: zero between leaves
    row_totals: Doubles  # [row of the group], with room for two sums each
    bounds: Reals  # [lane]
    keys: Int32s  # [lane]
    tally: Int64s  # [lane], zero at first
    pool: Reals  # room for 2k neighbours of each lane
    pool_keys: Int32s
    listed: Int32s  # a leaf of columns, and a vector more
    dots: Int32s  # a register tile of products
    pause: Int64s  # the tiles for which products still pause, and the whole length of that pause


class Task(NamedTuple):
    """One group of rows against one slice of the columns."""

    group: int
    slice: int
    first_row: int
    end_row: int
    begin: int  # the first column
    end: int
    slot: int  # where the first row goes in a [slice][stride] result


@method
def prepare(reducer: Any, task: Task, scratch: Scratch) -> None:
    """Sets up the scratch space for a task."""


@method
def absent(reducer: Any) -> float:
    """The raw distance that stands for a pair which must not count."""
    return np.inf


@method
def wants(reducer: Any, scratch: Scratch, row: int, node: int, near: Any) -> Any:
    """The lanes that a column under ``node``, at least ``near`` away, may change."""
    return near >= 0


@method
def takes_whole_boxes(reducer: Any) -> bool:
    """Whether ``covers`` can be true. Such a reducer gets groups of ``LANES`` rows."""
    return False


@method
def covers(reducer: Any, scratch: Scratch) -> Any:
    """Returns the raw distance within which a box is taken whole and not opened."""
    return splat(scratch.tile, -1.0)


@method
def take_whole_box(reducer: Any, task: Task, scratch: Scratch, lanes: Any, begin: int, end: int) -> None:
    """Folds in columns ``begin`` to ``end`` for these lanes, unmeasured, because ``covers`` holds them all."""


@method
def take(reducer: Any, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    """Folds in the tile, which holds columns ``begin`` to ``end``."""
    raise NotImplementedError


@method
def flush(reducer: Any, plan: Any, task: Task, scratch: Scratch, begin: int, end: int) -> None:
    """Runs after all of the group's rows have taken these columns."""


@method
def conclude(reducer: Any, plan: Any, task: Task, scratch: Scratch) -> None:
    """Writes the task's results."""


@method
def doubts(reducer: Any, task: Task, scratch: Scratch, row: int, j: int, low: Any, high: Any) -> Any:
    """Returns the lanes for which the bound ``low`` cannot stand in for the raw distance to column j.

    That distance lies between ``low`` and ``high``. Only reducers that declare ``products`` need this.
    """
    raise NotImplementedError
