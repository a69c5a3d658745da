"""Linear-time steps that the array API lacks, written once for NumPy and CuPy."""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.indexing import scramble
from gpuclust._engine.device.structs import Array


def sort_by_group(backend: Backend, groups: Array, n_groups: int) -> tuple[Array, np.ndarray]:
    """A stable order by group, and on the host where each group starts in it."""
    narrow = groups.astype(np.min_scalar_type(n_groups))  # short keys make it a quick radix sort
    order = backend.np.argsort(narrow, kind="stable")
    starts = backend.np.searchsorted(narrow[order], backend.np.arange(n_groups + 1, dtype=narrow.dtype))
    return order, backend.to_host(starts)


def encode(backend: Backend, values: Array) -> tuple[Array, Array]:
    """The distinct values of a numeric vector, sorted, and each entry's int64 position among them."""
    xp = backend.np
    if values.dtype.kind in "iu":
        low, high = int(values.min()), int(values.max())
        if high - low <= 4 * len(values) and high < 2**63:  # a table beats a sort
            offsets = values.astype(np.int64, copy=False) - low
            used = xp.zeros(high - low + 1, bool)
            used[offsets] = True
            distinct = xp.flatnonzero(used)
            return distinct + low, offsets if len(distinct) == len(used) else (xp.cumsum(used) - 1)[offsets]
    distinct, codes = xp.unique(values, return_inverse=True)
    return distinct, codes.astype(np.int64, copy=False)


def group_minima(backend: Backend, values: Array, groups: Array, n_groups: int) -> Array:
    """Of contiguous float64 values, or inf. By bit pattern, since CuPy's ``minimum.at`` rounds floats to float32."""
    xp, sign = backend.np, np.uint64(2**63)
    bits = values.view(np.uint64)
    lowest = xp.full(n_groups, np.float64(np.inf).view(np.uint64) | sign, np.uint64)
    xp.minimum.at(lowest, groups, xp.where(bits >= sign, ~bits, bits | sign))
    return xp.where(lowest >= sign, lowest ^ sign, ~lowest).view(np.float64)


def distinct_rows(backend: Backend, data: Array) -> tuple[Array, Array] | None:
    """The first copy of each distinct row, rising, and each row's position among those; None if all rows differ."""
    if backend.is_gpu:
        from gpuclust._engine.device.cuda.copies import may_have_copies

        if not may_have_copies(backend, data):
            return None
    xp, (n, d) = backend.np, data.shape
    salts = scramble(xp.arange(1, d + 1, dtype=np.uint64))[:, None]
    step = backend.block_length(16 * d)

    def hash_block(begin: int) -> Array:
        block = xp.ascontiguousarray(data[begin : begin + step].T) + 0  # which turns -0.0 into 0.0
        words = scramble(block.view(f"u{data.itemsize}") + salts)
        return (words ^ (words >> np.uint64(29))).sum(axis=0)

    hashes = xp.concatenate(backend.map(hash_block, range(0, n, step)))
    ranked = xp.sort(hashes)
    if not bool((ranked[1:] == ranked[:-1]).any()):
        return None
    # Only equal neighbours are merged, so a collision of hashes can at worst leave two copies apart.
    order = xp.argsort(hashes, kind="stable")
    rows = data.take(order, axis=0)
    fresh = xp.concatenate([xp.ones(1, bool), (rows[1:] != rows[:-1]).any(axis=1)])
    first_copy = xp.empty(n, np.int64)
    first_copy[order] = order[fresh][xp.cumsum(fresh) - 1]
    return encode(backend, first_copy)
