"""A sweep as a round. Its units are runs of row groups, each against all of the columns."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuclust._config import config_context, n_threads
from gpuclust._engine.dask import cost_model as sharing
from gpuclust._engine.dask.cluster import Round
from gpuclust._engine.dask.worker_cache import Ledger
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.contract import WIDEST_VECTOR
from gpuclust._engine.sweep.merge_rules import rules_of
from gpuclust._engine.sweep.remote import keep
from gpuclust._engine.sweep.sweep import Sweep, tiling_for
from gpuclust._engine.sweep.traits import subject_of

PROBED_FROM = 4
"""Units: two to time, and two to share."""


class _Blank(NamedTuple):
    """An output before a piece writes to it."""

    shape: tuple[int, ...]
    dtype: np.dtype
    seed: Array


class _Job(NamedTuple):
    sweep: Sweep
    reducer: Any  # with a `_Blank` for each output
    unit: int  # groups

    def groups(self, spans: Iterable[range]) -> Iterator[range]:
        every = range(len(self.sweep.row_bounds) - 1)
        return (every[span.start * self.unit : span.stop * self.unit] for span in spans)

    def rows(self, spans: list[range]) -> Array:
        sweep = self.sweep
        ends = sweep.upload(np.array([(groups.start, groups.stop) for groups in self.groups(spans)]))
        bounds = np.minimum(sweep.backend.to_host(sweep.row_bounds[ends]), sweep.n_rows)
        return sweep.np.asarray(np.concatenate([np.arange(begin, end) for begin, end in bounds]))

    def compute(self, spans: list[range], steps: Iterator[range]) -> dict[str, list[np.ndarray]]:
        job, rules, xp = self._for_this_processor(), rules_of(self.reducer), self.sweep.np
        outputs = {}
        for name in rules:
            shape, dtype, seed = getattr(self.reducer, name)
            outputs[name] = xp.zeros(shape, dtype)  # of which a host commits only the pages in use
            if not np.isscalar(seed) or seed != 0:
                outputs[name][...] = seed
        reducer, rows = self.reducer._replace(**outputs), self.rows(spans)
        job.sweep.run_groups(reducer, job.groups(steps))
        to_host = self.sweep.backend.to_host
        return {name: list(map(to_host, rule.part(outputs[name], rows, reducer))) for name, rule in rules.items()}

    def _for_this_processor(self) -> _Job:
        """A group of one vector of rows has another size here, if this processor's vectors are not the client's."""
        sweep, pairs, sent = copy.copy(self.sweep), self.sweep.pairs, self.sweep.tiling.group_size
        sweep.tiling = tiling_for(type(self.reducer), pairs.columns, pruned=pairs.tree is not None, k=sweep.k)
        if (size := sweep.tiling.group_size) == sent:
            return self
        xp, n_groups = sweep.np, ceil_div(sweep.n_rows, size)
        sweep.row_bounds = xp.arange(n_groups + 1, dtype=np.int32) * size
        if sweep.windows is not None:  # they rise with the rows, and a wider one changes no result
            first, last = (xp.minimum(sweep.row_bounds[:-1] + at, sweep.n_rows - 1) // sent for at in (0, size - 1))
            sweep.windows = xp.stack([sweep.windows[first, 0], sweep.windows[last, 1]], axis=1)
        return _Job(sweep, self.reducer, self.unit * sent // size)


def run(ledger: Ledger, sweep: Sweep, reducer: Any) -> None:
    """Runs the sweep on the workers if that pays, and otherwise here."""
    backend = sweep.backend
    # A unit fills a GPU, and is whole vectors on any CPU.
    unit = max(ceil_div(backend.tasks_in_flight, sweep.n_slices), ceil_div(WIDEST_VECTOR, sweep.tiling.group_size))
    job, units = _Job(sweep, reducer, unit), np.arange(ceil_div(len(sweep.row_bounds) - 1, unit))
    seconds = sharing.seconds_for(sweep.pairs.rows, sweep.n_rows * sweep.n_columns)
    if rules_of(reducer) and len(units) > 1 and sharing.pays(backend, seconds):
        many = len(units) >= sharing.MANY_UNITS
        if many or (len(units) >= PROBED_FROM and _may_not_pay(sweep, seconds)):
            # One of few units is too large a share for one thread, so the threads take its slices of the columns.
            threads = 1 if many or backend.tasks_in_flight > 1 else min(n_threads(), unit * sweep.n_slices)
            probe = sharing.Probe(backend, len(units))
            with config_context(n_threads=threads):
                sweep.run_groups(reducer, job.groups(probe))
            seconds, units = threads * probe.seconds(), units[probe.left]
        if sharing.pays(backend, seconds) and _send(ledger, job, units, seconds):
            return
    sweep.run_groups(reducer, job.groups(sharing.spans_of(units)))


def _may_not_pay(sweep: Sweep, seconds: float) -> bool:
    """Whether the columns could take longer to send than to sweep, if this estimate is too high."""
    n_bytes = sweep.pairs.columns.data.nbytes + 8 * sweep.n_columns  # a reducer has a key or a weight for each
    return sweep.pairs.tree is not None or not sharing.pays(sweep.backend, seconds / sharing.MISJUDGED, n_bytes)


def _send(ledger: Ledger, job: _Job, units: np.ndarray, seconds: float) -> bool:
    """Whether the workers ran the units; not if the transfers would outlast the work."""
    sweep, reducer, rules, tree = job.sweep, job.reducer, rules_of(job.reducer), job.sweep.pairs.tree
    outputs = {name: getattr(reducer, name) for name in rules}
    blanks = {name: _Blank(array.shape, array.dtype, rules[name].seed(array)) for name, array in outputs.items()}

    def merge(spans: list[range], parts: dict[str, list[np.ndarray]]) -> None:
        rows = job.rows(spans)
        for name, rule in rules.items():
            rule.merge(outputs[name], rows, reducer, *map(sweep.np.asarray, parts[name]))

    keep(tree and tree.boxes)
    n_returned = sum(array.nbytes for array in outputs.values())
    work = Round(ledger, sweep.backend, job._replace(reducer=reducer._replace(**blanks)), seconds, n_returned)
    if pays := work.pays():
        work.run(units, 2 if tree is None and sweep.windows is None else 16, merge, subject_of(reducer))
    return pays
