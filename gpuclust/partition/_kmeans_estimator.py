"""The ``KMeans`` estimator."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust import _progress
from gpuclust._estimator import Clusterer
from gpuclust._input import (
    Source,
    arrays_for,
    check_choice,
    check_integer,
    check_number,
    matched_to_columns,
    on_host,
    public_call,
    read_random_state,
    read_weights,
    warn,
)
from gpuclust._input.dense import read_rows
from gpuclust._input.devices import is_sparse
from gpuclust._space import Space
from gpuclust.partition import _kmeans

_SEEDINGS = {"k-means++": _kmeans.plus_plus_rows, "random": _kmeans.random_rows}


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """k-means: centres that locally minimise the sum of squared Euclidean distances from the rows.

    It takes the place of scikit-learn's. Every row gets exactly its nearest centre, the lower one on a tie, and the
    same ``random_state`` gives the same bits.

    Parameters
    ----------
    n_clusters : int
    init : {"k-means++", "random"}, array of shape (n_clusters, d), or callable
        The start: well-spread rows, random rows, these centres, or ``init(X, n_clusters, random_state=...)``.
    n_init : "auto" or int
        The run of lowest inertia among this many is kept. ``"auto"`` is 10 for ``"random"`` or a callable, else 1.
    max_iter : int
        The most iterations in one run.
    tol : float
        A run ends when the squared shifts of the centres add up to at most this times the mean variance of the
        features. With 0 it ends when no label changes.
    verbose : int
        If not 0, show a progress bar and print a line for each run.
    random_state : int or numpy.random.RandomState, optional
    copy_x : bool
        Accepted but not needed: X is never changed.
    algorithm : {"lloyd", "elkan"}
        Accepted but not needed: distances are skipped where that pays, and the result is the same.
    n_jobs : int, optional
        CPU threads; by default all.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, d)
        In X's precision.
    labels_ : int32 array of shape (n,)
    inertia_ : float
        The weighted sum of squared distances from the rows to their centres.
    n_iter_ : int

    Examples
    --------
    >>> from gpuclust import KMeans
    >>> model = KMeans(2, random_state=0).fit([[0], [2], [10], [12]])
    >>> model.cluster_centers_.tolist(), model.inertia_, model.predict([[3]]).tolist()
    ([[11.0], [1.0]], 4.0, [1])
    """

    metric = "euclidean"  # Means minimise no other metric.
    metric_params = None
    _way_out_for_distances = "k-means needs coordinates; KMedoids takes metric='precomputed'."

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @public_call
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. The fitted arrays are on X's device.

        ``sample_weight`` may hold fractions. A row of weight 0 only gets a label. ``y`` is ignored.
        """
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            source = self._read(arrays, X)
            k = check_integer("n_clusters", self.n_clusters, 1, len(source), f"n_samples={len(source)}")
            max_iter = check_integer("max_iter", self.max_iter, 1)
            tol = check_number("tol", self.tol, at_least=0)
            check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
            n_runs = self._n_runs()
            weights = read_weights(arrays, sample_weight, len(source), whole=False)

            space = source.space()
            starts = self._starts(X, source, space, k, weights, n_runs)
            runs = _kmeans.solutions(space, starts, weights, max_iter, tol)
            best = min(self._reported(runs, n_runs), key=lambda run: run.cost)

        if best.n_empty:
            found = f"Number of distinct clusters ({k - best.n_empty}) found smaller than n_clusters ({k})"
            cause = "X has fewer distinct rows than clusters" if best.cost == 0 else "raise max_iter or lower tol"
            warn(f"{found}: {cause}.", ConvergenceWarning)
        validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = source.n_features
        self.cluster_centers_ = best.centres
        self.labels_ = best.labels
        self.inertia_ = best.inertia
        self.n_iter_ = best.n_iter
        self._n_features_out = k
        return self

    @public_call(set_output=True)
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Cluster the rows of X, and return their distances to the centres."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    @public_call(lazy=True)
    def predict(self, X: Any) -> Any:
        """Return the nearest centre of each row."""
        with self._with_centres(X) as (rows, centres):
            return rows.assign(centres.coordinates)[0]

    @public_call(set_output=True)
    def transform(self, X: Any) -> Any:
        """Return the (n, n_clusters) distances from the rows to the centres."""
        with self._with_centres(X) as (rows, centres):
            return rows.distances(centres)

    @public_call
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the weighted sum of squared distances from the rows to their nearest centres."""
        with self._with_centres(X) as (rows, centres):
            weights = read_weights(rows.arrays, sample_weight, len(rows), whole=False)
            _, sq_distances = rows.assign(centres.coordinates)
            return -_kmeans.weighted_sum(rows, sq_distances, weights) * rows.unit * rows.unit

    @contextmanager
    def _with_centres(self, X: Any) -> Iterator[tuple[Space, Space]]:
        check_is_fitted(self, "cluster_centers_")
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            yield self._beside(arrays, X, self.cluster_centers_)

    def _reported(self, runs: Iterator[_kmeans.Solution], n_runs: int) -> Iterator[_kmeans.Solution]:
        for number, run in enumerate(_progress.each(runs, "runs", n_runs), 1):
            if self.verbose:
                _progress.say(f"Run {number} of {n_runs}: inertia {run.inertia:g} after {run.n_iter} iteration(s).")
            yield run

    def _n_runs(self) -> int:
        named = isinstance(self.init, str)
        if named:
            check_choice("init", self.init, _SEEDINGS)
        if isinstance(self.n_init, str):
            check_choice("n_init, unless it is a count,", self.n_init, ("auto",))
            return 10 if callable(self.init) or (named and self.init == "random") else 1
        count = check_integer("n_init", self.n_init, 1)
        if count > 1 and not (named or callable(self.init)):
            warn(f"Explicit initial center position passed: performing only one init, not {count}.", RuntimeWarning)
            return 1
        return count

    def _starts(self, X: Any, source: Source, space: Space, k: int, weights: Any, count: int) -> Iterator[Any]:
        """Checks what can be checked now; each start is then made when its run begins."""
        if not (isinstance(self.init, str) or callable(self.init)):
            return iter([_read_centres(space, matched_to_columns(self.init, X, "init"), k)])
        random = read_random_state(self.random_state)
        if callable(self.init):
            given = (self.init(source.arrays.for_callback(source.rows()), k, random_state=random) for _ in range(count))
            return (_read_centres(space, matched_to_columns(centres, X, "init"), k) for centres in given)
        seeding = _SEEDINGS[self.init]
        return (space.arrays.take(space.coordinates, seeding(space, k, weights, random)) for _ in range(count))


def _read_centres(space: Space, init: Any, k: int) -> Any:
    """Returns the user's centres in the space's coordinates."""
    init = on_host(init).toarray() if is_sparse(init) else init  # The caller may have picked rows of a sparse X.
    centres, extent = read_rows(space.arrays, init, "init")
    shape = (k, space.coordinates.shape[1])
    if centres.shape != shape:
        raise ValueError(f"init must have shape (n_clusters, n_features) = {shape}; got {centres.shape}.")
    if float(max(-extent.low.min(), extent.high.max())) > float(np.finfo(space.dtype).max) * min(space.unit, 1):
        raise ValueError(f"init lies too far from X to be measured in {space.dtype}.")
    return space.arrays.asarray(centres if space.unit == 1 else centres.astype(np.float64) / space.unit)
