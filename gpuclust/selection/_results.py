"""What ``select_n_clusters`` and ``select_parameters`` return."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from gpuclust._models import final_step
from gpuclust._report import Report, Table, data_frame


@dataclasses.dataclass(frozen=True, repr=False)
class Selection(Report):
    """The result of :func:`select_n_clusters`. It prints as a table.

    Attributes
    ----------
    n_clusters : int
        The best candidate.
    estimator : estimator
        A copy of the given estimator or Pipeline, fitted with that count.
    scores : dict
        Every candidate, in rising order, and its score.
    score : str
        The name of the score.
    errors : dict or None
        For ``"gap"`` and ``"stability"``, which are random, the standard error of each score.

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
    errors: dict[int, float] | None = None

    @property
    def labels(self) -> Any:
        """The labels of the best fit, also if the estimator is a Pipeline."""
        return final_step(self.estimator).labels_

    def to_frame(self) -> Any:
        """Returns a pandas frame with a row for each candidate."""
        errors = {} if self.errors is None else {"error": list(self.errors.values())}
        return data_frame({"n_clusters": list(self.scores), self.score: list(self.scores.values())} | errors)

    def _table(self) -> Table:
        rows = []
        for k, value in self.scores.items():
            error = [] if self.errors is None else [f"{self.errors[k]:#.2g}"]
            rows.append([str(k), _score_text(value), *error, _remark(k == self.n_clusters, math.isfinite(value))])
        header = ["n_clusters", self.score] + ([] if self.errors is None else ["error"])
        return Table([*header, ""], rows, ">" * len(header) + "<")


@dataclasses.dataclass(frozen=True, repr=False)
class ParameterSelection(Report):
    """The result of :func:`select_parameters`. It prints as a table.

    Attributes
    ----------
    best_index : int
        The position of the best candidate, ``params``, in the lists below.
    estimator : estimator
        A copy of the given estimator or Pipeline, fitted with that candidate.
    candidates : list of dict
        Every combination of parameters that was tried.
    scores, cluster_counts, noise_shares : list
        For each candidate its score, how many clusters it found, and the share of the rows that it called noise.
    score : str
        The name of the score.

    Examples
    --------
    >>> from gpuclust import DBSCAN, select_parameters
    >>> X = [[0], [1], [2], [10], [11], [13]]
    >>> result = select_parameters(DBSCAN(min_samples=2), X, {"eps": [1, 2, 9]}, score="silhouette")
    >>> result.params, result.cluster_counts, result.labels.tolist()
    ({'eps': 2}, [2, 2, 1], [0, 0, 0, 1, 1, 1])
    """

    best_index: int
    estimator: Any
    candidates: list[dict[str, Any]]
    scores: list[float]
    cluster_counts: list[int]
    noise_shares: list[float]
    score: str

    @property
    def params(self) -> dict[str, Any]:
        """The best candidate."""
        return self.candidates[self.best_index]

    @property
    def labels(self) -> Any:
        """The labels of the best fit, also if the estimator is a Pipeline."""
        return final_step(self.estimator).labels_

    def to_frame(self) -> Any:
        """Returns a pandas frame with a row for each candidate."""
        columns = {name: [candidate.get(name) for candidate in self.candidates] for name in self._names()}
        outcomes = {"clusters": self.cluster_counts, "noise": self.noise_shares, self.score: self.scores}
        return data_frame(columns | outcomes)

    def _names(self) -> list[str]:
        return list(dict.fromkeys(name for candidate in self.candidates for name in candidate))

    def _table(self) -> Table:
        names = self._names()
        rows = []
        for position, candidate in enumerate(self.candidates):
            settings = [setting_text(candidate[name]) if name in candidate else "" for name in names]
            value = self.scores[position]
            outcome = [f"{self.cluster_counts[position]:,}", f"{self.noise_shares[position]:.0%}", _score_text(value)]
            rows.append([*settings, *outcome, _remark(position == self.best_index, math.isfinite(value))])
        header = [*names, "clusters", "noise", self.score]
        return Table([*header, ""], rows, ">" * len(header) + "<")


def setting_text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _score_text(value: float) -> str:
    return f"{value:>#12.6g}"


def _remark(is_best: bool, can_win: bool) -> str:
    if is_best:
        return "<- best"
    return "" if can_win else "(passed over)"
