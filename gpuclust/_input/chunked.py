"""Dask arrays and data frames as input: ``predict`` maps over their chunks, and every other call gathers them."""

from __future__ import annotations

import copy
import math
import sys
from typing import Any

import numpy as np
from array_api_compat import is_dask_array
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust import _config
from gpuclust._engine.device import backend as backends


def _is_dask_frame(value: Any) -> bool:
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(value, frames.DataFrame | frames.Series)


def is_chunked(value: Any) -> bool:
    return is_dask_array(value) or _is_dask_frame(value)


def like_a_chunk(value: Any) -> Any:
    """Returns, for a Dask array, an empty array on the device of its chunks. Anything else stays as it is."""
    return value._meta if is_dask_array(value) else value


def _backend_of(value: Any) -> backends.Backend:
    return backends.device_backend(like_a_chunk(value)) or backends.host_backend()


def gathered(value: Any, name: str) -> Any:
    """Returns a Dask array or data frame in one piece, if it fits. Anything else stays as it is."""
    if not is_chunked(value):
        return value
    client = _config.current().client
    kind = "array" if is_dask_array(value) else "data frame"
    n_bytes = _n_bytes(value, client)
    what = f"{name} is a Dask {kind} of {n_bytes / 2**30:,.1f} GiB. Gathering its chunks and joining them"
    way_out = f"Fit on a sample of the rows; predict takes a Dask {kind} of any size."
    _backend_of(value).require(2 * n_bytes, what, way_out)
    return value.compute(scheduler=client)


def _n_bytes(value: Any, client: Any) -> int:
    """Where the chunks' sizes are not known, this reads them, a few at a time."""
    if _is_dask_frame(value):
        return int(value.memory_usage_per_partition(deep=True).sum().compute(scheduler=client))
    if not math.isnan(value.nbytes):
        return value.nbytes
    sizes = value.map_blocks(_size_of, chunks=(1,) * value.ndim, meta=np.empty((0,) * value.ndim, np.int64))
    return int(sizes.sum().compute(scheduler=client))


def _size_of(chunk: Any) -> np.ndarray:
    return np.full((1,) * chunk.ndim, chunk.nbytes)


def predict_lazily(fitted: Any, X: Any) -> Any:
    """Returns a lazy array with a chunk of labels for each chunk of rows of a Dask array or data frame."""
    import dask

    check_is_fitted(fitted, "labels_")
    ndim = 2 if get_tags(fitted).input_tags.two_d_array else 3
    if X.ndim != ndim:
        raise ValueError(f"X must be {ndim}-D, with a row per item; got {_described(X)}.")
    model = copy.copy(fitted)  # A copy is on the host, and a later fit leaves it alone.
    model.n_jobs = 1  # Dask runs a chunk on each thread.
    model.verbose = 0
    if ndim == 2:
        columns = X._meta if _is_dask_frame(X) else X
        validate_data(model, columns, reset=False, skip_check_array=True)
        # The copy now adopts the names that were just checked, so that no chunk repeats a warning about them.
        validate_data(model, columns, reset=True, skip_check_array=True)
    no_labels = _backend_of(X).np.empty(0, model.labels_.dtype)
    config = _config.current()
    args = dask.delayed(model, traverse=False), no_labels.dtype, config.memory, config.device
    if _is_dask_frame(X):
        return X.map_partitions(_predict_chunk, *args, meta=no_labels)
    other_axes = range(1, ndim)
    rows = X.rechunk(dict.fromkeys(other_axes, -1))
    return rows.map_blocks(_predict_chunk, *args, drop_axis=other_axes, meta=no_labels)


def _described(X: Any) -> str:
    return f"a Dask array of shape {X.shape}" if is_dask_array(X) else f"a Dask {type(X).__name__}"


def _predict_chunk(chunk: Any, model: Any, dtype: np.dtype, memory: int | None, device: str | None) -> Any:
    if chunk.shape[0] == 0:
        return _backend_of(chunk).np.empty(0, dtype)
    with _config.config_context(client=None, n_threads=1, memory=memory, progress=False, device=device):
        return model.predict(chunk).astype(dtype, copy=False)
