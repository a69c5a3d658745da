"""The ``DensityPeaks`` estimator."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple, Self

from gpuclust._base import Clusterer
from gpuclust._input import (
    Arrays,
    Source,
    arrays_for,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    read_weights,
)
from gpuclust._input.chunked import over_chunks
from gpuclust._space import Space
from gpuclust.density import _peaks as peaks

MAX_COUNTED_ROWS = 3 * 10**9
"""The percentage rule counts pairs in 64 bits."""


class _Choice(NamedTuple):
    n_clusters: int | None
    min_rho: float | None
    min_delta: float | None


class DensityPeaks(Clusterer):
    """Density peaks clustering: centres are dense rows that lie far from any denser row.

    Every other row follows its nearest denser row, so clusters can have any shape. The result is exact, and memory is
    linear in the number of rows.

    Parameters
    ----------
    n_clusters : int, optional
        Take this many rows of highest ``gamma_`` as centres. By default the count is chosen at the widest gap in
        ``gamma_``, a rule that suits compact clusters and can over-split long ones.
    density : {"gaussian", "cutoff", "oas"}
        Over the other rows, the sum of ``exp(-(distance / cutoff) ** 2)``, or the count of those closer than the
        cut-off. ``"oas"`` judges each row by the shrunk covariance of its nearest neighbours; it needs a metric that
        is Euclidean after a map of the rows, such as the cosine.
    cutoff : float, optional
        The cut-off distance. By default it follows from ``percent``.
    percent : float
        The cut-off is exactly this percentile of all pair distances.
    n_neighbors : int or float, optional
        For ``"oas"``: a count, or a fraction of the rows. By default the root of their number, within 3 and 64.
    omega : float
        For ``"oas"``: the penalty on rows whose neighbours lie to one side.
    min_rho, min_delta : float, optional
        In place of ``n_clusters``: centres are the rows with ``rho_ > min_rho`` and ``delta_ > min_delta``.
    halo : bool
        Mark, in ``halo_``, the rows less dense than the border of their cluster. Not for ``"oas"``.
    metric : str or callable
        Any metric of :func:`gpuclust.distance.pairwise_distances`.
    metric_params : dict, optional
        The metric's options.
    n_jobs : int, optional
        CPU threads; by default all.
    verbose : int
        If not 0, show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n,)
        Clusters are numbered by the falling ``gamma_`` of their centres. Halo rows keep their cluster.
    n_clusters_ : int
    center_indices_ : array of shape (n_clusters_,)
    rho_, delta_, gamma_ : arrays of shape (n,)
        The density, the distance to the nearest denser row (for the densest, to the farthest row), and their product.
    parent_ : array of shape (n,)
        That nearest denser row, or -1.
    cutoff_ : float or None
    halo_ : boolean array of shape (n,)

    Examples
    --------
    >>> from gpuclust import DensityPeaks
    >>> model = DensityPeaks(2, cutoff=1.5).fit([[0], [1], [2], [10], [11], [13]])
    >>> model.labels_.tolist(), model.predict([[9]]).tolist()
    ([0, 0, 0, 1, 1, 1], [1])
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        density: str = "gaussian",
        cutoff: float | None = None,
        percent: float = 2.0,
        n_neighbors: float | None = None,
        omega: float = 3.0,
        min_rho: float | None = None,
        min_delta: float | None = None,
        halo: bool = False,
        metric: str | Callable[..., Any] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.density = density
        self.cutoff = cutoff
        self.percent = percent
        self.n_neighbors = n_neighbors
        self.omega = omega
        self.min_rho = min_rho
        self.min_delta = min_delta
        self.halo = halo
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse &= self.density != "oas"
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. The fitted arrays are on X's device.

        ``sample_weight`` holds whole numbers, which stand for repeated rows. A row of weight 0 takes no part: its
        ``rho_`` is 0, and it follows the nearest other row. ``y`` is ignored.
        """
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            xp, source = arrays.xp, self._read(arrays, X)
            weights = read_weights(arrays, sample_weight, len(source), whole=True)
            total = len(source) if weights is None else int(xp.sum(weights))
            kept = None if weights is None or bool(xp.all(weights > 0)) else xp.nonzero(weights)[0]
            choice = _choice(
                self.n_clusters, self.min_rho, self.min_delta, len(source) if kept is None else kept.shape[0]
            )
            self._check_density(source, total)

            if kept is not None:
                weights = arrays.take(weights, kept)
            space = source.space(kept, weights)
            graph, cutoff = self._graph(space, weights, total)
            if kept is not None:
                graph = _with_unweighted_rows(source.space(), kept, graph)
            gamma = graph.rho * xp.astype(graph.delta, xp.float64)
            centers = _centers(arrays, graph, gamma, kept, total, choice)

            self.rho_, self.delta_, self.parent_ = graph
            self.gamma_, self.cutoff_ = gamma, cutoff
            self._kept, self._total, self._has_halo = kept, total, bool(self.halo)
            of_matrix = self.halo and source.metric == "precomputed"
            self._matrix = arrays.asarray(X) if of_matrix else None  # for the halo of a later cut
            self._set_clusters(arrays, centers, space if self.halo else None)
            self._remember(X, source)
        return self

    @over_chunks
    def predict(self, X: Any) -> Any:
        """The label of the nearest fitted row. With ``metric="precomputed"``, X holds the distances to those rows."""
        self._check_fitted()
        return self._nearest_fitted(X, self.labels_, self._kept)

    def cut(
        self,
        n_clusters: int | None = None,
        *,
        min_rho: float | None = None,
        min_delta: float | None = None,
        inplace: bool = False,
    ) -> Any:
        """The labels for another choice of centres, without computing a distance again.

        With no argument the count is automatic. With ``inplace=True`` the model becomes what a fit with these
        parameters would give, which takes one pass over the pairs if it has a halo.
        """
        self._check_fitted()
        with arrays_for(self.rho_, n_jobs=self.n_jobs) as arrays:
            choice = _choice(n_clusters, min_rho, min_delta, (self.rho_ if self._kept is None else self._kept).shape[0])
            graph = peaks.Graph(self.rho_, self.delta_, self.parent_)
            centers = _centers(arrays, graph, self.gamma_, self._kept, self._total, choice)
            if not inplace:
                return peaks.assign(arrays, self.parent_, centers)
            space = None
            if self._has_halo:
                fitted = self._rows if self._matrix is None else self._matrix
                space = Source(arrays, fitted, self._metric, self._metric_params, affine=self._affine).space(self._kept)
            self._set_clusters(arrays, centers, space)
            self.n_clusters, self.min_rho, self.min_delta = n_clusters, min_rho, min_delta
            return self.labels_

    def _check_density(self, source: Source, total: int) -> None:
        check_choice("density", self.density, ("gaussian", "cutoff", "oas"))
        check_number("percent", self.percent, above=0, at_most=100)
        check_number("omega", self.omega, at_least=0)
        check_flag("halo", self.halo)
        if self.cutoff is not None:
            check_number("cutoff", self.cutoff, above=0)
        elif self.density != "oas" and total > MAX_COUNTED_ROWS:
            raise ValueError(f"sample_weight totals {total:,}, and percent allows {MAX_COUNTED_ROWS:,}. Give a cutoff.")
        if self.density != "oas":
            return
        if self.halo:
            raise ValueError("halo needs a cut-off distance, which density='oas' does not have.")
        if not source.has_coordinates:
            raise ValueError(f"density='oas' needs Euclidean coordinates, which metric={self.metric!r} does not give.")
        if source.is_sparse:
            raise ValueError("density='oas' needs dense rows, but X is sparse. Use another density, or TruncatedSVD.")
        if total == 2:
            raise ValueError("density='oas' needs at least 3 rows, but X has 2.")

    def _neighbor_count(self, total: int) -> int:
        if self.n_neighbors is None:
            count = min(max(math.floor(math.sqrt(total) + 0.5), 3), 64)
        elif isinstance(self.n_neighbors, Integral):
            count = check_integer("n_neighbors", self.n_neighbors, 2)
        else:
            fraction = check_number("n_neighbors, as a fraction,", self.n_neighbors, above=0, at_most=1)
            count = max(math.floor(round(total * fraction, 6) + 0.5), 3)
        return min(count, total - 1)

    def _graph(self, space: Space, weights: Any, total: int) -> tuple[peaks.Graph, float | None]:
        distinct, cutoff = peaks.Distinct.of(space, weights), None
        if self.density == "oas":
            rho = peaks.variant_density(space, weights, distinct, self._neighbor_count(total), float(self.omega))
        else:
            cutoff = float(self.cutoff or peaks.percentage_cutoff(distinct, total, float(self.percent)))
            rho = peaks.classic_density(distinct, cutoff, gaussian=self.density == "gaussian")
        return peaks.decision_graph(distinct, rho), cutoff

    def _set_clusters(self, arrays: Arrays, centers: Any, halo_space: Space | None) -> None:
        labels = peaks.assign(arrays, self.parent_, centers)
        halo = arrays.full(labels.shape[0], False)
        if halo_space is not None:
            assert self.cutoff_ is not None
            rho, inside = (v if self._kept is None else arrays.take(v, self._kept) for v in (self.rho_, labels))
            borders = peaks.border_densities(halo_space, rho, inside, centers.shape[0], self.cutoff_)
            halo = self.rho_ < arrays.take(borders, labels)
        self.labels_, self.halo_, self.center_indices_, self.n_clusters_ = labels, halo, centers, centers.shape[0]


def _choice(n_clusters: Any, min_rho: Any, min_delta: Any, n_rows: int) -> _Choice:
    if n_clusters is not None:
        if min_rho is not None or min_delta is not None:
            raise ValueError("Give either n_clusters or the thresholds min_rho and min_delta, not both.")
        return _Choice(check_integer("n_clusters", n_clusters, 1, n_rows, f"n_samples={n_rows}"), None, None)
    rho = None if min_rho is None else check_number("min_rho", min_rho)
    return _Choice(None, rho, None if min_delta is None else check_number("min_delta", min_delta))


def _centers(arrays: Arrays, graph: peaks.Graph, gamma: Any, kept: Any, total: int, choice: _Choice) -> Any:
    xp = arrays.xp
    rows = arrays.arange(0, gamma.shape[0]) if kept is None else kept
    if choice.n_clusters is not None:
        return peaks.rank_by_gamma(arrays, graph.rho, gamma, rows, choice.n_clusters)
    if choice.min_rho is None and choice.min_delta is None:
        ranked = peaks.rank_by_gamma(arrays, graph.rho, gamma, rows, peaks.count_limit(total) + 1)
        return ranked[: peaks.automatic_count(arrays.to_host(arrays.take(gamma, ranked)), total)]
    for values, threshold in ((graph.rho, choice.min_rho), (graph.delta, choice.min_delta)):
        if threshold is not None:
            rows = rows[xp.astype(arrays.take(values, rows), xp.float64) > threshold]
    if rows.shape[0] == 0:
        raise ValueError(
            f"No row lies above min_rho={choice.min_rho} and min_delta={choice.min_delta}. "
            f"The highest rho is {float(xp.max(graph.rho)):g}, and the highest delta {float(xp.max(graph.delta)):g}."
        )
    return peaks.rank_by_gamma(arrays, graph.rho, gamma, rows, rows.shape[0])


def _with_unweighted_rows(whole: Space, kept: Any, graph: peaks.Graph) -> peaks.Graph:
    arrays, xp = whole.arrays, whole.xp
    delta, nearest = whole.nearest(whole.take(kept))
    parent = xp.where(graph.parent < 0, -1, arrays.take(kept, graph.parent))
    return peaks.Graph(
        arrays.put(arrays.full(len(whole), 0.0), kept, graph.rho),
        arrays.put(delta, kept, graph.delta),
        arrays.put(arrays.take(kept, nearest), kept, parent),
    )
