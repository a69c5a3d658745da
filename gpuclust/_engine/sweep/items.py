"""Items: rows and the metric between them, in the form that sweeps read."""

from __future__ import annotations

import bisect
import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend, Extent
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep import box_tree
from gpuclust._engine.sweep.contract import TREE_LEAF
from gpuclust._engine.sweep.metrics import BOXED, DIRECTED, NORMS, RECTANGLE, Blocks, Boolean, Lookup, Metric, Sparse


def to_bits(value: Any, dtype: np.dtype) -> int:
    """Non-negative floats sort as their bit patterns do."""
    return int(np.asarray(value, dtype).view(f"u{dtype.itemsize}"))


def from_bits(bits: int, dtype: np.dtype) -> Any:
    return np.asarray(bits, f"u{dtype.itemsize}").view(dtype)[()]


def tree_size_for(n: int) -> int:
    return max(1 << (n - 1).bit_length(), TREE_LEAF)


@dataclasses.dataclass(frozen=True, eq=False)
class Items:
    """The true distance is the raw one, or its root, times both ``factors``.

    There are two factors because the square of a rescaling need not be representable.
    """

    backend: Backend
    metric: Metric
    data: Array  # (n, d) in `dtype`; int32 words for Boolean, and (n, 1) int32 positions for Lookup and Sparse
    dtype: np.dtype
    root: bool = False
    factors: tuple[float, float] = (1.0, 1.0)
    ceiling: float = math.inf  # no raw distance exceeds it

    def __len__(self) -> int:
        return len(self.data)

    @property
    def n_features(self) -> int:
        return self.data.shape[1]

    @property
    def is_norm(self) -> bool:
        return isinstance(self.metric, NORMS)

    @property
    def is_boxed(self) -> bool:
        return isinstance(self.metric, BOXED)

    @property
    def is_symmetric(self) -> bool:
        return not (isinstance(self.metric, Lookup) and self.metric.layout in (RECTANGLE, DIRECTED))

    @property
    def farthest(self) -> float:
        """No distance exceeds it, before ``rescale``."""
        return math.sqrt(self.ceiling) if self.root else self.ceiling

    def take(self, indices: Array) -> Items:
        self.backend.require_copy(len(indices) * self.n_features * self.data.itemsize)
        return dataclasses.replace(self, data=self.data.take(indices, axis=0))

    def widened(self) -> Items:
        """The same items, measured in float64."""
        if self.dtype == np.float64:
            return self
        kept = isinstance(self.metric, Blocks | Boolean | Lookup | Sparse)
        data = self.data if kept else self.data.astype(np.float64)
        return dataclasses.replace(self, data=data, dtype=np.dtype(np.float64))

    @property
    def tree(self) -> Tree:
        return self.remember(
            "_tree", lambda: Tree(self, *box_tree.spatial_order(self.backend, self.data, tree_size_for(len(self))))
        )

    @property
    def extent(self) -> Extent:
        """It holds all of the data, and may be that of a larger table which validation has already read."""
        return self.remember("_extent", lambda: self.backend.extent(self.data))

    def know_extent(self, extent: Extent) -> None:
        self.remember("_extent", lambda: extent)

    def remember(self, name: str, make: Callable[[], Any]) -> Any:
        """What ``make`` derives from these items, worked out once.

        In Python 3.11 ``cached_property`` has one lock for all threads, which a fork can inherit.
        """
        if name not in vars(self):
            vars(self)[name] = make()
        return vars(self)[name]

    def finish(self, raw: Array) -> Array:
        """True distances from raw ones, native or NumPy, with the bits that the ``Distances`` reducer gives."""
        return self.rescale(np.sqrt(raw) if self.root else raw)

    def rescale(self, values: Array) -> Array:
        for factor in self.factors:
            values = values if factor == 1 else values * factor
        return values

    def raw_radius(self, radius: float, *, inclusive: bool) -> float:
        """The largest raw value whose true distance is within the radius, compared in float64; -1 if there is none."""
        search = bisect.bisect_right if inclusive else bisect.bisect_left
        finite = range(to_bits(np.inf, self.dtype))
        with np.errstate(over="ignore", under="ignore"):
            count = search(finite, radius, key=lambda bits: float(self.finish(from_bits(bits, self.dtype))))
        return float(from_bits(count - 1, self.dtype)) if count else -1.0

    def paired(self, first: Array, second: Array) -> Array:
        """The raw distances of listed pairs."""
        if isinstance(self.metric, Blocks):
            pairs = zip(self.data[first], self.data[second], strict=True)
            return self.backend.np.concatenate([self.metric.fill(a[None], b[None])[0] for a, b in pairs])
        if isinstance(self.metric, Sparse):
            from gpuclust._engine.sparse.table import steps_for

            first, second = self.data.take(first), self.data.take(second)
            return steps_for(self.backend).paired(self.metric, first, second, self.dtype).astype(self.dtype)
        if self.backend.is_gpu:
            from gpuclust._engine.sweep.cuda import paired as on_gpu

            return on_gpu.paired(self.backend, self.metric, self.data, first, second, self.dtype)
        from gpuclust._engine.sweep.cpu import paired as on_cpu

        return on_cpu.paired(self.metric, self.data, first, second, self.dtype)


class Tree:
    """Items in k-d order under an implicit binary tree of boxes: node 1 is the root, node i has 2i and 2i + 1."""

    def __init__(self, items: Items, order: Array, axes: Array) -> None:
        self.order, self.axes = order, axes
        self.items = items if order is None else items.take(order)
        self.size = tree_size_for(len(items))
        self.boxes = box_tree.ranges(items.backend, self.items.data, self.size)
