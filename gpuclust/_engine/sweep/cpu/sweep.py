"""The sweep on the CPU, as in ``kernels/sweep/sweep.cuh``.

This is compiled again for every pair of a metric and a reducer, so it holds only what depends on both. The rest is in
``walk.py``.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from gpuclust._engine.device.cpu.jit import inline, kernel, method
from gpuclust._engine.device.cpu.lanes import LANES, add_atomically, bits
from gpuclust._engine.sweep.contract import Plan
from gpuclust._engine.sweep.cpu import reducer as r
from gpuclust._engine.sweep.cpu.dot_product_bounds import screen
from gpuclust._engine.sweep.cpu.metrics import farthest_in_box, fill, nearest_in_box
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task
from gpuclust._engine.sweep.cpu.walk import Box, next_box, omit_pairs, omits_none, packed_at, root_box, task_at
from gpuclust._engine.sweep.cpu.wide import fill_listed, list_columns
from gpuclust._engine.sweep.metrics import BOXED, Products, WideEuclidean

MAX_PAUSE = 15
"""After products have decided too few pairs, at most this many tiles are measured directly before the next try."""


class Schedule(NamedTuple):
    """How threads share the tasks of one plan."""

    counter: Any  # one int64: the first task that no thread has claimed
    n_tasks: int
    claim: int  # tasks that a thread claims at a time
    team: int  # of wide rows, the tasks that take turns at each leaf


@kernel
def fold(metric: Any, plan: Plan, reducer: Any, scratches: Any, schedule: Schedule) -> None:
    """Claims tasks and runs them until none is left. Each member of a team has one of the ``scratches``."""
    while True:
        first = add_atomically(schedule.counter, 0, schedule.claim)
        if first >= schedule.n_tasks:
            return
        _run_tasks(
            metric, plan, reducer, scratches, first, min(first + schedule.claim, schedule.n_tasks), schedule.team
        )


@method
def _run_tasks(metric: Any, plan: Plan, reducer: Any, scratches: Any, first: int, end: int, team: int) -> None:
    scratch = scratches[0]
    for index in range(first, end):
        task = task_at(plan, index)
        if task.begin < task.end:
            r.prepare(reducer, task, scratch)
            _walk(metric, plan, reducer, task, scratch, root_box(plan, task.begin, task.end))
            r.conclude(reducer, plan, task, scratch)


@_run_tasks.of(WideEuclidean, Products)
def _run_teams(metric: Any, plan: Plan, reducer: Any, scratches: Any, first: int, end: int, team: int) -> None:
    """The tasks of a team take turns leaf by leaf, so that columns which outgrow the cache are fetched once for all.

    Each task still meets its columns in the same order, because a pruned sweep has no teams.
    """
    turn = plan.leaf_size if team > 1 else plan.tree_size
    for leader in range(first, end, team):
        n_members = min(team, end - leader)
        low, high = plan.n_columns, 0
        for member in range(n_members):
            task = task_at(plan, leader + member)
            if task.begin < task.end:
                scratches[member].pause[0] = scratches[member].pause[1] = 0
                r.prepare(reducer, task, scratches[member])
                low, high = min(low, task.begin), max(high, task.end)
        for begin in range(low // turn * turn, high, turn):
            for member in range(n_members):
                task = task_at(plan, leader + member)
                root = root_box(plan, max(begin, task.begin), min(begin + turn, task.end))
                if root.begin < root.end:
                    _walk(metric, plan, reducer, task, scratches[member], root)
                    if root.end == task.end:
                        r.conclude(reducer, plan, task, scratches[member])


@inline
def _walk(metric: Any, plan: Plan, reducer: Any, task: Task, scratch: Scratch, root: Box) -> None:
    """Folds the task's rows with the root's columns. A box is opened if any vector of rows needs it."""
    box = root
    while box.node:
        is_leaf = box.size <= plan.leaf_size
        opened = False
        for row in range(task.first_row, task.end_row, LANES):
            if plan.pruned and not _opens(metric, plan, reducer, task, scratch, row, box):
                continue
            opened = True
            if not is_leaf:
                break
            _measure(metric, plan, reducer, task, scratch, row, box)
            omit_pairs(plan, row, box, scratch.tile, r.absent(reducer))
            r.take(reducer, plan, task, scratch, row, box.begin, box.end)
        if opened and is_leaf:
            r.flush(reducer, plan, task, scratch, box.begin, box.end)
        box = next_box(plan, task, root, box, opened and not is_leaf)


@method
def _opens(metric: Any, plan: Plan, reducer: Any, task: Task, scratch: Scratch, row: int, box: Box) -> bool:
    """Whether a vector of rows must look inside the box. Under most metrics a box says nothing."""
    return True


@_opens.of(*BOXED, WideEuclidean, Products)
def _opens_by_bounds(metric: Any, plan: Plan, reducer: Any, task: Task, scratch: Scratch, row: int, box: Box) -> bool:
    at = packed_at(plan, task, row)
    wanted = bits(r.wants(reducer, scratch, row, box.node, nearest_in_box(metric, plan, at, box.node)))
    if wanted and r.takes_whole_boxes(reducer):
        covered = farthest_in_box(metric, plan, at, box.node) <= r.covers(reducer, scratch)
        covered = covered & omits_none(plan, row, box)
        if wanted == bits(covered):
            r.take_whole_box(reducer, task, scratch, covered, box.begin, box.end)
            return False
    return wanted != 0


@method
def _measure(metric: Any, plan: Plan, reducer: Any, task: Task, scratch: Scratch, row: int, box: Box) -> None:
    """Fills the tile with the raw distances from a vector of rows to the columns of a leaf."""
    fill(metric, plan.rows, packed_at(plan, task, row), plan.columns, plan.n_features, box.begin, box.end, scratch.tile)


@_measure.of(WideEuclidean, Products)
def _measure_doubts(metric: Any, plan: Plan, reducer: Any, task: Task, scratch: Scratch, row: int, box: Box) -> None:
    """Measures only the columns that products leave in doubt. Where that is most of them, products pause."""
    pause = scratch.pause
    count = box.end - box.begin
    list_columns(scratch.listed, box.begin, box.end)
    if pause[0]:
        pause[0] -= 1
    else:
        count = screen(metric, plan, reducer, task, scratch, row, box.begin, box.end)
        pause[0] = pause[1] = min(2 * pause[1] + 1, MAX_PAUSE) if 2 * count > box.end - box.begin else 0
    at = packed_at(plan, task, row)
    fill_listed(plan.rows, at, plan.columns, plan.n_features, scratch.listed, count, box.begin, scratch.tile)
