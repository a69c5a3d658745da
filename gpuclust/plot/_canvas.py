"""What the plots share: the Axes, a colour per cluster, legends, and many points at little cost."""

from __future__ import annotations

import math
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuclust._models import read_named_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# matplotlib's ten colours and their light forms, without the greys, which stand for noise.
HUES = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22", "#17becf"),
    *("#aec7e8", "#ffbb78", "#98df8a", "#ff9896", "#c5b0d5", "#c49c94", "#f7b6d2", "#dbdb8d", "#9edae5"),
)
NOISE = len(HUES)
COLOURS = np.array([*HUES, "#999999"])
INK = "#333333"
GUIDE: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 1, "zorder": 3}

MAX_SHAPES = 5000
"""More shapes than this are embedded as an image in a PDF or SVG file, which would otherwise take minutes to open."""
MAX_NAMES = 40
"""More names than this cannot be read along an axis."""


class Groups(NamedTuple):
    """Labels and their colours, on the host."""

    codes: np.ndarray  # The cluster of each row, counted from 0.
    shades: np.ndarray  # The place in COLOURS of each cluster.
    names: np.ndarray  # The label of each cluster.

    @property
    def row_shades(self) -> np.ndarray:
        return self.shades[self.codes]

    def name(self, code: int | np.integer) -> str:
        return "noise" if self.shades[code] == NOISE else str(self.names[code])

    def of_rows(self, mask: np.ndarray) -> Groups:
        """Returns the groups of these rows alone, without the labels that only others have."""
        used, positions = np.unique(self.codes[mask], return_inverse=True)
        groups = read_groups(self.names[used].tolist())
        return groups._replace(codes=groups.codes[positions])


def read_groups(labels: Any, length: int | None = None) -> Groups:
    """Gives each label a colour. A small whole number has the same one in every plot, whichever other labels occur."""
    codes, names, noise = read_named_labels(labels, length)
    count = len(names)
    if count <= NOISE + 1 and all(name in range(-1, NOISE) for name in names):
        shades = names.astype(np.int8)
    else:
        ranks = np.arange(count) if noise is None else np.arange(count) - (np.arange(count) > noise)
        shades = (ranks % NOISE).astype(np.int8)
    if noise is not None:
        shades[noise] = NOISE
    return Groups(codes, shades, names)


def check_axes(ax: Any) -> None:
    """Call it first and ``axes`` last, so that an error neither follows long work nor leaves an empty figure."""
    if find_spec("matplotlib") is None:
        raise ImportError('gpuclust.plot needs matplotlib. In your clone of gpuclust, run: pip install ".[plot]"')
    from matplotlib.axes import Axes

    if not isinstance(ax, Axes | None):
        raise ValueError(f"ax must be one matplotlib Axes, or None for a new figure; got {type(ax).__name__}.")


def axes(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(layout="constrained")
    ax.set_xlabel(x_label, parse_math=False)
    ax.set_ylabel(y_label, parse_math=False)
    return ax


def legend(ax: Axes, handles: list[Any]) -> None:
    """Puts the legend beside the Axes, where it hides no row and needs no search for an empty corner."""
    if handles:
        box = ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
        for text in box.get_texts():
            text.set_parse_math(False)


def remark(text: str) -> Any:
    """Returns a legend entry without a mark."""
    from matplotlib.lines import Line2D

    return Line2D([], [], linestyle="", label=text)


def named_ticks(count: int) -> slice:
    """Selects evenly spaced ones among ``count`` ticks, few enough for their names to be read."""
    return slice(None, None, math.ceil(count / MAX_NAMES))


def colour_key(groups: Groups) -> list[Any]:
    """Returns legend entries for the noise, and for every cluster if no two share a colour."""
    from matplotlib.lines import Line2D

    codes = np.flatnonzero(groups.shades == NOISE)
    if len(groups.shades) - len(codes) <= NOISE:
        codes = np.argsort(groups.shades)
    return [Line2D([], [], ls="", marker="o", color=COLOURS[groups.shades[c]], label=groups.name(c)) for c in codes]


def draw_points(ax: Axes, points: np.ndarray, groups: Groups, **style: Any) -> None:
    """Draws every point. Markers of one colour are stamped from one image, many times quicker than by ``scatter``.

    The colours take turns, in layers that thin out towards the top. So a small cluster lies above a large one, and
    large ones that overlap show as a mixture. Noise lies beneath them all.
    """
    layers, order = _layers(groups)
    size = float(np.interp(np.log10(len(points)), [2, 5], [6, 3.5]))  # Even among many, a lone outlier stays visible.
    style = {"marker": "o", "markersize": size, "markeredgewidth": 0, "rasterized": len(points) > MAX_SHAPES, **style}
    rows_by_layer = np.split(order[_stable_order(layers)], np.cumsum(np.bincount(layers))[:-1])
    for layer, rows in enumerate(rows_by_layer):
        if len(rows):
            ax.plot(*points[rows].T, linestyle="", color=COLOURS[layer % len(COLOURS)], **style)


def _layers(groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """Returns a layer for each row, counted from the bottom, and the order in which it lists the rows.

    A layer has one colour, which is its number modulo the number of colours.
    """
    n = len(groups.codes)
    cluster_sizes = np.bincount(groups.codes)[groups.codes]
    order = np.argsort(np.random.default_rng(0).random(n, np.float32) * cluster_sizes)
    order = order[_stable_order(groups.row_shades[order])]
    shades = groups.row_shades[order]
    rank_in_colour = np.arange(n) - np.searchsorted(shades, shades)
    depths = np.frexp(rank_in_colour // 2)[1] // 2  # Each depth holds four times as many rows as the one above.
    heights = np.where(shades == NOISE, 0, depths.max() + 1 - depths)
    return heights * len(COLOURS) + shades, order


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """NumPy sorts short keys by radix, in linear time."""
    return np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")


def mark_centres(ax: Axes, points: np.ndarray, label: str) -> Any:
    """Returns the legend's entry. The marks shrink as they multiply, so that the rows still show."""
    size = float(np.interp(np.log10(max(len(points), 1)), [1.3, 3], [10, 3]))
    style: dict[str, Any] = {"markersize": size, "markeredgewidth": size / 12, "rasterized": len(points) > MAX_SHAPES}
    return ax.plot(*points.T, "X", color="black", markeredgecolor="white", zorder=4, label=label, **style)[0]
