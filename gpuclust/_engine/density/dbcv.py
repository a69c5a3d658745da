"""The reductions of DBCV: core distances from all of a cluster's pairs, and two searches under mutual reachability.

Each serves all clusters at once, so the number of sweeps does not depend on how many there are.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from gpuclust._engine.density.cluster_trees import PROBE_STEP, cluster_trees, own_cluster_windows
from gpuclust._engine.density.reducers import InversePowers
from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.vectors import group_minima
from gpuclust._engine.reductions.distances import as_table, table_fits
from gpuclust._engine.reductions.nearest import raw_nearest_across
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.pairs import within
from gpuclust._engine.sweep.sweep import Sweep, affordable_slices

NEGLIGIBLE = 2.0**-120
"""Terms below this are dropped, since subnormal ones are slow. A weight of 2^53 cannot make one of them matter."""


def prepared(items: Items) -> Items:
    """Returns the items in float64 and without their factors, which the other functions here rely on.

    The order of the core distances shapes the trees, and with many features they differ only in their last digits.
    """
    items = dataclasses.replace(items.widened(), factors=(1.0, 1.0))
    return as_table(items) if items.is_callable and table_fits(items) else items  # Each sweep would call it again.


def all_points_cores(items: Items, clusters: Array, weights: Array | None, n_features: int) -> Array:
    n = len(items)
    native = items.backend.np
    weights = native.ones(n) if weights is None else weights
    raw_power = n_features / 2 if items.root else n_features
    needs_root = raw_power % 1 != 0

    sweep = Sweep(InversePowers, within(items, prune=False), max_slices=affordable_slices(n))
    sweep.windows = own_cluster_windows(sweep, clusters, clusters)
    smallest = sweep.per_slice(np.finfo(np.float64).max, np.float64)
    sums = sweep.per_slice(0, np.float64)
    power = n_features if needs_root else int(raw_power)
    floor = NEGLIGIBLE ** (1 / raw_power)
    by_column = sweep.padded(clusters, np.int32), sweep.padded(weights, np.float64)
    sweep.run(InversePowers(*by_column, smallest, sums, floor, power, int(needs_root)))

    least = smallest[:, :n].min(axis=0)
    with np.errstate(under="ignore"):
        totals = (sums[:, :n] * (least / smallest[:, :n]) ** raw_power).sum(axis=0)
    # The nearest item adds its whole weight, so a total is at least 1 unless every other item is a copy.
    sizes = items.backend.group_totals(weights[:, None], clusters, int(clusters[-1]) + 1)
    inverse_means = (sizes.take(clusters) - 1) / native.maximum(totals, 1)
    return items.finish(native.where(totals > 0, least, 0)) * inverse_means ** (1 / n_features)


def mutual_trees(items: Items, cores: Array, clusters: Array) -> tuple[Array, Array, Array]:
    lower, higher, raws = cluster_trees(items, _raw(items, cores), clusters)
    return lower, higher, items.finish(raws)


def separations(items: Items, cores: Array, groups: Array, n_groups: int) -> Array:
    native = items.backend.np
    pairs = within(items)
    groups = pairs.by_row(groups)
    raw_cores = pairs.by_row(_raw(items, cores))
    keys = native.zeros(len(items), np.int32)  # Only lengths matter, and equal keys let ties close a box.
    every_row = native.arange(len(items))
    lightest = native.full(n_groups, np.inf)
    is_probe = every_row % PROBE_STEP == 0
    is_probe[group_minima(items.backend, every_row.astype(np.float64), groups, n_groups).astype(np.int64)] = True
    for rows in native.flatnonzero(is_probe), every_row:  # A few rows of each group give bounds that close most boxes.
        owners = groups.take(rows)
        raws, _ = raw_nearest_across(pairs, keys, groups, rows, lightest.take(owners), raw_cores)
        lightest = native.minimum(lightest, group_minima(items.backend, raws, owners, n_groups))
    return items.finish(lightest)


def _raw(items: Items, distances: Array) -> Array:
    return distances * distances if items.root else distances
