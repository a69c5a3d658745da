"""Ward, centroid, median, average, complete and weighted linkage, without the distance matrix.

Lance and Williams (1967) give the methods. Merging all mutual nearest pairs at once is exact for the reducible ones
(Bruynooghe 1977; Murtagh 1983), and merging in turn keeps lazy lower bounds, as Müllner (2011) does. Time is at most
about n^2 d. Memory is n d, plus lines of one table of clusters within the budget.

There are three ways to merge. This module chooses among them from counts alone; ``cost_model.py`` says why.

- *Rounds* merge every mutual pair, and search again for the clusters that lost their partner. They use the whole
  device, but a round has a fixed cost, which a chain of dependent merges does not repay.
- *In turn* merges one pair at a time. It needs centres, and costs only the searches that it makes.
- *By table* does the same from the links between all clusters. It ends the methods that measure between members, and
  advances a chain where centres are of little use.

Under squared Euclidean distances, and so under cosine and correlation, average and weighted linkage measure between
centres as Ward's method does, and need no table. ``clusters.py`` has the identity. Only where a table would be
much quicker, as for a chain among hundreds of features, do they go back to their members.
"""

from __future__ import annotations

from gpuclust import _progress
from gpuclust._engine.device.structs import Array
from gpuclust._engine.linkage import rounds
from gpuclust._engine.linkage.by_table import merge_by_table, planned_lines
from gpuclust._engine.linkage.clusters import Merges
from gpuclust._engine.linkage.cost_model import PRUNED_SHARE, SECONDS_PER_ENTRY, SECONDS_PER_TURN, SECONDS_PER_TURN_WORK
from gpuclust._engine.linkage.forest import Forest
from gpuclust._engine.linkage.in_turn import merge_in_turn
from gpuclust._engine.sweep.dot_product_bounds import is_wide
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import can_prune
from gpuclust._engine.sweep.traits import FEW_FEATURES

# The next three figures are guesses.
LARGE_CLUSTER = 256
"""Beyond this many members, measuring a pair of clusters anew in each search costs more than a table."""
POOR_YIELD = 16
"""At this many searches for each merge, a round is worse than a table."""
PATIENCE = 3
"""This many rounds in a row may fail to repay their cost."""
USUAL_YIELD = 10
"""The searches for each merge that are expected before any round. Wide rows under cosine took from 4 to over 25."""
TABLE_ADVANTAGE = 2
"""A table must promise to be this many times quicker than centres and variances, since they need no memory."""


def agglomerate(items: Items, method: str, weights: Array | None) -> Merges:
    forest = Forest(items, method, weights)
    if forest.adds_variances and forest.count <= 2 * forest.cost_model.few_clusters:
        forest.drop_variances()
    _weigh_variances(forest, USUAL_YIELD * forest.cost_model.pair_seconds / 2)
    is_small = forest.by_centres and forest.count <= forest.cost_model.few_clusters
    with _progress.stage("merges", lambda: len(items) - forest.count, len(items) - 1):
        if forest.reducible and not (is_small or _table_is_due(forest)):
            _merge_in_rounds(forest)
        while forest.count > 1 and not _table_is_due(forest):
            _weigh_variances(forest, SECONDS_PER_TURN_WORK)
            if _can_take_turns(forest):
                merge_in_turn(forest, _next_goal(forest))
            elif _table_is_small(forest):
                break
            else:  # The clusters have outgrown their centres, at least until the large ones have merged.
                _merge_in_rounds(forest)
        if forest.count > 1:
            merge_by_table(forest, goal=1)
    return forest.merges()


def _weigh_variances(forest: Forest, seconds_per_work: float) -> None:
    """Gives up the variances if a table fits and is much quicker.

    ``seconds_per_work`` is what a merge would cost without a table, for each cluster left and each unit of work.
    """
    if not (forest.adds_variances and is_wide(forest.items) and forest.count <= planned_lines(forest)):
        return
    by_centres = seconds_per_work * forest.pair_work * forest.count**2 / 2
    if can_prune(forest.count // 2, forest.centres()):
        by_centres *= PRUNED_SHARE
    # A table is measured from half of the pairs, and `cost_model.pair_seconds` is more than twice what wide rows take.
    measuring = forest.cost_model.pair_seconds * forest.pair_work * len(forest.items) ** 2 / 5
    if TABLE_ADVANTAGE * (measuring + SECONDS_PER_ENTRY * forest.count**2 / 2) < by_centres:
        forest.drop_variances()


def _table_is_small(forest: Forest) -> bool:
    return not forest.by_centres and forest.count <= planned_lines(forest)


def _table_is_due(forest: Forest) -> bool:
    """Says whether to go no further by centres."""
    if forest.by_centres:
        return not forest.has_centres
    if not _table_is_small(forest):
        return False
    return forest.count <= 2 * forest.cost_model.few_clusters or forest.largest_size() > LARGE_CLUSTER


def _centres_serve(forest: Forest, max_features: int) -> bool:
    """With many features, the distance between centres is far below that between members, and rules little out."""
    if forest.by_centres or not forest.has_centres:
        return forest.has_centres
    return forest.items.n_features <= max_features and len(forest.items) <= LARGE_CLUSTER * forest.count


def _can_take_turns(forest: Forest) -> bool:
    return _centres_serve(forest, FEW_FEATURES) and forest.is_cheap_to_measure()


def _next_goal(forest: Forest) -> int:
    """Returns the count at which to stop for a new box tree, and to look again at the table."""
    if not forest.by_centres:
        return forest.count * 7 // 8
    return forest.count // 2 if forest.count > forest.cost_model.few_clusters else 1


def _round_overhead(forest: Forest) -> float:
    return forest.cost_model.round_seconds + forest.cost_model.slot_seconds * forest.count


def _round_pays(forest: Forest, n_searched: int, n_merged: int) -> bool:
    """Says whether a round in which this many members search and this many pairs merge is quicker than the table."""
    spent = _round_overhead(forest) + forest.cost_model.pair_seconds * n_searched * len(forest.items) * forest.pair_work
    saved = n_merged * (SECONDS_PER_TURN + SECONDS_PER_ENTRY * forest.count)
    return saved >= spent


def _merge_in_rounds(forest: Forest) -> None:
    """Goes on for as long as rounds are the quickest way, or the only one."""
    # Each round is expected to be like the one before. For the first, these are guesses.
    n_searched = 0 if _can_take_turns(forest) else len(forest.items) // 4
    n_merged = len(forest.items) // 8
    n_poor_rounds = 0
    while forest.count > 1 and n_poor_rounds < PATIENCE:
        overhead = _round_overhead(forest)
        centres_serve = _centres_serve(forest, forest.cost_model.bounded_features)
        use_centres = centres_serve and forest.is_cheap_to_measure()
        if _table_is_small(forest):
            centres_are_spent = centres_serve and (not use_centres or _table_is_due(forest))
            if centres_are_spent or not _round_pays(forest, n_searched, n_merged):
                return

        forest.move_to(forest.items.backend)
        if use_centres:
            rounds.order_for_centres(forest)
        else:
            rounds.order_for_links(forest)
        n_searches = forest.n_stale
        if not n_searches:
            rounds.break_rings(forest)
        elif use_centres:
            urgent = rounds.most_urgent(forest)
            n_searches = len(urgent)
            rounds.search_centres(forest, urgent)
        else:
            n_searched = rounds.search_links(forest)
        n_merged = rounds.merge_mutual(forest)

        _weigh_variances(forest, n_searches / max(n_merged, 1) * forest.cost_model.pair_seconds / 2)
        if _table_is_small(forest):
            continue
        if _can_take_turns(forest):
            n_poor_rounds = n_poor_rounds + 1 if n_merged * SECONDS_PER_TURN < overhead else 0
        elif n_merged * POOR_YIELD <= max(planned_lines(forest) // 2, n_searches):
            merge_by_table(forest, _goal_of_chain(forest))


def _goal_of_chain(forest: Forest) -> int:
    """A table that is too large makes as many merges as it has lines, or all if it would be small by then."""
    goal = forest.count - planned_lines(forest)
    return goal if goal > planned_lines(forest) else 1
