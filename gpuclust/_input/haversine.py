"""The haversine metric: rows of latitude and longitude become unit vectors, and the distance is their angle."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import Arc
from gpuclust._input.checks import check_flag, check_number
from gpuclust._input.dense import FLOAT64, Rows


def read_options(options: dict[str, Any], tables: Sequence[Rows]) -> dict[str, Any]:
    """Both options. It also checks the coordinates against them."""
    degrees = check_flag("degrees", options.get("degrees", False))
    for rows, name in zip(tables, "XY", strict=False):
        _check_coordinates(rows, name, degrees)
    return {"degrees": degrees, "radius": check_number("radius", options.get("radius", 1.0), above=0, at_most=1e30)}


def _check_coordinates(rows: Rows, name: str, degrees: bool) -> None:
    if (d := rows.data.shape[1]) != 2:
        raise ValueError(f"metric='haversine' needs two columns, latitude and longitude, but {name} has {d}.")
    low, high, _ = rows.extent
    extremes = np.where(-low > high, low, high)

    def fits(coordinates: np.ndarray, half_turn: float) -> np.ndarray:
        return abs(coordinates) <= np.array([0.5, 2]) * half_turn * (1 + 2 * float(np.finfo(rows.data.dtype).eps))

    half_turn = 180 if degrees else math.pi
    if (inside := fits(extremes, half_turn)).all():
        return
    swapped, in_degrees = "the columns are swapped: latitude comes first", "they are in degrees: pass degrees=True"
    if fits(extremes[::-1], half_turn).all():
        cause = swapped if degrees else f"{swapped}; or {in_degrees}"
    elif fits(extremes, 180).all():
        cause = in_degrees
    elif fits(extremes[::-1], 180).all():
        cause = f"{in_degrees}, and {swapped}"
    else:
        cause = "they are projected, for which metric='euclidean' serves, or a code such as 999 stands for a gap"
    column = int(inside.argmin())
    limit = (("90 degrees", "360 degrees") if degrees else ("pi / 2 radians", "2 pi radians"))[column]
    raise ValueError(
        f"{name} has the {('latitude', 'longitude')[column]} {extremes[column]:g}, but metric='haversine' takes at "
        f"most {limit} either way. Most likely {cause}."
    )


def build(backend: Backend, options: dict[str, Any], tables: Sequence[Any]) -> list[Items]:
    """In float64 whatever the input, since float32 unit vectors would blur the Earth by half a metre."""
    vectors = (_unit_vectors(backend, table, 180.0 if options["degrees"] else math.pi) for table in tables)
    return [Items(backend, Arc(), data, FLOAT64, True, (options["radius"], 1.0), 10.0) for data in vectors]


def _unit_vectors(backend: Backend, table: Any, half_turn: float) -> Any:
    """Every way to write a pole, or a point on the antimeridian, gives the same vector."""
    native, unit, step = backend.np, math.pi / half_turn, backend.block_length(128)
    vectors = native.empty((len(table), 3))

    def fill(begin: int) -> None:
        latitudes, longitudes = (table[begin : begin + step, k].astype(np.float64) for k in range(2))
        longitudes -= 2 * half_turn * ((longitudes > half_turn).astype(np.float64) - (longitudes <= -half_turn))
        longitudes *= unit
        rings = native.sin(native.maximum(half_turn / 2 - abs(latitudes), 0) * unit)
        block = vectors[begin : begin + step]
        block[:, 0], block[:, 1] = rings * native.cos(longitudes), rings * native.sin(longitudes)
        block[:, 2] = native.where(rings > 0, native.sin(latitudes * unit), native.sign(latitudes))

    backend.map(fill, range(0, len(table), step))
    return vectors


def positions(backend: Backend, vectors: Any, options: dict[str, Any]) -> Any:
    """The latitudes and longitudes that vectors of any length point at."""
    native, (x, y, z) = backend.np, vectors.T
    radians = native.stack([native.arctan2(z, native.hypot(x, y)), native.arctan2(y, x)], axis=1)
    return native.degrees(radians) if options["degrees"] else radians
