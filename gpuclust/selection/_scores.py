"""The scores by which fits are compared, and for each the rule that picks a winner."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _models, _progress, metrics
from gpuclust._input import Source, arrays_for, check_choice
from gpuclust.metrics._dbcv import dbcv
from gpuclust.selection import _gap
from gpuclust.selection._fits import Fit, Tally, Trial
from gpuclust.selection._stability import bootstrap

_WITHOUT_COORDINATES = ("precomputed", "gower", "haversine", "periodic", "nan_euclidean")


class Scores(NamedTuple):
    values: np.ndarray
    errors: np.ndarray | None = None  # The standard errors of a random score.

    @classmethod
    def joined(cls, parts: list[Scores]) -> Scores:
        errors = [part.errors for part in parts if part.errors is not None]
        return cls(np.concatenate([part.values for part in parts]), np.concatenate(errors) if errors else None)


class Resampling(NamedTuple):
    n_resamples: int
    random: np.random.Generator


class Score:
    """A score of single fits. A subclass says how one is computed, or overrides ``of_all``."""

    name: str
    sign = 1  # It is -1 if lower is better.
    fewest_clusters = 2
    whole_weights = True
    tolerates_noise = True
    """Whether a fit that calls most rows noise may compete. It may not if a few tight rows can score without limit."""

    def check(self, trial: Trial) -> None:
        """Refuses, before any fit, what this score cannot judge."""

    def of_one(self, trial: Trial, fit: Fit, tally: Tally) -> float:
        raise NotImplementedError

    def of_all(self, trial: Trial, fits: list[Fit], tallies: list[Tally], resampling: Resampling) -> Scores:
        """Scores the trial's fits. One with too few clusters, or with only single rows, gets NaN."""
        pairs = _progress.each(zip(fits, tallies, strict=True), "scores", len(fits))
        values = [self.of_one(trial, fit, tally) if self.can_judge(tally) else math.nan for fit, tally in pairs]
        return Scores(np.array(values))

    def can_judge(self, tally: Tally) -> bool:
        return tally.n_clusters >= self.fewest_clusters and tally.has_repeats

    def choose(self, counts: np.ndarray, scores: Scores) -> int:
        """Returns the position of the winner among finite scores. Ties go to the first."""
        return int(np.argmax(self.sign * scores.values))


class _OfDistances(Score):
    """A score that measures the rows as the clusterer does. Divergences are computed once for all fits of a trial."""

    _trial: Trial | None = None

    def measured(self, trial: Trial) -> _models.Measured:
        if self._trial is not trial:
            self._measured = _models.measured_by(trial.clusterer, trial.X)
            self._trial = trial
        return self._measured

    def check(self, trial: Trial) -> None:
        self.measured(trial)


class _Index(_OfDistances):
    """A validity index of the clustered rows, which takes the clusterer's metric."""

    def __init__(self, name: str, function: Callable[..., float], *, tolerates_noise: bool = True) -> None:
        self.name = name
        self.function = function
        self.tolerates_noise = tolerates_noise

    def of_one(self, trial: Trial, fit: Fit, tally: Tally) -> float:
        X, metric, options = self.measured(trial)
        value = self.function(
            X, fit.labels, metric=metric, sample_weight=trial.weights, noise="drop", n_jobs=trial.n_jobs, **options
        )
        return _discounted(value, tally, self.sign)


class _Dbcv(_OfDistances):
    """DBCV counts noise against a clustering by itself."""

    name = "dbcv"

    def check(self, trial: Trial) -> None:
        if _models.metric_of(trial.clusterer)[0] == "precomputed":
            raise ValueError(
                "score='dbcv' needs the number of features, which a precomputed matrix does not tell. Pass "
                "score=functools.partial(metrics.dbcv_score, metric='precomputed', n_features=...)."
            )
        super().check(trial)

    def of_one(self, trial: Trial, fit: Fit, tally: Tally) -> float:
        measured = self.measured(trial)
        n_features = trial.X.n_features if _models.reads_objects(trial.clusterer) else None
        with arrays_for(measured.X, n_jobs=trial.n_jobs) as arrays:
            return dbcv(Source(arrays, *measured, bad_rows=True), fit.labels, trial.weights, n_features)[0]


class _IndexOfCentroids(_OfDistances):
    """A validity index of the clustered rows, which is always Euclidean."""

    tolerates_noise = False

    def __init__(self, name: str, function: Callable[..., float], *, sign: int, whole_weights: bool) -> None:
        self.name = name
        self.function = function
        self.sign = sign
        self.whole_weights = whole_weights

    def check(self, trial: Trial) -> None:
        metric, _ = _models.metric_of(trial.clusterer)
        way_out = "use 'silhouette' or 'dunn'"
        if metric in _WITHOUT_COORDINATES:
            raise ValueError(f"score={self.name!r} needs coordinates; with metric={metric!r} {way_out}.")
        if _models.reads_divergences(trial.clusterer):
            raise ValueError(f"score={self.name!r} needs coordinates; with a KL estimator {way_out}.")
        super().check(trial)

    def of_one(self, trial: Trial, fit: Fit, tally: Tally) -> float:
        value = self.function(self.measured(trial).X, fit.labels, sample_weight=trial.weights, noise="drop")
        return _discounted(value, tally, self.sign)


class _Callable(Score):
    whole_weights = False

    def __init__(self, function: Callable[..., float]) -> None:
        self.name = getattr(getattr(function, "func", function), "__name__", "score")
        self.function = function
        self.sign = -1 if self.name == "davies_bouldin_score" else 1  # Ours or scikit-learn's.

    def of_one(self, trial: Trial, fit: Fit, tally: Tally) -> float:
        weighting = {} if trial.weights is None else {"sample_weight": trial.weights}
        return float(self.function(trial.X, fit.labels, **weighting))


class _Inertia(_OfDistances):
    name = "inertia"
    sign = -1
    fewest_clusters = 1
    whole_weights = False

    def check(self, trial: Trial) -> None:
        """A clusterer with an inertia of its own needs no distances, which may be costly."""
        if trial.counts is not None and len(trial.counts) < 3:
            raise ValueError(
                f"score='inertia' looks for an elbow, which takes at least 3 candidates; got {trial.counts}."
            )

    def of_one(self, trial: Trial, fit: Fit, tally: Tally) -> float:
        if hasattr(fit.model, "inertia_"):
            return float(fit.model.inertia_)
        return _gap.dispersion(trial, self.measured(trial), fit.labels)

    def choose(self, counts: np.ndarray, scores: Scores) -> int:
        """The elbow lies farthest below the line from the first score to the last.

        The scale is logarithmic, because otherwise the first splits, which remove the most, would hide the later ones.
        """
        if not scores.values.all():
            return int(np.argmin(scores.values))
        logs = np.log(scores.values)
        return int(np.argmax(np.interp(counts, counts[[0, -1]], logs[[0, -1]]) - logs))


class _Gap(Score):
    name = "gap"
    fewest_clusters = 1
    whole_weights = False

    def check(self, trial: Trial) -> None:
        _gap.check_has_features(trial)

    def of_all(self, trial: Trial, fits: list[Fit], tallies: list[Tally], resampling: Resampling) -> Scores:
        return Scores(*_gap.gaps(trial, [fit.labels for fit in fits], *resampling))

    def choose(self, counts: np.ndarray, scores: Scores) -> int:
        assert scores.errors is not None
        return _gap.first_peak(scores.values, scores.errors)


class _Stability(Score):
    name = "stability"

    def of_all(self, trial: Trial, fits: list[Fit], tallies: list[Tally], resampling: Resampling) -> Scores:
        values = np.full(len(fits), np.nan)
        errors = np.full(len(fits), np.nan)
        if any(map(self.can_judge, tallies)):
            for position, matches in enumerate(bootstrap(trial, [fit.labels for fit in fits], *resampling)):
                if self.can_judge(tally := tallies[position]):
                    values[position], errors[position] = (_discounted(part, tally, 1) for part in matches.overall())
        return Scores(values, errors)

    def choose(self, counts: np.ndarray, scores: Scores) -> int:
        """Unions of true clusters are stable too, so the most clusters win among the scores as good as the best."""
        assert scores.errors is not None
        is_as_good = scores.values + 2 * scores.errors >= scores.values.max()
        return int(np.lexsort((-scores.values, -counts, ~is_as_good))[0])


def _discounted(value: float, tally: Tally, sign: int) -> float:
    """Makes a score of the clustered rows worse in proportion to the noise. A negative one is left as it is."""
    coverage = 1 - tally.noise_share
    return min(value, value * coverage) if sign > 0 else value / coverage


_SCORES: dict[str, Callable[[], Score]] = {
    "silhouette": lambda: _Index("silhouette", metrics.silhouette_score),
    "calinski_harabasz": lambda: _IndexOfCentroids(
        "calinski_harabasz", metrics.calinski_harabasz_score, sign=1, whole_weights=True
    ),
    "davies_bouldin": lambda: _IndexOfCentroids(
        "davies_bouldin", metrics.davies_bouldin_score, sign=-1, whole_weights=False
    ),
    "dunn": lambda: _Index("dunn", metrics.dunn_score, tolerates_noise=False),
    "dbcv": _Dbcv,
    "stability": _Stability,
    "inertia": _Inertia,
    "gap": _Gap,
}
_OF_COUNTS = ("inertia", "gap")
"""These read a curve over the numbers of clusters, so they cannot compare other parameters."""


def read_score(score: Any, *, of_counts: bool) -> Score:
    if score is metrics.inertia:
        score = "inertia"
    if callable(score):
        return _Callable(score)
    names = [name for name in _SCORES if of_counts or name not in _OF_COUNTS]
    check_choice("score, unless it is a function,", score, names)
    return _SCORES[score]()
