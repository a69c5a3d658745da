"""The steps of k-means on sparse rows, as kernel launches."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.cuda.launch import launch
from gpuclust._engine.device.structs import Array
from gpuclust._engine.kmeans.sparse_structs import Centres
from gpuclust._engine.sparse.table import DOUBT, Postings, Sparse

FLOAT64 = np.dtype(np.float64)


class CudaSparseCentreSteps:
    """The ``SparseCentreSteps`` of a GPU."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def keeping_threads(self) -> AbstractContextManager[None]:
        return nullcontext()

    def zeros(self, count: int) -> Array:
        return self.backend.np.zeros(count)

    def add_means(
        self, postings: Postings, groups: Array, weights: Array, totals: Array, centres: Centres, mode: int
    ) -> None:
        _launch("add_means", postings.n_features * centres.n_centres, postings, groups, weights, totals, centres, mode)

    def measure(self, centres: Centres, before: Array, shifts: Array) -> None:
        _launch("measure", centres.n_centres, centres, before, shifts)

    def assign(self, table: Sparse, rows: Array, centres: Centres, labels: Array, raw: Array, given: int) -> None:
        _launch("assign", len(rows), table, rows, len(rows), centres, labels, raw, given, DOUBT[FLOAT64])


def _launch(kernel: str, n_threads: int, *args: Any) -> None:
    launch("kmeans/sparse_centres.cu", kernel, n_threads, *args, T=FLOAT64, STORED=FLOAT64, OUT=FLOAT64)
