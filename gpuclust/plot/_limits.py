"""Axes that show the bulk of the points, where a few far outliers would squeeze it into a corner.

The constants were chosen by eye. They leave normally distributed points of any number alone.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.plot import _canvas as canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TAIL = 0.01
"""The bulk lacks this share of the points at each end, and at least one."""
SAMPLE_TAIL = 0.025
"""The same for the samples of uncertain objects, which are only a background to the means."""
MIN_POINTS = 20
"""Among fewer points than this, none is called an outlier."""
MAX_SQUEEZE = 5
"""The axis is left alone unless it would be more than this many times as long as the bulk."""
MAX_SORTED = 20_000
"""About this many evenly spaced points are enough to find the bulk."""


def frame_the_bulk(ax: Axes, points: np.ndarray, groups: canvas.Groups, samples: np.ndarray | None) -> list[Any]:
    """Narrows the axes that outliers have stretched, and returns legend entries for what is then out of sight.

    Points outside are marked on the edge. The ``samples`` of uncertain objects are only counted.
    """
    corners = np.array([[-np.inf, -np.inf], [np.inf, np.inf]])
    for axis, name in enumerate(["xlim", "ylim"]):
        limits = _narrowed(points[:, axis], None if samples is None else samples[:, axis])
        if limits is not None:
            corners[:, axis] = limits
            ax.set(**{name: limits})
    if np.isinf(corners).all():
        return []
    on_edge = np.clip(points, *corners)
    is_outside = (on_edge != points).any(axis=1)
    handles = _mark_on_edge(ax, on_edge[is_outside], groups.row_shades[is_outside])
    return handles if samples is None else handles + _count_samples((np.clip(samples, *corners) != samples).any(axis=1))


def _narrowed(values: np.ndarray, samples: np.ndarray | None) -> tuple[float, float] | None:
    """Returns the limits of one axis, or None if it can show everything."""
    low, high = _without_outliers(values)
    whole = np.ptp(values)
    if samples is not None:
        background = _bulk(samples, SAMPLE_TAIL)
        low = min(low, background[0])
        high = max(high, background[1])
        whole = np.ptp(samples)
    if not 0 < 2 * (high - low) < whole:  # Unless it doubles the scale, it is not worth hiding anything.
        return None
    margin = (high - low) / 20
    return low - margin, high + margin


def _bulk(values: np.ndarray, tail: float) -> tuple[float, float]:
    if len(values) < MIN_POINTS:
        return float(values.min()), float(values.max())
    ranked = np.sort(values[:: max(len(values) // MAX_SORTED, 1)])
    n_left_out = max(int(tail * len(ranked)), 1)
    return float(ranked[n_left_out]), float(ranked[-1 - n_left_out])


def _without_outliers(values: np.ndarray) -> tuple[float, float]:
    """Returns the range of the values, or if that would squeeze the bulk, the range of those near the bulk."""
    low, high = _bulk(values, TAIL)
    length = high - low
    if 0 < MAX_SQUEEZE * length < values.max() - values.min():
        values = values[(values >= low - length / 2) & (values <= high + length / 2)]
    return float(values.min()), float(values.max())


def _mark_on_edge(ax: Axes, points: np.ndarray, shades: np.ndarray) -> list[Any]:
    from matplotlib.lines import Line2D

    if not len(points):
        return []
    style: dict[str, Any] = {"linestyle": "", "marker": "D", "markersize": 5, "markerfacecolor": "white"}
    for shade in np.unique(shades):
        members = points[shades == shade]
        rasterized = len(members) > canvas.MAX_SHAPES
        (marks,) = ax.plot(*members.T, color=canvas.COLOURS[shade], rasterized=rasterized, zorder=4, **style)
        marks.set(clip_on=False, in_layout=False)
    return [Line2D([], [], color=canvas.INK, label=f"{len(points):,} beyond the axes", **style)]


def _count_samples(is_hidden: np.ndarray) -> list[Any]:
    return [canvas.remark(f"{np.count_nonzero(is_hidden):,} samples\nout of sight")] if is_hidden.any() else []
