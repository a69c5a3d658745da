"""What the plots share: the Axes, a colour per cluster, legends, and many points at little cost."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust._input import arrays_for, on_host, read_labels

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
"""More than this are embedded as an image in a PDF or SVG file, which would otherwise take minutes to open."""
MAX_NAMES = 40
"""More than this cannot be read along an axis."""


class Groups(NamedTuple):
    """Labels, on the host."""

    codes: np.ndarray  # per row: from 0, without gaps
    shades: np.ndarray  # per code: its place in COLOURS
    names: np.ndarray  # per code: its label

    @property
    def row_shades(self) -> np.ndarray:
        return self.shades[self.codes]

    def name(self, code: int | np.integer) -> str:
        return "noise" if self.shades[code] == NOISE else str(self.names[code])


def read_groups(labels: Any, length: int | None = None) -> Groups:
    """A small whole number has the same colour in every plot, whichever other labels occur."""
    labels = on_host(labels)
    with arrays_for() as arrays:
        codes, count, noise = read_labels(arrays, labels, "labels", length)
    members = np.empty(count, np.int64)
    members[codes] = np.arange(len(codes))
    names = np.asarray(labels, dtype=object if isinstance(labels, list | tuple) else None)[members].astype(object)
    numbered = count <= NOISE + 1 and all(name in range(-1, NOISE) for name in names)
    ranks = np.arange(count) if noise is None else np.arange(count) - (np.arange(count) > noise)
    shades = names.astype(np.int8) if numbered else (ranks % NOISE).astype(np.int8)
    if noise is not None:
        shades[noise] = NOISE
    return Groups(codes, shades, names)


def fitted(model: Any, kind: str, *attributes: str) -> list[Any]:
    """These attributes of a model, on the host. ``kind`` says which models have them."""
    if hasattr(model, "fit") and not isinstance(model, type) and not hasattr(model, attributes[0]):
        check_is_fitted(model)
    if missing := [name for name in attributes if not hasattr(model, name)]:
        raise ValueError(f"This plot needs a fitted {kind}; got {type(model).__name__}, which has no {missing[0]}.")
    return [on_host(getattr(model, name)) for name in attributes]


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
    """Beside the Axes, where it hides no row and needs no search for an empty corner."""
    if handles:
        box = ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
        for text in box.get_texts():
            text.set_parse_math(False)


def colour_key(groups: Groups) -> list[Any]:
    """Legend entries: every cluster if no two share a colour, and the noise."""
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
    turns = np.random.default_rng(0).random(len(points), np.float32) * np.bincount(groups.codes)[groups.codes]
    order = np.argsort(turns)
    order = order[_stable_order(groups.row_shades[order])]
    shades = groups.row_shades[order]
    depths = np.frexp((np.arange(len(order)) - np.searchsorted(shades, shades)) // 2)[1] // 2  # each 4 times as full
    layers = np.where(shades == NOISE, 0, depths.max() + 1 - depths) * len(COLOURS) + shades
    size = float(np.interp(np.log10(len(points)), [2, 5], [6, 3.5]))  # a lone outlier stays visible
    style = {"marker": "o", "markersize": size, "markeredgewidth": 0, "rasterized": len(points) > MAX_SHAPES, **style}
    counts = np.bincount(layers)
    for layer, rows in enumerate(np.split(order[_stable_order(layers)], np.cumsum(counts)[:-1])):
        if len(rows):
            ax.plot(*points[rows].T, linestyle="", color=COLOURS[layer % len(COLOURS)], **style)


def _stable_order(keys: np.ndarray) -> np.ndarray:
    return np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")  # a radix sort, for short keys


def mark_centres(ax: Axes, points: np.ndarray, label: str) -> Any:
    """Returns the legend's entry. The marks shrink as they multiply, so that the rows still show."""
    size = float(np.interp(np.log10(max(len(points), 1)), [1.3, 3], [10, 3]))
    style: dict[str, Any] = {"markersize": size, "markeredgewidth": size / 12, "rasterized": len(points) > MAX_SHAPES}
    return ax.plot(*points.T, "X", color="black", markeredgecolor="white", zorder=4, label=label, **style)[0]
