"""The ``DensityPeaks`` estimator."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from gpuclust._estimator import Clusterer
from gpuclust._input import (
    Arrays,
    Source,
    arrays_for,
    arrays_holding,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    public_call,
)
from gpuclust._input.weighted_rows import DistinctRows, WeightedRows
from gpuclust._space import Space
from gpuclust.density import _density_peaks as peaks
from gpuclust.density._center_choice import CenterChoice
from gpuclust.density._density_peaks import DecisionGraph
from gpuclust.density._neighbor_peaks import default_neighbor_count, find_peaks
from gpuclust.density._oas import oas_density
from gpuclust.density._unknown_pairs import KnownPairs, warn_of_unknown_parents, with_finite_distances

DEFAULT_PERCENT = 2.0
MAX_COUNTED_ROWS = 3 * 10**9
"""The percentage rule counts pairs in 64 bits."""


class DensityPeaks(Clusterer):
    """Density peaks clustering: centres are dense rows that a valley parts from every denser row.

    Every other row follows a denser row nearby, so clusters can have any shape. By default their number is found from
    the data, and it can be 1. Memory is about linear in the number of rows.

    Parameters
    ----------
    n_clusters : int, optional
        Take this many of the highest-ranking rows as centres. By default the count is automatic.
    density : {"auto", "gaussian", "cutoff", "oas"}
        ``"auto"`` takes the density from each row's nearest neighbours, and ranks peaks by ``prominence_``. It means
        ``"gaussian"`` if ``cutoff``, ``percent``, ``min_rho`` or ``min_delta`` is given. The others rank rows by
        ``gamma_``. ``"gaussian"`` sums ``exp(-(distance / cutoff) ** 2)`` over the other rows, and ``"cutoff"`` counts
        those closer than the cut-off. ``"oas"`` judges each row by the shrunk covariance of its nearest neighbours; it
        needs a metric that is Euclidean after a map of the rows, such as the cosine.
    cutoff : float, optional
        The cut-off distance. By default it follows from ``percent``.
    percent : float, optional
        The cut-off is exactly this percentile of all pair distances; by default 2.
    n_neighbors : int or float, optional
        For ``"auto"`` and ``"oas"``: a count, or a fraction of the rows. By default the root of their number, within 3
        and 64.
    omega : float
        For ``"oas"``: the penalty on rows whose neighbours lie to one side.
    min_rho, min_delta : float, optional
        In place of ``n_clusters``: centres are the rows with ``rho_ > min_rho`` and ``delta_ > min_delta``.
    halo : bool
        Mark, in ``halo_``, the rows less dense than the border of their cluster. Not for ``"oas"``.
    metric : str or callable
        Any metric of :func:`gpuclust.distance.pairwise_distances`. A precomputed matrix may hold inf for an unknown
        distance, which then counts as longer than every known one.
    metric_params : dict, optional
        The metric's options.
    n_jobs : int, optional
        CPU threads; by default all.
    verbose : int
        If not 0, show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n,)
        Clusters are numbered by the rank of their centres. Halo rows keep their cluster.
    n_clusters_ : int
    center_indices_ : array of shape (n_clusters_,)
    parent_ : array of shape (n,)
        The denser row that each row follows, or -1 for the densest.
    rho_, delta_, gamma_ : arrays of shape (n,)
        The density, the distance to the parent (for the densest row, to the farthest one), and their product.
    prominence_ : array of shape (n,), or None
        How far a peak rises above its saddle to a denser one, in standard errors. It is 0 for a row that is no peak,
        and inf where nothing links to a denser peak. This and the next three are None for the densities with a name.
    noise_level_ : float or None
        The prominence that chance can explain.
    peak_indices_ : array of shape (n_peaks,), or None
        The rows of positive prominence, by rank.
    linkage_matrix_ : array of shape (n_peaks - 1, 4), or None
        How those peaks merge, in SciPy's form.
    cutoff_ : float or None
    halo_ : boolean array of shape (n,)

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import DensityPeaks
    >>> X, _ = make_moons(500, noise=0.05, random_state=0)
    >>> DensityPeaks().fit(X).n_clusters_
    2
    >>> model = DensityPeaks(2, cutoff=1.5).fit([[0], [1], [2], [10], [11], [13]])
    >>> model.labels_.tolist(), model.predict([[9]]).tolist()
    ([0, 0, 0, 1, 1, 1], [1])
    """

    cutoff_: float | None
    noise_level_: float | None
    _source_options: ClassVar[dict[str, Any]] = {"infinite": True}

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        density: str = "auto",
        cutoff: float | None = None,
        percent: float | None = None,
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

    @public_call
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. The fitted arrays are on X's device.

        ``sample_weight`` stands for repeated rows, and must be whole for the densities with a name. A row of weight 0
        takes no part: its ``rho_`` is 0, and it follows the nearest other row. ``y`` is ignored.
        """
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            source = self._read(arrays, X)
            density = self._checked_density(source)
            matrix, known = X, None
            if source.has_unknown_pairs:
                matrix, known = with_finite_distances(source, self.cutoff, has_cutoff=density != "auto")
                source = Source(arrays, matrix, "precomputed")
            rows = WeightedRows.of(arrays, len(source), source.fit_weights(sample_weight, whole=density != "auto"))
            choice = CenterChoice.checked(self.n_clusters, self.min_rho, self.min_delta, rows.n_kept)
            self._kept = rows.kept
            self._has_halo = bool(self.halo)
            # Only the halo of a later cut reads a precomputed matrix again.
            needs_matrix = self.halo and density != "auto" and source.metric == "precomputed"
            self._matrix = arrays.asarray(matrix) if needs_matrix else None

            space = rows.space(source)
            of_dropped = peaks.graph_of_dropped_rows(rows, source)
            if density == "auto":
                self._fit_neighbors(rows, space, of_dropped, known)
            else:
                self._fit_named(rows, space, of_dropped, density, known)
            self._set_clusters(arrays, self._centers(arrays, choice), space)
            if known is not None and density != "auto":
                warn_of_unknown_parents(arrays, self.delta_, self.center_indices_, known)
            self._remember(X, source, rows.kept)
        return self

    @public_call(lazy=True)
    def predict(self, X: Any) -> Any:
        """The label of the nearest fitted row. With ``metric="precomputed"``, X holds the distances to those rows.

        A row whose distances are all inf gets -1.
        """
        self._check_fitted()
        if self._kept is None or self._rows is None:
            return self._nearest_fitted(X, self.labels_, self._kept)
        with arrays_holding(self.labels_) as arrays:
            labels_of_held_rows = arrays.take(self.labels_, arrays.asarray(self._kept))
        return self._nearest_fitted(X, labels_of_held_rows)

    @public_call
    def cut(
        self,
        n_clusters: int | None = None,
        *,
        min_rho: float | None = None,
        min_delta: float | None = None,
        inplace: bool = False,
    ) -> Any:
        """The labels of a fit with another choice of centres. With no argument the count is automatic.

        With ``inplace=True`` the model becomes that fit. No distance is computed again, with two exceptions. The halo
        of a cut-off takes one pass over the pairs. And thresholds refer to the Gaussian density, as they do in the
        constructor, so a model with the default density is fitted anew to the rows that it holds.
        """
        self._check_fitted()
        with arrays_for(self.rho_, n_jobs=self.n_jobs) as arrays:
            model = self if inplace else object.__new__(type(self))
            model.__dict__.update(self._state_on(arrays))
            rows = WeightedRows(arrays, model.rho_.shape[0], model._kept, model._weights)
            choice = CenterChoice.checked(n_clusters, min_rho, min_delta, rows.n_kept)
            if choice.has_thresholds and model.prominence_ is not None:
                model._refit_as_gaussian(rows)
            centers = model._centers(arrays, choice)
            if not inplace:
                return peaks.assign(arrays, model.parent_, centers)

            needs_distances = self._has_halo and self.cutoff_ is not None
            self._set_clusters(arrays, centers, self._fitted_space(arrays) if needs_distances else None)
            self.n_clusters, self.min_rho, self.min_delta = n_clusters, min_rho, min_delta
            if self.density == "auto" and self.prominence_ is None and not self._asks_for_gaussian():
                self.density = "gaussian"  # Thresholds that are now gone chose it.
            return self.labels_

    @property
    @public_call
    def linkage_matrix_(self) -> Any:
        """How the peaks merge, in SciPy's form. Leaf i is row ``peak_indices_[i]``, and a height is a prominence.

        An infinite prominence is given as 1.5 times the highest of the finite ones and the noise level.
        """
        self._check_fitted()
        if self.peak_indices_ is None:
            return None
        with arrays_holding(self.rho_) as arrays:
            peak_of_row = peaks.assign(arrays, self.parent_, self.peak_indices_)
            above = arrays.to_host(arrays.take(peak_of_row, arrays.take(self.parent_, self.peak_indices_)))
            heights = arrays.to_host(arrays.take(self.prominence_, self.peak_indices_))
            ceiling = 1.5 * heights[np.isfinite(heights)].max(initial=self.noise_level_)
            return arrays.asarray(peaks.linkage_of_peaks(above, heights, ceiling))

    def _migrate(self, format: int) -> None:
        """Format 1 named its density and its percentage, so such a model stays what it was. It held every row."""
        super()._migrate(format)
        if hasattr(self, "labels_"):
            self._forget_peaks()
            if self._kept is not None and self._rows is not None:
                self._rows = self._rows[self._kept]

    def _asks_for_gaussian(self) -> bool:
        return any(value is not None for value in (self.cutoff, self.percent, self.min_rho, self.min_delta))

    def _checked_density(self, source: Source) -> str:
        check_choice("density", self.density, ("auto", "gaussian", "cutoff", "oas"))
        check_number("omega", self.omega, at_least=0)
        check_flag("halo", self.halo)
        self._given_neighbor_count(len(source))
        if self.percent is not None:
            check_number("percent", self.percent, above=0, at_most=100)
        if self.cutoff is not None:
            check_number("cutoff", self.cutoff, above=0)
        if self.density != "oas":
            return "gaussian" if self.density == "auto" and self._asks_for_gaussian() else self.density
        if self.halo:
            raise ValueError("halo needs a cut-off distance or saddles, and density='oas' has neither.")
        if not source.has_coordinates:
            raise ValueError(f"density='oas' needs Euclidean coordinates, which metric={self.metric!r} does not give.")
        if source.is_sparse:
            raise ValueError("density='oas' needs dense rows, but X is sparse. Use another density, or TruncatedSVD.")
        return self.density

    def _given_neighbor_count(self, n_rows: int) -> int | None:
        if self.n_neighbors is None:
            return None
        if isinstance(self.n_neighbors, Integral):
            return check_integer("n_neighbors", self.n_neighbors, 2)
        fraction = check_number("n_neighbors, as a fraction,", self.n_neighbors, above=0, at_most=1)
        return max(math.floor(round(n_rows * fraction, 6) + 0.5), 3)

    def _fit_neighbors(
        self, rows: WeightedRows, space: Space, of_dropped: DecisionGraph | None, known: KnownPairs | None
    ) -> None:
        arrays = rows.arrays
        tree = find_peaks(space, rows.weights, self._given_neighbor_count, known and known.typical_count)
        graph = peaks.graph_of_tree(space, tree.rho, tree.parents, arrays.asarray(tree.peaks[:1]))
        self._set_graph(peaks.with_kept_rows(of_dropped, graph, rows))
        peak_rows = rows.original(arrays.asarray(tree.peaks))
        gamma = arrays.to_host(arrays.take(self.gamma_, peak_rows))
        ranking = np.lexsort((-gamma, -tree.prominences, np.arange(len(gamma)) > 0))  # The densest row leads.

        self.prominence_ = arrays.put(arrays.xp.zeros_like(self.rho_), peak_rows, arrays.asarray(tree.prominences))
        self.peak_indices_ = rows.original(arrays.asarray(tree.peaks[ranking[: np.count_nonzero(tree.prominences)]]))
        self.noise_level_ = tree.noise_level
        self.cutoff_ = None
        self._automatic_count = tree.n_clusters
        self._weights = rows.weights
        if self._has_halo:
            self._saddle_ends = arrays.take(peak_rows, arrays.asarray(tree.saddle_peaks))
            self._saddle_rho = arrays.asarray(tree.saddle_rho)
        else:
            self._saddle_ends = self._saddle_rho = None

    def _fit_named(
        self,
        rows: WeightedRows,
        space: Space,
        of_dropped: DecisionGraph | None,
        density: str,
        known: KnownPairs | None = None,
    ) -> None:
        total = int(rows.total_weight())
        if density == "oas" and total == 2:
            raise ValueError("density='oas' needs at least 3 rows, but X has 2.")
        if density != "oas" and self.cutoff is None and total > MAX_COUNTED_ROWS:
            raise ValueError(f"sample_weight totals {total:,}, and percent allows {MAX_COUNTED_ROWS:,}. Give a cutoff.")

        distinct = DistinctRows.of(space, rows.weights)
        if density == "oas":
            n_neighbors = min(self._given_neighbor_count(total) or default_neighbor_count(total), total - 1)
            self.cutoff_ = None
            rho = distinct.select(oas_density(space, rows.weights, n_neighbors, float(self.omega)))
        else:
            percent = float(self.percent or DEFAULT_PERCENT)
            self.cutoff_ = float(self.cutoff or peaks.percentage_cutoff(distinct, total, percent))
            if known is not None and self.cutoff is None:  # Fewer pairs may be known than the percentage asks for.
                self.cutoff_ = min(self.cutoff_, known.longest)
            rho = peaks.classic_density(distinct, self.cutoff_, gaussian=density == "gaussian")
        self._set_graph(peaks.with_kept_rows(of_dropped, peaks.decision_graph(distinct, rho), rows))
        self._total = total
        self._forget_peaks()

    def _refit_as_gaussian(self, rows: WeightedRows) -> None:
        cause = "min_rho and min_delta refer to the Gaussian density, and this model has the default one."
        if self._rows is None:
            raise ValueError(f"{cause} It does not keep its matrix, so fit again with density='gaussian'.")
        if rows.weights is not None and bool(rows.arrays.xp.any(rows.weights % 1 != 0)):
            raise ValueError(f"{cause} The Gaussian needs whole numbers in sample_weight; pass n_clusters instead.")
        of_dropped = None if rows.kept is None else DecisionGraph(self.rho_, self.delta_, self.parent_)
        self._fit_named(rows, self._fitted_space(rows.arrays), of_dropped, "gaussian")

    def _set_graph(self, graph: DecisionGraph) -> None:
        self.rho_, self.delta_, self.parent_ = graph
        self.gamma_ = graph.rho * graph.delta

    def _forget_peaks(self) -> None:
        self.prominence_ = self.peak_indices_ = self.noise_level_ = None
        self._weights = self._saddle_ends = self._saddle_rho = None

    def _state_on(self, arrays: Arrays) -> dict[str, Any]:
        """Returns the attributes, with the arrays that a cut reads on the device of the call."""
        names = ["rho_", "delta_", "gamma_", "parent_", "prominence_", "peak_indices_"]
        names += ["_kept", "_weights", "_saddle_ends", "_saddle_rho"]
        state = vars(self)
        return state | {name: arrays.asarray(state[name]) for name in names if state[name] is not None}

    def _fitted_space(self, arrays: Arrays) -> Space:
        """Returns the space of the kept rows. A model holds only those, or else the whole matrix."""
        if self._matrix is not None:
            return Source(arrays, self._matrix, "precomputed").space(self._kept)
        return Source(arrays, self._rows, self._metric, self._metric_params, affine=self._affine).space()

    def _centers(self, arrays: Arrays, choice: CenterChoice) -> Any:
        if self.peak_indices_ is None:
            return choice.by_gamma(arrays, self.rho_, self.delta_, self.gamma_, self._kept, self._total)
        count = choice.n_clusters or self._automatic_count
        n_beyond = count - self.peak_indices_.shape[0]
        if n_beyond <= 0:
            return arrays.xp.asarray(self.peak_indices_[:count], copy=True)
        rows = self._kept_rows(arrays)
        others = rows[arrays.take(self.prominence_, rows) == 0]
        others = peaks.rank_by_gamma(arrays, self.rho_, self.gamma_, others, n_beyond)
        return arrays.xp.concat([self.peak_indices_, others])

    def _kept_rows(self, arrays: Arrays) -> Any:
        return arrays.arange(0, self.rho_.shape[0]) if self._kept is None else self._kept

    def _set_clusters(self, arrays: Arrays, centers: Any, space: Space | None) -> None:
        """Only the halo of a cut-off needs the space, which is that of the kept rows."""
        self.labels_ = peaks.assign(arrays, self.parent_, centers)
        self.center_indices_ = centers
        self.n_clusters_ = centers.shape[0]
        if not self._has_halo:
            self.halo_ = arrays.xp.zeros_like(self.labels_, dtype=arrays.xp.bool)
            return
        borders = self._saddle_borders(arrays) if self.cutoff_ is None else self._cutoff_borders(arrays, space)
        self.halo_ = self.rho_ < arrays.take(borders, self.labels_)
        if self._kept is not None:  # A row of weight 0 has no density of its own, so it goes with its parent.
            self.halo_ = arrays.take(self.halo_, arrays.put(self.parent_, self._kept, self._kept))

    def _saddle_borders(self, arrays: Arrays) -> Any:
        """A centre that is no peak meets the cluster of its parent at its own density."""
        xp = arrays.xp
        others = self.center_indices_[min(self.peak_indices_.shape[0], self.n_clusters_) :]
        ends = xp.concat([self._saddle_ends, xp.stack([others, arrays.take(self.parent_, others)], axis=1)])
        saddle_rho = xp.concat([self._saddle_rho, arrays.take(self.rho_, others)])
        return peaks.highest_saddles(arrays, self.labels_, self.n_clusters_, ends, saddle_rho)

    def _cutoff_borders(self, arrays: Arrays, space: Space | None) -> Any:
        assert space is not None and self.cutoff_ is not None
        rows = self._kept_rows(arrays)
        rho, labels = arrays.take(self.rho_, rows), arrays.take(self.labels_, rows)
        return peaks.border_densities(space, rho, labels, self.n_clusters_, self.cutoff_)
