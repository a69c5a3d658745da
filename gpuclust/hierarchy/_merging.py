"""Ward, centroid, median, average, complete and weighted linkage, without the distance matrix.

Lance and Williams (1967) give the methods. Merging all mutual nearest pairs at once is exact for the reducible ones
(Bruynooghe 1977; Murtagh 1983), and merging in turn keeps lazy lower bounds, as Müllner (2011) does. Time is at most
about n^2 d, and memory n d plus one table of clusters within the budget.

Three ways of merging build the same tree, and this module chooses among them, from counts alone:

- *Rounds* merge every mutual pair, and search again for the clusters that lost their partner. They use the whole
  device, but a round has a fixed cost, which a chain of dependent merges does not repay.
- *In turn*, one pair at a time, needs centres, and costs only the searches it makes.
- *By table* does the same from all the distances between clusters, once they fit the budget.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.forest import Forest
from gpuclust._space import Space

LARGE_CLUSTER = 256
"""Beyond this many members, measuring a pair of clusters anew in each search costs more than a table."""
FEW_FEATURES = 4
"""Up to here the centres leave so few candidates that measuring their members costs next to nothing."""
PATIENCE = 3
"""Rounds in a row that may fail to repay their cost."""


def merge_all(space: Space, method: str, weights: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The merges in linkage order, on the host: a member of each of the two clusters, and the height."""
    forest = space.forest(method, weights)
    if forest.reducible and (forest.has_centres or not forest.by_centres):
        _merge_in_rounds(forest)
    while forest.count > 1 and forest.has_centres and not _table_is_best(forest):
        forest.merge_in_turn(_next_goal(forest))
    if forest.count > 1:
        forest.merge_by_table()
    return forest.merges()


def _table_fits(forest: Forest) -> bool:
    return not forest.by_centres and forest.table_bytes() <= forest.backend.budget() * 3 // 4


def _table_is_best(forest: Forest) -> bool:
    """As against merging in turn."""
    return _table_fits(forest) and (
        forest.count <= 2 * forest.backend.pace.few_clusters
        or forest.items.n_features > FEW_FEATURES
        or forest.largest_size() > LARGE_CLUSTER
    )


def _next_goal(forest: Forest) -> int:
    """Where to stop for a new box tree, and to look again at whether a table is best."""
    if not forest.by_centres:
        return forest.count * 7 // 8
    return forest.count // 2 if forest.count > forest.backend.pace.few_clusters else 1


def _merge_in_rounds(forest: Forest) -> None:
    """Goes on for as long as rounds are the quickest way, or the only one."""
    pace, n, d = forest.backend.pace, len(forest.items), forest.items.n_features
    if n <= pace.few_clusters and (forest.by_centres or _table_fits(forest)):
        return
    # With many features, the distance between centres is far below that between members, and rules little out.
    bounded = forest.by_centres or (forest.has_centres and d <= pace.bounded_features)
    searched = 0 if forest.by_centres or (bounded and d <= FEW_FEATURES) else n // 4
    merged, poor_rounds = n // 8, 0  # a guess at the first round
    while forest.count > 1:
        fits, overhead = _table_fits(forest), pace.round + pace.slot * forest.count
        if fits:
            saved = merged * (pace.turn + pace.entry * forest.count)
            if saved < overhead + pace.pair * searched * n * (d + 4):
                return
            if bounded and forest.largest_size() > LARGE_CLUSTER:
                return
        poor_rounds = poor_rounds + 1 if merged * pace.turn < overhead and not fits else 0
        if poor_rounds >= PATIENCE and forest.has_centres:
            return
        if bounded:
            forest.order_for_centres()
        else:
            forest.order_for_links()
        stale = forest.stale()
        if len(stale) > 64 * (merged + 1):  # most of them wait for one cluster, which will soon have merged again
            stale = urgent if len(urgent := forest.stale(urgent_only=True)) else stale
        if not len(stale):
            forest.break_rings()
        elif bounded:
            forest.search_centres(stale)
        else:
            searched = forest.search_links(stale)
        merged = forest.merge_mutual()
