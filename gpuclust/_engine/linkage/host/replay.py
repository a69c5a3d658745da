"""Rebuilds a line of a table from the lines of its leaves, by repeating the table's history.

A cluster is a tree over some leaves, and its line is computed as that tree is, on a stack. Before two lines combine,
each catches up with the merges of other clusters since it was made. Every entry thus meets the same operations in the
same order as it does in a whole table.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import LANES, load, store
from gpuclust._engine.device.structs import Int32s, Int64s, Reals
from gpuclust._engine.linkage.host.table import LinkTable, combine_entries, combine_lines


class Replay(NamedTuple):
    steps: Int32s  # ages: a leaf puts its line on the stack, and a union combines the two lines on top
    destinations: Int32s  # [step]: the line of the table that takes the top of the stack afterwards, or -1
    stack: Reals  # [depth][stride]
    stack_ages: Int32s  # [depth]: whose line each is
    depth: Int64s  # one entry
    now: int  # the age that the next union will get


@kernel
def list_steps(table: LinkTable, roots: Any, n_roots: int, steps: Any, waiting: Any) -> None:
    """Lists the tree of each root, parts before unions. The larger part comes first, which keeps the stack shallow."""
    history = table.history
    end = 0
    for root in range(n_roots):
        end += 2 * history.n_leaves[roots[root]] - 1
        place = end  # The list is written backwards from here.
        waiting[0] = roots[root]
        n_waiting = 1
        while n_waiting:
            n_waiting -= 1
            age = waiting[n_waiting]
            place -= 1
            steps[place] = age
            if age >= table.n_slots:
                larger, smaller = history.kept_ages[age - table.n_slots], history.gone_ages[age - table.n_slots]
                if history.n_leaves[larger] < history.n_leaves[smaller]:
                    larger, smaller = smaller, larger
                waiting[n_waiting] = larger
                waiting[n_waiting + 1] = smaller
                n_waiting += 2


@kernel
def replay_steps(table: LinkTable, replay: Replay, begin: int, end: int, leaf_lines: Any) -> None:
    """Takes the steps ``begin`` to ``end``. ``leaf_lines`` holds the lines of the leaves among them, in order."""
    stride = table.stride
    top = replay.depth[0] - 1
    n_used = 0
    for step in range(begin, end):
        age = replay.steps[step]
        if age < table.n_slots:
            top += 1
            _copy_line(leaf_lines, n_used * stride, replay.stack, top * stride, stride)
            n_used += 1
        else:
            merge = age - table.n_slots
            top -= 1
            kept, gone = (top, top + 1) if replay.stack_ages[top] == table.history.kept_ages[merge] else (top + 1, top)
            for level in (kept, gone):
                _catch_up(table, replay, level, age)
            combine_lines(table, merge, replay.stack, kept * stride, gone * stride, top * stride)
        replay.stack_ages[top] = age
        if replay.destinations[step] >= 0:
            _catch_up(table, replay, top, replay.now)
            _copy_line(replay.stack, top * stride, table.values, replay.destinations[step] * stride, stride)
            top -= 1
    replay.depth[0] = top + 1


@inline
def _catch_up(table: LinkTable, replay: Replay, level: int, age: int) -> None:
    """Takes a line of the stack through the merges that came after its own cluster, and before this age."""
    for merge in range(max(replay.stack_ages[level] + 1 - table.n_slots, 0), age - table.n_slots):
        combine_entries(table, merge, replay.stack, level * table.stride)


@inline
def _copy_line(source: Any, source_start: int, target: Any, target_start: int, length: int) -> None:
    for j in range(0, length, LANES):
        store(target, target_start + j, load(source, source_start + j))
