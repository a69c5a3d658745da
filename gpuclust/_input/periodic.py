"""The periodic metric: Euclidean distance in which a feature's difference is taken the short way round its period."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import Periodic
from gpuclust._input.dense import FLOAT64, Rows, choose_scale, merged, scaled


def build(backend: Backend, periods: np.ndarray, tables: Sequence[Rows]) -> list[Items]:
    """Returns items in which no feature spans more than its period, as the compiled metric requires."""
    dtype = np.result_type(*(table.data.dtype for table in tables))
    data = [table.data for table in tables]
    extent = merged([table.extent for table in tables])
    with np.errstate(over="ignore"):
        too_wide = np.flatnonzero(extent.high - extent.low > periods.astype(dtype))
    if len(too_wide):
        # Wrapping is done in float64 and stays there, since a value near 0 would lose its digits near the period.
        dtype = FLOAT64
        data = [_wrapped(backend, table, periods, too_wide) for table in data]
        extent = merged([backend.extent(table) for table in data])
    scale, dtype = choose_scale(extent, dtype)
    with np.errstate(over="ignore"):  # A period far beyond the data may as well be inf.
        metric = Periodic(backend.np.asarray((periods * scale).astype(dtype)))
    spans = extent.high * scale - extent.low * scale
    ceiling = float((spans * spans).sum())
    return [
        Items(backend, metric, scaled(table, scale, dtype), dtype, True, (1 / scale, 1.0), ceiling) for table in data
    ]


def _wrapped(backend: Backend, table: Array, periods: np.ndarray, features: np.ndarray) -> Array:
    result = table.astype(np.float64)
    columns = backend.np.asarray(features)
    result[:, columns] %= backend.np.asarray(periods[features])
    return result


def means(backend: Backend, periods: np.ndarray, rows: Array, average: Callable[[Array], Array]) -> Array:
    """Averages periodic features as directions, and gives each mean in the period that starts at the lowest value."""
    native = backend.np
    result = average(rows)
    for feature in np.flatnonzero(np.isfinite(periods)).tolist():
        values = rows[:, feature].astype(np.float64)
        start, radians = float(values.min()), 2 * np.pi / periods[feature]
        angles = (values - start) * radians
        sines, cosines = average(native.stack([native.sin(angles), native.cos(angles)], axis=1)).T
        result[:, feature] = start + native.round(native.arctan2(sines, cosines), 14) % (2 * np.pi) / radians
    return result
