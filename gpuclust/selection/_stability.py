"""Cluster-wise stability under the bootstrap (Hennig 2007). It costs one fit for each resample.

A resample is a vector of weights, which say how often each row was drawn. Each cluster of the whole data is matched
with the most similar cluster of the resample, by the Jaccard similarity of their drawn rows.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from gpuclust import _models, _progress
from gpuclust._estimator import Clusterer
from gpuclust._input import (
    Source,
    arrays_for,
    arrays_holding,
    check_integer,
    on_host,
    public_call,
    read_labels,
)
from gpuclust._input.bad_rows import UNCLUSTERED
from gpuclust._input.devices import backend_of, is_sparse
from gpuclust._report import Report, Table, data_frame
from gpuclust.density import DBSCAN
from gpuclust.partition import KMeans
from gpuclust.selection._fits import Trial, generator_for, prepare, read_estimator, with_seeds

DISSOLVED = 0.5
"""A cluster has dissolved in a resample if its best match is at most this similar, as Hennig defines it."""
VERDICTS = {0.85: "holds firmly", 0.75: "holds", 0.6: "doubtful", 0.0: "does not hold"}
"""The least mean similarity for each verdict. The thresholds are Hennig's rules of thumb."""
MAX_PRINTED = 40
PREDICTED_SHARE = 0.99
"""A model was fitted on X if it predicts this share of its own labels from X. The rest allows for rows on a border."""


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Stability(Report):
    """The result of :func:`stability`. It prints as a table, and its arrays are on X's device.

    Attributes
    ----------
    clusters : list
        The label of each of the k clusters, rising. Noise is not one of them.
    sizes : array of shape (k,)
    jaccard : array of shape (k,)
        The mean similarity of each cluster to its best match, from 0 to 1. From 0.75 a cluster holds, and below 0.6
        it should not be trusted.
    dissolved : array of shape (k,)
        The share of the resamples in which that similarity was at most a half.
    labels : array of shape (n,)
        The clustering of all rows, which these figures judge.
    firmness : array of shape (n,)
        For each row, the share of the resamples that drew it in which it stayed in its cluster's match, or stayed
        noise. It is NaN for a row that was never drawn.
    n_resamples : int

    Examples
    --------
    >>> from gpuclust import KMeans
    >>> from gpuclust.selection import stability
    >>> X = [[value] for value in [*range(10), *range(100, 110)]]
    >>> result = stability(KMeans(2), X, random_state=0)
    >>> result.jaccard.tolist(), float(result.firmness.min())
    ([1.0, 1.0], 1.0)
    """

    clusters: list[Any]
    sizes: Any
    jaccard: Any
    dissolved: Any
    labels: Any
    firmness: Any
    n_resamples: int

    def to_frame(self) -> Any:
        """Returns a pandas frame with a row for each cluster."""
        return data_frame(self._columns())

    def _columns(self) -> dict[str, Any]:
        jaccard = on_host(self.jaccard)
        return {
            "cluster": self.clusters,
            "rows": on_host(self.sizes),
            "jaccard": jaccard,
            "dissolved": on_host(self.dissolved),
            "verdict": [_verdict(value) for value in jaccard],
        }

    def _table(self) -> Table:
        columns = self._columns()
        rows = [
            [str(cluster), f"{size:,.0f}", f"{jaccard:.2f}", f"{dissolved:.0%}", verdict]
            for cluster, size, jaccard, dissolved, verdict in zip(*columns.values(), strict=True)
        ]
        n_holding = sum(verdict.startswith("holds") for verdict in columns["verdict"])
        note = f"Clusters that hold over {self.n_resamples:,} resamples: {n_holding:,} of {len(rows):,}."
        if len(rows) > MAX_PRINTED:
            note += f" These are the first {MAX_PRINTED}; to_frame() lists all."
        return Table(list(columns), rows[:MAX_PRINTED], ">>>><", note)


def _verdict(jaccard: float) -> str:
    """The similarity is rounded as it is printed, so that the table agrees with itself."""
    return next(verdict for least, verdict in VERDICTS.items() if round(jaccard, 2) >= least)


@public_call
def stability(
    estimator: Any, X: Any, *, n_resamples: int = 100, random_state: Any = None, sample_weight: Any = None
) -> Stability:
    """Tests which clusters come back when the rows are drawn again with replacement, and how firmly each row belongs.

    This is R's ``fpc::clusterboot`` with ``multipleboot=TRUE``. A row counts only once in a resample if the clusterer
    takes no weights, or has a ``min_cluster_size`` that the copies of one row could fill.

    Parameters
    ----------
    estimator : estimator
        Any clusterer, or a Pipeline that ends in one, whose other steps are fitted once. It is copied and fitted on X.
        If it is random, has no seed and is already fitted on X, another fit would give other labels; its own are then
        judged.
    X : whatever the estimator takes
    n_resamples : int
    random_state : int or numpy.random.RandomState, optional
        Draws the resamples, and seeds their fits.
    sample_weight : array of shape (n,), optional
        Whole numbers, which stand for repeated rows.

    Returns
    -------
    Stability
        With ``jaccard`` for each cluster and ``firmness`` for each row.

    Examples
    --------
    >>> from gpuclust import KMedoids
    >>> from gpuclust.selection import stability
    >>> stability(KMedoids(2), [[value] for value in [*range(10), *range(100, 120)]], random_state=0)
    cluster  rows  jaccard  dissolved  verdict
          0    10     1.00         0%  holds firmly
          1    20     1.00         0%  holds firmly
    Clusters that hold over 100 resamples: 2 of 2.
    """
    clusterer = read_estimator(estimator, sample_weight)
    n_resamples = check_integer("n_resamples", n_resamples, 1)
    random = generator_for(random_state)
    with _progress.showing(getattr(clusterer, "verbose", False)):
        _, trial = prepare(with_seeds(estimator, random), X, sample_weight, whole_weights=True)
        labels = _unrepeatable_labels(estimator, X, trial.n_rows)
        if labels is None:
            labels = next(trial.fits()).labels
        (matches,) = bootstrap(trial, [labels], n_resamples, random)
    with arrays_holding(trial.X.samples if _models.reads_objects(clusterer) else trial.X) as arrays:
        return Stability(
            clusters=matches.names(),
            sizes=arrays.asarray(matches.sizes),
            jaccard=arrays.asarray(matches.mean_jaccard()),
            dissolved=arrays.asarray(matches.dissolved()),
            labels=labels if np.asarray(on_host(labels)).dtype.kind in "OSU" else arrays.asarray(labels),
            firmness=arrays.asarray(matches.firmness()),
            n_resamples=n_resamples,
        )


def _unrepeatable_labels(estimator: Any, X: Any, n_rows: int) -> Any:
    """Returns the labels of an estimator that was fitted on X in a way that cannot be repeated, or else None."""
    clusterer = _models.final_step(estimator)
    labels = getattr(clusterer, "labels_", None)
    if labels is None or all(isinstance(seed, Integral) for seed in _models.seeds_of(estimator).values()):
        return None
    own = np.asarray(on_host(labels))
    count = getattr(clusterer, "n_clusters", None)
    if len(own) != n_rows or count not in (None, len(set(own.tolist()) - set(UNCLUSTERED))):
        return None
    if not hasattr(estimator, "predict"):
        return labels
    try:
        predicted = on_host(estimator.predict(X))
    except ValueError:  # X has other columns than the fit had.
        return None
    return labels if np.mean(predicted == own) >= PREDICTED_SHARE else None


class Matches:
    """One clustering of all rows, and how it has fared in the resamples so far. Everything is on the host."""

    def __init__(self, labels: Any, weights: np.ndarray | None) -> None:
        self.labels = _models.read_named_labels(_models.with_plain_noise(labels))
        sizes = np.bincount(self.labels.codes, weights)
        self.is_cluster = (np.arange(len(sizes)) != self.labels.noise) & (sizes > 0)
        self.sizes = sizes[self.is_cluster].astype(np.int64)
        self.similarities: list[np.ndarray] = []  # For each resample and cluster.
        self.times_drawn = np.zeros(len(self.labels.codes), np.int64)
        self.times_matched = np.zeros_like(self.times_drawn)

    def add(self, drawn: np.ndarray, weights: np.ndarray, new_labels: np.ndarray) -> None:
        """Takes the rows that a resample drew, how often it drew each, and their labels in its clustering."""
        with arrays_for() as arrays:
            new = read_labels(arrays, new_labels, "labels_")
            cells, cell_of_row = arrays.encode(self.labels.codes[drawn] * new.n_clusters + new.codes)
        old_of_cell, new_of_cell = np.divmod(cells, new.n_clusters)
        shared = np.bincount(cell_of_row, weights)
        old_sizes = np.bincount(old_of_cell, shared, len(self.is_cluster))
        new_sizes = np.bincount(new_of_cell, shared)
        jaccard = shared / (old_sizes[old_of_cell] + new_sizes[new_of_cell] - shared)
        jaccard[(old_of_cell == self.labels.noise) != (new_of_cell == new.noise)] = 0  # Noise matches only noise.

        ranked = np.lexsort((-jaccard, old_of_cell))
        best_cells = ranked[np.diff(old_of_cell[ranked], prepend=-1) > 0]
        similarities = np.zeros(len(self.is_cluster))  # As in R, a cluster that was not drawn has dissolved.
        similarities[old_of_cell[best_cells]] = jaccard[best_cells]
        self.similarities.append(similarities[self.is_cluster])
        is_match = np.zeros(len(cells), bool)
        is_match[best_cells] = jaccard[best_cells] > 0
        self.times_drawn[drawn] += 1
        self.times_matched[drawn] += is_match[cell_of_row]

    def names(self) -> list[Any]:
        return self.labels.names[self.is_cluster].tolist()

    def mean_jaccard(self) -> np.ndarray:
        return np.mean(self.similarities, axis=0)

    def dissolved(self) -> np.ndarray:
        return np.mean(np.less_equal(self.similarities, DISSOLVED), axis=0)

    def firmness(self) -> np.ndarray:
        never_drawn = np.full(len(self.times_drawn), np.nan)
        return np.divide(self.times_matched, self.times_drawn, out=never_drawn, where=self.times_drawn > 0)

    def overall(self) -> tuple[float, float]:
        """Returns the mean of the clusters' similarities, and its standard error."""
        by_resample = np.mean(self.similarities, axis=1)
        return float(by_resample.mean()), float(by_resample.std()) / math.sqrt(len(by_resample))


def bootstrap(trial: Trial, clusterings: list[Any], n_resamples: int, random: np.random.Generator) -> list[Matches]:
    """Compares the labels of each of the trial's fits with those of the same fit on every resample."""
    all_matches = [Matches(labels, trial.weights) for labels in clusterings]
    takes_weights = has_fit_parameter(trial.clusterer, "sample_weight")
    can_repeat = takes_weights and not hasattr(trial.clusterer, "min_cluster_size")
    for _ in _progress.each(range(n_resamples), "resamples"):
        weights = _draw(trial, random, can_repeat=can_repeat)
        drawn = np.flatnonzero(weights > 0)  # NumPy searches booleans several times as quickly.
        try:
            labels_by_fit = _labels_of_drawn(trial.reseeded(random), weights, drawn)
            for matches, labels in zip(all_matches, labels_by_fit, strict=True):
                matches.add(drawn, weights[drawn], labels)
        except ValueError as error:
            error.add_note(f"This was in a resample, which held {len(drawn):,} of the {trial.n_rows:,} rows.")
            raise
    return all_matches


def _draw(trial: Trial, random: np.random.Generator, *, can_repeat: bool) -> np.ndarray:
    """Returns how often each row is in a resample."""
    copies = np.ones(trial.n_rows, np.int64) if trial.weights is None else trial.weights.astype(np.int64)
    total = int(copies.sum())
    if not can_repeat:
        chance_of_being_drawn = 1 - (1 - 1 / total) ** total
        return random.binomial(copies, chance_of_being_drawn)
    if trial.weights is None:
        return np.bincount(random.integers(total, size=total), minlength=total)
    return random.multinomial(total, copies / total)


def _labels_of_drawn(trial: Trial, weights: np.ndarray, drawn: np.ndarray) -> Iterator[np.ndarray]:
    """Yields, for each fit on a resample, the labels of the rows that were drawn.

    Our estimators leave out a row of weight 0. In DBSCAN and in other libraries such a row can still link others, so
    those get only the drawn rows. So does k-means, which would assign the others in every round.
    """
    if isinstance(trial.clusterer, Clusterer) and not isinstance(trial.clusterer, DBSCAN | KMeans):
        for fit in dataclasses.replace(trial, weights=weights).fits():
            yield _models.with_plain_noise(fit.labels)[drawn]
        return
    repeats = weights[drawn] if weights.max() > 1 else None
    for fit in dataclasses.replace(trial, X=_take_rows(trial, drawn), n_rows=len(drawn), weights=repeats).fits():
        yield _models.with_plain_noise(fit.labels)


def _take_rows(trial: Trial, rows: np.ndarray) -> Any:
    """Returns these rows of X on its device, and of a square matrix also these columns."""
    X = trial.X
    is_square = _models.metric_of(trial.clusterer)[0] == "precomputed" or _models.reads_affinities(trial.clusterer)
    if not (is_square or is_sparse(X) or backend_of(X) is not None):
        return X.take(rows, axis=0) if isinstance(X, np.ndarray) else _safe_indexing(X, rows)
    with arrays_holding(X) as arrays:
        rows = arrays.asarray(rows)
        if is_sparse(X):
            taken = X.tocsr()[rows]
            return taken[:, rows] if is_square else taken
        X = arrays.asarray(X)
        if X.ndim == 1:  # It is a condensed matrix.
            return Source(arrays, X, "precomputed").space(rows).distances()
        taken = arrays.take(X, rows)
        return arrays.xp.take(taken, rows, axis=1) if is_square else taken
