"""The sweeps on the CPU, as in ``kernels/sweep/sweep.cuh``. A dense sweep is the same walk with every box open."""

from __future__ import annotations

from typing import Any

from gpuclust._engine.device.cpu.jit import inline, kernel, method
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    add_atomically,
    bits,
    lane_numbers,
    load,
    maximum,
    minimum,
    select,
    splat,
    store,
)
from gpuclust._engine.sweep.contract import OMIT_LOWER, OMIT_NOTHING, OMIT_OWN, Plan
from gpuclust._engine.sweep.cpu import dot_product_bounds as products
from gpuclust._engine.sweep.cpu import reducer as r
from gpuclust._engine.sweep.cpu.metrics import add_to_bound, at_least, at_most, fill
from gpuclust._engine.sweep.cpu.wide import fill_listed, list_columns
from gpuclust._engine.sweep.metrics import BOXED, Products, WideEuclidean

MAX_PAUSE = 15
"""Tiles that are measured directly, at most, before products that were of no use are tried again."""


@kernel
def fold(
    metric: Any, plan: Plan, reducer: Any, scratches: Any, counter: Any, n_tasks: int, run: int, team: int
) -> None:
    """Takes ``run`` tasks at a time from the shared counter until it passes ``n_tasks``.

    A ``team`` of tasks, each with one of the ``scratches``, takes turns leaf by leaf, so that columns which do not fit
    the cache are fetched once for all of them. No task sees any difference, unless the sweep is pruned.
    """
    turn = plan.leaf_size if team > 1 else plan.tree_size
    while True:
        first = add_atomically(counter, 0, run)
        if first >= n_tasks:
            return
        for leader in range(first, min(first + run, n_tasks), team):
            size, low, high, pause = min(team, first + run - leader, n_tasks - leader), plan.n_columns, 0, (0, 0)
            for member in range(size):
                task = _task(plan, leader + member)
                if task.begin < task.end:
                    r.prepare(reducer, task, scratches[member])
                    low, high = min(low, task.begin), max(high, task.end)
            for begin in range(low // turn * turn, high, turn):
                for member in range(size):
                    task = _task(plan, leader + member)
                    span = max(begin, task.begin), min(begin + turn, task.end)
                    if span[0] < span[1]:
                        pause = _walk(metric, plan, reducer, task, scratches[member], span, pause)
                        if span[1] == task.end:
                            r.conclude(reducer, plan, task, scratches[member])


@inline
def _task(plan: Plan, index: int) -> r.Task:
    group, column_slice = plan.first_group + index % plan.n_groups, index // plan.n_groups
    first_row, end_row = int(plan.row_bounds[group]), min(plan.row_bounds[group + 1], plan.n_rows)
    begin = max(plan.column_bounds[column_slice], first_row if plan.omit == OMIT_LOWER else 0)
    end = min(plan.column_bounds[column_slice + 1], plan.n_columns)
    if plan.windowed:
        begin, end = max(begin, plan.windows[2 * group]), min(end, plan.windows[2 * group + 1])
    return r.Task(group, column_slice, first_row, end_row, begin, end, column_slice * plan.stride + first_row)


@inline
def _walk(metric: Any, plan: Plan, reducer: Any, task: r.Task, scratch: r.Scratch, span: Any, pause: Any) -> Any:
    """Bit b of ``pending`` says that the sibling of the ancestor b levels up is still to be seen."""
    d, middle = plan.n_features, (task.end_row - task.first_row) // 2
    packed = (task.group * plan.group_size - task.first_row) * d  # plus row * d
    pilot = packed + (task.first_row + middle - middle % LANES) * d + middle % LANES
    node, size, pending = 1, plan.tree_size, 0
    while True:
        first = node * size - plan.tree_size
        begin, end = max(first, span[0]), min(first + size, span[1])
        opened = False
        if begin < end:
            for row in range(task.first_row, task.end_row, LANES):
                at = packed + row * d
                if plan.pruned and not _opens(metric, plan, reducer, task, scratch, row, at, node, begin, end):
                    continue
                opened = True
                if size > plan.leaf_size:
                    break
                pause = _measure(metric, plan, reducer, task, scratch, row, at, begin, end, pause)
                _omit(plan, row, begin, end, scratch.tile, r.absent(reducer))
                r.take(reducer, plan, task, scratch, row, begin, end)
        if opened and size > plan.leaf_size:
            axis = plan.axes[node] if plan.pruned else 0
            node, size, pending = 2 * node, size >> 1, 2 * pending + 1
            if plan.pruned and plan.rows[pilot + axis * LANES] > plan.boxes[2 * ((node + 1) * d + axis)]:
                node += 1
            continue
        if opened:
            r.flush(reducer, plan, task, scratch, begin, end)
        if pending == 0:
            return pause
        while pending & 1 == 0:
            node, size, pending = node >> 1, 2 * size, pending >> 1
        node, pending = node ^ 1, pending ^ 1


@method
def _measure(
    metric: Any,
    plan: Plan,
    reducer: Any,
    task: r.Task,
    scratch: r.Scratch,
    row: int,
    at: int,
    begin: int,
    end: int,
    pause: tuple[int, int],
) -> tuple[int, int]:
    """Fills the tile. Products carry ``pause`` from each tile to the next: how much of it is left, and its length."""
    fill(metric, plan.rows, at, plan.columns, plan.n_features, begin, end, scratch.tile)
    return pause


@_measure.of(WideEuclidean, Products)
def _(
    metric: Any,
    plan: Plan,
    reducer: Any,
    task: r.Task,
    scratch: r.Scratch,
    row: int,
    at: int,
    begin: int,
    end: int,
    pause: tuple[int, int],
) -> tuple[int, int]:
    listed, (left, length), count = scratch.listed, pause, end - begin
    list_columns(listed, begin, end)
    if left == 0:
        count = products.screen(metric, plan, reducer, task, scratch, row, begin, end)
        length = min(2 * length + 1, MAX_PAUSE) if 2 * count > end - begin else 0
    fill_listed(plan.rows, at, plan.columns, plan.n_features, listed, count, begin, scratch.tile)
    return left - 1 if left else length, length


@inline
def _own_columns(plan: Plan, row: int) -> Any:
    return load(plan.own, row) if plan.omit == OMIT_OWN else lane_numbers() + row


@inline
def _omit(plan: Plan, row: int, begin: int, end: int, tile: Any, absent: float) -> None:
    own = _own_columns(plan, row)
    lower = plan.omit == OMIT_LOWER
    if plan.omit != OMIT_NOTHING and bits((own >= begin) if lower else (own >= begin) & (own < end)):
        for j in range(begin, end):
            place = (j - begin) * LANES
            store(tile, place, select((own >= j) if lower else (own == j), absent, load(tile, place)))


@method
def _opens(
    metric: Any,
    plan: Plan,
    reducer: Any,
    task: r.Task,
    scratch: r.Scratch,
    row: int,
    at: int,
    node: int,
    begin: int,
    end: int,
) -> bool:
    """Whether these rows need to look inside a box, of which the task holds the columns from ``begin`` to ``end``."""
    return True


@_opens.of(*BOXED, WideEuclidean, Products)
def _(
    metric: Any,
    plan: Plan,
    reducer: Any,
    task: r.Task,
    scratch: r.Scratch,
    row: int,
    at: int,
    node: int,
    begin: int,
    end: int,
) -> bool:
    near = far = zero = splat(scratch.tile, 0)
    for k in range(plan.n_features):
        a, side = load(plan.rows, at + k * LANES), 2 * (node * plan.n_features + k)
        low, high = plan.boxes[side], plan.boxes[side + 1]
        near = add_to_bound(metric, near, a, minimum(maximum(a, low), high), k)
        if r.swallows(reducer):
            far = add_to_bound(metric, far, maximum(a - low, high - a), zero, k)
    wanted = bits(r.wants(reducer, scratch, row, node, at_least(metric, near)))
    if wanted and r.swallows(reducer):
        covered, own = at_most(metric, far) <= r.covers(reducer, scratch), _own_columns(plan, row)
        if plan.omit != OMIT_NOTHING:
            covered = covered & ((own < begin) if plan.omit == OMIT_LOWER else (own < begin) | (own >= end))
        if wanted == bits(covered):
            r.take_whole_box(reducer, task, scratch, covered, begin, end)
            return False
    return wanted != 0
