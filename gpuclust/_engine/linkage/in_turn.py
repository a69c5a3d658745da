"""Merging the cheapest pair, one at a time, on the host. Here the pair is found through the centres.

One block of a GPU would take some 14 microseconds for a merge, by the simulator's count, and one core takes about 4.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import host_backend
from gpuclust._engine.device.costs import TimedBatch
from gpuclust._engine.device.cpu.jit import marshal
from gpuclust._engine.linkage.clusters import Clusters
from gpuclust._engine.linkage.forest import Forest
from gpuclust._engine.linkage.host.centre_tree import CentreTree, as_columns
from gpuclust._engine.linkage.host.queue import NOT_READY, PAUSED, Queue, take_steps
from gpuclust._engine.linkage.rounds import search_centres
from gpuclust._engine.sweep.contract import NO_KEY
from gpuclust._engine.sweep.items import Tree, tree_size_for


def merge_in_turn(forest: Forest, goal: int) -> None:
    """Merges until ``goal`` clusters are left, or a search meets two that are too large to measure.

    Call it only while ``forest.is_cheap_to_measure()``.
    """
    if forest.axes is None or forest.count < len(forest.slots):
        forest.arrange_in_tree()
    forest.forget_partners()
    forest.costs[:] = -np.inf
    if forest.count > forest.cost_model.few_clusters:  # A sweep is quicker than as many searches in turn.
        search_centres(forest, forest.slots)
    forest.move_to(host_backend())
    assert forest.axes is not None
    tree = CentreTree(
        columns=as_columns(forest.clusters.centres),
        boxes=Tree(forest.centres(), None, forest.axes).boxes,
        inverse_ranges=forest.inverse_ranges(),
        size=tree_size_for(forest.count),
        max_pairs=forest.max_pairs,
    )
    run_queue(forest, forest.clusters, new_queue(forest, forest.partners, forest.costs), tree, goal)
    forest.forget_partners()


def new_queue(forest: Forest, partners: np.ndarray, costs: np.ndarray) -> Queue:
    """The forest must be on the host, with every slot occupied. The queue will overwrite both vectors."""
    n_slots = forest.count
    tags = forest.clusters.tags[forest.clusters.names].astype(np.int64)
    return Queue(
        ages=forest.padded(forest.slots, NO_KEY, np.int32),
        partners=partners,
        costs=costs,
        keys=np.maximum(tags, tags[partners]) << 32 | np.minimum(tags, tags[partners]),
        winners=np.empty(2 * n_slots, np.int32),
        next_age=np.array([n_slots], np.int64),
        n_slots=n_slots,
        rank_of_age_zero=len(forest.items) - 2 * n_slots,
    )


def run_queue(
    forest: Forest,
    clusters: Clusters,
    queue: Queue,
    store: Any,
    goal: int,
    get_ready: Callable[[], None] = lambda: None,
) -> None:
    """Runs the queue until ``goal`` clusters are left or the store gives up. ``get_ready`` loads what the store lacks.

    A compiled call cannot be interrupted, so a long run is several calls. Their length changes no result.
    """
    n_slots = queue.n_slots
    structs = [marshal(struct, forest.items.dtype) for struct in (store, clusters, queue)]
    # Each call begins by rebuilding the tournament, which a longer call repays.
    batch = TimedBatch(2**22 // n_slots + 16, largest=2**11 + n_slots // 32, quick=0.05, slow=0.05)
    outcome = PAUSED
    while outcome in (PAUSED, NOT_READY):
        if outcome == NOT_READY:
            get_ready()
        with batch.timed():
            outcome = take_steps(*structs, 2 * n_slots - goal, batch.size)
        forest.count = 2 * n_slots - int(queue.next_age[0])
