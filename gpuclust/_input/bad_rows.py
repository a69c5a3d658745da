"""Rows that hold NaN or inf, for a method that labels them in place of refusing the table."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._input.arrays import Arrays, on_host
from gpuclust._input.devices import is_sparse

# These are the labels that scikit-learn's HDBSCAN gives such rows.
INFINITE = -2
MISSING = -3
UNCLUSTERED = (-1, INFINITE, MISSING)


def mend_bad_rows(arrays: Arrays, X: Any) -> tuple[Any, np.ndarray]:
    """Returns a finite copy of X, and on the host 0, ``INFINITE`` or ``MISSING`` for each row.

    A bad dense row becomes a copy of a good one, which suits every metric and changes no column's range.
    """
    if is_sparse(X):
        return _mend_sparse(X)
    backend = arrays.backend
    native = backend.np
    data = arrays.native(X, "X")
    has_nan, has_inf = native.isnan(data).any(axis=1), native.isinf(data).any(axis=1)
    is_bad = has_nan | has_inf
    stand_in = native.ones_like(data[0]) if bool(is_bad.all()) else data[int(is_bad.argmin())]
    mended = native.where(is_bad[:, None], stand_in, data)
    return backend.leave(mended), _codes(backend.to_host(has_nan), backend.to_host(has_inf))


def _mend_sparse(X: Any) -> tuple[Any, np.ndarray]:
    rows = on_host(X).tocsr(copy=True)
    owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    has_nan = np.bincount(owners[np.isnan(rows.data)], minlength=rows.shape[0]) > 0
    has_inf = np.bincount(owners[np.isinf(rows.data)], minlength=rows.shape[0]) > 0
    rows.data[~np.isfinite(rows.data)] = 0
    return rows, _codes(has_nan, has_inf)


def _codes(has_nan: np.ndarray, has_inf: np.ndarray) -> np.ndarray:
    return np.select([has_nan, has_inf], [MISSING, INFINITE], 0).astype(np.int64)
