"""The steps on sparse rows as kernel launches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.cuda.launch import Runtime, launch
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sparse.table import DOUBT, Block, Postings, entries
from gpuclust._engine.sweep.cuda.tiling import WARP
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import Sparse

FLOAT64 = np.dtype(np.float64)
PANEL = 64


class CudaSparseSteps:
    def __init__(self, backend: Backend, runtime: Runtime) -> None:
        self.backend, self.runtime, self.np = backend, runtime, runtime.np

    def _launch(self, file: str, kernel: str, n_threads: int, *args: Any, out: np.dtype = FLOAT64) -> None:
        launch(self.runtime, (file,), kernel, n_threads, *args, T=FLOAT64, STORED=FLOAT64, OUT=out)

    def share(self, function: Callable[..., None], pieces: Sequence[tuple[Any, ...]]) -> None:
        for piece in pieces:
            function(*piece)

    def sizes(self, table: Sparse) -> Array:
        out = self.np.empty(len(table.bounds) - 1)
        self._launch("sparse/sparse.cu", "row_sizes", len(out), table, len(out), out)
        return out

    def fill(self, table: Sparse, block: Block) -> None:
        xp, n_panels = self.np, ceil_div(block.n_rows, PANEL)
        starts = xp.zeros(n_panels * PANEL + 1, np.int64)  # of each row's entries, were the rows laid end to end
        starts[1 : block.n_rows + 1] = table.bounds.take(block.rows + 1) - table.bounds.take(block.rows)
        starts = xp.cumsum(starts)
        edges = self.backend.to_host(starts[::PANEL])  # this wait also lets Ctrl-C in
        step = self.backend.block_length(4 * table.n_features + 8 * PANEL * int(np.diff(edges).max()))
        for first in range(0, n_panels, step):
            count = min(step, n_panels - first)
            slots = xp.zeros(count * table.n_features, np.int32)
            panels = xp.zeros((int(edges[first + count] - edges[first]) + 1) * PANEL)
            args, kind = (table, block, first, count, slots, panels), block.out.dtype
            for claimed in range(2):
                self._launch("sparse/sparse.cu", "spread", count * PANEL * WARP, *args, starts, claimed, out=kind)
            self._launch("sparse/sparse.cu", "fill", count * block.n_columns * WARP, *args, out=kind)

    def paired(self, table: Sparse, first: Array, second: Array, dtype: np.dtype) -> Array:
        out = self.np.empty(len(first))
        self._launch("sparse/sparse.cu", "paired", len(out), table, first, second, len(out), DOUBT[dtype], out)
        return out

    def postings(self, table: Sparse, rows: Array) -> Postings:
        xp, (owners, places) = self.np, entries(self.np, table, rows)
        features = table.features.take(places)
        order = xp.argsort(features, kind="stable")
        features = features.take(order)
        bounds = xp.searchsorted(features, xp.arange(table.n_features + 1, dtype=np.int32))
        return Postings(bounds, owners.take(order), features, table.values.take(places.take(order)), table.n_features)

    def squares(self, table: Sparse, rows: Array, columns: Array, postings: Postings) -> Array:
        across = self.np.empty((len(columns), len(rows)))
        self.fill(table, Block(rows, columns, across, len(rows), len(columns), DOUBT[FLOAT64]))
        return self.np.ascontiguousarray(across.T)

    def k_nearest(self, rows: Items, columns: Items, own: Array, k: int) -> None:
        return None
