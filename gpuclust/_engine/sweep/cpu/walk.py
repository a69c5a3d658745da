"""The order in which a task visits its columns: depth first through the box tree, the nearer child first.

Nothing here depends on the metric or the reducer, so Numba works it out once for all sweeps. A dense sweep takes the
same walk with every box open.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from gpuclust._engine.device.cpu.jit import inline
from gpuclust._engine.device.cpu.lanes import LANES, bits, lane_numbers, load, select, store
from gpuclust._engine.sweep.contract import OMIT_LOWER, OMIT_NOTHING, OMIT_OWN, Plan
from gpuclust._engine.sweep.cpu.reducer import Task


class Box(NamedTuple):
    """A node of the tree, and what the walk must remember to go on from it."""

    node: int  # 0 once the walk is over
    size: int  # the columns under the node, were the tree full
    pending: int  # bit b says that the sibling of the ancestor b levels up is still to be seen
    begin: int  # the columns under the node that the task holds
    end: int


@inline
def task_at(plan: Plan, index: int) -> Task:
    """Tasks are numbered slice by slice, so that those which run together read the same columns."""
    group = plan.first_group + index % plan.n_groups
    column_slice = index // plan.n_groups
    first_row = plan.row_bounds[group] + 0  # The sum is an int64, like every other position.
    end_row = min(plan.row_bounds[group + 1], plan.n_rows)
    begin = max(plan.column_bounds[column_slice], first_row if plan.omit == OMIT_LOWER else 0)
    end = min(plan.column_bounds[column_slice + 1], plan.n_columns)
    if plan.windowed:
        begin = max(plan.windows[2 * group], begin)
        end = min(plan.windows[2 * group + 1], end)
    return Task(group, column_slice, first_row, end_row, begin, end, column_slice * plan.stride + first_row)


@inline
def packed_at(plan: Plan, task: Task, row: int) -> int:
    """Where the vector of rows that starts at ``row`` lies in ``plan.rows``."""
    return (task.group * plan.group_size + row - task.first_row) * plan.n_features


@inline
def root_box(plan: Plan, begin: int, end: int) -> Box:
    return Box(1, plan.tree_size, 0, begin, end)


@inline
def next_box(plan: Plan, task: Task, root: Box, box: Box, descend: bool) -> Box:
    """The next box that holds any of the root's columns: a child if ``descend``, and otherwise a later sibling."""
    node, size, pending = box.node, box.size, box.pending
    while descend or pending:
        if descend:
            node = 2 * node + (plan.pruned and _is_right_nearer(plan, task, node))
            size >>= 1
            pending = 2 * pending + 1
            descend = False
        else:
            while pending & 1 == 0:
                node >>= 1
                size <<= 1
                pending >>= 1
            node ^= 1
            pending ^= 1
        first = node * size - plan.tree_size
        begin, end = max(first, root.begin), min(first + size, root.end)
        if begin < end:
            return Box(node, size, pending, begin, end)
    return Box(0, 0, 0, 0, 0)


@inline
def _is_right_nearer(plan: Plan, task: Task, node: int) -> bool:
    """Whether the task's middle row lies on the side of the node's right child."""
    axis = plan.axes[node]
    middle = (task.end_row - task.first_row) // 2
    lane = middle % LANES
    value = plan.rows[packed_at(plan, task, task.first_row + middle - lane) + axis * LANES + lane]
    return value > plan.boxes[2 * ((2 * node + 1) * plan.n_features + axis)]


@inline
def _own_columns(plan: Plan, row: int) -> Any:
    return load(plan.own, row) if plan.omit == OMIT_OWN else lane_numbers() + row


@inline
def omits_none(plan: Plan, row: int, box: Box) -> Any:
    """The lanes whose row is paired with every column of the box."""
    own = _own_columns(plan, row)
    if plan.omit == OMIT_NOTHING:
        return own == own
    return (own < box.begin) if plan.omit == OMIT_LOWER else (own < box.begin) | (own >= box.end)


@inline
def omit_pairs(plan: Plan, row: int, box: Box, tile: Any, absent: float) -> None:
    """Overwrites the tile with ``absent`` at the pairs that the plan omits."""
    if bits(omits_none(plan, row, box)) == (1 << LANES) - 1:
        return
    own = _own_columns(plan, row)
    for j in range(box.begin, box.end):
        place = (j - box.begin) * LANES
        omitted = (own >= j) if plan.omit == OMIT_LOWER else (own == j)
        store(tile, place, select(omitted, absent, load(tile, place)))
