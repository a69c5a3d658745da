"""scikit-learn's ``nan_euclidean``: the squared differences of the features that two rows share, scaled up to all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import NanEuclidean
from gpuclust._input import gaps
from gpuclust._input.arrays import Arrays
from gpuclust._input.columns import as_cells, column_names, has_masked_rows
from gpuclust._input.dense import Rows, choose_scale, dense_table, merged, scaled


def read(arrays: Arrays, X: Any, name: str) -> Rows:
    """Reads rows of numbers in which NaN, None, a null or a masked entry is a gap."""
    names = column_names(X)
    if has_masked_rows(X):
        X = as_cells(X)
    elif np.ma.is_masked(X):
        X = np.where(X.mask, np.nan, X.data)
    data = dense_table(arrays, X, name)
    return gaps.read_with_gaps(arrays.backend, data, name, names or range(data.shape[1]))


def build(backend: Backend, tables: Sequence[Array]) -> list[Items]:
    """Returns items in which a pair without a common feature is at 0."""
    native = backend.np
    dtype = np.result_type(*(table.dtype for table in tables))
    extent = merged([backend.extent(native.nan_to_num(table)) for table in tables])
    scale, dtype = choose_scale(extent, dtype)
    low, high, _ = gaps.observed_ranges(backend, tables)
    n_features = len(low)
    ceiling = n_features * float((high * scale - low * scale).max()) ** 2 * (1 + 1e-3)  # The margin is for rounding.
    metric = NanEuclidean(float(n_features), 0.0)
    return [
        Items(backend, metric, scaled(table, scale, dtype), dtype, True, (1 / scale, 1.0), ceiling) for table in tables
    ]


def means(backend: Backend, rows: Array, average: Callable[[Array], Array]) -> Array:
    """Averages each feature over the rows that have it. The mean of none is NaN."""
    native = backend.np
    shares = average((~native.isnan(rows)).astype(np.float64))
    return average(native.nan_to_num(rows)) / native.where(shares > 0, shares, np.nan)
