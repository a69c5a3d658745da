"""What the ways of merging cost on each kind of device. The driver chooses among them by these figures.

Average and weighted linkage round differently along different ways, and rounding settles ties. So nothing here may
follow the memory budget, the number of threads or the clock, and changing a figure can change a tree of tied data.
"""

from __future__ import annotations

from typing import NamedTuple

from gpuclust._engine.device.backend import Backend

SECONDS_PER_TURN = 4e-6
"""One merge in turn, on the host. For this and the times in ``CostModel``, no measurement is on record."""
SECONDS_PER_ENTRY = 1e-8
"""What a merge by table adds to that for each cluster that is left, with its share of filling the table.

Whole tables of 7,000 and 8,000 clusters took 0.9e-8 on one core, not counting the distances.
"""
SECONDS_PER_TURN_WORK = 2.5e-10
"""What a merge in turn adds among wide rows, for each cluster and unit of work. It took 2.8e-10 on 8,000 x 384."""
PRUNED_SHARE = 0.2
"""The part of that which a box tree leaves, as on ten blobs of 384 features."""


class CostModel(NamedTuple):
    round_seconds: float  # what one round takes, however small
    slot_seconds: float  # what a round adds for each cluster
    pair_seconds: float  # what a pair of members takes in a sweep, per unit of `Forest.pair_work`
    bounded_features: int  # up to this many, centres pick the pairs of clusters whose members are measured
    member_pairs: int  # the pairs of members, of few features, that one thread may measure before Ctrl-C is heard
    few_clusters: int = 1024  # up to this many, sweeps are not worth starting
    # A table of all clusters is planned once it would be no larger than these. For narrow rows under a norm, four times
    # the first size made no difference on 20,000 x 16 or 120,000 x 3, and gained a quarter on 40,000 x 16. But a budget
    # that held an eighth of the planned table took four times as long. The second, for dearer pairs, is a guess.
    table_bytes: int = 192_000_000
    dear_table_bytes: int = 2**30


CPU_COSTS = CostModel(
    round_seconds=4e-4, slot_seconds=3e-8, pair_seconds=2e-11, bounded_features=24, member_pairs=2**24
)
GPU_COSTS = CostModel(
    round_seconds=7e-4, slot_seconds=2e-10, pair_seconds=1e-13, bounded_features=4, member_pairs=2**21
)


def cost_model_of(backend: Backend) -> CostModel:
    return GPU_COSTS if backend.is_gpu else CPU_COSTS
