"""A bar for every row, at a cost that depends on the pixels and not on the rows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuclust.plot import _canvas as canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SLOTS = 2000
"""The visible part of the axis is divided into this many slots, which is more than most figures have pixels."""


class Bars(NamedTuple):
    starts: np.ndarray
    ends: np.ndarray
    values: np.ndarray  # A bar runs from 0 to its value.
    shades: np.ndarray  # Its place in the canvas's COLOURS.


def draw_bars(ax: Axes, bars: Bars, *, horizontal: bool = False) -> None:
    """Draws bars that are sorted by place. Those that share a slot are merged, and merged anew after a zoom."""
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import to_rgba_array

    shapes = PolyCollection([], linewidths=0.6, joinstyle="miter")  # The outline keeps the thinnest bar visible.
    colours = to_rgba_array(canvas.COLOURS.tolist())

    def update(_: Axes) -> None:
        low, high = sorted(ax.get_ylim() if horizontal else ax.get_xlim())
        starts, ends, values, shades = _merged(bars, low, high)
        corners: Any = np.stack([[starts, starts, ends, ends], [0 * values, values, values, 0 * values]]).T
        shapes.set_verts(corners[:, :, ::-1] if horizontal else corners)
        shapes.set_color(colours[shades])
        shapes.set_rasterized(len(shades) > canvas.MAX_SHAPES)

    ax.add_collection(shapes, autolim=False)
    ax.callbacks.connect("ylim_changed" if horizontal else "xlim_changed", update)
    margin = (bars.ends[-1] - bars.starts[0]) / 100
    set_limits = ax.set_ylim if horizontal else ax.set_xlim
    set_limits(bars.starts[0] - margin, bars.ends[-1] + margin)


def _merged(bars: Bars, low: float, high: float) -> Bars:
    """Returns, for each visible slot, colour and sign, one bar that covers all such bars.

    The long ones come first, so that they hide none of the others.
    """
    visible = slice(np.searchsorted(bars.ends, low), np.searchsorted(bars.starts, high))
    starts, ends, values, shades = (field[visible] for field in bars)
    slots = ((np.maximum(starts, low) - low) * (SLOTS / (high - low))).astype(np.int64)
    shape = (SLOTS + 1, 2, len(canvas.COLOURS))
    keys = np.ravel_multi_index((slots, values < 0, shades), shape)

    def maxima(entries: np.ndarray) -> np.ndarray:
        result = np.full(math.prod(shape), -np.inf)
        np.maximum.at(result, keys, entries)
        return result

    lengths = maxima(np.abs(values, dtype=np.float64))
    used = np.flatnonzero(lengths >= 0)
    used = used[np.argsort(-lengths[used], kind="stable")]
    _, is_negative, merged_shades = np.unravel_index(used, shape)
    merged_values = np.where(is_negative, -lengths[used], lengths[used])
    return Bars(-maxima(-starts)[used], maxima(ends)[used], merged_values, merged_shades)
