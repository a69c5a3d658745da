"""The device of one call: its array API namespace, and the few operations that the standard lacks."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from numbers import Integral
from typing import Any

import numpy as np

from gpuclust import _progress
from gpuclust._config import config_context, n_cores
from gpuclust._engine.dask.session import workers_of_client
from gpuclust._engine.device import backend as backends
from gpuclust._engine.device import vectors
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._input.chunked import gathered, like_a_chunk
from gpuclust._input.columns import NotNumericError, as_cells, frame_as_numbers, has_masked_rows, is_frame, is_records
from gpuclust._input.devices import common_backend, configured_backend, is_cupy_sparse, is_sparse
from gpuclust._input.tensors import imported

_WAYS_TO_NUMBERS = (
    " For a table with text, dates or gaps, use metric='gower'; for documents, a vectorizer or embeddings."
)


def on_host(value: Any) -> Any:
    """Returns a device array or a tensor as a NumPy array or SciPy matrix. Anything else stays as it is."""
    value = imported(value)
    if is_cupy_sparse(value):
        return value.get()
    backend = backends.device_backend(value)
    return value if backend is None else backend.to_host(backend.enter(value))


@contextmanager
def arrays_for(*inputs: Any, n_jobs: int | None = None, verbose: int = 0) -> Iterator[Arrays]:
    """Runs a call on the device that holds its inputs, or where the ``device`` setting says if they are on the host.

    Without any input it runs on the host.
    """
    holder = common_backend(map(like_a_chunk, inputs))
    chosen = configured_backend() if inputs and holder is None else None
    backend = holder or chosen or backends.host_backend()
    with backend.activated(), _using_threads(n_jobs), _progress.showing(verbose), workers_of_client():
        yield Arrays(backend, was_moved=chosen is not None)


@contextmanager
def arrays_holding(*inputs: Any) -> Iterator[Arrays]:
    """As ``arrays_for``, but ignores the ``device`` setting. It serves containers and plots, which move no data."""
    with config_context(device=None), arrays_for(*inputs) as arrays:
        yield arrays


def _using_threads(n_jobs: int | None) -> AbstractContextManager[None]:
    """As in scikit-learn, -1 means all cores, -2 all but one, and so on."""
    if n_jobs is None:
        return nullcontext()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None, a number of threads, or -1 for all cores; got {n_jobs!r}.")
    return config_context(n_threads=n_jobs if n_jobs > 0 else max(n_cores() + 1 + n_jobs, 1))


class Arrays:
    """Methods take and return the caller's kind of array, except for ``native``, which is the way in."""

    def __init__(self, backend: Backend, *, was_moved: bool = False) -> None:
        self.backend = backend
        self.xp = backend.xp
        self.device = backend.device
        self.was_moved = was_moved
        """Whether the caller's data is on the host, and the ``device`` setting brought it to this card."""

    def for_callback(self, array: Any) -> Any:
        """Returns the array on the device of the caller's data, which is what a user's own function expects."""
        return on_host(array) if self.was_moved else array

    def native(self, value: Any, name: str) -> Array:
        """Returns any input as a native array of real numbers or booleans on this device, copied only if need be."""
        value = imported(gathered(value, name))
        if backends.device_backend(value) is self.backend:
            array = self.backend.enter(value)
        else:
            array = _numeric(on_host(value), name)
        if array.dtype.kind == "c":
            raise ValueError(f"Complex data not supported: {name} has type {array.dtype}.")
        return self.backend.np.asarray(array, np.float32 if _is_bfloat16(array) else None)

    def check_beside(self, value: Any) -> None:
        """Refuses an array that is on another device. Vectors may cross from and to the host."""
        if self.backend is not backends.host_backend():
            common_backend([value], self.backend)

    def asarray(self, value: Any) -> Any:
        """Returns a copy or view, on this device, of an array from any device."""
        return self.backend.leave(self.native(value, "the array"))

    def to_host(self, array: Any) -> np.ndarray:
        return self.backend.to_host(self.backend.enter(array))

    def arange(self, begin: int, end: int) -> Any:
        return self.xp.arange(begin, end, dtype=self.xp.int64, device=self.device)

    def full(self, length: int, value: float | bool) -> Any:
        """Returns a vector of float64, int64 or bool, after the type of the value."""
        return self.xp.full((length,), value, device=self.device)

    def put(self, array: Any, indices: Any, values: Any) -> Any:
        """Returns a copy of the array with ``values`` at ``indices``, which are all different."""
        result = self.backend.enter(array).copy()
        result[self.backend.enter(indices)] = self.backend.enter(values)
        return self.backend.leave(result)

    def take(self, array: Any, indices: Any) -> Any:
        """Returns the rows of the array at ``indices``, which may have any shape."""
        return self.backend.leave(self.backend.enter(array).take(self.backend.enter(indices), axis=0))

    def encode(self, values: Any) -> tuple[Any, Any]:
        """Returns the distinct values, sorted, and each entry's position among them."""
        distinct, codes = vectors.encode(self.backend, self.backend.enter(values))
        return self.backend.leave(distinct), self.backend.leave(codes)

    def group_sizes(self, groups: Any, n_groups: int, weights: Any = None) -> Any:
        """Returns the count or total weight of each group, in float64."""
        if weights is not None:
            return self.group_totals(weights[:, None], groups, n_groups)[:, 0]
        return self.backend.leave(self.backend.group_counts(self.backend.enter(groups), n_groups))

    def group_totals(self, values: Any, groups: Any, n_groups: int, weights: Any = None, origins: Any = None) -> Any:
        """Returns, per group and column, the repeatable float64 total of ``weight * (row - the group's origin)``."""
        values, groups, weights, origins = self._contiguous(values, groups, weights, origins)
        return self.backend.leave(self.backend.group_totals(values, groups, n_groups, weights, origins))

    def group_minima(self, values: Any, groups: Any, n_groups: int) -> Any:
        """Returns the lowest of the float64 values of each group, or inf."""
        values, groups = self._contiguous(values, groups)
        return self.backend.leave(vectors.group_minima(self.backend, values, groups, n_groups))

    def sq_residuals(self, values: Any, groups: Any, origins: Any, shifts: Any) -> Any:
        """Returns for each row, in float64, the squared length of ``row - origin - shift`` of its group."""
        return self.backend.leave(self.backend.sq_residuals(*self._contiguous(values, groups, origins, shifts)))

    def map_blocks(self, function: Callable[[int, int], Any], count: int, bytes_each: int) -> list[Any]:
        """Calls ``function(begin, end)`` on blocks of ``range(count)`` that fit the budget, on all of the threads."""
        step = self.backend.block_length(bytes_each)
        return self.backend.map(lambda begin: function(begin, min(begin + step, count)), range(0, count, step))

    def _contiguous(self, *arrays: Any) -> list[Any]:
        return [None if a is None else self.backend.np.ascontiguousarray(self.backend.enter(a)) for a in arrays]


def holds_samples(value: Any) -> bool:
    """Recognises ``UncertainObjects``, which are defined in a layer above this one."""
    return hasattr(type(value), "from_table") and hasattr(value, "samples")


def refuse_uncertain_objects(value: Any, name: str) -> None:
    if holds_samples(value):
        raise NotNumericError(
            f"{name} holds uncertain objects, but this call takes rows. Pass objects.means, or kl_divergence(objects) "
            "with metric='precomputed', or use an estimator of gpuclust.uncertain."
        )


def _is_bfloat16(array: Array) -> bool:
    return array.dtype.kind == "V" and array.dtype.name == "bfloat16"


def _numeric(value: Any, name: str) -> np.ndarray:
    """Returns host input as an array of numbers, or raises an error that says what it is instead."""
    if isinstance(value, str | os.PathLike):
        raise NotNumericError(
            f"{name} must hold the values themselves, not a path or a name such as {str(value)[:80]!r}. "
            "Read a file first, for example with pandas.read_csv or numpy.load."
        )
    if isinstance(value, dict):
        raise NotNumericError(
            f"{name} is a dict. Pass a list with a dict for each row, or a data frame of its columns."
        )
    if is_frame(value):
        return frame_as_numbers(value, name)
    if is_sparse(value):
        raise NotNumericError(f"{name} is sparse, but must be dense here; pass {name}.toarray().")
    refuse_uncertain_objects(value, name)
    if np.ma.is_masked(value) or (has_masked_rows(value) and any(map(np.ma.is_masked, value))):
        raise ValueError(f"{name} has masked entries; drop or fill the missing values first.")
    hint = _WAYS_TO_NUMBERS if name in ("X", "Y") else ""
    try:
        array = as_cells(value) if is_records(value) else np.asarray(value)
        array = array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise NotNumericError(f"{name} must be a rectangular array of numbers without gaps: {error}.{hint}") from error
    if array.dtype.kind not in "biufc" and not _is_bfloat16(array):
        found = "text" if array.dtype.kind in "SUT" else f"values of type {array.dtype}"
        raise NotNumericError(f"{name} must hold numbers, not {found}.{hint}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
