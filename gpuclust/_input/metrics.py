"""The table of named metrics and their options."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpuclust._engine.sweep import metrics as compiled
from gpuclust._input.arrays import Arrays
from gpuclust._input.checks import check_number
from gpuclust._input.columns import column_names
from gpuclust._input.names import matched_to_columns, per_column


class Norm(NamedTuple):
    metric: type
    weight_power: float  # A feature's values are multiplied by its weight to this power.
    degree: int  # Distances grow with the scale of the data to this power.


NORMS = {
    "euclidean": Norm(compiled.SquaredEuclidean, 0.5, 1),
    "sqeuclidean": Norm(compiled.SquaredEuclidean, 0.5, 2),
    "cityblock": Norm(compiled.Manhattan, 1.0, 1),
    "chebyshev": Norm(compiled.Chebyshev, 0.0, 1),
}
BOOLEAN_FORMULAS = {
    "dice": compiled.DICE,
    "jaccard": compiled.JACCARD,
    "kulsinski": compiled.KULSINSKI,
    "matching": compiled.MATCHING,
    "rogerstanimoto": compiled.ROGERS_TANIMOTO,
    "russellrao": compiled.RUSSELL_RAO,
    "sokalmichener": compiled.ROGERS_TANIMOTO,
    "sokalsneath": compiled.SOKAL_SNEATH,
    "yule": compiled.YULE,
}
OPTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys([*NORMS, *BOOLEAN_FORMULAS, "braycurtis", "canberra", "correlation", "cosine", "hamming"], ("w",)),
    "gower": ("types", "weights", "min_present"),
    "haversine": ("degrees", "radius"),
    "jensenshannon": (),
    "mahalanobis": ("V", "VI"),
    "minkowski": ("p", "w"),
    "nan_euclidean": ("min_present",),
    "periodic": ("period",),
    "precomputed": (),
    "seuclidean": ("V",),
    "spearman": (),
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
_MINKOWSKI_NORMS = {1: "cityblock", 2: "euclidean", math.inf: "chebyshev"}


class Named(NamedTuple):
    name: str
    options: dict[str, Any]


def canonical_name(metric: Any) -> str | None:
    """Returns the table's name for an alias or for any letter case of one, and None for anything else."""
    return _NAMES.get(metric.lower()) if isinstance(metric, str) else None


def resolve(metric: Any, options: dict[str, Any]) -> Named:
    """Returns the canonical name, with Minkowski's special cases taken out, and the options that were given."""
    name = canonical_name(metric)
    if name is None:
        hint = " It is a similarity, not a distance." if str(metric) == "kulczynski1" else ""
        raise ValueError(f"Unknown metric {metric!r}.{hint} Give a callable or one of: {', '.join(sorted(OPTIONS))}.")
    unknown = [option for option in options if option not in OPTIONS[name]]
    if unknown:
        known = ", ".join(OPTIONS[name]) or "none"
        raise ValueError(f"metric={metric!r} has no option {unknown[0]!r}; it takes: {known}.")
    options = {option: value for option, value in options.items() if value is not None}
    if name != "minkowski":
        return Named(name, options)
    p = options.pop("p", 2)
    if not (isinstance(p, float) and p == math.inf):
        p = check_number("p", p, above=0)
    return Named(_MINKOWSKI_NORMS[p], options) if p in _MINKOWSKI_NORMS else Named(name, options | {"p": p})


def read_options(arrays: Arrays, named: Named, d: int, X: Any) -> Named:
    """Checks the array options, and brings them to the host and into the order of X's columns."""
    options = dict(named.options)
    shape = (d, d) if named.name == "mahalanobis" else (d,)
    for name in options.keys() & {"w", "V", "VI"}:
        value = options[name] = _read_array(arrays, options[name], X, name, shape)
        if not np.isfinite(value).all():
            raise ValueError(f"{name} must be finite, but it contains NaN or inf.")
        if name == "w" and (value.min() < 0 or value.max() == 0):
            raise ValueError("w must have no negative entry, and at least one positive.")
        if name == "V" and (value.diagonal() if value.ndim == 2 else value).min() <= 0:
            raise ValueError("V holds variances, which must be positive.")
    if named.name == "periodic":
        options["period"] = _read_periods(arrays, options.get("period"), d, X)
    return Named(named.name, options)


def _read_array(arrays: Arrays, value: Any, X: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    matched = matched_to_columns(value, X, name, square=len(shape) == 2)
    array = arrays.backend.to_host(arrays.native(matched, name)).astype(np.float64)
    if array.shape != shape:
        raise ValueError(f"{name} must be of shape {shape}, to match X; got shape {array.shape}.")
    return array


def _read_periods(arrays: Arrays, period: Any, d: int, X: Any) -> np.ndarray:
    if period is None:
        raise ValueError(
            "metric='periodic' needs the option period: one length for all features, such as 360, or one for each, "
            "with inf for an ordinary feature."
        )
    if isinstance(period, Real):
        period = [period] * d
    elif isinstance(period, Mapping):
        entries = per_column("period", period, column_names(X) or range(d))
        period = [math.inf if entry is None else entry for entry in entries]
    periods = _read_array(arrays, period, X, "period", (d,))
    if not (periods > 0).all():
        raise ValueError(f"period must be positive, or inf for an ordinary feature; got {periods.tolist()}.")
    return periods
