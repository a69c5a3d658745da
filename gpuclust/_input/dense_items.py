"""How dense rows under a named metric become items: a map of the rows, a scale, and a compiled metric."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.backend import Backend, Extent
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep import metrics as compiled
from gpuclust._engine.sweep.items import Items
from gpuclust._input import transforms
from gpuclust._input.close_rows import CLOSE_DIRECTIONS, CLOSE_POINTS, mapped_finely_enough
from gpuclust._input.dense import SAFE_EXPONENTS, Rows, choose_scale, euclidean_scale, merged, scaled
from gpuclust._input.metrics import BOOLEAN_FORMULAS, NORMS, Named
from gpuclust._input.transforms import Affine


class _Mapped(NamedTuple):
    """Rows under which a plainer metric, times ``factor``, is the one that was asked for."""

    name: str
    tables: list[Array]
    dtype: np.dtype  # The precision that the mapped rows need.
    factor: float = 1.0


def build(
    backend: Backend, named: Named, tables: Sequence[Rows], weights: Array | None, affine: Affine | None
) -> tuple[list[Items], Affine | None]:
    """Returns items for one or two tables, in their common precision and scale, and the affine map that was used."""
    dtype = np.result_type(*(table.data.dtype for table in tables))
    data = [table.data for table in tables]
    w = named.options.get("w")
    if w is not None and not w.all():
        data = [table[:, backend.np.asarray(np.flatnonzero(w))] for table in data]
        w = w[w > 0]
    if named.name in BOOLEAN_FORMULAS:
        words, word_weights, total = transforms.packed_bits(backend, data, w, dtype)
        metric = compiled.Boolean(backend.np.asarray(word_weights), total, BOOLEAN_FORMULAS[named.name])
        return [Items(backend, metric, table, dtype, ceiling=2.0) for table in words], None
    affine = affine or _learn_affine(backend, named, data, w, weights)
    mapped = _map_rows(backend, named.name, data, w, affine, dtype)
    return _scaled_items(backend, mapped, named.options, w, tables), affine


def _learn_affine(
    backend: Backend, named: Named, data: Sequence[Array], w: np.ndarray | None, weights: Array | None
) -> Affine | None:
    name, options = named
    matrix = None
    if "VI" in options:
        scales, matrix = transforms.square_root(options["VI"])
    elif "V" in options and name == "mahalanobis":
        scales, matrix = transforms.inverse_root(options["V"], "V must be an invertible covariance matrix.")
    elif "V" in options:
        scales = options["V"] ** -0.5
    elif name in ("seuclidean", "mahalanobis"):
        return transforms.whitening(backend, data, weights, full=name == "mahalanobis")
    elif w is not None and name in ("euclidean", "sqeuclidean", "cityblock", "minkowski"):
        scales = w ** (1 / options["p"] if name == "minkowski" else NORMS[name].weight_power)
    else:
        return None
    return transforms.central_row(backend, data[-1]), scales, matrix


def _map_rows(
    backend: Backend, name: str, tables: list[Array], w: np.ndarray | None, affine: Affine | None, dtype: np.dtype
) -> _Mapped:
    finely_enough = partial(mapped_finely_enough, backend)
    if name == "spearman":
        tables = [transforms.ranks(backend, table, dtype) for table in tables]
    if name in ("cosine", "correlation", "spearman"):
        direction = partial(transforms.directions, w=w, centred=name != "cosine")
        to_unit_rows = partial(transforms.unit_rows, backend, tables, direction)
        return _Mapped("sqeuclidean", *finely_enough(tables, dtype, direction, to_unit_rows, CLOSE_DIRECTIONS), 0.5)
    if name == "jensenshannon":
        shares = [transforms.distributions(table, label) for table, label in zip(tables, "XY", strict=False)]
        return _Mapped(name, *finely_enough(shares, dtype, lambda _, rows: rows, lambda _: shares, CLOSE_DIRECTIONS))
    if affine is None:
        return _Mapped(name, tables, dtype)
    move = partial(transforms.apply_affine, affine=affine)
    moved = [move(backend.np, table) for table in tables]
    name = "euclidean" if name in ("seuclidean", "mahalanobis") else name
    return _Mapped(name, *finely_enough(tables, dtype, move, lambda _: moved, CLOSE_POINTS))


def _scaled_items(
    backend: Backend, mapped: _Mapped, options: dict[str, Any], w: np.ndarray | None, given: Sequence[Rows]
) -> list[Items]:
    """Multiplies the rows by a power of two that keeps squared differences in range. The items undo it."""
    name = mapped.name
    data = [backend.np.ascontiguousarray(table) for table in mapped.tables]
    pairs = zip(data, given, strict=True)
    extent = merged([rows.extent if table is rows.data else backend.extent(table) for table, rows in pairs])
    scale, dtype = _scale_for(backend, mapped, data, extent)
    data = [scaled(table, scale, dtype) for table in data]
    metric, degree, ceiling = _compiled(backend, name, options, w, dtype, extent.high * scale - extent.low * scale)
    factors = mapped.factor / scale ** min(degree, 1), 1 / scale ** max(degree - 1, 0)
    root = name in ("euclidean", "jensenshannon")
    built = [Items(backend, metric, table, dtype, root, factors, ceiling) for table in data]
    for items, rows in zip(built, given, strict=True):
        if items.data is rows.data:
            items.know_extent(rows.extent)
    return built


def _scale_for(backend: Backend, mapped: _Mapped, data: list[Array], extent: Extent) -> tuple[float, np.dtype]:
    if mapped.name in ("euclidean", "sqeuclidean"):
        return euclidean_scale(backend, data, extent, mapped.dtype)
    return (1.0, mapped.dtype) if mapped.name == "jensenshannon" else choose_scale(extent, mapped.dtype)


def _compiled(
    backend: Backend, name: str, options: dict[str, Any], w: np.ndarray | None, dtype: np.dtype, spans: np.ndarray
) -> tuple[compiled.Metric, int, float]:
    """Returns the metric, the power of the data's scale in its distances, and a bound on the raw distance."""
    if name in NORMS:
        norm = NORMS[name]
        terms = spans * spans if norm.metric is compiled.SquaredEuclidean else spans
        return norm.metric(), norm.degree, float(terms.sum())
    if name == "minkowski":
        p = options["p"]
        lowest = math.log2(len(spans)) / SAFE_EXPONENTS[dtype][1]
        if p < lowest:
            raise ValueError(f"p={p} makes distances overflow; with these rows it must be at least {lowest:.3g}.")
        return compiled.Minkowski(p), 1, float(spans.sum()) if p >= 1 else math.inf
    if name == "jensenshannon":
        return compiled.JensenShannon(), 0, 1.0
    w = (np.ones(len(spans)) if w is None else w).astype(dtype)
    weights = backend.np.asarray(w)
    total = float(np.cumsum(w)[-1])  # It is added up as the kernels do.
    if name == "canberra":
        return compiled.Canberra(weights), 0, total
    if name == "braycurtis":
        return compiled.BrayCurtis(weights), 0, math.inf
    return compiled.Hamming(weights, total), 0, 1.0
