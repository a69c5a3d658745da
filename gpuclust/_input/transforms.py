"""Maps of the rows after which a rarer metric is a plain one. They work on native arrays, in float64."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.indexing import cut_runs
from gpuclust._engine.device.structs import Array
from gpuclust._input.dense import DEAD_SHARE

Affine = tuple[np.ndarray, np.ndarray, np.ndarray | None]
"""An origin, a scale per feature and an optional matrix, on the host. A model keeps them, to treat new rows alike.

Under Gower, they are the lowest and highest value per feature and None.
"""
RowMap = Callable[[Any, Array], Array]
"""Takes NumPy or CuPy and some rows of that library, and returns new rows in float64."""


def row_products(native: Any, rows: Array, others: Array) -> Array:
    """Returns the dot product of each row with the same row of ``others``, or with its only one.

    NumPy is slow to sum along a short axis, and after a matrix product BLAS's threads would spin on the sweep's cores.
    """
    return np.einsum("ij,ij->i", rows, others) if native is np else (rows * others).sum(axis=1)


def apply_affine(native: Any, data: Array, affine: Affine) -> Array:
    origin, scales, matrix = affine
    moved = (data - native.asarray(origin)) * native.asarray(scales)
    return moved if matrix is None else moved @ native.asarray(matrix)


def central_row(backend: Backend, data: Array) -> np.ndarray:
    """Returns values from the middle of the data, to subtract before scaling so that an offset costs no accuracy."""
    sample = np.sort(backend.to_host(data[:: max(1, len(data) // 255)]).astype(np.float64), axis=0)
    return sample[len(sample) // 2]


def whitening(backend: Backend, tables: Sequence[Array], weights: Array | None, *, full: bool) -> Affine:
    """Returns the map to unit sample variances, or to a unit sample covariance if ``full``."""
    native = backend.np
    data = native.concatenate(tables)
    if weights is not None and not bool(weights.all()):
        data = data[weights > 0]
        weights = weights[weights > 0]
    origin = central_row(backend, tables[-1] if weights is None else data)
    data = data - native.asarray(origin)
    spans = backend.to_host(abs(data).max(axis=0))
    if not spans.all():
        name = "mahalanobis" if full else "seuclidean"
        raise ValueError(f"Column {spans.argmin()} of X is constant, and metric={name!r} divides by its variance.")
    data /= native.asarray(spans)  # The squares can then neither overflow nor vanish.

    counts = native.ones(len(data)) if weights is None else weights
    total = float(counts.sum())
    data -= (data * counts[:, None]).sum(axis=0) / total
    one_row = total / len(data) if bool((counts % 1).any()) else 1  # Fractions do not count rows.
    weighted = data * (counts / (total - one_row))[:, None]
    if not full:
        return origin, 1 / (spans * np.sqrt(backend.to_host((weighted * data).sum(axis=0)))), None
    problem = "The covariance of X is singular, so metric='mahalanobis' needs VI=, or fewer columns."
    scales, matrix = inverse_root(backend.to_host(weighted.T @ data), problem)
    return origin, scales / spans, matrix


def inverse_root(covariance: np.ndarray, problem: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns scales and a matrix whose map makes this covariance the identity."""
    deviations = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh((covariance + covariance.T) / 2 / np.outer(deviations, deviations))
    if values[0] <= 1e-13 * values[-1]:
        raise ValueError(problem)
    return 1 / deviations, vectors / np.sqrt(values)


def square_root(VI: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns scales and a matrix whose map has the quadratic form VI. Scaling first keeps unlike units accurate."""
    scales = np.sqrt(np.abs(np.diag(VI)))
    scales[scales == 0] = 1
    values, vectors = np.linalg.eigh((VI + VI.T) / 2 / np.outer(scales, scales))
    if values[0] < -1e-7 * abs(values[-1]):
        raise ValueError("VI must be positive semi-definite, as the inverse of a covariance is.")
    return scales, vectors * np.sqrt(np.maximum(values, 0))


def directions(native: Any, rows: Array, *, w: np.ndarray | None, centred: bool, for_float32: bool = False) -> Array:
    """Returns the rows scaled to length 1, after their mean is taken off if ``centred``. A zero row stays zero.

    ``for_float32`` says that the rows are float32, and that the result will be rounded to that.
    """
    data = rows.astype(np.float64)
    if centred:
        data -= data[:, :1].copy()  # This makes a constant row exactly zero.
        means = data.mean(axis=1) if w is None else (data * native.asarray(w / w.sum())).sum(axis=1)
        data -= means[:, None]
    if w is not None:
        data *= native.asarray(np.sqrt(w))
    elif for_float32:  # Squares of float32 values are safe in float64, so the scaling below is not needed.
        lengths = native.sqrt(row_products(native, data, data))
        data *= (1 / (lengths + (lengths == 0)))[:, None]
        return data
    largest = abs(data).max(axis=1, keepdims=True)
    is_zero = largest == 0
    data /= largest + is_zero  # The squares can then neither overflow nor vanish, and multiples of a row become equal.
    data /= native.sqrt((data * data).sum(axis=1, keepdims=True)) + is_zero
    return data


def unit_rows(
    backend: Backend, tables: Sequence[Array], direction: Callable[..., Array], dtype: np.dtype
) -> list[Array]:
    """Half the squared distance of two results is their cosine distance. A zero row gets a coordinate of its own."""
    backend.require_copy(sum(table.size for table in tables) * dtype.itemsize)

    def unit_block(rows: Array) -> Array:
        units = direction(backend.np, rows, for_float32=dtype == np.float32).astype(dtype, copy=False)
        if rows.dtype == np.float32:  # Otherwise the dead features of embeddings would force float64 on all the rest.
            units *= abs(units) >= DEAD_SHARE
        return units

    results = [_map_blocks(backend, unit_block, table, dtype) for table in tables]
    # Looking only at the rows that start with a zero saves a pass over nearly every table.
    if all(bool(table[table[:, 0] == 0].any(axis=1).all()) for table in results):
        return results
    return [backend.np.concatenate([table, ~table.any(axis=1, keepdims=True)], axis=1) for table in results]


def ranks(backend: Backend, table: Array, dtype: np.dtype) -> Array:
    """Replaces each value by its rank within its row. Equal values share the mean of their ranks."""
    native = backend.np
    width = table.shape[1]

    def rank_block(rows: Array) -> Array:
        order = (rows.argsort(axis=1) + width * native.arange(len(rows))[:, None]).ravel()
        in_order = rows.take(order).reshape(rows.shape)
        starts_a_tie = native.ones(rows.shape, bool)
        starts_a_tie[:, 1:] = in_order[:, 1:] != in_order[:, :-1]
        starts = native.flatnonzero(starts_a_tie)
        lengths = native.diff(starts, append=rows.size)
        result = native.empty(rows.size)
        result[order] = (starts % width + (lengths - 1) / 2).take(starts_a_tie.cumsum() - 1)
        return result.reshape(rows.shape)

    backend.require_copy(table.size * dtype.itemsize)
    return _map_blocks(backend, rank_block, table, dtype)


def _map_blocks(backend: Backend, function: Callable[[Array], Array], table: Array, dtype: np.dtype) -> Array:
    """Maps the rows a block at a time, on all threads, so that the float64 work space stays within the budget."""
    result = backend.np.empty(table.shape, dtype)
    step = backend.block_length(64 * table.shape[1])

    def fill(begin: int) -> None:
        result[begin : begin + step] = function(table[begin : begin + step])

    backend.map(fill, range(0, len(table), step))
    return result


def distributions(table: Array, name: str) -> Array:
    """Returns the rows divided by their sums."""
    data = table.astype(np.float64)
    totals = data.sum(axis=1, keepdims=True)
    if float(data.min()) < 0 or float(totals.min()) == 0:
        raise ValueError(
            f"metric='jensenshannon' compares distributions, but {name} has a negative value or a zero row."
        )
    return data / totals


def packed_bits(
    backend: Backend, tables: Sequence[Array], w: np.ndarray | None, dtype: np.dtype
) -> tuple[list[Array], np.ndarray, float]:
    """Packs whether each value is non-zero into int32 words, each of which holds features of one weight.

    It returns the packed tables, the weight of each word, and the total weight of the features.
    """
    native = backend.np
    w = np.ones(tables[0].shape[1]) if w is None else w
    features = np.argsort(w, kind="stable")
    distinct_weights, starts = np.unique(w[features], return_index=True)
    bounds, word_classes = cut_runs(np.append(starts, len(w)), 32)
    lengths = np.diff(bounds)
    packed = []
    for table in tables:
        words = native.zeros((len(table), len(lengths)), np.int32)
        for bit in range(lengths.max()):
            columns = native.asarray(features[np.minimum(bounds[:-1] + bit, len(w) - 1)])
            is_set = (table.take(columns, axis=1) != 0) & native.asarray(bit < lengths)
            words |= is_set.astype(np.int32) << bit
        packed.append(words)
    word_weights = distinct_weights[word_classes].astype(dtype)
    total = dtype.type(0)
    for weight, length in zip(word_weights.tolist(), lengths.tolist(), strict=True):  # It adds up as the kernels do.
        total = dtype.type(weight * length + float(total))
    return packed, word_weights, float(total)
