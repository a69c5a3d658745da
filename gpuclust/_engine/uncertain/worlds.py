"""The ``world_reaches`` reduction: a statistic of each pair of uncertain objects over their possible worlds.

An object is m successive Euclidean items, its draws. In world (a, b) the row object is at its draw a and the column
object at its draw b, and their reach is their distance, or the row object's floor in that world if that is more.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.remote import even_bounds, fill_lines
from gpuclust._engine.uncertain.steps import cloud_steps


class Worlds(NamedTuple):
    """What a back end reduces to a (rows, columns) matrix of unscaled reaches."""

    rows: Array  # [object][draw][feature]
    columns: Array  # the same
    sq_floors: Array  # [row object][a][b]
    rank: int  # of the wanted reach, from 1; or 0 for the mean
    sq_limit: float  # of a ranked reach beyond this, any lower bound that is also beyond it will do


def world_reaches(rows: Items, columns: Items | None, floors: Array, rank: int, limit: float) -> Array:
    """Per pair of objects, the ``rank``-th smallest reach, or with rank 0 the mean. ``floors`` is (rows, m, m).

    An entry above ``limit`` may be too low, but is still above it. Without ``columns`` there is one, at no distance.
    """
    xp, (n, m, _) = rows.backend.np, floors.shape
    if columns is None:
        starts, ends = xp.empty((n, m, 0), rows.dtype), xp.empty((1, m, 0), rows.dtype)
    else:
        starts, ends = (items.data.reshape(-1, m, rows.n_features) for items in (rows, columns))
    unit = rows.factors[0]
    floors = xp.ascontiguousarray(floors if unit == 1 else floors.astype(np.float64) / unit, dtype=rows.dtype)
    sq_limit = limit if limit == np.inf else rows.raw_radius(limit, inclusive=True)
    # The root of a rounded square is the number itself, so a floor comes back with its own bits.
    worlds, backend = Worlds(starts, ends, floors * floors, rank, sq_limit), rows.backend
    seconds = rows.seconds_for(n * len(ends) * m * m)
    if len(bounds := even_bounds(n, n, seconds)) == 2:
        return rows.rescale(cloud_steps(backend).world_reaches(worlds))

    def fill(begin: int, end: int, lines: Array) -> None:
        some = worlds._replace(rows=starts[begin:end], sq_floors=worlds.sq_floors[begin:end])
        lines[...] = cloud_steps(backend).world_reaches(some)

    reaches = xp.empty((n, len(ends)), rows.dtype)
    fill_lines(backend, fill, bounds, reaches, seconds=seconds, what="possible worlds")
    return rows.rescale(reaches)
