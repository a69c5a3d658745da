"""k-means on dense rows: k-means++ seeding, the nearest centres, and the rounds that ``lloyd.py`` iterates.

A round on a GPU is shorter than a visit to the host, so the state stays on the device and rounds run in batches.
These shortcuts change no label:

- Where it pays, a group holds rows that lie close together. A round skips the centres that are farther from the
  group's box than some known centre is from each of its rows. Rounding is monotone, so this is exact. The CPU does
  the same with the ball around that centre, and allows for its rounding.
- Wide rows that do not lie in clumps skip centres by the bounds of ``sweep/dot_product_bounds.py`` instead.
- The CPU also skips rows whose label cannot have changed: see ``HamerlyBounds``.
- The clusters' totals are integers of as many words as the data needs to be added without rounding. So only the rows
  that change cluster touch them, in any order, and the means have the same bits on every device.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.indexing import ceil_div, cut_runs
from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.vectors import sort_by_group
from gpuclust._engine.kmeans.groups import CellOrder, by_cell, in_given_order
from gpuclust._engine.kmeans.lloyd import Means, Outcome, iterate, normalised
from gpuclust._engine.kmeans.structs import CENTRE_PADDING, SETTLED, Groups, Lloyd, Seeding, Steps
from gpuclust._engine.sweep.dot_product_bounds import is_wide
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.sampling import is_clumped

GROUPS_PER_CELL = 8
"""A cell of nearby rows is padded to whole groups. With this many, the padding is about a sixteenth of the slots."""


def kmeans_plusplus(items: Items, weights: Array, first: int, draws: np.ndarray) -> Array:
    """Returns the rows that greedy k-means++ picks, starting with row ``first``.

    Each line of ``draws`` gives one more seed, and each number in a line gives one trial for that seed.
    """
    native = items.backend.np
    steps = _steps_for(items)
    groups = in_given_order(items, steps)
    n_seeds = len(draws) + 1
    n_trials = draws.shape[1]
    span = ceil_div(groups.n_groups, steps.seeding_tasks)
    n_tasks = ceil_div(groups.n_groups, span)
    state = Seeding(
        data=items.data,
        weights=normalised(weights),
        closest=native.full(len(groups.rows), np.inf, items.dtype),
        potentials=native.empty((n_trials, n_tasks)),
        draws=native.asarray(np.vstack([draws, np.zeros(n_trials)])),
        trials=native.full((n_seeds + 1, n_trials), first, np.int64),
        seeds=native.full(n_seeds, first, np.int64),
        n_trials=n_trials,
        n_tasks=n_tasks,
        span=span,
        weighted=int(weights is not None),
    )
    with steps.seeding(groups, state) as choose_seed:
        for step in _progress.each(range(n_seeds), "seeds"):
            choose_seed(step)
    return state.seeds


def assign(items: Items, centres: Array) -> tuple[Array, Array]:
    """Returns the int32 label of each row's nearest centre, and the squared distance to it."""
    steps = _steps_for(items)
    state = _initial_state(items, steps, ceil_div(len(items), steps.group_size), centres, _FixedPoint())
    steps.label(state, lambda: in_given_order(items, steps))
    return state.labels[: len(items)], state.raw[: len(items)]


def lloyd(
    items: Items, weights: Array, starts: Iterable[Array], max_rounds: int, tolerance: float, *, narrow: bool
) -> Iterator[Means]:
    """Yields a run from each (k, d) start. With ``narrow``, the means are rounded to float32.

    A run ends when the squared shifts of the centres add up to at most ``tolerance``.
    """
    steps = _steps_for(items)
    weights = normalised(weights)
    fixed_point = _FixedPoint.for_totals_of(items, weights)
    groups = None
    for start in starts:
        if groups is None:  # Any cells will do, so restarts share them.
            groups = _groups_for(items, steps, len(start), max_rounds)
        state = _initial_state(items, steps, groups.n_groups, start, fixed_point)._replace(
            weights=weights,
            weighted=int(weights is not None),
            per_shift=SETTLED / tolerance if tolerance else math.inf,
            narrow=int(narrow),
        )
        yield iterate(_DenseRun(items, steps, groups, state), max_rounds)


class _DenseRun:
    """The ``Run`` of dense rows."""

    def __init__(self, items: Items, steps: Steps, groups: Groups, state: Lloyd) -> None:
        self.items = items
        self.weights = state.weights
        self.n_clusters = state.n_clusters
        self.n_rounds = 0
        self._steps = steps
        self._groups = groups
        self._state = state

    def advance(self, most_rounds: int) -> Outcome:
        count = min(self._steps.batch_length, most_rounds)
        n_earlier = self.n_rounds
        self._state.progress.fill(0)
        with self._steps.batch(self._groups, self._state, count) as start_round:
            for number in range(count):
                self.n_rounds = n_earlier + number
                if not start_round(number):
                    break

        # A GPU was given all the rounds at once, so only its record shows how many of them ran.
        progress = self.items.backend.to_host(self._state.progress)[:count]
        for number, (shift, n_empty) in enumerate(progress.tolist(), 1):
            self.n_rounds = n_earlier + number
            if shift <= SETTLED or n_empty:
                break
        return Outcome(shift <= SETTLED, n_empty)

    def assignment(self) -> tuple[Array, Array]:
        groups = self._groups
        if groups.ordered:
            return self._state.labels.take(groups.slots), self._state.raw.take(groups.slots)
        return self._state.labels[: groups.n_rows], self._state.raw[: groups.n_rows]

    def move(self, rows: Array, labels: Array) -> None:
        self._steps.relabel(self._groups, self._state, self._groups.slots.take(rows), labels)

    def finish(self) -> Means:
        n_rounds = self.n_rounds
        self._state = self._state._replace(frozen=1)
        n_empty = self.advance(1).n_empty
        return Means(self._state.centres, *self.assignment(), n_rounds, n_empty)


class _FixedPoint(NamedTuple):
    """The format of the totals, which ``Lloyd`` explains. The default has no words, and so keeps no totals."""

    unit: float = 1.0
    word_size: float = 1.0
    n_words: int = 0

    @classmethod
    def for_totals_of(cls, items: Items, weights: Array) -> _FixedPoint:
        """Chooses words that hold every bit of every weight times value, with room to add two of those per row."""
        extent = items.extent
        largest = max(-extent.low.min(), extent.high.max()) or 1.0
        _, top_exponent = math.frexp(largest)
        _, bottom_exponent = math.frexp(min(extent.tiny.min(), largest))
        n_bits = top_exponent - bottom_exponent + np.finfo(items.dtype).nmant + 1
        if weights is not None:
            lightest = float(items.backend.np.where(weights > 0, weights, 1.0).min())
            n_bits += 53 - math.frexp(lightest)[1]
        word_bits = min(61 - len(items).bit_length(), 50)  # The CPU rounds a word within a float64.
        return cls(2.0 ** (word_bits - top_exponent), 2.0**word_bits, ceil_div(n_bits, word_bits))


def _groups_for(items: Items, steps: Steps, n_clusters: int, max_rounds: int) -> Groups:
    """Packs the rows. Where it pays, they are first sorted by the nearest of some evenly spaced rows."""
    n = len(items)
    can_repay_sorting = max_rounds > 2 and steps.pruning_pays(n, n_clusters)
    if not can_repay_sorting or (is_wide(items) and not is_clumped(items)):
        return in_given_order(items, steps)
    n_cells = max(min(n_clusters - 1, n // (GROUPS_PER_CELL * steps.group_size)), 2)
    cell_of_row, _ = assign(items, items.data[:: ceil_div(n, n_cells)])
    order, cell_bounds = sort_by_group(items.backend, cell_of_row, n_cells)
    group_bounds, _ = cut_runs(cell_bounds, steps.group_size)
    return by_cell(items, steps, CellOrder(order, items.backend.np.asarray(group_bounds)))


def _initial_state(items: Items, steps: Steps, n_groups: int, start: Array, fixed_point: _FixedPoint) -> Lloyd:
    native = items.backend.np
    k, d = start.shape
    transposed = native.zeros((d, ceil_div(k, CENTRE_PADDING) * CENTRE_PADDING), items.dtype)
    transposed[:, :k] = start.T
    n_slots = n_groups * steps.group_size
    n_copies = steps.n_copies(len(items), k, fixed_point.n_words)
    n_totals = n_copies * k * fixed_point.n_words * steps.totals_width
    return Lloyd(
        centres=start.astype(items.dtype, order="C"),
        transposed=transposed,
        labels=native.full(n_slots, -1, np.int32),
        raw=native.empty(n_slots, items.dtype),
        weights=None,
        totals=native.zeros(n_totals, np.int64) if n_totals else native.empty(1, np.int64),
        progress=native.empty((steps.batch_length, 2), np.int64),
        unit=fixed_point.unit,
        word_size=fixed_point.word_size,
        per_shift=0.0,
        n_clusters=k,
        stride=transposed.shape[1],
        n_words=fixed_point.n_words,
        n_copies=n_copies,
        weighted=0,
        narrow=0,
        frozen=0,
    )


def _steps_for(items: Items) -> Steps:
    """Imports the device's code only now, so that importing the library loads neither Numba nor CuPy."""
    if items.backend.is_gpu:
        from gpuclust._engine.kmeans.cuda.steps import CudaSteps

        return CudaSteps(items.backend, items.data)
    from gpuclust._engine.kmeans.cpu.steps import CpuSteps

    return CpuSteps(items.data)
