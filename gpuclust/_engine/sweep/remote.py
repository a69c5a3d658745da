"""The hook through which other processes take part in sweeps. ``_engine/dask`` sets it for the length of a public call.

Without workers, everything here does nothing.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any, Protocol

from gpuclust._engine.device.structs import Array


class Workers(Protocol):
    def keep(self, array: Array) -> None:
        """Notes that the array never changes, so that it is sent only once."""

    def note_rows(self, result: Array, source: Array, indices: Array | None) -> None:
        """Notes that ``result`` holds these rows of ``source``, or all of them, so that a worker can make it."""

    def run_sweep(self, sweep: Any, reducer: Any) -> None:
        """Runs all row groups of a ``Sweep``, here or elsewhere, and leaves the results in the reducer."""


ACTIVE: ContextVar[Workers | None] = ContextVar("gpuclust_workers", default=None)
current = ACTIVE.get


def keep(*values: Any) -> None:
    """Declares that the arrays among these, or in tuples among them, never change."""
    if (workers := current()) is not None:
        for value in values:
            if isinstance(value, tuple):
                keep(*value)
            elif getattr(value, "ndim", 0):
                workers.keep(value)


def derived(result: Array, source: Array, indices: Array | None = None) -> Array:
    """Returns ``result``, and notes that it holds these rows of the source, perhaps in a wider type, for good."""
    if (workers := current()) is not None and result is not source:
        workers.note_rows(result, source, indices)
    return result
