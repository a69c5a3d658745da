"""Rows or uncertain objects in two dimensions, coloured by cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust._input import arrays_for, on_host
from gpuclust._input.chunked import gathered
from gpuclust._input.columns import column_names
from gpuclust._input.devices import is_sparse
from gpuclust.plot import _canvas as canvas
from gpuclust.plot._mixed import gower_options, principal_coordinates
from gpuclust.plot._view import View
from gpuclust.uncertain import UncertainObjects

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MEANS = 100  # more marks than this would cover the rows
_CENTRES = {"center_indices_": "centre", "medoid_indices_": "medoid"}  # row numbers hold in any view of X


def clusters(X: Any, labels: Any, *, centers: Any = True, ax: Axes | None = None) -> Axes:
    """Every row as a point in the colour of its cluster, with noise grey and the centres marked.

    Rows of more than two features are projected on their first two principal components, so clusters that overlap in
    the picture may still lie apart. Of a large table, a fixed sample of the rows chooses those directions. A table
    with text, dates or gaps, or that of a model with ``metric="gower"``, is drawn by Gower's distance instead.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n, d), UncertainObjects, or array of shape (n, s, d)
        An uncertain object is drawn as its mean, above its samples.
    labels : array of shape (n,), or a model that was fitted on these rows
        Any numbers or strings; -1 is noise.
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
    X, model, centre_name, titles = gathered(X, "X"), None, "centre", None
    if hasattr(labels, "fit"):
        model, (labels,) = labels, canvas.fitted(labels, "clusterer", "labels_")
        if centers is True and (kept := [name for name in _CENTRES if getattr(model, name, None) is not None]):
            centers, centre_name = getattr(model, kept[0]), _CENTRES[kept[0]]
    if (options := gower_options(X, model)) is not None:
        X, titles = principal_coordinates(X, options)
    objects = _objects(X)
    table, columns = (X, column_names(X)) if objects is None else (objects.samples, objects.feature_names)
    with arrays_for(table) as arrays:
        view = View(arrays, table, columns)
        points = view.points if objects is None else view.places(objects.means, "X")
        groups = canvas.read_groups(labels, len(points))
        marks = None if isinstance(centers, bool | np.bool_) else _given_centres(view, centers, points)
    if marks is None and centers and len(groups.shades) <= MAX_MEANS:
        totals = np.column_stack([np.bincount(groups.codes, column) for column in points.T])
        marks, centre_name = (totals / np.bincount(groups.codes)[:, None])[groups.shades != canvas.NOISE], "mean"

    ax = canvas.axes(ax, *(titles or view.titles))
    if objects is None:
        canvas.draw_points(ax, _in_plane(points, groups.codes), groups)
    else:
        owners = groups._replace(codes=np.repeat(groups.codes, objects.counts))
        canvas.draw_points(ax, _in_plane(view.points, owners.codes), owners, alpha=0.35, markersize=2.5)
        outline = {"markeredgecolor": canvas.INK, "markeredgewidth": 0.6 if len(points) <= canvas.MAX_SHAPES else 0.3}
        canvas.draw_points(ax, _in_plane(points, groups.codes), groups, **outline)
    handles = canvas.colour_key(groups)
    if points.shape[1] == 1:
        named = range(0, len(groups.shades), -(-len(groups.shades) // canvas.MAX_NAMES))
        ax.set_yticks(named, map(groups.name, named), parse_math=False)
    if marks is not None and len(marks):
        handles.append(canvas.mark_centres(ax, _in_plane(marks, np.full(len(marks), -1)), centre_name))
    canvas.legend(ax, handles)
    return ax


def _objects(X: Any) -> UncertainObjects | None:
    if isinstance(X, UncertainObjects):
        return X
    is_list = isinstance(X, list | tuple) and len(X) > 0
    return UncertainObjects(X) if (np.ndim(X[0]) + 1 if is_list else getattr(X, "ndim", 2)) == 3 else None


def _given_centres(view: View, centers: Any, points: np.ndarray) -> np.ndarray:
    given = on_host(centers)
    given = given if is_sparse(given) else np.asarray(given)
    if given.ndim == 1 and given.dtype.kind in "iu" and ((given >= 0) & (given < len(points))).all():
        return points[given]
    if given.ndim != 2 or given.shape[1] != view.n_features:
        raise ValueError(
            f"centers must be True, False, row numbers from 0 to {len(points) - 1}, or points of {view.n_features} "
            f"features; got {given.dtype} values of shape {given.shape}."
        )
    return view.places(given, "centers")


def _in_plane(points: np.ndarray, strips: np.ndarray) -> np.ndarray:
    """With one feature, each cluster has a strip of its own, and the centres one beneath them."""
    return points if points.shape[1] == 2 else np.column_stack([points, strips])
