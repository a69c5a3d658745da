"""A sweep as a job for Dask. A unit is a run of row groups, each against all of the columns."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuclust._config import config_context, n_threads
from gpuclust._engine.dask import cost_model
from gpuclust._engine.dask.cluster import Cluster, Work
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.contract import WIDEST_VECTOR
from gpuclust._engine.sweep.merge_rules import rules_of
from gpuclust._engine.sweep.sweep import Sweep, tiling_for
from gpuclust._engine.sweep.traits import subject_of

LEAST_PROBED_UNITS = 4
"""A probe times two units, and must leave two to share."""
OVERESTIMATE = 16
"""How many times too high ``seconds_for`` may be even without pruning. It is a guess."""

Parts = dict[str, list[np.ndarray]]
"""What a piece returns: by the name of each output, the arrays that its merge rule sends."""


class _Blank(NamedTuple):
    """Stands for an output before a piece has written to it, so that the output itself need not travel."""

    shape: tuple[int, ...]
    dtype: np.dtype
    seed: Array | int

    def allocate(self, backend: Backend) -> Array:
        output = backend.np.zeros(self.shape, self.dtype)  # A host commits only the pages that are written to.
        if not np.isscalar(self.seed) or self.seed != 0:
            output[...] = self.seed
        return output


class _SweepJob(NamedTuple):
    sweep: Sweep
    reducer: Any  # On its way to a worker it has a `_Blank` for each output.
    groups_per_unit: int

    @property
    def backend(self) -> Backend:
        return self.sweep.backend

    def groups(self, spans: Iterable[range]) -> Iterator[range]:
        """Turns spans of units into spans of row groups."""
        every_group = range(len(self.sweep.row_bounds) - 1)
        return (every_group[span.start * self.groups_per_unit : span.stop * self.groups_per_unit] for span in spans)

    def rows(self, spans: list[range]) -> Array:
        """Returns the indices of the rows in these spans of units."""
        sweep = self.sweep
        ends = sweep.upload(np.array([(groups.start, groups.stop) for groups in self.groups(spans)]))
        bounds = np.minimum(self.backend.to_host(sweep.row_bounds[ends]), sweep.n_rows)
        return self.backend.np.asarray(np.concatenate([np.arange(begin, end) for begin, end in bounds]))

    def compute(self, spans: list[range], steps: Iterator[range]) -> Parts:
        rules = rules_of(self.reducer)
        outputs = {name: getattr(self.reducer, name).allocate(self.backend) for name in rules}
        reducer = self.reducer._replace(**outputs)
        regrouped = self._for_this_processor()
        regrouped.sweep.run_groups(reducer, regrouped.groups(steps))
        rows = self.rows(spans)
        return {
            name: [self.backend.to_host(array) for array in rule.part(outputs[name], rows, reducer)]
            for name, rule in rules.items()
        }

    def _for_this_processor(self) -> _SweepJob:
        """Cuts the rows into groups again, if this processor's vectors have another length than the client's."""
        sweep = copy.copy(self.sweep)
        pairs = sweep.pairs
        sent_size = sweep.tiling.group_size
        sweep.tiling = tiling_for(type(self.reducer), pairs.columns, pruned=pairs.tree is not None, k=sweep.k)
        size = sweep.tiling.group_size
        if size == sent_size:
            return self
        native = self.backend.np
        sweep.row_bounds = native.arange(ceil_div(sweep.n_rows, size) + 1, dtype=np.int32) * size
        if sweep.windows is not None:  # Windows rise with the rows, and a wider one changes no result.
            first_rows = sweep.row_bounds[:-1]
            last_rows = native.minimum(first_rows + size, sweep.n_rows) - 1
            ends = sweep.windows[first_rows // sent_size, 0], sweep.windows[last_rows // sent_size, 1]
            sweep.windows = native.stack(ends, axis=1)
        return _SweepJob(sweep, self.reducer, self.groups_per_unit * sent_size // size)


def run_sweep(cluster: Cluster, sweep: Sweep, reducer: Any) -> None:
    """Runs the sweep on the workers if that pays, and otherwise here."""
    backend = sweep.backend
    groups_to_fill_a_gpu = ceil_div(backend.tasks_in_flight, sweep.n_slices)
    groups_in_any_vector = ceil_div(WIDEST_VECTOR, sweep.tiling.group_size)
    job = _SweepJob(sweep, reducer, max(groups_to_fill_a_gpu, groups_in_any_vector))
    units = np.arange(ceil_div(len(sweep.row_bounds) - 1, job.groups_per_unit))
    seconds = sweep.pairs.rows.seconds_for(sweep.n_rows * sweep.n_columns)
    if rules_of(reducer) and len(units) > 1 and cost_model.pays(backend, seconds):
        if _needs_a_probe(sweep, len(units), seconds):
            units, seconds = _probe(job, len(units))
        if cost_model.pays(backend, seconds) and cluster.run_if_it_pays(_work(job, units, seconds)):
            return
    sweep.run_groups(reducer, job.groups(cost_model.spans_of(units)))


def _needs_a_probe(sweep: Sweep, n_units: int, seconds: float) -> bool:
    """Among few units a probe is dear, so it is made only if the columns could take longer to send than to sweep."""
    if n_units >= cost_model.MANY_UNITS:
        return True
    n_bytes = sweep.pairs.columns.data.nbytes + 8 * sweep.n_columns  # A reducer has a key or a weight for each.
    surely_pays = sweep.pairs.tree is None and cost_model.pays(sweep.backend, seconds / OVERESTIMATE, n_bytes)
    return n_units >= LEAST_PROBED_UNITS and not surely_pays


def _probe(job: _SweepJob, n_units: int) -> tuple[np.ndarray, float]:
    """Runs a few units here, and returns the others with their estimated seconds."""
    threads = 1
    if n_units < cost_model.MANY_UNITS and job.backend.tasks_in_flight == 1:
        # One of few units is too large a share for one thread, so the threads take its slices of the columns.
        threads = min(n_threads(), job.groups_per_unit * job.sweep.n_slices)
    probe = cost_model.Probe(job.backend, n_units)
    with config_context(n_threads=threads):
        job.sweep.run_groups(job.reducer, job.groups(probe))
    return np.flatnonzero(probe.is_left), threads * probe.seconds()


def _work(job: _SweepJob, units: np.ndarray, seconds: float) -> Work:
    sweep, reducer = job.sweep, job.reducer
    rules = rules_of(reducer)
    outputs = {name: getattr(reducer, name) for name in rules}
    blanks = {name: _Blank(array.shape, array.dtype, rules[name].seed(array)) for name, array in outputs.items()}

    def merge(spans: list[range], parts: Parts) -> None:
        rows = job.rows(spans)
        for name, rule in rules.items():
            rule.merge(outputs[name], rows, reducer, *map(job.backend.np.asarray, parts[name]))

    cost_is_linear = sweep.pairs.tree is None and sweep.windows is None
    return Work(
        job=job._replace(reducer=reducer._replace(**blanks)),
        units=units,
        strips_each=2 if cost_is_linear else 16,
        seconds=seconds,
        result_bytes=sum(array.nbytes for array in outputs.values()),
        merge=merge,
        what=subject_of(reducer),
    )
