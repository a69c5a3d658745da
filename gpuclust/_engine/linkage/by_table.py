"""Merging the cheapest pair, one at a time, from a table of the links between clusters.

The table is measured once, and then follows the merges by the formula of Lance and Williams. If the budget cannot hold
it, only the lines that are needed next are kept. A missing line is measured again and taken through the same merges,
which gives it the very bits that it has in the whole table. That is why the budget changes no tree.
"""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.backend import host_backend
from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.linkage.forest import Forest
from gpuclust._engine.linkage.host.queue import Queue
from gpuclust._engine.linkage.host.replay import Replay, list_steps, replay_steps
from gpuclust._engine.linkage.host.table import History, LinkTable, mirror
from gpuclust._engine.linkage.in_turn import new_queue, run_queue
from gpuclust._engine.linkage.links import LEAST_WORK_BYTES, Members, lower_triangle, whole_lines
from gpuclust._engine.sweep.contract import NO_KEY
from gpuclust._engine.sweep.dot_product_bounds import is_wide

MIN_LINES, LEAST_TABLE_BYTES = 32, 2**22
"""A table may be this large whatever the budget, so that each loading serves many merges. The figures are guesses."""
BOUND_SLACK = 1 - 2.0**-10
"""A cost that a round found differs from the table's by rounding alone, so this much of it is a lower bound."""


def planned_lines(forest: Forest) -> int:
    """Returns the lines of the largest table that the driver counts on. The budget has no part in this."""
    has_cheap_pairs = forest.items.is_norm and not is_wide(forest.items)
    size = forest.cost_model.table_bytes if has_cheap_pairs else forest.cost_model.dear_table_bytes
    return max(size // forest.line_bytes, MIN_LINES)


def merge_by_table(forest: Forest, goal: int) -> None:
    """Merges until ``goal`` clusters are left."""
    device = forest.items.backend
    forest.move_to(device)
    forest.arrange(forest.occupied())
    n_lines = _affordable_lines(forest)
    members = forest.members(forest.census())
    if goal == 1:
        forest.drop_centres_and_members()
    forest.move_to(host_backend())
    if n_lines == forest.count:
        values = device.to_host(lower_triangle(members, forest.link, forest.line_length))
        mirror(values)
    else:
        values = np.zeros((n_lines, forest.line_length), forest.items.dtype)
    table = _new_table(values, forest.count, forest.clusters.method)
    # With these bounds, a cluster searches, and so needs its line, only when its turn is near.
    queue = new_queue(forest, forest.slots.copy(), np.where(forest.costs > 0, forest.costs * BOUND_SLACK, -np.inf))
    clusters = forest.clusters._replace(root=0)  # The table holds the roots already.
    run_queue(forest, clusters, queue, table, goal, lambda: _load_next_lines(table, queue, members, forest.link))
    if goal == 1:
        return
    has_merged = queue.ages[: queue.n_slots] != forest.slots
    forest.partners = np.where(has_merged | has_merged[forest.partners], forest.slots, forest.partners)
    forest.n_stale = int(forest.census().is_stale.sum())


def _affordable_lines(forest: Forest) -> int:
    backends = forest.items.backend, host_backend()
    if forest.by_centres:
        n_lines = forest.count
        way_out = "Pass the points and not their distances, or use average, weighted or complete linkage."
    else:
        room = min(backend.budget() for backend in backends) * 3 // 4  # The rest is for measuring the lines.
        affordable = max(room, LEAST_TABLE_BYTES) // forest.line_bytes
        n_lines = min(forest.count, planned_lines(forest), max(affordable, MIN_LINES))
        way_out = "Set a lower memory with gpuclust.set_config(memory=...), which gives the same tree more slowly."
    for backend in backends:
        backend.require(n_lines * forest.line_bytes, f"A table of {n_lines:,} x {forest.count:,} clusters", way_out)
    return n_lines


def _new_table(values: np.ndarray, n_slots: int, method: int) -> LinkTable:
    n_lines, stride = values.shape
    is_whole = n_lines == n_slots
    history = History(
        kept_slots=np.empty(n_slots, np.int32),
        gone_slots=np.empty(n_slots, np.int32),
        kept_ages=np.empty(n_slots, np.int32),
        gone_ages=np.empty(n_slots, np.int32),
        kept_shares=np.empty(n_slots),
        gone_shares=np.empty(n_slots),
        n_leaves=np.ones(2 * n_slots, np.int32),
    )
    return LinkTable(
        values=values,
        line_of_slot=np.arange(n_slots, dtype=np.int32) if is_whole else np.full(n_slots, -1, np.int32),
        slot_of_line=np.arange(n_lines, dtype=np.int32) if is_whole else np.full(n_lines, -1, np.int32),
        younger=np.empty(n_slots, np.int32),
        history=history,
        stride=stride,
        n_lines=n_lines,
        n_slots=n_slots,
        method=method,
    )


def _load_next_lines(table: LinkTable, queue: Queue, members: Members, link: int) -> None:
    """Gives a quarter of the lines to the clusters that are next. Those that are small and not due soon make room.

    On 20,000 x 16 with a quarter of the table, giving half of the lines and going by size alone measures 43% more.
    """
    (alive,) = np.nonzero(queue.ages[: queue.n_slots] != NO_KEY)
    wanted = _next_slots(queue, alive, table.n_lines // 4)
    missing = wanted[table.line_of_slot[wanted] < 0]
    occupants = table.slot_of_line
    held = occupants[occupants >= 0]
    # A line is worth keeping if it takes many leaves to measure again, and if its turn is near.
    worth = np.zeros(table.n_lines)
    worth[occupants >= 0] = table.history.n_leaves[queue.ages[held]] / _turns(queue, alive, held)
    worth[np.isin(occupants, wanted)] = np.inf
    lines = np.argsort(worth, kind="stable")[: len(missing)]
    evicted = occupants[lines]
    table.line_of_slot[evicted[evicted >= 0]] = -1
    table.line_of_slot[missing] = lines
    table.slot_of_line[lines] = missing
    _fill_lines(table, queue, members, link, missing)


def _turns(queue: Queue, alive: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Returns each slot's place, from 1 on, in the order in which the queue needs lines, its own or as a partner."""
    due = queue.costs.copy()
    np.minimum.at(due, queue.partners[alive], queue.costs[alive])
    return np.searchsorted(np.sort(due[alive]), due[slots]) + 1


def _next_slots(queue: Queue, alive: np.ndarray, count: int) -> np.ndarray:
    """Returns the cheapest slots and their partners, beginning with the pair for which the queue waits."""
    costs = queue.costs[alive]
    rank = min(count, len(alive)) - 1
    near = alive[costs <= np.partition(costs, rank)[rank]]
    cheapest = np.append(queue.winners[1], near[np.lexsort((queue.keys[near], queue.costs[near]))[:count]])
    slots = np.column_stack([cheapest, queue.partners[cheapest]]).ravel()
    slots = slots[queue.ages[slots] != NO_KEY]
    _, first_places = np.unique(slots, return_index=True)
    return slots[np.sort(first_places)[:count]]


def _fill_lines(table: LinkTable, queue: Queue, members: Members, link: int, slots: np.ndarray) -> None:
    """Measures the clusters of which these slots were made, a batch at a time, and repeats their merges."""
    dtype = table.values.dtype
    struct = marshal(table, dtype)
    ages = queue.ages[slots]
    lengths = 2 * table.history.n_leaves[ages].astype(np.int64) - 1
    steps = np.empty(lengths.sum(), np.int32)
    list_steps(struct, ages, len(ages), steps, np.empty(table.n_slots, np.int32))
    destinations = np.full(len(steps), -1, np.int32)
    destinations[np.cumsum(lengths) - 1] = table.line_of_slot[slots]
    max_depth = table.n_slots.bit_length() + 1
    replay = Replay(
        steps=steps,
        destinations=destinations,
        stack=np.empty((max_depth, table.stride), dtype),
        stack_ages=np.empty(max_depth, np.int32),
        depth=np.zeros(1, np.int64),
        now=int(queue.next_age[0]),
    )
    (leaf_steps,) = np.nonzero(steps < table.n_slots)
    batch_length = max(table.n_lines // 8, LEAST_WORK_BYTES // table.values[0].nbytes, MIN_LINES // 2)
    step_bounds = np.append(leaf_steps[::batch_length], len(steps)).tolist()
    for batch, first_leaf in enumerate(range(0, len(leaf_steps), batch_length)):
        leaves = steps[leaf_steps[first_leaf : first_leaf + batch_length]]
        measured = members.items.backend.to_host(whole_lines(members, leaves, link, table.stride))
        replay_steps(struct, marshal(replay, dtype), step_bounds[batch], step_bounds[batch + 1], measured)
