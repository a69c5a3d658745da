"""The haversine metric: rows of latitude and longitude become unit vectors, and the distance is their angle."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import Arc
from gpuclust._input.checks import check_flag, check_number
from gpuclust._input.dense import FLOAT64, Rows


def read_options(options: dict[str, Any], tables: Sequence[Rows]) -> dict[str, Any]:
    """Returns both options, and checks the coordinates against them."""
    degrees = check_flag("degrees", options.get("degrees", False))
    for rows, name in zip(tables, "XY", strict=False):
        _check_coordinates(rows, name, degrees)
    return {"degrees": degrees, "radius": check_number("radius", options.get("radius", 1.0), above=0, at_most=1e30)}


def check_column_names(names: list[Any] | None) -> None:
    """Swapped columns cannot be seen in values that stay in range, but a frame's names give them away."""
    if names and len(names) == 2 and _axis(names[0]) == "longitude" and _axis(names[1]) == "latitude":
        raise ValueError(f"metric='haversine' needs the latitude first, but the columns are {names}; swap them.")


def _axis(name: Any) -> str | None:
    words = set(re.findall(r"[a-z]+", str(name).lower()))
    if words & {"lat", "latitude"}:
        return "latitude"
    return "longitude" if words & {"lon", "long", "lng", "longitude"} else None


def _check_coordinates(rows: Rows, name: str, degrees: bool) -> None:
    d = rows.data.shape[1]
    if d != 2:
        raise ValueError(f"metric='haversine' needs two columns, latitude and longitude, but {name} has {d}.")
    low, high, _ = rows.extent
    extremes = np.where(-low > high, low, high)

    def fits(coordinates: np.ndarray, half_turn: float) -> np.ndarray:
        limits = np.array([half_turn / 2, 2 * half_turn])
        return abs(coordinates) <= limits * (1 + 2 * float(np.finfo(rows.data.dtype).eps))

    half_turn = 180 if degrees else math.pi
    inside = fits(extremes, half_turn)
    if inside.all():
        return
    swapped = "the columns are swapped: latitude comes first"
    in_degrees = "they are in degrees: pass degrees=True"
    if fits(extremes[::-1], half_turn).all():
        cause = swapped if degrees else f"{swapped}; or {in_degrees}"
    elif fits(extremes, 180).all():
        cause = in_degrees
    elif fits(extremes[::-1], 180).all():
        cause = f"{in_degrees}, and {swapped}"
    else:
        cause = "they are projected, for which metric='euclidean' serves, or a code such as 999 stands for a gap"
    column = int(inside.argmin())
    limits = ("90 degrees", "360 degrees") if degrees else ("pi / 2 radians", "2 pi radians")
    raise ValueError(
        f"{name} has the {('latitude', 'longitude')[column]} {extremes[column]:g}, but metric='haversine' takes at "
        f"most {limits[column]} either way. Most likely {cause}."
    )


def build(backend: Backend, options: dict[str, Any], tables: Sequence[Array]) -> list[Items]:
    """The items are in float64 whatever the input, since float32 unit vectors would blur the Earth by half a metre."""
    half_turn = 180.0 if options["degrees"] else math.pi
    vectors = (_unit_vectors(backend, table, half_turn) for table in tables)
    ceiling = 10.0  # No squared angle exceeds the square of pi.
    return [Items(backend, Arc(), data, FLOAT64, True, (options["radius"], 1.0), ceiling) for data in vectors]


def _unit_vectors(backend: Backend, table: Array, half_turn: float) -> Array:
    """Every way to write a pole, or a point on the antimeridian, gives the same vector."""
    native = backend.np
    to_radians = math.pi / half_turn
    step = backend.block_length(128)
    vectors = native.empty((len(table), 3))

    def fill(begin: int) -> None:
        latitudes, longitudes = (table[begin : begin + step, k].astype(np.float64) for k in range(2))
        longitudes -= 2 * half_turn * ((longitudes > half_turn).astype(np.float64) - (longitudes <= -half_turn))
        longitudes *= to_radians
        from_axis = native.sin(native.maximum(half_turn / 2 - abs(latitudes), 0) * to_radians)
        block = vectors[begin : begin + step]
        block[:, 0] = from_axis * native.cos(longitudes)
        block[:, 1] = from_axis * native.sin(longitudes)
        block[:, 2] = native.where(from_axis > 0, native.sin(latitudes * to_radians), native.sign(latitudes))

    backend.map(fill, range(0, len(table), step))
    return vectors


def positions(backend: Backend, vectors: Array, options: dict[str, Any]) -> Array:
    """Returns the latitudes and longitudes that vectors of any length point at."""
    native = backend.np
    x, y, z = vectors.T
    radians = native.stack([native.arctan2(z, native.hypot(x, y)), native.arctan2(y, x)], axis=1)
    return native.degrees(radians) if options["degrees"] else radians
