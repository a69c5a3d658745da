"""``describe_clusters``: reads any kind of table, and compares the clusters by each of its columns."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust import _models
from gpuclust._input import arrays_for, arrays_holding, check_integer, on_host, read_weights
from gpuclust._input.bad_rows import UNCLUSTERED
from gpuclust._input.chunked import gathered
from gpuclust._input.columns import (
    NUMBERS,
    Column,
    array_columns,
    as_cells,
    column_names,
    frame_columns,
    is_frame,
    sparse_columns_joined,
)
from gpuclust._input.dense import check_table
from gpuclust._input.devices import backend_of, is_sparse
from gpuclust._input.sparse_rows import read_sparse
from gpuclust._input.tensors import imported
from gpuclust.description import _contrasts
from gpuclust.description._contrasts import Contrasts, Groups
from gpuclust.description._description import CATEGORY, GAP, Description


class _Traits(NamedTuple):
    """Traits of one kind. Each has the position of its column in X, and a category or None."""

    contrasts: Contrasts
    positions: list[int]
    levels: list[Any]
    kinds: list[str]


def describe_clusters(
    X: Any, labels: Any, *, n_columns: int = 4, feature_names: Any = None, sample_weight: Any = None
) -> Description:
    """Tells how large each cluster is, and which columns set it apart from all other rows.

    Numbers, dates, categories and gaps are ranked together by their *effect*, from -1 to 1. That is the chance that a
    row of the cluster has a higher value than another row, minus the chance that it has a lower one. For a category it
    is the difference between the two shares. Units and outliers do not change it.

    Parameters
    ----------
    X : data frame, array or sparse matrix of shape (n, d), or uncertain objects
        It need not be what was clustered: pass the unscaled table, with any further columns. Of a column with more
        than 30 categories, only the most typical of each cluster is compared. An object stands for its mean.
    labels : array of shape (n,), or a model or Pipeline that was fitted on these rows
        Whole numbers or strings; -1 is noise.
    n_columns : int
        The most columns to print for each cluster. Effects below 0.147 are negligible, and are not printed.
    feature_names : list of d names, optional
        By default those of the frame. For documents, pass the vectorizer's ``get_feature_names_out()``.
    sample_weight : array of shape (n,), optional

    Returns
    -------
    Description
        It prints as a table. Its ``to_frame()`` has every trait, and :func:`gpuclust.plot.profile` draws it.

    Examples
    --------
    >>> from gpuclust import describe_clusters
    >>> X = [[21, "app"], [25, "app"], [64, "shop"], [70, "shop"], [61, "app"]]
    >>> describe_clusters(X, [0, 0, 1, 1, 1], feature_names=["age", "channel"])
    cluster  rows  share  trait           inside  outside  effect
          0     2    40%  age               23.0     65.0   -1.00
                          channel = app     100%      33%   +0.67
          1     3    60%  age               65.0     23.0   +1.00
                          channel = shop     67%       0%   +0.67
    """
    n_columns = check_integer("n_columns", n_columns, 1)
    table, own_names = _read_table(X)
    n_rows, width = table.shape
    names = _read_names(own_names if feature_names is None else feature_names, width)
    labels, _ = _models.labels_and_model(labels, X, sample_weight)
    clusters, groups = _read_groups(labels, sample_weight, n_rows)
    if is_sparse(table):
        parts = [_of_sparse(table, groups)]
    elif is_frame(table):
        parts = _of_columns(frame_columns(table, "X"), names, groups)
    elif backend_of(table) is None and (table.dtype.kind not in "iuf" or np.ma.is_masked(table)):
        parts = _of_columns(array_columns(table, "X"), names, groups)
    else:
        parts = _of_numbers(table, list(range(width)), [NUMBERS] * width, names, groups)

    positions = [position for part in parts for position in part.positions]
    levels = [level for part in parts for level in part.levels]
    kinds = [kind for part in parts for kind in part.kinds]
    order = np.argsort(positions, kind="stable")
    contrasts = Contrasts.joined([part.contrasts for part in parts]).take(order)
    return Description(
        clusters=clusters,
        sizes=groups.sizes.astype(np.int64) if sample_weight is None else groups.sizes,
        columns=[names[positions[trait]] for trait in order],
        levels=[levels[trait] for trait in order],
        kinds=[kinds[trait] for trait in order],
        n_columns=n_columns,
        **contrasts._asdict(),
    )


def _read_table(X: Any) -> tuple[Any, Any]:
    """Returns a frame, an array or a sparse matrix, and the names of its columns or None."""
    X = imported(gathered(X, "X"))
    if (objects := _models.objects_in(X)) is not None:
        if objects.categories:
            raise ValueError("X holds objects of text, which have no mean. Pass a table with a row for each object.")
        return objects.means, objects.feature_names
    names = column_names(X)
    table = as_cells(X) if isinstance(X, list | tuple) else sparse_columns_joined(X)
    if not hasattr(table, "shape"):
        with arrays_for() as arrays:
            table = arrays.native(table, "X")
    check_table(table, "X")
    return table, names


def _read_names(names: Any, width: int) -> list[Any]:
    if names is None:
        return list(range(width))
    if isinstance(names, str) or not hasattr(names, "__len__") or len(names) != width:
        raise ValueError(f"feature_names must be a list with a name for each of the {width} columns of X.")
    return [name.item() if isinstance(name, np.generic) else name for name in names]


def _read_groups(labels: Any, sample_weight: Any, n_rows: int) -> tuple[list[Any], Groups]:
    """Returns the clusters' labels and the groups. The noise is moved to the end."""
    codes, names, noise = _models.read_named_labels(labels, n_rows)
    with arrays_for() as arrays:
        weights = read_weights(arrays, on_host(gathered(sample_weight, "sample_weight")), n_rows, whole=False)
    weights = np.ones(n_rows) if weights is None else weights
    order = np.argsort(np.arange(len(names)) == noise, kind="stable")
    codes = np.argsort(order)[codes]
    clusters = names[order].tolist()
    is_noise = np.array([name in UNCLUSTERED for name in clusters])
    return clusters, Groups(codes, weights, np.bincount(codes, weights), is_noise)


def _of_sparse(table: Any, groups: Groups) -> _Traits:
    with arrays_holding(table) as arrays:
        matrix = on_host(read_sparse(arrays, table, "X", "euclidean").data.matrix)
    width = matrix.shape[1]
    with arrays_for() as arrays:
        what = f"A description of {len(groups.sizes):,} clusters by {width:,} columns"
        arrays.backend.require(8 * 10 * len(groups.sizes) * width, what, "Describe fewer columns.")
        contrasts = _contrasts.of_sparse_numbers(arrays, matrix, groups)
    return _Traits(contrasts, list(range(width)), [None] * width, [NUMBERS] * width)


def _of_columns(columns: list[Column], names: list[Any], groups: Groups) -> list[_Traits]:
    parts = []
    measured = {}
    for position, column in enumerate(columns):
        if column.kind == "numeric" or not column.units:
            measured[position] = column
        else:
            parts += _of_categories(column.listed(), position, groups)
    if measured:
        table = np.stack([column.measures() for column in measured.values()]).T
        kinds = [column.holds or NUMBERS for column in measured.values()]
        parts = _of_numbers(table, list(measured), kinds, names, groups) + parts
    return parts


def _of_numbers(table: Any, positions: list[int], kinds: list[str], names: list[Any], groups: Groups) -> list[_Traits]:
    with arrays_for(table) as arrays:
        table = arrays.asarray(table)
        is_refused = arrays.xp.isinf(arrays.xp.astype(table, arrays.xp.float64))
        is_refused &= arrays.asarray(~groups.is_noise[groups.codes])[:, None]  # HDBSCAN sets a row with inf aside.
        has_inf = arrays.to_host(arrays.xp.any(is_refused, axis=0))
        if has_inf.any():
            name = names[positions[has_inf.argmax()]]
            raise ValueError(f"Column {name!r} of X contains inf. Values must be finite, or NaN for a gap.")
        contrasts, known = _contrasts.of_numbers(arrays, table, groups)
    return [_Traits(contrasts, positions, [None] * len(positions), kinds), _of_gaps(known, positions, groups)]


def _of_categories(column: Column, position: int, groups: Groups) -> list[_Traits]:
    assert column.levels is not None
    contrasts, kept, known = _contrasts.of_categories(column.values, len(column.levels), groups)
    levels = [column.levels[level] for level in kept]
    # Other levels are numbered as they first appear, and the order of the rows should not show.
    order = np.arange(len(kept)) if column.kind == "ordinal" else np.argsort(np.array(levels, str), kind="stable")
    levels = [levels[place] for place in order]
    traits = _Traits(contrasts.take(order), [position] * len(kept), levels, [CATEGORY] * len(kept))
    return [traits, _of_gaps(known, [position], groups)]


def _of_gaps(known: np.ndarray, positions: list[int], groups: Groups) -> _Traits:
    """Returns a trait for each column that has gaps, from the weight of each cluster's rows without one."""
    sizes = groups.sizes[:, None]
    missing = np.where(np.isclose(known, sizes, rtol=1e-10, atol=0), 0, sizes - known)  # Fractions add up inexactly.
    gappy = np.flatnonzero(missing.any(axis=0))
    contrasts = _contrasts.of_shares(missing[:, gappy], sizes)
    return _Traits(contrasts, [positions[column] for column in gappy], [None] * len(gappy), [GAP] * len(gappy))
