"""The steps of k-means: k-means++ seeding, and Lloyd's rounds of nearest centres and means.

A round on a GPU is shorter than a visit to the host, so the steps keep their state on the device and run in batches.

- Rows are packed once into groups. Where it pays, a group holds rows that lie close together, and a round skips the
  centres that are farther from the group's box than a known centre is from each of its rows. Rounding is monotone,
  so the labels are those of a search through all centres.
- Wide rows that do not lie in clumps skip centres by the bounds of ``products`` instead.
- The CPU also skips rows whose label cannot have changed: see ``HamerlyBounds`` in ``cpu/lloyd.py``.
- The clusters' totals are integers of as many words as the data needs to be added without any rounding. So only the
  rows that change cluster touch them, in any order, and the means have the same bits on every device.

The structs are mirrored in ``kernels/``: ``centres.cuh``, ``lloyd.cu`` and ``seeding.cu``.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.indexing import ceil_div, cut_runs
from gpuclust._engine.device.structs import Array, Doubles, Int32s, Int64s, Reals
from gpuclust._engine.device.vectors import distinct_rows, sort_by_group
from gpuclust._engine.sweep.dot_product_bounds import WIDE, is_wide
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.sampling import is_clumped

SETTLED = 2**32
"""The tolerance, in the integer unit in which a round adds up the squared shifts of the centres."""
GROUPS_PER_CELL = 8
"""A cell of nearby rows is padded to whole groups, so it should fill several."""
CENTRE_PADDING = 32


class Groups(NamedTuple):
    """Rows packed as the back end reads them. A row's *slot* is its group times the group size, plus its place."""

    values: Reals
    boxes: Reals  # [group][feature][2], if `ordered`
    rows: Int32s  # [slot]: the row, or -1 for padding, which repeats the group's last row
    slots: Int32s  # [row]
    n_rows: int
    n_features: int
    n_groups: int
    ordered: int  # if not, a row's slot is its number


class Lloyd(NamedTuple):
    """Round r runs unless round r - 1 settled, left a cluster empty, or did not run. Ties go to the lower centre."""

    centres: Reals  # [centre][feature]
    transposed: Reals  # [feature][stride]
    labels: Int32s  # [slot]; -1 at the start
    raw: Reals  # [slot]: the squared distance to the centre that the row was given; see `Steps.rounds`
    weights: Doubles  # [row], at most 1
    totals: Int64s  # `n_copies` partial sums of [centre][word][feature, then weight], in the back end's layout
    progress: Int64s  # [round][2]: the squared shift of the centres, and how many clusters are empty
    unit: float  # a value times this is below `word_size`
    word_size: float
    per_shift: float  # SETTLED over the tolerance
    n_clusters: int
    stride: int
    n_words: int  # 0: only assign
    n_copies: int
    weighted: int
    narrow: int  # round the means to float32
    frozen: int  # leave the centres where they are


class Seeding(NamedTuple):
    """Step s keeps the one of its trial rows that leaves the lowest potential, and draws the trials of step s + 1."""

    data: Reals  # [row][feature]
    weights: Doubles
    closest: Reals  # [slot]: the squared distance to the nearest of the seeds before the latest
    potentials: Doubles  # [trial][task]: the sum of weight times squared distance, were the trial kept
    draws: Doubles  # [step][trial], in [0, 1)
    trials: Int64s  # [step][trial]
    seeds: Int64s  # [step]
    n_trials: int
    n_tasks: int
    span: int  # groups in a task
    weighted: int


class Steps(Protocol):
    """What each back end implements, for one table of rows."""

    group_size: int
    seeding_tasks: int
    batch: int  # rounds between two looks at the progress
    reached: int  # the round that a running batch is at, and otherwise 0

    def empty(self, count: int) -> Array:
        """Room for packed values."""

    def pruning_pays(self, n_rows: int, n_clusters: int) -> bool: ...

    def n_copies(self, n_rows: int, n_clusters: int, n_words: int) -> int: ...

    def pack(self, order: Array, bounds: Array, groups: Groups) -> None:
        """If ``groups.ordered``, group g takes the rows ``order[bounds[g] : bounds[g + 1]]``."""

    def label(self, state: Lloyd, grouped: Callable[[], Groups]) -> None:
        """Only assigns the rows, whose slots are their numbers. ``grouped`` packs them, if the back end needs that."""

    def rounds(self, groups: Groups, state: Lloyd, count: int) -> None:
        """Each round assigns the rows and averages them.

        ``raw`` is up to date after the first round, and after one that leaves a cluster empty.
        """

    def relabel(self, groups: Groups, state: Lloyd, slots: Array, labels: Array) -> None:
        """Moves some rows to other clusters, and averages again as round 0."""

    def seed(self, groups: Groups, state: Seeding, n_seeds: int) -> None: ...


def products_pay(groups: Groups, state: Lloyd) -> bool:
    """Whether wide rows should be assigned through products. A single round does not repay the codes."""
    return not groups.ordered and groups.n_features in WIDE and state.n_clusters >= 64 and state.n_words > 0


class Means(NamedTuple):
    """The end of one run. Labels and raw distances are per row, and belong to these centres."""

    centres: Array
    labels: Array
    raw: Array
    n_rounds: int
    n_empty: int


def kmeans_plusplus(items: Items, weights: Array, first: int, draws: np.ndarray) -> Array:
    """Greedy k-means++ from row ``first``. Each line of ``draws`` gives a seed, and each number in it a trial."""
    xp, steps = items.backend.np, centre_steps(items)
    groups = _in_order(items, steps)
    n_seeds, n_trials = len(draws) + 1, draws.shape[1]
    span = ceil_div(groups.n_groups, steps.seeding_tasks)
    n_tasks = ceil_div(groups.n_groups, span)
    state = Seeding(
        data=items.data,
        weights=normalised(weights),
        closest=xp.full(len(groups.rows), np.inf, items.dtype),
        potentials=xp.empty((n_trials, n_tasks)),
        draws=xp.asarray(np.vstack([draws, np.zeros(n_trials)])),
        trials=xp.full((n_seeds + 1, n_trials), first, np.int64),
        seeds=xp.full(n_seeds, first, np.int64),
        n_trials=n_trials,
        n_tasks=n_tasks,
        span=span,
        weighted=int(weights is not None),
    )
    steps.seed(groups, state, n_seeds)
    return state.seeds


def assign(items: Items, centres: Array) -> tuple[Array, Array]:
    """Half a round: the int32 label of each row's nearest centre, and the raw distance."""
    steps = centre_steps(items)
    state = _state(items, steps, ceil_div(len(items), steps.group_size), centres)
    steps.label(state, lambda: _in_order(items, steps))
    return state.labels[: len(items)], state.raw[: len(items)]


def lloyd(
    items: Items, weights: Array, starts: Iterable[Array], max_rounds: int, tolerance: float, *, narrow: bool
) -> Iterator[Means]:
    """A run from each (k, d) start, until the squared shifts of the centres add up to at most ``tolerance``."""
    steps, weights = centre_steps(items), normalised(weights)
    per_shift = SETTLED / tolerance if tolerance else math.inf
    settings = _fixed_point(items, weights)
    settings.update(weights=weights, per_shift=per_shift, narrow=int(narrow))
    groups = None
    for start in starts:
        if groups is None:  # any cells will do, so restarts share them
            cells = _cells(items, steps, len(start)) if max_rounds > 2 else None
            groups = _grouped(items, steps, cells) if cells else _in_order(items, steps)
        yield _run(items, steps, groups, _state(items, steps, groups.n_groups, start, **settings), max_rounds)


def _run(items: Items, steps: Steps, groups: Groups, state: Lloyd, max_rounds: int) -> Means:
    def advance(state: Lloyd, count: int) -> tuple[int, int, int]:
        """How many rounds ran, and the progress of the last."""
        state.progress.fill(0)
        steps.rounds(groups, state, count)
        progress = items.backend.to_host(state.progress).tolist()
        last = next((r for r in range(count) if progress[r][0] <= SETTLED or progress[r][1]), count - 1)
        return last + 1, progress[last][0], progress[last][1]

    n_rounds, shift, n_empty = 0, math.inf, 0
    with _progress.stage("iterations", lambda: n_rounds + steps.reached):
        while n_rounds < max_rounds and shift > SETTLED:
            count, shift, n_empty = advance(state, min(steps.batch, max_rounds - n_rounds))
            n_rounds += count
            if n_empty and _refill(items, steps, groups, state):
                shift = math.inf
    n_empty = advance(state._replace(frozen=1), 1)[2]
    return Means(state.centres, *_by_row(groups, state), n_rounds, n_empty)


def _by_row(groups: Groups, state: Lloyd) -> tuple[Array, Array]:
    """The labels and raw distances."""
    if groups.ordered:
        return state.labels.take(groups.slots), state.raw.take(groups.slots)
    return state.labels[: groups.n_rows], state.raw[: groups.n_rows]


def _refill(items: Items, steps: Steps, groups: Groups, state: Lloyd) -> bool:
    labels, raw = _by_row(groups, state)
    moves = refills(
        items, labels, raw, state.weights, state.n_clusters, lambda far: distinct_rows(far.backend, far.data)
    )
    if moves:
        steps.relabel(groups, state, groups.slots.take(moves[0]), moves[1])
    return bool(moves)


def refills(
    items: Items, labels: Array, raw: Array, weights: Array, n_clusters: int, find_distinct: Callable[[Items], Any]
) -> tuple[Array, Array] | None:
    """The distinct rows that lie farthest from their centres, and an empty cluster for each; or None."""
    backend, xp = items.backend, items.backend.np
    if weights is not None:
        labels, raw = labels[weights > 0], xp.where(weights > 0, raw, 0)
    empty = xp.flatnonzero(backend.group_counts(labels, n_clusters) == 0)
    rank = max(len(raw) - 16 * len(empty) - 1, 0)  # some to spare, since copies of a row count once
    far = xp.flatnonzero((raw >= xp.partition(raw, rank)[rank]) & (raw > 0))
    if not (len(far) and len(empty)):
        return None
    far = far[xp.argsort(-raw[far], kind="stable")]
    distinct = find_distinct(items.take(far))
    far = (far if distinct is None else far[distinct[0]])[: len(empty)]
    return far, empty[: len(far)].astype(np.int32)


def _cells(items: Items, steps: Steps, n_clusters: int) -> tuple[Array, Array] | None:
    """An order and its cuts into groups, by the nearest of some evenly spaced rows; None if it would not pay."""
    xp, n = items.backend.np, len(items)
    if not steps.pruning_pays(n, n_clusters) or (is_wide(items) and not is_clumped(items)):
        return None
    n_cells = max(min(n_clusters - 1, n // (GROUPS_PER_CELL * steps.group_size)), 2)
    labels, _ = assign(items, items.data[:: ceil_div(n, n_cells)])
    order, starts = sort_by_group(items.backend, labels, n_cells)
    return order, xp.asarray(cut_runs(starts, steps.group_size)[0])


def _in_order(items: Items, steps: Steps) -> Groups:
    """Seeding, rounds and restarts share them."""
    return items.remember("groups", lambda: _grouped(items, steps, None))


def _grouped(items: Items, steps: Steps, cells: tuple[Array, Array] | None) -> Groups:
    xp, (n, d) = items.backend.np, items.data.shape
    order, bounds = cells or (xp.empty(1, np.int64),) * 2
    n_groups = len(bounds) - 1 if cells else ceil_div(n, steps.group_size)
    n_slots = n_groups * steps.group_size
    boxes = xp.empty(2 * n_groups * d if cells else 1, items.dtype)
    rows, slots = xp.empty(n_slots, np.int32), xp.empty(n, np.int32)
    groups = Groups(steps.empty(n_slots * d), boxes, rows, slots, n, d, n_groups, int(cells is not None))
    steps.pack(order, bounds, groups)
    return groups


def _state(
    items: Items,
    steps: Steps,
    n_groups: int,
    start: Array,
    *,
    weights: Array = None,
    unit: float = 1.0,
    word_size: float = 1.0,
    n_words: int = 0,
    per_shift: float = 0.0,
    narrow: int = 0,
) -> Lloyd:
    xp, (k, d) = items.backend.np, start.shape
    transposed = xp.zeros((d, ceil_div(k, CENTRE_PADDING) * CENTRE_PADDING), items.dtype)
    transposed[:, :k] = start.T
    n_copies = steps.n_copies(len(items), k, n_words)
    return Lloyd(
        centres=start.astype(items.dtype, order="C"),
        transposed=transposed,
        labels=xp.full(n_groups * steps.group_size, -1, np.int32),
        raw=xp.empty(n_groups * steps.group_size, items.dtype),
        weights=weights,
        totals=xp.zeros(n_copies * k * n_words * (d + 1), np.int64) if n_words else xp.empty(1, np.int64),
        progress=xp.empty((steps.batch, 2), np.int64),
        unit=unit,
        word_size=word_size,
        per_shift=per_shift,
        n_clusters=k,
        stride=transposed.shape[1],
        n_words=n_words,
        n_copies=n_copies,
        weighted=int(weights is not None),
        narrow=narrow,
        frozen=0,
    )


def normalised(weights: Array) -> Array:
    """The weights times a power of two, below 1."""
    return None if weights is None else weights * 2.0 ** min(-math.frexp(float(weights.max()))[1], 1023)


def _fixed_point(items: Items, weights: Array) -> dict[str, Any]:
    """Words that hold every bit of every weight times value, and leave room to add two of them per row."""
    xp, extent = items.backend.np, items.extent
    largest = max(-extent.low.min(), extent.high.max()) or 1.0
    top, bottom = math.frexp(largest)[1], math.frexp(min(extent.tiny.min(), largest))[1]
    n_bits = top - bottom + np.finfo(items.dtype).nmant + 1
    if weights is not None:
        n_bits += 53 - math.frexp(float(xp.where(weights > 0, weights, 1.0).min()))[1]
    word_bits = 61 - len(items).bit_length()
    return {"unit": 2.0 ** (word_bits - top), "word_size": 2.0**word_bits, "n_words": ceil_div(n_bits, word_bits)}


def centre_steps(items: Items) -> Steps:
    if items.backend.is_gpu:
        from gpuclust._engine.kmeans.cuda import CudaSteps

        return CudaSteps(items.backend.runtime, items.data)
    from gpuclust._engine.kmeans.cpu.steps import CpuSteps

    return CpuSteps(items.data)
