"""The steps on sparse rows as kernel launches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.cuda.launch import WARP, launch
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sparse.table import DOUBT, Block, NeighborSearch, Postings, Sparse, entries

FLOAT64 = np.dtype(np.float64)
PANEL = 64
"""A panel has this many rows, two for each thread of a warp."""


def _launch(kernel: str, n_threads: int, *args: Any, out: np.dtype = FLOAT64) -> None:
    launch("sparse/sparse.cu", kernel, n_threads, *args, T=FLOAT64, STORED=FLOAT64, OUT=out)


class CudaSparseSteps:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.np = backend.np

    def share(self, function: Callable[..., None], pieces: Sequence[tuple[Any, ...]]) -> None:
        for piece in pieces:
            function(*piece)

    def sizes(self, table: Sparse) -> Array:
        out = self.np.empty(len(table.bounds) - 1)
        _launch("row_sizes", len(out), table, len(out), out)
        return out

    def fill(self, table: Sparse, block: Block) -> None:
        n_panels = ceil_div(block.n_rows, PANEL)
        # Where each row's entries would start if the rows were laid end to end.
        starts = self.np.zeros(n_panels * PANEL + 1, np.int64)
        starts[1 : block.n_rows + 1] = table.bounds.take(block.rows + 1) - table.bounds.take(block.rows)
        starts = self.np.cumsum(starts)
        panel_starts = self.backend.to_host(starts[::PANEL])  # This wait also lets Ctrl-C in.
        step = self.backend.block_length(4 * table.n_features + 8 * PANEL * int(np.diff(panel_starts).max()))
        for first in range(0, n_panels, step):
            count = min(step, n_panels - first)
            n_entries = int(panel_starts[first + count] - panel_starts[first])
            slots = self.np.zeros(count * table.n_features, np.int32)
            panels = self.np.zeros((n_entries + 1) * PANEL)
            args = table, block, first, count, slots, panels
            for claimed in (0, 1):
                _launch("load_panels", count * PANEL * WARP, *args, starts, claimed, out=block.out.dtype)
            _launch("fill", count * block.n_columns * WARP, *args, out=block.out.dtype)

    def paired(self, table: Sparse, first: Array, second: Array, dtype: np.dtype) -> Array:
        out = self.np.empty(len(first))
        _launch("paired", len(out), table, first, second, len(out), DOUBT[dtype], out)
        return out

    def postings(self, table: Sparse, rows: Array) -> Postings:
        owners, places = entries(self.np, table, rows)
        features = table.features.take(places)
        order = self.np.argsort(features, kind="stable")
        features = features.take(order)
        bounds = self.np.searchsorted(features, self.np.arange(table.n_features + 1, dtype=np.int32))
        return Postings(bounds, owners.take(order), features, table.values.take(places.take(order)), table.n_features)

    def squares(self, table: Sparse, rows: Array, columns: Array, postings: Postings) -> Array:
        across = self.np.empty((len(columns), len(rows)))
        self.fill(table, Block(rows, columns, across, len(rows), len(columns), DOUBT[FLOAT64]))
        return self.np.ascontiguousarray(across.T)

    def k_nearest(self, table: Sparse, search: NeighborSearch) -> None:
        """Lists have uneven lengths, which suits a GPU badly, so it always sweeps."""
        return None
