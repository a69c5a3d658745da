"""Maps of the rows after which a rarer metric is a plain one. They work on native arrays, in float64."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.indexing import cut_runs

Affine = tuple[np.ndarray, np.ndarray, np.ndarray | None]
"""Origin, scale per feature and an optional matrix, on the host. A model keeps them, to treat new rows alike.

Under Gower, the lowest and highest value per feature and None.
"""


def apply_affine(backend: Backend, data: Any, affine: Affine) -> Any:
    origin, scales, matrix = (None if part is None else backend.np.asarray(part) for part in affine)
    moved = (data - origin) * scales
    return moved if matrix is None else moved @ matrix


def central_row(backend: Backend, data: Any) -> np.ndarray:
    """Values from the middle of the data, to subtract before scaling so that an offset costs no accuracy."""
    sample = np.sort(backend.to_host(data[:: max(1, len(data) // 255)]).astype(np.float64), axis=0)
    return sample[len(sample) // 2]


def whitening(backend: Backend, tables: Sequence[Any], weights: Any, *, full: bool) -> Affine:
    """The map to unit sample variances, or to a unit sample covariance if ``full``."""
    xp, name = backend.np, "mahalanobis" if full else "seuclidean"
    data = xp.concatenate(tables)
    if weights is not None and not bool(weights.all()):
        data, weights = data[weights > 0], weights[weights > 0]
    origin = central_row(backend, tables[-1] if weights is None else data)
    data = data - xp.asarray(origin)
    spans = backend.to_host(xp.abs(data).max(axis=0))
    if not spans.all():
        raise ValueError(f"Column {spans.argmin()} of X is constant, and metric={name!r} divides by its variance.")
    data /= xp.asarray(spans)
    weights = xp.ones(len(data)) if weights is None else weights
    total = float(weights.sum())
    data -= (data * weights[:, None]).sum(axis=0) / total
    one_row = total / len(data) if bool((weights % 1).any()) else 1  # fractions do not count rows
    weighted = data * (weights / (total - one_row))[:, None]
    if not full:
        return origin, 1 / (spans * np.sqrt(backend.to_host((weighted * data).sum(axis=0)))), None
    problem = "The covariance of X is singular, so metric='mahalanobis' needs VI=, or fewer columns."
    scales, matrix = inverse_root(backend.to_host(weighted.T @ data), problem)
    return origin, scales / spans, matrix


def inverse_root(covariance: np.ndarray, problem: str) -> tuple[np.ndarray, np.ndarray]:
    """Scales and a matrix whose map makes this covariance the identity."""
    deviations = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh((covariance + covariance.T) / 2 / np.outer(deviations, deviations))
    if values[0] <= 1e-13 * values[-1]:
        raise ValueError(problem)
    return 1 / deviations, vectors / np.sqrt(values)


def square_root(VI: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scales and a matrix whose map has the quadratic form VI. Scaling first keeps unlike units accurate."""
    scales = np.sqrt(np.abs(np.diag(VI)))
    scales[scales == 0] = 1
    values, vectors = np.linalg.eigh((VI + VI.T) / 2 / np.outer(scales, scales))
    if values[0] < -1e-7 * abs(values[-1]):
        raise ValueError("VI must be positive semi-definite, as the inverse of a covariance is.")
    return scales, vectors * np.sqrt(np.maximum(values, 0))


def unit_rows(
    backend: Backend, tables: Sequence[Any], w: np.ndarray | None, dtype: np.dtype, *, centred: bool
) -> list[Any]:
    """Half their squared distance is the cosine distance. A zero row gets a unit coordinate of its own."""
    xp = backend.np
    backend.require_copy(sum(table.size for table in tables) * dtype.itemsize)
    results, zeros = [xp.empty(t.shape, dtype) for t in tables], [xp.empty((len(t), 1), bool) for t in tables]

    def fill(piece: tuple[int, slice]) -> None:
        number, rows = piece
        data = tables[number][rows].astype(np.float64)
        if centred:
            data -= data[:, :1].copy()  # which makes a constant row exactly zero
            data -= data.mean(axis=1, keepdims=True) if w is None else (data * xp.asarray(w / w.sum())).sum(1)[:, None]
        if w is not None:
            data *= xp.asarray(np.sqrt(w))
        largest = xp.abs(data).max(axis=1, keepdims=True)
        zeros[number][rows] = zero = largest == 0
        data /= largest + zero
        data /= xp.sqrt((data * data).sum(axis=1, keepdims=True)) + zero
        if tables[number].dtype == np.float32:  # lest the dead features of embeddings force float64 on all the rest
            data *= xp.abs(data) >= 2.0**-64
        results[number][rows] = data

    step = backend.block_length(64 * tables[0].shape[1])
    backend.map(
        fill, [(i, slice(at, at + step)) for i, table in enumerate(tables) for at in range(0, len(table), step)]
    )
    if any(bool(zero.any()) for zero in zeros):
        return [xp.concatenate([data, zero], axis=1) for data, zero in zip(results, zeros, strict=True)]
    return results


def distributions(table: Any, name: str) -> Any:
    data = table.astype(np.float64)
    totals = data.sum(axis=1, keepdims=True)
    if float(data.min()) < 0 or float(totals.min()) == 0:
        raise ValueError(
            f"metric='jensenshannon' compares distributions, but {name} has a negative value or a zero row."
        )
    return data / totals


def packed_bits(
    backend: Backend, tables: Sequence[Any], w: np.ndarray | None, dtype: np.dtype
) -> tuple[list[Any], np.ndarray, float]:
    """Whether each value is non-zero, in int32 words of equally weighted features; each word's weight; the total."""
    xp, w = backend.np, np.ones(tables[0].shape[1]) if w is None else w
    features = np.argsort(w, kind="stable")
    values, starts = np.unique(w[features], return_index=True)
    bounds, classes = cut_runs(np.append(starts, len(w)), 32)
    lengths, packed = np.diff(bounds), []
    for table in tables:
        words = xp.zeros((len(table), len(lengths)), np.int32)
        for bit in range(lengths.max()):
            column = xp.asarray(features[np.minimum(bounds[:-1] + bit, len(w) - 1)])
            words |= ((table.take(column, axis=1) != 0) & xp.asarray(bit < lengths)).astype(np.int32) << bit
        packed.append(words)
    weights, total = values[classes].astype(dtype), dtype.type(0)
    for weight, length in zip(weights.tolist(), lengths.tolist(), strict=True):  # in the order that the kernels use
        total = dtype.type(weight * length + float(total))
    return packed, weights, float(total)
