"""The KL divergence between two sets of objects: which route serves, in which precision, and whether it fits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.uncertain import kl_discrete, kl_exact, kl_grid
from gpuclust._engine.uncertain.kde import estimate
from gpuclust._engine.uncertain.kl_discrete import Frequencies, count_values, number_values
from gpuclust._engine.uncertain.kl_grid import Objects
from gpuclust._engine.uncertain.samples import Samples, pooled
from gpuclust._engine.uncertain.scales import in_units, learn_units

FLOAT32 = np.dtype(np.float32)


class Settings(NamedTuple):
    discrete: bool
    smoothing: float
    leave_one_out: bool


class Divergences(NamedTuple):
    matrix: Array  # KL(row || column)
    constants: np.ndarray  # What was learned from all objects together: the units, or the count of distinct values.
    error: float  # The estimate of the largest error of an entry, or 0 if the matrix is exact.


def learn_and_compare(
    backend: Backend, rows: Samples, columns: Samples, settings: Settings, approximate: bool
) -> Divergences:
    """Compares two sets under constants that come from both. If they are the same one, the diagonal is 0."""
    (out,) = _empty_matrices(backend, rows, columns, 1)
    error = 0.0
    if settings.discrete:
        row_counts, column_counts, n_codes = _frequencies(backend, rows, columns, settings, None)
        kl_discrete.fill_divergences(backend, row_counts, column_counts, n_codes, out)
        constants = np.array([n_codes])
    else:
        constants = learn_units(backend, pooled(backend, rows, columns))
        if not constants[1].any():
            out.fill(0)
        else:
            first = in_units(backend, rows, constants)
            second = first if columns is rows else in_units(backend, columns, constants)
            error = _fill_continuous(backend, first, second, settings, approximate, out)
    if columns is rows:
        backend.np.fill_diagonal(out, 0)
    return Divergences(out, constants, error)


def compare_both_ways(
    backend: Backend, rows: Samples, columns: Samples, settings: Settings, constants: np.ndarray
) -> tuple[Array, Array]:
    """Returns the exact KL(row || column) and KL(column || row) under given constants, both as (rows, columns)."""
    forward, backward = _empty_matrices(backend, rows, columns, 2)
    if settings.discrete:
        row_counts, column_counts, n_codes = _frequencies(backend, rows, columns, settings, int(constants[0]))
        kl_discrete.fill_divergences(backend, row_counts, column_counts, n_codes, forward)
        kl_discrete.fill_divergences(backend, row_counts, column_counts, n_codes, backward, reverse=True)
    elif constants[1].any():
        scaled = in_units(backend, rows, constants), in_units(backend, columns, constants)
        first, second = _estimated(backend, *scaled, settings, forward.dtype)
        kl_exact.fill_divergences(_exact_route(backend, first, second), settings.leave_one_out, forward)
        kl_exact.fill_divergences(_exact_route(backend, second, first), settings.leave_one_out, backward.T)
    else:
        forward.fill(0)
        backward.fill(0)
    return forward, backward


def _empty_matrices(backend: Backend, rows: Samples, columns: Samples, count: int) -> list[Array]:
    n = rows.n_objects
    m = columns.n_objects
    dtype = np.result_type(rows.values.dtype, columns.values.dtype)
    way_out = "Compare a part of the objects at a time" + ("." if dtype == FLOAT32 else ", or use float32 samples.")
    backend.require(count * n * m * dtype.itemsize, f"The {n:,} x {m:,} matrix of divergences", way_out)
    return [backend.np.empty((n, m), dtype) for _ in range(count)]


def _frequencies(
    backend: Backend, rows: Samples, columns: Samples, settings: Settings, n_values: int | None
) -> tuple[Frequencies, Frequencies, int]:
    """Returns the frequencies of both sets, and their count of distinct values, which is M unless that is given."""
    values = rows.values if columns is rows else backend.np.concatenate(_in_one_precision(backend, rows, columns))
    codes, n_codes = number_values(backend, values)

    def counted(samples: Samples, their_codes: Array) -> Frequencies:
        return count_values(backend, samples, their_codes, n_codes, settings.smoothing, n_values or n_codes)

    row_counts = counted(rows, codes[: len(rows.values)])
    column_counts = row_counts if columns is rows else counted(columns, codes[len(rows.values) :])
    return row_counts, column_counts, n_codes


def _in_one_precision(backend: Backend, rows: Samples, columns: Samples) -> list[Array]:
    """Two precisions are matched in the lower, in which a value such as 0.1 is the same in both."""
    if rows.values.dtype == columns.values.dtype:
        return [rows.values, columns.values]
    wide = columns.values if rows.values.dtype == FLOAT32 else rows.values
    with np.errstate(over="ignore"):
        narrow = wide.astype(FLOAT32)
    if number_values(backend, narrow)[1] != number_values(backend, wide)[1]:
        raise ValueError(
            "One set of discrete objects is float32, which cannot tell the other's values apart; "
            "give both the same type."
        )
    return [narrow if values is wide else values for values in (rows.values, columns.values)]


def _fill_continuous(
    backend: Backend, rows: Samples, columns: Samples, settings: Settings, approximate: bool, out: Array
) -> float:
    """Fills ``out`` for objects that are in units, and returns the estimate of its largest error."""
    d = rows.values.shape[1]
    if approximate and d not in kl_grid.NODES:
        raise ValueError(
            f"approximate=True serves at most {max(kl_grid.NODES)} features that vary, and there are {d}; "
            "use approximate=False."
        )
    first, second = _estimated(backend, rows, columns, settings, out.dtype)
    route = _exact_route(backend, first, second)
    plan = kl_grid.plan_grid(backend, first, second, route.n_pairs) if approximate else None
    if plan is None:
        kl_exact.fill_divergences(route, settings.leave_one_out, out)
        return 0.0
    if out.dtype != FLOAT32:  # The grid's own error is far above that of float32, so it always works in that.
        first, second = _estimated(backend, rows, columns, settings, FLOAT32)
    return kl_grid.fill_divergences(backend, plan, first, second, settings.leave_one_out, out)


def _estimated(
    backend: Backend, rows: Samples, columns: Samples, settings: Settings, dtype: np.dtype
) -> tuple[Objects, Objects]:
    first = Objects(rows, estimate(backend, rows, settings.smoothing, dtype))
    return first, first if columns is rows else Objects(columns, estimate(backend, columns, settings.smoothing, dtype))


def _exact_route(backend: Backend, rows: Objects, columns: Objects) -> kl_exact.ExactRoute:
    return kl_exact.exact_route(backend, rows.samples, rows.densities, columns.densities)
