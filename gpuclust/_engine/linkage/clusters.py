"""The structs of agglomerative merging. ``cpu/`` and ``kernels/`` mirror them, as they do those of ``contract``.

Pairs of clusters are ordered by cost, then by a *key*: the higher of their two tags, then the lower. Tags are the
item numbers scrambled, so that a run of equal costs does not become a chain in which each merge waits for the last.
A union keeps the higher tag. It therefore never precedes both of its parts, and every order of merging mutual
nearest pairs builds the same tree, ties included.
"""

from __future__ import annotations

from typing import Annotated, NamedTuple, Protocol

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array, Doubles, Flag, Int32s, Int64s, Reals
from gpuclust._engine.sweep.merge_rules import Continued, OwnRows
from gpuclust._engine.sweep.traits import CpuTile, CpuTiles, GpuTile, GpuTiles, ProductUse, compares_only, reducer

METHODS = ("complete", "average", "weighted", "ward", "centroid", "median")
COMPLETE, AVERAGE, WEIGHTED, WARD, CENTROID, MEDIAN = range(6)
SQUARES, MAGNITUDES, LARGEST_MAGNITUDE = range(3)  # in the order of metrics.NORMS
NO_PAIR = 2**63 - 1
STEP_PAIRS = 2**10
"""Measuring this many pairs of members takes about as long as the rest of a step in turn."""


class Pace(NamedTuple):
    """What steps of merging roughly cost on a device, in seconds. It chooses among ways that build the same tree."""

    round: float  # one round, however small
    slot: float  # and for each cluster in it
    pair: float  # a pair of members in a sweep, per unit of `Forest.pair_work`
    turn: float  # one merge in turn
    entry: float  # and for each cluster, if by table
    few_clusters: int  # up to which sweeps are not worth starting
    bounded_features: int  # up to which centres pick the pairs whose members are measured
    member_pairs: int = 2**24  # of few features, that one thread may measure before Ctrl-C is heard


CPU_PACE = Pace(round=4e-4, slot=3e-8, pair=2e-11, turn=4e-6, entry=6e-9, few_clusters=1024, bounded_features=24)
GPU_PACE = Pace(
    round=7e-4, slot=2e-10, pair=1e-13, turn=2e-5, entry=1e-9, few_clusters=256, bounded_features=4, member_pairs=2**21
)


def pace_of(backend: Backend) -> Pace:
    return GPU_PACE if backend.is_gpu else CPU_PACE


class Clusters(NamedTuple):
    """A cluster lives in a *slot*, and is *named* after its item with the highest tag.

    The cost of a pair is a raw value over the sum of its two ``inverses``. From ``WARD`` on, that value is the squared
    distance between the centres; before, the largest or mean distance between the members.

    A centre is its name's point plus an offset, which keeps it accurate however far it lies from zero. Sweeps read a
    rounded copy, and only to rule pairs out: under a norm no cost is below what the centres' distance gives.
    """

    # By slot.
    names: Int32s
    inverses: Reals  # 1/2, for Ward over the weight; -inf in an empty slot
    centres: Reals  # [slot][feature], less `origin`
    # By name.
    points: Reals
    offsets: Doubles
    weights: Doubles
    tags: Int32s
    sizes: Int32s
    parents: Int32s  # the cluster that absorbed this one, or -1
    heights: Doubles  # the cost of its latest merge, raised to that of any merge below
    ranks: Int64s  # orders merges of equal height, children first; from CENTROID on, it orders them all
    scales: Doubles  # of its members' shares, so that a union need not visit those of the part that names it
    # By item, if `listed`.
    successors: Int32s  # the next member, or -1; a list starts at the name
    owners: Int32s  # the name of its cluster
    shares: Doubles  # times the cluster's scale, its part in the means
    origin: Doubles
    n_features: int  # 0 where there are no centres
    method: int
    norm: int
    root: int  # whether members' distances are the roots of raw ones
    listed: int


@reducer(
    header="linkage/partners.cuh",
    cpu_module="gpuclust._engine.linkage.cpu.partners",
    products=compares_only,
    cpu=CpuTiles(wide=CpuTile(n_tasks=32)),
    gpu=GpuTiles(
        dense_few=GpuTile(1, 8, 128, 1),
        dense_many=GpuTile(2, 8, 128, 1),
        pruned_few=GpuTile(1, 8, 32, 1),
        pruned_many=GpuTile(2, 8, 64, 1),
        n_tasks=2**12,
    ),
)
class Partners(NamedTuple):
    """The cheapest other cluster for each row's slot, ``[slice][stride]``; ties go to the lower tag."""

    clusters: Clusters
    slots: Int64s
    inverse_ranges: Reals  # [node][2]
    best: Annotated[Doubles, Continued()]  # inf on entry
    found: Annotated[Int64s, Continued()]  # tag << 32 | slot; NO_PAIR on entry


LINK_LARGEST, LINK_RAW, LINK_ROOT, LINK_SQUARE = range(4)


@reducer(
    header="linkage/links.cuh",
    cpu_module="gpuclust._engine.linkage.cpu.links",
    products=lambda links: ProductUse.SUMS_ROOTS if links.link == LINK_ROOT else ProductUse.NONE,
)
class Links(NamedTuple):
    """``out[cluster][stride]``: each row's largest raw distance to the members, or its mean of a term of it.

    The columns are sorted by cluster, and no slice cuts one.
    """

    shares: Reals
    closes: Int32s  # the cluster of which a column is the last member, or -1
    out: Annotated[Reals, OwnRows()]
    link: Flag


class LinkTotals(NamedTuple):
    """Folds the rows ``begin`` to ``end`` of a ``Links`` result, cluster by cluster, into ``table[line][cluster]``."""

    links: Reals
    shares: Reals
    bounds: Int64s  # [cluster]: its first row
    table: Reals
    stride: int
    width: int  # of the table
    begin: int
    end: int
    first_cluster: int
    n_clusters: int
    n_lines: int
    largest: int


class Queue(NamedTuple):
    """Clusters that merge one pair at a time, cheapest first.

    A pair is the business of its younger cluster. So a union searches once and tells nobody, and a table needs no
    column written. A cluster whose partner has merged keeps its cost as a lower bound, and searches again only when
    that bound is the lowest.
    """

    ages: Int32s  # the slot, then the number of slots plus that of the merge; NO_KEY in an empty slot
    partners: Int64s  # the slot itself if there is none
    costs: Doubles
    keys: Int64s
    winners: Int32s  # a tournament: node i has 2i and 2i + 1, and slot s is node n_slots + s
    table: Reals  # [younger - first_line][older]: raw values, if `tabled`
    columns: Reals  # [feature][stride]: the centres again
    boxes: Reals
    inverse_ranges: Reals
    listed: Int32s  # work space for tree_size slots or nodes
    clock: Int64s  # the age of the next union, whether the run is over, and the pairs of members measured in this call
    n_slots: int
    stride: int
    tree_size: int
    first_rank: int  # less n_slots
    first_line: int  # earlier slots never search, and the run is over when one of them is in the cheapest pair
    tabled: int
    max_pairs: int  # the run is also over when a search meets two clusters with more pairs of members


class MergeSteps(Protocol):
    """What each back end implements."""

    def merge_pairs(self, clusters: Clusters, slots: Array, partners: Array, costs: Array) -> None:
        """Merges each of the slots with its partner. No cluster is in two pairs."""

    def merge_in_turn(self, clusters: Clusters, queue: Queue, last_age: int, n_steps: int) -> None:
        """Advances the queue by at most ``n_steps`` searches, and not beyond ``last_age``."""

    def total_links(self, totals: LinkTotals) -> None: ...
