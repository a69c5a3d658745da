"""The table of named metrics: their options, and how each becomes rows and a compiled metric."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.sweep import metrics as m
from gpuclust._engine.sweep.items import Items
from gpuclust._input import transforms
from gpuclust._input.arrays import Arrays
from gpuclust._input.checks import check_number
from gpuclust._input.dense import SAFE_EXPONENTS, Rows, choose_scale, euclidean_scale, merged
from gpuclust._input.names import matched_to_columns

# Name: the compiled metric, the exponent with which a feature's weight enters, and that with which the scale does.
_NORMS: dict[str, tuple[type, float, int]] = {
    "euclidean": (m.SquaredEuclidean, 0.5, 1),
    "sqeuclidean": (m.SquaredEuclidean, 0.5, 2),
    "cityblock": (m.Manhattan, 1.0, 1),
    "chebyshev": (m.Chebyshev, 0.0, 1),
}
_BOOLEAN = {
    "dice": m.DICE,
    "jaccard": m.JACCARD,
    "kulsinski": m.KULSINSKI,
    "matching": m.MATCHING,
    "rogerstanimoto": m.ROGERS_TANIMOTO,
    "russellrao": m.RUSSELL_RAO,
    "sokalmichener": m.ROGERS_TANIMOTO,
    "sokalsneath": m.SOKAL_SNEATH,
    "yule": m.YULE,
}
OPTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys([*_NORMS, *_BOOLEAN, "braycurtis", "canberra", "correlation", "cosine", "hamming"], ("w",)),
    "gower": ("types", "weights", "min_present"),
    "haversine": ("degrees", "radius"),
    "jensenshannon": (),
    "mahalanobis": ("V", "VI"),
    "minkowski": ("p", "w"),
    "precomputed": (),
    "seuclidean": ("V",),
}
_ALIASES = {
    "chebyshev": "ch cheb cheby chebychev infinity",
    "cityblock": "c cb cblock l1 manhattan",
    "correlation": "co",
    "cosine": "cos",
    "euclidean": "e eu euclid l2",
    "hamming": "h ha hamm",
    "jaccard": "j ja jacc",
    "jensenshannon": "js",
    "mahalanobis": "mah mahal",
    "minkowski": "m mi p pnorm",
    "seuclidean": "s se",
    "sqeuclidean": "sqe sqeuclid",
}
_NAMES = {name: name for name in OPTIONS} | {alias: name for name, words in _ALIASES.items() for alias in words.split()}


class Named(NamedTuple):
    name: str
    options: dict[str, Any]


def resolve(metric: Any, options: dict[str, Any]) -> Named:
    """The canonical name, with Minkowski's special cases taken out, and the options that were given."""
    name = _NAMES.get(metric.lower()) if isinstance(metric, str) else None
    if name is None:
        hint = " It is a similarity, not a distance." if str(metric) == "kulczynski1" else ""
        raise ValueError(f"Unknown metric {metric!r}.{hint} Give a callable or one of: {', '.join(sorted(OPTIONS))}.")
    for option in options.keys() - OPTIONS[name]:
        raise ValueError(f"metric={metric!r} has no option {option!r}; it takes: {', '.join(OPTIONS[name]) or 'none'}.")
    options = {option: value for option, value in options.items() if value is not None}
    if name == "minkowski":
        p = options.pop("p", 2)
        p = p if isinstance(p, float) and p == math.inf else check_number("p", p, above=0)
        name = {1: "cityblock", 2: "euclidean", math.inf: "chebyshev"}.get(p, name)
        options |= {"p": p} if name == "minkowski" else {}
    return Named(name, options)


def read_options(arrays: Arrays, named: Named, d: int, X: Any) -> Named:
    """Checks the array options, and brings them to the host and into the order of X's columns."""
    options = dict(named.options)
    for name in options.keys() & {"w", "V", "VI"}:
        matched = matched_to_columns(options[name], X, name, square=named.name == "mahalanobis")
        value = options[name] = arrays.backend.to_host(arrays.native(matched, name)).astype(np.float64)
        shape = (d, d) if named.name == "mahalanobis" else (d,)
        if value.shape != shape or not np.isfinite(value).all():
            raise ValueError(f"{name} must be finite and of shape {shape}, to match X; got shape {value.shape}.")
        if name == "w" and (value.min() < 0 or value.max() == 0):
            raise ValueError("w must have no negative entry, and at least one positive.")
        if name == "V" and (value.diagonal() if value.ndim == 2 else value).min() <= 0:
            raise ValueError("V holds variances, which must be positive.")
    return Named(named.name, options)


def build(
    backend: Backend, named: Named, tables: Sequence[Rows], weights: Any, affine: transforms.Affine | None
) -> tuple[list[Items], transforms.Affine | None]:
    """Items for one or two tables, in their common precision and scale, and the affine map that was used."""
    name, options = named
    dtype = np.result_type(*(table.data.dtype for table in tables))
    data, w = [table.data for table in tables], options.get("w")
    if w is not None and not w.all():
        data, w = [table[:, backend.np.asarray(np.flatnonzero(w))] for table in data], w[w > 0]
    if name in _BOOLEAN:
        words, w, total = transforms.packed_bits(backend, data, w, dtype)
        counting = m.Boolean(backend.np.asarray(w), total, _BOOLEAN[name])
        return [Items(backend, counting, table, dtype, ceiling=2.0) for table in words], None
    factor = 1.0
    if name in ("cosine", "correlation"):
        data = transforms.unit_rows(backend, data, w, dtype, centred=name == "correlation")
        name, factor = "sqeuclidean", 0.5
    elif name == "jensenshannon":
        data = [transforms.distributions(table, label) for table, label in zip(data, "XY", strict=False)]
    elif (affine := affine or _affine(backend, named, data, w, weights)) is not None:
        data = [transforms.apply_affine(backend, table, affine) for table in data]
        name = "euclidean" if name in ("seuclidean", "mahalanobis") else name

    data = [backend.np.ascontiguousarray(table) for table in data]
    extent = merged(
        [rows.extent if t is rows.data else backend.extent(t) for t, rows in zip(data, tables, strict=True)]
    )
    if name in ("euclidean", "sqeuclidean"):
        scale, dtype = euclidean_scale(backend, data, extent, dtype)
    else:
        scale, dtype = (1.0, dtype) if name == "jensenshannon" else choose_scale(extent, dtype)
    data = [table if scale == 1 else table.astype(np.result_type(table, dtype)) * scale for table in data]
    data = [table.astype(dtype, copy=False) for table in data]
    metric, degree, ceiling = _compiled(backend, name, options, w, dtype, extent.high * scale - extent.low * scale)
    factors = factor / scale ** min(degree, 1), 1 / scale ** max(degree - 1, 0)
    root = name in ("euclidean", "jensenshannon")
    built = [Items(backend, metric, table, dtype, root, factors, ceiling) for table in data]
    for items, rows in zip(built, tables, strict=True):
        if items.data is rows.data:
            items.know_extent(rows.extent)
    return built, affine


def _affine(
    backend: Backend, named: Named, data: Sequence[Any], w: np.ndarray | None, weights: Any
) -> transforms.Affine | None:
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
        scales = w ** (1 / options["p"] if name == "minkowski" else _NORMS[name][1])
    else:
        return None
    return transforms.central_row(backend, data[-1]), scales, matrix


def _compiled(
    backend: Backend, name: str, options: dict[str, Any], w: np.ndarray | None, dtype: np.dtype, spans: np.ndarray
) -> tuple[m.Metric, int, float]:
    """The metric, the power of the data's scale in its distances, and a bound on the raw distance."""
    if name in _NORMS:
        kind, _, degree = _NORMS[name]
        return kind(), degree, float((spans * spans if kind is m.SquaredEuclidean else spans).sum())
    if name == "minkowski":
        if options["p"] < (lowest := math.log2(len(spans)) / SAFE_EXPONENTS[dtype][1]):
            raise ValueError(
                f"p={options['p']} makes distances overflow; with these rows it must be at least {lowest:.3g}."
            )
        return m.Minkowski(options["p"]), 1, float(spans.sum()) if options["p"] >= 1 else math.inf
    if name == "jensenshannon":
        return m.JensenShannon(), 0, 1.0
    w = (np.ones(len(spans)) if w is None else w).astype(dtype)
    weights, total = backend.np.asarray(w), float(np.cumsum(w)[-1])  # added in the order that the kernels use
    if name == "canberra":
        return m.Canberra(weights), 0, total
    if name == "braycurtis":
        return m.BrayCurtis(weights), 0, math.inf
    return m.Hamming(weights, total), 0, 1.0
