"""The steps of k-means on dense rows, as kernel launches. The constants come from register counts, not from a card."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.costs import pair_work
from gpuclust._engine.device.cuda.launch import WARP, prepared
from gpuclust._engine.device.cuda.pacing import SLOW_ARITHMETIC, paced_launches
from gpuclust._engine.device.structs import Array
from gpuclust._engine.kmeans.structs import Groups, Lloyd, Seeding, products_pay
from gpuclust._engine.sweep.cuda.quantize import CudaQuantizer
from gpuclust._engine.sweep.dot_product_bounds import QuantizedTable

Launch = Callable[..., None]

QUEUED_WORK = 2**39
"""The most work between two waits for the device, so that Ctrl-C is heard. A T4 is specified to need 0.3 s for it."""
TOTALS_WITHOUT_QUEUES = 2**15
"""With about this many totals in all copies, atomic additions seldom wait for each other."""


class Tile(NamedTuple):
    """What one thread measures at a time."""

    n_rows: int
    n_centres: int
    rows_in_registers: bool


def tile_for(row_bytes: int) -> Tile:
    if row_bytes <= 32:
        return Tile(4, 1, True)
    if row_bytes <= 128:
        return Tile(2, 1, True)
    return Tile(2, 8, False)


class CudaSteps:
    """The ``Steps`` of a GPU."""

    seeding_tasks = 2048
    batch_length = 12

    def __init__(self, backend: Backend, data: Array) -> None:
        self.backend = backend
        self.data = data
        self.totals_width = data.shape[1] + 1
        self.dtype = data.dtype
        self.n_features = data.shape[1]
        tile = tile_for(self.n_features * self.dtype.itemsize)
        self.group_size = WARP * tile.n_rows
        self._macros = {"R": tile.n_rows, "C": tile.n_centres, "D": self.n_features if tile.rows_in_registers else 0}
        self._pair_work = pair_work(self.n_features) * (1 if self.dtype.itemsize == 4 else SLOW_ARITHMETIC)
        self._quantized: QuantizedTable | None = None

    def _kernel(self, file: str, name: str, n_threads: int, *args: Any, **macros: Any) -> Launch:
        return prepared(f"kmeans/{file}", name, n_threads, *args, T=self.dtype, **self._macros | macros)

    def empty(self, count: int) -> Array:
        return self.backend.np.empty(count, self.dtype)

    def pruning_pays(self, n_rows: int, n_clusters: int) -> bool:
        work = n_rows * n_clusters * pair_work(self.n_features) * (1 if self.dtype.itemsize == 4 else 8)
        return n_clusters >= 48 and n_rows >= 2**14 and work >= 5e8

    def n_copies(self, n_rows: int, n_clusters: int, n_words: int) -> int:
        """Returns a power of two. Few totals would queue the atomic additions, and many copies slow the averaging."""
        wanted = max(TOTALS_WITHOUT_QUEUES // (n_clusters * (self.n_features + 1)), 1)
        return min(2 ** (wanted.bit_length() - 1), WARP)

    def pack(self, order: Array, bounds: Array, groups: Groups) -> None:
        self._kernel("groups.cuh", "pack_groups", groups.n_groups * WARP, self.data, order, bounds, groups)()

    def label(self, state: Lloyd, packed: Callable[[], Groups]) -> None:
        with self.batch(packed(), state, 1) as start_round:
            start_round(0)

    @contextmanager
    def batch(self, groups: Groups, state: Lloyd, count: int) -> Iterator[Callable[[int], bool]]:
        round_work = groups.n_groups * self.group_size * state.n_clusters * self._pair_work
        is_long = count * round_work > QUEUED_WORK
        key = "k-means", self.dtype, self.n_features
        assign, quantize_centres = self._assignment(groups, state)
        average = self._average(state) if state.n_words else None

        def start_round(number: int) -> bool:
            if quantize_centres:
                quantize_centres()
            if is_long:
                for first, end in paced_launches(self.backend, key, groups.n_groups, round_work):
                    assign(first, end, number)
                self.backend.synchronize()
            else:
                assign(0, groups.n_groups, number)
            if average:
                average(number)
            return True  # The kernels themselves skip the rounds after the last.

        yield start_round

    def _assignment(self, groups: Groups, state: Lloyd) -> tuple[Launch, Launch | None]:
        """Returns the launch that assigns some groups, and any launch that must come first in each round."""
        n_threads = groups.n_groups * WARP  # The warps beyond a launch's range of groups return at once.
        args = groups, state, 0, 0, 0  # Each launch replaces the zeros by its range of groups and its round.
        if not (self.backend.has_tensor_cores and products_pay(groups, state)):
            fits_72_registers = self.dtype.itemsize == 4 and self.n_features <= 16
            return self._kernel("lloyd.cu", "assign", n_threads, *args, BLOCKS=7 if fits_72_registers else 1), None
        quantizer = CudaQuantizer(self.backend)
        if self._quantized is None:
            self._quantized = QuantizedTable(quantizer, self.data)
        centres, quantize_centres = quantizer.encoder(state.centres, self._quantized.quantization)
        products = self._quantized.products(self._quantized.codes, centres)
        macros = {"C": WARP, "D": 0, "STORED": self.dtype, "BLOCKS": 2}
        return self._kernel("wide_lloyd.cu", "assign_wide", n_threads, products, *args, **macros), quantize_centres

    def _average(self, state: Lloyd) -> Launch:
        return self._kernel("lloyd.cu", "average", state.centres.size, state, self.n_features, 0)

    def relabel(self, groups: Groups, state: Lloyd, slots: Array, labels: Array) -> None:
        self._kernel("lloyd.cu", "relabel", len(slots), groups, state, slots, labels, len(slots))()
        self._average(state)()

    @contextmanager
    def seeding(self, groups: Groups, state: Seeding) -> Iterator[Callable[[int], None]]:
        # With a known number of features (D), the compiler would hold all the trials in registers, and spill.
        price = self._kernel("seeding.cu", "price_trials", state.n_tasks * WARP, groups, state, 0, C=8, D=0)
        choose = self._kernel("seeding.cu", "choose_seed", state.n_trials * WARP, groups, state, 0)
        steps_per_wait = max(QUEUED_WORK // (4 * groups.n_rows * state.n_trials * self._pair_work), 1)

        def choose_seed(step: int) -> None:
            price(step)
            choose(step)
            if (step + 1) % steps_per_wait == 0:
                self.backend.synchronize()

        yield choose_seed
