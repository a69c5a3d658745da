"""NumPy in place of the machine code that CuPy ships or loads: Thrust's sorts, and a little of cuBLAS and cuSPARSE.

Each function has the parameters of the one that it replaces. Arrays arrive as addresses, which are the host's own.
"""

from __future__ import annotations

import ctypes
import math
import os
from functools import partial
from typing import Any

import numpy as np

from tests.support.simulated_gpu.native import LANES, counts

BLAS_TYPES = {0: np.float32, 1: np.float64}


def adapt(cupy: Any) -> None:
    """Finishes the simulated device, once CuPy is imported."""
    import cupyx.cusparse
    from cupy_backends.cuda.libs import cublas, cusparse

    cupy.cuda.thrust.sort = _sort
    cupy.cuda.thrust.argsort = _argsort
    cupy.cuda.thrust.lexsort = _lexsort

    cublas.create = _any_handle
    cublas.destroy = _do_nothing
    cublas.gemmEx = _multiply
    cublas.sgeam = partial(_transpose, np.float32)
    cublas.dgeam = partial(_transpose, np.float64)

    cusparse.create = cusparse.createMatDescr = _any_handle
    cusparse.destroy = cusparse.destroyMatDescr = cusparse.setStream = _do_nothing
    cusparse.getVersion = lambda handle: 12600
    cusparse.xcoo2csr = _rows_to_starts
    cusparse.xcsr2coo = _starts_to_rows
    cupyx.cusparse.denseToSparse = _dense_to_sparse
    cupyx.cusparse._needs_cupy_fallback = lambda dtype: True  # CuPy then uses kernels of its own for the rest

    if not os.environ.get("SIMULATED_GPU_POOL"):
        cupy.cuda.set_allocator(None)  # each array is then checked against its own bounds


def _any_handle() -> int:
    return 1


def _do_nothing(*arguments: Any) -> None:
    pass


def _view(address: int, dtype: Any, shape: Any) -> np.ndarray:
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = (ctypes.c_char * n_bytes).from_address(address) if n_bytes else b""
    return np.frombuffer(memory, dtype).reshape(shape)


# Thrust


def _count_sort(values: np.ndarray) -> None:
    """About what a radix sort costs: a launch for each byte of a key, each reading and writing all the keys."""
    counts.launches += values.itemsize + 2
    counts.sectors += 2 * values.itemsize * values.nbytes // 32
    counts.waits += 1


def _sort(dtype: Any, data: int, keys: int, shape: Any, descending: bool = False) -> None:
    if descending:
        raise NotImplementedError("the simulator lacks descending sorts")
    if (values := _view(data, dtype, shape)).size:
        values.sort(kind="stable")
        _count_sort(values)


def _argsort(dtype: Any, order: int, data: int, keys: int, shape: Any, descending: bool = False) -> None:
    if (values := _view(data, dtype, shape)).size:
        _view(order, np.intp, shape)[...] = values.argsort(kind="stable")
        _sort(dtype, data, keys, shape, descending)  # Thrust also leaves the data sorted


def _lexsort(dtype: Any, order: int, keys: int, n_keys: int, length: int) -> None:
    if (values := _view(keys, dtype, (n_keys, length))).size:
        _view(order, np.intp, (length,))[...] = np.lexsort(values)
        _count_sort(values)


# cuBLAS, whose matrices are in Fortran order


def _multiply(handle: int, transpose_a: int, transpose_b: int, m: int, n: int, k: int, *operands: int) -> None:
    alpha, a, type_code, stride_a, b, _, stride_b, beta, c, _, stride_c, *_ = operands
    dtype = BLAS_TYPES[type_code]

    def matrix(address: int, n_rows: int, n_columns: int, stride: int, transposed: int = 0) -> np.ndarray:
        if transposed:
            return matrix(address, n_columns, n_rows, stride).T
        return _view(address, dtype, (n_columns, stride))[:, :n_rows].T

    assert _view(alpha, dtype, ()) == 1 and _view(beta, dtype, ()) == 0
    matrix(c, m, n, stride_c)[...] = matrix(a, m, k, stride_a, transpose_a) @ matrix(b, k, n, stride_b, transpose_b)
    counts.launches += 1
    counts.instructions += m * n * k // LANES


def _transpose(dtype: Any, handle: int, transpose_a: int, transpose_b: int, m: int, n: int, *operands: int) -> None:
    """This is the one use that CuPy makes of ``geam``."""
    _, source, *_, target, _ = operands
    _view(target, dtype, (n, m))[...] = _view(source, dtype, (m, n)).T


# cuSPARSE


def _rows_to_starts(handle: int, rows: int, n_entries: int, n_rows: int, starts: int, base: int) -> None:
    found = np.searchsorted(_view(rows, np.int32, (n_entries,)), np.arange(n_rows + 1))
    _view(starts, np.int32, (n_rows + 1,))[...] = found


def _starts_to_rows(handle: int, starts: int, n_entries: int, n_rows: int, rows: int, base: int) -> None:
    if n_entries:
        lengths = np.diff(_view(starts, np.int32, (n_rows + 1,)))
        _view(rows, np.int32, (n_entries,))[...] = np.repeat(np.arange(n_rows), lengths)


def _dense_to_sparse(dense: Any, format: str) -> Any:
    import cupyx.scipy.sparse
    import scipy.sparse

    on_host = scipy.sparse.csr_matrix(dense.get()).asformat(format)
    return getattr(cupyx.scipy.sparse, f"{format}_matrix")(on_host)
