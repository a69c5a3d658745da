"""The batches of ``fill_lines`` as a job for Dask. A unit is one batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from gpuclust._engine.dask import cost_model
from gpuclust._engine.dask.cluster import Cluster, Work
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.sweep.remote import Batches

STRIPS_EACH = 8
"""The cost of a batch may vary, so each piece takes batches from this many places."""

Filled = list[tuple[int, list[np.ndarray]]]
"""For each batch of a piece: its first line, and its lines of each array."""


class _BatchJob(NamedTuple):
    backend: Backend
    fill: Callable[..., None]
    bounds: Sequence[int]
    line_types: list[tuple[tuple[int, ...], np.dtype]]  # The shape and type of one line of each array.

    def compute(self, spans: list[range], steps: Iterator[range]) -> Filled:
        filled = []
        for batch in chain.from_iterable(steps):
            begin, end = self.bounds[batch], self.bounds[batch + 1]
            parts = [self.backend.np.zeros((end - begin, *shape), dtype) for shape, dtype in self.line_types]
            self.fill(begin, end, *parts)
            filled.append((begin, [self.backend.to_host(part) for part in parts]))
        return filled


def fill_batches(cluster: Cluster, batches: Batches) -> None:
    """Fills the batches on the workers if that pays, and otherwise here."""
    backend, arrays = batches.backend, batches.arrays

    def merge(spans: list[range], filled: Filled) -> None:
        for begin, parts in filled:
            for array, part in zip(arrays, parts, strict=True):
                array[begin : begin + len(part)] = backend.np.asarray(part)

    work = Work(
        job=_BatchJob(backend, batches.fill, batches.bounds, [(array.shape[1:], array.dtype) for array in arrays]),
        units=np.arange(len(batches.bounds) - 1),
        strips_each=STRIPS_EACH,
        seconds=batches.seconds,
        result_bytes=sum(array.nbytes for array in arrays),
        merge=merge,
        what=batches.what,
    )
    may_pay = len(work.units) > 1 and cost_model.pays(backend, work.seconds)
    if not (may_pay and cluster.run_if_it_pays(work)):
        batches.fill_here()
