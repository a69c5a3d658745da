"""Ward, centroid, median, average, complete and weighted linkage, without the distance matrix.

Lance and Williams (1967) give the methods. Merging all mutual nearest pairs at once is exact for the reducible ones
(Bruynooghe 1977; Murtagh 1983), and merging in turn keeps lazy lower bounds, as Müllner (2011) does. Time is at most
about n^2 d, and memory n d plus one table of clusters within the budget.

Three ways of merging build the same tree, and this module chooses among them, from counts alone:

- *Rounds* merge every mutual pair, and search again for the clusters that lost their partner. They use the whole
  device, but a round has a fixed cost, which a chain of dependent merges does not repay.
- *In turn*, one pair at a time, needs centres, and costs only the searches it makes.
- *By table* does the same from all the distances between clusters, once they fit the budget. Until then, where
  centres are of little use, a chain advances on a table with lines for only the clusters that are next to merge.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust import _progress
from gpuclust._engine.linkage.clusters import pace_of
from gpuclust._engine.linkage.forest import Forest
from gpuclust._engine.sweep.dot_product_bounds import is_wide
from gpuclust._space import Space

LARGE_CLUSTER = 256
"""Beyond this many members, measuring a pair of clusters anew in each search costs more than a table."""
FEW_FEATURES = 4
"""Up to here the centres leave so few candidates that measuring their members costs next to nothing."""
MIN_LINES = 32
"""Of a table, whatever the budget."""
POOR_YIELD = 16
"""Searches per merge at which a round is worse than a table of some lines."""
PATIENCE = 3
"""Rounds in a row that may fail to repay their cost."""


def merge_all(space: Space, method: str, weights: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The merges in linkage order, on the host: a member of each of the two clusters, and the height."""
    forest = space.forest(method, weights)
    small = forest.by_centres and forest.count <= _few(forest)
    with _progress.stage("merges", lambda: len(space) - forest.count, len(space) - 1):
        if forest.reducible and not (small or _table_is_final(forest)):
            _merge_in_rounds(forest)
        while forest.count > 1 and not _table_is_final(forest):
            if _can_take_turns(forest):
                forest.merge_in_turn(_next_goal(forest))
            elif _table_fits(forest):
                break
            else:  # the clusters have outgrown their centres, at least until the large ones have merged
                _merge_in_rounds(forest)
        if forest.count > 1:
            forest.merge_by_table(forest.count)
    return forest.merges()


def _table_lines(forest: Forest) -> int:
    """How many fit; the rest of the budget is for filling them. Wide rows would want a table as early as can be."""
    room = forest.backend.table_room(1) if is_wide(forest.items) else forest.backend.budget()
    return max(room * 3 // 4 // forest.line_bytes(), MIN_LINES)


def _table_fits(forest: Forest) -> bool:
    return not forest.by_centres and forest.count <= _table_lines(forest)


def _table_is_final(forest: Forest) -> bool:
    """Whether to go no further by centres."""
    if forest.by_centres:
        return not forest.has_centres
    return _table_fits(forest) and (forest.count <= 2 * _few(forest) or forest.largest_size() > LARGE_CLUSTER)


def _few(forest: Forest) -> int:
    return pace_of(forest.backend).few_clusters


def _centres_serve(forest: Forest, max_features: int) -> bool:
    """With many features, the distance between centres is far below that between members, and rules little out."""
    if forest.by_centres or not forest.has_centres:
        return forest.has_centres
    return forest.items.n_features <= max_features and len(forest.items) <= LARGE_CLUSTER * forest.count


def _can_take_turns(forest: Forest) -> bool:
    return _centres_serve(forest, FEW_FEATURES) and forest.is_cheap_to_measure()


def _next_goal(forest: Forest) -> int:
    """Where to stop for a new box tree, and to look again at the table."""
    if not forest.by_centres:
        return forest.count * 7 // 8
    return forest.count // 2 if forest.count > _few(forest) else 1


def _merge_in_rounds(forest: Forest) -> None:
    """Goes on for as long as rounds are the quickest way, or the only one."""
    pace, n = pace_of(forest.backend), len(forest.items)
    searched = 0 if _can_take_turns(forest) else n // 4  # the members that a round sweeps, in effect; here a guess
    merged, poor_rounds = n // 8, 0
    while forest.count > 1 and poor_rounds < PATIENCE:
        overhead, bounded = pace.round + pace.slot * forest.count, _centres_serve(forest, pace.bounded_features)
        too_large = bounded and not forest.is_cheap_to_measure()
        if _table_fits(forest):
            spent = overhead + pace.pair * searched * n * forest.pair_work
            saved = merged * (pace.turn + pace.entry * forest.count)
            if saved < spent or too_large or (bounded and _table_is_final(forest)):
                return
        if bounded := bounded and not too_large:
            forest.order_for_centres()
        else:
            forest.order_for_links()
        if not len(stale := forest.stale()):
            forest.break_rings()
        elif bounded:
            forest.search_centres(stale)
        else:
            searched = forest.search_links(stale)
        merged = forest.merge_mutual()
        if _table_fits(forest):
            continue
        if _can_take_turns(forest):
            poor_rounds = poor_rounds + 1 if merged * pace.turn < overhead else 0
        elif merged * POOR_YIELD <= max(_table_lines(forest) // 2, len(stale)):
            forest.merge_by_table(_table_lines(forest))
