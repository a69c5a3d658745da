"""Linear-time steps that the array API lacks, written once for NumPy and CuPy."""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.indexing import scramble
from gpuclust._engine.device.structs import Array


def sort_by_group(backend: Backend, groups: Array, n_groups: int) -> tuple[Array, np.ndarray]:
    """A stable order by group, and on the host where each group starts in it."""
    narrow = groups.astype(np.min_scalar_type(n_groups))  # Short keys make it a quick radix sort.
    order = backend.np.argsort(narrow, kind="stable")
    starts = backend.np.searchsorted(narrow[order], backend.np.arange(n_groups + 1, dtype=narrow.dtype))
    return order, backend.to_host(starts)


def encode(backend: Backend, values: Array) -> tuple[Array, Array]:
    """The distinct values of a numeric vector, sorted, and each entry's int64 position among them."""
    native = backend.np
    if values.dtype.kind in "iu":
        low, high = int(values.min()), int(values.max())
        if high - low <= 4 * len(values) and high < 2**63:  # A table of this size beats a sort.
            offsets = values.astype(np.int64, copy=False) - low
            used = native.zeros(high - low + 1, bool)
            used[offsets] = True
            distinct = native.flatnonzero(used)
            return distinct + low, offsets if len(distinct) == len(used) else (native.cumsum(used) - 1)[offsets]
    distinct, codes = native.unique(values, return_inverse=True)
    return distinct, codes.astype(np.int64, copy=False)


def group_minima(backend: Backend, values: Array, groups: Array, n_groups: int) -> Array:
    """Returns each group's lowest value, or inf. The values are contiguous float64.

    It compares bit patterns, since CuPy's ``minimum.at`` rounds floats to float32.
    """
    native = backend.np
    sign = np.uint64(2**63)
    bits = values.view(np.uint64)
    lowest = native.full(n_groups, np.float64(np.inf).view(np.uint64) | sign, np.uint64)
    native.minimum.at(lowest, groups, native.where(bits >= sign, ~bits, bits | sign))
    return native.where(lowest >= sign, lowest ^ sign, ~lowest).view(np.float64)


def distinct_rows(backend: Backend, data: Array) -> tuple[Array, Array] | None:
    """The first copy of each distinct row, rising, and each row's position among those; None if all rows differ."""
    if backend.is_gpu:
        from gpuclust._engine.device.cuda.copies import may_have_copies

        if not may_have_copies(backend, data):
            return None
    native = backend.np
    n, d = data.shape
    salts = scramble(native.arange(1, d + 1, dtype=np.uint64))[:, None]
    step = backend.block_length(16 * d)

    def hash_block(begin: int) -> Array:
        block = native.ascontiguousarray(data[begin : begin + step].T) + 0  # Adding 0 turns -0.0 into 0.0.
        words = scramble(block.view(f"u{data.itemsize}") + salts)
        return (words ^ (words >> np.uint64(29))).sum(axis=0)

    hashes = native.concatenate(backend.map(hash_block, range(0, n, step)))
    ranked = native.sort(hashes)
    if not bool((ranked[1:] == ranked[:-1]).any()):
        return None
    # Only equal neighbours are merged, so a collision of hashes can at worst leave two copies apart.
    order = native.argsort(hashes, kind="stable")
    rows = data.take(order, axis=0)
    fresh = native.concatenate([native.ones(1, bool), (rows[1:] != rows[:-1]).any(axis=1)])
    first_copy = native.empty(n, np.int64)
    first_copy[order] = order[fresh][native.cumsum(fresh) - 1]
    return encode(backend, first_copy)
