"""The hook through which heavy work leaves this process.

The engine has two shapes of heavy work: a sweep, and arrays whose lines are filled in independent batches. While a
public call has ``Workers``, both are handed to them. Nothing here knows who the workers are.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from gpuclust import _progress
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array

BATCH_SECONDS = 0.05
"""The length of a batch that workers may share. It is a guess, short enough to give every worker many batches."""


class Batches(NamedTuple):
    """The arguments of ``fill_lines``."""

    backend: Backend
    fill: Callable[..., None]
    bounds: Sequence[int]
    arrays: tuple[Array, ...]
    seconds: float
    what: str

    def fill_here(self) -> None:
        for batch in _progress.each(range(len(self.bounds) - 1), self.what):
            begin, end = self.bounds[batch], self.bounds[batch + 1]
            self.fill(begin, end, *(array[begin:end] for array in self.arrays))


class Workers(NamedTuple):
    """Each function finishes the work, on other processes if that pays and otherwise in this one."""

    run_sweep: Callable[[Any, Any], None]  # It takes a `Sweep` and its reducer.
    fill_batches: Callable[[Batches], None]


WORKERS: ContextVar[Workers | None] = ContextVar("gpuclust_workers", default=None)
"""The workers of the public call that is running, or None if it has none."""
current = WORKERS.get


def even_bounds(count: int, step: int, seconds: float = 0.0) -> list[int]:
    """Returns the bounds of batches of ``step`` lines.

    Give the ``seconds`` of the whole job if shorter batches change no result. Workers then get enough to share.
    """
    if seconds and current() is not None:
        step = min(step, math.ceil(count * BATCH_SECONDS / seconds))
    return [*range(0, count, step), count]


def fill_lines(
    backend: Backend, fill: Callable[..., None], bounds: Sequence[int], *arrays: Array, seconds: float, what: str
) -> None:
    """Calls ``fill(begin, end, *lines)`` between each two bounds, here or on workers, with those lines of the arrays.

    ``fill`` must write to nothing else, and a worker's lines start as zeros. All that it refers to is pickled.
    ``seconds`` estimates the whole job on one thread, or is 0 to keep it here. ``what`` names it on the progress bar.
    """
    batches = Batches(backend, fill, bounds, arrays, seconds, what)
    workers = current()
    if workers is None:
        batches.fill_here()
    else:
        workers.fill_batches(batches)
