"""The KL divergence between the smoothed frequencies of discrete values, as one sparse product.

Smoothing gives every value the floor u = smoothing / M. With a = (1 - smoothing) p and l = ln(1 + a / u), both 0 for
the values that an object lacks,

    KL(i || j) = sum (u + a_i)(l_i - l_j) = sum a_i l_i + u (sum l_i - sum l_j) - a_i . l_j

So M is all that the other objects contribute, and a value that was not counted in M needs no special case.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device import vectors
from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.uncertain.compiled import compiled_for
from gpuclust._engine.uncertain.samples import Samples, owners_of, totals
from gpuclust._engine.uncertain.structs import SparseProduct, SparseRows

COMMON = 8
"""A value gets a dense row if one in this many columns has it, so the table is at most this many times the entries."""
DOUBLES_PER_CACHE_LINE = 8
ROUNDING = 2.0**-46
"""A divergence below this share of the terms that cancel is 0, so that equal objects lie at exactly 0."""


class Frequencies(NamedTuple):
    """An entry for each value that an object has, by object and then by value."""

    owners: Array
    codes: Array
    shares: Array  # a
    logs: Array  # l
    own: Array  # For each object, sum a l.
    floors: Array  # For each object, u sum l.


class _ByValue(NamedTuple):
    """The entries of the column objects by value: common values in a dense table, and rare ones in lists."""

    keys: Array  # For each code its row, counting those of the table first; or -1 if no column has it.
    table: Array
    n_slots: int
    stride: int
    lists: SparseRows


def number_values(backend: Backend, values: Array) -> tuple[Array, int]:
    """Returns each sample's rank among the distinct ones, and their count."""
    codes = backend.np.zeros(len(values), np.int64)
    n_codes = 1
    for feature in range(values.shape[1]):
        distinct, ranks = _ranks(backend, backend.np.ascontiguousarray(values[:, feature]))
        if n_codes * len(distinct) >= 2**62:
            used, codes = vectors.encode(backend, codes)
            n_codes = len(used)
        codes = codes * len(distinct) + ranks
        n_codes *= len(distinct)
    used, codes = vectors.encode(backend, codes)
    return codes, len(used)


def _ranks(backend: Backend, values: Array) -> tuple[Array, Array]:
    """Small whole numbers, which most codes are, need no sort."""
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int32)
    return vectors.encode(backend, whole if bool((whole.astype(values.dtype) == values).all()) else values)


def count_values(
    backend: Backend, samples: Samples, codes: Array, n_codes: int, smoothing: float, n_values: int
) -> Frequencies:
    """``codes`` number the samples from 0 to below ``n_codes``, and ``n_values`` is M."""
    native = backend.np
    pairs, entries = vectors.encode(backend, owners_of(backend, samples.bounds) * n_codes + codes)
    owners = pairs // n_codes
    shares = (1 - smoothing) * totals(backend, samples.weights, entries, len(pairs))
    floor = smoothing / n_values
    if floor > 1e-300:
        logs = native.log1p(shares / floor)
    else:  # The quotient would overflow.
        logs = native.log(shares) + (math.log(n_values) - math.log(smoothing))
    own = totals(backend, shares * logs, owners, samples.n_objects)
    floors = floor * totals(backend, logs, owners, samples.n_objects)
    return Frequencies(owners, pairs - owners * n_codes, shares, logs, own, floors)


def fill_divergences(
    backend: Backend, rows: Frequencies, columns: Frequencies, n_codes: int, out: Array, *, reverse: bool = False
) -> None:
    """Fills ``out`` with KL(row || column), or if ``reverse`` KL(column || row).

    The columns alone decide the order of the sums, so a row's result does not depend on the other rows.
    """
    native = backend.np
    n, m = out.shape
    right = _by_value(backend, columns, columns.shares if reverse else columns.logs, n_codes)
    keys = right.keys.take(rows.codes)
    shared = native.flatnonzero(keys >= 0)
    bounds = native.searchsorted(rows.owners.take(shared), native.arange(n + 1))
    left = SparseRows(bounds, keys.take(shared), (rows.logs if reverse else rows.shares).take(shared))
    most_products = m * min(int(native.diff(bounds).max()), right.n_slots)
    step = backend.block_length(8 * m + most_products // 32)  # The second term bounds the time of a block.

    def fill(first: int) -> None:
        block = slice(first, min(first + step, n))
        cross = out[block] if out.dtype == np.float64 else native.empty((block.stop - first, m))
        product = SparseProduct(first, len(cross), right.table, right.n_slots, right.stride, m, cross)
        compiled_for(backend).sparse_product(backend, left, right.lists, product)
        if reverse:
            whole = columns.own + columns.floors
            cross += rows.floors[block, None]
        else:
            whole = (rows.own[block] + rows.floors[block])[:, None]
            cross += columns.floors
        native.subtract(whole, cross, out=cross)
        native.copyto(cross, 0.0, where=cross <= ROUNDING * whole)
        if out.dtype != np.float64:
            out[block] = cross

    _progress.mapped(backend.map, fill, range(0, n, step), "divergences")


def _by_value(backend: Backend, columns: Frequencies, values: Array, n_codes: int) -> _ByValue:
    native = backend.np
    m = len(columns.own)
    n_holders = backend.group_counts(columns.codes, n_codes)
    is_common = n_holders * COMMON >= m
    is_rare = (n_holders > 0) & ~is_common
    n_slots = int(is_common.sum())
    rare_keys = native.where(is_rare, native.cumsum(is_rare) + (n_slots - 1), -1)
    keys = native.where(is_common, native.cumsum(is_common) - 1, rare_keys)

    stride = m + -m % DOUBLES_PER_CACHE_LINE
    places = keys.take(columns.codes) * stride + columns.owners
    dense = native.flatnonzero(places < n_slots * stride)
    table = compiled_for(backend).blank_table(backend, n_slots * stride, np.float64)
    table[places.take(dense)] = values.take(dense)

    listed = native.flatnonzero(places >= n_slots * stride)
    listed = listed.take(native.argsort(places.take(listed)))
    bounds = native.concatenate([native.zeros(1, np.int64), n_holders[is_rare].astype(np.int64)]).cumsum()
    lists = SparseRows(bounds, columns.owners.take(listed).astype(np.int32), values.take(listed))
    return _ByValue(keys.astype(np.int32), table, n_slots, stride, lists)
