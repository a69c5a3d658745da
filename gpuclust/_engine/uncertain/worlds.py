"""A statistic of the reachability between two uncertain objects, over their possible worlds.

An object is m successive Euclidean items, its draws. In world (a, b) the row object is at its draw a and the column
object at its draw b. The reachability is their distance, or the row object's core distance there if that is more.
"""

from __future__ import annotations

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.remote import even_bounds, fill_lines
from gpuclust._engine.uncertain.compiled import compiled_for
from gpuclust._engine.uncertain.structs import Worlds


def world_reaches(rows: Items, columns: Items | None, cores: Array, rank: int, limit: float) -> Array:
    """Returns for each pair of objects the ``rank``-th smallest reachability, or with rank 0 the mean.

    ``cores`` is (rows, m, m). An entry above ``limit`` may be too low, but is still above it. Without ``columns`` there
    is one column at no distance, which gives the same statistic of the core distances.
    """
    backend = rows.backend
    native = backend.np
    n, m, _ = cores.shape
    if columns is None:
        row_draws = native.empty((n, m, 0), rows.dtype)
        column_draws = native.empty((1, m, 0), rows.dtype)
    else:
        row_draws = rows.data.reshape(-1, m, rows.n_features)
        column_draws = columns.data.reshape(-1, m, rows.n_features)
    unit = rows.factors[0]
    cores = native.ascontiguousarray(cores if unit == 1 else cores.astype(np.float64) / unit, dtype=rows.dtype)
    sq_cores = cores * cores  # The root of a rounded square is the number itself, so each comes back with its own bits.
    sq_limit = limit if limit == np.inf else rows.raw_radius(limit, inclusive=True)

    def fill(begin: int, end: int, lines: Array) -> None:
        worlds = Worlds(row_draws[begin:end], column_draws, sq_cores[begin:end], rank, sq_limit)
        compiled_for(backend).world_reaches(backend, worlds, lines)

    reaches = native.empty((n, len(column_draws)), rows.dtype)
    seconds = rows.seconds_for(reaches.size * m * m)
    fill_lines(backend, fill, even_bounds(n, n, seconds), reaches, seconds=seconds, what="possible worlds")
    return rows.rescale(reaches)
