"""Work that is not one sweep, but fills the lines of some arrays in independent batches."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._engine.dask import cost_model as sharing
from gpuclust._engine.dask import worker_cache as ledger
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array

BATCH_SECONDS = 0.05


class _Job(NamedTuple):
    backend: Backend
    fill: Callable[..., None]
    bounds: Sequence[int]
    kinds: list[tuple[tuple[int, ...], np.dtype]]  # of a line of each array

    def compute(self, spans: list[range], steps: Iterator[range]) -> list[tuple[int, list[np.ndarray]]]:
        batches = []
        for batch in (batch for step in steps for batch in step):
            begin, end = self.bounds[batch], self.bounds[batch + 1]
            parts = [self.backend.np.zeros((end - begin, *shape), dtype) for shape, dtype in self.kinds]
            self.fill(begin, end, *parts)
            batches.append((begin, list(map(self.backend.to_host, parts))))
        return batches


def even_bounds(count: int, step: int, seconds: float = 0.0) -> list[int]:
    """Of batches of ``step`` lines. Give the ``seconds`` of the whole if shorter ones, to share, change no result."""
    if seconds and ledger.current() is not None:
        step = min(step, math.ceil(count * BATCH_SECONDS / seconds))
    return [*range(0, count, step), count]


def fill_lines(
    backend: Backend, fill: Callable[..., None], bounds: Sequence[int], *arrays: Array, seconds: float, what: str
) -> None:
    """Calls ``fill(begin, end, *lines)`` between each two bounds, here or on workers, with those lines of the arrays.

    It must write to nothing else; a worker's lines start as zeros. All that it refers to is pickled. ``seconds``
    estimates the whole for one thread, or is 0 to keep it here. ``what`` names it on the progress bar.
    """
    book, n_batches = ledger.current(), len(bounds) - 1
    if book is not None and n_batches > 1 and sharing.pays(backend, seconds):
        from gpuclust._engine.dask.cluster import Round

        def merge(_: list[range], batches: Any) -> None:
            for begin, parts in batches:
                for array, part in zip(arrays, parts, strict=True):
                    array[begin : begin + len(part)] = backend.np.asarray(part)

        job = _Job(backend, fill, bounds, [(array.shape[1:], array.dtype) for array in arrays])
        work = Round(book, backend, job, seconds, sum(array.nbytes for array in arrays))
        if work.pays():
            work.run(np.arange(n_batches), 8, merge, what)
            return
    for batch in _progress.each(range(n_batches), what):
        begin, end = bounds[batch], bounds[batch + 1]
        fill(begin, end, *(array[begin:end] for array in arrays))
