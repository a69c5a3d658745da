"""The scores from which a model is chosen."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust._report import printable
from gpuclust.plot import _canvas as canvas
from gpuclust.selection import ParameterSelection, Selection
from gpuclust.selection._results import setting_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def selection(result: Selection | ParameterSelection, *, ax: Axes | None = None) -> Axes:
    """The score of every candidate, with the best one marked. With ``score="inertia"`` this is the elbow plot.

    Candidates with an infinite or undefined score, which cannot win, are marked on the lower edge. A random score has
    bars of one standard error. Of a grid, the parameter with the most values runs along the axis, and each
    combination of the others has a line.

    Parameters
    ----------
    result : Selection or ParameterSelection
        From :func:`gpuclust.select_n_clusters` or :func:`gpuclust.select_parameters`.
    ax : matplotlib.axes.Axes, optional
        By default that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from gpuclust import DensityPeaks, plot, select_n_clusters
    >>> result = select_n_clusters(DensityPeaks(cutoff=2), [[0], [1], [4], [5], [11], [13]], range(2, 5))
    >>> plot.selection(result).figure.savefig("scores.png")
    """
    canvas.check_axes(ax)
    if isinstance(result, Selection):
        return _of_counts(result, ax)
    if isinstance(result, ParameterSelection):
        return _of_parameters(result, ax)
    raise ValueError(f"result must come from select_n_clusters or select_parameters; got {type(result).__name__}.")


def _of_counts(result: Selection, ax: Axes | None) -> Axes:
    counts, scores = np.array(list(result.scores.items())).T
    ax = canvas.axes(ax, "number of clusters", result.score)
    _draw_curve(ax, counts, scores, canvas.HUES[0])
    if result.errors is not None:
        finite = np.isfinite(scores)
        errors = np.array(list(result.errors.values()))
        ax.errorbar(counts[finite], scores[finite], errors[finite], linestyle="", color=canvas.HUES[0], capsize=3)
    best = np.array([[result.n_clusters, result.scores[result.n_clusters]]])
    mark = canvas.mark_centres(ax, best, f"{'elbow' if result.score == 'inertia' else 'best'}: {result.n_clusters}")
    ax.locator_params("x", integer=True, min_n_ticks=1)
    canvas.legend(ax, [mark, *_mark_passed_over(ax, counts, scores)])
    return ax


def _of_parameters(result: ParameterSelection, ax: Axes | None) -> Axes:
    texts = {name: [setting_text(c.get(name, "")) for c in result.candidates] for name in result._names()}
    along = max(texts, key=lambda name: len(set(texts[name])))
    others = [name for name in texts if name != along]
    curves = np.array([_settings_text(candidate, others) for candidate in result.candidates])
    scores = np.array(result.scores)

    ax = canvas.axes(ax, along, result.score)
    places = _places(ax, [candidate.get(along) for candidate in result.candidates], texts[along])
    handles = []
    for number, curve in enumerate(dict.fromkeys(curves)):
        members = np.flatnonzero(curves == curve)
        members = members[np.argsort(places[members], kind="stable")]
        handles.append(_draw_curve(ax, places[members], scores[members], canvas.HUES[number % len(canvas.HUES)]))
        handles[-1].set_label(curve)
    if not 1 < len(handles) <= len(canvas.HUES):
        handles = []
    best = np.array([[places[result.best_index], scores[result.best_index]]])
    handles.append(canvas.mark_centres(ax, best, "best:\n" + _settings_text(result.params, list(texts), "\n")))
    canvas.legend(ax, handles + _mark_passed_over(ax, places, scores))
    return ax


def _settings_text(candidate: dict[str, Any], names: list[str], separator: str = ", ") -> str:
    return separator.join(printable(f"{name}={setting_text(candidate[name])}") for name in names if name in candidate)


def _places(ax: Axes, values: list[Any], texts: list[str]) -> np.ndarray:
    """Numbers are their own places, on a logarithmic axis if they span much. Other values are evenly spaced."""
    if all(isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value)) for value in values):
        places = np.array(values, np.float64)
        ax.set_xscale("log" if 0 < 30 * places.min() <= places.max() else "linear")
        return places
    distinct = list(dict.fromkeys(texts))
    ax.set_xticks(range(len(distinct)), map(printable, distinct), parse_math=False)
    return np.array([distinct.index(text) for text in texts], np.float64)


def _draw_curve(ax: Axes, places: np.ndarray, scores: np.ndarray, colour: str) -> Any:
    return ax.plot(places, np.where(np.isfinite(scores), scores, np.nan), marker="o", markersize=4, color=colour)[0]


def _mark_passed_over(ax: Axes, places: np.ndarray, scores: np.ndarray) -> list[Any]:
    passed = places[~np.isfinite(scores)]
    if not len(passed):
        return []
    on_edge: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
    return ax.plot(passed, 0 * passed, "v", color=canvas.HUES[3], label="passed over", **on_edge)
