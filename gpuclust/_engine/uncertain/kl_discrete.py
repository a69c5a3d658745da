"""KL divergence between the smoothed frequencies of discrete values, as one sparse product.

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
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.uncertain.kde import TABLE_SLACK, Entries, SparseProduct
from gpuclust._engine.uncertain.samples import Clouds, owners_of, totals
from gpuclust._engine.uncertain.steps import cloud_steps

COMMON = 8
"""A value gets a dense line if one in this many columns has it, so the table is at most this many times the entries."""
ROUNDING = 2.0**-46
"""Relative to the terms that cancel. Below it a divergence is 0, so that equal objects are at exactly 0."""


def number_values(backend: Backend, samples: Array) -> tuple[Array, int]:
    """Each sample's rank among the distinct ones, and their count."""
    codes, count = backend.np.zeros(len(samples), np.int64), 1
    for feature in range(samples.shape[1]):
        distinct, ranks = _ranks(backend, backend.np.ascontiguousarray(samples[:, feature]))
        if count * len(distinct) >= 2**62:
            used, codes = vectors.encode(backend, codes)
            count = len(used)
        codes, count = codes * len(distinct) + ranks, count * len(distinct)
    used, codes = vectors.encode(backend, codes)
    return codes, len(used)


def _ranks(backend: Backend, values: Array) -> tuple[Array, Array]:
    """Small whole numbers, which most codes are, need no sort."""
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int32)
    return vectors.encode(backend, whole if bool((whole.astype(values.dtype) == values).all()) else values)


class Frequencies(NamedTuple):
    """An entry for each value that an object has, by object and then by value."""

    owners: Array
    codes: Array
    shares: Array  # a
    logs: Array  # l
    own: Array  # per object, sum a l
    floors: Array  # per object, u sum l


def count(backend: Backend, clouds: Clouds, codes: Array, n_codes: int, smoothing: float, n_values: int) -> Frequencies:
    """``codes`` number the samples, from 0 to below ``n_codes``; ``n_values`` is M."""
    xp = backend.np
    pairs, entries = vectors.encode(backend, owners_of(backend, clouds.bounds) * n_codes + codes)
    owners, shares = pairs // n_codes, (1 - smoothing) * totals(backend, clouds.weights, entries, len(pairs))
    floor = smoothing / n_values
    logs = xp.log1p(shares / floor) if floor > 1e-300 else xp.log(shares) + (math.log(n_values) - math.log(smoothing))
    own, total = (totals(backend, terms, owners, clouds.size) for terms in (shares * logs, logs))
    return Frequencies(owners, pairs - owners * n_codes, shares, logs, own, floor * total)


def fill_divergences(
    backend: Backend, rows: Frequencies, columns: Frequencies, n_codes: int, out: Array, *, reverse: bool = False
) -> None:
    """KL(row || column), or if ``reverse`` KL(column || row). The columns alone decide the order of the sums."""
    xp, (n, m) = backend.np, out.shape
    left, right = (rows.logs, columns.shares) if reverse else (rows.shares, columns.logs)
    keys, table, n_slots, lists = _by_value(backend, columns, right, n_codes, m)
    keys = keys.take(rows.codes)
    shared = xp.flatnonzero(keys >= 0)
    bounds = xp.searchsorted(rows.owners.take(shared), xp.arange(n + 1))
    entries = Entries(bounds, keys.take(shared), left.take(shared))
    step = backend.block_length(8 * m + m * min(int(xp.diff(bounds).max()), n_slots) // 32)  # bounds the time too

    def fill(first: int) -> None:
        block = slice(first, min(first + step, n))
        cross = out[block] if out.dtype == np.float64 else xp.empty((block.stop - first, m))
        cloud_steps(backend).sparse_product(entries, lists, SparseProduct(first, len(cross), table, n_slots, m, cross))
        own, floors = rows.own[block, None], rows.floors[block, None]
        whole = columns.own + columns.floors if reverse else own + floors
        cross += floors if reverse else columns.floors
        xp.subtract(whole, cross, out=cross)
        xp.copyto(cross, 0.0, where=cross <= ROUNDING * whole)
        if out.dtype != np.float64:
            out[block] = cross

    _progress.mapped(backend.map, fill, range(0, n, step), "divergences")


def _by_value(
    backend: Backend, columns: Frequencies, values: Array, n_codes: int, m: int
) -> tuple[Array, Array, int, Entries]:
    """Each code's key, or -1 if no column has it; the table and its number of lines; the rare values' lists."""
    xp = backend.np
    holders = backend.group_counts(columns.codes, n_codes)
    common = holders * COMMON >= m
    rare = (holders > 0) & ~common
    n_slots = int(common.sum())
    keys = xp.where(common, xp.cumsum(common) - 1, xp.where(rare, xp.cumsum(rare) + (n_slots - 1), -1))
    key_of = keys.take(columns.codes)
    dense, sparse = xp.flatnonzero(key_of < n_slots), xp.flatnonzero(key_of >= n_slots)
    table = xp.zeros(n_slots * m + TABLE_SLACK)
    table[key_of.take(dense) * m + columns.owners.take(dense)] = values.take(dense)
    sparse = sparse.take(xp.argsort(key_of.take(sparse) * m + columns.owners.take(sparse)))
    bounds = xp.concatenate([xp.zeros(1, np.int64), holders[rare].astype(np.int64)]).cumsum()
    lists = Entries(bounds, columns.owners.take(sparse).astype(np.int32), values.take(sparse))
    return keys.astype(np.int32), table, n_slots, lists
