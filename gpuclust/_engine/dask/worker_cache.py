"""What one public call has on the workers, and which of its arrays they can make for themselves.

Sweeps see the rows of a Space in many orders and subsets. Each of those travels as indices into one *table*.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import numpy as np

from gpuclust import _config
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep import remote

Copies = dict[str, Any]
"""The futures of one object, by the address of the worker that holds each."""


class Origin(NamedTuple):
    table: Array
    indices: Array  # None: all of the rows


class Ledger:
    """An entry lasts as long as its array, or the call."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.tables: dict[int, Copies] = {}
        self.origins: dict[int, Origin] = {}
        self._watchers: dict[int, weakref.ref[Any]] = {}

    def origin_of(self, array: Array) -> Origin | None:
        return Origin(array, None) if id(array) in self.tables else self.origins.get(id(array))

    def enter(self, book: dict[int, Any], array: Array, entry: Any) -> None:
        key = id(array)
        book[key], self._watchers[key] = entry, weakref.ref(array, lambda _: self._strike(key))

    def keep(self, array: Array) -> None:
        if self.origin_of(array) is None:
            self.enter(self.tables, array, {})

    def note_rows(self, result: Array, source: Array, indices: Array) -> None:
        if origin := self.origin_of(source):
            if indices is not None:
                indices = indices.astype(np.int32) if origin.indices is None else origin.indices.take(indices)
                origin = Origin(origin.table, indices)
            self.enter(self.origins, result, origin)

    def run_sweep(self, sweep: Any, reducer: Any) -> None:
        from gpuclust._engine.dask import sweeps

        sweeps.run(self, sweep, reducer)

    def _strike(self, key: int) -> None:
        for book in self._watchers, self.origins, self.tables:
            book.pop(key, None)  # Dask frees what no future names

    def close(self) -> None:
        self._watchers.clear()
        self.origins.clear()
        while self.tables:
            release(self.tables.popitem()[1])


def release(copies: Copies) -> None:
    """Frees them now. A traceback may keep the futures alive for long."""
    while copies:
        copies.popitem()[1].release()


def current() -> Ledger | None:
    return cast("Ledger | None", remote.current())


@contextmanager
def opened() -> Iterator[None]:
    """Around a public call. A call inside another one shares its ledger."""
    client, outer = _config.current().client, current()
    if client is (outer and outer.client):
        yield
        return
    ledger = None if client is None else Ledger(client)
    token = remote.ACTIVE.set(ledger)
    try:
        yield
    finally:
        remote.ACTIVE.reset(token)
        if ledger is not None:
            ledger.close()
