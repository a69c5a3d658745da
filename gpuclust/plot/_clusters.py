"""Rows or uncertain objects in two dimensions, coloured by cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust import _models
from gpuclust._input import arrays_holding, on_host
from gpuclust._input.chunked import gathered
from gpuclust._input.columns import column_names
from gpuclust._input.devices import is_sparse
from gpuclust.plot import _canvas as canvas
from gpuclust.plot._limits import frame_the_bulk
from gpuclust.plot._map import Map
from gpuclust.plot._mixed import gower_options, principal_coordinates
from gpuclust.plot._view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MEANS = 100
"""The marks of more means than this would cover the rows."""

_CENTRE_ATTRIBUTES = {"center_indices_": "centre", "medoid_indices_": "medoid"}
"""These hold row numbers, which unlike coordinates are right in any view of X."""


def clusters(X: Any, labels: Any, *, centers: Any = True, ax: Axes | None = None) -> Axes:
    """Every row as a point in the colour of its cluster, with noise grey and the centres marked.

    Rows of more than two features are projected on their first two principal components, so clusters that overlap in
    the picture may still lie apart. Of a large table, a fixed sample of the rows chooses those directions. A table
    with text, dates or gaps, or that of a model with ``metric="gower"``, is drawn by Gower's distance instead.
    The rows of a model with ``metric="haversine"`` are drawn as a map, with north at the top.

    A few far outliers do not set the axes. They are marked on the edge, and counted in the legend. It also counts
    the rows that have no place: those with a gap in one of two features, and those that HDBSCAN could not read.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n, d), UncertainObjects, or array of shape (n, s, d)
        An uncertain object is drawn as its mean, above its samples.
    labels : array of shape (n,), or a model that was fitted on these rows
        Any numbers or strings; -1 is noise. A Pipeline transforms X first.
    centers : bool, or array or sparse matrix of shape (k, d), or k row numbers
        By default the rows that a model took as centres or medoids, or else the means of up to 100 clusters. False
        marks none.
    ax : matplotlib.axes.Axes, optional
        By default that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from gpuclust import KMedoids, plot
    >>> X = [[0, 0], [1, 0], [0, 1], [7, 7], [8, 7], [7, 9]]
    >>> plot.clusters(X, KMedoids(2).fit(X)).figure.savefig("clusters.png")
    """
    canvas.check_axes(ax)
    labels, model = _models.labels_and_model(labels, X)
    X = _models.transformed(model, gathered(X, "X"))
    clusterer = _models.final_step(model)
    centers, centre_name = _centres_of(clusterer) if centers is True else (centers, "centre")
    titles = None
    if (options := gower_options(X, clusterer, labels)) is not None:
        X, titles = principal_coordinates(X, options)
    objects = _models.as_objects(X) if _models.reads_objects(clusterer) else _models.objects_in(X)
    with arrays_holding(X if objects is None else objects.samples) as arrays:
        if objects is None:
            view = View(arrays, X, column_names(X) or _names_from_pipeline(model))
            points = view.points
        else:
            # Directions along which the samples scatter most need not be those that tell the objects apart.
            view = View(arrays, objects.samples, objects.feature_names, guide=objects.means)
            points = view.places(objects.means, "X")
        groups = canvas.read_groups(labels, len(points))
        marks = None if isinstance(centers, bool | np.bool_) else _given_centres(view, centers, points)
    unplaced = []
    if view.is_placed is not None:
        unplaced = [canvas.remark(f"{np.count_nonzero(~view.is_placed):,} with NaN or inf\nnot drawn")]
        points, groups = points[view.is_placed], groups.of_rows(view.is_placed)
    if marks is None:
        marks = _cluster_means(points, groups) if centers else points[:0]
        centre_name = "mean"

    is_map = getattr(clusterer, "metric", None) == "haversine" and view.n_features == 2
    if is_map:
        place_map = Map(points, in_degrees=(clusterer.metric_params or {}).get("degrees", False))
        points = place_map.project(points)
        marks = _cluster_means(points, groups) if centre_name == "mean" and len(marks) else place_map.project(marks)
        titles = ["longitude", "latitude"]

    ax = canvas.axes(ax, *(titles or view.titles))
    if is_map:
        ax.set_aspect(place_map.aspect)
    if points.shape[1] == 1:
        strips = range(len(groups.shades))[canvas.named_ticks(len(groups.shades))]
        ax.set_yticks(strips, map(groups.name, strips), parse_math=False)
    points = _in_plane(points, groups.codes)
    samples = None
    if objects is None:
        canvas.draw_points(ax, points, groups)
    else:
        owners = groups._replace(codes=np.repeat(groups.codes, objects.counts))
        samples = _in_plane(view.points, owners.codes)
        _draw_samples(ax, samples, owners)
        outline_width = 0.6 if len(points) <= canvas.MAX_SHAPES else 0.3
        canvas.draw_points(ax, points, groups, markeredgecolor=canvas.INK, markeredgewidth=outline_width, zorder=3)
    handles = canvas.colour_key(groups)
    if len(marks):
        handles.append(canvas.mark_centres(ax, _in_plane(marks, np.full(len(marks), -1)), centre_name))
    canvas.legend(ax, handles + frame_the_bulk(ax, points, groups, samples) + unplaced)
    return ax


def _centres_of(clusterer: Any) -> tuple[Any, str]:
    """Returns the rows that a model took as centres and their name, or True if it took none."""
    for attribute, name in _CENTRE_ATTRIBUTES.items():
        if getattr(clusterer, attribute, None) is not None:
            return getattr(clusterer, attribute), name
    return True, "mean"


def _names_from_pipeline(model: Any) -> list[str] | None:
    """Returns the names of the clusterer's features, if the Pipeline was fitted on a frame and its steps keep names."""
    steps = _models.transformers(model)
    if not (steps and hasattr(steps[0], "feature_names_in_")):
        return None
    names = None
    for step in steps:
        if not hasattr(step, "get_feature_names_out"):
            return None
        names = list(step.get_feature_names_out(names))
    return names


def _cluster_means(points: np.ndarray, groups: canvas.Groups) -> np.ndarray:
    if len(groups.shades) > MAX_MEANS:
        return points[:0]
    totals = np.column_stack([np.bincount(groups.codes, column) for column in points.T])
    return (totals / np.bincount(groups.codes)[:, None])[groups.shades != canvas.NOISE]


def _given_centres(view: View, centers: Any, points: np.ndarray) -> np.ndarray:
    given = on_host(centers)
    given = given if is_sparse(given) else np.asarray(given)
    if given.ndim == 1 and given.dtype.kind in "iu" and ((given >= 0) & (given < len(points))).all():
        return points[given if view.is_placed is None else given[view.is_placed[given]]]
    if given.ndim != 2 or given.shape[1] != view.n_features:
        raise ValueError(
            f"centers must be True, False, row numbers from 0 to {len(points) - 1}, or points of {view.n_features} "
            f"features; got {given.dtype} values of shape {given.shape}."
        )
    return view.places(given, "centers")


def _draw_samples(ax: Axes, samples: np.ndarray, owners: canvas.Groups) -> None:
    """The more samples there are, the fainter each is, so that the means stand out from them."""
    alpha = float(np.interp(np.log10(len(samples)), [3.5, 5.5], [0.35, 0.02]))
    canvas.draw_points(ax, samples, owners, alpha=alpha, markersize=2.5)


def _in_plane(points: np.ndarray, strips: np.ndarray) -> np.ndarray:
    """With one feature, each cluster has a strip of its own, and the centres one beneath them."""
    return points if points.shape[1] == 2 else np.column_stack([points, strips])
