"""The fit of the density estimators. Each has a way to measure, by divergence or by worlds, and a way to label."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np

from gpuclust._input import (
    Arrays,
    arrays_for,
    check_choice,
    check_integer,
    check_number,
    check_radius,
    on_host,
    public_call,
    read_random_state,
)
from gpuclust._input.weighted_rows import WeightedRows
from gpuclust._space.density import Visits, visit_matrix
from gpuclust.density._optics import valley_limits
from gpuclust.uncertain import _density, _worlds
from gpuclust.uncertain._base import ByDivergence, UncertainClusterer, weighted_objects
from gpuclust.uncertain._density import Reaches, Steepness
from gpuclust.uncertain._objects import UncertainObjects

MAX_DRAWS = 128
"""Beyond this, the worlds of one vector of pairs take many megabytes."""
_OPTIONAL_ATTRIBUTES = ("eps_", "core_sample_indices_", "xi_", "min_cluster_size_", "cluster_hierarchy_")
"""A fit sets those of a radius or those of the xi method, and must not leave the others of an earlier fit."""


class _Settings(NamedTuple):
    """The checked parameters."""

    min_samples: int
    eps: float | None
    n_clusters: int  # The wanted count, or 0.
    trials: list[Steepness]  # What the xi method tries. It is empty if a radius gives the labels.


class DensityClusterer(UncertainClusterer):
    """A subclass measures the objects. If it is ``_ordered``, it also has the parameters of the xi method."""

    eps: float | None
    n_clusters: int | None
    min_samples: int
    _ordered = False
    _kept: Any
    """The objects that ``predict`` measures against: the cores, or under the xi method all of positive weight."""
    _radius: float | None
    """The radius that gave the labels, or None under the xi method."""

    @public_call
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X: ``UncertainObjects``, an (n, s, d) array or a list of (s_i, d) arrays. ``y`` is ignored.

        ``sample_weight`` has a whole number per object, which counts it that many times. An object of weight 0 is left
        out, and labelled as by ``predict``. The fitted arrays are on X's device.
        """
        objects = self._read_objects(X)
        for name in _OPTIONAL_ATTRIBUTES:
            self.__dict__.pop(name, None)
        with arrays_for(objects.samples, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            rows, fitted = weighted_objects(arrays, objects, sample_weight, whole=True)
            settings = self._checked_settings(rows)
            reaches = self._measure(fitted, rows, settings)
            if self._ordered:
                visits = self._visit(reaches, rows, settings.min_samples)
                self._store_order(visits, rows)
            if settings.trials:
                labels, kept = self._label_by_valleys(visits, rows, settings)
            else:
                labels, kept = self._label_by_radius(reaches, rows, settings)

            positions = rows.original(arrays.arange(0, rows.n_kept))
            self.core_distances_ = arrays.put(arrays.full(len(objects), np.inf), positions, reaches.cores)
            self.labels_ = arrays.put(arrays.full(len(objects), -1), positions, labels)
            self.n_clusters_ = int(arrays.xp.max(labels)) + 1
            self._kept = rows.original(kept)
            self._keep_measures(arrays, fitted, kept)
            # This predicts, so it comes after everything that `predict` reads.
            self.labels_ = self._with_dropped_objects(objects, rows, labels)
        return self

    def _checked_settings(self, rows: WeightedRows) -> _Settings:
        limit = "the number of objects"
        total = int(rows.total_weight())
        min_samples = check_integer("min_samples", self.min_samples, 2 if self._ordered else 1, total, limit)
        eps = None if self.eps is None else check_radius("eps", self.eps)
        wanted = 0 if self.n_clusters is None else check_integer("n_clusters", self.n_clusters, 1, rows.n_kept, limit)
        trials = self._trials(min_samples, wanted, total) if self._ordered else []
        if eps is not None and wanted:
            raise ValueError(f"Give eps or n_clusters, not both; got eps={eps:g} and n_clusters={wanted}.")
        if eps is None and not wanted and not trials:
            raise ValueError(f"{type(self).__name__} needs a radius: give eps, or n_clusters to have one found.")
        return _Settings(min_samples, eps, wanted, trials)

    def _trials(self, min_samples: int, wanted: int, total: int) -> list[Steepness]:
        method = self.cluster_method
        check_choice("cluster_method", method, ("auto", "xi", "dbscan"))
        xi = check_number("xi", self.xi, at_least=0, at_most=1)
        sizes = [min_samples]
        if self.min_cluster_size is not None:
            sizes = [check_integer("min_cluster_size", self.min_cluster_size, 2, total, "the number of objects")]
        elif wanted:  # With one size alone, dents in the floor of a valley would make up the count.
            sizes += [min_samples << power for power in range(1, (total // wanted // min_samples).bit_length())]
        if method == "xi" and self.eps is not None:
            raise ValueError("cluster_method='xi' has no use for eps; leave out one of the two.")
        if method == "dbscan" or (method == "auto" and (self.eps is not None or wanted)):
            return []
        return [Steepness(each, size) for size in sizes for each in (_density.XI_TRIALS if wanted else [xi])]

    def _store_order(self, visits: Visits, rows: WeightedRows) -> None:
        """An object reports its first visit. Those of weight 0 come last, and are not reached."""
        arrays = rows.arrays
        kept = np.arange(rows.n_rows) if rows.kept is None else arrays.to_host(rows.kept)
        order = kept[visits.rows[visits.first]]
        reachability = np.full(rows.n_rows, np.inf)
        reachability[order] = visits.reachability[visits.first]
        predecessors = np.full(rows.n_rows, -1)
        predecessors[order] = np.append(kept, -1)[visits.predecessors[visits.first]]
        self.ordering_ = arrays.xp.concat([arrays.asarray(order), rows.dropped()])
        self.reachability_ = arrays.asarray(reachability)
        self.predecessor_ = arrays.asarray(predecessors)

    def _label_by_valleys(self, visits: Visits, rows: WeightedRows, settings: _Settings) -> tuple[Any, Any]:
        """Returns the labels of the objects of positive weight, and those among them that ``predict`` needs."""
        arrays = rows.arrays
        found = _density.valleys(
            visits, _host_weights(rows), settings.trials, settings.n_clusters, settings.min_samples
        )
        self.xi_, self.min_cluster_size_ = found.steepness
        self.cluster_hierarchy_ = arrays.asarray(found.hierarchy)
        self._radius = None
        return arrays.asarray(found.labels), arrays.arange(0, rows.n_kept)

    def _label_by_radius(self, reaches: Reaches, rows: WeightedRows, settings: _Settings) -> tuple[Any, Any]:
        """Returns the same as ``_label_by_valleys``."""
        self.eps_ = _density.eps_for(reaches, settings.n_clusters) if settings.eps is None else settings.eps
        self._radius = self.eps_
        labels, cores = _density.labels_at(reaches, self.eps_)
        self.core_sample_indices_ = rows.original(cores)
        return labels, cores

    def _label(self, arrays: Arrays, objects: UncertainObjects) -> Any:
        kept = arrays.asarray(self._kept)
        if kept.shape[0] == 0:
            return arrays.full(len(objects), -1)
        labels = arrays.take(arrays.asarray(self.labels_), kept)
        cores = arrays.take(arrays.asarray(self.core_distances_), kept)
        if self._radius is not None:
            lengths = self._lengths_to(arrays, objects, self._radius)
            return _density.reached(arrays, lengths, cores, labels, self._radius)
        order = on_host(self.ordering_)[: kept.shape[0]]
        limits = valley_limits(on_host(self.labels_).take(order), on_host(self.reachability_).take(order))
        return _density.within_valleys(arrays, self._lengths_to(arrays, objects, np.inf), cores, labels, limits)

    def _measure(self, objects: UncertainObjects, rows: WeightedRows, settings: _Settings) -> Reaches:
        raise NotImplementedError

    def _visit(self, reaches: Reaches, rows: WeightedRows, min_samples: int) -> Visits:
        raise NotImplementedError

    def _keep_measures(self, arrays: Arrays, objects: UncertainObjects, kept: Any) -> None:
        """Keeps what ``_lengths_to`` needs of the objects ``kept``."""
        raise NotImplementedError

    def _lengths_to(self, arrays: Arrays, objects: UncertainObjects, radius: float) -> Any:
        """Returns the (kept, new) lengths, as ``Reaches`` describes them. Those beyond the radius may be too low."""
        raise NotImplementedError


def _host_weights(rows: WeightedRows) -> np.ndarray | None:
    return None if rows.weights is None else rows.arrays.to_host(rows.weights).astype(np.int64)


class DensityByDivergence(DensityClusterer, ByDivergence):
    def _measure(self, objects: UncertainObjects, rows: WeightedRows, settings: _Settings) -> Reaches:
        matrix = self._fit_divergences(rows.arrays, objects)
        return _density.of_symmetric(rows.arrays, matrix, settings.min_samples, rows.weights)

    def _visit(self, reaches: Reaches, rows: WeightedRows, min_samples: int) -> Visits:
        return reaches.links.optics_visits(min_samples, np.inf, rows.weights)[1]

    def _keep_measures(self, arrays: Arrays, objects: UncertainObjects, kept: Any) -> None:
        self._keep_objects(objects, kept)

    def _lengths_to(self, arrays: Arrays, objects: UncertainObjects, radius: float) -> Any:
        return self._divergences_to_kept(arrays, objects).T

    def _migrate(self, format: int) -> None:
        super()._migrate(format)
        if not len(self._kept):
            self._objects = None


class DensityByWorlds(DensityClusterer):
    n_draws: int
    random_state: Any
    _draws: Any
    """The (kept, m, d) draws."""
    _floors: Any
    """Their (kept, m, m) core distances in each world, or zeros under the xi method, which wants plain distances."""

    def _measure(self, objects: UncertainObjects, rows: WeightedRows, settings: _Settings) -> Reaches:
        arrays = rows.arrays
        m = check_integer("n_draws", self.n_draws, 1, MAX_DRAWS, "the work grows with its square")
        shares = _worlds.random_shares(read_random_state(self.random_state), len(objects) + 1, m)
        self._new_shares = shares[-1:].copy()  # Every new object is drawn at these.
        self._draws = _worlds.draw(arrays, objects, shares[:-1])
        self._rank = _worlds.MEAN if self._ordered else _worlds.median_rank(m)
        weights = None if rows.weights is None else arrays.xp.astype(rows.weights, arrays.xp.int64)
        reaches, self._floors = _worlds.reaches(
            arrays, self._draws, settings.min_samples, self._rank, settings.eps, weights
        )
        return reaches

    def _visit(self, reaches: Reaches, rows: WeightedRows, min_samples: int) -> Visits:
        to_host = rows.arrays.to_host
        return visit_matrix(to_host(reaches.lengths), to_host(reaches.cores), _host_weights(rows))

    def _keep_measures(self, arrays: Arrays, objects: UncertainObjects, kept: Any) -> None:
        self._remember_kind(objects, kept.shape[0])
        self._draws = arrays.take(self._draws, kept)
        self._floors = arrays.xp.zeros_like(self._floors) if self._radius is None else arrays.take(self._floors, kept)

    def _lengths_to(self, arrays: Arrays, objects: UncertainObjects, radius: float) -> Any:
        new_draws = _worlds.draw(arrays, objects, self._new_shares)
        draws, cores = arrays.asarray(self._draws), arrays.asarray(self._floors)
        return _worlds.reaches_to(arrays, draws, cores, new_draws, self._rank, radius)
