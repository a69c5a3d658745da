"""Rows of latitude and longitude as points on a map."""

from __future__ import annotations

import math

import numpy as np

MAX_STRETCH = 5
"""Near a pole a degree of longitude shrinks to nothing, and so would the width of the picture."""


class Map:
    """An equirectangular map, which has the right shapes at the median latitude of the places that it is made for."""

    def __init__(self, places: np.ndarray, *, in_degrees: bool) -> None:
        self.turn = 360 if in_degrees else math.tau
        self.aspect = 1 / max(math.cos(np.median(places[:, 0]) * math.tau / self.turn), 1 / MAX_STRETCH)
        # Places on both sides of the antimeridian lie together if longitudes run from 0 to a whole turn.
        self.west_edge = -self.turn / 2
        if 2 * np.ptp(places[:, 1] % self.turn) < np.ptp(self.project(places)[:, 0]):
            self.west_edge = 0

    def project(self, places: np.ndarray) -> np.ndarray:
        """Returns the longitude and the latitude of each place."""
        turns = np.floor((places[:, 1] - self.west_edge) / self.turn)
        return np.column_stack([places[:, 1] - turns * self.turn, places[:, 0]])
