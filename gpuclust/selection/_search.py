"""Choosing a model: fit each candidate, score the fits, and keep the best."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from gpuclust import _models, _progress
from gpuclust._input import check_integer, on_host, warn
from gpuclust._input.graph import is_graph
from gpuclust.selection._fits import Tally, Trial, can_cut, generator_for, prepare, read_estimator, with_seeds
from gpuclust.selection._grid import Trials, read_grid
from gpuclust.selection._results import ParameterSelection, Selection
from gpuclust.selection._scores import Resampling, Score, Scores, read_score


def select_n_clusters(
    estimator: Any,
    X: Any,
    candidates: Iterable[int],
    *,
    score: str | Callable[..., float] = "silhouette",
    sample_weight: Any = None,
    n_resamples: int = 50,
    random_state: Any = None,
) -> Selection:
    """Cluster X with each candidate count, and return the best fit together with all of the scores.

    An infinite or undefined score never wins. A fit that finds fewer clusters than it was asked for scores NaN.

    Parameters
    ----------
    estimator : estimator
        Any clusterer with an ``n_clusters`` parameter, scikit-learn's included, or a Pipeline that ends in one. It is
        copied, and not changed. The other steps of a Pipeline are fitted once, and their result is what is scored. A
        clusterer that has a ``cut`` method is fitted once too, with the largest candidate.
    X : whatever the estimator takes
    candidates : iterable of int
        The counts to try, each from 2 to n - 1. ``"inertia"`` and ``"gap"`` also take 1.
    score : str or callable
        ``"silhouette"``, ``"dunn"``, ``"dbcv"``
            The highest wins, under the estimator's metric. Ties go to the lower count.
        ``"calinski_harabasz"``, ``"davies_bouldin"``
            The highest and the lowest wins. Both are Euclidean.
        ``"inertia"``
            The elbow wins, where the inertia stops falling quickly.
        ``"gap"``
            The gap statistic, which compares X with tables that have no clusters.
        ``"stability"``
            The mean ``jaccard`` of :func:`gpuclust.selection.stability`. The highest count wins among those within
            two standard errors of the best.
        A function ``score(X, labels)``
            The highest wins. It also gets ``sample_weight=`` if there are weights.
    sample_weight : array of shape (n,), optional
        Given to the fits, to the steps of a Pipeline that take it, and to the score. Whole numbers, except for
        ``"davies_bouldin"``, ``"inertia"``, ``"gap"`` and a function.
    n_resamples : int
        How many reference tables ``"gap"`` draws, and how many resamples ``"stability"``.
    random_state : int or numpy.random.RandomState, optional
        Draws those, and seeds an estimator that has no seed of its own.

    Returns
    -------
    Selection
        With ``n_clusters``, the fitted ``estimator``, its ``labels``, and ``scores``.

    Examples
    --------
    >>> from gpuclust import DensityPeaks, select_n_clusters
    >>> select_n_clusters(DensityPeaks(cutoff=2), [[0], [1], [4], [5], [11], [13]], range(2, 5))
    n_clusters    silhouette
             2      0.379274
             3      0.740190  <- best
             4      0.472222
    """
    judge = read_score(score, of_counts=True)
    clusterer = read_estimator(estimator, sample_weight)
    if "n_clusters" not in clusterer.get_params(deep=False):
        raise ValueError(
            f"estimator must have an n_clusters parameter, and {type(clusterer).__name__} has none. "
            "select_parameters chooses any other."
        )
    resampling = _read_resampling(n_resamples, random_state)
    with _progress.showing(getattr(clusterer, "verbose", False)):
        if random_state is not None:
            estimator = with_seeds(estimator, resampling.random)
        model, trial = prepare(estimator, X, sample_weight, whole_weights=judge.whole_weights)
        counts = _read_counts(candidates, judge.fewest_clusters, trial)
        trial = dataclasses.replace(trial, counts=counts)
        judge.check(trial)
        fits = list(_progress.each(trial.fits(), "candidates", len(counts)))
        tallies = [trial.tally(fit.labels) for fit in fits]
        scores = judge.of_all(trial, fits, tallies, resampling)
    scores.values[[tally.n_clusters < k for tally, k in zip(tallies, counts, strict=True)]] = math.nan
    best = _choose(judge, scores, tallies, [f"n_clusters={k}" for k in counts], np.array(counts))
    winner = fits[best].model
    if can_cut(winner) and counts[best] != counts[-1]:
        winner.cut(counts[best], inplace=True)
    values = dict(zip(counts, scores.values.tolist(), strict=True))
    errors = None if scores.errors is None else dict(zip(counts, scores.errors.tolist(), strict=True))
    return Selection(counts[best], _models.with_final_step(model, winner), values, judge.name, errors)


def select_parameters(
    estimator: Any,
    X: Any,
    grid: Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Iterable[Any]]],
    *,
    score: str | Callable[..., float] | None = None,
    sample_weight: Any = None,
    n_resamples: int = 50,
    random_state: Any = None,
) -> ParameterSelection:
    """Cluster X with each combination of parameters, and return the best fit together with all of the scores.

    Calling rows noise is not rewarded: a named score judges the clustered rows, and is made worse in proportion to the
    share of noise. A fit with fewer than two clusters scores NaN, and never wins. Ties go to the earlier candidate.

    Parameters
    ----------
    estimator : estimator
        Any clusterer, scikit-learn's included, or a Pipeline that ends in one. It is copied, and not changed.
    X : whatever the estimator takes
    grid : dict, or list of dicts
        The values to try for each parameter, such as ``{"eps": [0.1, 0.2], "min_samples": [5, 10]}``. In a Pipeline,
        a plain name is the clusterer's, and ``step__name`` that of any step.
    score : str or callable, optional
        As in :func:`select_n_clusters`, but for ``"inertia"`` and ``"gap"``. By default ``"dbcv"`` for a clusterer
        with a ``min_samples`` parameter, which finds clusters of any shape, and ``"silhouette"`` for the others
        and for distances that are precomputed or divergences. A neighbour graph lacks the distances that those need,
        and gets ``"stability"``.
    sample_weight, n_resamples, random_state
        As in :func:`select_n_clusters`.

    Returns
    -------
    ParameterSelection
        With ``params``, the fitted ``estimator``, its ``labels``, and ``scores``.

    Examples
    --------
    >>> from gpuclust import DBSCAN, select_parameters
    >>> X = [[0], [1], [2], [10], [11], [13]]
    >>> select_parameters(DBSCAN(min_samples=2), X, {"eps": [1, 2, 9]}, score="silhouette")
    eps  clusters  noise    silhouette
      1         2    17%      0.727383
      2         2     0%      0.838267  <- best
      9         1     0%           nan  (passed over)
    """
    clusterer = read_estimator(estimator, sample_weight)
    if score is None:
        has_features = _models.metric_of(clusterer)[0] != "precomputed" and not _models.reads_divergences(clusterer)
        score = "dbcv" if hasattr(clusterer, "min_samples") and has_features else "silhouette"
        score = "stability" if is_graph(X, _models.metric_of(clusterer)[0]) else score
    judge = read_score(score, of_counts=False)
    resampling = _read_resampling(n_resamples, random_state)
    candidates = read_grid(grid)
    with _progress.showing(getattr(clusterer, "verbose", False)):
        trials = Trials(estimator, candidates, resampling.random, X, sample_weight, judge.whole_weights)
        tallies = []
        all_scores = []
        for position in _progress.each(range(len(candidates)), "candidates"):
            _, trial = trials.prepared(position)
            judge.check(trial)
            (fit,) = trial.fits()
            tallies.append(trial.tally(fit.labels))
            all_scores.append(judge.of_all(trial, [fit], tallies[-1:], resampling))
        scores = Scores.joined(all_scores)
        cluster_counts = [tally.n_clusters for tally in tallies]
        best = _choose(judge, scores, tallies, list(map(str, candidates)), np.array(cluster_counts))
        # A model may hold a copy of X, so none was kept. Every step has a seed, so this fit is the one that was scored.
        model, trial = trials.prepared(best)
        winner = _models.with_final_step(model, next(trial.fits()).model)
    noise_shares = [tally.noise_share for tally in tallies]
    return ParameterSelection(
        best, winner, candidates, scores.values.tolist(), cluster_counts, noise_shares, judge.name
    )


def _choose(judge: Score, scores: Scores, tallies: list[Tally], titles: list[str], counts: np.ndarray) -> int:
    """Returns the position of the winner. Fits that may not compete get a score of NaN."""
    is_finite = np.isfinite(scores.values)
    is_mostly_noise = np.array([tally.noise_share > 0.5 for tally in tallies])
    if not judge.tolerates_noise and (is_finite & ~is_mostly_noise).any():
        scores.values[is_mostly_noise] = math.nan
    finite = np.flatnonzero(np.isfinite(scores.values))
    if not len(finite):
        found = ", ".join(f"{tally.n_clusters} for {title}" for tally, title in zip(tallies[:10], titles, strict=False))
        raise ValueError(
            f"No candidate has a finite {judge.name} score. The numbers of clusters found were {found}. "
            "Try other candidates, and check that X has enough distinct rows."
        )
    perfect = np.flatnonzero(judge.sign * scores.values == math.inf)
    if len(perfect):
        warn(f"{titles[perfect[0]]} gives clusters without spread and an infinite score, and was passed over.")
    errors = None if scores.errors is None else scores.errors[finite]
    return int(finite[judge.choose(counts[finite], Scores(scores.values[finite], errors))])


def _read_resampling(n_resamples: Any, random_state: Any) -> Resampling:
    return Resampling(check_integer("n_resamples", n_resamples, 2), generator_for(random_state))


def _read_counts(candidates: Any, fewest: int, trial: Trial) -> list[int]:
    candidates = on_host(candidates)
    if not isinstance(candidates, Iterable) or getattr(candidates, "ndim", 1) != 1:
        raise ValueError(f"candidates must be a list of cluster counts, such as range(2, 11); got {candidates!r}.")
    n_rows = trial.n_rows if trial.weights is None else int(np.count_nonzero(trial.weights))
    has_repeats = trial.weights is not None and trial.weights.sum() > n_rows
    most = n_rows if has_repeats else n_rows - 1
    limit = "some cluster needs more than one row" + ("" if fewest == 1 else ", and only 'gap' and 'inertia' judge 1")
    counts = {check_integer("Each of candidates", k, fewest, most, limit) for k in candidates}
    if not counts:
        raise ValueError("candidates is empty; give at least one cluster count.")
    return sorted(counts)
