"""The KL divergence between clouds of samples: which route serves, in which precision, and whether the result fits."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.uncertain import kl_discrete as frequencies
from gpuclust._engine.uncertain import kl_exact as kde
from gpuclust._engine.uncertain import kl_grid as binned
from gpuclust._engine.uncertain import samples as clouds
from gpuclust._engine.uncertain.samples import Clouds
from gpuclust._input.checks import warn
from gpuclust._input.dense import FLOAT32

CHECKED_OBJECTS = 32
WANTED_ERROR, TOLERATED_ERROR = 0.02, 0.05
"""A finer grid is tried above the first, and the finest is given up above the second."""
PAIR_COST = 4
"""An exact pair of samples takes about as long as one sample at this many nodes."""


class Settings(NamedTuple):
    discrete: bool
    smoothing: float
    leave_one_out: bool


def learn_and_compare(
    backend: Backend, rows: Clouds, columns: Clouds | None, settings: Settings, approximate: bool
) -> tuple[Any, np.ndarray, float]:
    """The native matrix, the constants learned from both sets together, and the measured error."""
    sets = [rows] if columns is None else [rows, columns]
    (out,) = _results(backend, sets, 1)
    error = 0.0
    if settings.discrete:
        counted, n_codes = _frequencies(backend, sets, settings, None)
        frequencies.fill_divergences(backend, counted[0], counted[-1], n_codes, out)
        constants = np.array([n_codes])
    else:
        constants = kde.learn_units(backend, clouds.pooled(backend, sets))
        scaled = [kde.in_units(backend, each, constants) for each in sets]
        if not constants[1].any():
            out.fill(0)
        elif approximate:
            error = _fill_approximately(backend, scaled, settings, out)
        else:
            _fill_exactly(backend, scaled, settings, out)
    if columns is None:
        backend.np.fill_diagonal(out, 0)
    return out, constants, error


def compare_both_ways(
    backend: Backend, rows: Clouds, columns: Clouds, settings: Settings, constants: np.ndarray
) -> list[Any]:
    """KL(row || column) and KL(column || row), both with a line per row."""
    forward, backward = results = _results(backend, [rows, columns], 2)
    if settings.discrete:
        (first, second), n_codes = _frequencies(backend, [rows, columns], settings, int(constants[0]))
        frequencies.fill_divergences(backend, first, second, n_codes, forward)
        frequencies.fill_divergences(backend, first, second, n_codes, backward, reverse=True)
    elif constants[1].any():
        scaled = (kde.in_units(backend, each, constants) for each in (rows, columns))
        new, old = (kde.estimate(backend, each, settings.smoothing, forward.dtype) for each in scaled)
        kde.fill_divergences(backend, new, old, settings.leave_one_out, forward)
        kde.fill_divergences(backend, old, new, settings.leave_one_out, backward.T)
    else:
        forward[...] = backward[...] = 0
    return results


def _results(backend: Backend, sets: list[Clouds], count: int) -> list[Any]:
    n, m, dtype = sets[0].size, sets[-1].size, np.result_type(*(each.samples.dtype for each in sets))
    way_out = "Compare a part of the objects at a time" + (", or use float32 samples." if dtype != FLOAT32 else ".")
    backend.require(count * n * m * dtype.itemsize, f"The {n:,} x {m:,} matrix of divergences", way_out)
    return [backend.np.empty((n, m), dtype) for _ in range(count)]


def _frequencies(
    backend: Backend, sets: list[Clouds], settings: Settings, n_values: int | None
) -> tuple[list[frequencies.Frequencies], int]:
    """Sets of two precisions are matched in the lower, in which a value such as 0.1 is the same in both."""
    dtype = min((each.samples.dtype for each in sets), key=lambda kind: kind.itemsize)
    with np.errstate(over="ignore"):
        samples = [each.samples.astype(dtype, copy=False) for each in sets]
    for (wide, _, _), narrow in zip(sets, samples, strict=True):
        if wide.dtype != dtype and len({frequencies.number_values(backend, x)[1] for x in (wide, narrow)}) > 1:
            raise ValueError(
                "One set of discrete objects is float32, which cannot tell the other's values apart; "
                "give both the same type."
            )
    codes, n_codes = frequencies.number_values(backend, backend.np.concatenate(samples))
    parts = codes[: len(sets[0].samples)], codes[len(sets[0].samples) :]
    return [
        frequencies.count(backend, each, part, n_codes, settings.smoothing, n_values or n_codes)
        for each, part in zip(sets, parts, strict=False)
    ], n_codes


def _fill_exactly(backend: Backend, sets: list[Clouds], settings: Settings, out: Any) -> None:
    densities = [kde.estimate(backend, each, settings.smoothing, out.dtype) for each in sets]
    kde.fill_divergences(backend, densities[0], densities[-1], settings.leave_one_out, out)


def _fill_approximately(backend: Backend, sets: list[Clouds], settings: Settings, out: Any) -> float:
    """On the coarsest grid that serves a few evenly spaced objects, whose median error it returns; or exactly."""
    if (d := sets[0].samples.shape[1]) not in binned.NODES:
        raise ValueError(
            f"approximate=True serves at most {max(binned.NODES)} features that vary, and there are {d}; "
            "use approximate=False."
        )
    picks = [np.linspace(0, each.size - 1, min(each.size, CHECKED_OBJECTS)).round().astype(np.int64) for each in sets]
    few = [clouds.take(backend, *pair) for pair in zip(sets, picks, strict=True)]
    exact, tried = backend.np.empty((2, few[0].size, few[-1].size), FLOAT32)
    _fill_exactly(backend, few, settings, exact)
    quantiles = binned.quantiles_of(backend, clouds.pooled(backend, sets).samples)
    sizes, (coarsest, *finer) = [len(each.samples) for each in sets], binned.NODES[d]
    worthwhile = [count for count in finer if count**d * sum(sizes) <= PAIR_COST * sizes[0] * sizes[-1]]
    for count in [coarsest, *worthwhile]:
        nodes = binned.place_nodes(quantiles, count)
        _fill_on_grid(backend, few, nodes, settings, tried)
        error = _median_error(backend.to_host(tried), backend.to_host(exact), len(sets) == 1)
        if error <= (TOLERATED_ERROR if count == finer[-1] else WANTED_ERROR):
            _fill_on_grid(backend, sets, nodes, settings, out)
            return error
    if worthwhile == finer:
        warn(
            f"approximate=True has a median error of {error:.0%} on these objects even with its finest grid, so the "
            "divergences are computed exactly, which takes longer."
        )
    _fill_exactly(backend, sets, settings, out)
    return 0.0


def _fill_on_grid(backend: Backend, sets: list[Clouds], nodes: np.ndarray, settings: Settings, out: Any) -> None:
    """The grid's own error is far above float32's, so it always works in that."""
    densities = [kde.estimate(backend, each, settings.smoothing, FLOAT32) for each in sets]
    grid = binned.bin_samples(backend, sets[0], nodes)
    binned.fill_divergences(backend, grid, densities[0], densities[-1], settings.leave_one_out, out)


def _median_error(found: np.ndarray, exact: np.ndarray, symmetrised: bool) -> float:
    if symmetrised:
        found, exact = ((matrix + matrix.T)[np.triu_indices(len(matrix), 1)] / 2 for matrix in (found, exact))
    return float(np.median(abs(found - exact) / np.maximum(exact, 0.1))) if exact.size else 0.0
