"""NumPy in place of the machine code that CuPy ships or loads: Thrust's sorts, cuBLAS's product, cuSPARSE's conversions."""

from __future__ import annotations

import ctypes
import math
import os
from functools import partial
from typing import Any

import numpy as np

from tests.support.simulated_gpu.native import counts


def _view(pointer: int, dtype: Any, shape: Any) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(pointer) if size else b"", dtype).reshape(shape)


def _count_sort(values: np.ndarray) -> None:
    """About what a radix sort costs: a launch for each byte of a key, each reading and writing all of them."""
    counts.launches += values.itemsize + 2
    counts.sectors += 2 * values.itemsize * values.nbytes // 32
    counts.waits += 1


def sort(dtype: Any, data: int, keys: int, shape: Any, descending: bool = False) -> None:
    if descending:
        raise NotImplementedError("the simulator lacks descending sorts")
    if (values := _view(data, dtype, shape)).size:
        values.sort(kind="stable")
        _count_sort(values)


def argsort(dtype: Any, order: int, data: int, keys: int, shape: Any, descending: bool = False) -> None:
    if (values := _view(data, dtype, shape)).size:
        _view(order, np.intp, shape)[...] = values.argsort(kind="stable")
        sort(dtype, data, keys, shape, descending)  # as Thrust does


def lexsort(dtype: Any, order: int, keys: int, k: int, n: int) -> None:
    if (values := _view(keys, dtype, (k, n))).size:
        _view(order, np.intp, (n,))[...] = np.lexsort(values)
        _count_sort(values)


def gemm(handle: int, turn_a: int, turn_b: int, m: int, n: int, k: int, alpha: int, *rest: int) -> None:
    a, kind, lead_a, b, _, lead_b, beta, c, _, lead_c = rest[:10]
    dtype = {0: np.float32, 1: np.float64}[kind]

    def matrix(pointer: int, rows: int, columns: int, lead: int, turned: int) -> np.ndarray:
        return (
            matrix(pointer, columns, rows, lead, 0).T if turned else _view(pointer, dtype, (columns, lead))[:, :rows].T
        )

    assert _view(alpha, dtype, ()) == 1 and _view(beta, dtype, ()) == 0
    matrix(c, m, n, lead_c, 0)[...] = matrix(a, m, k, lead_a, turn_a) @ matrix(b, k, n, lead_b, turn_b)
    counts.launches += 1
    counts.instructions += m * n * k // 32


def transpose(
    dtype: Any, handle: int, turn_a: int, turn_b: int, m: int, n: int, alpha: int, a: int, *rest: int
) -> None:
    """The one use that CuPy makes of geam."""
    _view(rest[-2], dtype, (n, m))[...] = _view(a, dtype, (m, n)).T


def rows_to_starts(handle: int, rows: int, n_entries: int, n_rows: int, starts: int, base: int) -> None:
    _view(starts, np.int32, (n_rows + 1,))[...] = np.searchsorted(
        _view(rows, np.int32, (n_entries,)), np.arange(n_rows + 1)
    )


def starts_to_rows(handle: int, starts: int, n_entries: int, n_rows: int, rows: int, base: int) -> None:
    if n_entries:
        _view(rows, np.int32, (n_entries,))[...] = np.repeat(
            np.arange(n_rows), np.diff(_view(starts, np.int32, (n_rows + 1,)))
        )


def dense_to_sparse(dense: Any, format: str) -> Any:
    import cupyx.scipy.sparse
    import scipy.sparse

    return getattr(cupyx.scipy.sparse, f"{format}_matrix")(scipy.sparse.csr_matrix(dense.get()).asformat(format))


def adapt(cupy: Any) -> None:
    """Finishes `install`, once CuPy is imported."""
    import cupyx.cusparse
    from cupy_backends.cuda.libs import cublas, cusparse

    cusparse.create = cusparse.createMatDescr = lambda: 1
    cusparse.destroy = cusparse.destroyMatDescr = cusparse.setStream = lambda *arguments: None
    cusparse.getVersion, cusparse.xcoo2csr, cusparse.xcsr2coo = lambda handle: 12600, rows_to_starts, starts_to_rows
    cupyx.cusparse.denseToSparse, cupyx.cusparse._needs_cupy_fallback = dense_to_sparse, lambda dtype: True
    cublas.create, cublas.destroy, cublas.gemmEx = lambda: 1, lambda handle: None, gemm
    cublas.sgeam, cublas.dgeam = partial(transpose, np.float32), partial(transpose, np.float64)
    cupy.cuda.thrust.sort, cupy.cuda.thrust.argsort, cupy.cuda.thrust.lexsort = sort, argsort, lexsort
    if not os.environ.get("SIMULATED_GPU_POOL"):
        cupy.cuda.set_allocator(None)  # each array is then checked against its own bounds
