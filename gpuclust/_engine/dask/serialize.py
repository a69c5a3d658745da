"""The job of one round, as it travels: its device arrays on the host, and those of the ledger by reference."""

from __future__ import annotations

import dataclasses
import io
import pickle
import threading
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from gpuclust._engine.dask.worker_cache import Ledger, Origin
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.items import Items
from gpuclust._version import __version__


class _Recipe(NamedTuple):
    """An array is ``values``; or else the rows ``values``, or all rows, of a table."""

    table: int | None
    values: Array
    dtype: np.dtype


class Writer(cloudpickle.Pickler):
    """Learns what a job needs, before anything is copied."""

    def __init__(self, job: Any, backend: Backend, ledger: Ledger) -> None:
        super().__init__(text := io.BytesIO())
        self.backend, self.ledger = backend, ledger
        self.tables: list[Array] = []
        self._recipes: list[_Recipe] = []
        self._numbers: dict[int, tuple[int, Array]] = {}  # holding the array keeps its id from being reused
        self.dump(job)
        self._text = text.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Items):  # without what they have cached
            return Items, tuple(getattr(value, field.name) for field in dataclasses.fields(value))
        return super().reducer_override(value)

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is not self.backend.np.ndarray:
            return None
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self._recipes), value
            table, values = self.ledger.origin_of(value) or Origin(None, value)
            self._recipes.append(_Recipe(None if table is None else self._place_of(table), values, value.dtype))
        return self._numbers[id(value)][0]

    def _place_of(self, table: Array) -> int:
        if all(table is not known for known in self.tables):
            self.tables.append(table)
        return next(place for place, known in enumerate(self.tables) if known is table)

    def n_bytes(self) -> int:
        """What a worker is about to be sent."""
        arrays = [values for _, values, _ in self._recipes if values is not None]
        arrays += [table for table in self.tables if not self.ledger.tables[id(table)]]
        return len(self._text) + sum(array.nbytes for array in arrays)

    def letter(self) -> Letter:
        to_host = self.backend.to_host
        recipes = [r if r.values is None else r._replace(values=to_host(r.values)) for r in self._recipes]
        return Letter(__version__, self.backend, self._text, recipes)


class Letter:
    """A worker opens it once, for all of its threads."""

    def __init__(self, version: str, backend: Backend, text: bytes, recipes: list[_Recipe]) -> None:
        self.version, self.backend, self._text, self._recipes = version, backend, text, recipes
        self._lock, self._job = threading.Lock(), None

    def __reduce__(self) -> tuple[Any, ...]:
        return Letter, (self.version, self.backend, self._text, self._recipes)

    def __sizeof__(self) -> int:
        return len(self._text) + sum(values.nbytes for _, values, _ in self._recipes if values is not None)

    def open(self, tables: tuple[np.ndarray, ...]) -> Any:
        if self.version != __version__:
            raise RuntimeError(f"A worker has gpuclust {__version__}, but the client has {self.version}.")
        with self._lock:
            if self._job is None:
                uploaded = [self._upload(table) for table in tables]
                self._job = _Reader(self._text, [self._make(recipe, uploaded) for recipe in self._recipes]).load()
        return self._job

    def _upload(self, array: np.ndarray) -> Array:
        return self.backend.np.asarray(np.require(array, requirements="A"))  # a message may hold it at any offset

    def _make(self, recipe: _Recipe, tables: list[Array]) -> Array:
        if recipe.table is None:
            return self._upload(recipe.values)
        table = tables[recipe.table]
        rows = table if recipe.values is None else table.take(self._upload(recipe.values), axis=0)
        return rows.astype(recipe.dtype, copy=False)


class _Reader(pickle.Unpickler):
    def __init__(self, text: bytes, arrays: list[Array]) -> None:
        super().__init__(io.BytesIO(text))
        self._arrays = arrays

    def persistent_load(self, number: Any) -> Array:
        return self._arrays[number]
