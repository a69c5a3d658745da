"""The state of k-means on dense rows, and the steps that each device provides for it.

The structs cross into compiled code. ``kernels/kmeans/`` mirrors them field by field.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from gpuclust._engine.device.structs import Array, Doubles, Int32s, Int64s, Reals
from gpuclust._engine.sweep.dot_product_bounds import WIDE

SETTLED = 2**32
"""The tolerance, in the integer unit in which a round adds up the squared shifts of the centres."""
CENTRE_PADDING = 32
"""Tables of centres are padded to a multiple of this, so that the widest vector can read past the last centre."""
CENTRES_FOR_PRODUCTS = 64
"""With fewer centres than this, quantizing wide rows costs more than their dot products save."""


class Groups(NamedTuple):
    """The rows, packed as the device reads them. A row's *slot* is its group times the group size, plus its place."""

    values: Reals
    boxes: Reals  # [group][feature][low, high], if the groups are `ordered`.
    rows: Int32s  # The row in each slot, or -1 for padding, which repeats the values of the group's last row.
    slots: Int32s  # The slot of each row.
    n_rows: int
    n_features: int
    n_groups: int
    ordered: int  # Whether each group holds nearby rows. If not, a row's slot is its number.


class Lloyd(NamedTuple):
    """One run of Lloyd's algorithm. A row that is equally near two centres takes the lower one.

    Round r of a batch runs unless round r - 1 settled, left a cluster empty, or did not run itself.
    """

    centres: Reals  # [centre][feature]
    transposed: Reals  # [feature][stride]: the same values again.
    labels: Int32s  # [slot]: -1 at the start.
    raw: Reals  # [slot]: the squared distance to the centre that the row was given.
    weights: Doubles  # [row]: at most 1.
    totals: Int64s  # There are `n_copies` partial sums of [centre][word][feature, then weight], in the device's layout.
    progress: Int64s  # [round][squared shift of the centres, number of empty clusters]
    unit: float  # A value times this is below `word_size`.
    word_size: float
    per_shift: float  # This is SETTLED divided by the tolerance.
    n_clusters: int
    stride: int
    n_words: int  # With 0 there are no totals, and a round only assigns the rows.
    n_copies: int
    weighted: int
    narrow: int  # Whether the means are rounded to float32.
    frozen: int  # Whether the centres stay where they are.


class Seeding(NamedTuple):
    """Greedy k-means++. Each step keeps the trial row that leaves the lowest potential, and draws the next trials.

    The *potential* is the sum of weight times squared distance to the nearest seed.
    """

    data: Reals  # [row][feature]
    weights: Doubles
    closest: Reals  # [slot]: the squared distance to the nearest of the seeds before the latest.
    potentials: Doubles  # [trial][task]: a task's part of the potential, if that trial were kept.
    draws: Doubles  # [step][trial]: random numbers in [0, 1).
    trials: Int64s  # [step][trial]
    seeds: Int64s  # [step]
    n_trials: int
    n_tasks: int
    span: int  # The number of groups in a task.
    weighted: int


class Steps(Protocol):
    """What a device computes for one table of rows. ``cpu/steps.py`` and ``cuda/steps.py`` implement it."""

    group_size: int
    totals_width: int  # The room for one word of the features and the weight of a centre.
    seeding_tasks: int
    batch_length: int  # The most rounds between two looks at their progress.

    def empty(self, count: int) -> Array:
        """Returns room for packed values."""

    def pruning_pays(self, n_rows: int, n_clusters: int) -> bool:
        """Says whether it pays to sort the rows into groups of neighbours, which can skip far centres."""

    def n_copies(self, n_rows: int, n_clusters: int, n_words: int) -> int:
        """Returns how many partial sums of the totals to keep, so that threads seldom add to the same one."""

    def pack(self, order: Array, bounds: Array, groups: Groups) -> None:
        """Fills the groups. If they are ordered, group g takes the rows ``order[bounds[g] : bounds[g + 1]]``."""

    def label(self, state: Lloyd, packed: Callable[[], Groups]) -> None:
        """Only assigns the rows, whose slots are their numbers. ``packed`` packs them, if the device needs that."""

    def batch(self, groups: Groups, state: Lloyd, count: int) -> AbstractContextManager[Callable[[int], bool]]:
        """Provides a function that starts round r of ``count``: it assigns the rows, and then averages them.

        The function returns False if it already knows that the next round will not run.
        ``state.raw`` is up to date after round 0, and after a round that leaves a cluster empty.
        """

    def relabel(self, groups: Groups, state: Lloyd, slots: Array, labels: Array) -> None:
        """Moves some rows to other clusters, and averages again as round 0."""

    def seeding(self, groups: Groups, state: Seeding) -> AbstractContextManager[Callable[[int], None]]:
        """Provides a function that starts one step of k-means++."""


def products_pay(groups: Groups, state: Lloyd) -> bool:
    """Says whether wide rows should skip centres by dot products. A single assignment does not repay quantizing."""
    is_wide_cloud = not groups.ordered and groups.n_features in WIDE
    return is_wide_cloud and state.n_clusters >= CENTRES_FOR_PRODUCTS and state.n_words > 0
