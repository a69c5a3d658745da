"""The searches that go by a ranking of the items, which for density peaks is that of falling density."""

from __future__ import annotations

from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.nearest import search
from gpuclust._engine.reductions.reducers import LOWER_KEY, OTHER_TAG, Nearest
from gpuclust._engine.sweep.contract import OMIT_DIAGONAL
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import Chebyshev, Manhattan
from gpuclust._engine.sweep.pairs import Pairs, chosen, inverse, within
from gpuclust._engine.sweep.sweep import tiling_for
from gpuclust._engine.sweep.traits import FEW_FEATURES

PROBED_GROUPS = 4
PROBED_LEAVES = 24
"""About so many groups of rows and leaves of the tree decide whether pruning pays. Both are guesses."""


def nearest_denser(items: Items, order: Array) -> tuple[Array, Array]:
    """Returns the distance to, and the index of, the nearest item that comes earlier in ``order``.

    Ties go to the earliest. The first item gets inf and -1.
    """
    ranks = inverse(items, order)
    pairs = within(items)
    if pairs.tree is None or not _pruning_halves_the_work(pairs, ranks):
        ranked = items.take(order)
        pairs = Pairs(ranked, ranked, OMIT_DIAGONAL, row_order=order, column_order=order)
    raw, found = search(pairs, ranks, LOWER_KEY, ranks, earlier_columns=pairs.tree is None)
    return items.finish(raw), items.backend.np.where(found < 0, -1, order[found])


def nearest_denser_of(items: Items, some: Array, order: Array) -> Array:
    """Returns the same index for some of the items, none of which comes first."""
    ranks = inverse(items, order)
    _, found = search(chosen(items, some), ranks, LOWER_KEY, ranks[some])
    return order[found]


def lowest_within(items: Items, keys: Array, radius: float, groups: Array) -> Array:
    """Returns the lowest key among the items of other groups at a distance of at most ``radius``, or -1."""
    raw_radius = items.raw_radius(radius, inclusive=True)
    return search(within(items), keys, OTHER_TAG, groups, groups, radius=raw_radius, flat=True)[1]


def _pruning_halves_the_work(pairs: Pairs, ranks: Array) -> bool:
    """Tells whether a few groups of rows would open under half of some leaves.

    That is the bar because a sweep in ranked order, which cannot prune, visits half of the columns.
    """
    items, tree = pairs.rows, pairs.tree
    assert tree is not None
    native = items.backend.np
    tiling = tiling_for(Nearest, items, pruned=True)
    group_size, leaf_size = tiling.group_size, tiling.leaf_size
    if items.n_features <= FEW_FEATURES or len(items) < 8 * max(group_size, leaf_size):
        return True

    starts = native.arange(PROBED_GROUPS) * (len(items) // group_size // PROBED_GROUPS) * group_size
    probes = (starts[:, None] + native.arange(group_size)).ravel()
    ranks = pairs.by_row(ranks)
    radii, _ = search(chosen(items, probes, prune=False), ranks, LOWER_KEY, ranks[probes])

    n_leaves = len(items) // leaf_size
    boxes = tree.boxes[tree.size // leaf_size + native.arange(0, n_leaves, max(1, n_leaves // PROBED_LEAVES))]
    points = items.data[probes][:, None]
    gaps = native.maximum(native.maximum(boxes[..., 0] - points, points - boxes[..., 1]), 0)
    if isinstance(items.metric, Chebyshev):
        to_boxes = gaps.max(axis=2)
    else:
        to_boxes = (gaps if isinstance(items.metric, Manhattan) else gaps * gaps).sum(axis=2)
    is_opened = (to_boxes <= radii[:, None]).reshape(PROBED_GROUPS, group_size, -1).any(axis=1)
    return float(is_opened.mean()) < 0.5
