"""Dask arrays as input: ``predict`` maps over their chunks, and every other call gathers them."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from array_api_compat import is_dask_array
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust import _config
from gpuclust._engine import backend as backends


def like_a_chunk(value: Any) -> Any:
    """For a Dask array, an empty array on the device of its chunks; anything else as it is."""
    return value._meta if is_dask_array(value) else value


def _backend_of(value: Any) -> backends.Backend:
    return backends.device_backend(like_a_chunk(value)) or backends.host_backend()


def gathered(value: Any, name: str) -> Any:
    """A Dask array in one piece, if it fits; anything else as it is."""
    if not is_dask_array(value):
        return value
    client, size = _config.current().client, value.size
    if math.isnan(size):
        sizes = value.map_blocks(_size_of, chunks=(1,) * value.ndim, meta=np.empty((0,) * value.ndim, np.int64))
        size = int(sizes.sum().compute(scheduler=client))
    n_bytes = size * value.dtype.itemsize
    what = f"{name} is a Dask array of {n_bytes / 2**30:,.1f} GiB. Gathering its chunks and joining them"
    way_out = "Fit on a sample of the rows; predict takes a Dask array of any size."
    _backend_of(value).require(2 * n_bytes, what, way_out)
    return value.compute(scheduler=client)


def _size_of(chunk: Any) -> np.ndarray:
    return np.full((1,) * chunk.ndim, math.prod(chunk.shape))


def over_chunks(predict: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Lets a ``predict`` method answer a Dask array with a lazy one, a chunk of labels for each chunk of rows."""

    @wraps(predict)
    def method(self: Any, X: Any) -> Any:
        if not is_dask_array(X):
            return predict(self, X)
        import dask

        check_is_fitted(self, "labels_")
        if X.ndim != (ndim := 2 if get_tags(self).input_tags.two_d_array else 3):
            raise ValueError(f"X must be {ndim}-D, with a row per item; got a Dask array of shape {X.shape}.")
        if X.ndim == 2:
            validate_data(self, X, reset=False, skip_check_array=True)
        model, others = copy.copy(self), range(1, X.ndim)  # a copy is on the host, and a later fit leaves it alone
        vars(model).pop("feature_names_in_", None)  # or every chunk would repeat the warning that it has none
        meta = _backend_of(X).np.empty(0, model.labels_.dtype)
        rows, once = X.rechunk(dict.fromkeys(others, -1)), dask.delayed(model, traverse=False)
        return rows.map_blocks(_predict_chunk, once, meta.dtype, drop_axis=others, meta=meta, token="predict")

    return method


def _predict_chunk(chunk: Any, model: Any, dtype: np.dtype) -> Any:
    if chunk.shape[0] == 0:
        return _backend_of(chunk).np.empty(0, dtype)
    with _config.config_context(client=None, n_threads=1, progress=False):  # Dask runs a chunk on each thread
        return model.predict(chunk).astype(dtype, copy=False)
