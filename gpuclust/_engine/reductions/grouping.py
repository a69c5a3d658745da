"""Items in groups, as every route to ``group_sums`` takes them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.vectors import sort_by_group
from gpuclust._engine.sweep.items import Items


class Grouping:
    """Groups are numbered from 0, and none is empty.

    Each group's weights are scaled by a power of two to a total near one, which keeps every partial sum in range.
    """

    def __init__(self, items: Items, groups: Array, n_groups: int, weights: Array | None) -> None:
        backend = items.backend
        self.items = items
        self.groups = groups
        self.n_groups = n_groups
        # Group g is order[bounds[g] : bounds[g + 1]], and the bounds are on the host.
        self.order, self.bounds = sort_by_group(backend, groups, n_groups)
        if weights is None:
            totals = np.diff(self.bounds)
        else:
            totals = backend.to_host(backend.group_totals(weights[:, None], groups, n_groups)[:, 0])
        mantissas, exponents = np.frexp(totals)
        self.totals = backend.np.asarray(mantissas)  # of each group's scaled weights
        self.units = backend.np.asarray(np.exp2(exponents.astype(np.float64)))  # what a scaled weight of 1 stands for
        self.weights = (1.0 if weights is None else weights) / self.units.take(groups)

    def members(self, group: int) -> Array:
        return self.order[self.bounds[group] : self.bounds[group + 1]]


class Route(NamedTuple):
    """A way to the sums that does not visit every pair."""

    seconds: float  # a rough estimate for one thread or the GPU, to be held against `Items.seconds_for`
    # It yields new float64 (groups, items) arrays, the groups in order, of scaled weight times unscaled distance.
    sums: Callable[[Grouping], Iterator[Array]]
