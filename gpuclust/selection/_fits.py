"""Fitting any clusterer many times: for several counts, and on other weights or rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from gpuclust import _models
from gpuclust._input import Source, arrays_for, arrays_holding, on_host, read_labels, read_random_state, read_weights
from gpuclust._input.chunked import gathered
from gpuclust._input.names import check_row_order


class Fit(NamedTuple):
    model: Any  # The fits of several counts may share one model, which is then cut.
    labels: Any


class Tally(NamedTuple):
    n_clusters: int  # This counts the clusters that hold any weight, and not the noise.
    noise_share: float
    has_repeats: bool  # Whether some cluster has more than one row.


@dataclasses.dataclass(frozen=True)
class Trial:
    """A clusterer, the rows as it sees them, and the counts to fit it with."""

    clusterer: Any
    X: Any
    n_rows: int
    weights: np.ndarray | None  # They are on the host, and None if all are 1.
    counts: list[int] | None = None  # They rise. None fits the clusterer once, as it is.
    seed: int | None = None  # It replaces the clusterer's own.

    @property
    def n_jobs(self) -> int | None:
        return getattr(self.clusterer, "n_jobs", None)

    def fits(self) -> Iterator[Fit]:
        if self.counts is None or not can_cut(self.clusterer):
            models = [self._fitted(None)] if self.counts is None else map(self._fitted, self.counts)
            yield from (Fit(model, model.labels_) for model in models)
            return
        model = self._fitted(self.counts[-1])  # A divisive model may stop at its count, so this takes the largest.
        for k in self.counts[:-1]:
            yield Fit(model, model.cut(k))
        yield Fit(model, model.labels_)

    def reseeded(self, random: np.random.Generator) -> Trial:
        """A clusterer that kept its seed for every resample would look steadier than it is."""
        return dataclasses.replace(self, seed=_seed(random)) if hasattr(self.clusterer, "random_state") else self

    def tally(self, labels: Any) -> Tally:
        with arrays_for() as arrays:
            codes, count, noise = read_labels(arrays, _models.with_plain_noise(labels), "labels_", self.n_rows)
        sizes = np.bincount(codes, self.weights, count)
        clusters = sizes if noise is None else np.delete(sizes, noise)
        noise_share = 0.0 if noise is None else float(sizes[noise] / sizes.sum())
        n_clusters = int(np.count_nonzero(clusters))
        n_members = np.count_nonzero((codes != noise) & (True if self.weights is None else self.weights > 0))
        return Tally(n_clusters, noise_share, bool(max(n_members, clusters.sum()) > n_clusters))

    def _fitted(self, n_clusters: int | None) -> Any:
        changes = {"n_clusters": n_clusters, "random_state": self.seed}
        model = _changed(self.clusterer, {name: value for name, value in changes.items() if value is not None})
        fit = model.fit if self.weights is None else partial(model.fit, sample_weight=self.weights)
        fit(self.X)
        if not hasattr(model, "labels_"):
            raise ValueError(f"estimator must be a clusterer, but {type(model).__name__} has no labels_ after its fit.")
        return model


def _changed(clusterer: Any, changes: dict[str, Any]) -> Any:
    """Returns a copy of an unfitted clusterer with other parameters.

    ``clone`` and ``set_params`` cost a tenth of a small fit of k-means. Our own fits change no parameter but a
    random state, so a model that gets a new seed can share all others.
    """
    if not (type(clusterer).__module__.startswith("gpuclust.") and "random_state" in changes):
        return clone(clusterer).set_params(**changes)
    model = object.__new__(type(clusterer))
    vars(model).update(vars(clusterer) | changes)
    return model


def can_cut(clusterer: Any) -> bool:
    """``cut(k)`` returns the labels for k clusters, and ``cut(k, inplace=True)`` turns the model into that fit."""
    return callable(getattr(clusterer, "cut", None))


def read_estimator(estimator: Any, sample_weight: Any) -> Any:
    """Returns the clusterer, which may be the end of a Pipeline, if it suits the weights."""
    clusterer = _models.final_step(estimator)
    if isinstance(clusterer, type) or not (hasattr(clusterer, "get_params") and hasattr(clusterer, "fit")):
        raise ValueError(
            f"estimator must be an instance of a clusterer, or a Pipeline that ends in one; got {estimator!r}."
        )
    if sample_weight is not None and not has_fit_parameter(clusterer, "sample_weight"):
        raise ValueError(f"sample_weight was given, but {type(clusterer).__name__}.fit does not take it.")
    return clusterer


def with_seeds(estimator: Any, random: np.random.Generator) -> Any:
    """Returns a copy in which every random step that lacked a seed has one."""
    unset = [name for name, seed in _models.seeds_of(estimator).items() if seed is None]
    return clone(estimator).set_params(**{name: _seed(random) for name in unset})


def generator_for(random_state: Any) -> np.random.Generator:
    return np.random.default_rng(read_random_state(random_state).randint(2**31, size=4))


def prepare(estimator: Any, X: Any, sample_weight: Any, *, whole_weights: bool) -> tuple[Any, Trial]:
    """Fits the steps before the clusterer. Returns a copy of the estimator that holds them, and the trial."""
    check_row_order(sample_weight, "sample_weight", X, "X")
    sample_weight = on_host(gathered(sample_weight, "sample_weight"))
    model, X = _models.fit_transformers(estimator, gathered(X, "X"), sample_weight)
    clusterer = _models.final_step(model)
    if _models.reads_objects(clusterer):
        X = _models.as_objects(X)
    n_rows = _count_rows(clusterer, X)
    with arrays_for() as arrays:
        weights = read_weights(arrays, sample_weight, n_rows, whole=whole_weights)
    return model, Trial(clusterer, X, n_rows, weights)


def _count_rows(clusterer: Any, X: Any) -> int:
    """Only the clusterer knows what its rows may hold, so a table is not read here."""
    if _models.reads_objects(clusterer) or (isinstance(X, list | tuple) and X and np.ndim(X[0])):
        return len(X)
    if len(getattr(X, "shape", ())) > 1 and X.shape[0]:
        return X.shape[0]
    with arrays_holding(X) as arrays:  # X is a condensed matrix, or a mistake that the reader will name.
        return len(Source(arrays, X, *_models.metric_of(clusterer)))


def _seed(random: np.random.Generator) -> int:
    return int(random.integers(2**31))
