"""Choosing the number of clusters: try each candidate, and keep the one that an internal index likes best."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from gpuclust import _progress, metrics
from gpuclust._input import Source, arrays_for, check_choice, check_integer, on_host, read_labels, read_weights, warn
from gpuclust._input.checks import read_metric_params
from gpuclust._input.chunked import gathered

__all__ = ["Selection", "select_n_clusters"]


class _Index(NamedTuple):
    function: Callable[..., float]
    sign: int = 1  # -1 if lower is better
    any_metric: bool = False
    directed: bool = False
    whole_weights: bool = True


_INDICES = {
    "silhouette": _Index(metrics.silhouette_score, any_metric=True, directed=True),
    "calinski_harabasz": _Index(metrics.calinski_harabasz_score),
    "davies_bouldin": _Index(metrics.davies_bouldin_score, sign=-1, whole_weights=False),
    "dunn": _Index(metrics.dunn_score, any_metric=True),
}


@dataclasses.dataclass(frozen=True)
class Selection:
    """The result of :func:`select_n_clusters`. It prints as a table.

    Attributes
    ----------
    n_clusters : int
        The best candidate.
    estimator : estimator
        A copy of the given estimator, fitted with that count.
    scores : dict
        Every candidate, in rising order, and its score.
    score : str
        The name of the index.

    Examples
    --------
    >>> from gpuclust import DensityPeaks, select_n_clusters
    >>> result = select_n_clusters(DensityPeaks(cutoff=2), [[0], [1], [4], [5], [11], [13]], [2, 3])
    >>> result.n_clusters, round(result.scores[3], 2), result.estimator.n_clusters_
    (3, 0.74, 3)
    """

    n_clusters: int
    estimator: Any
    scores: dict[int, float]
    score: str

    def __repr__(self) -> str:
        width = max(len(self.score), 12)
        lines = [f"n_clusters  {self.score:>{width}}"]
        for k, value in self.scores.items():
            note = "  <- best" if k == self.n_clusters else "" if math.isfinite(value) else "  (passed over)"
            lines.append(f"{k:>10}  {value:>#{width}.6g}{note}")
        return "\n".join(lines)


def select_n_clusters(
    estimator: Any, X: Any, candidates: Iterable[int], *, score: str = "silhouette", sample_weight: Any = None
) -> Selection:
    """Cluster X with each candidate count, and return the best fit together with all of the scores.

    Ties go to the lower count. An infinite or undefined score never wins; a fit that finds fewer clusters than it was
    asked for scores NaN.

    Parameters
    ----------
    estimator : estimator
        Any clusterer with an ``n_clusters`` parameter, scikit-learn's included. It is copied, and not changed. One
        that has a ``cut`` method is fitted only once, with the largest candidate.
    X : array of shape (n, d)
        Or a distance matrix, if the estimator has ``metric="precomputed"``.
    candidates : iterable of int
        The counts to try, each from 2 to n - 1.
    score : {"silhouette", "calinski_harabasz", "davies_bouldin", "dunn"}
        The lowest Davies-Bouldin index wins, and the highest of the others. The silhouette and the Dunn index use the
        estimator's ``metric`` and ``metric_params``; the other two are always Euclidean.
    sample_weight : array of shape (n,), optional
        Given to the fits and to the index. Whole numbers, except for ``"davies_bouldin"``.

    Returns
    -------
    Selection
        With ``n_clusters``, the fitted ``estimator``, and ``scores``.

    Examples
    --------
    >>> from gpuclust import DensityPeaks, select_n_clusters
    >>> select_n_clusters(DensityPeaks(cutoff=2), [[0], [1], [4], [5], [11], [13]], range(2, 5))
    n_clusters    silhouette
             2      0.379274
             3      0.740190  <- best
             4      0.472222
    """
    check_choice("score", score, _INDICES)
    index, settings = _INDICES[score], _settings(estimator, score, sample_weight)
    metric, options = settings.get("metric") or "euclidean", read_metric_params(settings.get("metric_params"))
    X, sample_weight = gathered(X, "X"), gathered(sample_weight, "sample_weight")
    judge = partial(index.function, X, sample_weight=sample_weight)
    if index.any_metric:
        judge = partial(judge, metric=metric, n_jobs=settings.get("n_jobs"), **options)
    with arrays_for(X) as arrays:
        source = Source(arrays, X, metric, options, directed=index.directed) if index.any_metric else Source(arrays, X)
        weights = read_weights(arrays, sample_weight, len(source), whole=index.whole_weights)
        n_rows = len(source) if weights is None else int(arrays.xp.count_nonzero(weights))
        repeats = weights is not None and float(arrays.xp.sum(weights)) > n_rows
    counts = _counts(candidates, n_rows if repeats else n_rows - 1)

    scores: dict[int, float] = {}
    best, best_model = 0, None
    with _progress.showing(settings.get("verbose")):
        for k, model, labels in _clusterings(estimator, X, counts, sample_weight):
            scores[k] = judge(labels) if _n_found(labels, weights) >= k else math.nan
            if math.isfinite(scores[k]) and (not best or index.sign * scores[k] > index.sign * scores[best]):
                best, best_model = k, model
    if best_model is None:
        raise ValueError(f"No candidate has a finite {score} score: {scores}. X may have too few distinct rows.")
    if perfect := [k for k, value in scores.items() if index.sign * value == math.inf]:
        warn(f"n_clusters={perfect[0]} gives clusters without spread and an infinite score, and was passed over.")
    if _can_cut(best_model) and best != counts[-1]:
        best_model.cut(best, inplace=True)
    return Selection(best, best_model, scores, score)


def _settings(estimator: Any, score: str, sample_weight: Any) -> dict[str, Any]:
    """The estimator's parameters, if it suits the other arguments."""
    is_estimator = hasattr(estimator, "get_params") and not isinstance(estimator, type)
    settings: dict[str, Any] = estimator.get_params(deep=False) if is_estimator else {}
    if "n_clusters" not in settings:
        raise ValueError(f"estimator must be an estimator instance with an n_clusters parameter; got {estimator!r}.")
    if sample_weight is not None and not has_fit_parameter(estimator, "sample_weight"):
        raise ValueError(f"sample_weight was given, but {type(estimator).__name__}.fit does not take it.")
    if (metric := settings.get("metric")) in ("precomputed", "gower", "haversine"):
        if not _INDICES[score].any_metric:
            raise ValueError(f"score={score!r} needs coordinates; with metric={metric!r} use 'silhouette' or 'dunn'.")
    elif hasattr(estimator, "__sklearn_tags__"):
        reads = get_tags(estimator).input_tags
        if reads.pairwise:
            raise ValueError(
                "estimator reads X as a matrix of affinities, but the indices need coordinates or distances."
            )
        if reads.three_d_array and not reads.two_d_array:
            raise ValueError(
                "estimator reads clouds of samples, but the indices need coordinates or distances. KMedoidsKL() "
                "chooses its own count. Or pass KMedoids(metric='precomputed') and the symmetrised kl_divergence, or "
                "KMeans and the objects' means."
            )
    return settings


def _counts(candidates: Any, largest: int) -> list[int]:
    candidates = on_host(candidates)
    if not isinstance(candidates, Iterable) or getattr(candidates, "ndim", 1) != 1:
        raise ValueError(f"candidates must be a list of cluster counts, such as range(2, 11); got {candidates!r}.")
    limit = "an index needs two clusters, and one with more than one row"
    counts = {check_integer("Each of candidates", k, 2, largest, limit) for k in candidates}
    if not counts:
        raise ValueError("candidates is empty; give at least one cluster count.")
    return sorted(counts)


def _can_cut(estimator: Any) -> bool:
    """``cut(k)`` returns the labels for k clusters, and ``cut(k, inplace=True)`` turns the model into that fit."""
    return callable(getattr(estimator, "cut", None))


def _clusterings(estimator: Any, X: Any, counts: list[int], sample_weight: Any) -> Iterator[tuple[int, Any, Any]]:
    """Each count, with its model and labels."""
    weighted = {} if sample_weight is None else {"sample_weight": sample_weight}

    def fitted(k: int) -> Any:
        return clone(estimator).set_params(n_clusters=k).fit(X, **weighted)

    whole = fitted(counts[-1]) if _can_cut(estimator) else None  # a divisive model may stop at its count
    for k in _progress.each(counts, "candidates"):
        model = fitted(k) if whole is None else whole
        yield k, model, model.labels_ if whole is None or k == counts[-1] else model.cut(k)


def _n_found(labels: Any, weights: Any) -> int:
    """The clusters that hold any weight."""
    with arrays_for(weights, labels) as arrays:
        codes, n_clusters, _ = read_labels(arrays, labels, "labels_", None if weights is None else weights.shape[0])
        if weights is None:
            return n_clusters
        return int(arrays.xp.count_nonzero(arrays.group_sizes(codes, n_clusters, weights)))
