"""Items: rows and the metric between them, in the form that sweeps read.

``Items`` itself is dense rows under a compiled metric. Each other kind of input is a subclass, which overrides what it
does differently: ``MatrixItems`` in ``matrix.py``, ``CallableItems`` in ``blocks.py``, and ``SparseItems`` in
``sparse/items.py``.
"""

from __future__ import annotations

import bisect
import dataclasses
import math
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from gpuclust._engine.device.backend import Backend, Extent
from gpuclust._engine.device.caching import cached
from gpuclust._engine.device.costs import OTHER_METRIC_COST, pair_work
from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.vectors import distinct_rows
from gpuclust._engine.sweep import box_tree
from gpuclust._engine.sweep.contract import TREE_LEAF
from gpuclust._engine.sweep.metrics import APART_FROM_COPIES, BOXED, NORMS, Boolean, Metric

_Value = TypeVar("_Value")


def to_bits(value: Any, dtype: np.dtype) -> int:
    """Returns the bit pattern of a float. Non-negative floats sort as their patterns do."""
    return int(np.asarray(value, dtype).view(f"u{dtype.itemsize}"))


def from_bits(bits: int, dtype: np.dtype) -> Any:
    return np.asarray(bits, f"u{dtype.itemsize}").view(dtype)[()]


def tree_size_for(n: int) -> int:
    """Returns the number of rows under the root of a full box tree that has room for n."""
    return max(1 << (n - 1).bit_length(), TREE_LEAF)


@dataclasses.dataclass(frozen=True, eq=False)
class Items:
    """The metric gives a *raw* distance. The true distance is the raw one, or its root, times both ``factors``.

    There are two factors because the square of a rescaling need not be representable.
    """

    backend: Backend
    metric: Metric
    data: Array  # (n, d) in `dtype`, or int32 words for a Boolean metric
    dtype: np.dtype  # the working precision
    root: bool = False
    factors: tuple[float, float] = (1.0, 1.0)
    ceiling: float = math.inf  # no raw distance exceeds it

    # The kinds differ in what a pair costs, so a driver may ask which one it has when it picks a route.
    is_matrix: ClassVar[bool] = False
    is_callable: ClassVar[bool] = False
    is_sparse: ClassVar[bool] = False

    def __len__(self) -> int:
        return len(self.data)

    def __getstate__(self) -> dict[str, Any]:
        """Trees and codes stay behind, since a worker makes them sooner than it could be sent them."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def n_features(self) -> int:
        return self.data.shape[1]

    @property
    def is_norm(self) -> bool:
        return isinstance(self.metric, NORMS)

    @property
    def is_boxed(self) -> bool:
        """Whether a box around some rows bounds the distance to them, so that sweeps can prune."""
        return isinstance(self.metric, BOXED)

    @property
    def is_symmetric(self) -> bool:
        return True

    @property
    def farthest(self) -> float:
        """No distance exceeds it, before ``rescale``."""
        return math.sqrt(self.ceiling) if self.root else self.ceiling

    def seconds_for(self, n_pairs: int) -> float:
        """Estimates how long one thread, or the GPU, takes to sweep this many pairs without pruning."""
        effort = 1 if self.is_norm else OTHER_METRIC_COST
        return n_pairs * pair_work(self.n_features) * effort * self.backend.seconds_per_work

    def take(self, indices: Array) -> Self:
        self.backend.require_copy(len(indices) * self.n_features * self.data.itemsize)
        return dataclasses.replace(self, data=self.data.take(indices, axis=0))

    def widened(self) -> Self:
        """Returns the same items, measured in float64."""
        if self.dtype == np.float64:
            return self
        has_coordinates = self.data.dtype.kind == "f" and not self.is_callable  # A callable gets the rows as given.
        data = self.data.astype(np.float64) if has_coordinates else self.data
        return dataclasses.replace(self, data=data, dtype=np.dtype(np.float64))

    def transposed(self) -> Self:
        """Returns the same items, with every distance measured in the other direction."""
        return self

    def in_full(self) -> Self:
        """Returns the same items in their quickest form for sums, which may be symmetric only up to rounding."""
        return self

    def distinct(self) -> tuple[Array, Array] | None:
        """Returns the first of each set of interchangeable items, and each item's position among those.

        The result is None if no item repeats, or if this kind of input cannot tell.
        """
        if isinstance(self.metric, Boolean) and self.metric.formula in APART_FROM_COPIES:
            return None
        return distinct_rows(self.backend, self.data)

    def paired(self, first: Array, second: Array) -> Array:
        """Returns the raw distances from items ``first`` to items ``second``, which are int64 vectors."""
        if self.backend.is_gpu:
            from gpuclust._engine.sweep.cuda import paired as on_gpu

            return on_gpu.paired(self.backend, self.metric, self.data, first, second, self.dtype)
        from gpuclust._engine.sweep.cpu import paired as on_cpu

        return on_cpu.paired(self.metric, self.data, first, second, self.dtype)

    def distances_without_sweep(self, columns: Self) -> Array | None:
        """Returns the true distances to the columns, if this kind of input has a quicker way than a sweep."""
        return None

    def k_nearest_without_sweep(self, columns: Self, own: Array | None, k: int) -> tuple[Array, Array] | None:
        """Returns what a ``KNearest`` sweep would, if there is a quicker way. No row finds its ``own`` column."""
        return None

    @cached
    def tree(self) -> Tree:
        return Tree(self, *box_tree.spatial_order(self.backend, self.data, tree_size_for(len(self))))

    @property
    def extent(self) -> Extent:
        """Bounds on all of the data. They may be those of a larger table, which validation has already read."""
        return self.remember("_extent", lambda: self.backend.extent(self.data))

    def know_extent(self, extent: Extent) -> None:
        self.remember("_extent", lambda: extent)

    def remember(self, name: str, make: Callable[[], _Value]) -> _Value:
        """Returns what ``make`` derives from these items. It is worked out once, and kept under this name."""
        if name not in vars(self):
            vars(self)[name] = make()
        return vars(self)[name]

    def finish(self, raw: Any) -> Any:
        """Turns a raw distance, or an array of them, into the true one, with the bits that ``Distances`` gives."""
        return self.rescale(np.sqrt(raw) if self.root else raw)

    def rescale(self, values: Any) -> Any:
        """Turns a distance, or an array of them, from the engine's unit into the caller's."""
        for factor in self.factors:
            if factor != 1:
                values = values * factor
        return values

    def raw_radius(self, radius: float, *, inclusive: bool) -> float:
        """The largest raw value whose true distance is within the radius, compared in float64; -1 if there is none."""
        search = bisect.bisect_right if inclusive else bisect.bisect_left
        finite = range(to_bits(np.inf, self.dtype))
        with np.errstate(over="ignore", under="ignore"):
            count = search(finite, radius, key=lambda bits: float(self.finish(from_bits(bits, self.dtype))))
        return float(from_bits(count - 1, self.dtype)) if count else -1.0


class Tree:
    """Items in k-d order, and the box around the items under each node; see ``box_tree``.

    An ``order`` of None says that the items are in that order already.
    """

    def __init__(self, items: Items, order: Any, axes: Array) -> None:
        self.order = order
        self.axes = axes
        self.items = items if order is None else items.take(order)
        self.size = tree_size_for(len(items))
        self.boxes = box_tree.ranges(items.backend, self.items.data, self.size)
