"""The fit of the density estimators: a way to measure, by divergence or by worlds, and a way to label."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from gpuclust._engine import sequential
from gpuclust._space import (
    Arrays,
    arrays_for,
    check_choice,
    check_integer,
    check_number,
    check_radius,
    read_random_state,
)
from gpuclust.density._optics_order import optics_order
from gpuclust.uncertain import _density as density
from gpuclust.uncertain import _worlds as worlds
from gpuclust.uncertain._base import ByDivergence, UncertainClusterer
from gpuclust.uncertain._objects import UncertainObjects, as_objects

if TYPE_CHECKING:
    from gpuclust._engine.sequential.ordering import Visits

MAX_DRAWS = 128
"""Beyond this, the worlds of one vector of pairs take many megabytes."""


class Steepness(NamedTuple):
    xi: float
    min_size: int


class DensityClusterer(UncertainClusterer):
    """A subclass measures the objects. If it is ``_ordered``, it also has the parameters of the xi method."""

    eps: float | None
    n_clusters: int | None
    min_samples: int
    _ordered = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster X: ``UncertainObjects``, an (n, s, d) array or a list of (s_i, d) arrays. ``y`` is ignored.

        The fitted arrays are on X's device.
        """
        objects, limit = as_objects(X), "the number of objects"
        n = len(objects)
        min_samples = check_integer("min_samples", self.min_samples, 1 + self._ordered, n, limit)
        eps = None if self.eps is None else check_radius("eps", self.eps)
        wanted = None if self.n_clusters is None else check_integer("n_clusters", self.n_clusters, 1, n, limit)
        steepness = self._steepness(min_samples, n) if self._ordered else None
        if eps is not None and wanted is not None:
            raise ValueError(f"Give eps or n_clusters, not both; got eps={eps:g} and n_clusters={wanted}.")
        if eps is None and wanted is None and steepness is None:
            raise ValueError(f"{type(self).__name__} needs a radius: give eps, or n_clusters to have one found.")

        with arrays_for(objects.samples, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            xp, (reaches, fitted) = arrays.xp, self._measure(arrays, objects, min_samples, eps)
            if self._ordered:
                visits = self._visit(arrays, reaches, min_samples)
                fitted |= _order_attributes(arrays, visits)
            if steepness is None:
                eps = density.eps_for(reaches, wanted or 0) if eps is None else eps
                labels, kept = density.labels_at(reaches, eps)
                fitted |= {"eps_": eps, "core_sample_indices_": kept}
            else:
                xi, found, hierarchy = density.valleys(visits, steepness.xi, wanted, min_samples, steepness.min_size)
                labels, kept = arrays.asarray(found), arrays.arange(0, n)
                fitted |= {"xi_": xi, "cluster_hierarchy_": arrays.asarray(hierarchy)}

            for name in ("eps_", "core_sample_indices_", "xi_", "cluster_hierarchy_"):
                self.__dict__.pop(name, None)
            self.__dict__.update(fitted)
            self.labels_, self.n_clusters_, self.core_distances_ = labels, int(xp.max(labels)) + 1, reaches.cores
            self._kept, self._radius = kept, eps
            self._keep_measures(arrays, objects, kept)
        return self

    def _steepness(self, min_samples: int, n: int) -> Steepness | None:
        """The settings of the xi method, or None if labels come from a radius."""
        method, size = self.cluster_method, self.min_cluster_size
        check_choice("cluster_method", method, ("auto", "xi", "dbscan"))
        xi = check_number("xi", self.xi, at_least=0, at_most=1)
        size = min_samples if size is None else check_integer("min_cluster_size", size, 2, n, "the number of objects")
        if method == "xi" and self.eps is not None:
            raise ValueError("cluster_method='xi' has no use for eps; leave out one of the two.")
        by_xi = method == "xi" or (method == "auto" and self.eps is None and self.n_clusters is None)
        return Steepness(xi, size) if by_xi else None

    def _label(self, arrays: Arrays, objects: UncertainObjects) -> Any:
        kept = arrays.asarray(self._kept)
        if kept.shape[0] == 0:
            return arrays.full(len(objects), -1)
        labels, cores = (arrays.take(arrays.asarray(values), kept) for values in (self.labels_, self.core_distances_))
        if self._radius is None:  # the nearest object, whatever its core distance
            cores = arrays.xp.zeros_like(cores)
        radius = np.inf if self._radius is None else self._radius
        return density.reached(arrays, self._lengths_to(arrays, objects, radius), cores, labels, radius)

    def _measure(
        self, arrays: Arrays, objects: UncertainObjects, min_samples: int, eps: float | None
    ) -> tuple[density.Reaches, dict[str, Any]]:
        """The reaches, and the attributes to set once the fit has succeeded."""
        raise NotImplementedError

    def _visit(self, arrays: Arrays, reaches: density.Reaches, min_samples: int) -> Visits:
        raise NotImplementedError

    def _keep_measures(self, arrays: Arrays, objects: UncertainObjects, kept: Any) -> None:
        """Keeps what ``_lengths_to`` needs of the objects ``kept``."""
        raise NotImplementedError

    def _lengths_to(self, arrays: Arrays, objects: UncertainObjects, radius: float) -> Any:
        """(kept, new): as ``Reaches.lengths``."""
        raise NotImplementedError


def _order_attributes(arrays: Arrays, visits: Visits) -> dict[str, Any]:
    turns = np.argsort(visits.rows)
    found = {"reachability_": visits.reachability[turns], "predecessor_": visits.predecessors[turns]}
    return {name: arrays.asarray(values) for name, values in (found | {"ordering_": visits.rows}).items()}


class DensityByDivergence(DensityClusterer, ByDivergence):
    def _measure(
        self, arrays: Arrays, objects: UncertainObjects, min_samples: int, eps: float | None
    ) -> tuple[density.Reaches, dict[str, Any]]:
        matrix, learned = self._divergences(arrays, objects)
        return density.of_symmetric(arrays, matrix, min_samples), learned

    def _visit(self, arrays: Arrays, reaches: density.Reaches, min_samples: int) -> Visits:
        return optics_order(reaches.links, min_samples, np.inf)[1]

    def _keep_measures(self, arrays: Arrays, objects: UncertainObjects, kept: Any) -> None:
        self._keep(objects, kept, kept.shape[0])

    def _lengths_to(self, arrays: Arrays, objects: UncertainObjects, radius: float) -> Any:
        return self._to_fitted(arrays, objects).T


class DensityByWorlds(DensityClusterer):
    n_draws: int
    random_state: Any

    def _measure(
        self, arrays: Arrays, objects: UncertainObjects, min_samples: int, eps: float | None
    ) -> tuple[density.Reaches, dict[str, Any]]:
        m = check_integer("n_draws", self.n_draws, 1, MAX_DRAWS, "the work grows with its square")
        shares = worlds.random_shares(read_random_state(self.random_state), len(objects) + 1, m)
        draws, rank = worlds.draw(arrays, objects, shares[:-1]), worlds.MEAN if self._ordered else worlds.median_rank(m)
        reaches, floors = worlds.reaches(arrays, draws, min_samples, rank, eps)
        return reaches, {"_draws": draws, "_floors": floors, "_rank": rank, "_new_shares": shares[-1:].copy()}

    def _visit(self, arrays: Arrays, reaches: density.Reaches, min_samples: int) -> Visits:
        return sequential.ordering.visit_matrix(arrays.to_host(reaches.lengths), arrays.to_host(reaches.cores))

    def _keep_measures(self, arrays: Arrays, objects: UncertainObjects, kept: Any) -> None:
        self._draws: Any = arrays.take(self._draws, kept)
        self._floors: Any = arrays.take(self._floors, kept)
        if self._radius is None:
            self._floors = arrays.xp.zeros_like(self._floors)
        self._keep(objects, None, kept.shape[0])

    def _lengths_to(self, arrays: Arrays, objects: UncertainObjects, radius: float) -> Any:
        draws, floors = arrays.asarray(self._draws), arrays.asarray(self._floors)
        return worlds.reaches_to(
            arrays, draws, floors, worlds.draw(arrays, objects, self._new_shares), self._rank, radius
        )
