"""The steps of k-means as kernel launches."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from gpuclust import _progress
from gpuclust._engine.device.cuda.launch import Runtime, prepared
from gpuclust._engine.device.structs import Array
from gpuclust._engine.kmeans.driver import Groups, Lloyd, Seeding, products_pay
from gpuclust._engine.sweep.cuda.quantize import CudaCoder
from gpuclust._engine.sweep.cuda.tiling import WARP
from gpuclust._engine.sweep.dot_product_bounds import Coded

Launch = Callable[..., None]

QUEUED_WORK = 2**42
"""Pairs times (features + 4) in float32 between two waits for the device, so that Ctrl-C is heard."""
FEWEST_GROUPS = 2**12
"""In one launch of a longer round: enough to fill the card."""
TRIAL_TILE = {"C": 8, "D": 0}
"""With a known feature count the compiler would hold all of the trials in registers, and spill."""


def shape(row_bytes: int) -> tuple[int, int, bool]:
    """Rows per thread, centres per tile, and whether the rows stay in registers."""
    return (4, 1, True) if row_bytes <= 32 else (2, 1, True) if row_bytes <= 128 else (2, 8, False)


class CudaSteps:
    seeding_tasks = 2048
    reached = 0
    batch = 12

    def __init__(self, runtime: Runtime, data: Array) -> None:
        dtype, n_features = data.dtype, data.shape[1]
        self.runtime, self.data, self.dtype, self.n_features = runtime, data, dtype, n_features
        per_lane, tile, resident = shape(n_features * dtype.itemsize)
        self.group_size = WARP * per_lane
        self._settings = {"R": per_lane, "C": tile, "D": n_features if resident else 0}
        self._pair_work = (n_features + 4) * (1 if dtype.itemsize == 4 else 8)

    def _kernel(self, file: str, name: str, n_threads: int, *args: Any, **settings: Any) -> Launch:
        return prepared(self.runtime, (file,), name, n_threads, *args, T=self.dtype, **self._settings | settings)

    def empty(self, count: int) -> Array:
        return self.runtime.np.empty(count, self.dtype)

    def pruning_pays(self, n_rows: int, n_clusters: int) -> bool:
        return n_clusters >= 48 and n_rows >= 2**14 and n_rows * n_clusters * self._pair_work >= 5e8

    def n_copies(self, n_rows: int, n_clusters: int, n_words: int) -> int:
        """Few totals would queue the atomic additions; many copies slow the averaging."""
        return min(1 << (2**15 // (n_clusters * (self.n_features + 1)) | 1).bit_length() - 1, WARP)

    def pack(self, order: Array, bounds: Array, groups: Groups) -> None:
        self._kernel("kmeans/centres.cuh", "pack_groups", groups.n_groups * WARP, self.data, order, bounds, groups)()

    def _average(self, state: Lloyd) -> Launch:
        return self._kernel("kmeans/lloyd.cu", "average", state.centres.size, state, self.n_features, 0)

    @cached_property
    def _coded(self) -> Coded:
        return Coded(CudaCoder(self.runtime), self.data)

    def _assignment(self, groups: Groups, state: Lloyd, n_threads: int) -> tuple[Launch, Launch | None]:
        """The launch that assigns some groups, and any that must come first whenever the centres have moved."""
        args = groups, state, 0, 0, 0
        if self.runtime.has_tensor_cores and products_pay(groups, state):
            centres, recode = CudaCoder(self.runtime).encoder(state.centres, self._coded.coding)
            products = self._coded.products(self._coded.codes, centres)
            tile = {"C": WARP, "D": 0, "STORED": self.dtype, "BLOCKS": 2}
            return self._kernel("kmeans/wide_lloyd.cu", "assign_wide", n_threads, products, *args, **tile), recode
        blocks = 7 if self.dtype.itemsize == 4 and self.n_features <= 16 else 1  # these fit 72 registers: more warps
        return self._kernel("kmeans/lloyd.cu", "assign", n_threads, *args, BLOCKS=blocks), None

    def label(self, state: Lloyd, grouped: Callable[[], Groups]) -> None:
        self.rounds(grouped(), state, 1)

    def rounds(self, groups: Groups, state: Lloyd, count: int) -> None:
        piece = max(QUEUED_WORK // (self.group_size * state.n_clusters * self._pair_work), FEWEST_GROUPS)
        n_threads = min(piece, groups.n_groups) * WARP
        assign, recode = self._assignment(groups, state, n_threads)
        average = self._average(state) if state.n_words else None
        for number in range(count):
            self.reached = number
            if recode:
                recode()
            for first in range(0, groups.n_groups, piece):
                assign(first, min(first + piece, groups.n_groups), number)
                if count * groups.n_groups > piece:
                    self.runtime.synchronize()
            if average:
                average(number)
        self.reached = 0

    def relabel(self, groups: Groups, state: Lloyd, slots: Array, labels: Array) -> None:
        self._kernel("kmeans/lloyd.cu", "relabel", len(slots), groups, state, slots, labels, len(slots))()
        self._average(state)()

    def seed(self, groups: Groups, state: Seeding, n_seeds: int) -> None:
        price = self._kernel("kmeans/seeding.cu", "price_trials", state.n_tasks * WARP, groups, state, 0, **TRIAL_TILE)
        choose = self._kernel("kmeans/seeding.cu", "choose_seed", state.n_trials * WARP, groups, state, 0)
        queue = max(QUEUED_WORK // (4 * groups.n_rows * state.n_trials * self._pair_work), 1)
        for step in _progress.each(range(n_seeds), "seeds"):
            price(step)
            choose(step)
            if (step + 1) % queue == 0:
                self.runtime.synchronize()
